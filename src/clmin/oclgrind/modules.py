"""Oclgrind takes no SPIR-V, but takes LLVM bitcode as a binary, and llvm-spirv makes that."""

from contextlib import suppress
from dataclasses import replace

from clmin.check.il import IlProgram, il_programs
from clmin.kernel.spirv import tools
from clmin.kernel.spirv.liveness import root_names, without_roots
from clmin.kernel.spirv.module import Instruction, Module
from clmin.kernel.spirv.names import without_debug_information
from clmin.kernel.spirv.opcodes import WORKGROUP_STORAGE, Op
from clmin.kernel.spirv.specialisation import specialised
from clmin.oclgrind.subject import with_programs
from clmin.trace.model import Trace
from clmin.trace.values import Memory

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


def bitcode_of(program: IlProgram) -> bytes:
    """Raises ToolFailed."""
    given = (
        (call.number("spec_id"), call["spec_value"]) for call in program.specialisations if not call.failed
    )
    values = {number: value.content() for number, value in given if isinstance(value, Memory)}
    module = _with_owned_local_memory(program, specialised(without_debug_information(program.module), values))
    return tools.bitcode(replace(module, version=min(module.version, _LATEST_VERSION), byte_order="<").data)


def with_bitcode(trace: Trace) -> Trace:
    """Returns the trace with bitcode for its modules, or as it is if one cannot be translated."""
    with suppress(tools.ToolFailed):
        programs = (each for each in il_programs(trace) if not each.creation.failed)
        if bitcode := {each.creation.returned: bitcode_of(each) for each in programs}:
            return with_programs(trace, bitcode)
    return trace
