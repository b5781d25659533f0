"""Workarounds that change when things happen."""

from collections.abc import Iterator

from clmin.api.constants import CL
from clmin.api.model import Role
from clmin.api.table import FINISH
from clmin.api.workarounds import Rules, releases
from clmin.explain.change import Change, Scene, functions_of
from clmin.reduce.passes.structure import in_turn
from clmin.trace.model import Call, Trace
from clmin.trace.races import has_races
from clmin.trace.waits import may_wait


def waits(scene: Scene) -> Iterator[Change]:
    calls = scene.shrunk.calls
    # What is waited for at once, or is the crash itself, has nothing to gain.
    functions = functions_of(
        call
        for call, following in zip(calls, [*calls[1:], None], strict=True)
        if may_wait(call) and following and following.function is not FINISH
    )
    names = tuple(function.name for function in functions)
    for function in functions:
        if function.blocking:
            yield Change(f"Make each {function.name} blocking", Rules(blocking=(function.name,)))
        advice = f"Call {FINISH.name} after each {function.name}"
        yield Change(advice, Rules(finish_after=(function.name,)), kind="finish")
    if len(names) > 1:
        advice = f"Call {FINISH.name} after each {' and '.join(names)}"
        yield Change(advice, Rules(finish_after=names), kind="finish")


def _is_out_of_order(creation: Call) -> bool:
    given = creation.get("properties")
    flags = (
        dict(zip(given[::2], given[1::2], strict=False)).get(CL.QUEUE_PROPERTIES)
        if isinstance(given, tuple)
        else given
    )
    return isinstance(flags, int) and bool(flags & CL.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)


def in_order_queues(scene: Scene) -> Iterator[Change]:
    if any(_is_out_of_order(call) for call in scene.shrunk.calls if call.function.creates == "queue"):
        yield Change(
            "Create queues without CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE", Rules(in_order=True), True
        )


def _on_one_thread(trace: Trace) -> Trace:
    return trace.with_calls(c if c.callback else c.changed(thread=0) for c in in_turn(trace).calls)


def threads(scene: Scene) -> Iterator[Change]:
    if has_races(scene.shrunk):
        advice = "Hold one lock around the OpenCL calls of all threads"
        yield Change(advice, Rules(one_lock=True), True, kind="threads")
    if any(call.thread and not call.callback for call in scene.shrunk.calls):
        yield Change("Make the OpenCL calls on the main thread", _on_one_thread, kind="threads")


def later_releases(scene: Scene) -> Iterator[Change]:
    calls = [
        call for call in scene.shrunk.calls if call.function.role is Role.RELEASE and releases(call.function)
    ]
    for name in (function.name for function in functions_of(call for call in calls if call.callback)):
        advice = f"Move {name} out of the callback, to after the next call outside it"
        yield Change(advice, Rules(release_after_callback=(name,)), True, kind=name)
    for name in (function.name for function in functions_of(() if scene.has_damaged_heap else calls)):
        yield Change(
            f"Put off {name} until after the next wait", Rules(release_after_wait=(name,)), True, kind=name
        )
        yield Change(
            f"Leave out {name}, though its objects then leak", Rules(never_release=(name,)), kind=name
        )
