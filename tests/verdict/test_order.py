"""Whether a value depends on the order of commands that nothing orders."""

import pytest

from clmin.check.checker import check_trace
from clmin.check.finding import suspected_races
from clmin.oclgrind.checker import Checker
from clmin.output.mistakes import hidden_mistakes
from clmin.run.budget import Budget
from clmin.trace.waits import one_at_a_time
from clmin.verdict.dependence import moves_with_order
from tests.check import traces as t

SOURCE = (
    "kernel void f(global int *p, global int *q, int x) { if (x == 1) p[0] += 1; if (x == 2) q[0] += p[0]; }"
)
START = [*t.kernel(SOURCE), t.buffer("out"), t.argument("a"), t.argument("out", 1)]


def launch(x, queue="q"):
    return [t.argument({"size": 4, "hex": f"0{x}000000"}, 2, 4), t.launch(queue, (1,))]


ADDS, COPIES, IDLES = 1, 2, 0
WAITS = [t.finish(), t.finish("q2")]


@pytest.mark.usefixtures("with_oclgrind")
@pytest.mark.parametrize(
    ("lines", "matters"),
    [
        ([launch(ADDS, "ooo"), launch(IDLES, "ooo"), t.read(q="ooo")], True),
        ([launch(IDLES, "ooo"), launch(IDLES, "ooo"), t.read(q="ooo")], False),
        ([launch(ADDS), launch(COPIES, "q2"), WAITS, t.read("out")], True),
        # The commands of one queue stay in their order, and keep their arguments.
        (
            [launch(ADDS), launch(COPIES), launch(IDLES, "q2"), WAITS, t.read("out")],
            False,
        ),
        # Another read does not take the place of the last.
        (
            [launch(ADDS), WAITS, launch(IDLES), t.read(blocking=0), t.read("out", "q2"), WAITS],
            False,
        ),
    ],
)
def test_a_race_counts_only_if_a_legal_order_changes_what_is_read(lines, matters, real_runner):
    checker = Checker(real_runner)
    trace = t.trace_of([START, *lines])
    races = suspected_races(check_trace(trace))
    assert races and any(moves_with_order(trace, race, None, checker.model, 30) for race in races) == matters


@pytest.mark.usefixtures("with_oclgrind")
@pytest.mark.parametrize(("x", "is_blamed"), [(ADDS, True), (IDLES, False)])
def test_a_race_that_no_replay_shows_is_still_named(x, is_blamed, real_runner):
    trace = t.trace_of([START, launch(x), t.read(q="q2"), t.finish()])
    said = " ".join(hidden_mistakes(trace, real_runner, Budget()))
    assert ("at fault. clEnqueueReadBuffer may use a while" in said) == is_blamed


def test_no_wait_is_added_that_a_user_event_would_hold_up():
    lines = [t.user_event("gate"), t.marker(wait=["gate"]), t.set_status("gate"), t.marker()]
    names = [call.name for call in one_at_a_time(t.trace_of(lines)).calls]
    assert names.count("clFinish") == 1 and names[-1] == "clFinish"
