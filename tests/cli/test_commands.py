"""The contract: commands, exit codes and JSON fields."""

import itertools
import json
import math
import os
import re
import subprocess
import sys

import pytest

import clmin as api
from clmin.commands import shrink as shrink_run
from clmin.errors import OutOfTime
from clmin.hosts.options import MachineOptions
from clmin.pipeline import verify
from clmin.replay.pool import Pool
from clmin.run.options import ShrinkOptions
from clmin.session import open_session
from tests.support import ROOT, clmin

CRASH = ROOT / "traces" / "build_option_dangling.jsonl"
BRIEF = ("--no-other-drivers", "--no-explain")
COMMANDS = ("demo", "record", "shrink", "run", "replay", "show", "emit", "check", "doctor")


def rewritten(tmp_path, old, new):
    text = CRASH.read_text()
    assert old in text
    (tmp_path / "trace.jsonl").write_text(text.replace(old, new))
    return tmp_path / "trace.jsonl"


@pytest.fixture
def passing(tmp_path):
    lines = CRASH.read_text().splitlines(keepends=True)
    opening = itertools.takewhile(lambda line: "clBuildProgram" not in line, lines)
    (tmp_path / "passing.jsonl").write_text("".join(opening) + '{"end": {"kind": "pass"}}\n')
    return tmp_path / "passing.jsonl"


@pytest.fixture(scope="module")
def shrunk(tmp_path_factory):
    """One whole shrink, for all the tests that only look at it: its DIR, and how the command ended."""
    directory, before = tmp_path_factory.mktemp("shrunk"), CRASH.read_bytes()
    done = clmin("shrink", CRASH, "-o", "out", "-j", "3", "--json", "--no-other-drivers", cwd=directory)
    assert done.returncode == 0, done.stderr
    assert CRASH.read_bytes() == before
    return directory / "out", done


@pytest.fixture
def small(shrunk):
    """The trace of its result, for the tests in which there need be nothing to delete."""
    return shrunk[0] / "trace.jsonl"


def test_shrink_writes_the_contracts_files_and_fields(shrunk):
    out, done = shrunk
    result = json.loads(done.stdout)
    assert {p.name for p in out.iterdir()} == {
        "repro.c",
        "repro.py",
        "trace.jsonl",
        "report.md",
        "result.json",
    }
    assert result == json.loads((out / "result.json").read_text())
    assert result["calls_before"] > 100 and result["calls_after"] == 5
    assert result["replays"] > result["call_replays"] > 0
    assert (
        result["failure"].items() >= {"kind": "signal", "signal": "SIGSEGV", "call": "clBuildProgram"}.items()
    )
    assert (result["fault"], result["expected"]) == ("driver", "CL_INVALID_BUILD_OPTIONS")
    assert result["repro_c"].items() >= {"runs": 5, "failures": 5}.items()
    assert result["passes"]["simplify_arguments"]["wins"] > 0
    assert "\x1b" not in done.stderr


def test_the_result_does_not_depend_on_the_number_of_jobs(small, tmp_path):
    assert clmin("shrink", CRASH, "-j", "1", *BRIEF, cwd=tmp_path).returncode == 0
    assert (tmp_path / "repro/trace.jsonl").read_text() == small.read_text()


@pytest.mark.parametrize(
    ("is_cpu", "most_at_once"), [pytest.param(True, 2, marks=pytest.mark.slow), (False, 1)]
)
def test_a_result_found_with_several_jobs_on_a_gpu_is_confirmed_alone(
    tmp_path, monkeypatch, is_cpu, most_at_once
):
    step, unread, counts = [""], set(), {"confirm_best": [], "verify_repros": []}
    submit = Pool.submit

    def watched(pool, job, hosts):
        run = submit(pool, job, hosts)
        if step[0] not in counts:
            return run
        unread.add(run)
        counts[step[0]].append(len(unread))
        return run.then(lambda outcome: unread.discard(run) or outcome)

    monkeypatch.setattr(Pool, "submit", watched)
    monkeypatch.setattr("clmin.search.bench.runs_on_cpu", lambda trace: is_cpu)
    options = ShrinkOptions(tmp_path / "repro", MachineOptions(jobs=2), other_drivers=False)
    with open_session(CRASH, options) as session:
        result = shrink_run.shrink(session, lambda progress: step.__setitem__(0, progress.step))
    assert result.repro_c.failures == result.repro_py.failures == 5
    assert [min(2, max(seen)) for seen in counts.values()] == [most_at_once] * 2


def test_a_spent_budget_still_gives_a_verified_repro(tmp_path):
    done = clmin("shrink", CRASH, "--budget", "0", "--json", "--no-other-drivers", cwd=tmp_path)
    result = json.loads(done.stdout)
    assert (done.returncode, result["stopped_early"], result["scrubbed"]) == (0, "budget", True)
    assert result["repro_c"]["failures"] == result["repro_c"]["runs"] >= 1
    assert sum(each["attempts"] for each in result["passes"].values()) <= 4


def test_a_budget_that_runs_out_after_the_search_is_an_early_stop_too(tmp_path, monkeypatch):
    def too_slow(self, *series):
        raise OutOfTime

    monkeypatch.setattr(verify._Verifier, "best_python", too_slow)
    result = api.shrink(CRASH, tmp_path / "out", budget=600, other_drivers=False, explain_for=0)
    assert (result.stopped_early, result.repro_c.failures > 0) == ("budget", True)


def test_the_events_say_what_was_run_and_what_came_of_it(shrunk):
    out, done = shrunk
    result = json.loads(done.stdout)
    events = [json.loads(line) for line in (out.parent / "out.work/events.jsonl").read_text().splitlines()]
    stages = [event["stage"] for event in events if event["event"] == "stage ended"]
    assert stages == ["reproduce", "reduce", "deliver", "verify", "judge", "explain", "deliver"]
    replays = [event for event in events if (event["event"], event["stage"]) == ("replayed", "reduce")]
    assert all(event.keys() >= {"pass", "candidate", "verdict", "seconds"} for event in replays)
    failing = {event["candidate"] for event in replays if event["verdict"] == "the failure"}
    adopted = [event["candidate"] for event in events if event["event"] == "adopted"]
    assert failing >= set(adopted) and len(adopted) == sum(each["wins"] for each in result["passes"].values())


def test_with_no_compiler_the_verdict_rests_on_repro_py(small, tmp_path):
    done = clmin("shrink", small, "--cc", "absent-cc", *BRIEF, cwd=tmp_path)
    assert done.returncode == 0 and "not built: there is no C compiler" in done.stdout
    result = json.loads((tmp_path / "repro/result.json").read_text())
    assert result["repro_c"]["unbuilt"] and result["repro_py"]["failures"] and result["backtrace"]
    assert result["evidence"][0]["status"] == "proved" and "repro.py failed" in result["evidence"][0]["why"]


@pytest.mark.parametrize(
    "option",
    [
        {"jobs": -1},
        {"jobs": 0},
        {"jobs": 1.5},
        {"timeout": -3},
        {"timeout": math.nan},
        {"timeout": "1"},
        {"budget": -1},
    ],
    ids=str,
)
def test_the_python_api_refuses_what_the_command_would(option, tmp_path):
    with pytest.raises(api.BadInput, match=f"^{next(iter(option))} must be"):
        api.shrink(CRASH, tmp_path / "out", **option)
    assert not any(tmp_path.iterdir())


def test_traces_in_memory_that_differ_only_in_source_do_not_share_a_checkpoint(tmp_path):
    first, second = api.load(CRASH), api.load(rewritten(tmp_path, "kernel void", "kernel  void"))
    api.shrink(first, tmp_path / "out", other_drivers=False, budget=0)
    assert api.shrink(first, tmp_path / "out", other_drivers=False, budget=0, resume=True).repro_c.failures
    with pytest.raises(api.BadInput, match="another trace"):
        api.shrink(second, tmp_path / "out", resume=True)


def test_counts_read_as_english(small, tmp_path):
    assert "5 calls; the repro has 5," in clmin("shrink", small, *BRIEF, cwd=tmp_path).stdout
    assert clmin("replay", small).stdout.endswith(": 1 of 1 run\n")


def test_a_repro_that_cannot_be_built_is_exit_4_and_says_so_at_the_top(small, tmp_path):
    assert clmin("shrink", small, "--cc", "false", *BRIEF, cwd=tmp_path).returncode == 4
    assert "repro.c was not seen to reproduce" in (tmp_path / "repro/report.md").read_text()[:400]
    assert "NOT RUN" in (tmp_path / "repro/repro.c").read_text()[:400]


def test_a_trace_that_passes_is_exit_1_for_shrink_and_0_for_replay(tmp_path, passing):
    done = clmin("shrink", passing, cwd=tmp_path)
    assert done.returncode == 1 and "does not fail" in done.stderr
    assert clmin("replay", passing).returncode == 0
    assert clmin("check", passing).returncode == 0


def test_replay_reports_the_rate():
    done = clmin("replay", CRASH, "--times", "3", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["runs"], result["failures"]) == (1, 3, 3)
    assert result["failure"]["call"] == "clBuildProgram"


def test_check_names_the_call_the_rule_and_the_error():
    done = clmin("check", CRASH, "--json")
    (violation,) = json.loads(done.stdout)["violations"]
    assert done.returncode == 1
    assert (violation["call"], violation["rule"]) == ("clBuildProgram", "bad-options")
    assert violation["expected"] == "CL_INVALID_BUILD_OPTIONS"


def test_show_filters_and_shortens():
    whole = json.loads(clmin("show", CRASH, "--json", "--all").stdout)
    builds = json.loads(clmin("show", CRASH, "--json", "--function", "clBuild*").stdout)["listing"]
    assert [row["call"] for row in builds] == ["clBuildProgram"] * whole["functions"]["clBuildProgram"]
    assert [
        row["number"]
        for row in json.loads(clmin("show", CRASH, "--json", "--range", "2:3").stdout)["listing"]
    ] == [2, 3]
    assert json.loads(clmin("show", CRASH, "--json", "--thread", "7").stdout)["listing"] == []
    assert all(
        "program2" in line
        for line in clmin("show", CRASH, "--object", "program2").stdout.split("\n\n")[0].splitlines()
    )
    text = clmin("show", CRASH).stdout
    assert "earlier lines are left out" in text and "did not return" in text


@pytest.mark.parametrize("command", ["shrink", "replay", "show", "emit", "check"])
def test_a_missing_trace_is_exit_2(command, tmp_path):
    done = clmin(command, "absent.jsonl", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (2, "clmin: absent.jsonl: No such file or directory\n")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--error", "CL_OUT_OF_RESOURCE"], "did you mean CL_OUT_OF_RESOURCES"),
        (["--match", "("], "--match: missing )"),
        (["--match", "a", "--test", "true"], "only one of"),
        (["--icd", "absent.icd"], "absent.icd: No such file"),
    ],
)
def test_a_bad_option_is_exit_2(options, words, tmp_path):
    done = clmin("shrink", CRASH, *options, cwd=tmp_path)
    assert done.returncode == 2 and words in done.stderr


def test_no_driver_is_exit_3(tmp_path):
    done = clmin("shrink", CRASH, cwd=tmp_path, env={"OCL_ICD_VENDORS": tmp_path})
    assert done.returncode == 3 and "no OpenCL driver was found" in done.stderr
    assert clmin("doctor", env={"OCL_ICD_VENDORS": tmp_path}).returncode == 3


def test_another_platform_is_exit_3_with_the_list_until_it_is_overridden(tmp_path):
    trace = rewritten(tmp_path, "Portable Computing Language", "Some Other Vendor")
    done = clmin("replay", trace)
    assert done.returncode == 3
    assert "'Some Other Vendor'" in done.stderr and "  Portable Computing Language: " in done.stderr
    assert clmin("replay", trace, "--platform", "portable").returncode == 1


def test_a_command_that_is_missing_or_uses_no_opencl(tmp_path):
    assert clmin("record", "--", "./absent", cwd=tmp_path).returncode == 2
    done = clmin("record", "--", "true", cwd=tmp_path)
    assert done.returncode == 1 and "no OpenCL call" in done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command):
    text = clmin(command, "--help", env={"NO_COLOR": "1", "COLUMNS": "200"}).stdout
    assert f"Example: clmin {command}" in text
    assert not re.search(r"<(bool|int|str|float)\w*>", text)


def test_the_python_api(tmp_path):
    trace = api.load(CRASH)
    result = api.shrink(trace, tmp_path / "out", other_drivers=False)
    assert isinstance(trace, api.Trace) and isinstance(result, api.Result)
    assert (result.calls_before, result.calls_after) == (trace.call_count, 5)
    assert api.emit(tmp_path / "out/trace.jsonl", tmp_path / "again", run=False).repro_c.runs == 0
    with pytest.raises(api.BadInput):
        api.load(tmp_path / "absent.jsonl")


@pytest.mark.slow
def test_an_installed_wheel_works_with_no_compiler_cache_or_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "-q", f"git+file://{ROOT}"], check=True)
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    subprocess.run([tmp_path / "venv/bin/clmin", "shrink", CRASH], cwd=tmp_path, env=env, check=True)
    assert not (tmp_path / "cache/clmin").exists()


def test_output_is_the_same_in_an_ascii_locale(tmp_path):
    trace = rewritten(tmp_path, "Portable", "Tragbäre")
    shown = clmin("show", trace, env={"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0})
    assert "Tragbäre" in shown.stdout and shown.stdout == clmin("show", trace).stdout
