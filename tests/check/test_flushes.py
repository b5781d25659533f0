"""Commands that something relies on, and whether their queue was flushed."""

from dataclasses import replace

import pytest

from clmin.check.checker import check_trace
from clmin.check.finding import Severity
from clmin.reduce.guard import Guard
from clmin.trace.dependencies import without
from clmin.trace.failure import Failure, FailureKind
from tests.check import traces as t
from tests.check.traces import call, summary

UNFLUSHED = "unflushed q caution"
WRITE, FLUSH = t.write(signal="e"), call("clFlush")
READ = t.read(q="q2", wait=["e"], blocking=0)
CALLED_BACK = [t.on_event("e", "cb"), call("host.callback", callback="cb")]
LOOP = {"loop": "loop1", "times": 9}

CASES = {
    "never": ([WRITE, READ, t.finish("q2")], UNFLUSHED),
    "nothing waits": ([WRITE, READ],),
    "clFlush": ([WRITE, FLUSH, READ, t.finish("q2")],),
    "clFlush after the other command": ([WRITE, READ, FLUSH, t.finish("q2")],),
    "clFlush too early": ([FLUSH, WRITE, READ, t.finish("q2")], UNFLUSHED),
    "clFlush too late": ([WRITE, READ, t.finish("q2"), FLUSH], UNFLUSHED),
    "clFlush in the next round": (
        [call("clFlush", **LOOP), t.write(signal="e", **LOOP), t.read(q="q2", wait=["e"], **LOOP)],
        UNFLUSHED,
    ),
    "another thread": ([WRITE, READ, t.finish("q2", overlaps=1), call("clFlush", thread=1)],),
    "a blocking call": ([WRITE, t.read("b"), READ, t.finish("q2")],),
    "a release": ([WRITE, call("clReleaseCommandQueue"), READ, t.finish("q2")],),
    "one wait for both": ([WRITE, t.marker("q2", wait=["e"], signal="f"), t.wait_for("f", "e")],),
    "two queues on": (
        [
            WRITE,
            t.marker("ooo", wait=["e"], signal="f"),
            call("clFlush", command_queue="ooo"),
            t.read(q="q2", wait=["f"]),
        ],
        UNFLUSHED,
    ),
    "a poll": ([WRITE, t.poll("e", 0)], UNFLUSHED),
    "a poll that ends in an error": ([WRITE, t.poll("e", -5)], UNFLUSHED),
    "a poll after clFlush": ([WRITE, FLUSH, t.poll("e", 0)],),
    "a callback": ([WRITE, CALLED_BACK], UNFLUSHED),
    "a callback, flushed later": ([WRITE, CALLED_BACK, t.finish()],),
}


@pytest.mark.parametrize("name", CASES)
def test_findings(name):
    lines, *expected = CASES[name]
    assert summary(lines) == expected


@pytest.mark.parametrize(("kind", "severity"), [("hang", Severity.UNDEFINED), ("signal", Severity.CAUTION)])
def test_only_a_hang_is_blamed_on_a_missing_flush(kind, severity):
    trace = replace(
        t.trace_of([WRITE, READ, t.finish("q2", in_flight=True)]), ending=Failure(FailureKind(kind))
    )
    assert [finding.severity for finding in check_trace(trace)] == [severity]


@pytest.mark.parametrize("flush", [FLUSH, t.finish()])
def test_the_guard_puts_a_needed_flush_back(flush):
    trace = t.trace_of([WRITE, flush, READ, t.finish("q2")])
    assert Guard(trace, False).admit(without(trace, {trace.calls[-3].id}), trace).calls == trace.calls


def test_the_guard_flushes_before_it_finishes():
    trace = t.trace_of([t.write(q="q2", signal="e"), t.read(wait=["e"], blocking=0)])
    added = Guard(trace, True).all_finished(trace).calls[len(trace.calls) :]
    assert [(each.name, *each.uses) for each in added] == [
        ("clFlush", "q2"),
        ("clFinish", "q"),
        ("clFinish", "q2"),
    ]
