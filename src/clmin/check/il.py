"""The SPIR-V modules of a trace, and the calls that depend on what is in them."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from clmin.api.model import Effect, Kind
from clmin.kernel.spirv import opcodes
from clmin.kernel.spirv.module import Module, read_module, starts_like_module
from clmin.kernel.spirv.specialisation import spec_ids
from clmin.trace.model import Call, Trace
from clmin.trace.programs import TracedProgram
from clmin.trace.values import Memory

_MOST_PADDING = 1 << 16  # a block with more zeros than that at its end has a size that was only claimed


def spirv_in(memory: object) -> bytes | None:
    """Returns the whole of a block that starts like a module, though it may be malformed."""
    if not isinstance(memory, Memory) or not memory.pieces or memory.pointers:
        return None
    offset, first = memory.pieces[0]
    if offset or memory.length - memory.content_size > _MOST_PADDING or not starts_like_module(bytes(first)):
        return None
    return memory.content().ljust(memory.length, b"\0")


def code_blocks(call: Call) -> list[Memory]:
    """Returns the IL, or the binary for each device."""
    values = call.args if call.does(Effect.TAKES_CODE) else ()
    items = (item for value in values for item in (value if isinstance(value, tuple) else (value,)))
    return [item for item in items if isinstance(item, Memory)]


def module_of(call: Call) -> Module | None:
    """Returns the module that the call hands over, if that is well formed and the same for every device."""
    given = {spirv_in(block) if block.readable is None else None for block in code_blocks(call)}
    data = given.pop() if len(given) == 1 else None
    return read_module(data) if data and call.get("length") in (None, len(data)) else None


def _with_code(creation: Call, data: bytes) -> Call:
    blocks = [replace(block, size=len(data), pieces=((0, data),)) for block in code_blocks(creation)]
    if not (binaries := creation.function.param_of(Kind.BINARIES)):
        return creation.with_args(il=blocks[0], length=len(data))
    lengths = creation["lengths"] and (len(data),) * len(blocks)
    return creation.with_args(**{binaries: tuple(blocks)}, lengths=lengths)


class IlProgram(TracedProgram):
    """One that is made from a module."""

    def __init__(self, trace: Trace, creation: Call, module: Module) -> None:
        super().__init__(trace, creation)
        self.module = module

    @property
    def specialisations(self) -> list[Call]:
        calls = (call for call in self.trace.calls if "spec_id" in call.function.index)
        return [call for call in calls if call.object("program") == self.creation.returned]

    def edited(self, module: Module, new_names: Mapping[str, str] | None = None) -> Trace:
        """Returns the trace with that module, and with the calls following its kernels and constants."""
        if module == self.module:
            return self.trace
        lost = set(spec_ids(self.module).values()) - set(spec_ids(module).values())
        changes: dict[int, Call | None] = {
            c.id: None for c in self.specialisations if c.number("spec_id") in lost
        }
        changes[self.creation.id] = _with_code(self.creation, module.data)
        renamed = {old: new for old, new in (new_names or {}).items() if old in self.module.kernels}
        dropped = [
            (name, index)
            for name in self.module.kernels.keys() & module.kernels.keys()
            for index, parameter in enumerate(self.module.kernels[name].parameters)
            if parameter.result not in module.definitions
        ]
        return self.with_kernels_changed(changes, renamed, dropped)


def il_programs(trace: Trace) -> Iterator[IlProgram]:
    for call in trace.calls_that(Effect.TAKES_CODE):
        if module := module_of(call):
            yield IlProgram(trace, call, module)


def modules_print(trace: Trace) -> bool:
    calls = (each for program in il_programs(trace) for each in program.module.having(opcodes.Op.EXT_INST))
    return any(each.word(3) == opcodes.PRINTF for each in calls)
