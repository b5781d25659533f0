"""The C parts, built against musl, record and replay a program that is too."""

import os
import shutil
import subprocess

import pytest

from clmin.native.build import build
from clmin.plan.lower import lower
from clmin.replay.encoding import Encoder, Mode
from clmin.trace.reader import read_trace
from tests.record.recordings import SOURCES, functions

CALLS = ["clGetPlatformIDs", "clGetDeviceIDs", "clCreateContext"]
PROGRESS_FD, PLAN_FD, PROGRESS_BYTES = 100, 101, 1 << 16


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="needs musl-tools")
def test_record_and_replay(tmp_path):
    def run(*command, **variables):
        subprocess.run(command, cwd=tmp_path, env=os.environ | variables, check=True, timeout=120)

    parts, vendor = build(tmp_path / "native", "musl-gcc", ["-Werror"]), str(tmp_path / "vendor.so")
    run("musl-gcc", SOURCES / "vendor.c", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-o", vendor)
    run("musl-gcc", SOURCES / "lookup.c", "-idirafter", "/usr/include", "-o", "lookup")
    run("./lookup", "opened", vendor, LD_PRELOAD=str(parts.recorder), CLMIN_TRACE="trace.jsonl")
    trace = read_trace(tmp_path / "trace.jsonl")
    assert functions(trace) == CALLS

    (tmp_path / "plan").write_bytes(Encoder().encode(lower(trace), Mode.REAL_EXIT)[0])
    (tmp_path / "progress").write_bytes(bytes(PROGRESS_BYTES))
    replay = f"LD_PRELOAD={parts.recorder} {parts.executor} run {PROGRESS_FD}<>progress {PLAN_FD}<plan"
    run("bash", "-c", replay, CLMIN_LIBRARY=vendor, CLMIN_TRACE="again.jsonl")
    assert functions(read_trace(tmp_path / "again.jsonl"))[-2:] == CALLS[-2:]
