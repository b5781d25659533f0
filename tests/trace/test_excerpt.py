import gzip
import random

import pytest

from clmin.check.checker import check_trace
from clmin.errors import BadInput
from clmin.reduce.guard import Guard
from clmin.trace.source import TraceSource
from tests.check import traces as t
from tests.support import PROGRAMS, clmin, compile_c

IDLE = [t.call("clFlush")] * 20


def source_of(tmp_path, lines, newest=1):
    path = tmp_path / "trace.jsonl"
    path.write_text("\n".join(t.PRELUDE + t.flat(lines)) + "\n")
    return TraceSource(path, long_bytes=0, newest=newest)


def old_calls(tmp_path, old, last):
    """Those of `old` that are kept, by position."""
    first = len(t.PRELUDE) + 1
    part = source_of(tmp_path, [old, IDLE, last]).excerpt()
    return [call.line - first for call in part.calls if first <= call.line < first + len(t.flat(old))]


RETAIN = t.call("clRetainMemObject", memobj="a")
SVM_MAP = t.call("clEnqueueSVMMap", svm_ptr="s", blocking_map=1, flags="CL_MAP_WRITE", size=8)
SVM_UNMAP = t.call("clEnqueueSVMUnmap", svm_ptr="s")
CONTEXT_OF_Q = t.call(
    "clGetCommandQueueInfo", param_name="CL_QUEUE_CONTEXT", param_value=True, out={"param_value": ["context"]}
)


@pytest.mark.parametrize(
    ("old", "last", "kept"),
    [
        ([t.buffer("c"), t.write("c"), t.release("c")], t.read(), []),
        ([t.write(), t.write(), t.write("b")], t.read(), [1]),
        ([t.kernel(), t.argument("a"), t.argument("b"), t.launch()], t.launch(), [0, 1, 2, 4]),
        ([RETAIN, t.release("a"), RETAIN, RETAIN, t.release("a")], t.read(), [2]),
        ([t.release("a")], t.read(), [0]),
        (
            [t.user_event("e"), t.marker(wait=["e"], signal="f"), t.set_status("e")],
            t.wait_for("f"),
            [0, 1, 2],
        ),
        ([t.map_buffer("m", signal="e"), t.unmap("m")], t.wait_for("e"), [0, 1]),
        ([t.svm("s", 0), SVM_MAP, SVM_UNMAP, SVM_MAP], t.store("s"), [0, 3]),
        ([t.svm("s", 0), SVM_MAP, SVM_UNMAP], t.free("s"), [0]),
        ([t.finish("q2", thread=1, in_flight=True)], t.read(), [0]),
        ([CONTEXT_OF_Q, CONTEXT_OF_Q], t.buffer("c"), []),
        ([t.call("host.set", what="locale", name="", value="de_DE.UTF-8")], t.read(), [0]),
    ],
    ids=[
        *(
            "a dead buffer",
            "the latest write",
            "the latest argument",
            "retains",
            "a stale handle",
            "a user event",
        ),
        *("a closed map", "an open SVM map", "a closed SVM map", "in flight", "queries", "a setting"),
    ],
)
def test_what_is_kept_of_old_calls(old, last, kept, tmp_path):
    assert old_calls(tmp_path, old, last) == kept


def test_it_counts_what_it_leaves_out_and_reads_any_packing(tmp_path):
    source = source_of(tmp_path, [IDLE, t.read()])
    part = source.excerpt()
    assert part.unread > len(IDLE) and part.call_count + part.unread == source.whole.call_count
    packed = tmp_path / "packed"
    packed.write_bytes(
        gzip.compress((tmp_path / "trace.jsonl").read_text().replace("\n", "\r\n").encode("utf-16"))
    )
    assert [c.line for c in TraceSource(packed, 0, 1).excerpt().calls] == [c.line for c in part.calls]


@pytest.mark.parametrize("bad", ['{"call": "clFnish"}', '{"call": ', '{"seq": 99999, "ret": "CL_SUCCESS"}'])
def test_a_bad_old_line_is_named(bad, tmp_path):
    with pytest.raises(BadInput, match=f"trace.jsonl:{len(t.PRELUDE) + len(IDLE) + 1}: "):
        source_of(tmp_path, [IDLE, bad, IDLE]).excerpt()


@pytest.mark.parametrize("program", ["every_function", "extensions"])
def test_cutting_a_recording_anywhere_brings_in_no_fault_of_the_applications(program, tmp_path):
    path = tmp_path / "recorded.jsonl"
    arguments = {"every_function": [], "extensions": ["commands"]}[program]
    assert (
        clmin(
            "record", "-o", path, "--", compile_c(PROGRAMS / f"{program}.c", tmp_path), *arguments
        ).returncode
        == 0
    )
    lines, chance, shortened = path.read_text().splitlines(keepends=True), random.Random(1), 0
    for _ in range(60):
        path.write_text("".join(lines[: chance.randrange(10, len(lines))]))
        source = TraceSource(path, long_bytes=0, newest=chance.randrange(1, 12))
        part, whole = source.excerpt(), source.whole
        line_of = [{-1: 0} | {call.id: call.line for call in trace.calls} for trace in (part, whole)]
        allowed = {(rule, line_of[0][call_id]) for rule, call_id, _ in Guard(part, waits=False).known}
        assert allowed <= {(found.rule, line_of[1][found.call_id]) for found in check_trace(whole)}
        shortened += part.unread > 0
    assert shortened > 30
