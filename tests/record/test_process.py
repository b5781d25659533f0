"""Endings, children, process state, and disks that fill up."""

import json
import os
import resource
import shutil
import subprocess

import pytest

from clmin.api import host
from clmin.hosts.bubblewrap import find_bubblewrap
from clmin.native.build import binaries
from clmin.trace.reader import read_trace
from clmin.trace.values import Ref, Wild
from tests.record.recordings import assert_replays, calls_to, functions, preloaded, record
from tests.support import PROGRAMS, clmin, compile_c


@pytest.fixture
def program(scenarios):
    return scenarios("process")


def traces_in(directory):
    return [read_trace(path) for path in sorted(directory.glob("*.jsonl"))]


def test_output_status_errno_descriptors_and_signal_handlers_are_unchanged(program, tmp_path):
    plain = subprocess.run([program, "ordinary"], capture_output=True)
    recorded = preloaded(tmp_path, program, "ordinary")
    assert (recorded.returncode, recorded.stdout, recorded.stderr) == (7, plain.stdout, plain.stderr)


def test_sigkill_loses_nothing(program, tmp_path):
    trace = record(tmp_path, program, "killed", status=-9)
    assert len(calls_to(trace, "clFlush")) == 5000
    assert [call.name for call in trace.calls if call.in_flight] == ["clReleaseMemObject"]


def test_app_timeout_marks_the_hang(program, tmp_path):
    assert clmin("record", "--app-timeout", 2, "--", program, "hang", cwd=tmp_path).returncode == 0
    ending = read_trace(tmp_path / "trace.jsonl").ending
    assert (ending.kind, ending.call) == ("hang", "clWaitForEvents")


def test_sync_flushes_each_entry_before_its_call(program, tmp_path):
    counter = compile_c(
        '#include <stdio.h>\n#include <unistd.h>\nint fdatasync(int file) { printf("%ld\\n",'
        " (long)lseek(file, 0, SEEK_END)); return 0; }",
        tmp_path,
        *("-shared", "-fPIC"),
    )
    done = clmin(
        "record",
        "--sync",
        "--",
        "sh",
        "-c",
        f'LD_PRELOAD="$LD_PRELOAD {counter}" {program} brief',
        cwd=tmp_path,
    )
    lines = (tmp_path / "trace.jsonl").read_text().splitlines()
    assert len(done.stdout.split()) == len(lines) - 1  # clmin itself adds the ending
    assert len(functions(read_trace(tmp_path / "trace.jsonl"))) == 3


def test_the_output_name_goes_to_the_child_that_failed(program, tmp_path):
    script = f"{program} long_run; {program} killed; {program} brief"
    assert clmin("record", "-o", "out.jsonl", "--", "sh", "-c", script, cwd=tmp_path).returncode == 0
    assert read_trace(tmp_path / "out.jsonl").ending.signal == "SIGKILL"
    assert sorted(trace.command[1] for trace in traces_in(tmp_path)) == ["brief", "killed", "long_run"]


def test_exec_starts_another_trace(program, tmp_path):
    assert clmin("record", "--", program, "execs", cwd=tmp_path).returncode == 0
    assert read_trace(tmp_path / "trace.jsonl").command[1] == "killed"
    assert len(traces_in(tmp_path)) == 2


def test_only_a_forked_child_that_makes_calls_gets_a_trace(program, tmp_path):
    assert functions(record(tmp_path, program, "forks"))[-1] == "clCreateCommandQueue"
    child, _ = traces_in(tmp_path)
    assert functions(child) == ["clGetPlatformIDs"]
    assert child.lossy[0].startswith("fork")


def assert_kept_the_end(done, directory, limit):
    assert (done.returncode, done.stdout) == (0, b"finished\n"), done.stderr
    trace = read_trace(directory / "trace.jsonl")
    assert 100 < trace.call_count < 20000
    assert [reason.rpartition("within ")[2] for reason in trace.lossy] == [limit]
    assert trace.calls_to(host.EXIT)
    assert_replays(trace)


def test_a_file_size_limit_keeps_the_end(program, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    done = preloaded(tmp_path, program, "long_run", preexec_fn=limit)
    assert_kept_the_end(done, tmp_path, "the largest size of a file")


@pytest.mark.skipif(not find_bubblewrap(), reason="needs bubblewrap for a small file system")
@pytest.mark.parametrize(("scenario", "size"), [("long_run", "300000"), ("fills_disk", "8000000")])
def test_a_full_disk_keeps_the_end(program, scenario, size, tmp_path):
    small = ["--dev-bind", "/", "/", "--size", size, "--tmpfs", tmp_path / "small"]
    script = (
        f"LD_PRELOAD={binaries().recorder} CLMIN_TRACE=small/trace.jsonl "
        f"{program} {scenario} && cp small/t* ."
    )
    done = subprocess.run(
        [shutil.which("bwrap"), *small, "sh", "-c", script], cwd=tmp_path, capture_output=True
    )
    assert_kept_the_end(done, tmp_path, "its share of the free space")


def test_an_application_may_take_over_the_descriptor(program, tmp_path):
    assert len(calls_to(record(tmp_path, program, "closes_descriptors"), "clFlush")) == 5000
    assert os.path.getsize(tmp_path / "own") == 0


def test_recording_goes_on_when_no_descriptor_is_left(program, tmp_path):
    trace = record(tmp_path, program, "out_of_descriptors")
    assert (trace.lossy, len(calls_to(trace, "clFlush"))) == ((), 15000)
    assert calls_to(trace, "clCreateBuffer")[0]["host_ptr"].content().startswith(b"data")


def test_the_trace_stays_within_its_size_when_no_descriptor_is_left(program, tmp_path):
    trace = record(tmp_path, program, "out_of_descriptors", env={"CLMIN_MAX_SIZE": "1M"})
    assert ([reason.split()[0] for reason in trace.lossy], len(trace.calls_to(host.EXIT))) == (["dropped"], 1)


@pytest.mark.parametrize("scenario", ["early_state", "late_state"])
def test_process_state(program, scenario, tmp_path):
    trace = record(tmp_path, program, scenario, env={"POCL_AFFINITY": "0", "PASSWORD": "hunter2"})
    settings = {tuple(map(call.text, ("what", "name", "value"))) for call in calls_to(trace, "host.set")}
    assert settings >= {
        ("locale", "", "C.UTF-8"),
        ("ignore_signal", "SIGUSR2", ""),
        ("limit", "nofile", "900"),
        ("fp_traps", "", "divbyzero"),
        ("env", "POCL_AFFINITY", "0"),
    }
    assert b"hunter2" not in (tmp_path / "trace.jsonl").read_bytes()
    assert_replays(trace)


def test_calls_during_exit_keep_their_place_around_the_drivers_own_handlers(program, tmp_path):
    names = [call.name for call in record(tmp_path, program, "exit_handlers").calls]
    assert names[-4:] == ["host.exit", "clReleaseCommandQueue", "host.teardown", "clReleaseContext"]


def test_calls_that_fail_do_so_again(program, tmp_path):
    trace = record(tmp_path, program, "bad_handles")
    assert calls_to(trace, "clCreateBuffer")[0].status == -61
    assert_replays(trace)


def test_stale_and_invalid_handles(program, tmp_path):
    (copy,) = calls_to(record(tmp_path, program, "stale_handles"), "clEnqueueCopyBuffer")
    assert copy.args[:3] == (None, Ref("mem1"), Wild(0x1234))


def test_show_names_what_is_missing(program, tmp_path):
    record(tmp_path, program, "native_kernel")
    shown = clmin("show", "trace.jsonl", cwd=tmp_path).stdout
    assert "clEnqueueNativeKernel: its function is not recorded" in shown
    assert "clGetGLObjectInfo: called, but not recorded" in shown


def test_shrink_reads_what_plain_preloading_leaves(tmp_path):
    record(tmp_path, compile_c(PROGRAMS / "short_host_buffer.c", tmp_path), status=-11)
    done = clmin("shrink", "--json", "--no-other-drivers", "trace.jsonl", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["failure"]["signal"] == "SIGSEGV"
