"""Handles, reference counts and loops. Each case is a trace and then its findings."""

import pytest

from tests.check import traces as t
from tests.check.traces import WILD, call, summary

RETAIN = call("clRetainMemObject", memobj="a")
LOOP = {"loop": "loop1", "times": 5}
QUERY = {"param_name": "CL_QUEUE_CONTEXT", "param_value_size": 8, "param_value": True}

CASES = {
    "use after release": ([t.release("a"), t.read()], "use-after-release a undefined"),
    "use after retain and release": ([RETAIN, t.release("a"), t.read()],),
    "release that failed": ([t.release("a", errcode="CL_OUT_OF_RESOURCES"), t.read()],),
    "two releases": ([t.release("a"), t.release("a")], "over-release a undefined"),
    "retain after the last release": ([t.release("a"), RETAIN], "use-after-release a undefined"),
    "root device": ([call("clReleaseDevice"), call("clReleaseDevice"), t.context("second")],),
    "context held by its queues": (
        [call("clReleaseContext"), t.buffer("c")],
        "implicitly-alive context caution",
    ),
    "context from a query, retained": (
        [
            call("clReleaseContext"),
            call("clGetCommandQueueInfo", out={"param_value": "context"}, **QUERY),
            call("clRetainContext"),
            t.buffer("c"),
            call("clReleaseContext"),
        ],
        "implicitly-alive context caution",
    ),
    "parent held by a sub-buffer": (
        [t.sub_buffer("s", 0, 128), t.release("a"), t.read()],
        "implicitly-alive a caution",
    ),
    "parent freed with its sub-buffer": (
        [t.sub_buffer("s", 0, 128), t.release("a"), t.release("s"), t.read()],
        "use-after-release a undefined",
    ),
    "release in the event's own callback": (
        [
            t.user_event("u"),
            t.on_event("u", "cb"),
            t.set_status("u"),
            call("clReleaseEvent", event="u", callback="cb"),
        ],
    ),
    "null handle": ([t.finish(None)], "null-handle command_queue CL_INVALID_COMMAND_QUEUE"),
    "null handle, refused": (
        [t.finish(None, errcode="CL_INVALID_COMMAND_QUEUE")],
        "null-handle command_queue CL_INVALID_COMMAND_QUEUE",
    ),
    "null where it is allowed": (
        [t.kernel(), call("clGetKernelWorkGroupInfo", device=None, param_name="CL_KERNEL_WORK_GROUP_SIZE")],
    ),
    "wild handle": ([t.finish(WILD)], "wild-handle command_queue undefined"),
    "wild handle in a lossy trace": (
        ['{"lossy": "GL"}', t.finish(WILD)],
        "wild-handle command_queue caution",
    ),
    "wild pointer": ([t.read(ptr=WILD)], "wild-pointer ptr undefined"),
    "buffer for a queue": ([t.finish("a")], "wrong-kind a undefined"),
    "image for a buffer": ([t.image("i"), t.read("i")], "wrong-kind i CL_INVALID_MEM_OBJECT"),
    "two contexts": (
        [t.context("second"), t.buffer("c", context="second"), t.read("c")],
        "mixed-contexts c CL_INVALID_CONTEXT",
    ),
    "device of no such context": ([t.queue("q3", device="other")], "foreign-device other CL_INVALID_DEVICE"),
    "count without a wait list": (
        [t.marker(num_events_in_wait_list=1)],
        "bad-list event_wait_list CL_INVALID_EVENT_WAIT_LIST",
    ),
    "wait list without a count": (
        [t.marker(event_wait_list=[])],
        "bad-list event_wait_list CL_INVALID_EVENT_WAIT_LIST",
    ),
    "null in a wait list": (
        [t.marker(wait=[None])],
        "null-handle event_wait_list CL_INVALID_EVENT_WAIT_LIST",
    ),
    "waiting for no events": ([call("clWaitForEvents")], "bad-list event_list CL_INVALID_VALUE"),
    "release in a loop": ([t.release("a", **LOOP)], "over-release a undefined"),
    "release in a late round": ([RETAIN, RETAIN, t.release("a", **LOOP)], "over-release a undefined"),
    "as many releases as references": ([[RETAIN] * 4, t.release("a", **LOOP)],),
    "retains in one loop, releases in the next": (
        [call("clRetainMemObject", memobj="a", **LOOP), t.release("a", loop="loop2", times=5), t.read()],
    ),
    "buffers leak": ([t.buffer("c", **LOOP)], "leak-in-loop c caution"),
    "buffers are released": ([t.buffer("c", **LOOP), t.release("c", **LOOP)],),
    "SVM leaks": ([t.svm("s", **LOOP)], "leak-in-loop s caution"),
    "SVM is freed": ([t.svm("s", **LOOP), t.free("s", **LOOP)],),
    "maps leak": ([t.map_buffer("m", "CL_MAP_READ", **LOOP)], "leak-in-loop m caution"),
    "maps are undone": ([t.map_buffer("m", **LOOP), t.unmap("m", **LOOP)],),
    "use during exit": ([call("host.exit"), t.finish(), t.finish()], "use-during-exit  caution"),
    "nothing after exit": ([t.finish(), call("host.exit"), call("host.teardown")],),
}


@pytest.mark.parametrize("name", CASES)
def test_findings(name):
    lines, *expected = CASES[name]
    assert summary(lines) == expected
