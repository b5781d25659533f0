"""Setting a kernel's arguments."""

from clmin.api.constants import CL, INDIRECT_ACCESS, POINTER_LISTS
from clmin.api.model import Effect, Function, Kind
from clmin.check.model.objects import Kernel, Mem, Object, Region, View
from clmin.check.model.state import Check, State
from clmin.check.model.storage import Span
from clmin.check.rules.bounds import live_region, reach_behind_pointer
from clmin.check.rules.handles import check_handle, error_for, report_wild_handle
from clmin.check.source import Argument
from clmin.trace.model import Call
from clmin.trace.values import Memory, Ref, Value, Wild

_HANDLE_KINDS = ("mem", "sampler", "queue")
_IMAGE_TYPES = {
    CL.MEM_OBJECT_IMAGE1D: "image1d_t",
    CL.MEM_OBJECT_IMAGE1D_ARRAY: "image1d_array_t",
    CL.MEM_OBJECT_IMAGE1D_BUFFER: "image1d_buffer_t",
    CL.MEM_OBJECT_IMAGE2D: "image2d_t",
    CL.MEM_OBJECT_IMAGE2D_ARRAY: "image2d_array_t",
    CL.MEM_OBJECT_IMAGE3D: "image3d_t",
}
_FORBIDDING_FLAG = {"read_only": CL.MEM_WRITE_ONLY, "write_only": CL.MEM_READ_ONLY}
_TEXEL_SUFFIXES = {
    **dict.fromkeys(range(CL.SNORM_INT8, CL.FLOAT + 1), ("f", "h")),
    **dict.fromkeys(range(CL.SIGNED_INT8, CL.SIGNED_INT32 + 1), ("i",)),
    **dict.fromkeys(range(CL.UNSIGNED_INT8, CL.UNSIGNED_INT32 + 1), ("ui",)),
}


def report_against_signature(
    state: State, rule: str, call: Call, kernel: Kernel, index: int, problem: str, expected: str
) -> None:
    """A driver that accepted the call outweighs a signature that was read without a preprocessor."""
    name = f"{kernel.name}[{index}]"
    message = f"Argument {index} of {kernel.name} {problem}."
    remedy = "Set each argument as the kernel declares it."
    if (kernel.signature and kernel.signature.sure) or call.status:
        state.invalid(rule, call, name, message, expected, remedy)
    else:
        state.caution(rule, call, name, message, remedy, expected)


def _declaration(state: State, call: Call, kernel: Kernel, index: int) -> Argument | None:
    if kernel.signature is None:
        return None
    if index < len(kernel.signature.arguments):
        return kernel.signature.arguments[index]
    report_against_signature(
        state, "argument-index", call, kernel, index, "does not exist", "CL_INVALID_ARG_INDEX"
    )
    return None


def _set_argument(state: State, call: Call) -> None:
    handle, index, size, value = call.args
    kernel = state.find(handle, Kernel)
    if kernel is None or not isinstance(index, int) or not isinstance(size, int):
        return
    declared = _declaration(state, call, kernel, index)
    objects: tuple[Object, ...] = ()
    if isinstance(value, Memory):
        if value.length < size:
            reach_behind_pointer(state, call, "arg_value", value, Span(0, size))
        if value.pointers:
            objects = _blocks_in(state, value)
    elif value is not None and not (declared and declared.takes == "value" and isinstance(value, Ref)):
        objects = _handle_argument(state, call, kernel, value, declared)
    if declared:
        _check_against(state, call, kernel, index, declared, size, value)
        if declared.takes == "mem" and objects and isinstance(mem := objects[0], Mem):
            _check_memory_object(state, call, kernel, index, declared, mem)
    if not call.status:
        kernel.arguments[index] = objects


def _check_memory_object(
    state: State, call: Call, kernel: Kernel, index: int, declared: Argument, mem: Mem
) -> None:
    given = _IMAGE_TYPES.get(mem.shape.type, "") if mem.shape else ""
    if given != declared.opaque.replace("_depth", "").replace("_msaa", ""):
        problem = f"is declared as {declared.opaque or 'a pointer'}, but {mem.name} is "
        problem += f"an {given}" if given else "a buffer"
        report_against_signature(state, "wrong-kind", call, kernel, index, problem, "CL_INVALID_MEM_OBJECT")
    elif mem.shape is None:
        return
    elif mem.flags & _FORBIDDING_FLAG.get(declared.access, 0):
        problem = f"is {declared.access}, which the flags of {mem.name} forbid"
        report_against_signature(state, "image-access", call, kernel, index, problem, "CL_INVALID_ARG_VALUE")
    elif declared.texels and declared.texels.isdisjoint(
        suffixes := _TEXEL_SUFFIXES.get(mem.shape.format[1], declared.texels)
    ):
        message = f"{kernel.name} reads or writes {mem.name} with a function for another channel type."
        remedy = f"Use read_image{min(suffixes)} and write_image{min(suffixes)}."
        state.caution("image-access", call, mem.name, message, remedy)


def _blocks_in(state: State, data: Memory) -> tuple[View, ...]:
    return tuple(block.owner for _, pointer in data.pointers if (block := state.find(pointer, Region)))


def _handle_argument(
    state: State, call: Call, kernel: Kernel, value: Value, declared: Argument | None
) -> tuple[Object, ...]:
    found = state.find(value, Object)
    if isinstance(found, Region):
        message = f"{found.name} is a pointer, where clSetKernelArg takes a handle."
        state.caution("wrong-kind", call, found.name, message, "Use clSetKernelArgSVMPointer.")
        return (found,)
    kind = found.kind if found and found.kind in _HANDLE_KINDS else "mem"
    if declared and declared.takes in _HANDLE_KINDS:
        kind = declared.takes
    if found is None or not found.count or found.kind != kind:
        check_handle(state, call, "arg_value", value, kind, error_for(kind))
    elif found.context is not kernel.context and found.context and kernel.context:
        message = f"{found.name} does not belong to {kernel.context.name}, as {kernel.name} does."
        state.caution("mixed-contexts", call, found.name, message, "Make both in the same context.")
    return (found,) if found else ()


def _check_against(
    state: State, call: Call, kernel: Kernel, index: int, declared: Argument, size: int, value: Value
) -> None:
    takes = declared.takes
    wanted = declared.size if takes == "value" else None if takes == "local" else state.pointer_bytes
    if not size or (wanted and size != wanted):
        problem = f"takes {wanted or 'more than 0'} bytes, not {size}"
        report_against_signature(state, "argument-size", call, kernel, index, problem, "CL_INVALID_ARG_SIZE")
    elif takes != "mem" and (value is None) != (takes == "local"):
        problem = "needs a value" if value is None else "is local memory, so its value must be null"
        report_against_signature(
            state, "argument-value", call, kernel, index, problem, "CL_INVALID_ARG_VALUE"
        )
    elif takes == "local" and size < (declared.size or 0):
        message = f"Argument {index} of {kernel.name} gets less local memory than one element takes."
        state.caution("argument-size", call, f"{kernel.name}[{index}]", message, "Give the size in bytes.")
    elif declared.opaque and value is None:
        report_against_signature(
            state, "argument-value", call, kernel, index, "needs a value", "CL_INVALID_ARG_VALUE"
        )
    elif takes in _HANDLE_KINDS and isinstance(value, Memory):
        if value.is_zero and not value.pointers:
            if takes != "mem" or declared.opaque:
                report_against_signature(
                    state, "argument-value", call, kernel, index, "is null", error_for(takes)
                )
        elif kernel.signature and kernel.signature.sure:
            report_wild_handle(state, call, "arg_value", error_for(takes))
        else:
            message = "arg_value seems not to be a handle that any recorded call returned."
            state.caution("wild-handle", call, "arg_value", message, "Pass the address of a live handle.")


def _set_svm_argument(state: State, call: Call) -> None:
    kernel, index, pointer = state.find(call.args[0], Kernel), call.number("arg_index"), call["arg_value"]
    if kernel is None:
        return
    declared = _declaration(state, call, kernel, index)
    if declared and (declared.takes != "mem" or declared.opaque):
        problem = "is not a global or constant pointer"
        report_against_signature(
            state, "argument-value", call, kernel, index, problem, "CL_INVALID_ARG_VALUE"
        )
    if isinstance(pointer, Ref):
        live_region(state, call, "arg_value", pointer)
    elif isinstance(pointer, Wild):
        message = "arg_value points to no memory that the application has; the kernel must not follow it."
        state.caution("wild-pointer", call, "arg_value", message, "Pass an SVM pointer or null.")
    if not call.status:
        block = state.find(pointer, Region)
        kernel.arguments[index] = (block.owner,) if block else ()


def _set_exec_info(state: State, call: Call) -> None:
    kernel, value = state.find(call.args[0], Kernel), call["param_value"]
    reach_behind_pointer(state, call, "param_value", value, Span(0, call.number("param_value_size")))
    if kernel is None or not isinstance(value, Memory):
        return
    setting = call.number("param_name")
    if setting in POINTER_LISTS:
        for _, pointer in value.pointers:
            live_region(state, call, "param_value", pointer)
        if not call.status:
            kernel.declared[setting] = _blocks_in(state, value)
    elif setting in INDIRECT_ACCESS and not call.status:
        (kernel.indirect.discard if value.is_zero else kernel.indirect.add)(setting)


def rule_for(function: Function) -> Check | None:
    if Effect.SETS_ARGUMENT in function.effects:
        return _set_svm_argument if function.param_of(Kind.SVM) else _set_argument
    return _set_exec_info if Effect.SETS_KERNEL_INFO in function.effects else None
