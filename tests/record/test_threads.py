"""Threads, their order, and callbacks."""

import shutil
import subprocess

import pytest

from clmin.native.build import build
from clmin.trace.reader import read_trace
from tests.record.recordings import SOURCES, assert_replays, calls_to, preloaded, record
from tests.simulated.build import build_driver
from tests.support import compile_c

CROWD_CALLS = 4 + 16 * (1 + 50 * 5)


def test_threads_keep_their_stacks_and_their_order(scenarios, tmp_path):
    trace = record(tmp_path, scenarios("threads"), "alternate")
    assert [call.thread for call in calls_to(trace, "clEnqueueWriteBuffer")] == [1, 2] * 20
    assert [thread.stack for thread in trace.threads.values()] == [512 << 10] * 2
    assert_replays(trace)


def test_sixteen_threads_lose_no_call(scenarios, tmp_path):
    trace = record(tmp_path, scenarios("threads"), "crowd")
    assert trace.call_count == CROWD_CALLS
    assert_replays(trace)


def test_unmaps_end_their_own_threads_maps(scenarios, tmp_path):
    """On the simulated driver, since PoCL 3.1 has a race of its own here."""
    driver = {"OCL_ICD_VENDORS": str(build_driver("none", tmp_path).icd)}
    trace = record(tmp_path, scenarios("threads"), "same_address", env=driver)
    makers = {call.returned: call.thread for call in calls_to(trace, "clEnqueueMapBuffer")}
    unmaps = calls_to(trace, "clEnqueueUnmapMemObject")
    assert sorted(call.object("mapped_ptr") for call in unmaps) == sorted(makers)
    assert [makers[call.object("mapped_ptr")] for call in unmaps] == [call.thread for call in unmaps]


def test_a_call_inside_a_callback(scenarios, tmp_path):
    trace = record(tmp_path, scenarios("threads"), "callback")
    (release,) = calls_to(trace, "clReleaseEvent")
    assert release.callback == calls_to(trace, "clSetEventCallback")[0].object("pfn_notify")
    assert_replays(trace)


@pytest.mark.slow
def test_the_recorder_has_no_data_race(tmp_path):
    flags = ("-fsanitize=thread", "-g")
    recorder = build(tmp_path / "native", flags=flags).recorder
    program = compile_c(SOURCES / "threads.c", tmp_path, *flags)
    runtime = subprocess.check_output(["cc", "-print-file-name=libtsan.so"], text=True).strip()
    # The driver is not instrumented, so what it does through libc would be reported wrongly.
    options = "TSAN_OPTIONS=ignore_noninstrumented_modules=1:detect_deadlocks=0"
    command = ["env", f"LD_PRELOAD={runtime} {recorder}", options, program, "crowd"]
    # The sanitizer cannot cope with the widest address randomisation.
    done = preloaded(tmp_path, shutil.which("setarch"), "-R", *command, env={"LD_PRELOAD": ""})
    assert (done.returncode, done.stderr.decode()) == (0, "")
    assert read_trace(tmp_path / "trace.jsonl").call_count == CROWD_CALLS
