"""Setting a kernel's arguments."""

from clmin.api import error_lists as must
from clmin.api.conditions import IMMUTABLE, Condition
from clmin.api.constants import CL, INDIRECT_ACCESS, POINTER_LISTS
from clmin.check.model.objects import Kernel, Mem, Object, ProgramObject, Queue, Region, View
from clmin.check.model.state import State
from clmin.check.model.storage import Span
from clmin.check.rules.bounds import live_region, reach_behind_pointer
from clmin.check.rules.handles import check_handle, report_mixed_contexts, report_wild_handle
from clmin.check.source import Argument
from clmin.trace.model import Call
from clmin.trace.values import Memory, Ref, Value, Wild

_HANDLE_KINDS = ("mem", "sampler", "queue")
_NEED_SIGNATURE = (must.ARGUMENT_SIZE, must.ARGUMENT_VALUE, must.IMAGE_ACCESS, *must.ARGUMENT_OBJECT.values())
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
    state: State, condition: Condition, call: Call, kernel: Kernel, index: int, problem: str, rule: str = ""
) -> None:
    """A driver that accepted the call outweighs a signature that was read without a preprocessor."""
    name, message = f"{kernel.name}[{index}]", f"Argument {index} of {kernel.name} {problem}."
    remedy = "Set each argument as the kernel declares it."
    is_sure = bool((kernel.signature and kernel.signature.sure) or call.status)
    state.broken(condition, call, name, message, remedy, is_sure=is_sure, rule=rule)


def _declaration(
    state: State, call: Call, kernel: Kernel, index: int, resting_on_it: tuple[Condition, ...] = ()
) -> Argument | None:
    signature = kernel.signature
    # Those of a call that succeeded are left to the launch, which says once that the signature is unknown.
    if call.status != 0 and not (signature and signature.sure):
        state.skip(call, must.ARGUMENT_INDEX, *resting_on_it)
    if signature and index < len(signature.arguments):
        return signature.arguments[index]
    if signature:
        report_against_signature(state, must.ARGUMENT_INDEX, call, kernel, index, "does not exist")
    return None


def set_argument(state: State, call: Call) -> None:
    handle, index, size, value = call.args
    kernel = state.find(handle, Kernel)
    if kernel is None or not isinstance(index, int) or not isinstance(size, int):
        return
    declared = _declaration(state, call, kernel, index, _NEED_SIGNATURE)
    objects: tuple[Object, ...] = ()
    if type(value) is Memory:
        if value.length < size:
            reach_behind_pointer(state, call, "arg_value", value, Span(0, size))
        if value.pointers:
            objects = _blocks_in(state, value)
        if kernel.signature is None and call.status != 0 and size == state.facts.pointer_bytes:
            state.skip(call, must.ARGUMENT_IS_HANDLE)
    elif value is not None and not (declared and declared.takes == "value" and isinstance(value, Ref)):
        objects = _handle_argument(state, call, kernel, value, declared)
    if objects and isinstance(objects[0], Mem) and objects[0].flags & IMMUTABLE:
        state.skip(call, must.IMMUTABLE_ARGUMENT)
    if declared:
        _check_against(state, call, kernel, index, declared, size, value)
        if declared.takes == "mem" and objects and isinstance(mem := objects[0], Mem):
            if mem.shape or declared.opaque:
                _check_memory_object(state, call, kernel, index, declared, mem)
        elif declared.takes == "queue" and objects and isinstance(queue := objects[0], Queue):
            _check_queue(state, call, kernel, index, queue)
    if not call.status:
        kernel.arguments[index] = objects


def _check_queue(state: State, call: Call, kernel: Kernel, index: int, queue: Queue) -> None:
    if not queue.is_on_device:
        problem = f"takes a queue on the device, which {queue.name} is not"
        report_against_signature(state, must.ARGUMENT_OBJECT["queue"], call, kernel, index, problem)


def _check_memory_object(
    state: State, call: Call, kernel: Kernel, index: int, declared: Argument, mem: Mem
) -> None:
    given = _IMAGE_TYPES.get(mem.shape.type, "") if mem.shape else ""
    if given != declared.opaque.replace("_depth", "").replace("_msaa", ""):
        problem = f"is declared as {declared.opaque or 'a pointer'}, but {mem.name} is "
        problem += f"an {given}" if given else "a buffer"
        report_against_signature(state, must.ARGUMENT_OBJECT["mem"], call, kernel, index, problem)
    elif mem.shape and (
        ("_depth" in declared.opaque) != (mem.shape.format[0] == CL.DEPTH) or not declared.access
    ):
        state.skip(call, must.ARGUMENT_OBJECT["mem"], must.IMAGE_ACCESS)
    if mem.shape is None:
        return
    if mem.flags & _FORBIDDING_FLAG.get(declared.access, 0):
        problem = f"is {declared.access}, which the flags of {mem.name} forbid"
        report_against_signature(state, must.IMAGE_ACCESS, call, kernel, index, problem)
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
        check_handle(state, call, "arg_value", value, kind, must.ARGUMENT_OBJECT[kind])
    elif found.context is not kernel.context and found.context and kernel.context:
        report_mixed_contexts(state, call, found, kernel.context)
    return (found,) if found else ()


def _check_against(
    state: State, call: Call, kernel: Kernel, index: int, declared: Argument, size: int, value: Value
) -> None:
    takes, facts = declared.takes, state.facts
    wanted = declared.size if takes == "value" else None if takes == "local" else facts.pointer_bytes
    if size != wanted and (wanted or not (size or (takes == "local" and facts.newest >= 310))):
        problem = f"takes {wanted} bytes, not {size}" if wanted else "takes at least 1 byte, not 0"
        report_against_signature(state, must.ARGUMENT_SIZE, call, kernel, index, problem)
    elif not wanted and (takes == "value" or not size):
        state.skip(call, must.ARGUMENT_SIZE)
    if takes in _HANDLE_KINDS:
        if value is None or type(value) is Memory:
            _check_bytes_for_handle(state, call, kernel, index, declared, value)
    elif (value is None) != (takes == "local"):
        problem = "needs a value" if value is None else "is local memory, so its value must be null"
        report_against_signature(state, must.ARGUMENT_VALUE, call, kernel, index, problem)
    elif takes == "local" and 0 < size < (declared.size or 0):
        message = f"Argument {index} of {kernel.name} gets less local memory than one element takes."
        state.caution(
            "argument-size",
            call,
            f"{kernel.name}[{index}]",
            message,
            "Give arg_size in bytes, not in elements.",
        )


def _check_bytes_for_handle(
    state: State, call: Call, kernel: Kernel, index: int, declared: Argument, value: Memory | None
) -> None:
    condition = must.ARGUMENT_OBJECT[declared.takes]
    if value is None or (value.is_zero and not value.pointers):
        if declared.takes != "mem" or declared.opaque:
            report_against_signature(state, condition, call, kernel, index, "is null", "argument-value")
    elif value.size == state.facts.pointer_bytes:
        report_wild_handle(
            state, call, "arg_value", condition, bool(kernel.signature and kernel.signature.sure)
        )


def set_svm_argument(state: State, call: Call) -> None:
    kernel, index, pointer = state.find(call.args[0], Kernel), call.number("arg_index"), call["arg_value"]
    if kernel is None:
        return
    declared = _declaration(state, call, kernel, index, (must.POINTER_ARGUMENT,))
    if declared and (declared.takes != "mem" or declared.opaque):
        problem = "is not a global or constant pointer"
        report_against_signature(state, must.POINTER_ARGUMENT, call, kernel, index, problem)
    if isinstance(pointer, Ref):
        live_region(state, call, "arg_value", pointer)
    elif isinstance(pointer, Wild):
        message = "arg_value points to no memory that the application has; the kernel must not follow it."
        state.caution("wild-pointer", call, "arg_value", message, "Pass an SVM pointer or null.")
    if not call.status:
        block = state.find(pointer, Region)
        kernel.arguments[index] = (block.owner,) if block else ()
        state.facts.has_svm_arguments = True


def ask_about_argument(state: State, call: Call) -> None:
    kernel = state.find(call.args[0], Kernel)
    if kernel is None:
        return
    _declaration(state, call, kernel, call.number("arg_index"))
    is_from_source = isinstance(kernel.parent, ProgramObject) and kernel.parent.origin in ("source", "link")
    if not is_from_source or "-cl-kernel-arg-info" not in (kernel.options or ""):
        # Many drivers answer all the same, and programs rely on that.
        message = f"{kernel.name} was not built from source with -cl-kernel-arg-info, so no answer is due."
        state.broken(
            must.ARGUMENT_INFO,
            call,
            kernel.name,
            message,
            "Build the program with -cl-kernel-arg-info.",
            is_sure=False,
        )


def set_exec_info(state: State, call: Call) -> None:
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
