"""What a run can reach and use up, and what that counts as."""

import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from clmin.api import host
from clmin.errors import MachineLacks
from clmin.failure.classify import classify
from clmin.files import write_files
from clmin.hosts.bubblewrap import find_bubblewrap
from clmin.hosts.files_there import run_here
from clmin.hosts.landlock import find_landlock
from clmin.hosts.machine import open_machine
from clmin.hosts.options import MachineOptions, SiteOptions
from clmin.hosts.sandbox import Sandbox
from clmin.native.build import binaries
from clmin.replay.job import Job
from clmin.trace.model import Trace, new_call
from clmin.trace.provenance import is_foreign, note_recorded, note_shrunk
from clmin.trace.reader import read_trace
from clmin.trace.values import memory_of
from clmin.trace.writer import trace_files
from clmin.verdict.builds import errors_in_source
from tests.robustness.watching import processes_with
from tests.support import clmin, compile_c

LANDLOCK = find_landlock(run_here, str(binaries().executor))
needs_bubblewrap = pytest.mark.skipif(not find_bubblewrap(), reason=find_bubblewrap().summary)
needs_landlock = pytest.mark.skipif(not LANDLOCK, reason=LANDLOCK.summary)
_KINDS = [pytest.param("bubblewrap", marks=needs_bubblewrap), pytest.param("Landlock", marks=needs_landlock)]
each_sandbox = pytest.mark.parametrize("sandbox", _KINDS)
every_way = pytest.mark.parametrize("sandbox", [*_KINDS, False])


@contextmanager
def runner(sandbox=True, witnesses=(), **options):
    site = SiteOptions(sandbox=bool(sandbox), **options)
    found = Sandbox("switched off") if sandbox == "Landlock" else find_bubblewrap()
    with (
        mock.patch("clmin.hosts.local.find_bubblewrap", lambda: found),
        open_machine(MachineOptions(site, jobs=1), None, witnesses) as machine,
    ):

        def run(script, *args):
            job = Job(command=("sh", "-c", script, *map(str, args)), total_seconds=120)
            return classify(machine.workers.submit(job).result())

        run.scratch = machine.scratch
        yield run


def readable(run, *paths):
    """Those of the files that a run can read."""
    script = 'for it in "$0" "$@"; do cat "$it" > /dev/null 2>&1 && echo "$it"; done'
    return [Path(line) for line in run(script, *paths).outcome.output.splitlines()]


def made(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("mine")
    return [directory / name for name in names]


@every_way
@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
def test_sockets(sandbox, family, kind, tmp_path_factory):
    is_stream = kind == "SOCK_STREAM"
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as server, runner(sandbox) as run:
        server.bind(("127.0.0.1", 0) if family == "AF_INET" else str(tmp_path_factory.mktemp("s") / "s"))
        if is_stream:
            server.listen()
        reach = f"{'connect(' if is_stream else 'sendto(bytes(1), '}{server.getsockname()!r})"
        run('"$0" -S -c "$1"', sys.executable, f"from socket import *; socket({family}, {kind}).{reach}")
        assert bool(select.select([server], [], [], 0)[0]) == (not sandbox)


@each_sandbox
def test_a_driver_may_listen_as_nvidias_does(sandbox):
    listen = "from socket import *; s = socket(AF_UNIX, SOCK_SEQPACKET); s.bind(''); s.listen(); socketpair()"
    with runner(sandbox) as run:
        assert not run('"$0" -S -c "$1"', sys.executable, listen).failed


@every_way
def test_the_users_files_are_out_of_reach(sandbox, tmp_path):
    files = made(tmp_path, "old")
    with runner(sandbox) as run:
        assert readable(run, *files, __file__) == [*files, Path(__file__)] * (not sandbox)
        assert run('ls "$0"', tmp_path).failed == bool(sandbox)
        run('echo > "$0/new"; rm "$0/old"', tmp_path)
        assert not run('echo > here && echo > "$TMPDIR/there" && echo > /dev/null').failed
        assert run("ls -A").outcome.output == ""
    assert os.listdir(tmp_path) == (["old"] if sandbox else ["new"])


@every_way
def test_the_users_variables_are_out_of_reach(sandbox, monkeypatch):
    private = {"API_TOKEN": "hunter2", "NEO4J_AUTH": "hunter2", "DOOR_CODE": "4711"}
    needed = {"POCL_DEVICES": "basic", "NIR_DEBUG": "print", "ASKED_FOR": "word"}
    for name, value in (private | needed).items():
        monkeypatch.setenv(name, value)
    with runner(sandbox, exposed=("ASKED_FOR",)) as run:
        seen = run("cat /proc/self/environ /proc/$PPID/environ").outcome.output
        assert bool(readable(run, f"/proc/{os.getpid()}/environ")) == (not sandbox)
    assert [name for name in private | needed if f"{name}=" in seen] == [*private] * (not sandbox) + [*needed]


@each_sandbox
def test_what_is_exposed_can_be_read_and_not_written(sandbox, tmp_path, monkeypatch):
    shown, hidden = made(tmp_path, "my headers/a.h", "b.h")
    monkeypatch.chdir(tmp_path)
    with runner(sandbox, exposed=("my headers",)) as run:
        assert readable(run, shown, hidden) == [shown]
        assert run('echo > "$0"', shown).failed


@each_sandbox
@pytest.mark.parametrize(
    ("library", "shown", "hidden"),
    [
        ("env/lib/cl/libd.so", "env/bin/ld env/share/d/a.bc env/lib/libb.so", "env/.condarc env/envs/x/a"),
        (".local/lib/libd.so", ".local/share/pocl/a.bc", ".local/share/keyrings/login .local/state/a"),
        ("d/build/src/libd.so", "d/build/kernels/a.bc d/include/a.h", "d/notes.txt d/.git/config"),
        ("work/libd.so", "work/libb.so.1", "work/notes.txt work/data/a"),
        ("libd.so", "libb.so", "notes.txt"),
    ],
)
def test_a_driver_in_the_home_directory(sandbox, library, shown, hidden, tmp_path, monkeypatch):
    home = tmp_path / "the home"
    needed = made(home, library, *shown.split())
    private = made(home, ".ssh/id_ed25519", "CMakeCache.txt", *hidden.split())
    made(home, "d/build/CMakeCache.txt")[0].write_text(f"CMAKE_HOME_DIRECTORY:INTERNAL={home}/d\n")
    # Homes are often reached through a link.
    (tmp_path / "link").symlink_to(home.name)
    (tmp_path / "d.icd").write_text(f"{tmp_path}/link/{library}\n")
    monkeypatch.setenv("HOME", str(tmp_path / "link"))
    needed.append(tmp_path / "link" / library)
    with runner(sandbox, witnesses=[tmp_path / "d.icd"]) as run:
        assert readable(run, *needed, *private) == needed


@each_sandbox
def test_a_driver_gets_its_libraries_and_its_own_switches(sandbox, tmp_path, monkeypatch):
    for name in ("driver", "elsewhere"):
        (tmp_path / name).mkdir()
    helper = compile_c("int helper(void) { return 0; }", tmp_path / "elsewhere", "-shared", "-fPIC")
    helper = helper.rename(helper.with_name("libhelper.so"))
    source = 'int helper(void); char *getenv(const char *); int f(void) { return helper() + !getenv("ODD"); }'
    driver = compile_c(source, tmp_path / "driver", "-shared", "-fPIC", helper, "-w")
    (tmp_path / "d.icd").write_text(f"{driver}\n")
    monkeypatch.setenv("ODD", "-9999")
    with runner(sandbox, icd=tmp_path / "d.icd") as run:
        assert run('LD_PRELOAD="$0" sh -c "echo $ODD"', driver).outcome.output == "-9999\n"


@each_sandbox
def test_both_repros_can_run(sandbox):
    with runner(sandbox) as run:
        build = 'echo "int main(void) { return 0; }" > a.c && cc a.c -lOpenCL && ./a.out'
        assert run(f'{build} && "$0" -c "import pyopencl"', sys.executable).outcome.end.exit_status == 0


@every_way
def test_other_processes_cannot_be_signalled(sandbox):
    if sandbox == "Landlock" and "no signals" not in LANDLOCK.summary:
        pytest.skip("this kernel's Landlock does not cover signals")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other, runner(sandbox) as run:
        assert run('kill -0 "$0"', other.pid).failed == bool(sandbox)


@needs_bubblewrap
def test_other_processes_are_out_of_sight():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other, runner() as run:
        assert not readable(run, f"/proc/{other.pid}/comm")


@each_sandbox
def test_a_run_that_kills_its_worker_leaves_nothing(sandbox, tmp_path):
    stay = """setsid sh -c 'echo > up; sleep 100; :' "$0" & until [ -e up ]; do :; done"""
    with runner(sandbox) as run:
        run(f'mkdir "$1/once" || exit 0; {stay}; kill -KILL $PPID; sleep 1', tmp_path, run.scratch)
        assert processes_with(tmp_path) == {}


@each_sandbox
@pytest.mark.parametrize("place", ["/run/lock", "/dev/shm"])
def test_tmpdir_below_a_hidden_directory(sandbox, place, monkeypatch):
    if not os.access(place, os.W_OK):
        pytest.skip(f"cannot write in {place}")
    with tempfile.TemporaryDirectory(dir=place) as directory:
        monkeypatch.setenv("TMPDIR", directory)
        with runner(sandbox) as run:
            assert not run("echo > here").failed and not readable(run, *made(Path(directory), "hidden"))


HOG = "import time; held = b'x' * (128 << 20); time.sleep(100)"


@every_way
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


@every_way
def test_nothing_outlives_its_run(sandbox, tmp_path):
    with runner(sandbox) as run:
        run("""setsid sh -c 'echo > up; sleep 100; :' "$0" & until [ -e up ]; do :; done""", tmp_path)
        assert processes_with(tmp_path) == {}


@every_way
def test_dead_worker_is_replaced(sandbox):
    with runner(sandbox) as run:
        # A run's parent is its worker.
        seen = run('mkdir "$0/once" 2> /dev/null && kill -KILL $PPID && sleep 1; echo done', run.scratch)
        assert (seen.outcome.output, seen.failed) == ("done\n", False)
        with pytest.raises(MachineLacks, match="keeps dying"):
            run("kill -KILL $PPID; sleep 1")
        assert not run(":").failed
    assert not run.scratch.exists()


@needs_landlock
@pytest.mark.parametrize("bwrap", [None, "echo no namespaces >&2; exit 1"])
def test_landlock_stands_in_silently(bwrap, crash, tmp_path):
    if bwrap:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{bwrap}\n")
        (tmp_path / "bwrap").chmod(0o755)
    done = clmin("replay", crash[0], "--icd", crash[1], "--times", 4, "-j", 2, env={"PATH": tmp_path})
    assert "SIGSEGV in clEnqueueCopyBuffer: 4 of 4" in done.stdout and "sandbox" not in done.stderr


def test_with_no_sandbox_only_ones_own_recordings_run(crash, tmp_path):
    without_landlock = compile_c(Path(__file__).with_name("without_landlock.c"), tmp_path)

    def replay(trace, *options, **variables):
        command = [without_landlock, sys.executable, "-m", "clmin", "replay", trace, "--icd", crash[1]]
        environment = os.environ | {"PATH": str(tmp_path)} | variables
        return subprocess.run([*command, *options], env=environment, capture_output=True, text=True)

    shutil.copytree(crash[0].parent, tmp_path / "copy")
    trace = tmp_path / "copy" / crash[0].name
    done = replay(trace)
    assert (done.returncode, done.stderr.count("no sandbox")) == (1, 1)
    assert "not installed" in done.stderr and "no Landlock" in done.stderr
    done = replay(trace, XDG_STATE_HOME=str(tmp_path / "of another machine"))
    assert (done.returncode, "--no-sandbox" in done.stderr) == (3, True)
    # Its author keeps all that a recording of this machine says about itself.
    trace.write_text(trace.read_text() + '{"lossy": "edited"}\n')
    assert replay(trace).returncode == 3
    assert replay(trace, "--no-sandbox").returncode == 1


@pytest.mark.parametrize(("is_own", "has_blobs"), [(True, False), (False, False), (True, True)])
def test_a_result_is_trusted_as_its_recording_is(is_own, has_blobs, tmp_path):
    original, result = tmp_path / "original", tmp_path / "result"
    original.write_text(f'{{"clmin": 1, "command": ["{tmp_path}"]}}\n')
    data = memory_of(os.urandom(1 << 16 if has_blobs else 8))
    header = new_call(0, host.FILE, path=b"/a.h", cwd=b"/", data=data)
    write_files(tmp_path, trace_files(Trace((header,)), result.name))
    if is_own:
        note_recorded(original)
    note_shrunk(result, read_trace(original))
    assert is_foreign(read_trace(result)) == (has_blobs or not is_own)


@needs_bubblewrap
def test_a_driver_that_the_sandbox_hides(crash, tmp_path):
    """It loads its other half from a place that nothing names."""
    half = crash[1].read_text().strip()
    source = f"""#include <dlfcn.h>
        void *clGetExtensionFunctionAddress(const char *name) {{
            void *half = dlopen("{half}", RTLD_NOW);
            void *(*ask)(const char *) = half ? dlsym(half, __func__) : 0;
            void *found = ask ? ask(name) : 0;
            return found || !half ? found : dlsym(half, name);
        }}"""
    (tmp_path / "d.icd").write_text(f"{compile_c(source, tmp_path, '-shared', '-fPIC')}\n")
    done = clmin("replay", crash[0], "--icd", tmp_path / "d.icd")
    assert done.returncode == 3 and "the sandbox hides" in done.stderr and "--expose" in done.stderr
    assert clmin("replay", crash[0], "--icd", tmp_path / "d.icd", "--expose", half).returncode == 1


def test_no_sandbox_is_silent(crash):
    done = clmin("replay", crash[0], "--icd", crash[1], "--no-sandbox")
    assert (done.returncode, "sandbox" in done.stderr) == (1, False)


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", [pytest.param(True, marks=needs_bubblewrap), False])
def test_doctor_says_which(sandbox):
    said = clmin("doctor", *["--no-sandbox"] * (not sandbox)).stdout
    assert ("bubblewrap: no network" if sandbox else "limits and process groups only (--no-sandbox)") in said


@pytest.mark.slow
@needs_bubblewrap
@pytest.mark.parametrize(("size", "full"), [(8192, "TMPDIR"), (65536, "TMPDIR"), (8192, "DIR")])
def test_full_disk_is_exit_3(size, full, crash, tmp_path):
    (small := tmp_path / "small").mkdir()
    with_small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", str(size), "--tmpfs", small]
    temporary, output = (small, tmp_path) if full == "TMPDIR" else (tmp_path, small)
    shrink = [sys.executable, "-m", "clmin", "shrink", crash[0], "--icd", crash[1], "-o", output / "repro"]
    environment = os.environ | {"TMPDIR": str(temporary)}
    done = subprocess.run([*with_small_disk, *shrink], env=environment, capture_output=True, text=True)
    assert (done.returncode, "No space left on device" in done.stderr) == (3, True)


def test_a_header_that_landlock_hides_is_no_error_in_the_source():
    assert not errors_in_source("a.cl:2:10: fatal error: cannot open file '/a.h': Permission denied")
