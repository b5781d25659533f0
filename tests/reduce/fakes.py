"""Stand-ins for a driver and an application, so that the search can be measured and tested alone."""

import contextlib
import random
from collections.abc import Callable, Collection, Mapping

from clmin.api.table import FUNCTIONS
from clmin.check.finding import Finding
from clmin.pending import Pending
from clmin.reduce.guard import Guard
from clmin.reduce.reducer import Reducer
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Trace, new_call
from clmin.trace.values import Ref

SETUP_CALLS = 4
_CHORES = (
    ("clGetPlatformInfo", "platform"),
    ("clGetDeviceInfo", "device"),
    ("clGetContextInfo", "context"),
    ("clGetCommandQueueInfo", "command_queue"),
    ("clFinish", "command_queue"),
)


class FakeOracle:
    """Fails with the probability that `chance` gives a trace; a predicate makes it deterministic."""

    def __init__(self, chance: Callable[[Trace], float], seed: int = 0, jobs: int = 1) -> None:
        self.jobs = jobs
        self.undisturbed = contextlib.nullcontext
        self._chance = chance
        self._random = random.Random(seed)
        self._latest: tuple[Trace | None, float] = (None, 0)

    def start(self, trace: Trace) -> Pending[bool]:
        if trace is not self._latest[0]:
            self._latest = (trace, self._chance(trace))
        failed = self._random.random() < self._latest[1]
        return Pending(lambda: failed)

    def guesses(self, best: Trace, versions: list[Trace]) -> list[None]:
        return [None] * len(versions)

    guessed_errors = guesses

    def drop_shortcuts(self, trace: Trace) -> bool:
        return False

    def retry_in_fresh_process(self, trace: Trace) -> bool:
        return False

    def read_back(self, trace: Trace) -> Mapping[int, bytes]:
        return {}

    def is_sound(self, trace: Trace) -> bool:
        return True

    def printed_in_simulator(self, trace: Trace) -> str | None:
        return None

    def kernel_errors(self, trace: Trace) -> frozenset[str] | None:
        return frozenset()

    def source_errors(self, trace: Trace) -> frozenset[str] | None:
        return frozenset()


class _OpenGuard(Guard):
    """No deletion from `plain_trace` can break a rule, and checking would be most of the running time."""

    def new_findings(self, trace: Trace) -> list[Finding]:
        return []


def plain_trace(length: int, seed: int) -> Trace:
    """The set-up, calls that need nothing but the set-up, and a last clFlush. Ids count from 0."""
    calls = [
        new_call(0, FUNCTIONS["clGetPlatformIDs"], num_entries=1, platforms=1).changed(outs=("platform",)),
        new_call(1, FUNCTIONS["clGetDeviceIDs"], platform=Ref("platform"), num_entries=1, devices=1).changed(
            outs=("device",)
        ),
        new_call(2, FUNCTIONS["clCreateContext"], num_devices=1, devices=(Ref("device"),)).changed(
            returned="context"
        ),
        new_call(3, FUNCTIONS["clCreateCommandQueue"], context=Ref("context"), device=Ref("device")).changed(
            returned="command_queue"
        ),
    ]
    chores = random.Random(seed).choices(_CHORES, k=length - SETUP_CALLS - 1)
    for function, subject in (*chores, ("clFlush", "command_queue")):
        calls.append(new_call(len(calls), FUNCTIONS[function], **{subject: Ref(subject)}))
    return Trace(tuple(calls))


def plain_reducer(trace: Trace, oracle: FakeOracle) -> Reducer:
    """For a crash inside the last call of a `plain_trace`."""
    last = trace.calls[-1]
    target = Failure(FailureKind.SIGNAL, "SIGSEGV", call=last.name, thread="caller")
    return Reducer(trace, target, oracle, _OpenGuard(trace, waits=False), [last.id])


def hidden_causes(trace: Trace, count: int, seed: int) -> list[int]:
    """Calls of a `plain_trace` that no dependency ties to its last."""
    return random.Random(f"causes {seed}").sample(range(SETUP_CALLS, len(trace.calls) - 1), count)


def with_setup(trace: Trace, causes: Collection[int]) -> set[int]:
    return {*range(SETUP_CALLS), *causes, trace.calls[-1].id}


def ids_of(trace: Trace) -> set[int]:
    return {call.id for call in trace.calls}
