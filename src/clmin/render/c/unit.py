"""The file being written: its variables, and the places where lines can go."""

from clmin.api.model import OBJECT_TYPES, Function
from clmin.plan import steps as s
from clmin.render import layout
from clmin.render.c import dialect, syntax, windows
from clmin.render.c.routines import Scope, routine_of, scopes_of
from clmin.render.draft import LONGEST_INLINE_STRING, Draft
from clmin.render.program import Subject
from clmin.render.survey import Survey
from clmin.render.system import System
from clmin.trace.values import Ref

_VARIABLE_TYPES = OBJECT_TYPES | {"sizes": "size_t *", "binary": "unsigned char *"}
_DIALECTS = {System.FREEBSD: dialect.FREEBSD, System.MACOS: dialect.MACOS, System.WINDOWS: windows.WINDOWS}


class Unit(Draft):
    def __init__(self, subject: Subject) -> None:
        survey = Survey(subject.plan)
        self.shown = survey.used | {call.result for call in survey.calls if is_checked_by_result(call)} - {""}
        super().__init__(subject, survey, self.shown)
        self.routines = [routine_of(lane, self._function_name(lane), self.names) for lane in survey.lanes]
        self.scopes = scopes_of(self.routines, survey)
        self.callbacks = {r.lane.name: r for r in self.routines if r.lane and r.lane.kind == "callback"}
        self.idle_callbacks: dict[str, str] = {}  # signature -> a function that does nothing
        self.extensions: dict[Function, None] = {}  # the functions that the file must declare
        self.file_scope: list[str] = []
        self.at_start: list[str] = []  # statements for the top of main
        self.dialect = _DIALECTS.get(subject.system, dialect.LINUX)
        self.static_bytes = self.largest_allocation = 0
        self.arrays: set[str] = set()  # variables that are arrays, and so cannot be assigned
        self.types: dict[str, str] = {}
        self._declared: set[str] = set()
        self._strings: dict[bytes, str] = {}

    def _function_name(self, lane: s.Lane) -> str:
        if lane.kind == "callback":
            return self.names.fresh(f"on_{self.survey.signatures[lane.name]}")
        return self.names.fresh({"main": "main", "thread": "run_thread", "exit": "run_at_exit"}[lane.kind])

    def declare_once(self, lines: list[str], is_shared: bool = False) -> None:
        """Declares static storage where every round of a loop, and what follows the loop, can see it."""
        if is_shared or self.body.repeats:
            self.file_scope += lines
        else:
            self.outside_loop.lines += lines

    def run_once(self, lines: list[str]) -> None:
        (self.at_start if self.body.repeats else self.outside_loop.lines).extend(lines)

    def constant(self, stem: str, value: int) -> str:
        """A named number, if it fits in an enumeration."""
        return super().constant(stem, value) if value < 1 << 31 else syntax.size(value)

    def text(self, data: bytes, stem: str, always_named: bool = False) -> str:
        """As `string`, for what the application chose."""
        if data not in self._strings and (file := self.private_file(data)):
            name = self._strings[data] = self.names.fresh(stem)
            self.strings.append(f"static const char *{name};")
            self.at_start.append(f'{name} = load_text({len(data)}, "{file}");')
        return self.string(data, stem, always_named)

    def string(self, data: bytes, stem: str = "text", always_named: bool = False) -> str:
        if data in self._strings and (data or always_named):
            return self._strings[data]
        lines = syntax.string_lines(data)
        if len(lines) == 1 and len(lines[0]) <= LONGEST_INLINE_STRING and not always_named:
            return lines[0]
        name = self._strings[data] = self.names.fresh(stem)
        opening = f"static const char *{name} ="
        lines[-1] += ";"
        if len(lines) == 1 and len(opening) + len(lines[0]) < layout.WIDTH:
            self.strings.append(f"{opening} {lines[0]}")
        else:
            self.strings += [opening, *layout.indented(lines)]
        return name

    def type_of(self, variable: str) -> str:
        return self.types.get(variable) or _VARIABLE_TYPES.get(self.subject.kinds.get(variable, ""), "char *")

    def assignee(self, variable: str) -> str:
        """The left side of an assignment, which declares the variable if this is the place for that."""
        name = self.names.of(variable)
        if variable in self._declared:
            return name
        self._declared.add(variable)
        declaration = syntax.declaration(self.type_of(variable), name)
        if self.scopes[variable] is Scope.WHERE_MADE:
            return declaration
        if self.scopes[variable] is Scope.FILE:
            self.file_scope.append(f"static {declaration};")
        else:
            self.outside_loop.lines.append(f"{declaration} = {self._null(variable)};")
        return name

    def declared(self, variable: str) -> str:
        """The variable's name; it is null until something sets it."""
        assignee, name = self.assignee(variable), self.names.of(variable)
        if assignee != name:
            self.add(f"{assignee} = {self._null(variable)};")
        return name

    def _null(self, variable: str) -> str:
        return "NULL" if syntax.is_pointer(self.type_of(variable)) else "0"

    def adopt(self, variable: str, element: str, is_array: bool) -> None:
        """Notes that the caller has declared the variable, as storage of its own."""
        self._declared.add(variable)
        self.types[variable] = syntax.pointer_to(element)
        if is_array:
            self.arrays.add(variable)

    def is_declared(self, variable: str) -> bool:
        return variable in self._declared

    def reference(self, ref: Ref, ctype: str = "void *") -> str:
        """The object or the address, cast if the application passed it as something that it is not."""
        text, actual = self.declared(ref.name), self.type_of(ref.name)
        if ref.offset:
            as_bytes = text if actual == "char *" else f"(char *){text}"
            text, actual = f"{as_bytes} + {syntax.size(ref.offset)}", "char *"
        if ctype in ("void *", "const void *", actual, f"const {actual}"):
            return text
        through_integer = not syntax.is_pointer(ctype) and ctype != "cl_context_properties"
        return f"({ctype}){'(uintptr_t)' * through_integer}{f'({text})' if ref.offset else text}"


def is_checked_by_result(step: s.Invoke) -> bool:
    """Whether a null result is the only sign of an error."""
    return step.checked and not step.has_status and step.function.returns != "void"
