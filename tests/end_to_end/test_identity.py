"""The application's failure is recognised whatever surrounds it. Unless marked, these fail on any PoCL."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from clmin.hosts import bubblewrap
from clmin.trace.reader import read_trace
from tests.support import PROGRAMS, clmin, compile_c, shrink_command

TRAP = PROGRAMS / "compiler_trap.c"
RUSTICL = Path("/etc/OpenCL/vendors/rusticl.icd")
needs_mesa = pytest.mark.skipif(not RUSTICL.exists(), reason="Mesa is not installed")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount, or change its user")
HANDLERS = ("exits", "exits_with_0", "jumps", "aborts", "faults", "raises", "kills", "returns")
OTHER_STACK = {"OTHER_STACK": 1}
PRELUDE = '#include "setup.h"\n#include <pthread.h>\n#include <stdlib.h>\n#include <unistd.h>\n'
CRASH = r'build_program("#pragma clang __debug crash\nkernel void k(void) {}");'


def program(directory, body, before=""):
    return compile_c(f"{PRELUDE}{before}\nint main(void) {{ {body} return 0; }}", directory, "-I", PROGRAMS)


def recorded(directory, *command, options=(), env=None):
    done = clmin("record", *options, "--", *command, cwd=directory, env=env)
    assert done.returncode == 0, done.stderr
    return read_trace(directory / "trace.jsonl")


@pytest.fixture(scope="module")
def handlers(tmp_path_factory):
    return compile_c(PROGRAMS / "crash_handlers.c", tmp_path_factory.mktemp("handlers"))


@pytest.fixture(scope="module")
def trap_trace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plain")
    recorded(directory, compile_c(TRAP, directory))
    return directory / "trace.jsonl"


@pytest.fixture(scope="module")
def plain_crash(trap_trace):
    ending = read_trace(trap_trace).ending
    assert (ending.call, ending.site is not None) == ("clBuildProgram", True)
    return ending


@pytest.mark.parametrize(
    ("kind", "env"),
    [
        *((kind, {}) for kind in HANDLERS),
        ("exits", OTHER_STACK),
        *(pytest.param(kind, OTHER_STACK, marks=pytest.mark.slow) for kind in HANDLERS[1:]),
    ],
    ids=str,
)
def test_a_handler_does_not_change_the_failure(kind, env, handlers, plain_crash, tmp_path):
    ending = recorded(tmp_path, handlers, kind, env=env).ending
    assert not ending.at_exit and ending.forgetting("at_exit") == plain_crash.forgetting("at_exit")


def test_harmless_faults_are_no_failure(handlers, tmp_path):
    ending = recorded(tmp_path, handlers, "none", "harmless").ending
    assert (ending.kind, ending.status, ending.call) == ("exit", 3, "")


def test_a_crash_under_a_handler_is_shrunk_with_readable_frames(handlers, tmp_path):
    result = shrink_command(tmp_path, handlers, "exits")
    assert (result["calls_after"], result["repro_c"]["failures"]) == (5, 5)
    symbols = [frame["symbol"] for frame in result["backtrace"]]
    assert any(s.startswith("clang::") for s in symbols) and not any(s.startswith("_Z") for s in symbols)


def test_a_crash_is_recorded_through_address_sanitizer(tmp_path):
    app = compile_c(PROGRAMS / "build_option_dangling.c", tmp_path, "-fsanitize=address")
    ending = recorded(tmp_path, app).ending
    assert (ending.signal, ending.call) == ("SIGSEGV", "clBuildProgram")


@pytest.mark.slow
def test_an_application_with_address_sanitizer(tmp_path):
    app = compile_c(PROGRAMS / "build_option_dangling.c", tmp_path, "-fsanitize=address")
    result = shrink_command(tmp_path, app)
    assert (result["failure"]["signal"], result["calls_after"]) == ("SIGSEGV", 5)


def test_a_call_in_flight_is_known_however_many_came_after_it(tmp_path):
    busy = """
    static void *wait_for(void *event) { clWaitForEvents(1, (cl_event *)&event); return NULL; }"""
    body = """create_context(); pthread_t other; cl_uint units;
    pthread_create(&other, NULL, wait_for, clCreateUserEvent(context, NULL)); usleep(300000);
    for (int i = 0; i < 20000; i++) clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, 4, &units, NULL);
    pause();"""
    ending = recorded(tmp_path, program(tmp_path, body, busy), options=["--app-timeout", 3]).ending
    assert (ending.kind, ending.call, ending.calls) == ("hang", "clWaitForEvents", ("clWaitForEvents",))


@pytest.mark.slow
def test_a_crash_beside_a_busy_thread(tmp_path):
    busy = """static void *ask(void *unused) {
        cl_uint units;
        for (;; usleep(1)) clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, 4, &units, NULL);
    }"""
    body = f"create_context(); pthread_t other; pthread_create(&other, NULL, ask, NULL); {CRASH}"
    result = shrink_command(tmp_path, program(tmp_path, body, busy))
    assert (result["failure"]["call"], result["calls_after"]) == ("clBuildProgram", 5)


@pytest.mark.slow
def test_two_threads_that_are_stuck(tmp_path, fails_until):
    fails_until(6.0)
    finish = "static void *finish(void *unused) { usleep(200000); clFinish(queue); return NULL; }"
    body = """create_context(); create_queue(); static int data[4]; pthread_t other;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, NULL);
    cl_event gate = clCreateUserEvent(context, NULL); clSetUserEventStatus(gate, -1);
    pthread_create(&other, NULL, finish, NULL);
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof data, data, 1, &gate, NULL);"""
    result = shrink_command(tmp_path, program(tmp_path, body, finish), options=["--app-timeout", 2])
    assert read_trace(tmp_path / "repro.work/trace.jsonl").ending.calls == ("clEnqueueReadBuffer", "clFinish")
    assert (result["failure"]["calls"], result["calls_after"]) == (["clEnqueueReadBuffer"], 8)


def test_a_queue_that_an_unrecorded_call_made_gives_no_result(tmp_path):
    body = """create_context(); cl_command_queue (*make)(cl_context, cl_device_id, cl_ulong, cl_int *);
    make = (void *)(*(cl_icd_dispatch **)context)->clCreateCommandQueue;
    queue = make(context, device, 0, NULL); clFinish(queue);
    size_t size = 1; clEnqueueNDRangeKernel(queue, (cl_kernel)8, 1, NULL, &size, NULL, 0, NULL, NULL);"""
    done = clmin("run", "--", program(tmp_path, body, "#include <CL/cl_icd.h>"), cwd=tmp_path)
    assert done.returncode == 1 and "an object that no recorded call made" in done.stderr
    assert clmin("emit", "--no-run", "repro.work/trace.jsonl", cwd=tmp_path).returncode == 0
    assert "clFinish" not in (tmp_path / "repro/repro.c").read_text()


def test_a_variable_that_the_crash_needs_is_named(tmp_path, built_repro):
    source = r"#ifdef CRASH\n#pragma clang __debug crash\n#endif\nkernel void k(void) {}"
    app = program(tmp_path, f'create_context(); build_program("{source}");')
    result = shrink_command(tmp_path, app, env={"POCL_EXTRA_BUILD_FLAGS": "-DSECRET -DCRASH", "POCL_X": "1"})
    assert result["environment"] == {"POCL_EXTRA_BUILD_FLAGS": "-DCRASH"}
    assert "&& POCL_EXTRA_BUILD_FLAGS=-DCRASH ./repro" in (tmp_path / "repro/report.md").read_text()
    assert subprocess.run([built_repro()]).returncode == 0
    assert subprocess.run([built_repro()], env=os.environ | result["environment"]).returncode < 0


@needs_mesa
def test_a_variable_that_shows_the_device_is_named(tmp_path):
    env = {"OCL_ICD_VENDORS": RUSTICL, "RUSTICL_ENABLE": "llvmpipe", "LP_CL": "1"}
    result = shrink_command(tmp_path, compile_c(TRAP, tmp_path), env=env)
    assert result["environment"] and result["environment"].items() <= env.items()
    done = clmin("replay", "repro.work/trace.jsonl", "--icd", RUSTICL, cwd=tmp_path)
    assert done.returncode == 3 and "RUSTICL_ENABLE=llvmpipe" in done.stderr


@needs_root
def test_a_tmpdir_that_cannot_run_programs(tmp_path):
    (tmp_path / "noexec").mkdir()
    script = 'mount -t tmpfs -o noexec none "$TMPDIR" || exit 99; exec "$@"'
    run = [
        sys.executable,
        "-m",
        "clmin",
        "run",
        "--json",
        "--no-other-drivers",
        "--no-explain",
        "--",
        compile_c(PROGRAMS / "use_after_release.c", tmp_path),
    ]
    environment = os.environ | {"TMPDIR": str(tmp_path / "noexec")}
    if subprocess.run(["unshare", "-m", "sh", "-c", script, "sh", "true"], env=environment).returncode:
        pytest.skip("this machine does not allow mounts")
    done = subprocess.run(
        ["unshare", "-m", "sh", "-c", script, "sh", *run], cwd=tmp_path, env=environment, capture_output=True
    )
    result = json.loads(done.stdout)
    assert (result["fault"], result["repro_c"]["failures"]) == ("application", 5)


@pytest.mark.parametrize("before", ["", "clGetPlatformIDs(1, &platform, NULL);"], ids=["at once", "later"])
def test_a_daemon_is_followed(before, plain_crash, tmp_path):
    app = program(tmp_path, f"{before} if (daemon(0, 0)) return 1; usleep(300000); create_context(); {CRASH}")
    assert recorded(tmp_path, app).ending == plain_crash


def test_a_helper_that_stays_is_not_waited_for(tmp_path):
    app = program(tmp_path, "create_context();")
    assert recorded(tmp_path, "sh", "-c", f"sleep 1000 >&- 2>&- & echo $! > helper; {app}").call_count == 3
    os.kill(int((tmp_path / "helper").read_text()), signal.SIGKILL)


@pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")
@pytest.mark.slow
def test_an_application_in_a_debugger(tmp_path):
    result = shrink_command(tmp_path, "gdb", "-batch", "-ex", "run", "--args", compile_c(TRAP, tmp_path))
    assert (result["failure"]["call"], result["calls_after"]) == ("clBuildProgram", 5)


@needs_root
@pytest.mark.parametrize("first", ["", "create_context();"], ids=["before any call", "later"])
def test_dropped_privileges_are_named(first, tmp_path):
    body = f"""{first} static char data[1 << 17] = {{1, [70000] = 2}};
    for (size_t i = 0; i < sizeof data; i++) data[i] = i;
    if (setuid(65534)) return 1;
    clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, NULL);"""
    done = clmin("record", "--", program(tmp_path, body), cwd=tmp_path)
    assert "Permission denied" in done.stderr and "changes to another user" in done.stderr
    assert done.returncode == (0 if first else 3)


def test_a_driver_that_does_not_load_is_named(trap_trace, tmp_path):
    (tmp_path / "broken.icd").write_text("libabsent.so\n")
    done = clmin("shrink", trap_trace, "--icd", "broken.icd", cwd=tmp_path)
    assert done.returncode == 3 and "broken.icd" in done.stderr and "apt-get" not in done.stderr


def test_apparmor_is_named_with_its_cure(tmp_path, monkeypatch):
    """With stand-ins for bubblewrap and the kernel's switch."""
    (tmp_path / "switch").write_text("1\n")
    (tmp_path / "bwrap").write_text(
        "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
    )
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(bubblewrap, "APPARMOR_SWITCH", tmp_path / "switch")
    assert "/etc/apparmor.d/bwrap" in bubblewrap.find_bubblewrap.__wrapped__().summary


@pytest.mark.parametrize(("host_pointer", "is_lossy"), [("pixels", True), ("NULL", False)])
def test_pixels_in_a_vendors_format_are_marked(host_pointer, is_lossy, tmp_path):
    body = f"""create_context(); static int pixels[16] = {{1}};
    cl_image_format format = {{CL_ABGR, 0x10E5}}; cl_image_desc shape = {{CL_MEM_OBJECT_IMAGE2D, 4, 4}};
    clCreateImage(context, CL_MEM_COPY_HOST_PTR, &format, &shape, {host_pointer}, NULL);"""
    assert bool(recorded(tmp_path, program(tmp_path, body)).lossy) == is_lossy
