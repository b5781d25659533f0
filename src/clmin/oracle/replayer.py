"""Replays traces under given conditions, and counts every execution."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from clmin.errors import MachineLacks
from clmin.oracle.observation import Observation, observe
from clmin.plan.lower import Lowering
from clmin.plan.steps import COLD_CACHE_ENVIRONMENT, MALLOC_CHECK_ENVIRONMENT
from clmin.replay.alone import OneAtATime
from clmin.replay.encoding import Encoder, Mode
from clmin.replay.job import EXECUTOR, NO_CACHE, SHARED_CACHE, Job, Runner, Ticket
from clmin.trace.model import Trace

DEFAULT_STALL_SECONDS = 120.0
_RETRIES = 2


@dataclass(frozen=True)
class Conditions:
    fresh: bool = False  # a new process, and not a fork of one that has loaded the driver
    cold: bool = False  # an empty kernel cache
    stall_seconds: float = DEFAULT_STALL_SECONDS
    mode: Mode = field(default_factory=lambda: Mode(0))
    environment: Mapping[str, str | None] = field(default_factory=dict)
    wrapper: tuple[str, ...] = ()  # a command that runs the executor, such as a simulator
    total_seconds: float = 0


class Run:
    """A run that has been started. One that the machine spoiled is made again."""

    def __init__(self, replayer: "Replayer", job: Job, function_of: Callable[[int], str] | None) -> None:
        self._replayer, self._job, self._function_of = replayer, job, function_of
        self._ticket = self._submit()

    def _submit(self) -> Ticket:
        self._replayer.executions += 1
        return self._replayer.runner.submit(self._job)

    def result(self) -> Observation:
        seen = observe(self._ticket.result(), self._function_of)
        for _ in range(_RETRIES):
            # A limit that the supervisor enforced would only be reached again.
            if not seen.trouble or seen.outcome.stopped:
                break
            self._ticket = self._submit()
            seen = observe(self._ticket.result(), self._function_of)
        if self._job.plan and seen.trouble and "space" in seen.trouble:
            raise MachineLacks(f"a replay could not run: {seen.trouble}")
        return seen

    def cancel(self) -> None:
        self._ticket.cancel()


class Replayer:
    def __init__(self, runner: Runner, watched_error: int | None = None) -> None:
        self.runner = runner
        self.watched_error = watched_error
        self.executions = 0
        self._lowering = Lowering(watched_error)
        self._encoder = Encoder()
        self._latest: tuple[Trace, Conditions, Job] | None = None

    def start(self, trace: Trace, conditions: Conditions) -> Run:
        # A flaky failure replays one candidate many times over.
        if not self._latest or self._latest[0] is not trace or self._latest[1] != conditions:
            self._latest = (trace, conditions, self.job(trace, conditions))

        def function_of(call_id: int) -> str:
            return next((call.function.name for call in reversed(trace.calls) if call.id == call_id), "")

        return Run(self, self._latest[2], function_of)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Meanwhile, no run overlaps another."""
        runner, self.runner = self.runner, OneAtATime(self.runner)
        try:
            yield
        finally:
            self.runner = runner

    def start_program(self, job: Job) -> Run:
        return Run(self, job, None)

    def job(self, trace: Trace, conditions: Conditions) -> Job:
        plan = self._lowering.lower(trace)
        host_calls = {call.name: call for call in trace.calls if not call.is_opencl}
        exits = "host.exit" in host_calls or "host.teardown" in host_calls
        encoded, blobs = self._encoder.encode(plan, conditions.mode | (Mode.REAL_EXIT if exits else 0))
        environment = {
            **(MALLOC_CHECK_ENVIRONMENT if plan.malloc_checks else {}),
            **(COLD_CACHE_ENVIRONMENT if plan.cold_cache else {}),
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
            total_seconds=conditions.total_seconds,
        )
