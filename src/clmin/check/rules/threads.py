"""Calls that one thread makes while another thread's call on the same object has not returned."""

from clmin.api.model import Effect, Role
from clmin.check.model.objects import Object
from clmin.check.model.state import State
from clmin.trace.model import Call

_NOT_THREAD_SAFE = frozenset((Effect.SETS_ARGUMENT, Effect.SETS_KERNEL_INFO, Effect.COPIES_ARGUMENTS))
_USES_ARGUMENTS = _NOT_THREAD_SAFE | {Effect.LAUNCHES}
# A call is compared with this many that are still under way, at most.
_CALLS_COMPARED = 64


def check_overlaps(state: State, call: Call) -> None:
    """Comes before the call's own rule. A loop's round ends all the calls that began in it."""
    running = [other for other in state.running if other.id < call.id <= other.until]
    if call.uses and call.is_opencl:
        for other in running:
            if other.thread != call.thread:
                _check_pair(state, other, call)
    if call.until > call.id and call.uses:
        running.append(call)
    state.running = running[-_CALLS_COMPARED:]


def _check_pair(state: State, first: Call, second: Call) -> None:
    if second.function.role is Role.RELEASE:
        _check_release(state, first, second)
    elif (kernel := _kernel_of(first)) and kernel == _kernel_of(second):
        changes = sum(not _NOT_THREAD_SAFE.isdisjoint(call.function.effects) for call in (first, second))
        if changes:
            remedy = "Give each thread a kernel of its own, or hold a lock from setting to launching."
            _report(state, "shared-kernel", first, second, kernel, changes == 2, remedy)
    elif first.function.role is Role.BUILD:
        program = first.object("program")
        if program in second.uses and (second.function.role is Role.BUILD or second.does(Effect.NEEDS_BUILD)):
            _report(state, "still-building", first, second, program, False, "Wait for the build.")


def _kernel_of(call: Call) -> str:
    if _USES_ARGUMENTS.isdisjoint(call.function.effects):
        return ""
    return call.object("kernel") or call.object("source_kernel")


def _check_release(state: State, user: Call, release: Call) -> None:
    found = state.find(release.args[0], Object)
    if not (found and found.count == 1 and found.name in user.uses) or len(release.args) > 1:
        return
    callback = state.callbacks.get(release.callback)
    # Two releases have a reference each; a callback's object has to outlive it; devices are not counted.
    if user.function.role is Role.RELEASE or (callback and callback.subject is found):
        return
    if found.kind == "device" and found.parent is None:
        return
    # A callback or an event can tell the thread that the other call is as good as over.
    is_sure = found.counted and not (found.holders or callback or found.kind == "event")
    remedy = f"This is its last release: retain {found.name} for each thread that uses it."
    _report(state, "released-in-use", user, release, found.name, is_sure, remedy)


def _report(
    state: State, rule: str, first: Call, second: Call, name: str, is_sure: bool, remedy: str
) -> None:
    message = f"{second.name} is called on {name} while another thread is inside {first.name} with it."
    state.undefined(rule, second, name, message, remedy, is_sure=is_sure, related=first.id)
