"""The rules that follow from the API table alone: every handle is live, of its kind and of one context."""

from functools import cache

from clmin.api.model import Effect, Function, Kind, Param, Role
from clmin.check.finding import Finding, Severity
from clmin.check.model.objects import Object
from clmin.check.model.state import State
from clmin.trace.model import Call
from clmin.trace.values import Ref, Value, Wild

_ERROR_NAMES = {
    "queue": "COMMAND_QUEUE",
    "mem": "MEM_OBJECT",
    "command_buffer": "COMMAND_BUFFER_KHR",
    "sync_point": "SYNC_POINT_WAIT_LIST_KHR",
}
_DEVICE_IS_OPTIONAL = ("clGetKernelWorkGroupInfo", "clGetKernelSubGroupInfo")
_LISTS_THAT_MAY_BE_EMPTY = ("event_wait_list", "input_headers", "sync_point_wait_list")
_DEVICE_LIST_IS_OPTIONAL = ("clBuildProgram", "clCompileProgram", "clLinkProgram")
# Wild values of these kinds are judged by the rules that know what the pointer is for.
_JUDGED_ELSEWHERE = (Kind.HANDLE, Kind.HANDLES, Kind.SVM, Kind.MAPPED, Kind.KERNEL_ARG, Kind.USER_DATA)


def error_for(kind: str) -> str:
    return "CL_INVALID_" + _ERROR_NAMES.get(kind, kind.upper())


def _error_for_param(param: Param) -> str:
    return "CL_INVALID_EVENT_WAIT_LIST" if param.name == "event_wait_list" else error_for(param.of)


@cache
def handle_params(function: Function) -> tuple[tuple[int, str, int], ...]:
    """Each handle parameter's position and kind, and for a list the position of its length (else -1)."""
    return tuple(
        (i, param.of, function.index[str(param.count)] if param.kind is Kind.HANDLES else -1)
        for i, param in enumerate(function.params)
        if param.kind in (Kind.HANDLE, Kind.HANDLES)
    )


def check_handles(state: State, call: Call, params: tuple[tuple[int, str, int], ...]) -> None:
    args, objects = call.args, state.objects
    context = None
    for index, kind, count in params:
        value = args[index]
        if count < 0:
            items: tuple[Value, ...] = (value,)
        elif type(value) is tuple and value:
            items = value
        else:
            if value is not None or args[count] or call.function.params[index].name != "event_wait_list":
                _check_missing_list(state, call, call.function.params[index], value)
            continue
        for item in items:
            found = objects.get(item.name) if type(item) is Ref and not item.offset else None
            if found is None or not found.count or found.kind != kind:
                _check_unusual(state, call, call.function.params[index], item)
            elif found.context is not context and found.context is not None:
                if context is None:
                    context = found.context
                else:
                    _report_mixed_contexts(state, call, found, context)


def check_pointers(state: State, call: Call) -> None:
    for param, value in zip(call.function.params, call.args, strict=True):
        if isinstance(value, Wild) and param.kind is Kind.PROPERTIES:
            message = f"{param.name} reaches unreadable memory before a terminating 0."
            state.undefined("wild-pointer", call, param.name, message, "Pass a list that ends in 0, or null.")
        elif isinstance(value, Wild) and param.kind not in _JUDGED_ELSEWHERE:
            report_wild_pointer(state, call, param.name)


def report_wild_pointer(state: State, call: Call, param: str) -> None:
    message = f"{param} points to no memory that the application has."
    state.undefined("wild-pointer", call, param, message, "Pass a pointer to live memory.")


def report_wild_handle(state: State, call: Call, param: str, expected: str) -> None:
    message = f"{param} is not a handle that any recorded call returned."
    state.undefined(
        "wild-handle", call, param, message, "Initialise the handle, and check its creation.", expected
    )


def check_handle(state: State, call: Call, param: str, value: Value, kind: str, expected: str) -> None:
    """For a handle that is not null."""
    found = state.find(value, Object)
    if not isinstance(value, Ref) or value.offset or found is None:
        report_wild_handle(state, call, param, expected)
    elif found.kind != kind:
        # Only a cast gets this past a compiler, and a driver cannot be asked to tell types apart.
        message = f"{param} must be a {kind} handle, but {found.name} is a {found.kind}."
        state.undefined("wrong-kind", call, found.name, message, f"Pass a {kind} handle.", expected)
    elif not found.count and call.function.role is not Role.RELEASE:
        check_released(state, call, found, "use-after-release", expected)


def check_released(state: State, call: Call, found: Object, rule: str, expected: str | None) -> None:
    """For an object to which the application holds no reference."""
    callback = state.callbacks.get(call.callback)
    message = f"{found.name} is used after its last release"
    is_subject = callback and callback.subject is found and not callback.is_destructor
    if found.holders or not found.counted or is_subject:
        rule, severity = "implicitly-alive", Severity.CAUTION
        message += ", while only the driver keeps it alive"
    else:
        severity = Severity.UNDEFINED
    remedy = f"Release {found.name} only after this call, or retain it."
    state.report(
        Finding(rule, call.id, found.name, severity, message + ".", expected, remedy, found.released_by)
    )


def _may_be_null(call: Call, param: Param) -> bool:
    if param.of == "device":
        return call.name in _DEVICE_IS_OPTIONAL or call.does(Effect.SHARES_WITH_HOST)
    return param.of == "platform" or (param.of in ("queue", "sync_point") and call.does(Effect.RECORDS))


def _check_unusual(state: State, call: Call, param: Param, value: Value) -> None:
    if isinstance(value, Wild) and param.of == "sync_point":
        message = f"{param.name} has a number that no command of the buffer returned."
        state.invalid("bad-list", call, param.name, message, _error_for_param(param))
    elif value is not None:
        check_handle(state, call, param.name, value, param.of, _error_for_param(param))
    elif not _may_be_null(call, param):
        # clSVMAlloc and clSVMFree have no error code to give.
        expected = None if call.name.startswith("clSVM") else _error_for_param(param)
        remedy = "Check the call that should have made the object."
        state.invalid("null-handle", call, param.name, f"{param.name} is a null handle.", expected, remedy)


def _check_missing_list(state: State, call: Call, param: Param, value: Value) -> None:
    if isinstance(value, Wild):
        report_wild_pointer(state, call, param.name)
        return
    count = call.number(str(param.count))
    optional = param.name in _LISTS_THAT_MAY_BE_EMPTY or (
        param.name == "device_list" and call.name in _DEVICE_LIST_IS_OPTIONAL
    )
    optional |= call.does(Effect.RUNS_RECORDED)
    if value is not None or count or not optional:
        expected = _error_for_param(param) if param.name.endswith("wait_list") else "CL_INVALID_VALUE"
        message = f"{param.name} is {'null' if value is None else 'not null'} and {param.count} is {count}."
        remedy = "Pass a list with its length" + (", or null with 0." if optional else ".")
        state.invalid("bad-list", call, param.name, message, expected, remedy)


def _report_mixed_contexts(state: State, call: Call, found: Object, context: Object) -> None:
    message = f"{found.name} does not belong to {context.name}, as the call's other objects do."
    remedy = "Make all objects of one call in the same context."
    if call.function.role in (Role.ENQUEUE, Role.WAIT) or call.does(Effect.RECORDS):
        state.invalid("mixed-contexts", call, found.name, message, "CL_INVALID_CONTEXT", remedy)
    else:
        state.caution("mixed-contexts", call, found.name, message, remedy)
