"""Every release opens what version 1 wrote. The files in v1/ are never changed."""

import json
import re
import shutil

import pytest

from clmin.api.constants import CL, UNKNOWN_ERROR
from clmin.api.table import FUNCTIONS
from clmin.errors import BadInput
from clmin.output.work_directory import WorkDirectory
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Description, Loop, Thread
from clmin.trace.reader import read_trace
from clmin.trace.values import Memory, Ref, Wild
from tests.simulated.build import build_driver
from tests.support import ROOT, clmin
from tests.trace.samples import VERSION_1, meaning, read, rewritten

INTRODUCTION, REFERENCE = ROOT / "docs/trace-format.md", ROOT / "src/clmin/trace/README.md"


@pytest.fixture(scope="module")
def trace():
    return read_trace(VERSION_1 / "features.jsonl")


def named(trace, function):
    return [call for call in trace.calls if call.name == function]


def test_header_and_other_lines(trace):
    assert (trace.pointer_width, trace.command, len(trace.calls)) == (64, ("./app", "é x"), 44)
    assert trace.environment == {"OCL_ICD_VENDORS": "vendors"}
    assert [call.args for call in named(trace, "host.set")] == [
        (b"env", b"POCL_WORK_GROUP_METHOD", b"loops"),
        (b"limit", b"stack", b"8388608"),
        (b"ignore_signal", b"SIGPIPE", b""),
        (b"locale", b"", b"C.UTF-8"),
        (b"fp_traps", b"", b"invalid,overflow"),
        (b"guard_pages", b"", b""),
    ]
    assert trace.descriptions["device1"] == Description(
        "cpu", "OpenCL 3.0", "3.1", "platform1", 2, 1024, 4096
    )
    assert (trace.threads, trace.lossy) == ({1: Thread(262144)}, ("clCreateFromGLBuffer: not recorded",))
    place = ("clReleaseMemObject", "caller", "SEGV_MAPERR", "null", "libdriver.so", 4660)
    assert trace.ending == Failure(FailureKind.SIGNAL, "SIGSEGV", 139, *place, "last words", True, False)


def test_values(trace):
    blobs, runs, short, wild, null = named(trace, "clCreateBuffer")
    assert blobs["flags"] == CL.MEM_READ_WRITE | CL.MEM_COPY_HOST_PTR
    assert blobs["host_ptr"].content() == bytes(65536) + b"the last chunk may be short\n"
    assert runs["host_ptr"] == Memory(64, ((4, b"\1"), (32, b"\2\3")), name="host1", page_offset=128)
    assert short["host_ptr"] == Memory(4096, ((0, b"short"),), readable=16)
    assert (wild["context"], wild.status) == (Wild(16), -34)
    assert (null["context"], null["size"], null.status) == (None, 16, UNKNOWN_ERROR)
    assert named(trace, "clCreateContext")[0]["properties"] == (CL.CONTEXT_PLATFORM, Ref("platform1"), 0)
    assert named(trace, "clCreateSubBuffer")[0]["buffer_create_info"] == (128, 64)
    assert named(trace, "clCreateProgramWithSource")[0]["strings"][1] == b"// caf\xe9\n"
    stored = Memory(16, ((0, bytes(8) + b"\7"),), ((0, Ref("svm1", 32)),))
    assert named(trace, "host.write")[0].args == (Ref("svm1", 8), stored)
    assert [trace.kinds()[name] for name in ("sizes1", "binary1", "map1")] == ["sizes", "binary", "map"]


def test_order_and_results(trace):
    assert named(trace, "clGetDeviceIDs")[0].outs == ("device1", None)
    (build,), (inner,) = named(trace, "clBuildProgram"), named(trace, "clRetainProgram")
    assert (build.until, build.status, inner.callback) == (inner.id, 0, "callback1")
    assert [call.loop for call in trace.calls if call.loop] == [Loop("loop1", 3)] * 2
    (flush,) = named(trace, "clFlush")
    assert (flush.thread, flush.until) == (1, flush.id + 1)
    assert [call.pause for call in trace.calls if call.pause] == [25]
    assert [call.answer for call in trace.calls if call.answer is not None] == [0, "0123456789abcdef"]
    assert [call.object("memobj") for call in trace.calls if call.in_flight] == ["mem4", "mem1"]
    assert len({call.name for call in trace.calls if not call.is_opencl}) == 10


def test_recording():
    trace = read_trace(VERSION_1 / "recorded.jsonl")
    assert (trace.call_count, trace.ending) == (302, Failure(FailureKind.PASS))
    assert all(call.status is not None for call in trace.calls)


@pytest.mark.parametrize("name", ["features.jsonl", "recorded.jsonl"])
def test_rewriting_loses_nothing(name, tmp_path):
    trace = read_trace(VERSION_1 / name)
    assert meaning(rewritten(trace, tmp_path)) == meaning(trace)


@pytest.fixture
def interrupted(tmp_path):
    shutil.copytree(VERSION_1 / "interrupted", tmp_path, dirs_exist_ok=True)
    (tmp_path / "checkpoint").rename(tmp_path / "repro.work")
    return tmp_path


def test_checkpoint_resumes(interrupted):
    saved = json.loads((interrupted / "repro.work" / "checkpoint.json").read_text())
    options = ("--icd", build_driver("poison", interrupted).icd, "--no-other-drivers", "--json", "-v")
    done = clmin("shrink", "trace.jsonl", "--resume", *options, cwd=interrupted)
    assert done.returncode == 0 and "resuming calls=8" in done.stderr, done.stderr
    result = json.loads(done.stdout)
    assert (
        result["calls_before"] == 32 and result["calls_after"] <= 8 and result["replays"] > saved["replays"]
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"clmin_checkpoint": 2, "input": []}', "written by a newer clmin"),
        ('{"clmin_checkpoint": 1, "input": "other"}', "belongs to another trace or goal"),
        ('{"clmin_ch', "leave out --resume"),
    ],
)
def test_checkpoint_that_cannot_be_used(text, cause, interrupted):
    (interrupted / "repro.work" / "checkpoint.json").write_text(text)
    with WorkDirectory(interrupted / "repro") as work, pytest.raises(BadInput, match=cause):
        work.load("mine")


def test_reference_is_true_and_complete(tmp_path):
    text, example = REFERENCE.read_text(), re.search(r"(?s)```json\n(.*?)```", INTRODUCTION.read_text())[1]
    assert read(tmp_path, example.encode()).call_count == 3
    keys = {
        key for line in (VERSION_1 / "features.jsonl").read_text().splitlines() for key in json.loads(line)
    }
    words = {*keys, *Failure.__struct_fields__, *(name for name in FUNCTIONS if name.startswith("host."))}
    assert {word for word in words if f"`{word}`" not in text} == set()
