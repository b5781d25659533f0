"""The stage that runs the search, and finishes it if it is stopped."""

import sys
from contextlib import suppress
from dataclasses import dataclass, replace

from msgspec.structs import replace as replace_fields

from clmin.errors import OutOfTime
from clmin.logs import log
from clmin.output.clearance import Scrubbing
from clmin.pipeline.render import Case
from clmin.reduce.contract import SearchOptions
from clmin.reduce.drift import Drifted
from clmin.reduce.passes.arguments import forget_unused
from clmin.reduce.reducer import Hooks, Reducer
from clmin.reduce.search import (
    AFTER_A_STOP,
    DELETING_PASSES,
    DELETION_ALONE,
    TO_A_FEW_BYTES,
    TO_A_SENDABLE_LENGTH,
    search,
)
from clmin.render import privacy
from clmin.render.result import EarlyStop
from clmin.replay.devices import Listing, for_any_device_type
from clmin.replay.outcome import Stop
from clmin.run.baseline import Baseline
from clmin.run.budget import Budget
from clmin.run.options import ShrinkOptions
from clmin.run.time_limits import BUILD_SECONDS, RETRY_SECONDS
from clmin.search.oracle import ReplayOracle
from clmin.trace.model import Trace
from clmin.verdict.claim import Claim

_REPLAYS_TO_SCRUB = 2
_REPLAYS_TO_THIN = 40  # halving a megabyte down to a word, with two tries for each half
_REFUSALS_AFTER_A_STOP = 3  # in each search of the scrubber
_SECONDS_TO_SEND_A_CALL = 0.001  # to render, compile and write it


@dataclass(frozen=True)
class Reduction:
    reducer: Reducer
    oracle: ReplayOracle
    stopped: EarlyStop | None
    is_scrubbed: bool = True
    is_minimal: bool = False

    @property
    def call_replays(self) -> int:
        statistics = self.reducer.statistics
        return sum(
            statistics[each.__name__].attempts for each in DELETING_PASSES if each.__name__ in statistics
        )

    def case(self, own: Listing | None = None) -> Case:
        """Returns the best trace, ready to be rendered. `own` lists the failing driver's devices."""
        reducer, oracle = self.reducer, self.oracle
        best, seen, runner = reducer.best, oracle.latest, oracle.runner
        concluded = runner.goal.conclude(runner, best, oracle.conditions, reducer.new_id())
        controls = oracle.controls.found if self.stopped else oracle.controls.witnesses
        final = for_any_device_type(concluded.trace, own) if controls and own else concluded.trace
        failure, calls = oracle.target.failure, {call.id: call for call in final.calls}
        if said := concluded.matched or concluded.mismatch:
            failure = replace_fields(failure, message=str(said))
        failing = [calls[call_id] for call_id in seen.call_ids if call_id in calls]
        failing.sort(key=lambda call: call.function.name != failure.call)
        return Case(
            privacy.stripped(forget_unused(final)),
            replace_fields(failure, calls=seen.failure.calls),
            tuple(call.id for call in failing),
            reducer.rate,
            hang_seconds=oracle.limits.hang_seconds,
            spin_seconds=oracle.limits.spin_seconds,
            is_waited_out=seen.outcome.stopped is Stop.STALL,
            replay_seconds=seen.outcome.seconds,
            conditions=tuple(reducer.conditions) if self.is_minimal else (),
            scrubbing=Scrubbing(self.is_scrubbed, reducer.needed_data, reducer.options.keep_names),
            watched_error=runner.goal.watched_error,
            mismatch=concluded.mismatch,
            control=next(iter(controls), None),
            build_log=concluded.build_log,
            searched=best,
            is_minimal=self.is_minimal,
        )


def needed_calls(baseline: Baseline, oracle: ReplayOracle, budget: Budget) -> Trace:
    """Returns the trace with calls deleted, and nothing else made simpler. Raises OutOfTime."""
    start, failure, anchors = baseline.trace, baseline.target.failure, baseline.seen.call_ids
    hooks = Hooks(is_out_of_time=lambda: budget.left < 0)
    reducer = Reducer(start, failure, oracle, baseline.guard, anchors, baseline.rate, hooks=hooks)
    with budget.enforced():
        search(reducer, DELETION_ALONE)
    return reducer.best


def reduce(
    baseline: Baseline, oracle: ReplayOracle, options: ShrinkOptions, hooks: Hooks, budget: Budget
) -> Reduction:
    """Searches until nothing is left to try, the budget is nearly spent or the user interrupts."""
    choices = SearchOptions(options.keep_names, options.use_cvise, options.thorough)
    start, failure, anchors = baseline.trace, baseline.target.failure, baseline.seen.call_ids

    def kept_back() -> float:
        to_scrub = 0 if reducer.is_scrubbed else _REPLAYS_TO_SCRUB * oracle.limits.seconds_per_try
        return oracle.seconds_to_verify + oracle.examiner.seconds_to_judge(reducer.best) + to_scrub

    timed = replace(hooks, is_out_of_time=lambda: budget.left < kept_back())
    reducer = Reducer(start, failure, oracle, baseline.guard, anchors, baseline.rate, choices, timed)
    # Under other conditions they might fail after all.
    if not (oracle.conditions.fresh or oracle.conditions.cold):
        for refused in baseline.refused:
            reducer.tester.note_pass(refused)
    stopped: EarlyStop | None = None
    try:
        if baseline.is_smaller:
            hooks.improved(start)
        with budget.enforced(kept_back):
            # A smaller program helps nobody with the application's own mistake, or with a legal difference.
            claim = Claim(start, failure, anchors, oracle.runner.goal.mismatch_in(start))
            if not oracle.examiner.leaves_nothing_to_find(claim):
                search(reducer)
                return Reduction(reducer, oracle, None, is_minimal=True)
    except OutOfTime:
        stopped = "budget"
    except KeyboardInterrupt:
        stopped = "interrupted"
        budget.cut_to(0)
        log.warning("stopped; scrubbing and verifying what there is. Interrupt again to write it as it is")
    reducer.hooks = hooks
    if stopped:
        oracle.examiner.checker.hurry()
    try:
        if stopped == "budget":
            with suppress(Drifted, OutOfTime), budget.enforced(lambda: oracle.seconds_to_verify / 2):
                reducer.check_soundness()
        reducer.hurry(sys.maxsize)
        # Cutting a long trace may take as long as sending it whole would.
        allowance = budget.another(_SECONDS_TO_SEND_A_CALL * reducer.best.call_count)
        with suppress(OutOfTime), allowance.enforced():
            search(reducer, TO_A_SENDABLE_LENGTH)
        reducer.hurry(_REFUSALS_AFTER_A_STOP)
        search(reducer, () if reducer.is_scrubbed else AFTER_A_STOP)
        # What there is no time for is withheld.
        tries = _REPLAYS_TO_THIN * oracle.limits.seconds_per_try
        spare = budget.left - oracle.seconds_to_verify - oracle.examiner.seconds_to_judge(reducer.best)
        with (
            suppress(OutOfTime),
            budget.another(max(min(tries, BUILD_SECONDS), min(spare, RETRY_SECONDS))).enforced(),
        ):
            search(reducer, TO_A_FEW_BYTES)
    except KeyboardInterrupt:
        return Reduction(reducer, oracle, "interrupted", is_scrubbed=False)
    return Reduction(reducer, oracle, stopped)
