"""The creation of kernels, and questions about them."""

from clmin.api import error_lists as must
from clmin.api.constants import CL
from clmin.check.model.objects import Kernel, Object, ProgramObject
from clmin.check.model.state import State
from clmin.check.rules.programs import executable
from clmin.kernel.parse.signatures import kernel_signatures
from clmin.trace.model import Call


def _new_kernel(state: State, call: Call, name: str, program: ProgramObject | None, function: str) -> None:
    signature = program.source.signature(function, program.options) if program and program.source else None
    kernel = state.add(Kernel(name, state.find(call.args[0], Object), signature))
    kernel.options = program.options if program and program.source else None


def create_kernel(state: State, call: Call) -> None:
    program, function = executable(state, call), call.text("kernel_name")
    source = program.source if program and program.built and call["kernel_name"] is not None else None
    if program and source and function not in source.words:
        message, is_sure = (
            f"The source of {program.name} has no kernel of this name.",
            source.is_literal(program.options),
        )
        state.broken(
            must.KERNEL_NAME,
            call,
            program.name,
            message,
            "Pass the name of a kernel in that source.",
            is_sure=is_sure,
        )
    elif not (program and source and (found := source.signature(function, program.options)) and found.sure):
        state.skip(call, must.KERNEL_NAME)
    if call.returned:
        _new_kernel(state, call, call.returned, program, function)


def create_kernels(state: State, call: Call) -> None:
    program = executable(state, call)
    if call["kernels"] and not (program and program.source and program.source.is_literal(program.options)):
        state.skip(call, must.ROOM_FOR_KERNELS)
    elif call["kernels"] and program and program.source:
        count = len(kernel_signatures(program.source.text))
        if call.number("num_kernels") < count:
            state.broken(must.ROOM_FOR_KERNELS, call, "kernels", f"kernels has no room for all {count}.")
        elif call.status:
            state.skip(call, must.ROOM_FOR_KERNELS)  # the text may hide one from the count
    # The driver chooses their order, so only a single kernel has a known signature.
    function = program.source.only_kernel() if program and program.source and len(call.outs) == 1 else ""
    for name in filter(None, call.outs):
        _new_kernel(state, call, name, program, function)


def clone_kernel(state: State, call: Call) -> None:
    original = state.find(call.args[0], Kernel)
    if original and call.returned:
        clone = state.add(Kernel(call.returned, original.parent, original.signature))
        clone.arguments, clone.declared = dict(original.arguments), original.declared
        clone.options = original.options


def ask_about_groups(state: State, call: Call) -> None:
    kernel = state.find(call.args[0], Kernel)
    program = kernel.parent if kernel and call["param_name"] == CL.KERNEL_GLOBAL_WORK_SIZE else None
    if isinstance(program, ProgramObject) and program.origin != "built-in":
        state.broken(must.BUILT_IN_QUERY, call, "param_name")
