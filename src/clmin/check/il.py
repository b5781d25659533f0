"""The SPIR-V modules of a trace, and the calls that depend on what is in them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from clmin.api.model import Effect, Kind
from clmin.kernel.spirv import opcodes
from clmin.kernel.spirv.module import Module, read_module, starts_like_module
from clmin.kernel.spirv.specialisation import spec_ids
from clmin.trace.dependencies import without
from clmin.trace.model import Call, Trace
from clmin.trace.values import Memory, as_bytes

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


@dataclass(frozen=True)
class IlProgram:
    """One program made from a module, as it stands in a trace."""

    trace: Trace
    creation: Call
    module: Module

    @cached_property
    def descendants(self) -> set[str]:
        """The program, and those that are linked from it or loaded from its binary."""
        names = {self.creation.returned}
        for call in self.trace.calls:
            is_derived = call.function.creates == "program" or call.does(Effect.RETURNS_CODE)
            if is_derived and not names.isdisjoint(call.uses):
                names.update(call.defines)
        return names

    @cached_property
    def kernel_creations(self) -> list[Call]:
        makers = self.trace.calls_that(Effect.MAKES_KERNELS)
        return [call for call in makers if call.object("program") in self.descendants]

    @property
    def has_unnamed_kernels(self) -> bool:
        return any(
            call.defines and "kernel_name" not in call.function.index for call in self.kernel_creations
        )

    @property
    def specialisations(self) -> list[Call]:
        calls = (call for call in self.trace.calls if "spec_id" in call.function.index)
        return [call for call in calls if call.object("program") == self.creation.returned]

    def edited(self, module: Module, new_names: Mapping[str, str] | None = None) -> Trace:
        """Returns the trace with that module, and with the calls following its kernels and constants."""
        if module == self.module:
            return self.trace
        changes: dict[int, Call | None] = {self.creation.id: _with_code(self.creation, module.data)}
        dropped: dict[str, list[int]] = {}
        for call in self.kernel_creations:
            name = call.text("kernel_name")
            if new_names and name in new_names and name in self.module.kernels:
                changes[call.id] = call.with_args(kernel_name=as_bytes(new_names[name]))
            if name in self.module.kernels and name in module.kernels:
                parameters = enumerate(self.module.kernels[name].parameters)
                dropped[call.returned] = [
                    i for i, each in parameters if each.result not in module.definitions
                ]
        lost = set(spec_ids(self.module).values()) - set(spec_ids(module).values())
        gone = {call.id for call in self.specialisations if call.number("spec_id") in lost}
        for call in self.trace.calls:
            if call.does(Effect.COPIES_ARGUMENTS):
                dropped[call.returned] = dropped.get(call.object("source_kernel"), [])
            elif "arg_index" in call.function.index and (places := dropped.get(call.object("kernel"))):
                index = call.number("arg_index")
                changes[call.id] = call.with_args(arg_index=index - sum(place < index for place in places))
                gone |= {call.id} if index in places else set()
        changed = self.trace.with_changes(changes)
        return without(changed, gone) if gone else changed


def il_programs(trace: Trace) -> Iterator[IlProgram]:
    for call in trace.calls_that(Effect.TAKES_CODE):
        if module := module_of(call):
            yield IlProgram(trace, call, module)


def modules_print(trace: Trace) -> bool:
    calls = (each for program in il_programs(trace) for each in program.module.having(opcodes.Op.EXT_INST))
    return any(each.word(3) == opcodes.PRINTF for each in calls)
