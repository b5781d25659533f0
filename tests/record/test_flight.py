"""A trace that is kept within a size."""

import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from clmin.check.checker import check_trace
from clmin.check.gaps import without_gaps
from clmin.errors import BadInput
from clmin.native.build import binaries
from clmin.record.options import parse_max_size
from clmin.trace.reader import read_trace
from clmin.trace.values import Wild
from tests.record.recordings import SOURCES, calls_to, preloaded, record, verify
from tests.support import POCL, PROGRAMS, ROOT, clmin, compile_c

SIZE = 1 << 20
BOUNDED = {"CLMIN_MAX_SIZE": "1M"}


@pytest.fixture
def program(scenarios):
    return scenarios("flight")


def size_of(directory):
    """By length or by blocks, whichever is more."""
    files = [path.stat() for path in directory.rglob("*")]
    return max(sum(file.st_size for file in files), sum(file.st_blocks * 512 for file in files))


def bounded(directory, *command, env=None):
    trace = record(directory, *command, env=BOUNDED | (env or {}))
    assert size_of(directory) <= SIZE
    assert trace.has_dropped
    return trace


def broken_rules(trace):
    """Cautions too, since in a lossy trace most findings become those."""
    return {finding.rule for finding in check_trace(trace)} - {"unfinished"}


def differences(trace):
    result = verify(trace)
    assert (result.failures, result.stopped_early) == (0, 0), (result.outcomes, result.output)
    return result.differences


def assert_gives_the_same_statuses(trace):
    assert [found for found in differences(trace) if not found.recorded.startswith("data")] == []


def test_live_objects_keep_their_contents_arguments_and_references(program, tmp_path):
    trace = bounded(tmp_path, program, "old_contents")
    assert (broken_rules(trace), differences(trace)) == (set(), ())
    assert len([call for call in trace.calls if call.answer]) == 12


def test_what_a_user_event_holds_back_is_kept_whole(program, tmp_path):
    trace = bounded(tmp_path, program, "held_back")
    assert (broken_rules(trace), differences(trace)) == (set(), ())
    (wait,), (setter,) = calls_to(trace, "clWaitForEvents"), calls_to(trace, "clSetUserEventStatus")
    assert wait.id < setter.id <= wait.until
    assert calls_to(trace, "clReleaseMemObject")[0].callback


def test_a_leak_costs_only_what_is_leaked(program, tmp_path):
    trace = bounded(tmp_path, program, "leaks")
    assert any("live objects" in reason and "too many" in reason for reason in trace.lossy)
    assert (broken_rules(without_gaps(trace)), differences(trace)) == (set(), ())
    assert clmin("check", "trace.jsonl", cwd=tmp_path).returncode == 0


def test_data_goes_before_calls(program, tmp_path):
    trace = bounded(tmp_path, program, "frames")
    has_data = [not call["ptr"].is_zero for call in calls_to(trace, "clEnqueueWriteBuffer")]
    assert (len(has_data), has_data, has_data[-3:]) == (60, sorted(has_data), [True] * 3)
    assert trace.lossy == ("dropped old data, which a replay takes for zeros, to stay within a size of 1M",)
    assert differences(trace) == ()


def test_of_a_frame_larger_than_the_trace_the_start_is_kept(program, tmp_path):
    trace = bounded(tmp_path, program, "huge_frames")
    assert (len(calls_to(trace, "clEnqueueWriteBuffer")), differences(trace)) == (3, ())


def test_source_larger_than_the_trace_cuts_it_short(program, tmp_path):
    done = clmin("record", "--max-size", "1M", "--", program, "huge_source", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "finished\n")
    assert "does not fit in the size limit" in done.stderr
    assert size_of(tmp_path) <= SIZE


def test_a_handle_whose_calls_are_gone_is_unknown(program, tmp_path):
    (call,) = calls_to(bounded(tmp_path, program, "stale_handle"), "clSetKernelArg")
    assert isinstance(call["arg_value"], Wild)


@pytest.mark.slow
def test_a_kernel_is_not_blamed_for_data_that_was_dropped(program, tmp_path):
    bounded(tmp_path, program, "computed_offset")
    done = clmin("shrink", "--json", "--no-other-drivers", "trace.jsonl", cwd=tmp_path)
    result = json.loads(done.stdout)
    assert (result["failure"]["signal"], result["fault"]) == ("SIGSEGV", "unknown")
    assert "--max-size" in result["reasons"][-1]


def test_each_process_has_the_size_and_keeps_its_own_data(program, tmp_path):
    script = f"{program} frames; {program} old_contents; {program} frames"
    done = clmin("record", "--max-size", "1M", "--", "sh", "-c", script, cwd=tmp_path)
    assert "The recorder dropped old data" in done.stderr
    assert [read_trace(path).has_dropped for path in tmp_path.glob("*.jsonl")] == [True] * 3
    assert [path.name for path in tmp_path.glob("*.blobs")] == ["trace.jsonl.blobs"]
    assert size_of(tmp_path) <= 3 * SIZE


def test_the_blobs_of_an_earlier_recording_stay(program, tmp_path):
    record(tmp_path, program, "frames")
    (tmp_path / "trace.jsonl").rename(tmp_path / "earlier.jsonl")
    record(tmp_path, program, "frames", env=BOUNDED)
    assert len(calls_to(read_trace(tmp_path / "earlier.jsonl"), "clEnqueueWriteBuffer")) == 60


def test_a_trace_that_does_not_fail_asks_for_more_room(program, tmp_path):
    done = clmin("run", "--no-other-drivers", "--max-size", "1M", "--", program, "frames", cwd=tmp_path)
    assert (done.returncode, "record again with a larger --max-size" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("text", "size"),
    [("1048576", SIZE), ("1024k", SIZE), ("32M", 32 << 20), ("2G", 2 << 30)]
    + [(text, None) for text in ("1023K", "0", "M", "-1M", "1.5G", "32MB", "9999999999T", "9" * 30)],
)
def test_the_option_and_the_variable_take_the_same_sizes(scenarios, text, size, tmp_path):
    done = preloaded(tmp_path, scenarios("process"), "brief", env={"CLMIN_MAX_SIZE": text})
    assert (done.returncode, (tmp_path / "trace.jsonl").exists()) == (0, bool(size))
    if size:
        assert parse_max_size(text) == size
    else:
        assert b"CLMIN_MAX_SIZE must be a size" in done.stderr
        with pytest.raises(BadInput, match="--max-size"):
            parse_max_size(text)


@pytest.mark.parametrize("kills", [4, pytest.param(100, marks=pytest.mark.slow)])
def test_killed_at_any_moment_it_is_within_its_size_and_replays(program, kills, tmp_path):
    chance, dropped = random.Random(kills), 0
    for seed in range(kills):
        directory = tmp_path / str(seed)
        directory.mkdir()
        variables = os.environ | BOUNDED | {"LD_PRELOAD": str(binaries().recorder)}
        command = [program, "endless", str(seed)]
        with subprocess.Popen(command, cwd=directory, env=variables, stdout=subprocess.PIPE) as application:
            try:
                assert application.stdout.readline() == b"started\n"
                for _ in range(chance.randint(1, 20)):
                    application.send_signal(signal.SIGCONT)
                    time.sleep(chance.uniform(0, 0.04))
                    application.send_signal(signal.SIGSTOP)
                    assert os.WIFSTOPPED(os.waitpid(application.pid, os.WUNTRACED)[1])
                    assert size_of(directory) <= SIZE
                application.send_signal(signal.SIGCONT)
                time.sleep(chance.uniform(0, 0.04))
            finally:
                application.kill()
        trace = read_trace(directory / "trace.jsonl")
        dropped += trace.has_dropped
        # One thread does release objects while the other's user event is not set.
        assert (size_of(directory) <= SIZE, broken_rules(trace) - {"released-too-early"}) == (True, set())
        assert_gives_the_same_statuses(trace)
    assert dropped > kills // 2


@pytest.mark.parametrize("cuts", [2, pytest.param(25, marks=pytest.mark.slow)])
@pytest.mark.parametrize("scenario", ["every_function", "usm_links", "commands"])
def test_what_follows_any_cut_replays(scenario, cuts, tmp_path, monkeypatch):
    source = PROGRAMS / ("every_function.c" if scenario == "every_function" else "extensions.c")
    if scenario == "usm_links":
        flags = ("-shared", "-fPIC", "-Wl,-Bsymbolic", f'-DPOCL="{Path(POCL).read_text().strip()}"')
        (tmp_path / "simulated").mkdir()
        driver = compile_c(ROOT / "tests/simulated/extensions.c", tmp_path / "simulated", *flags)
        (tmp_path / "simulated.icd").write_text(f"{driver}\n")
        monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "simulated.icd"))
    program = compile_c(source, tmp_path, "-fsanitize-coverage=trace-pc", SOURCES / "interrupt.c")
    blocks = int(preloaded(tmp_path, program, scenario).stderr.split()[-1])
    # Kernels that have run are dropped, and with them what they wrote.
    allowed = broken_rules(read_trace(tmp_path / "trace.jsonl")) | {"uninitialised"}
    for block in random.Random(cuts).sample(range(1, blocks), min(cuts, blocks - 1)):
        (directory := tmp_path / str(block)).mkdir()
        trace = bounded(directory, program, scenario, env={"INTERRUPT_AT": str(block)})
        assert (broken_rules(trace) - allowed, without_gaps(trace).call_count) == (set(), trace.call_count)
        assert_gives_the_same_statuses(trace)
