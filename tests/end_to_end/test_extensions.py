"""Command buffers on PoCL, and unified shared memory and unknown functions on a simulated driver."""

import functools
import subprocess
import sys
from pathlib import Path

import pytest

from clmin.api import host
from clmin.check.checker import check_trace
from clmin.check.gaps import without_gaps
from clmin.hosts.machine import open_machine
from clmin.hosts.options import MachineOptions
from clmin.kernel.facts.findings import Level
from clmin.oclgrind.checker import Checker
from clmin.run.runner import Goal, Runner
from clmin.trace.plain_enqueues import with_plain_enqueues
from clmin.trace.plain_memory import with_buffers, with_svm
from clmin.trace.values import Ref, Wild
from tests.record.recordings import assert_replays, calls_to, functions, record, verify
from tests.support import POCL, PROGRAMS, ROOT, clmin, compile_c, shrink_command

STRICT = ("-Wall", "-Wextra", "-Werror")


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """The program, on the simulated driver, which has PoCL's command buffers."""
    directory = tmp_path_factory.mktemp("extensions")
    flags = ("-shared", "-fPIC", "-Wl,-Bsymbolic", f'-DPOCL="{Path(POCL).read_text().strip()}"')
    driver = compile_c(ROOT / "tests/simulated/extensions.c", tmp_path_factory.mktemp("driver"), *flags)
    (directory / "simulated.icd").write_text(f"{driver}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OCL_ICD_VENDORS", str(directory / "simulated.icd"))
        yield compile_c(PROGRAMS / "extensions.c", directory)


def answers(trace):
    return [call.answer for call in trace.calls if call.answer]


@pytest.fixture(scope="module")
def recorded(app, tmp_path_factory):
    """Gives a scenario's trace and its directory."""

    @functools.cache
    def of(scenario):
        directory = tmp_path_factory.mktemp(scenario)
        return record(directory, app, scenario, status=-11 if "far_index" in scenario else 0), directory

    return of


@pytest.mark.parametrize("scenario", ["usm", "usm_links", "commands"])
def test_the_replay_and_both_repros_read_what_the_application_did(recorded, scenario, tmp_path):
    trace, directory = recorded(scenario)
    assert (trace.lossy, check_trace(trace), bool(answers(trace))) == ((), [], True)
    assert_replays(trace)
    assert (
        clmin("emit", "--include-private", "--no-run", directory / "trace.jsonl", cwd=tmp_path).returncode
        == 0
    )
    repro = tmp_path / "repro"
    in_c = record(repro, compile_c(repro / "repro.c", repro, *STRICT), name="c.jsonl")
    in_python = record(repro, sys.executable, "repro.py", name="python.jsonl")
    assert answers(in_c) == answers(in_python) == answers(trace)


def test_the_host_is_not_taken_to_write_what_a_kernel_did_through_a_pointer(recorded):
    trace, _ = recorded("usm_links")
    writes = {call.object("to"): call["data"].pointers for call in trace.calls_to(host.WRITE)}
    assert (len(trace.calls_to(host.WRITE)), writes) == (2, {"svm1": ((0, Ref("svm2", 256)),), "svm2": ()})
    assert with_buffers(trace) is None


@pytest.mark.parametrize(
    ("scenario", "translate"), [("usm", with_svm), ("usm", with_buffers), ("commands", with_plain_enqueues)]
)
def test_a_translation_reads_the_same_data(recorded, scenario, translate):
    trace, _ = recorded(scenario)
    plain = translate(trace)
    assert [call.name for call in plain.calls if call.function.extension] == []
    assert answers(plain) == answers(trace)
    result = verify(plain)
    assert (result.failures, result.stopped_early, result.differences) == (0, 0, ())


@pytest.mark.parametrize(
    ("scenario", "error"),
    [
        ("usm", None),
        ("commands", None),
        ("usm_far_index", "Invalid write"),
        ("commands_far_index", "Invalid write"),
    ],
)
def test_oclgrind_checks_the_kernels(recorded, scenario, error):
    trace, _ = recorded(scenario)
    with open_machine(MachineOptions(), trace) as machine:
        found = Checker(Runner(machine.workers, Goal())).check(trace)
    violations = " ".join(each.what for each in found.at(Level.VIOLATION))
    assert error in violations if error else (found.obstacle, violations) == ("", "")


def test_a_simulated_fault_in_a_usm_copy(app, tmp_path, calls_left, built_repro):
    result = shrink_command(tmp_path, app, "usm_odd_copy")
    assert (result["failure"]["call"], result["lossy"]) == ("clEnqueueMemcpyINTEL", [])
    assert [line["call"] for line in calls_left()][4:] == ["clDeviceMemAllocINTEL", "clEnqueueMemcpyINTEL"]
    assert result["audit"]["found"] == 0
    assert subprocess.run([built_repro()], capture_output=True).returncode == -11


def test_commands_are_deleted_inside_a_buffer(app, tmp_path, fails_until, calls_left, built_repro):
    fails_until(3.1)
    shrink_command(tmp_path, app, "commands_rect")
    names = [line["call"] for line in calls_left()]
    assert [name for name in names if name.startswith("clCommand")] == ["clCommandCopyBufferRectKHR"]
    assert len(names) <= 11
    assert subprocess.run([built_repro()], capture_output=True).returncode == -11


@pytest.mark.slow
def test_an_overrun_in_a_command_buffer_becomes_a_plain_launch(app, tmp_path, calls_left):
    result = shrink_command(tmp_path, app, "commands_far_index")
    assert result["fault"] == "application"
    assert [line["call"] for line in calls_left() if "KHR" in line["call"]] == []


def test_a_crash_in_an_unknown_function_is_reported_as_such(app, tmp_path):
    done = clmin("run", "--no-other-drivers", "--", app, "unknown_crash", cwd=tmp_path)
    assert "inside an OpenCL call that clmin cannot replay: SIGSEGV in clCrashSIMULATED" in done.stderr


def test_a_handle_from_an_unknown_function_is_neither_data_nor_an_older_object(app, tmp_path):
    trace = record(tmp_path, app, "unknown_handle")
    assert [call.called for call in trace.calls_to(host.UNRECORDED)] == ["clCreateBufferSIMULATED"]
    assert isinstance(calls_to(trace, "clSetKernelArg")[0]["arg_value"], Wild)
    assert {"clSetKernelArg", "clEnqueueNDRangeKernel"}.isdisjoint(functions(without_gaps(trace)))
