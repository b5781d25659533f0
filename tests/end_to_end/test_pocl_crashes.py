"""Real failures of PoCL, from `clmin run` to two verified repros."""

import math
import os
import shutil
import signal
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from clmin.kernel.parse.tokens import count_tokens
from clmin.trace.model import source_text
from clmin.trace.reader import read_trace
from tests.programs import long_kernel
from tests.programs.workload import bury
from tests.support import PROGRAMS, compile_c, shrink_command

RUSTICL = Path("/etc/OpenCL/vendors/rusticl.icd")
MESA_ON_CPU = {"RUSTICL_ENABLE": "llvmpipe", "LP_CL": "1"}
ANY_POCL = math.inf


class Case(NamedTuple):
    name: str
    most_calls: int
    signal: str
    call: str | None  # None: on a driver's thread
    faults: tuple[str, ...]
    buried: bool = False
    until: float = ANY_POCL  # the last version on which it is known to fail so


def case(*fields, slow=False, **named):
    return pytest.param(Case(*fields, **named), id=fields[0], marks=[pytest.mark.slow] * slow)


DRIVER, APPLICATION, UNKNOWN = ("driver",), ("application",), ("unknown",)
CASES = [
    case("subbuffer_copy_rect", 8, "SIGSEGV", "clEnqueueCopyBufferRect", DRIVER, buried=True, until=6.0),
    case("build_option_dangling", 5, "SIGSEGV", "clBuildProgram", DRIVER, buried=True, slow=True),
    case("binary_rebuild", 10, "SIGABRT", "clBuildProgram", DRIVER, until=3.1, slow=True),
    case("compiler_fatal_error", 5, "SIGABRT", "clBuildProgram", DRIVER),
    case("use_after_release", 11, "SIGABRT", "clEnqueueNDRangeKernel", APPLICATION),
    case("callback_releases_event", 7, "SIGABRT", "clSetUserEventStatus", DRIVER, until=6.0, slow=True),
    case("short_host_buffer", 6, "SIGSEGV", None, APPLICATION),
    case("small_stack_build", 5, "SIGSEGV", "clBuildProgram", UNKNOWN),
    case("goto_barrier_compile", 11, "SIGABRT", None, UNKNOWN, buried=True, until=3.1, slow=True),
    case("build_at_exit", 7, "SIGSEGV", "clBuildProgram", UNKNOWN, until=3.1, slow=True),
    case("mapped_index_oob", 15, "SIGSEGV", None, APPLICATION, slow=True),
    case("private_array_stack", 12, "SIGSEGV", None, DRIVER + UNKNOWN, slow=True),
    case("svm_stale_link", 16, "SIGSEGV", None, APPLICATION, slow=True),
    case("cancel_long_chain", 8, "SIGSEGV", "clSetUserEventStatus", DRIVER, until=3.1, slow=True),
]


@pytest.mark.parametrize("case", CASES)
def test_crash_is_shrunk_and_reproduced(case, tmp_path, fails_until, built_repro):
    fails_until(case.until)
    source = PROGRAMS / f"{case.name}.c"
    app = compile_c(bury(source, 1000) if case.buried else source, tmp_path)
    result = shrink_command(tmp_path, app, env={"POCL_CACHE_DIR": tmp_path / "cache"})

    assert result["calls_after"] <= case.most_calls
    assert (result["failure"]["signal"], result["failure"]["call"]) == (case.signal, case.call)
    assert result["fault"] in case.faults
    for repro in ("repro_c", "repro_py"):
        assert result[repro]["failures"] == result[repro]["runs"] >= 5
    # A kernel that another test has built would be cached, and a cached build cannot crash.
    cold = os.environ | {"POCL_CACHE_DIR": str(tmp_path / "vendor-cache")}
    alone = subprocess.run([built_repro()], cwd=tmp_path, env=cold, capture_output=True)
    assert alone.returncode == -signal.Signals[case.signal]
    if case.name in ("subbuffer_copy_rect", "goto_barrier_compile"):
        assert "ctypes" not in (tmp_path / "repro/repro.py").read_text()
    if case.name == "subbuffer_copy_rect":
        checked = subprocess.run(["oclgrind", "--check-api", built_repro()], capture_output=True, text=True)
        assert (checked.returncode, checked.stderr) == (0, "platform: Oclgrind\n")
    if case.name == "small_stack_build":
        assert "64 KiB stack; it passes with an 8 MiB stack" in result["conditions"][0]
    if case.name == "cancel_long_chain":
        assert len((tmp_path / "repro/repro.c").read_text().splitlines()) < 60


def test_a_hang_keeps_the_call_that_should_end_it(tmp_path, fails_until, calls_left):
    fails_until(6.0)
    app = compile_c(PROGRAMS / "failed_event_hang.c", tmp_path)
    result = shrink_command(tmp_path, app, options=["--app-timeout", "3"])
    assert (result["failure"]["kind"], result["failure"]["call"]) == ("hang", "clEnqueueReadBuffer")
    assert [line["call"] for line in calls_left()][-2:] == ["clSetUserEventStatus", "clEnqueueReadBuffer"]


def test_without_ptrace_the_report_says_so(tmp_path):
    app = compile_c(PROGRAMS / "build_option_dangling.c", tmp_path)
    result = shrink_command(tmp_path, app, env={"CLMIN_NO_PTRACE": "1"})
    assert (result["calls_after"], result["failure"]["call"]) == (5, "clBuildProgram")
    assert "ptrace was not available" in (tmp_path / "repro/report.md").read_text()


@pytest.mark.skipif(not RUSTICL.exists(), reason="Mesa is not installed")
def test_other_drivers_are_in_the_report(tmp_path, fails_until):
    fails_until(6.0)
    app = compile_c(PROGRAMS / "subbuffer_copy_rect.c", tmp_path)
    result = shrink_command(tmp_path, app, options=["--also", RUSTICL])
    assert [(row["platform"], row["outcome"]) for row in result["other_drivers"]] == [("rusticl", "passes")]


@pytest.mark.slow
def test_a_long_kernel_and_a_large_buffer_go(tmp_path, fails_until, calls_left):
    fails_until(3.1)
    result = shrink_command(tmp_path, compile_c(long_kernel.application(16, 100 << 20), tmp_path))
    assert result["repro_c"]["failures"] == 5
    calls = read_trace(tmp_path / "repro/trace.jsonl").calls
    [source] = (source_text(call) for call in calls if call.name == "clCreateProgramWithSource")
    assert count_tokens(source) <= 60
    assert all(line["args"]["size"] <= 64 for line in calls_left() if line["call"] == "clCreateBuffer")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cvise"), reason="C-Vise is not installed")
def test_cvise_gets_the_kernel_and_stops_with_the_budget(tmp_path):
    app = compile_c(PROGRAMS / "goto_barrier_compile.c", tmp_path)
    result = shrink_command(tmp_path, app, options=["--kernel-reducer", "cvise", "--budget", "45"])
    assert result["passes"]["reduce_source_with_cvise"]["attempts"]
    assert result["stopped_early"] == "budget"
    assert result["repro_c"]["failures"] == 5


@pytest.mark.slow
def test_a_race_keeps_its_threads_and_gains_a_loop(tmp_path, fails_until, calls_left):
    fails_until(3.1)
    app = compile_c(PROGRAMS / "flaky_double_cancel.c", tmp_path)
    result = shrink_command(tmp_path, app, options=["--attempts", "100"])
    racing = calls_left()[-2:]
    assert result["calls_after"] <= 9
    assert {line["call"] for line in racing} == {"clSetUserEventStatus"}
    assert racing[0].get("thread") != racing[1].get("thread")
    assert racing[0]["times"] > 1
    assert result["repro_c"]["failures"] and result["repro_py"]["failures"]


@pytest.mark.skipif(not RUSTICL.exists(), reason="Mesa is not installed")
@pytest.mark.slow
def test_a_wrong_result_gives_a_repro_that_knows_the_right_one(tmp_path, fails_until, built_repro):
    fails_until(3.1)
    app = compile_c(PROGRAMS / "wrong_result_loop.c", tmp_path)
    result = shrink_command(tmp_path, app, options=["--reference", RUSTICL], env=MESA_ON_CPU)
    assert (result["failure"]["kind"], result["fault"]) == ("mismatch", "driver")
    assert subprocess.run([built_repro()]).returncode == 1
    assert subprocess.run([built_repro()], env={"OCL_ICD_VENDORS": RUSTICL, **MESA_ON_CPU}).returncode == 0
