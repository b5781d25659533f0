"""Short ways to write the JSON Lines of a trace."""

import json
import tempfile
from pathlib import Path

from clmin.api.model import Kind
from clmin.api.table import FUNCTIONS
from clmin.check.checker import check_trace
from clmin.check.finding import Severity
from clmin.trace.reader import read_trace

WILD = {"invalid": 4096}
_LINE_KEYS = ("errcode", "answer", "thread", "callback", "overlaps", "loop", "times", "in_flight", "out")
_USUAL = {"context": "context", "command_queue": "q", "device": "device", "program": "program", "kernel": "k"}


def call(function, ret=None, /, *, wait=(), signal=None, **values):
    """One line. Arguments that are not given are the usual objects, 0 or null."""
    entry = FUNCTIONS[function]
    line = {"call": function, **{key: values.pop(key) for key in _LINE_KEYS if key in values}}
    args = {p.name: _USUAL.get(p.name, 0 if p.kind is Kind.NUMBER else None) for p in entry.params} | values
    if wait:
        args["event_wait_list"] = list(wait)
    for param in entry.params:
        if isinstance(args[param.name], list) and isinstance(param.count, str) and param.count not in values:
            args[param.count] = len(args[param.name])
    if signal:
        args["event"], line["out"] = True, {"event": signal}
    if not line.get("in_flight"):
        line["ret"] = ret or (None if entry.creates else "CL_SUCCESS")
    return json.dumps(line | {"args": args})


def context(name):
    return call("clCreateContext", name, devices=["device"])


def queue(name, properties=0, **values):
    return call("clCreateCommandQueue", name, properties=properties, **values)


def buffer(name, size=1024, **values):
    filled = {"flags": "CL_MEM_COPY_HOST_PTR", "host_ptr": {"size": size}}
    return call("clCreateBuffer", name, size=size, **filled | values)


def empty(name, **values):
    return buffer(name, **{"flags": 0, "host_ptr": None} | values)


def sub_buffer(name, origin, size, parent="a", **values):
    region = {"origin": origin, "size": size}
    kind = "CL_BUFFER_CREATE_TYPE_REGION"
    return call(
        "clCreateSubBuffer", name, buffer=parent, buffer_create_type=kind, buffer_create_info=region, **values
    )


def image(name, width=8, height=8, order="CL_RGBA", over=None, **values):
    numbers = "image_depth image_array_size image_row_pitch image_slice_pitch num_mip_levels num_samples"
    description = dict.fromkeys(numbers.split(), 0) | {"image_type": "CL_MEM_OBJECT_IMAGE2D", "buffer": over}
    description |= {"image_width": width, "image_height": height}
    image_format = {"image_channel_order": order, "image_channel_data_type": "CL_UNORM_INT8"}
    filled = {} if over else {"flags": "CL_MEM_COPY_HOST_PTR", "host_ptr": {"size": 4 * width * height}}
    return call("clCreateImage", name, image_format=image_format, image_desc=description, **filled | values)


def write(mem="a", q="q", offset=0, size=1024, blocking=0, **values):
    values = {"ptr": {"size": size}, "offset": offset, "size": size} | values
    return call("clEnqueueWriteBuffer", command_queue=q, buffer=mem, blocking_write=blocking, **values)


def read(mem="a", q="q", offset=0, size=1024, blocking=1, **values):
    values = {"ptr": {"size": size}, "offset": offset, "size": size} | values
    return call("clEnqueueReadBuffer", command_queue=q, buffer=mem, blocking_read=blocking, **values)


def copy(source, target, size=256, **values):
    return call("clEnqueueCopyBuffer", src_buffer=source, dst_buffer=target, size=size, **values)


def map_buffer(name, flags="CL_MAP_WRITE", mem="a", blocking=1, size=1024, **values):
    return call(
        "clEnqueueMapBuffer", name, buffer=mem, blocking_map=blocking, map_flags=flags, size=size, **values
    )


def unmap(pointer, mem="a", **values):
    return call("clEnqueueUnmapMemObject", memobj=mem, mapped_ptr=pointer, **values)


def store(to, size=8, **data):
    return call("host.write", to=to, data={"size": size, **data})


def svm(name, flags="CL_MEM_SVM_FINE_GRAIN_BUFFER", **values):
    return call("clSVMAlloc", name, flags=flags, size=8, **values)


def free(pointer, **values):
    return call("clSVMFree", svm_pointer=pointer, **values)


def release(mem, **values):
    return call("clReleaseMemObject", memobj=mem, **values)


def finish(q="q", **values):
    return call("clFinish", command_queue=q, **values)


def marker(q="q", **values):
    return call("clEnqueueMarkerWithWaitList", command_queue=q, **values)


def wait_for(*events, **values):
    return call("clWaitForEvents", event_list=list(events), **values)


def user_event(name, **values):
    return call("clCreateUserEvent", name, **values)


def set_status(event, status=0, **values):
    return call("clSetUserEventStatus", event=event, execution_status=status, **values)


def on_event(event, name, when="CL_COMPLETE"):
    return call("clSetEventCallback", event=event, command_exec_callback_type=when, pfn_notify=name)


def poll(event, answer):
    query = {"param_name": "CL_EVENT_COMMAND_EXECUTION_STATUS", "param_value_size": 4, "param_value": True}
    return call("clGetEventInfo", event=event, answer=answer, **query)


def source(text="kernel void f(global int *p) { p[0] += 1; }", name="program"):
    return call("clCreateProgramWithSource", name, strings=[text])


def build(options="", **values):
    return call("clBuildProgram", options=options, **values)


def kernel(*text, options=""):
    return [source(*text), build(options), call("clCreateKernel", "k", kernel_name="f")]


def argument(value, index=0, size=8, **values):
    return call("clSetKernelArg", arg_index=index, arg_size=size, arg_value=value, **values)


def launch(q="q", whole=(8,), group=None, **values):
    sizes = {"global_work_size": list(whole), "local_work_size": group and list(group)}
    return call("clEnqueueNDRangeKernel", command_queue=q, **sizes, **values)


PRELUDE = [
    '{"clmin": 1}',
    call("clGetPlatformIDs", num_entries=1, platforms=True, out={"platforms": ["platform"]}),
    call(
        "clGetDeviceIDs",
        platform="platform",
        device_type="CL_DEVICE_TYPE_ALL",
        num_entries=2,
        devices=True,
        out={"devices": ["device", "other"]},
    ),
    '{"describe": "device", "base_align": 1024, "max_work_group_size": 256}',
    context("context"),
    queue("q"),
    queue("q2"),
    queue("ooo", "CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE"),
    buffer("a"),
    buffer("b"),
]


def flat(lines):
    return [line for item in lines for line in ([item] if isinstance(item, str) else flat(item))]


def trace_of(lines):
    """The lines, after a prelude that makes three queues and the filled buffers a and b."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "trace.jsonl")
        path.write_text("\n".join(PRELUDE + flat(lines)) + "\n")
        return read_trace(path)


def summary(lines):
    """Each finding as "rule object" and then the error code, "undefined" or "caution"; "unfinished" aside."""
    return [
        f"{f.rule} {f.object} {f.expected if f.severity is Severity.ERROR_CODE else f.severity.value}"
        for f in check_trace(trace_of(lines))
        if f.rule != "unfinished"
    ]
