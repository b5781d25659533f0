"""The rules for unified shared memory, device addresses and command buffers."""

import pytest

from clmin.check.checker import check_trace
from clmin.plan.lower import lower
from clmin.trace.plain_enqueues import with_plain_enqueues
from tests.check import traces as t

SHARED = t.call("clSharedMemAllocINTEL", "usm", size=64, device=None)
ON_DEVICE = t.call("clDeviceMemAllocINTEL", "usm", size=64)
CLEAR = t.call("clEnqueueMemsetINTEL", dst_ptr="usm", size=64)
POINT = t.call("clSetKernelArgMemPointerINTEL", arg_value="usm+8")
FREE, WAIT_AND_FREE = (t.call(name, ptr="usm") for name in ("clMemFreeINTEL", "clMemBlockingFreeINTEL"))
HOST_WRITE = t.call("host.write", to="usm", data={"hex": "01"})
ADDRESS = t.call(
    "clGetMemObjectInfo",
    memobj="a",
    param_name="CL_MEM_DEVICE_ADDRESS_EXT",
    param_value_size=8,
    param_value=True,
    out={"param_value": ["address"]},
)
BY_ADDRESS = t.call("clSetKernelArgDevicePointerEXT", arg_value="address+8")
RELEASE = t.call("clReleaseMemObject", memobj="a")

BEGIN = t.call("clCreateCommandBufferKHR", "cb", queues=["q"])
UNORDERED = [
    t.queue("any", "CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE"),
    t.call("clCreateCommandBufferKHR", "cb", queues=["any"]),
]
END = t.call("clFinalizeCommandBufferKHR", command_buffer="cb")
RUN = t.call("clEnqueueCommandBufferKHR", command_buffer="cb")


def recorded(name, signal=None, **values):
    if signal:
        values |= {"sync_point": True, "out": {"sync_point": signal}}
    return t.call(f"clCommand{name}KHR", command_buffer="cb", command_queue=None, **values)


def fill(size=1024, **values):
    return recorded("FillBuffer", buffer="a", pattern={"size": 4}, pattern_size=4, size=size, **values)


LAUNCH = recorded("NDRangeKernel", work_dim=1, global_work_size=[1])
CASES = {
    "a free that waits": ([ON_DEVICE, CLEAR, WAIT_AND_FREE], []),
    "a free that does not": ([ON_DEVICE, CLEAR, FREE], ["unordered"]),
    "freed twice": ([SHARED, FREE, WAIT_AND_FREE], ["freed-svm"]),
    "freed inside": ([SHARED, t.call("clMemFreeINTEL", ptr="usm+8")], ["bad-free"]),
    "launched after the free": ([t.kernel(), SHARED, POINT, FREE, t.launch()], ["freed-svm"]),
    "filled past the end": ([SHARED, CLEAR.replace('"usm"', '"usm+1"')], ["short-host-memory"]),
    "migrated past the end": (
        [SHARED, t.call("clEnqueueMigrateMemINTEL", ptr="usm", size=65)],
        ["short-host-memory"],
    ),
    "the host writes shared memory": ([SHARED, HOST_WRITE], []),
    "the host writes device memory": ([ON_DEVICE, HOST_WRITE], ["host-access"]),
    "a device address": ([t.kernel(), ADDRESS, BY_ADDRESS, t.launch()], []),
    "of a released buffer": ([t.kernel(), ADDRESS, BY_ADDRESS, RELEASE, t.launch()], ["released-argument"]),
    "a buffer keeps its objects": ([BEGIN, fill(), END, RELEASE, RUN], []),
    "recorded out of bounds": ([BEGIN, fill(2048)], ["out-of-bounds"]),
    "not finalized": ([BEGIN, fill(), RUN], ["command-buffer-state"]),
    "recorded too late": ([BEGIN, END, fill()], ["command-buffer-state"]),
    "enqueued while running": ([BEGIN, fill(), END, RUN, RUN], ["command-buffer-pending"]),
    "enqueued after a wait": ([BEGIN, fill(), END, RUN, t.finish(), RUN], []),
    "no sync point": ([*UNORDERED, fill(), fill(), END, RUN], ["unordered"]),
    "a sync point": ([*UNORDERED, fill(signal="s"), fill(sync_point_wait_list=["s"]), END, RUN], []),
    "a barrier": ([*UNORDERED, fill(), recorded("BarrierWithWaitList"), fill(), END, RUN], []),
    "freed before the enqueue": ([t.kernel(), SHARED, POINT, BEGIN, LAUNCH, END, FREE, RUN], ["freed-svm"]),
}


@pytest.mark.parametrize(("lines", "rules"), CASES.values(), ids=CASES)
def test_rules(lines, rules):
    assert [f.rule for f in check_trace(t.trace_of(lines)) if f.rule != "unfinished"] == rules


def test_a_plain_launch_has_the_arguments_that_it_was_recorded_with():
    first, second = (t.call("clSetKernelArg", arg_size=8, arg_value=name) for name in "ab")
    trace = t.trace_of([t.kernel(), BEGIN, first, LAUNCH, second, END, t.launch(), RUN])
    calls = with_plain_enqueues(trace).calls[-4:]
    launch = "clEnqueueNDRangeKernel"
    assert [call.object("arg_value") or call.name for call in calls] == ["b", launch, "a", launch]


def test_a_function_is_looked_up_on_the_platform_of_its_objects():
    lines = [
        t.call("clGetPlatformIDs", num_entries=2, platforms=True, out={"platforms": [None, "second"]}),
        t.call("clGetDeviceIDs", platform="second", num_entries=1, devices=True, out={"devices": ["other"]}),
        t.call("clCreateContext", "elsewhere", devices=["other"]),
        t.call("clHostMemAllocINTEL", "usm", context="elsewhere", size=64),
    ]
    assert lower(t.trace_of(lines)).lanes[0].steps[-1].platform == "second"
