"""The file being written: its style, its variables, and the places where lines can go."""

import enum
from collections.abc import Mapping

from clmin.api.model import CORE_HANDLE_TYPES, Role
from clmin.plan import steps as s
from clmin.render.draft import LONGEST_INLINE_STRING, Draft
from clmin.render.program import Subject
from clmin.render.python import syntax
from clmin.render.python.references import References
from clmin.render.survey import Survey, flattened, variables_made
from clmin.trace.values import Ref


class Style(enum.Enum):
    PYOPENCL = enum.auto()
    MIXED = enum.auto()
    CTYPES = enum.auto()


class Inexpressible(Exception):
    """pyopencl cannot say this. The message ends the sentence "ctypes, because ..."."""


class Unit(Draft):
    def __init__(self, subject: Subject, survey: Survey, style: Style, direct: Mapping[int, str]) -> None:
        super().__init__(subject, survey, survey.made.keys() | survey.used)
        self.style = style
        self.direct = direct  # the calls of a mixed file that go through ctypes, and why
        self.refused: dict[int, str] = {}  # more such calls, found while writing
        self.declarations: dict[str, list[str]] = {}  # C functions and structures
        self.data: list[str] = []  # the blocks that functions use
        self.callbacks: dict[tuple[str, str], str] = {}  # (lane, signature) -> function
        self.svm_maps: dict[Ref, str] = {}
        self.hides_warnings = False
        self.sizes_stacks = False  # in a way that takes ctypes
        self.early_variables: dict[str, str] = {}  # for a driver that is loaded first
        self._strings: dict[tuple[bytes, bool], str] = {}
        calls = survey.calls
        self.made_directly = {name for step in calls if self.is_direct(step) for name in variables_made(step)}
        self.references = References(survey)
        self.makers = {step.result: step.function.name for step in calls if not self.is_direct(step)}
        self.one_dimensional = {step.result for step in calls if _makes_1d_image(step)}
        self.mapped_objects = {
            step.result: step.operands[1] for step in calls if step.function.creates == "map"
        }
        self.svm_without_map_object = {
            operand.name
            for step in calls
            if step.function.name == "clEnqueueSVMMap" and (self.is_direct(step) or not step.checked)
            for operand in step.operands
            if isinstance(operand, Ref)
        }
        self._reference_names: dict[int, str] = {}
        self._remade = {name for name, count in survey.made.items() if count > 1} | _made_repeatedly(survey)
        self._released = {
            operand.name
            for step in calls
            if step.function.role is Role.RELEASE and not self.is_direct(step)
            for operand in step.operands[-1:]
            if isinstance(operand, Ref)
        }

    def is_direct(self, step: s.Invoke) -> bool:
        return self.style is Style.CTYPES or step.call_id in self.direct

    def needs_ctypes(self, reason: str) -> None:
        if self.style is Style.PYOPENCL:
            raise Inexpressible(reason)

    def run_once(self, lines: list[str]) -> None:
        """Puts statements at module level and outside any loop, where what they make lives on."""
        (self.outside_loop.lines if self.body.kind == "main" else self.data).extend(lines)

    def kind(self, variable: str) -> str:
        return self.subject.kinds.get(variable, "")

    def name(self, variable: str) -> str:
        return self.names.of(variable) if variable in self.survey.made else "None"

    def assigned(self, name: str) -> str:
        self.body.assigned[name] = None
        return name

    def assignee(self, variable: str) -> str:
        return self.assigned(self.names.of(variable))

    def reference_name(self, retain_id: int) -> str:
        if retain_id not in self._reference_names:
            self._reference_names[retain_id] = self.names.fresh("reference")
        return self._reference_names[retain_id]

    def would_be_collected(self, variable: str) -> bool:
        """Whether the next assignment would release an object that the plan does not release."""
        is_counted = self.kind(variable) not in ("platform", "device", "sizes", "binary")
        return is_counted and variable in self._remade and variable not in self._released

    def is_array(self, variable: str) -> bool:
        """Whether the variable is a numpy array; memory that ctypes obtained is a bare address."""
        kind = self.kind(variable)
        is_memory = kind == "host" or (kind in ("map", "svm") and variable not in self.made_directly)
        return is_memory and variable in self.survey.made

    def address(self, ref: Ref) -> str:
        """The handle or the pointer, as an integer."""
        name, kind = self.name(ref.name), self.kind(ref.name)
        if name == "None" or kind == "callback":
            return str(ref.offset)
        if self.is_array(ref.name):
            name = f"address({name})"
        elif kind in ("binary", "sizes"):
            self.needs_ctypes("pyopencl hides the address of a binary")
            holder = (
                name if kind == "binary" or ref.name in self.made_directly else f"array(c_size_t, *{name})"
            )
            name = f"cast({holder}, c_void_p).value"
        elif kind in CORE_HANDLE_TYPES and self.style is not Style.CTYPES:
            self.hides_warnings |= kind == "program"
            name += ".int_ptr"
        return f"{name} + {ref.offset}" if ref.offset else name

    def text(self, data: bytes, stem: str, is_bytes: bool = False) -> str:
        """As `string`, for what the application chose."""
        is_bytes = is_bytes or syntax.as_str(data) is None
        if (data, is_bytes) not in self._strings and (file := self.private_file(data)):
            name = self._strings[data, is_bytes] = self.names.fresh(stem.upper())
            self.strings.append(f'{name} = load_text("{file}")' + ".decode()" * (not is_bytes))
        return self.string(data, stem, is_bytes)

    def string(self, data: bytes, stem: str = "text", is_bytes: bool = False) -> str:
        """A literal or a name; of type bytes if asked, or if the data is not UTF-8."""
        is_bytes = is_bytes or syntax.as_str(data) is None
        if (data, is_bytes) not in self._strings:
            lines = syntax.string_lines(data, is_bytes)
            if len(lines) == 1 and len(lines[0]) <= LONGEST_INLINE_STRING and stem != "source":
                return lines[0]
            name = self._strings[data, is_bytes] = self.names.fresh(stem.upper())
            self.strings += syntax.string_assignment(name, data, is_bytes)
        return self._strings[data, is_bytes]

    def callback(self, address: s.CallbackAddress) -> str:
        has_lane = address.name in self.survey.callback_lanes
        key = (address.name if has_lane else "", address.signature)
        if key not in self.callbacks:
            self.callbacks[key] = self.names.fresh(f"{'on' if has_lane else 'ignore'}_{address.signature}")
        return self.callbacks[key]


def _makes_1d_image(step: s.Invoke) -> bool:
    return any(
        isinstance(kind := operand.fields[0], s.Number) and "IMAGE1D" in (kind.spelled or "")
        for operand in step.operands
        if isinstance(operand, s.Struct)
    )


def _made_repeatedly(survey: Survey) -> set[str]:
    return {
        name
        for lane in survey.lanes
        for step in flattened(step for step in lane.steps if lane.repeats or isinstance(step, s.Repeat))
        for name in variables_made(step)
    }
