"""The recorder and the workaround library in Windows programs, on a driver that does next to nothing."""

import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from clmin.api.workarounds import Rules
from clmin.native.build import HERE as NATIVE
from clmin.native.build import binaries
from clmin.native.systems import WINDOWS
from clmin.plan.lower import lower
from clmin.rerun.rules import as_toml
from clmin.trace.reader import read_trace
from tests.record.recordings import calls_to, functions
from tests.windows.wine import PROGRAMS, compile_for_windows, on_windows

OPENING = ["clGetPlatformIDs", "clGetDeviceIDs", "clCreateContext", "clCreateCommandQueue"]
ACCESS_VIOLATION = 0xC0000005 & 0xFF


@pytest.fixture(scope="module")
def programs(prefix, tmp_path_factory):
    """With both libraries, in a directory whose name no code page can spell."""
    (place := tmp_path_factory.mktemp("injected") / "é д 字").mkdir()
    sources, parts = PROGRAMS / "recorded", binaries(system=WINDOWS)
    injection = ("-municode", "-I", NATIVE, NATIVE / "common/inject_windows.c")
    compile_for_windows(place / "launch.exe", sources / "launch.c", *injection)
    driver = compile_for_windows(
        place / "OpenCL.dll", "-shared", "-Wno-unused-parameter", sources / "driver.c"
    )
    compile_for_windows(place / "plugin.dll", "-shared", sources / "plugin.c", driver)
    compile_for_windows(place / "app.exe", sources / "app.c", driver)
    shutil.copy(driver, place / "renamed.dll")
    shutil.copy(parts.recorder, place / "recorder.dll")
    shutil.copy(parts.workaround, place / "workaround.dll")
    return place


@pytest.fixture
def run(prefix, programs, tmp_path):
    def launch(library, line, status, variables):
        done = subprocess.run(
            ["wine", programs / "launch.exe", on_windows(programs / library), line],
            cwd=tmp_path,
            env=os.environ | prefix.env | {"WINEPATH": on_windows(programs)} | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert done.returncode == status, done.stderr
        return done

    return launch


@pytest.fixture
def record(run, tmp_path):
    def recorded(words, status=0, program="app.exe", **variables):
        run("recorder.dll", f"{program} {words}", status, {"CLMIN_TRACE": "ü ж.jsonl", **variables})
        return read_trace(tmp_path / "ü ж.jsonl")

    return recorded


@pytest.fixture
def apply(run, tmp_path):
    def applied(rules, words, status=0, **variables):
        (tmp_path / "ü ж.toml").write_bytes(as_toml(rules) if isinstance(rules, Rules) else rules)
        done = run(
            "workaround.dll", f"app.exe {words}", status, {"CLMIN_WORKAROUND": "ü ж.toml", **variables}
        )
        return done.stdout + done.stderr

    return applied


def steps(trace):
    return [call.name for call in trace.calls if call.name != "host.set"]


def test_a_crash_leaves_its_call_in_flight_and_the_data_before_it(record):
    trace = record("crash", ACCESS_VIOLATION)
    assert functions(trace) == [*OPENING, "clCreateBuffer", "clEnqueueWriteBuffer", "clFinish"]
    assert [call.name for call in trace.calls if call.in_flight] == ["clFinish"]
    assert calls_to(trace, "clEnqueueWriteBuffer")[0]["ptr"].content()[:8] == b"\1\0\0\0\2\0\0\0"
    assert trace.descriptions["platform1"].name == "Idle"


def test_a_kill_loses_nothing_and_the_command_is_split_into_words(record, tmp_path):
    assert functions(record(r'killed "a \"b" c\d "" é', 9)) == OPENING
    assert r'"command":["app.exe","killed","a \"b","c\\d","","é"]' in (tmp_path / "ü ж.jsonl").read_text()


def test_a_renamed_library_that_is_loaded_by_name(record):
    assert steps(record("by_name"))[:2] == ["clGetPlatformIDs", "host.unload"]


def test_a_dll_is_recorded_from_its_first_constructor_to_its_last_destructor(record):
    assert steps(record("plugin")) == ["clFlush", "host.exit", "clReleaseMemObject", "host.teardown"]


def test_a_grandchild_is_recorded_and_a_child_with_a_new_environment_is_not(record, tmp_path):
    assert functions(record("children")) == OPENING
    assert [path.name for path in tmp_path.iterdir()] == ["ü ж.jsonl"]


def test_a_thread_has_its_stack_and_passes_its_number_on(record):
    trace = record("threads")
    assert {number: thread.stack for number, thread in trace.threads.items()} == {1: 3 << 20}
    assert [call.thread for call in calls_to(trace, "clFlush")] == [1, 1]


def test_an_exit_ends_no_thread_in_the_middle_of_a_line(record):
    trace = record("busy_at_exit")
    assert steps(trace)[-2:] == ["clReleaseMemObject", "host.teardown"] and not trace.lossy


def test_memory_that_is_short_or_taken_away(record):
    trace = record("memory")
    assert calls_to(trace, "clEnqueueWriteBuffer")[0]["ptr"].readable == 4096
    assert [call.object("memory") for call in calls_to(trace, "host.free")] == ["host1", "host2"]


def test_a_long_run_keeps_its_end_within_the_bound(record, tmp_path):
    trace = record("long_run", 9, CLMIN_MAX_SIZE="1M")
    assert sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) <= 1 << 20
    assert functions(trace)[:4] == OPENING and all(line.startswith("dropped") for line in trace.lossy)
    assert calls_to(trace, "clEnqueueWriteBuffer")[-1]["ptr"].content()[:4] == (19800).to_bytes(4, "little")


def test_included_files_and_traps(record, tmp_path):
    (tmp_path / "headers/sub").mkdir(parents=True)
    (tmp_path / "headers/sub/one.h").write_text("// one")
    trace = record("build", OPTIONS="-I " + on_windows(tmp_path / "headers"))
    assert lower(trace).files == {"include/sub/one.h": b"// one"}
    assert [call.text("value") for call in calls_to(trace, "host.set")][-1] == "divbyzero"


def test_linked_and_looked_up_functions_are_changed_on_the_driver_alone(apply):
    assert apply(Rules(in_order=True, versions=("1.* [x]",)), "queues") == "2 2"
    assert apply(Rules(in_order=True, versions=("2.*",)), "queues") == "3 3"


def test_a_call_gets_a_large_stack_and_no_traps(apply):
    assert apply(Rules(), "build") == "stack=2 traps=1 then=1"
    assert apply(Rules(no_traps=True), "build") == "stack=2 traps=0 then=1"
    assert apply(Rules(large_stack=("clBuildProgram",)), "build").startswith("stack=64 ")


def test_variables_are_set_only_where_a_copy_finds_the_driver(apply):
    rules = Rules(platform="Idle", environment=(("VALUE", "x"),))
    assert apply(rules, "variable") == "x"
    assert apply(replace(rules, platform="Other"), "variable") == "unset"
    assert apply(Rules(unset=("VALUE",)), "variable", VALUE="y") == "unset"


def test_a_bad_workaround_stops_the_program_before_it_starts(apply):
    assert "ü ж.toml:1: " in apply(b"no rule", "variable", status=2)


def test_the_recorder_sees_what_a_workaround_has_made_of_the_calls(record, programs, tmp_path):
    (tmp_path / "rules.toml").write_bytes(as_toml(Rules(in_order=True, platform="Idle")))
    launcher = f'launch.exe "{on_windows(programs / "workaround.dll")}"'
    trace = record('"app.exe queues"', program=launcher, CLMIN_WORKAROUND="rules.toml")
    assert [call["properties"] for call in calls_to(trace, "clCreateCommandQueue")] == [2, 2]
