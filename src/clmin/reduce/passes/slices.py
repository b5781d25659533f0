"""Guesses at the calls that matter, from the failing call outwards. A replay confirms each guess."""

from collections.abc import Collection, Iterator

from clmin.api import host
from clmin.api.model import Access, Effect, Role
from clmin.reduce.contract import Search
from clmin.trace.dependencies import SHARED_KINDS, Dependencies
from clmin.trace.failure import Failure
from clmin.trace.model import Call, Trace
from clmin.trace.races import racers

SURROUNDINGS = (host.SET, *host.EXIT_MARKS)
_RECENT_COMMANDS = (1, 4, 16)


def _suspects(trace: Trace, failure: Failure, anchors: Collection[int]) -> Iterator[set[int]]:
    present = {call.id for call in trace.calls if call.id in anchors}
    is_waiting = any(call.function.role is Role.WAIT for call in trace.calls if call.id in present)
    if present and not failure.is_deferred and not is_waiting:
        yield present
        return
    # The call in flight is a bystander, or is waiting for the guilty command.
    kept = set() if failure.is_deferred else present
    end = max(present, default=trace.calls[-1].id)
    commands = [call.id for call in trace.calls if call.function.role is Role.ENQUEUE and call.id <= end]
    for count in _RECENT_COMMANDS:
        yield kept | set(commands[-count:] or [call.id for call in trace.calls if call.is_opencl][-count:])


def _writes_to(call: Call) -> list[str]:
    params = zip(call.function.params, call.args, strict=True)
    return [
        call.object(p.name)
        for p, value in params
        if value and (p.access & Access.WRITE or p.name == "memobj")
    ]


class _Slicer:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.graph = Dependencies(trace)
        self.calls = {call.id: call for call in trace.calls}
        self.surroundings = {call.id for call in trace.calls if call.function in SURROUNDINGS}

    def objects(self, ids: Collection[int], shared: Collection[str] = SHARED_KINDS) -> set[str]:
        names = {
            name for call_id in ids for name in (*self.calls[call_id].uses, *self.calls[call_id].defines)
        }
        return {name for name in names if self.calls[self.graph.makers[name]].kind_of(name) not in shared}

    def with_latest_state(self, ids: set[int]) -> set[int]:
        """Adds the last write to each memory, and what was done to the other objects."""
        objects, found = self.objects(ids), set(ids)
        unwritten = set(objects)
        for call in reversed(self.trace.calls):
            role = call.function.role
            if call.id in ids or objects.isdisjoint(call.uses) or call.does(Effect.SETS_ARGUMENT):
                continue
            if role in (Role.CHANGE, Role.BUILD, Role.RETAIN, Role.RELEASE) or call.function is host.WRITE:
                found.add(call.id)
            elif role is Role.ENQUEUE and (written := unwritten.intersection(_writes_to(call))):
                found.add(call.id)
                unwritten -= written
        found = self.graph.closure(found)
        maps = {self.calls[call_id].returned for call_id in found}
        return self.graph.closure(
            (c.id for c in self.trace.calls if c.function is host.WRITE and c.uses[0] in maps), found
        )

    def with_users(self, ids: set[int], shared: Collection[str]) -> set[int]:
        objects = self.objects(ids, shared)
        users = (c.id for c in self.trace.calls if c.callback in objects or not objects.isdisjoint(c.uses))
        return self.graph.closure(users, ids)

    def widening(self, suspects: set[int]) -> Iterator[set[int]]:
        ids = self.graph.closure(suspects)
        yield ids
        yield (ids := self.with_latest_state(ids))
        yield (ids := self.with_users(ids, SHARED_KINDS))
        yield self.with_users(ids, SHARED_KINDS[:-1])


def slices(trace: Trace, failure: Failure, anchors: Collection[int], depth: int = 4) -> Iterator[Trace]:
    """Narrowest first. `depth` says how many times a slice is widened."""
    if not trace.calls:
        return
    slicer = _Slicer(trace)
    widenings = [slicer.widening(suspects) for suspects in _suspects(trace, failure, anchors)]
    offered: list[set[int]] = []
    # A wider guess for the last command is likelier than a narrow one for an earlier command.
    turns = [(level + 2 * index, index) for index in range(len(widenings)) for level in range(depth)]
    for _, index in sorted(turns):
        ids = next(widenings[index])
        if ids and ids not in offered:
            offered.append(ids)
            yield slicer.graph.keeping(ids | slicer.surroundings)


def recent_commands(trace: Trace) -> Trace:
    """The last command of each kind: on a driver's thread, any of them may have been the one."""
    slicer = _Slicer(trace)
    commands = [call for call in trace.calls if call.function.role is Role.ENQUEUE and not call.failed]
    # A map comes with its unmap; the very last one may not have had one yet.
    latest = {c.function: c.id for c in commands[-2 * _RECENT_COMMANDS[-1] :] if not c.does(Effect.MAPS)}
    return slicer.graph.keeping({*latest.values(), *slicer.surroundings})


def racing_commands(trace: Trace) -> Trace | None:
    """The last command of each kind on each of the two threads that raced last, to be made side by side."""
    threads = list(dict.fromkeys(call.thread for call in reversed(list(racers(trace)))))[:2]
    commands = (c for c in trace.calls if c.function.role is Role.ENQUEUE and not (c.failed or c.callback))
    latest = {
        (c.thread, c.function): c.id for c in commands if c.thread in threads and not c.does(Effect.MAPS)
    }
    if len({thread for thread, _ in latest}) < 2:
        return None
    slicer = _Slicer(trace)
    return slicer.graph.keeping({*latest.values(), *slicer.surroundings})


def cut_after_failure(search: Search) -> None:
    best = search.best
    last = max((call.id for call in best.calls if call.id in search.anchors), default=None)
    if last is not None and not any(call.loop for call in best.calls):
        end = max(last, *(call.until for call in best.calls if call.id in search.anchors))
        search.attempt(best.with_calls(call for call in best.calls if call.id <= end))


def slice_to_failure(search: Search) -> None:
    search.first(slices(search.best, search.target, search.anchors), chance=0.5)


def last_launch(trace: Trace) -> Call | None:
    """Returns None if that one is in a command buffer, and so does not run where it stands."""
    last = next((call for call in reversed(trace.calls) if call.does(Effect.LAUNCHES)), None)
    return None if last is None or last.does(Effect.RECORDS) else last
