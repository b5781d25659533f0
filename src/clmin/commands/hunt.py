"""Gets a trace to fail in a replay as the application did, trying harder and harder."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from clmin.api.constants import error_name
from clmin.api.model import Role
from clmin.check.checker import check_trace
from clmin.errors import BadInput, DidNotFail, MachineLacks
from clmin.logs import log
from clmin.oracle.goals import Goal
from clmin.oracle.observation import Observation
from clmin.oracle.replayer import DEFAULT_STALL_SECONDS, Conditions
from clmin.oracle.signature import across_programs, common, matches, resembles
from clmin.shrink.guard import Guard, zero_filled
from clmin.shrink.passes.loops import looped_slices
from clmin.shrink.passes.slices import is_deferred, slices
from clmin.shrink.passes.source import boldest_edit
from clmin.trace.failure import Failure
from clmin.trace.model import UNKNOWN_ERROR, Thread, Trace, new_call, new_setting
from clmin.trace.races import has_races

HANG_SECONDS = 20.0  # with nothing measured yet, a call must take this long to count as hung
_MORE_RUNS, _MORE_RUNS_SECONDS = 40, 8.0
_FIRST_SLICES = 3
_RUNS_WITH_CHECKS = 4
_LOOP_SECONDS, _BUILD_AHEAD_SECONDS = 30.0, 5.0


@dataclass(frozen=True)
class Quarry:
    """A trace that has just been seen to fail, and how."""

    trace: Trace
    target: Failure
    seen: Observation
    conditions: Conditions
    guard: Guard
    by_chance: bool = False  # it passed at first, or had to be looped
    slice_replays: int = 0
    refused: tuple[Trace, ...] = ()  # slices that did not fail


def with_switch(trace: Trace, what: str) -> Trace:
    """Ids below 0 belong to no call of the application; -1 stands for the whole trace in findings."""
    if trace.setting(what):
        return trace
    return trace.with_calls(
        [new_setting(min(-1, *(call.id for call in trace.calls[:1])) - 1, what), *trace.calls]
    )


def waiting_for_commands(trace: Trace, guard: Guard) -> Trace:
    """A driver's thread died while the application went on; a replay must not leave before it does."""
    if trace.ending is None or trace.ending.thread != "driver" or trace.ending.at_exit:
        return trace
    return guard.finished(
        trace, [finding.object for finding in check_trace(trace) if finding.rule == "unfinished"]
    )


def _crash_of(trace: Trace) -> Failure | None:
    """How the application died, if that can have been the driver's doing."""
    ending = trace.ending
    is_own_choice = ending is not None and ending.kind == "exit" and not ending.call
    return None if ending is None or ending.kind == "pass" or is_own_choice else ending


class Hunt:
    def __init__(
        self, trace: Trace, goal: Goal, timeout: float | None, met: Callable[[Trace, Failure], None]
    ) -> None:
        self.goal, self._met = goal, met
        self.crash = None if goal.kind else _crash_of(trace)
        if goal.kind == "mismatch":
            trace = _fully_initialised(trace)
        elif any(call.name == "host.expect" for call in trace.calls if not call.is_opencl):
            raise BadInput("this trace holds expected values; shrinking it again needs --reference")
        self.trace = trace
        never_allowed = ["uninitialised"] if goal.kind == "mismatch" else []
        self.guard = Guard(
            trace, is_deferred(self.crash) if self.crash else goal.kind == "custom", never_allowed
        )
        has_hung = self.crash is not None and self.crash.kind == "hang"
        self.conditions = Conditions(
            stall_seconds=timeout or (HANG_SECONDS if has_hung else DEFAULT_STALL_SECONDS)
        )
        self.in_flight = [call.id for call in trace.calls if call.in_flight]
        self.tried: list[str] = []
        self.others: dict[str, None] = {}  # what happened instead
        self.slice_replays = 0
        self.refused: list[Trace] = []

    def find(self) -> Quarry:
        if not self.trace.call_count:
            raise DidNotFail("the trace has no OpenCL call")
        for attempt in self._attempts():
            if quarry := attempt():
                quarry = self._sharpened(quarry)
                self.guard.waits = is_deferred(quarry.target)
                self.guard.keeps_malloc_checks = quarry.trace.setting("malloc_checks") is not None
                return replace(quarry, slice_replays=self.slice_replays, refused=tuple(self.refused))
        raise DidNotFail(self._explanation())

    def _attempts(self) -> Iterator[Callable[[], Quarry | None]]:
        yield self._try_slices
        whole = waiting_for_commands(self.trace, self.guard)
        fresh = replace(self.conditions, fresh=True)
        yield lambda: self._try("", whole, self.conditions)
        yield lambda: self._try("", whole, fresh)
        # If the failure comes by chance, a few calls in a loop bring it out sooner than the whole trace.
        yield self._try_loops
        yield lambda: self._try_often(whole, fresh)
        if self.trace.ending is not None and self.crash is None and not self.goal.kind:
            return
        yield lambda: self._try("cold caches", whole, replace(fresh, cold=True))
        if any(call.pause for call in whole.calls):
            yield lambda: self._try("the recorded timing", with_switch(whole, "recorded_pauses"), fresh)
        if self.crash and self.crash.at_exit:
            yield lambda: self._try("exit handlers in another order", self._torn_down_early(whole), fresh)
        if self.crash and self.crash.address == "stack" and whole.threads:
            # A runtime's own frames and guard zones take part of the stack.
            smaller = {number: Thread(thread.stack * 3 // 4) for number, thread in whole.threads.items()}
            yield lambda: self._try("smaller stacks", replace(whole, threads=smaller), fresh)
        if self.goal.kind or (self.crash and self.crash.kind != "signal"):
            return
        yield lambda: self._try("guard pages", with_switch(whole, "guard_pages"), fresh, is_exposing=True)
        yield lambda: self._try("malloc checks", with_switch(whole, "malloc_checks"), fresh, is_exposing=True)

    def _try_slices(self) -> Quarry | None:
        """If a few calls already fail exactly as the application did, the rest need never be built or run."""
        crash = self.crash
        if not crash or not (crash.site or crash.message or crash.address) or crash.heap_corruption:
            return None
        if crash.thread != "driver" and not (crash.call and self.in_flight):
            return None
        for narrow in islice(slices(self.trace, crash, self.in_flight), _FIRST_SLICES):
            if candidate := self.guard.admit(narrow, self.trace):
                self.slice_replays += 1
                pending = self.goal.start(candidate, self.conditions)
                if self.slice_replays == 1:
                    self._build_ahead(candidate)
                seen = pending.result()
                if seen.failed and matches(across_programs(crash), seen.failure):
                    self.guard.narrow_to(candidate)
                    return Quarry(candidate, seen.failure, seen, self.conditions, self.guard)
                if not seen.failed:
                    self.refused.append(candidate)
        return None

    def _build_ahead(self, candidate: Trace) -> None:
        """While one worker waits for the first build, another puts the next one in the driver's cache."""
        builds = any(call.function.role is Role.BUILD and not call.in_flight for call in candidate.calls)
        edited = boldest_edit(candidate) if builds and self.goal.replayer.runner.jobs > 1 else None
        if admitted := edited and self.guard.admit(edited, candidate):
            self.goal.start(admitted, replace(self.conditions, total_seconds=_BUILD_AHEAD_SECONDS))

    def _try_often(self, whole: Trace, fresh: Conditions) -> Quarry | None:
        deadline = time.monotonic() + _MORE_RUNS_SECONDS
        runs = 0
        while runs < _MORE_RUNS and (not runs or time.monotonic() < deadline):
            runs += 1
            if quarry := self._try("", whole, fresh, has_passed=True):
                return replace(quarry, by_chance=True)
        self.tried.append(f"{runs} more runs")
        return None

    def _try_loops(self) -> Quarry | None:
        if (
            not self.crash
            or self.crash.kind != "signal"
            or not (self.crash.call or self.crash.thread == "driver")
        ):
            return None
        limited = replace(self.conditions, fresh=True, total_seconds=_LOOP_SECONDS)
        for candidate in looped_slices(self.trace, self.crash, self.in_flight, self.guard):
            admitted = self.guard.admit(candidate, self.trace)
            if quarry := admitted and self._try("the last calls in a loop", admitted, limited):
                return replace(quarry, conditions=replace(limited, total_seconds=0), by_chance=True)
        return None

    def _try(
        self,
        label: str,
        trace: Trace,
        conditions: Conditions,
        *,
        is_exposing: bool = False,
        has_passed: bool = False,
    ) -> Quarry | None:
        if label and label not in self.tried:
            log.info("the replay has not failed yet", trying=label)
            self.tried.append(label)
        seen = self.goal.start(trace, conditions).result()
        if seen.trouble and seen.trouble.startswith("no OpenCL library"):
            raise MachineLacks(seen.trouble)
        if problem := seen.trouble or seen.setup_error:
            self.others[f"the replay stopped early: {problem}"] = None
        if not seen.failed or seen.outcome.stopped == "timeout":
            return None
        if not self._is_wanted(seen.failure, is_exposing, has_passed):
            self.others[f"a replay ended otherwise ({seen.failure.headline()}), which is not followed"] = None
            self._met(trace, seen.failure)
            return None
        varies = (
            self.crash is not None and (self.crash.heap_corruption or has_races(trace)) and not is_exposing
        )
        target = common([seen.failure, self.crash] if self.crash and varies else [seen.failure])
        return Quarry(trace, target, seen, conditions, self.guard)

    def _is_wanted(self, failure: Failure, is_exposing: bool, has_passed: bool) -> bool:
        if self.goal.kind:
            return failure.kind == self.goal.kind
        if self.trace.ending is None:
            return True
        if self.crash is None:
            # The application passed. Unless luck explains that, the failure is the replay's own.
            return not self.trace.lossy and (has_passed or has_races(self.trace))
        if failure.kind == self.crash.kind == "signal" and is_exposing:
            return True
        is_same_race = (failure.kind, failure.call) == (self.crash.kind, self.crash.call) and has_races(
            self.trace
        )
        return is_same_race or resembles(self.crash, failure)

    def _sharpened(self, quarry: Quarry) -> Quarry:
        """A damaged heap is noticed late, and by luck.

        A guard page faults in the call that does the damage; malloc's checks at least always notice it.
        """
        if quarry.target.heap_corruption and not quarry.trace.setting("guard_pages"):
            guarded = with_switch(quarry.trace, "guard_pages")
            seen = self.goal.start(guarded, quarry.conditions).result()
            if seen.failure.code == "SEGV_ACCERR" and seen.failure.address == "other":
                return replace(quarry, trace=guarded, target=seen.failure, seen=seen)
            checked = with_switch(quarry.trace, "malloc_checks")
            runs = [self.goal.start(checked, quarry.conditions) for _ in range(_RUNS_WITH_CHECKS)]
            if sum(matches(quarry.target, run.result().failure) for run in runs) == len(runs):
                return replace(quarry, trace=checked)
        return quarry

    def _torn_down_early(self, trace: Trace) -> Trace:
        marks = {"host.exit": "host.teardown", "host.teardown": "host.exit"}
        return trace.with_changes(
            {c.id: new_call(c.id, marks[c.name]) for c in trace.calls if c.name in marks}
        )

    def _explanation(self) -> str:
        lines = [
            f"the trace does not fail when replayed. Tried: {', '.join(self.tried)}.",
            *_about_application(self.trace),
        ]
        lines += (f"{other[0].upper()}{other[1:]}." for other in self.others)
        if self.trace.lossy:
            lines.append(f"The recording is incomplete: {'; '.join(self.trace.lossy)}.")
        if not self.goal.kind:
            lines += _offers(self.trace)
        return "\n".join(lines)


def _fully_initialised(trace: Trace) -> Trace:
    """Two drivers rightly disagree about memory that nobody filled."""
    trace = trace.with_calls(call for call in trace.calls if call.name != "host.expect")
    return zero_filled(trace, {call.returned for call in trace.calls if call.function.creates == "mem"})


def _about_application(trace: Trace) -> Iterable[str]:
    ending = trace.ending
    if ending is None:
        calls = [call.function.name for call in trace.calls if call.in_flight]
        yield (
            f"The recording ends inside {calls[-1]}."
            if calls
            else "The recording ends outside any OpenCL call."
        )
    elif _crash_of(trace) is None:
        yield (
            f"The application did not crash: it exited with status {ending.status or 0}, outside any "
            "OpenCL call."
        )
    elif ending.call:
        yield f"The application died inside an OpenCL call: {ending.headline()}."
    elif ending.thread == "driver":
        yield f"The application died outside any OpenCL call, on a thread that made none: {ending.signal}."
    else:
        place = f" in {ending.module}" if ending.module else ""
        yield (
            f"The application died outside any OpenCL call ({ending.headline()}{place}), so the fault "
            "may be its own."
        )


def _offers(trace: Trace) -> Iterable[str]:
    errors = Counter(
        (c.function.name, c.status) for c in trace.calls if c.failed and c.status != UNKNOWN_ERROR
    )
    for function, status in list(errors)[-3:]:
        name = error_name(status or 0)
        yield f"{function} returned {name}; if that is the failure, add --error {name}."
    if trace.ending and trace.ending.kind == "exit" and not errors:
        yield "If its results were wrong, compare with another driver: --reference ICD_FILE."
