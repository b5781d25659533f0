"""Keeps the search on the user's bug: a candidate may break no rule that the original keeps."""

from collections.abc import Collection, Sequence
from functools import cached_property

from clmin.api import host
from clmin.api.constants import CL
from clmin.api.model import Effect, Function, Role
from clmin.api.table import FINISH, FLUSH, RELEASES
from clmin.check.checker import check_trace
from clmin.check.finding import Finding
from clmin.check.rules.images import packed_image_bytes
from clmin.trace.dependencies import Dependencies, without
from clmin.trace.model import Call, Trace, is_poll, new_call
from clmin.trace.values import Memory, Ref

_REPAIRS = 4
_LARGEST_PATTERN = 64 << 20
# The calls that an excerpt leaves out may have kept these rules.
_OF_AN_EXCERPT = ("uninitialised", "unordered", "unflushed", "never-completes", "callback-never-runs")


class Guard:
    """`waits` says that the failure needs commands to have run, so a candidate must wait for them.

    With `fills`, every buffer and image is made with content: a kernel may cease to write what it did.
    """

    def __init__(self, original: Trace, waits: bool, fills: bool = False) -> None:
        self.original = original
        self.waits = waits
        # Without them a damaged heap may still be noticed, but by luck, which one replay would not show.
        self.keeps_malloc_checks = False
        self._fills = fills
        self._next_id = original.calls[-1].id + 1 if original.calls else 0
        self._endings: dict[tuple[Function, str, int], Call] = {}

    @cached_property
    def known(self) -> set[tuple[str, int, str]]:
        """Not computed until a candidate has a finding: checking a million calls takes seconds."""
        unknown = ("unfinished", *(_OF_AN_EXCERPT if self.original.unread else ()))
        return {f.key for f in check_trace(self.original) if f.rule not in unknown}

    def narrow_to(self, part: Trace) -> None:
        """Allows only the findings of this admitted part, so that the whole need never be checked."""
        self.original = part
        vars(self).pop("known", None)

    def new_id(self) -> int:
        """An id for a call to be added at the end."""
        self._next_id += 1
        return self._next_id - 1

    def new_findings(self, trace: Trace) -> list[Finding]:
        return [
            finding
            for finding in check_trace(trace)
            if (self.waits if finding.rule == "unfinished" else finding.key not in self.known)
        ]

    def admit(self, candidate: Trace, parent: Trace) -> Trace | None:
        """The candidate, mended if it needs only a wait or a zero fill; None if it stays invalid."""
        if self.keeps_malloc_checks and not candidate.setting("malloc_checks"):
            return None
        candidate = filled(candidate) if self._fills else candidate
        for _ in range(_REPAIRS):
            findings = self.new_findings(candidate)
            if not findings:
                return candidate
            mended = self._mend(candidate, parent, findings)
            if mended.calls == candidate.calls:
                return None
            candidate = mended
        return None

    def _mend(self, candidate: Trace, parent: Trace, findings: Sequence[Finding]) -> Trace:
        if races := [finding for finding in findings if finding.rule == "unordered"]:
            return _with_waits(candidate, parent, races)
        if unflushed := [finding for finding in findings if finding.rule == "unflushed"]:
            return _with_flushes(candidate, parent, unflushed)
        if any(finding.rule not in ("uninitialised", "unfinished") for finding in findings):
            return candidate
        candidate = zero_filled(candidate, {f.object for f in findings if f.rule == "uninitialised"})
        return self.finished(candidate, [f.object for f in findings if f.rule == "unfinished"])

    def all_finished(self, trace: Trace) -> Trace:
        return self.finished(trace, [f.object for f in check_trace(trace) if f.rule == "unfinished"])

    def finished(self, trace: Trace, queues: Sequence[str]) -> Trace:
        """Ends with clFinish on each queue, which therefore stays alive. Nothing may follow an exit."""
        if not queues:
            return trace
        endings = (c for c in trace.calls_to(RELEASES["queue"]) if c.uses and c.uses[0] in queues)
        trace = without(trace, {*(c.id for c in endings), *(c.id for c in trace.calls_to(*host.EXIT_MARKS))})
        finished = self._ending_with(trace, FINISH, queues)
        if len(queues) == 1:
            return finished
        # One queue's commands may wait for those of a queue that is finished after it.
        unflushed = {f.object for f in check_trace(finished) if f.rule == "unflushed"}
        needed = [queue for queue in queues if queue in unflushed]
        return self._ending_with(self._ending_with(trace, FLUSH, needed), FINISH, queues)

    def _ending_with(self, trace: Trace, function: Function, queues: Sequence[str]) -> Trace:
        thread = next((call.thread for call in reversed(trace.calls) if not call.callback), 0)
        calls = list(trace.calls)
        for queue in queues:
            # The same call each time, so that candidates which were judged before are recognised.
            call = self._endings.get((function, queue, thread))
            if call is None or call.id <= calls[-1].id:
                call = new_call(self.new_id(), function, command_queue=Ref(queue)).changed(thread=thread)
            calls.append(call)
            self._endings[function, queue, thread] = call
        return trace.with_calls(calls)


def waiting_for_commands(trace: Trace, guard: Guard) -> Trace:
    """If a driver's thread died while the application went on, keeps a replay from leaving before it does."""
    if trace.ending is None or trace.ending.thread != "driver" or trace.ending.at_exit:
        return trace
    return guard.all_finished(trace)


def with_initial_data(call: Call, data: Memory) -> Call | None:
    """The buffer's creation, with that content; None if the call cannot take it."""
    if not call.does(Effect.TAKES_INITIAL_DATA) or call.failed:
        return None
    flags, given = call.number("flags"), call["host_ptr"]
    if flags & CL.MEM_USE_HOST_PTR:
        if not isinstance(given, Memory) or given.readable is not None:
            return None
        return call.with_args(host_ptr=Memory(given.size, data.pieces, (), given.name, given.page_offset))
    return call.with_args(flags=flags | CL.MEM_COPY_HOST_PTR, host_ptr=data)


def zero_filled(trace: Trace, buffers: Collection[str]) -> Trace:
    creations = (call for call in trace.calls if call.returned in buffers and call.get("host_ptr") is None)
    filled = ((call.id, with_initial_data(call, Memory(call.number("size")))) for call in creations)
    return trace.with_changes({call_id: call for call_id, call in filled if call})


def filled(trace: Trace, byte: int = 0) -> Trace:
    """Returns the trace with that content in each buffer and image that was made with none."""

    def fill(call: Call) -> Call:
        is_bare = call.function.creates == "mem" and call.returned and "host_ptr" in call.function.index
        if not is_bare or call["host_ptr"] is not None or not (size := _bytes_in(call)):
            return call
        data = Memory(size, ((0, bytes([byte]) * min(size, _LARGEST_PATTERN)),) if byte else ())
        return call.with_args(flags=call.number("flags") | CL.MEM_COPY_HOST_PTR, host_ptr=data)

    return trace.with_calls(map(fill, trace.calls))


def _bytes_in(creation: Call) -> int:
    return (
        packed_image_bytes(creation) if "image_format" in creation.function.index else creation.number("size")
    )


def _with_waits(candidate: Trace, parent: Trace, races: Sequence[Finding]) -> Trace:
    """Puts back, for each race, the first call of the parent that ordered the two commands."""
    positions = {call.id: i for i, call in enumerate(parent.calls)}
    present = {call.id for call in candidate.calls}
    wanted: set[int] = set()
    for race in races:
        if race.related not in positions or race.call_id not in positions:
            return candidate
        first = parent.calls[positions[race.related or 0]]
        between = parent.calls[positions[first.id] + 1 : positions[race.call_id]]
        waits = [call for call in between if call.id not in present and _can_order(call)]
        handles = {first.object("command_queue"), first.event}
        direct = next((call for call in waits if not handles.isdisjoint(call.uses)), None)
        wanted.update([direct.id] if direct else (call.id for call in waits))
    return _with_calls_back(candidate, parent, wanted)


def _with_flushes(candidate: Trace, parent: Trace, findings: Sequence[Finding]) -> Trace:
    """Puts back, for each command that is not flushed, the first call of the parent that flushed it."""
    flushes = [call for call in parent.calls if _flushes(call)]
    wanted: set[int] = set()
    for finding in findings:
        later = (call for call in flushes if call.id > (finding.related or 0))
        if flush := next((call for call in later if finding.object in call.uses), None):
            wanted.add(flush.id)
    return _with_calls_back(candidate, parent, wanted)


def _flushes(call: Call) -> bool:
    return call.does(Effect.FLUSHES) or call.blocks or call.function in (FINISH, RELEASES["queue"])


def _with_calls_back(candidate: Trace, parent: Trace, wanted: set[int]) -> Trace:
    present = {call.id: call for call in candidate.calls}
    known = {call.id: call for call in parent.calls} | present
    added = Dependencies(parent).closure(wanted, known=present)
    return without(candidate.with_calls(known[call_id] for call_id in sorted(added)), ())


def _can_order(call: Call) -> bool:
    is_fence = call.does(Effect.ORDERS) or call.function is host.CALLBACK
    return call.function.role is Role.WAIT or call.blocks or is_fence or is_poll(call)
