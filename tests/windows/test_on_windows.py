"""clmin from its wheel, on Windows's own Python, with no compiler. `make test-windows` runs these."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
from importlib.metadata import version

import pytest

from tests.programs.workload import bury
from tests.simulated.build import CLIENTS
from tests.support import POCL, ROOT, shrink_command
from tests.support import PROGRAMS as COMMON
from tests.targets.machines import wait_for
from tests.windows.wine import FETCHED, PROGRAMS, compile_for_windows, on_windows

INTEL, LOADER = FETCHED / "intel/intelocl64.dll", FETCHED / "intel/OpenCL.dll"
WHEEL = next(ROOT.glob(f"dist/clmin-{version('clmin')}-*-win_amd64.whl"), None)
VIOLATION = "EXCEPTION_ACCESS_VIOLATION"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (INTEL.exists() and WHEEL), reason="needs what `make test-windows` fetches and builds"
    ),
]


class Windows:
    """Its commands run in `directory`, and both that and the installation have awkward names."""

    def __init__(self, prefix, directory):
        self.prefix, self.directory = prefix, directory
        search = (FETCHED / "intel", FETCHED / "python", FETCHED / "python/Library/bin")
        self.env = prefix.env | {"WINEPATH": ";".join(map(on_windows, search))}
        self.scripts = FETCHED / "für clmin" / "Scripts"
        self.temporary = directory.with_name("témp files")
        self.temporary.mkdir()
        directory.mkdir()
        prefix.set_variable("TEMP", on_windows(self.temporary))

    def start(self, *command):
        """Under Wine, Python cannot start with a Linux file as one of its streams."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")} | self.env
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        words = ["wine", *map(str, command)]
        return subprocess.Popen(words, cwd=self.directory, env=env, start_new_session=True, **streams)

    def finish(self, process):
        out, err = (said.decode(errors="replace") for said in process.communicate(timeout=900))
        print(out, err)
        assert "Traceback (most recent call last)" not in err, err
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def install(self):
        mark = self.scripts / hashlib.sha256(WHEEL.read_bytes()).hexdigest()
        if mark.exists():
            return
        shutil.rmtree(self.scripts.parent, ignore_errors=True)
        pip = on_windows(next(FETCHED.glob("wheels/pip-*.whl")) / "pip")
        offline = ("--isolated", "--no-index", "--no-compile", "--find-links", on_windows(FETCHED / "wheels"))
        for command in (
            (FETCHED / "python/python.exe", "-m", "venv", "--without-pip", on_windows(self.scripts.parent)),
            (self.scripts / "python.exe", pip, "install", *offline, on_windows(WHEEL)),
        ):
            done = self.finish(self.start(*command))
            assert done.returncode == 0, done.stderr
        mark.touch()

    def clmin(self, *words):
        return self.finish(self.start(self.scripts / "clmin.exe", *words))

    def shrunk(self, *command, options=("--no-explain",)):
        done = self.clmin("run", "--json", *options, "--", *command)
        assert done.returncode == 0, done.stderr
        result = json.loads(done.stdout)
        assert result["repro_c"]["unbuilt"] and result["repro_py"]["failures"]
        assert (self.directory / "repro/repro.c").exists()
        wait_for(lambda: not any(self.temporary.iterdir()))
        return result

    def compiled(self, source):
        return compile_for_windows(self.directory / "my app.exe", source, "-I", COMMON, LOADER).name


@pytest.fixture
def windows(prefix, tmp_path):
    prefix.install_loader(LOADER)
    prefix.register(INTEL)
    (machine := Windows(prefix, tmp_path / "Zoë's work")).install()
    return machine


def test_doctor_finds_the_driver_in_the_registry_and_says_what_confines_it(windows):
    done = windows.clmin("doctor")
    assert done.returncode == 0, done.stdout
    assert all(
        words in done.stdout
        for words in ("Intel(R) OpenCL", "intelocl64.dll", "job objects", "only repro.py")
    )


def test_a_crash_in_a_call_among_a_thousand(windows):
    (source := windows.directory / "buried.c").write_text(bury(COMMON / "compiler_trap.c", 1000))
    result = windows.shrunk(windows.compiled(source))
    assert (result["failure"]["exception"], result["failure"]["call"]) == (
        "EXCEPTION_ILLEGAL_INSTRUCTION",
        "clBuildProgram",
    )
    assert result["calls_before"] >= 1000 and result["calls_after"] == 5
    assert result["failure"]["module"] == result["backtrace"][0]["module"] == "common_clang64.dll"


def test_a_pyopencl_script_that_crashes_on_the_drivers_thread(windows):
    result = windows.shrunk(
        on_windows(windows.scripts / "python.exe"), on_windows(PROGRAMS / "stray_write.py")
    )
    assert (result["failure"]["exception"], result["failure"]["module"]) == (VIOLATION, "compiled kernel")
    assert (windows.directory / "repro/trace.jsonl").read_text().count('"clEnqueueNDRangeKernel"') == 1


def test_a_hang(windows):
    result = windows.shrunk(
        windows.compiled(PROGRAMS / "endless.c"), options=("--no-explain", "--app-timeout", "10")
    )
    assert (result["failure"]["kind"], result["failure"]["call"]) == ("hang", "clFinish")
    assert "clEnqueueCopyBuffer" not in (windows.directory / "repro/repro.c").read_text()


def test_a_wrong_answer_and_its_workaround(windows):
    program = windows.compiled(PROGRAMS / "butterflies.c")
    result = windows.shrunk(program, options=("--rerun", "--explain-for", "120"))
    assert result["failure"]["kind"] == "mismatch" and result["workarounds"][0]["on_application"]
    assert windows.finish(windows.start(program)).returncode == 1
    assert windows.clmin("apply", "repro.work/workaround.toml", "--", program).returncode == 0


def test_a_java_program(windows, simulated_dll, tmp_path):
    windows.prefix.register(shutil.copy(simulated_dll("unbuilt_binary"), tmp_path / "simulated.dll"))
    java = on_windows(FETCHED / "java/Library/lib/jvm/bin/java.exe")
    result = windows.shrunk(java, "-XX:-CreateCoredumpOnCrash", on_windows(PROGRAMS / "CachedBinary.java"))
    assert (result["failure"]["exception"], result["failure"]["call"]) == (
        VIOLATION,
        "clCreateKernelsInProgram",
    )
    assert result["expected"] == "CL_INVALID_PROGRAM_EXECUTABLE"


def test_ctrl_c_and_a_budget_leave_a_result_that_can_be_resumed(windows, simulated_dll, tmp_path):
    windows.prefix.register(shutil.copy(simulated_dll("poison"), tmp_path / "simulated.dll"))
    assert windows.clmin("record", "--", windows.compiled(CLIENTS / "clear_and_copy.c")).returncode == 0
    shrink = ("shrink", "trace.jsonl", "--json", "--no-explain")
    running = windows.start(windows.scripts / "clmin.exe", *shrink)
    wait_for((windows.directory / "repro.work/checkpoint.json").exists)
    os.killpg(running.pid, signal.SIGINT)
    done = windows.finish(running)
    assert (done.returncode, json.loads(done.stdout)["stopped_early"]) == (130, "interrupted")
    assert json.loads(windows.clmin(*shrink, "--resume", "--budget", "1").stdout)["stopped_early"] == "budget"
    result = json.loads(windows.clmin(*shrink, "--resume").stdout)
    assert result["stopped_early"] is None and result["failure"]["call"] == "clEnqueueCopyBuffer"


def test_from_linux_a_wrong_answer_is_held_against_linuxs_drivers_and_tools(windows, with_oclgrind):
    options = ("--target", "wine:", "--reference", POCL)
    result = shrink_command(
        windows.directory, windows.compiled(PROGRAMS / "butterflies.c"), options=options, env=windows.env
    )
    assert (result["failure"]["kind"], result["fault"]) == ("mismatch", "driver")
    assert result["repro_c"]["failures"] and result["control"]["passes"]
