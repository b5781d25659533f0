"""Workarounds that change the process around the calls."""

from collections.abc import Iterator
from functools import partial

from clmin.api import host
from clmin.api.drivers import drivers_of
from clmin.api.model import Effect
from clmin.api.table import FUNCTIONS
from clmin.api.workarounds import LARGE_STACK_MEBIBYTES, Rules
from clmin.explain.change import Change, Scene
from clmin.render.program import assignments
from clmin.trace.dependencies import without
from clmin.trace.failure import KERNEL_CODE
from clmin.trace.model import Call, Trace
from clmin.trace.settings import SWITCHES, describe

_OWN_CACHE = "Then clear the driver's cache of kernels, which may hold a bad one. The file uses a new cache."


def stacks(scene: Scene) -> Iterator[Change]:
    failure, size = scene.failure, LARGE_STACK_MEBIBYTES
    is_wild = failure.signal in ("SIGSEGV", "SIGBUS") and failure.address != "null"
    if not (scene.is_overflow or is_wild) or scene.has_damaged_heap:
        return
    # A kernel's frame can be larger than the whole stack.
    is_likely = scene.is_overflow or failure.module == KERNEL_CODE
    if failure.call in FUNCTIONS and failure.module != KERNEL_CODE:
        # Where one function of the compiler's needs a large stack, so do the others.
        builds = (name for name, function in FUNCTIONS.items() if Effect.COMPILES in function.effects)
        rules = Rules(large_stack=tuple(builds) if failure.is_in_build else (failure.call,))
        advice = f"Call {failure.call} on a thread with a stack of {size} MiB (in Java, -Xss{size}m)"
        yield Change(advice, rules, is_likely, "stack")
        # A stack that is too small for one call may be for the next.
        if every := tuple(
            dict.fromkeys(c.function.name for c in scene.recording.calls if c.thread and c.is_opencl)
        ):
            advice = f"Give the threads that call OpenCL a stack of {size} MiB (in Java, -Xss{size}m)"
            yield Change(
                advice,
                Rules(large_stack=tuple(dict.fromkeys((*every, *rules.large_stack)))),
                is_likely,
                "stack",
            )
    advice = f"Raise the stack limit to {size} MiB: ulimit -s {size << 10}"
    yield Change(advice, Rules(stack_mebibytes=size), is_likely, "stack")


def _without_setting(setting: Call, trace: Trace) -> Trace:
    alike = (call for call in trace.calls_to(host.SET) if call.args[:2] == setting.args[:2])
    return without(trace, {call.id for call in alike})


def settings(scene: Scene) -> Iterator[Change]:
    for call in scene.shrunk.calls_to(host.SET):
        what, name, value = map(call.text, ("what", "name", "value"))
        rules = {
            "locale": Rules(c_locale=True),
            "fp_traps": Rules(no_traps=True),
            "env": Rules(unset=(name,)),
        }
        advice = "Use the C locale" if what == "locale" else f"Run without {describe(what, name, value)}"
        if what in rules:
            yield Change(advice, rules[what], True, advice)
        # A rule reaches only the calling thread, and the driver may look at the whole process.
        if what not in SWITCHES:
            yield Change(advice, partial(_without_setting, call), True, advice)


def exits(scene: Scene) -> Iterator[Change]:
    if scene.shrunk.calls_to(host.TEARDOWN):
        advice = "Make no OpenCL call in an exit handler or a destructor that runs after main"
        yield Change(advice, Rules(drop_at_exit=True), True)
    if scene.shrunk.calls_to(host.UNLOAD):
        yield Change("Do not unload the OpenCL library", Rules(keep_loaded=True), True)


def driver_switches(scene: Scene) -> Iterator[Change]:
    """Each goes with the cache off, so that is tried alone first."""
    if not (scene.shrunk.calls_that(Effect.COMPILES) or scene.failure.thread == "driver"):
        return
    is_likely = scene.shrunk.launches_kernels and scene.is_wrong_answer
    for driver in drivers_of(scene.platform):
        cache_off = tuple(driver.cache_off.items())
        advice = f"Turn the driver's cache of kernels off: set {assignments(driver.cache_off)}"
        yield Change(advice, Rules(environment=cache_off), is_likely, "switch")
        for switch in (switch for switch in driver.switches if switch not in scene.ruled_out):
            rules = Rules(environment=(*switch.variables.items(), *cache_off))
            yield Change(
                f"Set {switch.setting} in the environment", rules, is_likely, "switch", (_OWN_CACHE,)
            )
