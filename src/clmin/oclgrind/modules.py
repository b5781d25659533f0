"""Oclgrind takes no SPIR-V, but takes LLVM bitcode as a binary, and llvm-spirv makes that."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from clmin.api.table import FROM_BINARY
from clmin.check.il import IlProgram, il_programs
from clmin.kernel.spirv import tools
from clmin.kernel.spirv.liveness import root_names, without_roots
from clmin.kernel.spirv.module import Instruction, Module
from clmin.kernel.spirv.names import without_debug_information
from clmin.kernel.spirv.opcodes import WORKGROUP_STORAGE, Op
from clmin.kernel.spirv.open_results import open_results
from clmin.kernel.spirv.specialisation import specialised
from clmin.trace.model import Call, Trace, new_call
from clmin.trace.values import Memory, Ref

INSTALL_TRANSLATOR = "apt-get install llvm-spirv-14"
# Later versions add little for kernels, and the translator would refuse them by their number alone.
_LATEST_VERSION = 0x10400


def _with_owned_local_memory(program: IlProgram, module: Module) -> Module:
    """Oclgrind gives a kernel only those local variables whose names start with its own."""
    made = {call.text("kernel_name") for call in program.kernel_creations}
    local = [each.result for each in module.having(Op.VARIABLE) if each.word(2) == WORKGROUP_STORAGE]
    owners: dict[int, str] = {}
    for kernel in (
        name for name in module.kernels if local and (name in made or program.has_unnamed_kernels)
    ):
        reached = without_roots(module, set(root_names(module)) - {kernel}).definitions
        owners |= {variable: kernel for variable in local if variable in reached}
    names = (Instruction(Op.NAME, (each,)).with_text(f"{kernel}.{each}") for each, kernel in owners.items())
    place = max((i + 1 for i, each in enumerate(module.instructions) if each.op == Op.ENTRY_POINT), default=0)
    return module.with_instructions((*module.instructions[:place], *names, *module.instructions[place:]))


def _bitcode(program: IlProgram) -> bytes:
    given = (
        (call.number("spec_id"), call["spec_value"]) for call in program.specialisations if not call.failed
    )
    values = {number: value.content() for number, value in given if isinstance(value, Memory)}
    module = _with_owned_local_memory(program, specialised(without_debug_information(program.module), values))
    return tools.bitcode(replace(module, version=min(module.version, _LATEST_VERSION), byte_order="<").data)


def _devices(program: IlProgram) -> list[str]:
    """Returns those that are known by then. Oclgrind has only one."""
    earlier = program.trace.with_calls(c for c in program.trace.calls if c.id < program.creation.id)
    return [name for name, kind in earlier.kinds().items() if kind == "device"]


def _from_bitcode(program: IlProgram) -> Call:
    data, creation = _bitcode(program), program.creation
    if not (devices := _devices(program)):
        raise tools.ToolFailed("no device is known where the program is made")
    loading = new_call(0, FROM_BINARY, context=creation["context"], errcode_ret=creation["errcode_ret"])
    loading = loading.with_args(num_devices=1, device_list=(Ref(devices[0]),))
    loading = loading.with_args(binaries=(Memory(len(data), ((0, data),)),), lengths=(len(data),))
    return creation.changed(function=FROM_BINARY, args=loading.args)


def _translated(trace: Trace) -> Trace:
    changes: dict[int, Call | None] = {}
    for program in il_programs(trace):
        if not program.creation.failed:
            changes |= dict.fromkeys(call.id for call in program.specialisations)
            changes[program.creation.id] = _from_bitcode(program)
    return trace.with_changes(changes) if changes else trace


def with_bitcode(trace: Trace) -> Trace:
    """Returns the trace with bitcode for its modules, or as it is if one cannot be translated."""
    with suppress(tools.ToolFailed):
        return _translated(trace)
    return trace


def obstacle_in_modules(trace: Trace) -> str:
    """Returns why Oclgrind cannot be given the trace's modules, or ""."""
    if any(il_programs(trace)) and not tools.translator():
        return f"it takes SPIR-V only through llvm-spirv, which is not installed ({INSTALL_TRANSLATOR})"
    try:
        _translated(trace)
    except tools.ToolFailed as failure:
        return f"it takes SPIR-V only through llvm-spirv, and {failure}"
    return ""


def open_results_in_modules(trace: Trace) -> Iterator[str]:
    found = (what for program in il_programs(trace) for what in open_results(program.module))
    return (f"A SPIR-V kernel {what}; Oclgrind does not watch for that." for what in dict.fromkeys(found))
