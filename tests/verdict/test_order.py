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
    said = " ".join(hidden_mistakes(trace, suspected_races(check_trace(trace)), real_runner, Budget()).lines)
    assert ("at fault. clEnqueueReadBuffer may use a while" in said) == is_blamed


def test_no_wait_is_added_that_a_user_event_would_hold_up():
    lines = [t.user_event("gate"), t.marker(wait=["gate"]), t.set_status("gate"), t.marker()]
    names = [call.name for call in one_at_a_time(t.trace_of(lines)).calls]
    assert names.count("clFinish") == 1 and names[-1] == "clFinish"


def schedule(lines):
    """Returns the commands of the run in which the last race's later command goes first, by their `x`."""
    trace, given = t.trace_of([START, *lines]), []
    moves_with_order(trace, suspected_races(check_trace(trace))[-1], None, given.append, 1)
    assert not any(finding.expected for finding in check_trace(given[1]))
    found, x = [], None
    for call in given[1].calls:
        if call.get("arg_index") == 2:
            x = call["arg_value"].content()[0]
        elif call.name.startswith(("clEnqueue", "clRelease")):
            found.append(x if call.name == "clEnqueueNDRangeKernel" else call.name)
    return found


def test_what_is_overtaken_keeps_its_order_its_arguments_and_its_objects():
    first = [launch(3), t.finish(), launch(4), t.buffer("spare"), t.copy("a", "spare"), t.release("spare")]
    lines = [first, launch(5), launch(6, "q2"), WAITS, t.launch(), t.read()]
    copy, read = "clEnqueueCopyBuffer", "clEnqueueReadBuffer"
    assert schedule(lines) == [3, 6, 4, copy, "clReleaseMemObject", 5, 6, read]


def test_a_command_does_not_overtake_what_it_waits_for():
    awaited = [t.argument({"size": 4, "hex": "03000000"}, 2, 4), t.launch(signal="e"), t.call("clFlush")]
    later = [t.argument({"size": 4, "hex": "05000000"}, 2, 4), t.launch("q2", wait=["e"])]
    assert schedule([awaited, launch(4), later, WAITS]) == [3, 5, 4]
