"""What the reducer asks of a candidate beyond that it fails: defined kernels, and no drift."""

import math

import pytest
from msgspec.structs import replace

from clmin.errors import OutOfTime
from clmin.pending import Pending
from clmin.reduce import drift
from clmin.reduce import reducer as reducer_module
from clmin.reduce.contract import Terms
from clmin.reduce.drift import Drifted
from clmin.reduce.oracle import REMARK
from clmin.reduce.reducer import Backtracked, Hooks, Reducer
from clmin.trace.dependencies import without
from tests.check import traces as t
from tests.reduce.harness import reducer_for

TRACE = t.trace_of([t.kernel(), t.argument("a"), t.launch(), [t.marker()] * 6, t.call("clFlush")])
MARKERS = [call.id for call in TRACE.calls[-7:-1]]
STEPS = [
    TRACE,
    *(without(TRACE, set(MARKERS[:count])) for count in range(1, 7)),
]  # each simpler than the last
INVALID = without(TRACE, {call.id for call in TRACE.calls if call.name == "clSetKernelArg"})


def step_of(trace):
    return len(TRACE.calls) - len(trace.calls)


def by_step(*answers):
    """The last answer holds for all later steps."""

    def answer(trace):
        errors = answers[min(step_of(trace), len(answers) - 1)]
        return None if errors is None else frozenset(errors)

    return answer


def watching(kernel_errors, source_errors=([],), fails=lambda trace: True):
    reducer = reducer_for(TRACE, fails)
    reducer.oracle.kernel_errors, reducer.oracle.source_errors = (
        by_step(*kernel_errors),
        by_step(*source_errors),
    )
    reducer.watches_kernels = True
    return reducer


@pytest.fixture(autouse=True)
def with_no_check_by_the_clock(monkeypatch):
    monkeypatch.setattr(drift, "_FIRST_CHECK_SECONDS", math.inf)


CHANGES = [
    ([], [], True),
    (["race"], ["race"], True),
    (["race"], [], True),
    ([], ["race"], False),
    (["race"], ["overrun"], False),
    (["race"], ["race", "overrun"], False),
    ([], [REMARK + "inexact"], False),
    ([], None, False),
]


@pytest.mark.parametrize(("before", "after", "is_adopted"), CHANGES)
def test_a_candidate_gains_no_kernel_error_and_stays_checkable(before, after, is_adopted):
    reducer = watching((before, after))
    assert reducer.attempt(STEPS[1]) == is_adopted and step_of(reducer.best) == is_adopted
    assert not reducer.has_unchecked_kernels()


@pytest.mark.parametrize(("before", "after", "is_adopted"), [*CHANGES, (None, ["race"], True)])
def test_kernels_that_cannot_be_run_are_held_to_what_their_source_shows(before, after, is_adopted):
    reducer = watching((None, ["not asked"]), (before, after))
    assert reducer.attempt(STEPS[1]) == is_adopted and reducer.has_unchecked_kernels()


def test_kernels_are_not_checked_in_a_phase_that_leaves_them_alone():
    reducer = reducer_for(TRACE, lambda trace: True)
    reducer.oracle.kernel_errors = by_step([], ["race"])
    assert reducer.attempt(STEPS[1])


def test_an_error_that_the_original_has_may_stay_and_go_but_not_come_back():
    reducer = watching((["race"], ["race"], [], ["race"]))
    assert [reducer.attempt(step) for step in STEPS[1:4]] == [True, True, False]


def test_after_one_refusal_for_its_kernels_a_candidate_is_checked_before_it_is_run():
    reducer = watching(([], ["race"], ["race"], []))
    assert not reducer.attempt(STEPS[1]) and reducer.tester.runs == 1
    assert not reducer.attempt(STEPS[2]) and reducer.tester.runs == 1
    assert reducer.attempt(STEPS[3])


@pytest.mark.parametrize(
    ("after", "is_adopted"), [([], True), ([REMARK + "inexact"], True), (["race"], False), (None, False)]
)
def test_on_clean_terms_a_candidate_with_any_error_is_not_even_run(after, is_adopted):
    reducer = watching((["race"], after))
    assert reducer.attempt(STEPS[1], Terms.CLEAN) == is_adopted and reducer.tester.runs == is_adopted


def test_a_clean_candidate_is_not_held_to_the_source_and_becomes_the_measure():
    reducer = watching((None, ["race"], [], ["race"]), ([], ["unset"], ["unset"], []))
    assert not reducer.attempt(STEPS[1]) and reducer.has_unchecked_kernels()
    assert reducer.attempt(STEPS[2], Terms.CLEAN) and not reducer.has_unchecked_kernels()
    assert not reducer.attempt(STEPS[3])


@pytest.mark.parametrize(("errors", "printed"), [([], "line"), (None, None)])
def test_the_simulator_prints_only_for_kernels_that_it_can_check(errors, printed):
    reducer = watching((errors,))
    reducer.oracle.printed_in_simulator = lambda trace: "line" if trace is STEPS[1] else ""
    assert reducer.printed_in_simulator(STEPS[1]) == printed


def drifting(sound_steps, taken):
    reducer = reducer_for(TRACE, lambda trace: True)
    reducer.checked, reducer.told = [], []
    reducer.oracle.is_sound = lambda trace: reducer.checked.append(trace) or step_of(trace) in sound_steps
    reducer.hooks = Hooks(improved=reducer.told.append)
    assert all(reducer.attempt(each) for each in STEPS[1 : taken + 1]) and not reducer.checked
    assert reducer.told == STEPS[1 : taken + 1]
    return reducer


@pytest.mark.parametrize("last_sound", range(5))
def test_a_drift_goes_back_to_the_last_sound_trace_and_forgets_what_was_settled(last_sound):
    reducer = drifting(range(last_sound + 1), 5)
    reducer.settled.add("source")
    reducer.thresholds["loop"] = 2
    reducer.note_scrubbed()
    assert reducer.is_scrubbed
    with pytest.raises(Drifted):
        reducer.check_soundness()
    assert step_of(reducer.best) == last_sound and reducer.told[-1] is reducer.best
    assert not (reducer.settled or reducer.thresholds or reducer.is_scrubbed)


def test_a_sound_trace_is_checked_once_and_the_original_never():
    for taken in (0, 3):
        reducer = drifting(range(7), taken)
        reducer.check_soundness()
        reducer.check_soundness()
        assert reducer.checked == [reducer.best] * bool(taken)


def test_after_a_drift_each_win_is_checked_first_until_the_search_must_hurry():
    reducer = drifting({0, 3}, 1)
    with pytest.raises(Drifted):
        reducer.check_soundness()
    assert not reducer.attempt(STEPS[2]) and reducer.attempt(STEPS[3])
    reducer.hurry(1)
    assert reducer.attempt(STEPS[4])


def test_after_a_drift_kernels_are_held_to_the_trace_that_it_went_back_to():
    reducer = watching((["race"], [], ["race"]))
    reducer.oracle.is_sound = lambda trace: step_of(trace) != 1
    assert reducer.attempt(STEPS[1], Terms.CLEAN) and not reducer.has_unchecked_kernels()
    with pytest.raises(Drifted):
        reducer.check_soundness()
    assert reducer.attempt(STEPS[2])


def test_a_drift_is_noticed_on_the_way_when_a_check_is_due(monkeypatch):
    monkeypatch.setattr(drift, "_FIRST_CHECK_SECONDS", -1)
    reducer = drifting({0}, 1)
    with pytest.raises(Drifted):
        reducer.attempt(STEPS[2])


@pytest.mark.parametrize(
    ("terms", "is_accepted", "step"),
    [(Terms.USUAL, False, 2), (Terms.ANY_SIZE, True, 1), (Terms.PROBE, True, 2)],
)
def test_a_larger_candidate_needs_terms_that_allow_it(terms, is_accepted, step):
    reducer = drifting(range(7), 2)
    assert (reducer.attempt(STEPS[1], terms), step_of(reducer.best)) == (is_accepted, step)


def test_an_invalid_candidate_is_never_run():
    reducer = reducer_for(TRACE, lambda trace: True)
    reducer.oracle.read_back = lambda trace: {step_of(trace): b"data"}
    assert not reducer.breaks_no_rule(INVALID) and reducer.breaks_no_rule(STEPS[1])
    assert not reducer.attempt(INVALID) and reducer.sample(INVALID, 3).runs == reducer.tester.runs == 0
    assert reducer.read_back(INVALID) == {} and reducer.read_back(STEPS[1]) == {1: b"data"}
    assert reducer.sample(STEPS[1], 3).runs == 3


def test_in_a_hurry_a_search_gives_up_after_so_many_refusals():
    for most, found in ((2, None), (3, 2)):
        reducer = reducer_for(TRACE, lambda trace: step_of(trace) == 3)
        reducer.hurry(most)
        assert reducer.first(STEPS[1:]) == found


def test_the_deadline_is_noticed_with_nothing_to_run():
    reducer = reducer_for(TRACE, lambda trace: True)
    reducer.hooks = Hooks(is_out_of_time=lambda: True)
    with pytest.raises(OutOfTime):
        reducer.first([])


def test_a_pass_is_credited_with_its_runs_and_wins():
    def two_tries(search):
        search.first(STEPS[1:3])

    reducer = reducer_for(TRACE, lambda trace: step_of(trace) != 1)
    assert reducer.run(two_tries) and not reducer.run(two_tries)
    assert (reducer.statistics["two_tries"].attempts, reducer.statistics["two_tries"].wins) == (2, 1)


def gone_stale(still_failing):
    """Returns a reducer that has taken four steps, after which only those steps fail."""
    failing = set(range(7))
    reducer = reducer_for(TRACE, lambda trace: step_of(trace) in failing)
    assert all(reducer.attempt(each) for each in STEPS[1:5])
    reducer.sample(TRACE, 1)  # the fake remembers its answer for the latest trace
    failing &= still_failing
    return reducer


@pytest.mark.parametrize("cure", ["drop_shortcuts", "retry_in_fresh_process", None])
def test_a_best_trace_that_stops_failing_is_given_up_for_the_last_that_still_does(cure):
    reducer = gone_stale({0, 1})
    reducer.settled.add("source")
    reducer.hooks = Hooks(improved=(told := []).append)
    if cure:
        setattr(reducer.oracle, cure, lambda trace: step_of(trace) == 4)
    with pytest.raises(Backtracked):
        reducer.audit(1)
    assert step_of(reducer.best) == 1 and told == [reducer.best]
    # Only where nothing explains it is the failure taken to come by chance.
    assert (reducer.rate.bound is None, not reducer.settled) == (bool(cure), cure == "drop_shortcuts")


@pytest.mark.parametrize(("chance", "is_sound", "step"), [(1, True, 1), (0.1, True, 0), (1, False, 0)])
def test_a_likelier_candidate_raises_the_rate_unless_it_drifts(chance, is_sound, step):
    reducer = reducer_for(TRACE, lambda trace: (0.2, chance, 1)[step_of(trace)])
    reducer.oracle.is_sound = lambda trace: is_sound and step_of(trace) == 1
    assert reducer.attempt(STEPS[2])
    with pytest.raises(Drifted):
        reducer.check_soundness()
    reducer.adopt_if_likelier(STEPS[1])
    assert (
        step_of(reducer.best) == step and reducer.rate.is_flaky == ((reducer.rate.bound or 0) > 0.5) == step
    )


@pytest.mark.parametrize("check", [Reducer.check_for_flakiness, Reducer.confirm_best])
@pytest.mark.parametrize("step", [0, 2, 4])
def test_the_checks_at_each_end_of_the_search_go_back_quietly(check, step):
    reducer = gone_stale(set(range(step + 1)))
    check(reducer)
    is_confirmed = check is Reducer.confirm_best and step == 4
    assert step_of(reducer.best) == step and reducer.confirmed == (
        {reducer.best.key} if is_confirmed else set()
    )


def test_a_flaky_best_trace_that_no_longer_holds_is_given_up_alone():
    reducer = gone_stale({0, 1, 2, 3})
    reducer.rate.bound = 0.5
    with pytest.raises(Backtracked):
        reducer.audit(1)
    assert step_of(reducer.best) == 3


@pytest.mark.parametrize(("is_heap", "has_checks"), [(True, False), (True, True), (False, False)])
def test_damage_to_the_heap_is_taken_to_show_by_chance_unless_malloc_checks_it(is_heap, has_checks):
    reducer = reducer_for(TRACE, lambda trace: True)
    reducer.target = replace(reducer.target, heap_corruption=is_heap)
    reducer.guard.keeps_malloc_checks = has_checks
    reducer.check_for_flakiness()
    assert (reducer.rate.bound is not None) == (is_heap and not has_checks)


@pytest.mark.parametrize(("refusals", "is_hurried", "step"), [(2, False, 4), (3, False, 2), (3, True, 4)])
def test_many_refusals_in_a_row_bring_an_audit_and_the_pass_starts_again(
    refusals, is_hurried, step, monkeypatch
):
    monkeypatch.setattr(reducer_module, "_REFUSALS_BEFORE_AUDIT", 3)
    reducer, starts = gone_stale({0, 1, 2}), []
    if is_hurried:
        reducer.hurry(9)

    def refused(search):
        starts.append(step_of(search.best))
        if len(starts) == 1:
            for candidate in [STEPS[5], STEPS[5], STEPS[6], without(STEPS[4], {MARKERS[5]})][: refusals + 1]:
                search.attempt(candidate)
            search.first([])

    reducer.run(refused)
    assert starts == list(dict.fromkeys([4, step]))


@pytest.mark.parametrize(("still_failing", "step"), [({2}, 2), ({0, 1}, 1)])
def test_the_rate_of_a_long_trace_is_measured_on_the_first_short_one(still_failing, step, monkeypatch):
    monkeypatch.setattr(reducer_module, "_CHEAP_CALLS", len(STEPS[2].calls))
    reducer = gone_stale(still_failing)
    with pytest.raises(Backtracked):
        reducer.audit(1)
    assert step_of(reducer.best) == step and reducer.rate.is_certain


def test_a_final_refusal_of_a_flaky_candidate_takes_more_runs():
    def runs(terms):
        reducer = reducer_for(TRACE, lambda trace: False)
        reducer.rate.bound = 0.3
        assert not reducer.attempt(STEPS[1], terms)
        return reducer.tester.runs

    assert runs(Terms.FINAL) > 2 * runs(Terms.USUAL)


@pytest.mark.parametrize(("terms", "is_adopted"), [(Terms.USUAL, False), (Terms.TWICE, True)])
def test_a_refusal_is_run_again_on_request(terms, is_adopted):
    reducer, answers = reducer_for(TRACE, bool), iter([False, True])
    reducer.oracle.start = lambda trace: Pending(lambda: next(answers))
    assert reducer.attempt(STEPS[1], terms) == is_adopted


@pytest.mark.parametrize(("terms", "is_adopted"), [(Terms.USUAL, False), (Terms.ANY_SIZE, True)])
def test_a_candidate_that_mending_leaves_no_simpler_is_refused(terms, is_adopted):
    reducer = reducer_for(TRACE, lambda trace: True)
    reducer.guard.admit = lambda candidate, parent: parent
    assert reducer.attempt(STEPS[1], terms) == is_adopted


@pytest.mark.parametrize(("later_rate", "step"), [(0.3, 2), (0, 0)])
def test_a_flaky_search_goes_back_no_further_than_the_last_trace_whose_rate_was_shown(later_rate, step):
    rates, runs = {0: 0.1, 1: 0.1, 2: 1, 3: 1, 4: 1}, []
    reducer = reducer_for(TRACE, lambda trace: rates[step_of(trace)])
    reducer.rate.bound = 0.1
    assert reducer.attempt(STEPS[2])
    reducer.raise_rate(reducer.sample(reducer.best, 20))
    assert reducer.attempt(STEPS[3]) and reducer.attempt(STEPS[4])
    reducer.sample(TRACE, 1)  # the fake remembers its answer for the latest trace
    rates |= {2: later_rate, 3: 0, 4: 0}
    start = reducer.oracle.start
    reducer.oracle.start = lambda trace: (runs.append(step_of(trace)), start(trace))[1]
    with pytest.raises(Backtracked):
        reducer.audit(1)
    assert step_of(reducer.best) == min(runs) == step
    assert reducer.rate.bound < 0.5


def test_if_time_runs_out_on_the_way_back_the_result_is_the_last_trace_that_was_shown():
    rates = {0: 0.5, 1: 0.5, 2: 0.5, 3: 0.5}
    reducer = reducer_for(TRACE, lambda trace: rates[step_of(trace)])
    reducer.rate.bound = 0.4
    assert reducer.attempt(STEPS[2])
    reducer.audit(1)
    assert reducer.attempt(STEPS[3])
    reducer.sample(TRACE, 1)
    rates[3] = 0
    reducer.hooks = Hooks(is_out_of_time=lambda: step_of(reducer.best) != 3)
    with pytest.raises(OutOfTime):
        reducer.audit(1)
    assert step_of(reducer.best) == 2


def test_screening_adopts_nothing_and_runs_alone_only_what_has_no_guess():
    reducer = reducer_for(TRACE, lambda trace: step_of(trace) == 2)
    reducer.oracle.guesses = lambda best, versions: [True, None, None]
    assert reducer.screen([STEPS[1], INVALID, STEPS[2], STEPS[3]]) == [True, False, True, False]
    assert reducer.best is TRACE and reducer.tester.known(STEPS[1]) is None


def test_candidates_are_checked_side_by_side_without_a_run():
    reducer = watching(([], ["race"], [], None))
    assert reducer.are_defined([*STEPS[1:4], INVALID]) == [False, True, False, False]
    assert reducer.tester.runs == 0


@pytest.mark.parametrize(("jobs", "runs"), [(1, 1), (2, 2)])
def test_a_likely_candidate_runs_while_it_is_checked_and_is_refused_all_the_same(jobs, runs):
    reducer = watching(([], ["race"]))
    reducer.jobs = jobs
    assert not reducer.attempt(STEPS[1], Terms.LIKELY) and not reducer.attempt(STEPS[2], Terms.LIKELY)
    assert reducer.tester.runs == runs
