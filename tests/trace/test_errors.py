"""What is wrong with a trace is named, with its line."""

import gzip
import os
import tracemalloc

import pytest
import zstandard

from clmin.errors import BadInput
from clmin.trace import limits
from clmin.trace.blobs import content_hash
from clmin.trace.reader import read_trace
from tests.support import clmin
from tests.trace.samples import CONTEXT, HEADER, as_file, buffer, include, read

BLOB = content_hash(b"data")
RETAIN = {"call": "clRetainContext", "args": {"context": "context1"}}
WAIT = {"call": "clWaitForEvents", "args": {"num_events": 2, "event_list": [None]}}

WRONG_LINES = [
    ({"call": "clCreateBufer"}, "unknown function 'clCreateBufer' (did you mean clCreateBuffer?)"),
    ({"call": "clRetainContext"}, "clRetainContext: argument context is missing"),
    (RETAIN | {"args": {"contxt": None}}, "argument context is missing (is 'contxt' meant to be it?)"),
    (buffer(sizes=1), "unknown argument 'sizes' (did you mean size?)"),
    (buffer(size=[4]), "argument size: expected a number or a constant, got [4]"),
    (buffer(size=-1), "argument size: -1 does not fit in a size_t"),
    (buffer(context=7), "argument context: expected the name of an object"),
    (buffer(flags="CL_MEM_READ_WRIT"), "(did you mean CL_MEM_READ_WRITE?)"),
    (buffer(context="context2"), "clCreateBuffer uses context2, which no earlier call created"),
    (buffer() | {"ret": "context1"}, "context1 names a mem here, and a context earlier"),
    (buffer() | {"thread": "main"}, "Expected `int`, got `str` - at `$.thread`"),
    (buffer() | {"callback": "callback1"}, "inside callback1, which no earlier call registered"),
    (buffer() | {"loop": "loop1"}, 'must say how many "times" it runs'),
    (buffer() | {"out": {"size": "mem2"}}, "returns no object through size"),
    (buffer(host_ptr={"hex": "0g"}), "expected pairs of hex digits"),
    (buffer(host_ptr={"size": 1, "hex": "0102"}), "the data does not fit in 1 bytes"),
    (buffer(host_ptr={"hex": "01", "text": "a"}), "given both as hex and as text"),
    (buffer(host_ptr={"bytes": {"1": "01", "0": "0102"}}), "the bytes at 0 overlap those at 1"),
    (buffer(host_ptr={"size": 4, "pointers": {"0": "context1"}}), "does not fit in 4 bytes"),
    (buffer(host_ptr={"blobs": [BLOB]}), f"blob trace.jsonl.blobs/{BLOB} is missing"),
    (buffer(host_ptr={"blobs": ["../trace.jsonl"]}), "is not a blob name"),
    (WAIT, "argument event_list has 1 items, but num_events is 2"),
    (
        {"call": "host.write", "args": {"to": "context1", "data": {"hex": "01"}}},
        "cannot be context1, a context",
    ),
    (include("a.h"), "path and cwd must be absolute"),
    ({"seq": 5, "ret": 0}, "a result for seq 5, but no such call is waiting for one"),
    (HEADER, "a second header"),
    ({}, 'expected one of the keys "call"'),
    (b'{"call": "clFinish",}', "JSON is malformed: trailing comma"),
    (b'{"call": "clFin', "truncated"),
]
PAST_LIMITS = [
    (buffer(host_ptr={"size": limits.HOST_BYTES + 1}), "the size of host memory is"),
    (buffer(host_ptr={"bytes": {str(1 << 60): "01"}}), "an offset is"),
    (buffer() | {"thread": limits.THREADS + 1}, "the thread is 1025; the limit is 1024"),
    (buffer() | {"loop": "loop1", "times": limits.LOOP_TIMES + 1}, "times is"),
    ({"thread": 1, "stack": limits.STACK_BYTES + 1}, "the stack size is"),
    ({"call": "host.sleep", "args": {"milliseconds": 60_001}}, "milliseconds is"),
    (include("/a.h", data={"size": 1 << 35, "bytes": {str(1 << 34): "01"}}), "the size of the file is"),
    (include("/" + "a" * 256), "the length of a name in path is 256"),
    (include("/a" * 1025), "the length of path is 2050"),
    (b'{"call": "clFinish", "args": ' + b"[" * 100_000, "nested too deeply"),
]
LONG = as_file(HEADER, CONTEXT, *[RETAIN] * 100)
WRONG_FILES = [
    (b"", ": the file is empty"),
    (b"int main() {}\n", ":1: not a clmin trace"),
    (b"\x7fELF\x02\x01\x01\0\0\0\xff", ":1: not a clmin trace"),
    (b"[" * 100_000, ":1: not a clmin trace"),
    (as_file(CONTEXT), ":1: not a clmin trace"),
    (b'{"clmin": 1,}\n', ":1: the header must be one JSON object, alone on its line"),
    (as_file({"clmin": 2, "command": 1}), ":1: format version 2 is newer than this clmin reads (1)"),
    (as_file({"clmin": "1"}), ":1: expected a format version"),
    (as_file(HEADER | {"pointer_width": 16}), ":1: expected a pointer_width of 32 or 64"),
    (as_file(HEADER) + b'{"call": "host.exit",}', ":2: JSON is malformed"),
    (gzip.compress(LONG, mtime=0)[:-20], ": the compressed data is damaged"),
    (zstandard.compress(LONG)[:-5], ": the compressed data is damaged"),
]


def message(directory, data):
    with pytest.raises(BadInput) as raised:
        read(directory, data)
    return str(raised.value).removeprefix(str(directory / "trace.jsonl"))


@pytest.mark.parametrize(("line", "cause"), WRONG_LINES + PAST_LIMITS, ids=lambda value: str(value)[:30])
def test_wrong_line(line, cause, tmp_path):
    said = message(tmp_path, as_file(HEADER, CONTEXT, b"", line, RETAIN))
    assert said.startswith(":4: ") and cause in said


@pytest.mark.parametrize(("data", "start"), WRONG_FILES, ids=lambda value: str(value)[:30])
def test_wrong_file(data, start, tmp_path):
    assert message(tmp_path, data).startswith(start)


@pytest.mark.parametrize(("name", "cause"), [("absent", "No such file"), (".", "Is a directory")])
def test_no_file(name, cause, tmp_path):
    with pytest.raises(BadInput, match=cause):
        read_trace(tmp_path / name)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.write_bytes(b"dada"), "is corrupt"),
        (os.mkfifo, "is missing"),
        (os.mkdir, "is missing"),
    ],
)
def test_bad_blob(make, cause, tmp_path):
    (tmp_path / "trace.jsonl.blobs").mkdir()
    make(tmp_path / "trace.jsonl.blobs" / BLOB)
    assert cause in message(tmp_path, as_file(HEADER, CONTEXT, buffer(host_ptr={"blobs": [BLOB]})))


@pytest.mark.parametrize(
    ("limit", "cause"),
    [("CALLS", "limit of 3 calls"), ("LINES", "limit of 3 lines"), ("FILE_BYTES", "larger than the limit")],
)
def test_counts(limit, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, limit, 3)
    assert cause in message(tmp_path, LONG)


def test_long_list(tmp_path):
    line = WAIT | {"args": {"num_events": 1, "event_list": [None] * (limits.ARRAY_ITEMS + 1)}}
    assert "the number of items is" in message(tmp_path, as_file(HEADER, line))


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_endless_line_is_refused_before_it_is_held(compress, tmp_path):
    four_gibibytes = compress(as_file(HEADER)) + compress(b"x" * (4 << 20)) * 1024
    tracemalloc.start()
    try:
        assert message(tmp_path, four_gibibytes) == ":2: the line is longer than the limit of 64 MiB"
        assert tracemalloc.get_traced_memory()[1] < 3 * limits.LINE_BYTES
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("command", ["check", "shrink"])
def test_command_exits_2_with_one_line(command, tmp_path):
    (tmp_path / "t.jsonl").write_bytes(as_file(HEADER, {"call": "clFnish"}))
    done = clmin(command, "t.jsonl", cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr == "clmin: t.jsonl:2: unknown function 'clFnish' (did you mean clFinish?)\n"
    assert os.listdir(tmp_path) == ["t.jsonl"]
