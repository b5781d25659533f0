"""Workarounds that change when things happen."""

from collections.abc import Collection, Iterator
from functools import partial

from clmin.api import host
from clmin.api.constants import CL
from clmin.api.model import Function, Role
from clmin.api.table import FINISH
from clmin.explain.change import Change, Scene, each_call, functions_of
from clmin.reduce.passes.structure import in_turn
from clmin.trace.model import Call, Trace
from clmin.trace.races import has_races
from clmin.trace.waits import may_wait, one_at_a_time

_OUT_OF_ORDER = CL.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE


def _finishing(functions: Collection[Function], trace: Trace) -> Trace:
    return one_at_a_time(trace, lambda call: call.function in functions)


def _blocking(function: Function, call: Call) -> Call:
    return call.with_args(**{function.blocking: 1}) if call.function is function and may_wait(call) else call


def waits(scene: Scene) -> Iterator[Change]:
    calls = scene.shrunk.calls
    # What is waited for at once, or is the crash itself, has nothing to gain.
    functions = functions_of(
        call
        for call, following in zip(calls, [*calls[1:], None], strict=True)
        if may_wait(call) and following and following.function is not FINISH
    )
    for function in functions:
        if function.blocking:
            yield Change(f"Make each {function.name} blocking", each_call(partial(_blocking, function)))
        advice = f"Call {FINISH.name} after each {function.name}"
        yield Change(advice, partial(_finishing, [function]), kind="finish")
    if len(functions) > 1:
        names = " and ".join(function.name for function in functions)
        yield Change(f"Call {FINISH.name} after each {names}", partial(_finishing, functions), kind="finish")


def _in_order(call: Call) -> Call:
    properties = call.get("properties") if call.function.creates == "queue" else None
    if isinstance(properties, int):
        return call.with_args(properties=properties & ~_OUT_OF_ORDER)
    if not isinstance(properties, tuple):
        return call
    items = list(properties)
    for at in range(1, len(items), 2):
        # A queue on the device must be out of order.
        flags = items[at]
        if items[at - 1] == CL.QUEUE_PROPERTIES and isinstance(flags, int) and not flags & CL.QUEUE_ON_DEVICE:
            items[at] = flags & ~_OUT_OF_ORDER
    return call.with_args(properties=tuple(items))


def in_order_queues(scene: Scene) -> Iterator[Change]:
    yield Change("Create queues without CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE", each_call(_in_order), True)


def _on_one_thread(trace: Trace) -> Trace:
    return trace.with_calls(c if c.callback else c.changed(thread=0) for c in in_turn(trace).calls)


def threads(scene: Scene) -> Iterator[Change]:
    if has_races(scene.shrunk):
        yield Change("Hold one lock around the OpenCL calls of all threads", in_turn, True, kind="threads")
    if any(call.thread and not call.callback for call in scene.shrunk.calls):
        yield Change("Make the OpenCL calls on the main thread", _on_one_thread, True, kind="threads")


def _put_off(function: Function, is_in_callback: bool, trace: Trace) -> Trace:
    def is_moved(call: Call) -> bool:
        return call.function is function and bool(call.callback) == is_in_callback and not call.failed

    last = next((call for call in reversed(trace.calls) if not call.callback and not is_moved(call)), None)
    if last is None or not any(map(is_moved, trace.calls)):
        return trace
    # After a loop only its last round's objects still have names, so the others are kept for good.
    moved = [
        call.changed(thread=last.thread, callback="", loop=None) for call in filter(is_moved, trace.calls)
    ]
    kept = [call for call in trace.calls if not is_moved(call)]
    end = len(kept) - (kept[-1].function in host.EXIT_MARKS)
    first_id = trace.calls[-1].id + 1
    tail = (call.changed(id=i, until=i) for i, call in enumerate([*moved, *kept[end:]], first_id))
    return trace.with_calls([*kept[:end], *tail])


def later_releases(scene: Scene) -> Iterator[Change]:
    releases = [call for call in scene.shrunk.calls if call.function.role is Role.RELEASE]
    for function in functions_of(call for call in releases if call.callback):
        advice = f"Move {function.name} out of the callback, to when the work is over"
        yield Change(advice, partial(_put_off, function, True), True)
    for function in functions_of(call for call in releases if not call.callback):
        advice = f"Put off {function.name} until the work is over"
        yield Change(advice, partial(_put_off, function, False), True)
