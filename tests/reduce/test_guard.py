"""What the guard refuses, how it mends, and that it adds no more than is needed."""

from dataclasses import replace

import pytest

from clmin.api.constants import CL
from clmin.reduce.guard import Guard, filled, waiting_for_commands, with_initial_data, zero_filled
from clmin.trace.dependencies import is_well_formed, without
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Trace
from clmin.trace.values import Memory
from tests.check import traces as t
from tests.check.traces import call, trace_of
from tests.reduce.harness import named, outline

OPENING = len(trace_of([]).calls)
FLUSH, FLUSH_Q2 = call("clFlush"), call("clFlush", command_queue="q2")
BARRIER = call("clEnqueueBarrierWithWaitList", command_queue="ooo")
WRITE, READ_ON_Q2 = t.write(signal="e"), t.read(q="q2")
READ_AFTER_WRITE = t.read(q="q2", wait=["e"], blocking=0)
READ_ONLY = "CL_MEM_READ_ONLY"


def body(trace):
    """The outline of what follows the opening calls."""
    return trace and outline(trace.with_calls(trace.calls[OPENING:]))


def lacking(trace, *positions):
    return without(trace, {trace.calls[OPENING + position].id for position in positions})


def last_call(line):
    return trace_of([line]).calls[-1]


def admitted(lines, *deleted, waits=False):
    trace = trace_of(lines)
    return Guard(trace, waits).admit(lacking(trace, *deleted), trace)


@pytest.mark.parametrize(
    ("lines", "deleted", "back"),
    [
        pytest.param([WRITE, t.finish(), t.finish(), READ_ON_Q2], [1, 2], [1], id="the first of two waits"),
        pytest.param([t.finish(), WRITE, t.finish(), READ_ON_Q2], [0, 2], [2], id="not a wait before"),
        pytest.param([WRITE, t.finish("ooo"), t.finish(), READ_ON_Q2], [1, 2], [2], id="of its queue"),
        pytest.param([WRITE, t.finish("ooo"), t.wait_for("e"), READ_ON_Q2], [1, 2], [2], id="for its event"),
        pytest.param([WRITE, t.marker(), t.finish(), READ_ON_Q2], [1, 2], [2], id="not a marker"),
        pytest.param([WRITE, t.read("b"), READ_ON_Q2], [1], [1], id="a blocking call"),
        pytest.param([WRITE, FLUSH, t.poll("e", 0), READ_ON_Q2], [2], [2], id="a poll"),
        pytest.param([t.write(q="ooo"), BARRIER, t.read(q="ooo")], [1], [1], id="a barrier"),
        pytest.param(
            [WRITE, FLUSH, t.on_event("e", "cb"), call("host.callback", callback="cb"), READ_ON_Q2],
            [2, 3],
            [2, 3],
            id="a callback, and the call that set it",
        ),
        pytest.param(
            [WRITE, t.marker(signal="f"), t.marker(), t.wait_for("f"), READ_ON_Q2, t.finish()],
            [1, 2, 3, 5],
            [1, 3],
            id="a wait for a later command, but none after the race",
        ),
        pytest.param(
            [WRITE, t.finish(), READ_ON_Q2, t.write("b"), t.finish(), t.read("b", "q2")],
            [1, 4],
            [1, 4],
            id="two races",
        ),
        pytest.param(
            [t.write(q="ooo", signal="e"), t.read("b", "ooo"), t.wait_for("e"), READ_ON_Q2],
            [2],
            [2],
            id="past a wait that is there and does not help",
        ),
        pytest.param([WRITE, FLUSH, FLUSH, READ_AFTER_WRITE, t.finish("q2")], [1, 2], [1], id="one flush"),
        pytest.param(
            [FLUSH, WRITE, FLUSH_Q2, t.marker(), FLUSH, READ_AFTER_WRITE, t.finish("q2")],
            [0, 2, 3, 4],
            [4],
            id="a flush of its queue, after it",
        ),
        pytest.param(
            [WRITE, t.read("b"), READ_AFTER_WRITE, t.finish("q2")], [1], [1], id="a read that flushes"
        ),
        pytest.param(
            [WRITE, call("clReleaseCommandQueue"), READ_AFTER_WRITE, t.finish("q2")],
            [1],
            [1],
            id="a release that flushes",
        ),
    ],
)
def test_only_the_call_that_is_needed_comes_back(lines, deleted, back):
    trace = trace_of(lines)
    mended = Guard(trace, False).admit(lacking(trace, *deleted), trace)
    assert mended.calls == lacking(trace, *set(deleted) - set(back)).calls


def test_a_wait_comes_back_among_the_candidates_own_changes():
    parent = trace_of([WRITE, t.finish(), READ_ON_Q2])
    read = parent.calls[-1].with_args(size=4)
    candidate = lacking(parent, 1).with_changes({read.id: read})
    assert Guard(parent, False).admit(candidate, parent).calls == (*parent.calls[:-1], read)


@pytest.mark.parametrize("absent", [0, 2], ids=["the first command", "the second"])
def test_a_race_with_a_command_that_the_parent_lacks_is_refused(absent):
    original = trace_of([t.write(), t.finish(), READ_ON_Q2])
    assert Guard(original, False).admit(lacking(original, 1), lacking(original, absent)) is None


def test_a_flush_that_the_parent_lacks_too_is_refused():
    original = trace_of([WRITE, FLUSH, READ_AFTER_WRITE, t.finish("q2")])
    assert Guard(original, False).admit(lacking(original, 1), lacking(original, 1)) is None


def test_a_candidate_is_mended_in_several_ways_at_once():
    lines = [
        t.empty("c"),
        t.empty("d"),
        t.write("c"),
        WRITE,
        t.finish(),
        t.copy("c", "a", command_queue="q2"),
    ]
    mended = admitted([lines, t.finish("q2")], 2, 4, 6, waits=True)
    assert body(mended) == "c d WriteBuffer(q,a) Finish(q) CopyBuffer(q2,c,a) Finish(q2)"
    assert [creation["host_ptr"] for creation in named(mended, "CreateBuffer")[-2:]] == [Memory(1024), None]


def test_what_cannot_be_mended_gains_no_call():
    trace = trace_of([call("clRetainMemObject", memobj="a"), t.release("a"), t.write(), t.finish()])
    guard = Guard(trace, waits=True)
    assert guard.admit(lacking(trace, 0, 3), trace) is None
    assert guard.new_id() == trace.calls[-1].id + 1


def test_a_command_is_waited_for_only_if_the_failure_needs_it_to_run():
    lines = [t.empty("c"), t.write("c"), t.finish()]
    assert body(admitted(lines, 2)) == "c WriteBuffer(q,c)"
    assert body(admitted(lines, 2, waits=True)) == "c WriteBuffer(q,c) Finish(q)"
    assert named(admitted(lines, 2, waits=True), "CreateBuffer")[-1]["host_ptr"] is None
    assert body(admitted(lines[:2], waits=True)) == "c WriteBuffer(q,c) Finish(q)"


def test_an_excerpt_does_not_excuse_a_race():
    excerpt = replace(trace_of([WRITE, READ_ON_Q2]), unread=1)
    assert [finding.rule for finding in Guard(excerpt, False).new_findings(excerpt)] == ["unordered"]
    assert Guard(replace(excerpt, unread=0), False).new_findings(excerpt) == []


def test_narrowing_needs_no_check_of_the_whole():
    whole = trace_of([t.release("a"), t.read()])
    guard = Guard(whole, False)
    guard.narrow_to(lacking(whole, 0))
    assert guard.admit(whole, whole) is None


def test_malloc_checks_stay_once_they_are_needed():
    plain = trace_of([t.read()])
    checked, guard = plain.with_switch("malloc_checks"), Guard(plain, False)
    assert guard.admit(plain, checked) == plain
    guard.keeps_malloc_checks = True
    assert (guard.admit(plain, checked), guard.admit(checked, checked)) == (None, checked)


def test_new_ids_follow_the_originals():
    trace = trace_of([])
    guard, last = Guard(trace, False), trace.calls[-1].id
    assert [guard.new_id(), guard.new_id()] == [last + 1, last + 2]
    assert Guard(Trace(()), False).new_id() == 0


@pytest.mark.parametrize(
    ("lines", "queues", "expected"),
    [
        pytest.param([WRITE, call("host.exit")], [], "WriteBuffer(q,a) host.exit()", id="nothing to finish"),
        pytest.param([WRITE, call("host.exit")], ["q"], "WriteBuffer(q,a) Finish(q)", id="no exit before it"),
        pytest.param(
            [call("clReleaseCommandQueue", command_queue=queue) for queue in ("q", "q2", None)],
            ["q"],
            "ReleaseCommandQueue(q2) ReleaseCommandQueue() Finish(q)",
            id="its queue stays alive",
        ),
        pytest.param(
            [WRITE, READ_AFTER_WRITE],
            ["q2", "q"],
            "WriteBuffer(q,a) ReadBuffer(q2,a,e) Flush(q) Finish(q2) Finish(q)",
            id="a queue that another waits for is flushed",
        ),
        pytest.param(
            [WRITE, t.write("b", "q2")],
            ["q2", "q"],
            "WriteBuffer(q,a) WriteBuffer(q2,b) Finish(q2) Finish(q)",
            id="and no other",
        ),
    ],
)
def test_finishing(lines, queues, expected):
    trace = trace_of(lines)
    assert body(Guard(trace, True).finished(trace, queues)) == expected


def test_the_last_thread_of_the_application_finishes():
    trace = trace_of([t.write(signal="e", thread=3), t.on_event("e", "cb"), t.marker(thread=2)])
    assert Guard(trace, True).finished(trace, ["q"]).calls[-1].thread == 2
    trace = trace_of([WRITE, t.on_event("e", "cb"), t.marker(thread=2), t.marker(thread=5, callback="cb")])
    assert Guard(trace, True).finished(trace, ["q"]).calls[-1].thread == 2


def test_the_same_ending_is_the_same_call_unless_that_would_be_out_of_order():
    trace = trace_of([WRITE, t.write("b", "q2")])
    guard = Guard(trace, True)
    once = guard.finished(trace, ["q"])
    assert guard.finished(lacking(trace, 1), ["q"]).calls[-1] == once.calls[-1]
    assert is_well_formed(guard.finished(once, ["q"]))
    assert is_well_formed(guard.finished(trace, ["q2", "q"]))


@pytest.mark.parametrize(
    ("thread", "at_exit", "added"), [("driver", False, 1), ("driver", True, 0), ("caller", False, 0)]
)
def test_a_replay_waits_for_a_drivers_thread_that_died(thread, at_exit, added):
    passing = trace_of([WRITE])
    assert waiting_for_commands(passing, Guard(passing, True)) == passing
    trace = replace(passing, ending=Failure(FailureKind.SIGNAL, "SIGSEGV", thread=thread, at_exit=at_exit))
    assert body(waiting_for_commands(trace, Guard(trace, True))) == "WriteBuffer(q,a)" + " Finish(q)" * added


DATA = Memory(1024, ((0, b"data"),))


def test_initial_data_is_copied_and_the_flags_stay():
    creation = with_initial_data(last_call(t.empty("c", flags=READ_ONLY)), DATA)
    assert (creation["flags"], creation["host_ptr"]) == (CL.MEM_READ_ONLY | CL.MEM_COPY_HOST_PTR, DATA)


def test_memory_that_is_lent_keeps_its_name_size_and_place():
    lent = Memory(2048, ((0, b"old"),), name="block", page_offset=16)
    creation = last_call(t.buffer("c")).with_args(flags=CL.MEM_USE_HOST_PTR, host_ptr=lent)
    expected = creation.with_args(host_ptr=Memory(2048, DATA.pieces, (), "block", 16))
    assert with_initial_data(creation, DATA).args == expected.args
    assert with_initial_data(creation.with_args(host_ptr=Memory(2048, readable=8)), DATA) is None
    assert with_initial_data(creation.with_args(host_ptr=None), DATA) is None


@pytest.mark.parametrize(
    "line", [t.image("c"), t.empty(None, errcode="CL_INVALID_VALUE")], ids=["image", "failed"]
)
def test_what_takes_no_initial_data(line):
    assert with_initial_data(last_call(line), DATA) is None


def contents(trace):
    return {each.returned: each.get("host_ptr") for each in trace.calls[OPENING:] if each.returned}


def test_only_the_named_buffers_that_lack_content_get_zeros():
    trace = trace_of([t.empty("c", size=8), t.empty("d"), t.buffer("e")])
    trace = trace.with_changes({trace.calls[-1].id: trace.calls[-1].with_args(host_ptr=DATA)})
    assert contents(zero_filled(trace, {"c", "e"})) == {"c": Memory(8), "d": None, "e": DATA}


def test_filling():
    bare_image = t.image("i", 2, 2, flags=0, host_ptr=None)
    failed = t.empty(None, errcode="CL_INVALID_VALUE")
    trace = trace_of([t.empty("c", size=3, flags=READ_ONLY), bare_image, t.empty("z", size=0), failed])
    assert contents(filled(trace)) == {"c": Memory(3), "i": Memory(16), "z": None}
    assert contents(filled(trace, 7))["c"] == Memory(3, ((0, b"\7\7\7"),))
    assert filled(trace).calls[OPENING]["flags"] == CL.MEM_READ_ONLY | CL.MEM_COPY_HOST_PTR
    assert filled(trace).calls[-1] == trace.calls[-1]


@pytest.mark.parametrize(
    "line", [t.sub_buffer("s", 0, 8), t.image("i", over="a")], ids=["sub-buffer", "image"]
)
def test_what_has_content_or_shares_it_is_not_filled(line):
    trace = trace_of([line])
    assert filled(trace, 7) == trace


def test_a_guard_that_fills_does_so_for_every_candidate():
    trace = trace_of([t.empty("c")])
    assert contents(Guard(trace, False).admit(trace, trace)) == {"c": None}
    assert contents(Guard(trace, False, fills=True).admit(trace, trace)) == {"c": Memory(1024)}
