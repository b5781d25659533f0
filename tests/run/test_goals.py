"""What counts as failing besides a crash, with a fake driver."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from clmin.api import host
from clmin.errors import BadInput, DidNotFail
from clmin.failure.classify import Observation
from clmin.goals.choice import choose_goal
from clmin.goals.custom import OutputLacks
from clmin.goals.growth import find_growth
from clmin.replay.outcome import Outcome
from clmin.run.options import GoalOptions
from clmin.run.runner import Conditions
from clmin.trace.failure import PASS, Failure, FailureKind
from tests.check import traces as t
from tests.pipeline.fakes import CRASH, FakeRunner

TRACE, LEAK = t.trace_of([t.finish()]), Failure(FailureKind.LEAK)
REMOTE = SimpleNamespace(scratch=None)


def printing(output, failure=PASS):
    return FakeRunner(lambda *_: Observation(failure, Outcome(output=output)))


@pytest.mark.parametrize(
    ("ending", "options", "kind", "watched"),
    [
        (CRASH, {}, None, None),
        (CRASH, {"error": "CL_OUT_OF_RESOURCES"}, "error", -5),
        (Failure(FailureKind.ERROR, message="CL_OUT_OF_RESOURCES"), {}, "error", -5),
        (Failure(FailureKind.CUSTOM, pattern="x"), {}, "custom", None),
        (PASS, {"leak": True}, "leak", None),
        (LEAK, {}, "leak", None),
        (LEAK, {"match": "x"}, "custom", None),
    ],
)
def test_the_goal_is_the_users_or_the_one_that_the_trace_was_shrunk_for(ending, options, kind, watched):
    goal = choose_goal(replace(TRACE, ending=ending), REMOTE, GoalOptions(**options))
    assert (goal.kind, goal.watched_error) == (kind, watched)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"error": "-5", "match": "x"}, "only one of"),
        ({"error": "CL_SUCCESS"}, "not an OpenCL error"),
        ({"leak": True, "match": "x"}, "--leak takes none"),
        ({"match": "("}, "--match: "),
        ({"test": "true"}, "only on this machine"),
    ],
)
def test_a_goal_that_cannot_be_pursued_is_refused(options, words):
    with pytest.raises(BadInput, match=words):
        choose_goal(TRACE, REMOTE, GoalOptions(**options))


@pytest.mark.parametrize(("ending", "checks"), [(PASS, ["bad 7"]), (CRASH, [])])
def test_a_repro_looks_for_the_matching_output_unless_it_dies(ending, checks):
    goal = choose_goal(TRACE, REMOTE, GoalOptions(match=r"bad \d"))
    runner = printing("fine\nvery bad 7 here\nfine", ending)
    assert goal.test(runner, TRACE, Conditions()).result().failure.kind == "custom"
    assert goal.test(printing("fine"), TRACE, Conditions()).result().passed
    concluded = goal.conclude(runner, TRACE, Conditions(), 99)
    assert concluded.matched == "very bad 7 here"
    assert [call.text("line") for call in concluded.trace.calls_to(host.EXPECT_OUTPUT)] == checks


@pytest.mark.parametrize(
    ("output", "ending", "kind"),
    [("a\nb\n", PASS, "pass"), ("ab\n", PASS, "mismatch"), ("", CRASH, "signal")],
)
def test_a_whole_line_must_be_printed(output, ending, kind):
    assert OutputLacks("b").test(printing(output, ending), TRACE, Conditions()).result().failure.kind == kind


def test_growth_is_laid_on_the_call_that_leaks():
    trace = t.trace_of([[t.buffer(f"m{i}"), t.read(f"m{i}")] for i in range(60)])
    runner = printing("", LEAK)
    loop, goal = find_growth(trace, runner, Conditions())
    assert goal.test(runner, loop, Conditions()).result().failure.call == "clCreateBuffer"
    assert (
        goal.test(runner, loop.with_calls(c for c in loop.calls if not c.loop), Conditions()).result().passed
    )


def test_growth_that_ends_is_a_cache():
    def driver(trace, *_):
        return trace.calls_to(host.EXPECT_STEADY)[0].number("milliseconds") < 1000 and LEAK

    with pytest.raises(DidNotFail, match="did not grow"):
        find_growth(t.trace_of([t.read()] * 60), FakeRunner(driver), Conditions())
