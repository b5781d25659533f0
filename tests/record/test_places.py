"""A recording replaces nothing of worth, leaves the disk to the application, and says what it lacks."""

import os
import shlex
import subprocess
import sys

import pytest

from clmin.hosts.bubblewrap import find_bubblewrap
from clmin.native.build import binaries
from clmin.output.work_directory import WorkDirectory
from clmin.record.places import ended_worse
from clmin.record.staging import staging_for
from clmin.trace.failure import PASS, Failure, FailureKind
from clmin.trace.reader import read_trace
from tests.record.recordings import preloaded
from tests.simulated.build import build_driver
from tests.support import clmin, compile_c

needs_small_disk = pytest.mark.skipif(not find_bubblewrap(), reason="needs bubblewrap for a small disk")
CRASH = Failure(FailureKind.SIGNAL, signal="SIGSEGV", call="clFinish")
# Each argument is a step: a number of calls, or the name of a file to make.
SOURCE = """#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(int count, char **words) {
    cl_uint found;
    for (int i = 1; i < count; i++) {
        for (int calls = atoi(words[i]); calls--;) clGetPlatformIDs(0, NULL, &found);
        if (!strcmp(words[i], "abort")) abort();
        if (!atoi(words[i])) fputs("mine", fopen(words[i], "w"));
    }
}"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    directory = tmp_path_factory.mktemp("app")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OCL_ICD_VENDORS", str(build_driver("none", directory).icd))
        yield compile_c(SOURCE, directory)


def on_small_disk(directory, size, script):
    small = ["bwrap", "--dev-bind", "/", "/", "--size", str(size), "--tmpfs", directory / "small"]
    return subprocess.run([*small, "sh", "-c", script], cwd=directory, capture_output=True, text=True)


def test_a_run_that_passes_keeps_the_recording_of_a_crash(app, tmp_path):
    def run(*steps):
        return clmin("run", "--no-other-drivers", "--budget", 1, "--", app, *steps, cwd=tmp_path)

    run(3, "abort")
    crash = (tmp_path / "repro.work" / "trace.jsonl").read_bytes()
    assert "stays in repro.work/trace.jsonl" in run(5).stderr
    assert (tmp_path / "repro.work" / "trace.jsonl").read_bytes() == crash
    assert read_trace(tmp_path / "repro.work" / "last.jsonl").call_count == 5


@pytest.mark.parametrize(
    ("ending", "is_kept"),
    [
        (PASS, True),
        (None, True),
        (Failure(FailureKind.EXIT, status=2, call=""), True),
        (Failure(FailureKind.SIGNAL, signal="SIGINT"), True),
        (Failure(FailureKind.HANG), True),
        (Failure(FailureKind.SIGNAL, signal="SIGABRT"), False),
    ],
)
def test_only_a_crash_replaces_a_crash(ending, is_kept, tmp_path):
    trace = tmp_path / "trace.jsonl"
    assert not ended_worse(trace, ending)
    trace.write_text('{"clmin": 1}\n{"end": {"kind": "signal", "signal": "SIGSEGV"}}\n')
    assert ended_worse(trace, ending) == is_kept


@pytest.mark.parametrize(
    ("order", "resumed"),
    [
        ("trace.jsonl checkpoint.json last.jsonl", "trace.jsonl"),
        ("trace.jsonl last.jsonl checkpoint.json", "last.jsonl"),
        ("last.jsonl trace.jsonl checkpoint.json", "trace.jsonl"),
        ("trace.jsonl last.jsonl", "trace.jsonl"),
    ],
)
def test_the_recording_that_was_being_shrunk_is_resumed(order, resumed, tmp_path):
    with WorkDirectory(tmp_path / "repro") as work:
        for second, name in enumerate(order.split()):
            (work.path / name).touch()
            os.utime(work.path / name, (second, second))
        assert work.recording_to_resume().name == resumed


@pytest.mark.parametrize("name", ["notes.txt", "notes.txt.blobs"])
@pytest.mark.parametrize("content", [b"my notes\n", b'{"a": 1}\n', b"\0\0\0 ftyp"])
def test_a_file_that_is_no_trace_stays(app, name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert preloaded(tmp_path, app, "1", name=name).returncode == 0
    done = clmin("record", "-o", "notes.txt", "--", app, 1, "ran", cwd=tmp_path)
    assert (done.returncode, name in done.stderr, (tmp_path / "ran").exists()) == (2, True, False)
    assert (tmp_path / name).read_bytes() == content


def test_a_pipe_is_not_replaced(app, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert clmin("record", "-o", "pipe", "--", app, 1, cwd=tmp_path).returncode == 2


def test_an_empty_file_and_a_trace_are_replaced(app, tmp_path):
    (tmp_path / "out").touch()
    for calls in (1, 2):
        clmin("record", "-o", "out", "--", app, calls, cwd=tmp_path)
        assert read_trace(tmp_path / "out").call_count == calls


def test_a_file_that_the_application_makes_there_stays(app, tmp_path):
    done = clmin("record", "-o", "out.txt", "--", app, 1, "out.txt", cwd=tmp_path)
    assert ((tmp_path / "out.txt").read_text(), "in out.1.txt" in done.stderr) == ("mine", True)


def test_a_killed_recording_of_the_same_process_id_stays(tmp_path):
    (earlier := tmp_path / f"trace.jsonl.recording-{os.getpid()}").mkdir()
    with staging_for(tmp_path / "trace.jsonl") as staged:
        assert staged.parent != earlier
    assert earlier.exists()


@needs_small_disk
@pytest.mark.parametrize("errors", ["", "2> /dev/null"])
@pytest.mark.parametrize("left", [0, 8192])
def test_a_full_disk_is_named(app, left, errors, tmp_path):
    record = shlex.join([sys.executable, "-m", "clmin", "record", "-o", "small/t", "--", "sh", "-c"])
    fill = f"head -c {(1 << 20) - left} /dev/zero > small/full"
    done = on_small_disk(tmp_path, 1 << 20, f"{fill}; {record} 'exec {app} 9 {errors}'")
    assert (done.returncode, "no OpenCL call" in done.stderr, "user" in done.stderr) == (3, False, False)
    assert "disk" in done.stderr.splitlines()[-1] and "full" in done.stderr.splitlines()[-1]


@needs_small_disk
@pytest.mark.parametrize(("max_size", "least", "most"), [("", 0, 2 << 20), ("1G", 8 << 20, 18 << 20)])
def test_the_disk_is_left_to_the_application_unless_a_size_is_given(app, max_size, least, most, tmp_path):
    variables = f"LD_PRELOAD={binaries().recorder} CLMIN_TRACE=small/t CLMIN_MAX_SIZE={max_size}"
    done = on_small_disk(tmp_path, 20 << 20, f"{variables} {app} 90000 && cat small/t | wc -c")
    assert least < int(done.stdout) < most


@pytest.mark.parametrize(("lost", "words"), [(9, "was cut short"), (0, "may be cut short")])
def test_a_trace_that_was_cut_is_said_to_be(app, lost, words, tmp_path):
    clmin("record", "--", app, 9, "abort", cwd=tmp_path)
    trace = tmp_path / "trace.jsonl"
    start = b"".join(trace.read_bytes().splitlines(keepends=True)[:-4])
    trace.write_bytes(start[: len(start) - lost])
    assert words in clmin("shrink", "--no-other-drivers", trace, cwd=tmp_path).stderr
    assert (words in clmin("replay", trace).stderr) == bool(lost)
