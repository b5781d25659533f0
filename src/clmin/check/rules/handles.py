"""The rules that follow from the API table alone: every handle is live, of its kind and of one context."""

from collections.abc import Iterator
from functools import partial

from clmin.api import error_lists as must
from clmin.api.conditions import Condition
from clmin.api.model import Effect, Function, Kind, Param, Role
from clmin.check.model.objects import Object
from clmin.check.model.state import Check, State
from clmin.trace.model import Call
from clmin.trace.values import Ref, Value, Wild

_DEVICE_IS_OPTIONAL = ("clGetKernelWorkGroupInfo", "clGetKernelSubGroupInfo")
# Wild values of these kinds are judged by the rules that know what the pointer is for.
_JUDGED_ELSEWHERE = (
    Kind.HANDLE,
    Kind.HANDLES,
    Kind.SVM,
    Kind.MAPPED,
    Kind.KERNEL_ARG,
    Kind.USER_DATA,
    Kind.NUMBER,
)


def _condition_for(param: Param) -> Condition:
    return must.WAIT_LISTS.get(param.name) or must.HANDLES[param.of]


def rules_for(function: Function) -> Iterator[Check]:
    handles = tuple(
        (i, param.of, function.index[str(param.count)] if param.kind is Kind.HANDLES else -1)
        for i, param in enumerate(function.params)
        if param.kind in (Kind.HANDLE, Kind.HANDLES)
    )
    if handles:
        yield partial(_check_handles, handles)
    if any(param.kind not in _JUDGED_ELSEWHERE for param in function.params):
        yield _check_pointers


def _check_handles(params: tuple[tuple[int, str, int], ...], state: State, call: Call) -> None:
    """Takes each parameter's position and kind, and for a list the position of its length (else -1)."""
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
                    report_mixed_contexts(state, call, found, context)


def _check_pointers(state: State, call: Call) -> None:
    if Wild not in map(type, call.args):
        return
    for param, value in zip(call.function.params, call.args, strict=True):
        if isinstance(value, Wild) and param.kind is Kind.PROPERTIES:
            message = f"{param.name} reaches unreadable memory before a terminating 0."
            state.undefined("wild-pointer", call, param.name, message, "Pass a list that ends in 0, or null.")
        elif isinstance(value, Wild) and param.kind not in _JUDGED_ELSEWHERE:
            report_bad_pointer(state, call, param.name, value)


def report_bad_pointer(state: State, call: Call, param: str, value: Wild | None) -> None:
    if value is None:
        state.broken(
            must.DATA, call, param, f"{param} is null.", f"Pass the address of your data as {param}."
        )
    else:
        message = f"{param} points to no memory that the application has."
        state.undefined(
            "wild-pointer",
            call,
            param,
            message,
            "Pass the address of memory that is allocated, and not yet freed.",
        )


def report_wild_handle(
    state: State, call: Call, param: str, condition: Condition, is_sure: bool = True
) -> None:
    message = (
        f"{param} {'is not' if is_sure else 'seems not to be'} a handle that any recorded call returned."
    )
    remedy = "Check that the variable is set, and that the call which makes the object succeeds."
    state.undefined("wild-handle", call, param, message, remedy, condition.codes, is_sure=is_sure)


def check_handle(state: State, call: Call, param: str, value: Value, kind: str, condition: Condition) -> None:
    """For a handle that is not null."""
    found = state.find(value, Object)
    if not isinstance(value, Ref) or value.offset or found is None:
        report_wild_handle(state, call, param, condition)
    elif found.kind != kind:
        # Only a cast gets this past a compiler, and a driver cannot be asked to tell types apart.
        message = f"{param} must be a {kind} handle, but {found.name} is a {found.kind}."
        state.undefined("wrong-kind", call, found.name, message, f"Pass a {kind} handle.", condition.codes)
    elif not found.count and call.function.role is not Role.RELEASE:
        check_released(state, call, found, "use-after-release", condition.codes)


def check_released(state: State, call: Call, found: Object, rule: str, codes: tuple[str, ...] = ()) -> None:
    """For an object to which the application holds no reference."""
    callback = state.callbacks.get(call.callback)
    message = f"{found.name} is used after its last release."
    is_subject = callback and callback.subject is found and not callback.is_destructor
    if is_held := bool(found.holders or not found.counted or is_subject):
        rule, message = "implicitly-alive", f"{message[:-1]}, while only the driver keeps it alive."
    remedy = f"Release {found.name} only after this call, or retain it."
    state.undefined(
        rule, call, found.name, message, remedy, codes, is_sure=not is_held, related=found.released_by
    )


def _may_be_null(call: Call, param: Param) -> bool:
    if param.of == "device":
        return call.name in _DEVICE_IS_OPTIONAL or call.does(Effect.SHARES_WITH_HOST)
    return param.of == "platform" or (param.of in ("queue", "sync_point") and call.does(Effect.RECORDS))


def _check_unusual(state: State, call: Call, param: Param, value: Value) -> None:
    condition = _condition_for(param)
    if isinstance(value, Wild) and param.of == "sync_point":
        state.broken(
            condition, call, param.name, f"{param.name} has a number that no command of the buffer returned."
        )
    elif value is not None:
        check_handle(state, call, param.name, value, param.of, condition)
    elif not _may_be_null(call, param):
        remedy = "Check the call that should have made the object."
        message = f"{'An element of ' * (param.kind is Kind.HANDLES)}{param.name} is a null handle."
        state.broken(condition, call, param.name, message, remedy, rule="null-handle")
    elif param.of == "platform" and call.status != 0:
        state.skip(call, must.KNOWN_PLATFORM)


def _check_missing_list(state: State, call: Call, param: Param, value: Value) -> None:
    if isinstance(value, Wild):
        report_bad_pointer(state, call, param.name, value)
        return
    count = call.number(str(param.count))
    optional = param.name in (*must.WAIT_LISTS, "input_headers") or call.does(Effect.RUNS_RECORDED)
    optional |= param.name == "device_list" and call.does(Effect.COMPILES)
    if value is not None or count or not optional:
        message = f"{param.name} is {'null' if value is None else 'not null'} and {param.count} is {count}."
        remedy = "Pass a list with its length" + (", or null with 0." if optional else ".")
        state.broken(must.WAIT_LISTS.get(param.name, must.LIST), call, param.name, message, remedy)


def report_mixed_contexts(state: State, call: Call, found: Object, context: Object) -> None:
    message = f"{found.name} does not belong to {context.name}, as the call's other objects do."
    # Only the newest revisions ask this of a build and of a kernel's argument.
    is_sure = not (call.does(Effect.COMPILES) or call.does(Effect.SETS_ARGUMENT))
    remedy = "Make all objects of one call in the same context."
    state.broken(must.ONE_CONTEXT, call, found.name, message, remedy, is_sure=is_sure)
