"""The one way in which the stages run anything. It counts every execution."""

import copy
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from structlog.contextvars import get_contextvars

from clmin import timeouts
from clmin.api import host
from clmin.api.drivers import CACHES_OFF
from clmin.api.model import Effect
from clmin.check.duties import expecting_success
from clmin.errors import MachineLacks
from clmin.failure.classify import FunctionOf, Observation, Trouble, classify
from clmin.failure.mismatch import Mismatch
from clmin.logs import log
from clmin.pending import Pending
from clmin.plan.lower import Lowering
from clmin.plan.steps import MALLOC_CHECK_ENVIRONMENT
from clmin.replay.encoding import Encoder, Mode
from clmin.replay.job import EXECUTOR, NO_CACHE, SHARED_CACHE, Job
from clmin.replay.pool import Workers
from clmin.run.priming import can_prime, primer_for, without_surroundings
from clmin.trace.failure import FailureKind
from clmin.trace.model import Trace

if TYPE_CHECKING:
    from clmin.compare.witnesses import Witness

_RETRIES = 2
_CURES = {
    Trouble.NO_SPACE: "free some space in TMPDIR, or set it to another directory",
    Trouble.NO_EXECUTION: "the driver's cache or TMPDIR may be on a noexec mount, or memory is limited",
}


@dataclass(frozen=True)
class Conditions:
    fresh: bool = False  # a new process, and not a fork of one that has loaded the driver
    cold: bool = False  # an empty kernel cache
    primed: bool = False  # where it can be, a copy of a process whose driver has built a program already
    spin_seconds: float = 0
    build_seconds: float = 0
    stall_seconds: float = timeouts.WORK
    mode: Mode = field(default_factory=lambda: Mode(0))
    environment: Mapping[str, str | None] = field(default_factory=dict)
    wrapper: tuple[str, ...] = ()  # a command that runs the executor, such as a simulator
    total_seconds: float = 0
    first_reported: int = 0  # the call from which data is reported, as far as the executor's limit


@dataclass(frozen=True)
class Conclusion:
    trace: Trace
    mismatch: Mismatch | None = None
    build_log: str | None = None  # of the build whose failure this is
    matched: str | None = None  # the output that matched the user's pattern


class Goal:
    """What counts as failing: here a crash, an exit or a hang, or else the watched error code."""

    kind: FailureKind | None = None  # the only kind of failure that counts, if the user has said
    runs_elsewhere = True  # whether a run on another driver can be judged

    def __init__(self, watched_error: int | None = None) -> None:
        self.watched_error = watched_error
        self.kind = self.kind or (None if watched_error is None else FailureKind.ERROR)

    def test(self, runner: "Runner", trace: Trace, conditions: Conditions) -> Pending[Observation]:
        return runner.replay(trace, conditions)

    def test_program(self, runner: "Runner", job: Job) -> Pending[Observation]:
        return runner.run(job)

    def test_on(
        self, runner: "Runner", witness: "Witness", trace: Trace, conditions: Conditions
    ) -> Pending[Observation]:
        """Runs the trace on another driver, which must also accept the calls that fail on this one."""
        return witness.replay(runner, expecting_success(trace, self.watched_error), conditions)

    def mismatch_in(self, trace: Trace) -> Mismatch | None:
        """Returns the wrong answer that a run of the trace has shown, and runs nothing."""
        return None

    def conclude(self, runner: "Runner", trace: Trace, conditions: Conditions, new_id: int) -> Conclusion:
        """Returns the trace with whatever a repro needs in order to notice the failure on its own."""
        refused = [call for call in trace.calls if self.watched_error and call.status == self.watched_error]
        if not refused or not self.watched_error:
            return Conclusion(trace)
        is_build = refused[0].does(Effect.COMPILES)
        build_log = runner.replay(trace, conditions).result().build_log if is_build else None
        return Conclusion(trace, build_log=build_log)


class Runner:
    """`replay` and `run` say how a run ended; `test` and `test_program` say so as the goal sees it."""

    def __init__(self, workers: Workers, goal: Goal) -> None:
        self.workers, self.goal = workers, goal
        self.executions: Counter[str] = Counter()  # by what was run
        self._lowering, self._encoder = Lowering(goal.watched_error), Encoder()
        self._primers: dict[tuple[str, bool], bytes] = {}  # by driver, and whether it builds
        self._primed_ahead: set[bytes] = set()
        self._latest: tuple[Trace, Conditions, Job] | None = None
        self._lock = threading.Lock()  # kernels are checked on several threads

    def using(self, workers: Workers) -> "Runner":
        """Returns a runner that shares this one's count."""
        other = copy.copy(self)
        other.workers = workers
        return other

    def on(self, *hosts: str) -> "Runner":
        return self.using(self.workers.on(*hosts))

    def pursuing(self, goal: Goal) -> "Runner":
        """The goal must watch the same error code, since lowered calls are shared."""
        other = copy.copy(self)
        other.goal = goal
        return other

    def test(self, trace: Trace, conditions: Conditions) -> Pending[Observation]:
        return self.goal.test(self, trace, conditions)

    def test_program(self, job: Job) -> Pending[Observation]:
        return self.goal.test_program(self, job)

    def replay(self, trace: Trace, conditions: Conditions) -> Pending[Observation]:
        # A flaky failure replays one candidate many times over.
        with self._lock:
            if not self._latest or self._latest[0] is not trace or self._latest[1] != conditions:
                self._latest = (trace, conditions, self.job(trace, conditions))
            job = self._latest[2]

        def function_of(call_id: int) -> str:
            return next((call.function.name for call in reversed(trace.calls) if call.id == call_id), "")

        return self.run(job, function_of)

    def prime_ahead(self, trace: Trace, conditions: Conditions) -> None:
        """Has a spare worker primed for the trace's candidates, once."""
        if self.workers.jobs > 1 and trace.calls_that(Effect.COMPILES) and not conditions.cold:
            with self._lock:
                primer = self._primer(without_surroundings(trace), conditions)
            if primer and primer not in self._primed_ahead:
                self._primed_ahead.add(primer)
                self.workers.submit(Job(primer=primer))

    def run(
        self, job: Job, function_of: FunctionOf | None = None, retries: int = _RETRIES
    ) -> Pending[Observation]:
        """Starts a run. One that the machine spoiled is made again."""

        def checked(seen: Observation) -> Observation:
            # A limit that the supervisor enforced would only be reached again.
            if seen.trouble and seen.trouble is not Trouble.STOPPED and retries:
                return self.run(job, function_of, retries - 1).result()
            if job.plan and seen.trouble in _CURES:
                raise MachineLacks(f"a replay could not run: {seen.problem}; {_CURES[seen.trouble]}")
            return seen

        self.executions["replay" if job.plan else "program"] += 1
        return self.workers.submit(job).then(lambda outcome: checked(classify(outcome, function_of)))

    def job(self, trace: Trace, conditions: Conditions) -> Job:
        plan = self._lowering.lower(trace)
        exits = trace.calls_to(host.EXIT, host.TEARDOWN)
        mode = conditions.mode | (Mode.REAL_EXIT if exits else 0)
        encoded, blobs = self._encoder.encode(plan, mode, conditions.first_reported)
        environment = {
            **(MALLOC_CHECK_ENVIRONMENT if plan.malloc_checks else {}),
            **(CACHES_OFF if plan.cold_cache else {}),
            **conditions.environment,
        }
        is_fresh = conditions.fresh or conditions.cold or conditions.wrapper or environment
        return Job(
            encoded,
            blobs,
            command=(*conditions.wrapper, EXECUTOR, "run") if is_fresh else (),
            environment=environment,
            cache=NO_CACHE if conditions.cold or plan.cold_cache else SHARED_CACHE,
            stall_seconds=conditions.stall_seconds,
            build_seconds=conditions.build_seconds,
            spin_seconds=conditions.spin_seconds,
            total_seconds=conditions.total_seconds,
            opening=b"" if is_fresh else self._encoder.opening(plan, mode, conditions.first_reported),
            launches=bool(trace.calls_that(Effect.LAUNCHES)),
            primer=self._primer(trace, conditions) if conditions.primed else b"",
        )

    def would_prime(self, trace: Trace, conditions: Conditions) -> bool:
        return bool(self._primer(trace, conditions))

    def _primer(self, trace: Trace, conditions: Conditions) -> bytes:
        if conditions.fresh or conditions.wrapper or not can_prime(trace):
            return b""
        primers, driver = self._primers, repr(trace.descriptions)
        # One that has built will do for any trace.
        builds = (driver, True) in primers or bool(trace.calls_that(Effect.COMPILES))
        primers[driver, builds] = primers.get((driver, builds)) or primer_for(trace, builds)
        return primers[driver, builds]


def judged(
    run: Pending[Observation], is_target: Callable[[Observation], bool], event: str, **fields: object
) -> Pending[tuple[Observation, bool]]:
    """Adds the verdict to a run, and records both among the events."""
    fields = get_contextvars() | fields

    def judge(seen: Observation) -> tuple[Observation, bool]:
        shows_target = seen.failed and is_target(seen)
        other = "another failure" if seen.failed else "did not run" if seen.problem else "passed"
        verdict = "the failure" if shows_target else other
        log.debug(event, **fields, verdict=verdict, outcome=str(seen), seconds=round(seen.outcome.seconds, 4))
        return seen, shows_target

    return run.then(judge)
