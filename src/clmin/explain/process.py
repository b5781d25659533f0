"""Workarounds that change the process around the calls."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from clmin.api import host
from clmin.api.drivers import switches_of
from clmin.api.model import Effect
from clmin.explain.change import Change, Scene
from clmin.trace.failure import KERNEL_CODE
from clmin.trace.model import USUAL_STACK, Call, Thread, Trace, new_setting
from clmin.trace.settings import SWITCHES, describe

_LARGE_STACK = 64 << 20


def _keeping(is_kept: Callable[[Call], bool], trace: Trace) -> Trace:
    return trace.with_calls(filter(is_kept, trace.calls))


def _without_setting(what: str, name: str) -> Callable[[Trace], Trace]:
    def is_kept(call: Call) -> bool:
        return call.function is not host.SET or (call.text("what"), call.text("name")) != (what, name)

    return partial(_keeping, is_kept)


def _with_setting(what: str, name: str, value: str, trace: Trace) -> Trace:
    setting = new_setting(trace.calls[0].id - 1, what, name, value)
    return trace.with_calls([setting, *_without_setting(what, name)(trace).calls])


def _with_stacks(size: int, trace: Trace) -> Trace:
    return replace(trace, threads={n: Thread(max(size, each.stack)) for n, each in trace.threads.items()})


def stacks(scene: Scene) -> Iterator[Change]:
    trace, failure = scene.shrunk, scene.failure
    if failure.signal not in ("SIGSEGV", "SIGBUS") or failure.address == "null":
        return
    # A kernel's frame can be larger than the whole stack, and then lands like any other bad address.
    is_likely = scene.is_overflow or failure.module == KERNEL_CODE
    sizes = [trace.threads.get(c.thread, Thread()).stack for c in trace.calls if c.thread and not c.callback]
    if sizes:
        size = USUAL_STACK if 0 < min(sizes) < USUAL_STACK else _LARGE_STACK
        advice = f"Give the threads that call OpenCL a stack of {size >> 20} MiB (in Java, -Xss{size >> 20}m)"
        yield Change(advice, partial(_with_stacks, size), is_likely)
    if not sizes or scene.failure.thread == "driver":
        advice = f"Raise the stack limit to {_LARGE_STACK >> 20} MiB: ulimit -s {_LARGE_STACK >> 10}"
        yield Change(advice, partial(_with_setting, "limit", "stack", str(_LARGE_STACK)), is_likely)


def settings(scene: Scene) -> Iterator[Change]:
    for call in scene.shrunk.calls_to(host.SET):
        what, name, value = map(call.text, ("what", "name", "value"))
        if what not in SWITCHES:
            advice = "Use the C locale" if what == "locale" else f"Run without {describe(what, name, value)}"
            yield Change(advice, _without_setting(what, name), True, {name: None} if what == "env" else {})


def _without_marks(marks: tuple[object, ...]) -> Callable[[Trace], Trace]:
    return partial(_keeping, lambda call: call.function not in marks)


def exits(scene: Scene) -> Iterator[Change]:
    if scene.shrunk.calls_to(host.TEARDOWN):
        advice = "Make the last OpenCL calls before main returns, and none in an exit handler or destructor"
        yield Change(advice, _without_marks((host.TEARDOWN, host.EXIT)), True)
    yield Change("Do not unload the OpenCL library", _without_marks((host.UNLOAD,)), True)


def driver_switches(scene: Scene) -> Iterator[Change]:
    if scene.shrunk.calls_that(Effect.COMPILES) or scene.failure.thread == "driver":
        is_likely = scene.shrunk.launches_kernels and scene.is_wrong_answer
        for name, value in switches_of(scene.platform):
            setting = partial(_with_setting, "env", name, value)
            yield Change(f"Set {name}={value} in the environment", setting, is_likely, {name: value})
