"""Failures that come by chance, and a search of each against a seeded fake oracle."""

import contextlib
from dataclasses import dataclass

from clmin.errors import DidNotFail
from clmin.reduce.search import search
from clmin.trace.model import Trace
from tests.reduce.fakes import FakeOracle, hidden_causes, ids_of, plain_reducer, with_setup


@dataclass(frozen=True)
class Scenario:
    rate: float
    false_hits: float = 0
    repeats: int = 0  # calls that each add to the chance; together they give `rate`


@dataclass(frozen=True)
class Outcome:
    is_exact: bool
    replays: int
    rate: float  # the true rate of the result
    calls: int


DETERMINISTIC = Scenario(1)
SCENARIOS = (
    *(Scenario(rate) for rate in (0.9, 0.5, 0.2, 0.05)),
    *(Scenario(rate, false_hits=0.02) for rate in (0.9, 0.5, 0.2)),
    Scenario(0.5, repeats=20),
)


def shrink(scenario: Scenario, trace: Trace, causes: int, seed: int, jobs: int = 1) -> Outcome:
    hidden = hidden_causes(trace, causes + scenario.repeats, seed)
    needed, repeats = with_setup(trace, hidden[:causes]), set(hidden[causes:])

    def rate(candidate: Trace) -> float:
        if not needed <= ids_of(candidate):
            return 0
        if not repeats:
            # As when the address layout decides: the harder case, since no loop makes it likelier.
            return scenario.rate
        tries = sum(call.loop.times if call.loop else 1 for call in candidate.calls if call.id in repeats)
        return float(1 - (1 - scenario.rate) ** (tries / len(repeats)))

    oracle = FakeOracle(lambda candidate: 1 - (1 - rate(candidate)) * (1 - scenario.false_hits), seed, jobs)
    reducer = plain_reducer(trace, oracle)
    with contextlib.suppress(DidNotFail):
        search(reducer)
    result, replays = reducer.best, reducer.tester.runs
    is_exact = rate(result) > 0 and ids_of(result) - repeats == needed and len(ids_of(result) & repeats) <= 1
    return Outcome(is_exact, replays, rate(result), result.call_count)
