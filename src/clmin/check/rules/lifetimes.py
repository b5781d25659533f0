"""Reference counts, and the creation of objects that have no rules of their own."""

from collections import Counter
from collections.abc import Sequence

from clmin.api import error_lists as must
from clmin.api.model import Role
from clmin.check.model.objects import Object, Queue, Region
from clmin.check.model.state import State
from clmin.check.rules.flushes import flush
from clmin.trace.model import Call
from clmin.trace.values import Ref


def retain(state: State, call: Call) -> None:
    found = _counted_object(state, call)
    if found and not call.status and (found.alive or not found.counted):
        found.count += 1


def release(state: State, call: Call) -> None:
    found = _counted_object(state, call)
    if found is None:
        return
    if not found.count:
        _report_over_release(state, call, found)
    elif not call.status:
        if isinstance(found, Queue):
            flush(state, call, found.timeline)
        if state.held and found.count == 1 and found.kind != "event":
            _check_nothing_is_held(state, call, found)
        _drop(found, call, 1)


def _check_nothing_is_held(state: State, call: Call, found: Object) -> None:
    while state.held and not state.held[-1].blockers:
        state.held.pop()
    if not state.held:
        return
    # The specification forbids every release, but only that of an object in use is likely to matter.
    user = found.held_by if found.held_by and found.held_by.blockers else None
    waiting = (user or state.held[-1]).call
    is_sure = user is not None and state.first_failure is None
    message = f"{found.name} is released while {waiting.name} waits for a user event that has not been set."
    remedy = "Call clSetUserEventStatus before releasing anything but events."
    state.undefined(
        "released-too-early", call, found.name, message, remedy, is_sure=is_sure, related=waiting.id
    )


def _counted_object(state: State, call: Call) -> Object | None:
    handle = call.args[0]
    found = state.objects.get(handle.name) if type(handle) is Ref else None
    if found is None or found.kind != call.function.params[0].of:
        return None
    # Retaining and releasing a root device does nothing.
    return None if found.kind == "device" and found.parent is None else found


def _drop(found: Object, call: Call, references: int) -> None:
    found.count -= references
    found.released_by = call.id
    while not (found.count or found.holders) and found.parent is not None:
        found = found.parent
        found.holders = max(found.holders - 1, 0)


def _report_over_release(state: State, call: Call, found: Object) -> None:
    message = f"{found.name} is released more often than it was created and retained."
    remedy = "Remove one release, or retain the object for each owner."
    codes, by = must.HANDLES[found.kind].codes, found.released_by
    state.undefined(
        "over-release", call, found.name, message, remedy, codes, is_sure=found.counted, related=by
    )


def begin_exit(state: State, call: Call) -> None:
    state.exiting = True


def adopt(state: State, call: Call, name: str) -> None:
    """Gives a name that no rule has modelled an object, so that its handle is not taken for wild."""
    kind = call.kind_of(name)
    if kind == "callback":
        return
    if kind in ("svm", "map", "device_address"):
        state.add(Region(name, "host", 1 << 64))
    elif call.function.role in (Role.CREATE, Role.ENQUEUE):
        state.add(Object(name, kind, state.find(call.args[0], Object)))
    elif name not in state.objects:
        state.add(Object(name, kind)).counted = False


def extrapolate_loop(state: State, body: Sequence[Call], rounds: int) -> None:
    """Applies the retains and releases of the rounds that were not run."""
    made = {name for call in body for name in call.defines}
    drift: Counter[Object] = Counter()
    last: dict[Object, Call] = {}
    for call in body:
        role = call.function.role
        found = _counted_object(state, call) if role in (Role.RETAIN, Role.RELEASE) else None
        if found and found.name not in made and not call.status and len(call.args) == 1:
            drift[found] += 1 if role is Role.RETAIN else -1
            if role is Role.RELEASE:
                last[found] = call
    for found, step in drift.items():
        if step > 0 and found.count:
            found.count += step * rounds
        elif step < 0 and found.count + step * rounds < 0:
            _report_over_release(state, last[found], found)
        if step < 0 and found.count:
            _drop(found, last[found], min(found.count, -step * rounds))
