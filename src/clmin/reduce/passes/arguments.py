"""Plainer arguments: no flag, property, option, event or callback that the failure does not need."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from clmin.api.constants import CL
from clmin.api.model import Effect, Kind, Role
from clmin.kernel.parse.options import split_options
from clmin.reduce.contract import Edit, Search
from clmin.trace.failure import FailureKind
from clmin.trace.model import Call, Trace
from clmin.trace.values import Memory, Ref, Value, as_bytes

CallEdit = Callable[[Call], Call]
Items = tuple[Value, ...]
_HOST_POINTER_FLAGS = CL.MEM_USE_HOST_PTR | CL.MEM_COPY_HOST_PTR
_KEPT_FLAGS = _HOST_POINTER_FLAGS | CL.MEM_READ_WRITE
_OPTIONAL = ("global_work_offset", "binary_status", "mutable_handle")


def edit_call(call_id: int, change: CallEdit) -> Edit:
    return lambda trace: trace.with_calls(
        change(call) if call.id == call_id else call for call in trace.calls
    )


def _setting(**values: Value) -> CallEdit:
    return lambda call: call.with_args(**values)


def forget_unused(trace: Trace) -> Trace:
    """Drops the names that nothing refers to. The calls stay as they are."""
    used = {name for call in trace.calls for name in call.uses}

    def forgetting(call: Call) -> Call:
        if used.issuperset(call.defines) or (
            call.function.role is Role.ENQUEUE and not any(map(_is_named, call.args))
        ):
            return call
        args = tuple(
            replace(v, name="") if isinstance(v, Memory) and v.name not in used else v for v in call.args
        )
        outs = list(call.outs)
        if call.function.role is Role.QUERY and not call.does(Effect.RETURNS_CODE):
            outs = [name if name in used else None for name in outs]
        while outs and outs[-1] is None:
            outs.pop()
        return call.changed(args=args, outs=tuple(outs))

    return trace.with_calls(map(forgetting, trace.calls))


def _is_named(value: Value) -> bool:
    return isinstance(value, Memory) and bool(value.name)


def _listing(call: Call, param: str, count: str, choose: Callable[[Items], Items]) -> Call:
    items = call[param]
    rest = choose(items) if isinstance(items, tuple) else ()
    return call.with_args(**{param: rest or None, count: len(rest)})


def _shorter_lists(items: Items) -> Iterator[Callable[[Items], Items]]:
    """A loop's rounds share their names, so a list may hold one name thousands of times."""
    distinct = dict.fromkeys(items)
    if len(distinct) < len(items):
        yield lambda now: tuple(dict.fromkeys(now))
        yield lambda now: now[: (len(now) + 1) // 2]
    yield from (partial(_lacking, item) for item in distinct)


def _lacking(item: Value, items: Items) -> Items:
    return tuple(other for other in items if other != item)


def _without_output(call: Call, param: str) -> Call:
    return call.with_args(**{param: None}).changed(outs=())


def _without_option(call: Call, option: str) -> Call:
    rest = [other for other in split_options(call.text("options")) if other != option]
    return call.with_args(options=as_bytes(" ".join(rest)))


def _without_flags(call: Call, param: str, flags: int) -> Call:
    return call.with_args(**{param: call.number(param) & ~flags})


def _without_host_pointer(call: Call) -> Call:
    return _without_flags(call, "flags", _HOST_POINTER_FLAGS).with_args(host_ptr=None)


def copying_host_pointer(call: Call) -> Call:
    given = call["host_ptr"]
    if not isinstance(given, Memory):
        return call
    flags = call.number("flags") & ~CL.MEM_USE_HOST_PTR | CL.MEM_COPY_HOST_PTR
    return call.with_args(flags=flags, host_ptr=replace(given, page_offset=None))


def _in_fewer_dimensions(call: Call) -> Call:
    arrays = {
        p.name: value[:1]
        for p in call.function.params
        if isinstance(value := call[p.name], tuple) and p.kind is Kind.SIZES
    }
    return call.with_args(work_dim=1, **arrays)


def _changes(call: Call, used: set[str], keeps_launches: bool) -> Iterator[CallEdit]:
    for param, value in zip(call.function.params, call.args, strict=True):
        name, kind = param.name, param.kind
        if name == call.function.blocking and not value:
            yield _setting(**{name: 1})
        if not value:
            continue
        if kind is Kind.HANDLES and isinstance(value, tuple) and isinstance(param.count, str):
            yield from (
                partial(_listing, param=name, count=param.count, choose=c) for c in _shorter_lists(value)
            )
        elif name == "options":
            yield from (partial(_without_option, option=option) for option in split_options(call.text(name)))
        elif name == "flags" and call.function.creates == "mem":
            yield partial(_without_flags, param=name, flags=~_KEPT_FLAGS)
        elif name == "properties" and kind is Kind.NUMBER:
            yield from (partial(_without_flags, param=name, flags=1 << bit) for bit in range(4))
        elif name == "host_ptr" and not (isinstance(value, Memory) and value.name in used):
            yield from (copying_host_pointer, _without_host_pointer)
        elif name == "work_dim" and call.number(name) > 1 and not keeps_launches:
            yield _in_fewer_dimensions
        elif kind is Kind.OUT_HANDLES and param.count == 1 and used.isdisjoint(call.outs):
            yield partial(_without_output, param=name)
        elif (
            kind is Kind.CALLBACK
            and isinstance(value, Ref)
            and value.name not in used
            and call.function.role is not Role.CHANGE
        ):
            yield _setting(**{name: None, "user_data": None})
        elif kind in (Kind.PROPERTIES, Kind.USER_DATA, Kind.LENGTHS) or name in _OPTIONAL:
            yield _setting(**{name: None})
        elif name == "local_work_size" and not keeps_launches:
            yield _setting(local_work_size=None)
        elif kind is Kind.OUT_HANDLES and call.outs and param.count_ret and isinstance(param.count, str):
            yield _setting(**{param.count: len(call.outs), param.count_ret: None})


def simplify_arguments(search: Search) -> None:
    search.attempt(forget_unused(search.best))
    calls = search.best.calls
    used = {name for call in calls for name in (*call.uses, call.callback)} - {""}
    # Left to choose the size of a group, two drivers may rightly give different results.
    keeps_launches = search.target.kind is FailureKind.MISMATCH or search.has_unchecked_kernels()
    edits = [edit_call(call.id, change) for call in calls for change in _changes(call, used, keeps_launches)]
    # Edits that break a rule, or that the guard would only undo, would spoil every group that they are in.
    search.apply_all([edit for edit in edits if search.breaks_no_rule(edit(search.best))])
