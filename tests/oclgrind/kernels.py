"""Traces that a real driver and Oclgrind can run."""

import tempfile
from pathlib import Path

from clmin.trace.reader import read_trace
from tests.check import traces as t

OPENING = [
    '{"clmin": 1}',
    t.call("clGetPlatformIDs", num_entries=1, platforms=True, out={"platforms": ["platform"]}),
    t.call(
        "clGetDeviceIDs",
        platform="platform",
        device_type="CL_DEVICE_TYPE_ALL",
        num_entries=1,
        devices=True,
        out={"devices": ["device"]},
    ),
    '{"describe": "device", "max_work_group_size": 256}',
    t.context("context"),
    t.queue("q"),
]


def runnable(*lines):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "trace.jsonl")
        path.write_text("\n".join(OPENING + t.flat(lines)) + "\n")
        return read_trace(path)


def launch(whole=(4,), group=(4,), **values):
    return t.launch(whole=whole, group=group, work_dim=len(whole), **values)


def running(body, *ending, buffer=None, pointer="int", options="", **how):
    """One launch, with `p` pointing to 64 zero bytes."""
    source = f"kernel void f(global {pointer} *p) {{\n    int i = get_global_id(0);\n    {body}\n}}"
    made = buffer or t.buffer("a", 64)
    return runnable(t.kernel(source, options=options), made, t.argument("a"), launch(**how), ending)
