"""Lent memory, callbacks, threads, versions and lists. Each case is a trace and then its findings."""

import json

import pytest

from tests.check import traces as t
from tests.check.traces import call, summary

IN_CALLBACK = call("host.callback", callback="cb")
ON_EVENT = [t.marker(signal="e"), t.on_event("e", "cb"), call("clFlush")]
ON_DESTRUCTION = call("clSetMemObjectDestructorCallback", memobj="c", pfn_notify="cb")
ON_FREE = [call("clEnqueueSVMFree", svm_pointers=["s"], pfn_free_func="cb"), call("clFlush")]
GATED = [t.user_event("u"), t.write(wait=["u"], signal="e")]
PROFILED = [
    t.queue("p", "CL_QUEUE_PROFILING_ENABLE"),
    t.write(q="p", signal="e"),
    call("clFlush", command_queue="p"),
]
FREE_HOST = call("host.free", memory="h")
FREED_EARLY = "freed-host-memory h caution"
LOOP = {"loop": "loop1", "times": 9}


def over(name, pointer, size=8):
    return t.buffer(name, size, flags="CL_MEM_USE_HOST_PTR", host_ptr=pointer)


LENT = over("c", {"size": 1024, "name": "h"}, 1024)


def fill_svm(**values):
    return call("clEnqueueSVMMemFill", svm_ptr="s", pattern={"size": 4}, pattern_size=4, size=8, **values)


def times(**values):
    return call("clGetEventProfilingInfo", event="e", param_name="CL_PROFILING_COMMAND_END", **values)


def version(number):
    return json.dumps({"describe": "platform", "version": f"OpenCL {number} of some vendor"})


def new_queue(properties=None, **values):
    return call("clCreateCommandQueueWithProperties", "n", properties=properties, **values)


def discard(mem):
    return call(
        "clEnqueueMigrateMemObjects", mem_objects=[mem], flags="CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED"
    )


CASES = {
    "SVM freed under a buffer": ([t.svm("s"), over("c", "s"), t.free("s")], "freed-svm s undefined"),
    "SVM freed after its buffer": ([t.svm("s"), over("c", "s"), t.release("c"), t.free("s")],),
    "a buffer over a dead map": (
        [t.map_buffer("m"), over("c", "m"), t.unmap("m"), t.read("c", size=8)],
        "not-mapped m undefined",
    ),
    "a buffer over a map": ([t.map_buffer("m"), over("c", "m"), t.read("c", size=8), t.unmap("m")],),
    "freed, then used": ([LENT, FREE_HOST, t.read("c")], FREED_EARLY, "freed-host-memory c undefined"),
    "freed, then used through a sub-buffer": (
        [LENT, t.sub_buffer("s", 0, 8, "c"), FREE_HOST, t.read("s", size=8)],
        FREED_EARLY,
        "freed-host-memory c undefined",
    ),
    "freed under a command": ([LENT, t.write("c"), FREE_HOST], "freed-host-memory c undefined"),
    "freed after its last use": ([LENT, t.write("c"), t.finish(), FREE_HOST], FREED_EARLY),
    "freed after its buffer": ([LENT, t.write("c"), t.release("c"), t.finish(), FREE_HOST],),
    "freed under a transfer": ([t.write(), call("host.free_in_transfer")], "freed-host-memory q undefined"),
    "freed after a transfer": ([t.write(), t.finish(), call("host.free_in_transfer")],),
    "two buffers over one block": (
        [LENT, over("d", "h+128"), t.write("c"), t.read("d", size=8)],
        "overlapping-host-memory h undefined",
    ),
    "two that are only read": (
        [LENT, over("d", "h"), t.read("c"), t.read("d", size=8)],
        "overlapping-host-memory h caution",
    ),
    "one after the other": ([LENT, t.write("c"), t.release("c"), over("d", "h"), t.read("d", size=8)],),
    "two parts of one block": ([LENT, over("d", "h"), over("e", "h+128"), t.copy("d", "e", 8)],),
    "a sibling of a mapped sub-buffer": (
        [
            t.sub_buffer("s", 0, 128),
            t.sub_buffer("r", 128, 128),
            t.map_buffer("m", mem="s", size=8),
            t.write("r", size=8),
        ],
    ),
    "the parent of a mapped sub-buffer": (
        [t.sub_buffer("s", 0, 128), t.map_buffer("m", mem="s", size=8), t.write(offset=512, size=8)],
        "used-while-mapped a undefined",
    ),
    "SVM of another context": (
        [t.context("far"), t.svm("s", context="far"), fill_svm()],
        "mixed-contexts s undefined",
    ),
    "the same as host memory": ([t.context("far"), t.svm("s", context="far"), t.read(ptr="s", size=8)],),
    "discarded content": ([discard("a"), t.read()], "uninitialised a caution"),
    "discarded in part": ([t.sub_buffer("s", 128, 128), discard("s"), t.read(offset=256, size=768)],),
    "a free in its callback": ([t.svm("s"), fill_svm(), ON_FREE, t.free("s", callback="cb")],),
    "a free in its callback, used elsewhere": (
        [t.svm("s"), fill_svm(command_queue="q2"), ON_FREE, t.free("s", callback="cb")],
        "unordered s undefined",
    ),
    "a free in a destructor": (
        [
            t.svm("s"),
            over("c", "s"),
            ON_DESTRUCTION,
            t.write("c", size=8),
            t.release("c"),
            t.free("s", callback="cb"),
        ],
    ),
    "a destructor uses its object": (
        [
            LENT,
            ON_DESTRUCTION,
            t.release("c"),
            call("clGetMemObjectInfo", memobj="c", param_name="CL_MEM_SIZE", callback="cb"),
        ],
        "use-after-release c undefined",
    ),
    "clFinish in a free": (
        [t.svm("s"), ON_FREE, t.finish(callback="cb")],
        "blocking-in-callback cb undefined",
    ),
    "a build in a callback": (
        [t.source(), ON_EVENT, t.build(callback="cb")],
        "blocking-in-callback cb undefined",
    ),
    "a queue in a callback": ([ON_EVENT, t.queue("n", callback="cb")], "creation-in-callback cb undefined"),
    "a buffer in a callback": ([ON_EVENT, t.buffer("n", callback="cb")],),
    "clFinish in a build's callback": (
        [t.source(), t.build(pfn_notify="cb"), t.finish(callback="cb")],
        "blocking-in-callback cb caution",
    ),
    "a kernel before the build's callback": (
        [t.source(), t.build(pfn_notify="cb"), t.kernel()[2]],
        "still-building program caution",
    ),
    "a kernel after it": ([t.source(), t.build(pfn_notify="cb"), IN_CALLBACK, t.kernel()[2]],),
    "times that came": ([PROFILED, times(), t.read()],),
    "times that did not": ([PROFILED, times(errcode=-7), t.read()], "unordered a undefined"),
    "times without profiling": (
        [t.marker(signal="e"), times()],
        "not-profiled e CL_PROFILING_INFO_NOT_AVAILABLE",
    ),
    "released under a gate": ([GATED, t.release("a")], "released-too-early a undefined"),
    "an argument released under a gate": (
        [t.kernel(), t.argument("a"), t.user_event("u"), t.launch(wait=["u"]), t.release("a")],
        "released-too-early a undefined",
    ),
    "another object released under a gate": ([GATED, t.release("b")], "released-too-early b caution"),
    "an event released under a gate": ([GATED, call("clReleaseEvent", event="e")],),
    "released after the gate": ([GATED, t.set_status("u"), t.release("a")],),
    "set from two threads": (
        [t.kernel(), t.argument("a", overlaps=1), t.argument("b", thread=1)],
        "shared-kernel k undefined",
    ),
    "set from two threads in a loop": (
        [t.kernel(), t.argument("a", overlaps=1, **LOOP), t.argument("b", thread=1, **LOOP)],
        "shared-kernel k undefined",
    ),
    "set in turn": ([t.kernel(), t.argument("a", **LOOP), t.argument("b", thread=1, **LOOP)],),
    "set during a launch": (
        [t.kernel(), t.argument("a"), t.launch(overlaps=1), t.argument("b", thread=1)],
        "shared-kernel k caution",
    ),
    "launched from two threads": ([t.kernel(), t.argument("a"), t.launch(overlaps=1), t.launch(thread=1)],),
    "released during a call": ([t.read(overlaps=1), t.release("a", thread=1)], "released-in-use a undefined"),
    "each thread has a reference": (
        [call("clRetainMemObject", memobj="a"), t.read(overlaps=1), t.release("a", thread=1)],
    ),
    "a newer function that never returns": (
        [version("1.2"), new_queue(in_flight=True)],
        "missing-function clCreateCommandQueueWithProperties undefined",
    ),
    "a newer function that works": (
        [version("1.2"), new_queue()],
        "missing-function clCreateCommandQueueWithProperties caution",
    ),
    "a function of its version": ([version("2.0"), new_queue()],),
    "a removed function": (
        [version("3.0"), call("clSetCommandQueueProperty", in_flight=True)],
        "missing-function clSetCommandQueueProperty undefined",
    ),
    "the same in its time": ([version("1.0"), call("clSetCommandQueueProperty")],),
    "a list that runs on": (
        [new_queue(["CL_QUEUE_PROPERTIES", 0, 1 << 46, 7, 0])],
        "unterminated-list properties undefined",
    ),
    "a list with no property": ([new_queue([7, 7, 0])], "bad-list properties CL_INVALID_VALUE"),
    "a sampler that cannot repeat": (
        [call("clCreateSampler", "s", addressing_mode="CL_ADDRESS_REPEAT", filter_mode="CL_FILTER_NEAREST")],
        "image-access s caution",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_findings(name):
    lines, *expected = CASES[name]
    assert summary(lines) == expected
