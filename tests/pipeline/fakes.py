"""A Runner whose runs are decided by plain functions, for testing the stages without processes."""

from dataclasses import dataclass, replace

from clmin.failure.classify import Observation
from clmin.pending import Pending
from clmin.replay.outcome import Outcome
from clmin.run.runner import Goal, Runner
from clmin.trace.failure import PASS, Failure, FailureKind
from tests.check import traces as t

CRASH = Failure(
    FailureKind.SIGNAL, "SIGSEGV", call="clFlush", thread="caller", address="null", module="libd.so", site=16
)


def crashed_trace(*lines, ending=CRASH):
    """It ends inside clFlush."""
    return replace(t.trace_of([*lines, t.call("clFlush", in_flight=True)]), ending=ending)


@dataclass(frozen=True)
class FakeWorkers:
    hosts: tuple = ("here",)
    jobs: int = 1

    def on(self, *hosts):
        return replace(self, hosts=hosts)


class FakeRunner(Runner):
    """`replays(trace, conditions, host)` and `programs(job)` give a Failure, an Observation or None."""

    primes = False

    def __init__(self, replays=None, programs=None, hosts=("here",)):
        super().__init__(FakeWorkers(hosts), Goal())
        self._replays, self._programs = replays, programs

    def _pending(self, answer, call_ids=()):
        def result():
            found = answer()
            is_whole = isinstance(found, Observation)
            return found if is_whole else Observation(found or PASS, Outcome(traced=True), call_ids)

        self.executions["fake"] += 1
        return Pending(result).then(lambda seen: seen)

    def replay(self, trace, conditions):
        in_flight = tuple(call.id for call in trace.calls if call.in_flight)
        return self._pending(lambda: self._replays(trace, conditions, self.workers.hosts[0]), in_flight)

    def would_prime(self, trace, conditions):
        return self.primes

    def run(self, job):
        return self._pending(lambda: self._programs(job))
