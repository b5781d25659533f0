"""Races, waits and callbacks. Each case is a trace and then its findings."""

import pytest

from clmin.check.checker import check_trace
from tests.check import traces as t
from tests.check.traces import call, summary

RACE = "unordered a undefined"
POSSIBLE_RACE = "unordered a caution"
STALL = "never-completes  undefined"
GATED = [t.user_event("u"), t.write(wait=["u"], signal="e")]
IN_CALLBACK = call("host.callback", callback="cb")
ON_DESTRUCTION = call("clSetMemObjectDestructorCallback", memobj="a", pfn_notify="cb")
READ_BACK = t.read(blocking=0, ptr={"size": 1024, "name": "h"})
LOOP = {"loop": "loop1", "times": 9}


def barrier(**values):
    return call("clEnqueueBarrierWithWaitList", command_queue="ooo", **values)


def column(x, q):
    where = {
        "buffer_origin": [x, 0, 0],
        "host_origin": [0, 0, 0],
        "region": [8, 4, 1],
        "buffer_row_pitch": 16,
    }
    return call("clEnqueueWriteBufferRect", command_queue=q, buffer="a", ptr={"size": 32}, **where)


CASES = {
    "one queue": ([t.write(), t.read()],),
    "two queues": ([t.write(), t.read(q="q2")], RACE),
    "two reads": ([t.read(blocking=0), t.read(q="q2")],),
    "two ranges": ([t.write(size=512), t.read(q="q2", offset=512, size=512)],),
    "two columns": ([column(0, "q"), column(8, "q2")], POSSIBLE_RACE),
    "one column twice": ([column(0, "q"), column(0, "q2")], RACE),
    "through a sub-buffer": ([t.sub_buffer("s", 128, 128), t.write("s", size=8), t.read(q="q2")], RACE),
    "beside a sub-buffer": ([t.sub_buffer("s", 128, 128), t.write("s", size=8), t.read(q="q2", size=128)],),
    "with a kernel": ([t.kernel(), t.argument("a"), t.launch(), t.read(q="q2")], POSSIBLE_RACE),
    "with a kernel that only reads": (
        [t.kernel("kernel void f(global const int *p) {}"), t.argument("a"), t.launch(), t.read(q="q2")],
    ),
    "behind many other writes": (
        [[t.write(offset=i, size=1) for i in range(99)], t.read(q="q2", size=1)],
        POSSIBLE_RACE,
    ),
    "a write that failed": ([t.write(errcode="CL_OUT_OF_RESOURCES"), t.read(q="q2")],),
    "a blocking write": ([t.write(blocking=1), t.read(q="q2")],),
    "a later blocking call": ([t.write(), t.read("b"), t.read(q="q2")],),
    "clFinish": ([t.write(), t.finish(), t.read(q="q2")],),
    "clFinish on the other queue": ([t.write(), t.finish("q2"), t.read(q="q2")], RACE),
    "clFlush": ([t.write(), call("clFlush"), t.read(q="q2")], RACE),
    "a wait list": ([t.write(signal="e"), t.read(q="q2", wait=["e"])],),
    "an earlier event": ([t.marker(signal="e"), t.write(), t.read(q="q2", wait=["e"])], RACE),
    "a chain over three queues": (
        [
            t.write(),
            t.marker(signal="e"),
            t.marker("ooo", wait=["e"], signal="f"),
            t.marker("q2", wait=["f"]),
            t.read(q="q2"),
        ],
    ),
    "clWaitForEvents": ([t.write(signal="e"), t.wait_for("e"), t.read(q="q2")],),
    "a poll that saw completion": ([t.write(signal="e"), t.poll("e", 0), t.read(q="q2")],),
    "a poll that did not": ([t.write(signal="e"), t.poll("e", 1), t.read(q="q2")], RACE),
    "a completion callback": ([t.write(signal="e"), t.on_event("e", "cb"), IN_CALLBACK, t.read(q="q2")],),
    "an earlier callback": (
        [t.write(signal="e"), t.on_event("e", "cb", "CL_RUNNING"), IN_CALLBACK, t.read(q="q2")],
        RACE,
    ),
    "out of order": ([t.write(q="ooo"), t.read(q="ooo")], RACE),
    "out of order, by event": ([t.write(q="ooo", signal="e"), t.read(q="ooo", wait=["e"])],),
    "siblings of one event": (
        [t.marker("ooo", signal="e"), t.write(q="ooo", wait=["e"]), t.read(q="ooo", wait=["e"])],
        RACE,
    ),
    "a barrier": ([t.write(q="ooo"), barrier(), t.read(q="ooo")],),
    "a barrier for another event": (
        [t.write(q="ooo"), t.marker(signal="e"), barrier(wait=["e"]), t.read(q="ooo")],
        RACE,
    ),
    "a marker is no barrier": ([t.write(q="ooo"), t.marker("ooo"), t.read(q="ooo")], RACE),
    "a marker's event": ([t.write(q="ooo"), t.marker("ooo", signal="e"), t.read(wait=["e"])],),
    "blocking is no barrier": ([t.write(q="ooo"), t.read("b", "ooo"), t.read(q="ooo")], RACE),
    "with the previous round": (
        [t.read(blocking=0, **LOOP), t.finish(**LOOP), t.write(q="q2", **LOOP)],
        RACE,
    ),
    "host reads too early": (
        [READ_BACK, call("host.read", size=8, **{"from": "h"})],
        "unordered h undefined",
    ),
    "host reads in time": ([READ_BACK, t.finish(), call("host.read", size=8, **{"from": "h"})],),
    "ordered by a user event": ([GATED, t.read(q="q2"), t.set_status("u")],),
    "user event set too early": ([GATED, t.read(q="q2", blocking=0), t.set_status("u")], POSSIBLE_RACE),
    "event never set": ([GATED, t.finish()], STALL),
    "event never set, two queues on": ([GATED, t.read("b", "q2", wait=["e"])], STALL),
    "event never set, polled": ([GATED, t.poll("e", 0)], STALL),
    "event never set, not waited for": ([GATED, t.finish("q2")],),
    "event set first": ([GATED, t.set_status("u"), t.finish()],),
    "event set too late": ([GATED, t.finish(), t.set_status("u")], STALL),
    "event set by another thread": ([GATED, t.finish(overlaps=1), t.set_status("u", thread=1)],),
    "another thread might have set it": (
        [GATED, t.finish(in_flight=True), t.marker("q2", thread=1)],
        "never-completes  caution",
    ),
    "event set to an error": ([GATED, t.set_status("u", -1), t.finish()],),
    "waiting for an error": ([GATED, t.set_status("u", -1), t.wait_for("u")], "failed-event u caution"),
    "a refused wait still needs its event": ([GATED, t.wait_for("u", errcode=-14)], STALL),
    "set twice": ([GATED, t.set_status("u"), t.set_status("u")], "status-set-twice u CL_INVALID_OPERATION"),
    "set to running": ([GATED, t.set_status("u", 1)], "event-status execution_status CL_INVALID_VALUE"),
    "not a user event": ([GATED, t.set_status("e")], "event-status e CL_INVALID_EVENT"),
    "callback of a held event": (
        [GATED, t.on_event("e", "cb"), IN_CALLBACK],
        "callback-never-runs cb caution",
    ),
    "callback of a freed event": ([GATED, t.on_event("e", "cb"), t.set_status("u"), IN_CALLBACK],),
    "destructor of a live buffer": ([ON_DESTRUCTION, IN_CALLBACK], "callback-never-runs cb caution"),
    "destructor of a released buffer": ([ON_DESTRUCTION, t.release("a"), IN_CALLBACK],),
    "clFinish in a callback": (
        [t.marker(signal="e"), t.on_event("e", "cb"), t.finish(callback="cb")],
        "blocking-in-callback cb undefined",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_findings(name):
    lines, *expected = CASES[name]
    # test_flushes.py has the cases about flushing, which would double the length of these.
    assert [found for found in summary(lines) if not found.startswith("unflushed")] == expected


def test_a_race_names_both_commands():
    trace = t.trace_of([t.write(), t.write(), t.read(q="q2")])
    race = check_trace(trace)[0]
    assert (race.related, race.call_id) == (trace.calls[-2].id, trace.calls[-1].id)


@pytest.mark.parametrize(
    ("lines", "queues"),
    [
        ([t.write(), t.write("b", "ooo")], ["q", "ooo"]),
        ([t.write(), t.finish()], []),
        ([t.write(signal="e"), call("clFlush"), t.marker("q2", wait=["e"]), t.finish("q2")], []),
        ([GATED], []),
        ([t.marker(), GATED], ["q"]),
        ([GATED, t.set_status("u")], ["q"]),
    ],
)
def test_unfinished_queues(lines, queues):
    assert [f.key for f in check_trace(t.trace_of(lines))] == [("unfinished", -1, name) for name in queues]
