"""What each call means for the recorder's ledger, which decides what stays when old calls are dropped."""

import zlib
from collections.abc import Iterator

from clmin.api import host
from clmin.api.model import Access, Effect, Function, Kind, Param, Role
from clmin.api.table import OPENCL

_NEED_SETTINGS = {Effect.LAUNCHES, Effect.COPIES_ARGUMENTS, Effect.NEEDS_BUILD, Effect.COMPILES}
_ADD_UP = {Effect.RECORDS, Effect.FINALIZES, Effect.COMPLETES}


def _filled_from_host(function: Function) -> Param | None:
    """Returns the memory that a command fills with what the host gives it."""
    is_given = any(param.kind is Kind.HOST and param.access is Access.READ for param in function.params)
    written = [param for param in function.params if param.access is Access.WRITE]
    if function.role is not Role.ENQUEUE or not written:
        return None
    return written[0] if is_given or written[0].kind is Kind.SVM else None


def subject_of(function: Function) -> Param | None:
    """Returns the parameter that names what the call changes, or asks about."""
    if function.role in (Role.ENQUEUE, Role.CREATE, Role.WAIT):
        return _filled_from_host(function)
    return next((param for param in function.params[:1] if param.kind is Kind.HANDLE), None)


def _is_counted(function: Function) -> bool:
    return function.role in (Role.RETAIN, Role.RELEASE) and len(function.params) == 1


def _value(param: Param) -> str:
    if param.kind is Kind.NUMBER:
        return f"(uint64_t){param.name}"
    if param.kind in (Kind.SIZES, Kind.HANDLES):
        return f"{param.name} ? content_hash({param.name}, {param.count} * sizeof(void *)) : 0"
    return f"(word){param.name}"


def _lasts(how: str, group: str = "", *told_apart_by: Param) -> str:
    """A later call of the same group, with the same subject and these same arguments, replaces this one."""
    key = f"mixed_key(0, {zlib.crc32(group.encode())}u)" if group else "0"
    for param in told_apart_by:
        key = f"mixed_key({key}, {_value(param)})"
    return f"call->effects.lasting = LASTS_AS_{how}; call->effects.key = {key};"


def _lasting(function: Function) -> Iterator[str]:
    effects, params = function.effects, function.params
    if filled := _filled_from_host(function):
        extent = map(function.param, filled.extent.operands if filled.extent else ())
        yield _lasts("CONTENTS", function.name, filled, *extent)
    elif function.role is Role.BUILD:
        yield _lasts("BUILD", Role.BUILD.name, function.param("device_list"))
    elif Effect.SETS_ARGUMENT in effects:
        yield _lasts("SETTING", Effect.SETS_ARGUMENT, function.param("arg_index"))
    elif effects & _ADD_UP:
        yield _lasts("STATE")
    # A call that registers a callback lasts as long as the callback does.
    elif function.role is Role.CHANGE and not (Effect.FLUSHES in effects or function.param_of(Kind.CALLBACK)):
        yield _lasts("SETTING", function.name, *(p for p in params if p.kind in (Kind.NUMBER, Kind.HANDLE)))


def ledger_statements(function: Function) -> Iterator[str]:
    """Yields the C that describes a successful call in its `struct effects`."""
    yield from _lasting(function)
    if function.effects & _NEED_SETTINGS:
        yield "call->effects.needs_settings = true;"
    if Effect.COMPLETES in function.effects:
        yield "call->effects.completes = true;"
    if Effect.UNMAPS in function.effects:
        yield "call->effects.ends = KIND_MAP;"
    if _is_counted(function):
        yield f"call->effects.references = {1 if function.role is Role.RETAIN else -1};"
    elif function.role is Role.RELEASE:
        yield "call->effects.ends = KIND_SVM;"
    # Given a callback, the driver leaves the freeing to that.
    yield from (
        f"if (!{p.name}) call->effects.ends = KIND_SVM;" for p in function.params if p.of == "svm_free"
    )


def counting_table() -> str:
    """Returns the C table of the functions that retain and release each kind of object."""
    names = {(f.params[0].of, f.role): f for f in OPENCL if _is_counted(f)}
    rows = "".join(
        f'[KIND_{kind.upper()}] = {{"{f.name}", "{names[kind, Role.RELEASE].name}", "{f.params[0].name}"}}, '
        for (kind, role), f in names.items()
        if role is Role.RETAIN
    )
    return f"const struct counting COUNTING[KIND_COUNT] = {{{rows}}};"


TAKE_CONTENTS = (
    host.WRITE.name,
    *(f.name for f in OPENCL if f.creates == "mem" or (f.role is Role.ENQUEUE and f.param_of(Kind.HOST))),
)
