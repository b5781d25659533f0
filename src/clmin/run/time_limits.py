"""How long a run may take. Limits are derived from a run that was measured, and from these few bases."""

from dataclasses import replace
from weakref import WeakValueDictionary

from clmin import timeouts
from clmin.failure.classify import Observation
from clmin.replay.outcome import Stop
from clmin.run.baseline import Baseline
from clmin.run.runner import Conditions
from clmin.trace.ending import ended_in
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Trace

BRIEF_SECONDS = 1.0  # for a shortcut, which is worth taking only if it is quick
BUILD_SECONDS = 5.0  # for a build that nothing waits for, or a simulator's run of a candidate
RETRY_SECONDS = 10.0  # for trying again, in the hope of a failure that comes by chance or of a gain
HANG_SECONDS = 20.0  # with nothing measured yet, a call must take this long to count as hung
PATIENT_SECONDS = 30.0  # for a run that is made once, and on which the result depends
SLOW_APPLICATION_SECONDS = HANG_SECONDS  # one that takes longer is not run again unasked
SURE_HANG_SECONDS = HANG_SECONDS / 2  # what a hang that is reported has lasted, at least

_SLOWER = 10  # how many times longer than what was measured a run or a call may take
_SLOWER_THAN_A_PASS = 3  # the same for a hang, where passing candidates keep adding to what has been seen
_SPINS_LONGER = 4  # how many times the whole run of the best trace a kernel or an idle wait may take
_LONGER_LOOP = 5  # a failure that strikes at random takes this many times its mean once in 150 runs
_LEAST_SPIN_SECONDS = 0.4


def limit_after(measured: float, least: float = HANG_SECONDS) -> float:
    """Returns the limit for a run like one that took `measured` seconds, here or on another driver."""
    return max(least, _SLOWER * measured)


def stall_seconds(trace: Trace, timeout: float | None) -> float:
    """Returns the limit for one call before any was measured. `timeout` is the user's own."""
    return timeout or (HANG_SECONDS if ended_in(trace, FailureKind.HANG) else timeouts.WORK)


def first_conditions(trace: Trace, crash: Failure | None, timeout: float | None) -> Conditions:
    """Where the application is known to have hung, a kernel that spins need not be waited out."""
    conditions = Conditions(stall_seconds=stall_seconds(trace, timeout))
    if timeout or not crash or crash.kind is not FailureKind.HANG:
        return conditions
    for_builds = 0 if crash.is_in_build else timeouts.WORK
    return replace(conditions, spin_seconds=SURE_HANG_SECONDS / 2, build_seconds=for_builds)


def repro_seconds(failure: Failure, replay_seconds: float, hang_seconds: float) -> float:
    """Returns the limit for a repro, which also has an interpreter to start and a cold cache to fill."""
    return hang_seconds if failure.kind is FailureKind.HANG else 3 * limit_after(replay_seconds)


class TimeLimits:
    """The limits of candidates. A hang costs its whole limit at each try, so they are learnt on the way."""

    def __init__(self, baseline: Baseline, timeout: float | None) -> None:
        outcome, self._timeout = baseline.seen.outcome, timeout
        self._is_hang = baseline.target.failure.kind is FailureKind.HANG
        self.is_waited_out = outcome.stopped is Stop.STALL
        call = outcome.longest_call_seconds
        for_a_hang = max(BRIEF_SECONDS, _SLOWER_THAN_A_PASS * call)
        self._stall = timeout or (for_a_hang if self._is_hang else limit_after(call))
        self.spin_seconds = baseline.conditions.spin_seconds and limit_after(
            outcome.longest_spin_seconds, _LEAST_SPIN_SECONDS
        )
        self.longest_failing_seconds = self._best_seconds = baseline.working_seconds
        self._have_failed = WeakValueDictionary({id(baseline.trace): baseline.trace})
        self._are_sure = WeakValueDictionary(self._have_failed)  # hangs that have outlasted the long limit

    @property
    def hang_seconds(self) -> float:
        return self._timeout or max(SURE_HANG_SECONDS, self._stall)

    def limits(self, trace: Trace, conditions: Conditions) -> Conditions:
        conditions = replace(conditions, stall_seconds=self._stall, spin_seconds=self.spin_seconds)
        if self._is_hang:
            # Slow is not hung: a trace that is run again, as the best is, must last out the long limit once.
            is_in_doubt = id(trace) in self._have_failed and id(trace) not in self._are_sure
            return replace(conditions, stall_seconds=self.hang_seconds) if is_in_doubt else conditions
        if id(trace) not in self._have_failed and not conditions.fresh:
            # An edit can make a kernel endless. No candidate needs much longer than the best trace does.
            conditions = replace(
                conditions, spin_seconds=max(_LEAST_SPIN_SECONDS, _SPINS_LONGER * self._best_seconds)
            )
        if any(call.loop for call in trace.calls):
            # A loop that passes makes all its rounds, which on a slow machine takes minutes.
            seconds = max(HANG_SECONDS, _LONGER_LOOP * self.longest_failing_seconds)
            conditions = replace(conditions, total_seconds=seconds)
        return conditions

    def note(self, trace: Trace, seen: Observation, is_target: bool) -> None:
        if self._is_hang and not self._timeout:
            learnt = _SLOWER_THAN_A_PASS * seen.outcome.longest_call_seconds
            self._stall = max(self._stall, min(learnt, HANG_SECONDS))
        if not is_target:
            return
        if id(trace) in self._have_failed:
            self._best_seconds, self._are_sure[id(trace)] = seen.outcome.seconds, trace
        self._have_failed[id(trace)] = trace
        if not self.is_waited_out:
            self.longest_failing_seconds = max(self.longest_failing_seconds, seen.outcome.seconds)

    def lengthen(self, passed: Trace) -> bool:
        """Returns whether a trace that has just passed may only have been slow, and gives up short limits."""
        is_hasty = self.is_waited_out and self._stall < self.hang_seconds and id(passed) not in self._are_sure
        self._stall = self.hang_seconds if is_hasty else self._stall
        return is_hasty

    @property
    def seconds_per_try(self) -> float:
        return self.longest_failing_seconds + self._stall * self.is_waited_out
