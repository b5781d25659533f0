"""A call's operands in pyopencl's terms. Whatever has no such form raises Inexpressible."""

from dataclasses import dataclass

from clmin.api.constants import CL, EXTENSION_VALUES
from clmin.api.model import CORE_HANDLE_TYPES, STRUCTS, Kind, Param
from clmin.plan import steps as s
from clmin.render import layout
from clmin.render.patterns import scalar_of
from clmin.render.python import memory, syntax
from clmin.render.python.unit import Inexpressible, Unit
from clmin.trace.values import Ref

CLASSES = {kind: kind.title() for kind in CORE_HANDLE_TYPES} | {
    "queue": "CommandQueue",
    "mem": "MemoryObject",
}

# group of constants -> (pyopencl's class, the prefix that its members lack)
NAMESPACES = {
    "cl_addressing_mode": ("addressing_mode", "ADDRESS_"),
    "cl_channel_order": ("channel_order", ""),
    "cl_channel_type": ("channel_type", ""),
    "cl_command_queue_info": ("command_queue_info", "QUEUE_"),
    "cl_command_queue_properties": ("command_queue_properties", "QUEUE_"),
    "cl_context_info": ("context_info", "CONTEXT_"),
    "cl_device_info": ("device_info", "DEVICE_"),
    "cl_device_partition_property": ("device_partition_property", "DEVICE_PARTITION_"),
    "cl_device_type": ("device_type", "DEVICE_TYPE_"),
    "cl_event_info": ("event_info", "EVENT_"),
    "cl_filter_mode": ("filter_mode", "FILTER_"),
    "cl_image_info": ("image_info", "IMAGE_"),
    "cl_kernel_arg_info": ("kernel_arg_info", "KERNEL_ARG_"),
    "cl_kernel_info": ("kernel_info", "KERNEL_"),
    "cl_kernel_work_group_info": ("kernel_work_group_info", "KERNEL_"),
    "cl_map_flags": ("map_flags", "MAP_"),
    "cl_mem_flags": ("mem_flags", "MEM_"),
    "cl_mem_info": ("mem_info", "MEM_"),
    "cl_mem_migration_flags": ("mem_migration_flags", "MIGRATE_MEM_OBJECT_"),
    "cl_mem_object_type": ("mem_object_type", "MEM_OBJECT_"),
    "cl_pipe_info": ("pipe_info", "PIPE_"),
    "cl_platform_info": ("platform_info", "PLATFORM_"),
    "cl_profiling_info": ("profiling_info", "PROFILING_COMMAND_"),
    "cl_program_build_info": ("program_build_info", "PROGRAM_"),
    "cl_program_info": ("program_info", "PROGRAM_"),
    "cl_sampler_info": ("sampler_info", "SAMPLER_"),
    "cl_svm_mem_flags": ("svm_mem_flags", "MEM_"),
    "execution_status": ("command_execution_status", ""),
}
# What pyopencl's classes have no name for.
_UNNAMED = {
    "channel_order": "ARGB DEPTH",
    "command_queue_info": "SIZE DEVICE_DEFAULT",
    "device_info": "LATEST_CONFORMANCE_VERSION_PASSED IMAGE_PITCH_ALIGNMENT IMAGE_BASE_ADDRESS_ALIGNMENT",
    "mem_flags": "SVM_FINE_GRAIN_BUFFER SVM_ATOMICS",
    "svm_mem_flags": """USE_HOST_PTR ALLOC_HOST_PTR COPY_HOST_PTR HOST_WRITE_ONLY HOST_READ_ONLY
        HOST_NO_ACCESS KERNEL_READ_AND_WRITE""",
}


def constant(value: int, spelled: str | None, group: str) -> str:
    if group == "cl_bool" and spelled:
        return str(bool(value))
    if spelled in EXTENSION_VALUES:
        return hex(value)
    if not spelled or group not in NAMESPACES:
        return layout.integer(value, group == "size_t")
    namespace, prefix = NAMESPACES[group]
    members = [name.removeprefix("CL_").removeprefix(prefix) for name in spelled.split("|")]
    if namespace == "program_build_info":
        members = [member.removeprefix("BUILD_") for member in members]
    if not set(members).isdisjoint(_UNNAMED.get(namespace, "").split()):
        return hex(value)
    return " | ".join(f"cl.{namespace}.{member}" for member in members)


@dataclass(frozen=True)
class Expression:
    """A call that yields what the OpenCL call makes: its result, its event, or a list of objects."""

    function: str
    arguments: list[str]
    waits_when_dropped: bool = False  # pyopencl's event for a transfer does, to protect the host memory


class Arguments:
    def __init__(self, unit: Unit, step: s.Invoke) -> None:
        self.unit = unit
        self.step = step
        self.function = step.function

    def refusal(self, name: str) -> Inexpressible:
        return Inexpressible(f"pyopencl cannot pass this {name}")

    def __getitem__(self, name: str) -> s.Operand:
        index = self.function.index.get(name)
        return None if index is None else self.step.operands[index]

    def value(self, name: str) -> int:
        operand = self[name]
        return operand.value if isinstance(operand, s.Number) else 0

    def number(self, name: str) -> str:
        return self._number(self[name], self.function.param(name))

    def _number(self, operand: s.Operand, param: Param) -> str:
        if not isinstance(operand, s.Number):
            raise self.refusal(param.name)
        return constant(operand.value, operand.spelled, param.of)

    def optional(self, keyword: str, name: str) -> list[str]:
        return [f"{keyword}={self.number(name)}"] if self.value(name) else []

    def pitches(self, keyword: str, row: str, plane: str) -> list[str]:
        pitches = self.value(row), self.value(plane)
        return [f"{keyword}={pitches}"] if any(pitches) else []

    def handle(self, name: str) -> str:
        return self.handle_of(self[name], self.function.param(name).of, name)

    def handle_of(self, operand: s.Operand, kind: str, name: str) -> str:
        made = operand.name if isinstance(operand, Ref) and not operand.offset else ""
        if made not in self.unit.survey.made or self.unit.kind(made) != kind:
            raise self.refusal(name)
        return self.unit.name(made)

    def was_made_by(self, name: str, prefix: str) -> bool:
        """Whether pyopencl made the object with such a function, which decides its class."""
        operand = self[name]
        return isinstance(operand, Ref) and self.unit.makers.get(operand.name, "").startswith(prefix)

    def items(self, name: str) -> tuple[s.Operand, ...]:
        """No items means a null pointer and, where there is one, a count of 0."""
        operand, param = self[name], self.function.param(name)
        if isinstance(operand, s.Array) and operand.items:
            return operand.items
        is_counted = param.kind is not Kind.SIZES and isinstance(param.count, str)
        if operand is not None or (is_counted and self.value(str(param.count))):
            raise self.refusal(name)
        return ()

    def handles(self, name: str) -> str:
        kind = self.function.param(name).of
        return self.collected(name, [self.handle_of(item, kind, name) for item in self.items(name)])

    def collected(self, stem: str, items: list[str]) -> str:
        """A list; inline if it is short, else a variable."""
        if len(syntax.list_of(items)) <= 60:
            return syntax.list_of(items)
        # The names, not the objects: a list that held them would put off their release.
        name = self.unit.names.fresh(stem)
        self.unit.add(f"def {name}():", *layout.indented(layout.listed("return [", items, "]")))
        return f"{name}()"

    def optional_handles(self, keyword: str, name: str) -> list[str]:
        return [f"{keyword}={self.handles(name)}"] if self.items(name) else []

    def sizes(self, name: str) -> str:
        items = [self._number(item, self.function.param(name)) for item in self.items(name)]
        if not items:
            raise self.refusal(name)
        return syntax.tuple_of(items)

    def named_sizes(self, *names: str) -> list[str]:
        return [f"{name}={self.sizes(name)}" for name in names]

    def properties(self, name: str = "properties") -> list[str]:
        """Without the final 0, which pyopencl adds."""
        return [self._number(item, self.function.param(name)) for item in self.items(name)[:-1]]

    def fields(self, name: str) -> dict[str, s.Operand]:
        struct = self[name]
        if not isinstance(struct, s.Struct):
            raise self.refusal(name)
        return {field.name: value for field, value in zip(STRUCTS[struct.ctype], struct.fields, strict=True)}

    def field_numbers(self, name: str) -> list[str]:
        fields = STRUCTS[self.function.param(name).of]
        return [
            self._number(value, field)
            for field, value in zip(fields, self.fields(name).values(), strict=True)
        ]

    def text(self, operand: s.Operand, stem: str) -> str:
        if not isinstance(operand, s.Text) or 0 in operand.data or syntax.as_str(operand.data) is None:
            raise self.refusal(stem)
        return self.unit.text(operand.data, stem)

    def options(self) -> list[str]:
        operand = self["options"]
        if operand is None or operand == s.Text(b""):
            return []
        text = self.text(operand, "options")
        # pyopencl takes a string apart as a shell would, and leaves the items of a list alone.
        is_plain = isinstance(operand, s.Text) and not set(operand.data) & set(b"\"'\\")
        return [f"options={text if is_plain else f'[{text}]'}"]

    def memory(self, name: str, size: int | None = None, stem: str = "data") -> str:
        """An array of exactly `size` bytes, since pyopencl takes a transfer's size from its array."""
        operand = self[name]
        if isinstance(operand, Ref) and self.unit.is_array(operand.name):
            return memory.view(self.unit, operand, size)
        if not isinstance(operand, s.Block) or operand.memory.length < max(size or 0, operand.memory.size, 1):
            raise self.refusal(name)
        array = memory.block(self.unit, operand, stem)
        return array if size in (None, operand.memory.size) else f"{array}.view(np.uint8)[:{size}]"

    def value_or_memory(self, name: str, size: int, stem: str) -> str:
        operand = self[name]
        if isinstance(operand, s.Block) and not (operand.outlives_call or self.unit.plan.guard_pages):
            scalar = (
                scalar_of(operand.memory, self.unit.withholding) if operand.memory.length == size else None
            )
            if scalar:
                return f"np.{scalar[0]}({scalar[1]})"
        return self.memory(name, size, stem)

    def host_buffer(self, size: int | None = None) -> list[str]:
        uses_one = bool(self.value("flags") & (CL.MEM_USE_HOST_PTR | CL.MEM_COPY_HOST_PTR))
        if uses_one != (self["host_ptr"] is not None):
            raise self.refusal("host_ptr")
        return [f"hostbuf={self.memory('host_ptr', size)}"] if uses_one else []

    def svm(self, name: str, size: int | None = None) -> str:
        return f"cl.SVM({self.memory(name, size)})"

    def blocking(self) -> list[str]:
        return [] if self.value(self.function.blocking) else ["is_blocking=False"]

    def wait_for(self) -> list[str]:
        can_wait = "event_wait_list" in self.function.index
        return self.optional_handles("wait_for", "event_wait_list") if can_wait else []

    def command(self, function: str, *arguments: str, waits_when_dropped: bool = False) -> Expression:
        names = {operand.name for operand in self.step.operands if isinstance(operand, Ref)}
        if function == "cl.enqueue_copy" and names & self.unit.one_dimensional:
            raise Inexpressible("pyopencl cannot copy a one-dimensional image")
        return Expression(
            function, [self.handle("command_queue"), *arguments, *self.wait_for()], waits_when_dropped
        )
