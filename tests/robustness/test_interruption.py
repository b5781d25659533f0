"""Whole shrinks that are killed, interrupted, or aimed at one DIR."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest

from clmin.output.work_directory import WorkDirectory
from clmin.trace.reader import read_trace
from tests.robustness.watching import Place, wait_until


def start(place, crash, *options):
    return place.start("shrink", crash[0], "--icd", crash[1], "--no-other-drivers", *options)


def finish(process):
    errors = process.communicate()[1]
    assert "Traceback" not in errors, errors
    return process.returncode


def whole_result(directory):
    result = json.loads((directory / "result.json").read_text())
    assert sorted(os.listdir(directory)) == sorted(result["files"])
    assert read_trace(directory / "trace.jsonl").call_count == result["calls_after"]
    assert (directory / "repro.c").read_text().rstrip().endswith("}")
    return result


def snapshot(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture(scope="module")
def uninterrupted(crash, tmp_path_factory):
    """Its DIR, and the seconds that it took."""
    place, started = Place(tmp_path_factory.mktemp("whole")), time.monotonic()
    assert finish(start(place, crash)) == 0
    return place.directory / "repro", time.monotonic() - started


@pytest.mark.parametrize(("rounds", "kills"), [(1, 3), pytest.param(20, 5, marks=pytest.mark.slow)])
def test_kill_and_resume(rounds, kills, crash, uninterrupted, place):
    """In rounds, since after a few resumptions nothing is left of the search to interrupt."""
    chance, original = random.Random(1), crash[0].read_bytes()
    out, checkpoint = place.directory / "repro", place.directory / "repro.work" / "checkpoint.json"
    for _ in range(rounds):
        checkpoint.unlink(missing_ok=True)
        killed = 0
        while killed < kills:
            process = start(place, crash, "--resume")
            # Python's own start-up is not worth a kill, and the search is the short part of the rest.
            wait_until(lambda process=process: process.poll() is not None or any(place.temporary.iterdir()))
            try:
                process.wait(uninterrupted[1] * chance.random() ** 3)
            except subprocess.TimeoutExpired:
                process.kill()
            assert finish(process) in (0, -signal.SIGKILL)
            killed += process.returncode != 0
            place.wait_until_clean()
            assert not out.exists() or whole_result(out)
        assert finish(start(place, crash, "--resume")) == 0
        result = whole_result(out)
        assert result["calls_after"] == whole_result(uninterrupted[0])["calls_after"]
        assert (result["calls_before"], result["repro_c"]["failures"]) == (32, 5)
        assert (out / "trace.jsonl").stat().st_size <= (uninterrupted[0] / "trace.jsonl").stat().st_size
    assert crash[0].read_bytes() == original


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_ctrl_c_writes_the_best_so_far(number, crash, place):
    process = start(place, crash)
    wait_until((place.directory / "repro.work" / "checkpoint.json").exists)
    os.killpg(process.pid, number)
    assert finish(process) == 130
    result = whole_result(place.directory / "repro")
    assert result["stopped_early"] == "interrupted" and result["calls_after"] < result["calls_before"]
    place.wait_until_clean()


@pytest.mark.slow
def test_ctrl_c_at_any_moment(crash, uninterrupted, place):
    chance = random.Random(2)
    for number in range(20):
        process = start(place, crash, "-o", number)
        wait_until((place.directory / f"{number}.work" / "checkpoint.json").exists)
        time.sleep(uninterrupted[1] * chance.random() ** 2 / 2)
        process.send_signal(signal.SIGINT)
        assert finish(process) in (0, 130, -signal.SIGINT)
        whole_result(place.directory / str(number))


def test_second_run_at_one_dir_is_refused(crash, uninterrupted, place):
    out = shutil.copytree(uninterrupted[0], place.directory / "repro")
    (place.directory / "alias").symlink_to(out)
    with WorkDirectory(out):
        process = start(place, crash, "-o", "alias")
        assert "another clmin is writing to" in process.communicate()[1]
    assert process.returncode == 2 and snapshot(out) == snapshot(uninterrupted[0])


@pytest.mark.slow
def test_runs_that_start_together(crash, place):
    codes = [finish(process) for process in [start(place, crash) for _ in range(4)]]
    assert 0 in codes and set(codes) <= {0, 2}
    whole_result(place.directory / "repro")


def test_failed_run_keeps_the_earlier_result(crash, uninterrupted, place):
    out = shutil.copytree(uninterrupted[0], place.directory / "repro")
    (place.directory / "short.jsonl").write_text("".join(crash[0].read_text().splitlines(True)[:9]))
    assert finish(start(place, ("short.jsonl", crash[1]))) == 1
    assert snapshot(out) == snapshot(uninterrupted[0])


@pytest.mark.parametrize("module", ["typer", "clmin.trace.reader", "structlog", "numpy._core"])
def test_ctrl_c_during_start_up_is_quiet(module, crash, tmp_path):
    program = f"""
import os, signal, sys
from clmin.cli.main import main
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, args: (event, *args[:1]) == ("import", "{module}") and os.kill(os.getpid(), 2))
main()
"""
    command = [sys.executable, "-c", program, "shrink", crash[0], "--icd", crash[1]]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")
