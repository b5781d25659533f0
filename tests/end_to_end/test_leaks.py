import json
import os
import re
import subprocess

import pytest

from tests.support import PROGRAMS, clmin, compile_c, shrink_command


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    return compile_c(PROGRAMS / "rounds.c", tmp_path_factory.mktemp("rounds"))


def run(program, env=None):
    return subprocess.run([program], env=os.environ | (env or {}), capture_output=True, text=True)


def test_what_is_never_released_is_the_applications_fault(service, tmp_path, built_repro):
    result = shrink_command(tmp_path, service, "event", 200, options=["--leak"])
    assert (result["failure"]["kind"], result["failure"]["call"]) == ("leak", "clEnqueueCopyBuffer")
    assert result["fault"] == "application" and result["calls_after"] <= 9
    assert result["repro_c"]["failures"] and result["repro_py"]["failures"]
    done = run(built_repro())
    assert done.returncode == 1 and re.search(r"round 64: \d+ bytes more in each round", done.stderr)
    source = tmp_path / "repro/repro.c"
    source.write_text(
        source.read_text().replace("expect_steady(ROUNDS", "clReleaseEvent(event), expect_steady(ROUNDS")
    )
    assert run(built_repro()).returncode == 0
    assert clmin("replay", "repro/trace.jsonl", cwd=tmp_path).returncode == 1


def test_growth_in_a_tidy_loop_is_the_simulated_drivers(
    service, tmp_path, simulated, built_repro, calls_left
):
    result = shrink_command(tmp_path, service, "tidy", 200, options=["--leak"], env=simulated("growth"))
    assert (result["failure"]["kind"], result["fault"]) == ("leak", "driver")
    looped = [line["call"] for line in calls_left() if "loop" in line]
    assert looped.count("clCreateBuffer") == looped.count("clReleaseMemObject")
    assert "clEnqueueCopyBuffer" in looped and "clFinish" in looped
    assert [run(built_repro(), simulated(fault)).returncode for fault in ("growth", "none")] == [1, 0]


@pytest.mark.parametrize(
    "fault",
    [pytest.param(None, marks=pytest.mark.slow), "cache"],
    ids=["PoCL", "a simulated cache that fills"],
)
def test_no_leak_is_made_up(fault, service, tmp_path, simulated):
    done = clmin("run", "--leak", "--", service, "late", 200, cwd=tmp_path, env=fault and simulated(fault))
    assert done.returncode == 1 and "did not grow" in done.stderr


def test_a_leak_is_counted_and_offered(service, tmp_path):
    clmin("record", "--", service, "retain", 50, cwd=tmp_path)
    for command in ("show", "check"):
        done = clmin(command, "trace.jsonl", "--json", cwd=tmp_path)
        most = json.loads(done.stdout)["never_released"][0]
        assert (done.returncode, most["call"], most["count"]) == (0, "clCreateBuffer", 52)
        assert "52 memory objects from clCreateBuffer" in clmin(command, "trace.jsonl", cwd=tmp_path).stdout
    assert "add --leak" in clmin("shrink", "trace.jsonl", "--no-other-drivers", cwd=tmp_path).stderr
