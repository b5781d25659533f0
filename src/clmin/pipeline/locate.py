"""Decides what the failure is: what the application died of, or else what a reference contradicts."""

from collections.abc import Iterator
from dataclasses import dataclass

from clmin.errors import DidNotFail
from clmin.pipeline.disagreement import Comparer
from clmin.pipeline.no_failure import crash_of, error_offers
from clmin.pipeline.options import GoalOptions
from clmin.pipeline.peers import Peer, Peers
from clmin.pipeline.reproduce import Baseline, OtherFailure, reproduce
from clmin.pipeline.runner import Runner, stall_seconds
from clmin.trace.model import Trace

_MOST_NOTES = 12
_ANOTHER_REFERENCE = "If its results were wrong, compare with another driver: --reference ICD_FILE."


@dataclass(frozen=True)
class Located:
    baseline: Baseline
    runner: Runner
    controls: tuple[Peer, ...] | None = None  # None: not known yet


def locate(trace: Trace, runner: Runner, peers: Peers, options: GoalOptions, met: OtherFailure) -> Located:
    """Raises DidNotFail with all that was tried."""
    trace, ending = trace.without_expectations(), trace.ending
    complaints: list[str] = []
    comparer: Comparer | None = None

    def replayed() -> Located:
        return Located(*reproduce(trace, runner, options.timeout, met))

    def compared() -> Located | None:
        nonlocal comparer
        references = [peers.reference] if peers.reference else peers.all
        if not references or not trace.call_count:
            return None
        stall = stall_seconds(trace, options.timeout)
        comparer = Comparer(trace, runner, peers.all, stall, options.tolerance)
        if not (found := comparer.find(references, is_trusted=bool(peers.reference))):
            return None
        baseline, pursuing = reproduce(found.trace, runner.pursuing(found.goal), options.timeout, met)
        baseline.rate.is_flaky |= found.is_flaky
        # One more witness notices an edit into what two drivers may rightly do differently.
        second = sorted(found.supporters, key=lambda peer: not peer.is_simulator)[:1]
        asked = [peer for peer in found.supporters if peer in peers.asked_for]
        return Located(baseline, pursuing, tuple(dict.fromkeys([found.goal.reference, *asked, *second])))

    crash = crash_of(trace)
    is_own_end = crash is None or crash.kind == "mismatch" or (crash.call == "" and crash.thread != "driver")
    has_given_up = ending is not None and (ending.kind == "mismatch" or (ending.kind == "exit" and not crash))
    ways = [compared, replayed] if has_given_up or (options.reference and not crash) else [replayed, compared]
    if runner.goal.kind or not (is_own_end or options.reference):
        ways = [replayed]
    for way in ways:
        try:
            if located := way():
                return located
        except DidNotFail as complaint:
            complaints.append(str(complaint))
    advice = () if runner.goal.kind else _advice(trace, comparer, has_given_up and not options.reference)
    raise DidNotFail("\n".join(dict.fromkeys([*complaints, *advice])))


def _advice(trace: Trace, comparer: Comparer | None, wants_reference: bool) -> Iterator[str]:
    yield from list(comparer.notes)[:_MOST_NOTES] if comparer else ()
    yield from error_offers(trace, comparer.contradicted if comparer else ())
    if wants_reference:
        yield _ANOTHER_REFERENCE
