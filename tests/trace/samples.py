"""A small clean trace, and the means to spoil and compare it."""

import json
from dataclasses import replace

from msgspec.structs import asdict
from msgspec.structs import replace as replace_fields

from clmin.files import write_files
from clmin.trace.reader import read_trace
from clmin.trace.values import Memory
from clmin.trace.writer import trace_files
from tests.support import ROOT

VERSION_1 = ROOT / "tests" / "formats" / "v1"
HEADER = {"clmin": 1}
CONTEXT = {
    "call": "clCreateContextFromType",
    "args": {"properties": None, "device_type": "CL_DEVICE_TYPE_ALL", "pfn_notify": None},
    "ret": "context1",
}


def buffer(**args):
    given = {"context": "context1", "flags": "CL_MEM_READ_WRITE", "size": 4, "host_ptr": None} | args
    return {"call": "clCreateBuffer", "args": given, "ret": "mem1"}


def source(text):
    args = {"context": "context1", "count": 1, "strings": [text]}
    return {"call": "clCreateProgramWithSource", "args": args, "ret": "program1"}


def include(path, cwd="/app", data=None):
    return {"call": "host.file", "args": {"path": path, "cwd": cwd, "data": data or {"text": "int x;"}}}


def as_file(*lines):
    """Lines that are already bytes stay as they are."""
    return b"".join(
        (line if isinstance(line, bytes) else json.dumps(line).encode()) + b"\n" for line in lines
    )


def read(directory, data):
    (directory / "trace.jsonl").write_bytes(data)
    return read_trace(directory / "trace.jsonl")


def rewritten(trace, directory):
    write_files(directory, trace_files(trace, "again.jsonl"))
    return read_trace(directory / "again.jsonl")


def _plain(value):
    if isinstance(value, Memory):
        return replace_fields(value, pieces=()), value.content().rstrip(b"\0")
    return tuple(map(_plain, value)) if isinstance(value, tuple) else value


def meaning(trace):
    """Everything but line numbers, and how data happens to be divided and stored."""
    calls = [
        asdict(call) | {"args": _plain(call.args), "line": 0, "until": max(call.id, call.until)}
        for call in trace.calls
    ]
    return calls, replace(trace, calls=())
