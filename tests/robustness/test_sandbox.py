"""What a run can reach and use up, and what that counts as."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from clmin.errors import MachineLacks
from clmin.failure.classify import classify
from clmin.hosts.machine import open_machine
from clmin.hosts.options import MachineOptions, SiteOptions
from clmin.hosts.sandbox import find_sandbox
from clmin.replay.job import Job
from tests.robustness.watching import processes_with
from tests.support import clmin

needs_sandbox = pytest.mark.skipif(not find_sandbox().command, reason=find_sandbox().reason)
both_ways = pytest.mark.parametrize("sandbox", [pytest.param(True, marks=needs_sandbox), False])


@contextmanager
def runner(sandbox=True, **options):
    with open_machine(MachineOptions(SiteOptions(sandbox=sandbox, **options), jobs=1)) as machine:

        def run(script, *args):
            job = Job(command=("sh", "-c", script, *map(str, args)), total_seconds=120)
            return classify(machine.workers.submit(job).result())

        run.scratch = machine.scratch
        yield run


@both_ways
def test_network(sandbox):
    connect = "import socket, sys; socket.create_connection(('127.0.0.1', sys.argv[1]))"
    with socket.create_server(("127.0.0.1", 0)) as server, runner(sandbox) as run:
        seen = run('"$0" -S -c "$1" "$2"', sys.executable, connect, server.getsockname()[1])
    assert ("ConnectionRefusedError" in seen.outcome.output, seen.failed) == (sandbox, sandbox)


@both_ways
def test_files_are_read_only(sandbox, tmp_path):
    (tmp_path / "old").write_text("mine")
    with runner(sandbox) as run:
        assert run('cat "$0/old"', tmp_path).outcome.output == "mine"
        run('echo > "$0/new"; rm "$0/old"', tmp_path)
        assert not run('echo > here && echo > "$TMPDIR/there" && echo > /dev/null').failed
        assert run("ls -A").outcome.output == ""
    assert os.listdir(tmp_path) == (["old"] if sandbox else ["new"])


@both_ways
def test_other_processes_are_out_of_sight(sandbox):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other, runner(sandbox) as run:
        assert (run('cat "/proc/$0/comm"', other.pid).outcome.output == "cat\n") != sandbox


@needs_sandbox
@pytest.mark.skipif(not os.access("/run/lock", os.W_OK), reason="nowhere to write below /run")
def test_tmpdir_below_the_hidden_directory(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/run/lock") as directory:
        monkeypatch.setattr(tempfile, "tempdir", directory)
        Path(directory, "hidden").touch()
        with runner() as run:
            assert not run('echo > here && ! test -e "$0/hidden"', directory).failed


HOG = "import time; held = b'x' * (128 << 20); time.sleep(100)"


@both_ways
@pytest.mark.parametrize(
    ("script", "memory", "limit"),
    [
        ('exec "$0" -S -c "$1"', 64 << 20, "memory"),
        ('setsid "$0" -S -c "$1" & wait', 64 << 20, "memory"),
        ("exec cat /dev/zero", 0, "output"),
        pytest.param(
            "for i in $(seq 520); do sleep 100 & done; wait", 0, "processes", marks=pytest.mark.slow
        ),
    ],
)
def test_limits_are_not_the_users_failure(sandbox, script, memory, limit):
    with runner(sandbox, memory_bytes=memory) as run:
        seen = run(script, sys.executable, HOG)
        assert (seen.outcome.stopped, seen.failed) == (limit, False) and limit in seen.problem
        assert len(seen.outcome.output) < 1 << 20
        assert run("echo again").outcome.output == "again\n"


@pytest.mark.parametrize(
    "script",
    [
        "kill -KILL $$",  # as the kernel does when memory runs out
        "ulimit -f 1; exec head -c 9999 /dev/zero > large",
        "LC_ALL=C head -c 1 /dev/zero > /dev/full || kill -ABRT $$",
    ],
)
def test_exhaustion_is_not_the_users_failure(script):
    with runner() as run:
        seen = run(script)
    assert seen.trouble and not seen.failed


@both_ways
def test_nothing_outlives_its_run(sandbox, tmp_path):
    with runner(sandbox) as run:
        run("""setsid sh -c 'echo > up; sleep 100; :' "$0" & until [ -e up ]; do :; done""", tmp_path)
        assert processes_with(tmp_path) == {}


@both_ways
def test_dead_worker_is_replaced(sandbox):
    with runner(sandbox) as run:
        # A run's parent is its worker.
        seen = run('mkdir "$0/once" 2> /dev/null && kill -KILL $PPID && sleep 1; echo done', run.scratch)
        assert (seen.outcome.output, seen.failed) == ("done\n", False)
        with pytest.raises(MachineLacks, match="keeps dying"):
            run("kill -KILL $PPID; sleep 1")
        assert not run(":").failed
    assert not run.scratch.exists()


@pytest.mark.parametrize("bwrap", [None, "echo no namespaces >&2; exit 1"])
def test_fallback_is_announced_once(bwrap, crash, tmp_path):
    (tmp_path / "sh").symlink_to(shutil.which("sh"))
    if bwrap:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{bwrap}\n")
        (tmp_path / "bwrap").chmod(0o755)
    trace, icd = crash
    done = clmin("replay", trace, "--icd", icd, "--times", 4, "-j", 2, env={"PATH": tmp_path})
    assert "SIGSEGV in clEnqueueCopyBuffer: 4 of 4" in done.stdout
    assert done.stderr.count("no sandbox") == 1
    assert ("no namespaces" if bwrap else "not installed") in done.stderr


def test_no_sandbox_is_silent(crash):
    done = clmin("replay", crash[0], "--icd", crash[1], "--no-sandbox")
    assert (done.returncode, "sandbox" in done.stderr) == (1, False)


@pytest.mark.slow
@both_ways
def test_doctor_says_which(sandbox):
    said = clmin("doctor", *["--no-sandbox"] * (not sandbox)).stdout
    assert ("bubblewrap: no network" if sandbox else "limits and process groups only (--no-sandbox)") in said


@pytest.mark.slow
@needs_sandbox
@pytest.mark.parametrize(("size", "full"), [(8192, "TMPDIR"), (65536, "TMPDIR"), (8192, "DIR")])
def test_full_disk_is_exit_3(size, full, crash, tmp_path):
    (small := tmp_path / "small").mkdir()
    with_small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", str(size), "--tmpfs", small]
    temporary, output = (small, tmp_path) if full == "TMPDIR" else (tmp_path, small)
    shrink = [sys.executable, "-m", "clmin", "shrink", crash[0], "--icd", crash[1], "-o", output / "repro"]
    environment = os.environ | {"TMPDIR": str(temporary)}
    done = subprocess.run([*with_small_disk, *shrink], env=environment, capture_output=True, text=True)
    assert (done.returncode, "No space left on device" in done.stderr) == (3, True)
