"""Failures from the field whose drivers are not at hand, on the simulated driver."""

import shutil
import subprocess

import pytest

from tests.simulated.build import build_client, build_java_client, has_java
from tests.support import POCL, ROOT, clmin, compile_c, shrink_command

needs_java = pytest.mark.skipif(not has_java(), reason="Java and JNA are not installed")
needs_clinfo = pytest.mark.skipif(not shutil.which("clinfo"), reason="clinfo is not installed")


def assert_reproduced(result):
    assert result["repro_c"]["failures"] and result["repro_py"]["failures"]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["flaky_unmap", "flaky_unmap_thread"])
def test_a_rare_crash_in_unmap_becomes_a_loop(fault, tmp_path, simulated, calls_left):
    result = shrink_command(tmp_path, build_client("frame_service", tmp_path), env=simulated(fault))
    assert_reproduced(result)
    assert {"clEnqueueMapBuffer", "clEnqueueUnmapMemObject"} <= {
        c["call"] for c in calls_left() if "loop" in c
    }
    assert result["calls_after"] <= 9


@needs_java
def test_a_crash_that_the_jvm_turns_into_an_abort(tmp_path, simulated):
    result = shrink_command(
        tmp_path, *build_java_client("BinaryCache", tmp_path), env=simulated("unbuilt_binary")
    )
    assert_reproduced(result)
    assert (result["failure"]["signal"], result["failure"]["call"]) == ("SIGSEGV", "clCreateKernelsInProgram")
    assert (result["fault"], result["expected"]) == ("driver", "CL_INVALID_PROGRAM_EXECUTABLE")


def test_a_late_death_of_the_heap_moves_to_the_guilty_call(tmp_path, simulated):
    result = shrink_command(tmp_path, build_client("batch_results", tmp_path), env=simulated("host_overrun"))
    assert_reproduced(result)
    assert (result["failure"]["signal"], result["failure"]["call"]) == ("SIGSEGV", "clEnqueueReadBuffer")
    assert "unreadable page" in result["conditions"][0]


@needs_clinfo
def test_a_crash_at_exit_needs_one_call(tmp_path, simulated):
    result = shrink_command(tmp_path, "clinfo", env=simulated("unload_handler"))
    assert_reproduced(result)
    assert (result["calls_after"], result["failure"]["at_exit"]) == (1, True)


@needs_clinfo
def test_a_crash_while_the_driver_loads_names_its_library(tmp_path, simulated):
    result = shrink_command(tmp_path, "clinfo", env=simulated("startup"))
    assert_reproduced(result)
    assert (result["calls_after"], result["failure"]["module"]) == (1, "libsimulated_startup.so")


@pytest.mark.slow
@needs_java
def test_a_build_that_crashes_only_in_a_jvm_names_the_stack(tmp_path):
    """This one is real: it runs on PoCL."""
    command = build_java_client("DeepExpression", tmp_path, "-Xss1m")
    result = shrink_command(tmp_path, *command, env={"POCL_CACHE_DIR": tmp_path / "cache"})
    assert_reproduced(result)
    assert result["conditions"] == ["It needs a thread with a 1 MiB stack; it passes with an 8 MiB stack."]


def test_an_error_code_is_offered_and_then_shrunk_with_a_margin(tmp_path, simulated, calls_left):
    app, env = build_client("scratch_buffers", tmp_path), simulated("leak")
    refused = clmin("run", "--no-other-drivers", "--", app, cwd=tmp_path, env=env)
    assert refused.returncode == 1
    assert "--error CL_OUT_OF_RESOURCES" in refused.stderr

    result = shrink_command(tmp_path, app, options=["--error", "CL_OUT_OF_RESOURCES"], env=env)
    assert_reproduced(result)
    assert (result["failure"]["kind"], result["failure"]["call"]) == ("error", "clCreateBuffer")
    assert max(line.get("times", 0) for line in calls_left()) > 4
    assert clmin("replay", "repro/trace.jsonl", cwd=tmp_path, env=env).returncode == 1


def test_a_cause_outside_the_failing_calls_objects_is_found(tmp_path, simulated, calls_left):
    shrink_command(tmp_path, build_client("clear_and_copy", tmp_path), env=simulated("poison"))
    assert [c["call"] for c in calls_left() if "Enqueue" in c["call"]] == [
        "clEnqueueFillBuffer",
        "clEnqueueCopyBuffer",
    ]


def test_the_locale_is_restored_and_named(tmp_path, simulated):
    env = simulated("locale") | {"LC_ALL": "C.UTF-8", "POCL_MAX_PTHREAD_COUNT": "1"}
    result = shrink_command(tmp_path, build_client("localized_build", tmp_path), env=env)
    (condition,) = result["conditions"]
    assert "locale" in condition and "C.UTF-8" in condition


@pytest.mark.slow
def test_a_busy_hang(tmp_path, simulated):
    options = ["--app-timeout", "2", "--timeout", "2"]
    result = shrink_command(
        tmp_path, build_client("compact_log", tmp_path), options=options, env=simulated("spin")
    )
    assert_reproduced(result)
    assert (result["failure"]["kind"], result["failure"]["call"]) == ("hang", "clFinish")


def test_output_that_matches(tmp_path, simulated):
    env = simulated("locale") | {"LC_ALL": "C.UTF-8"}
    app = build_client("localized_build", tmp_path)
    result = shrink_command(tmp_path, app, options=["--match", "character table"], env=env)
    assert_reproduced(result)
    assert (result["failure"]["kind"], result["calls_after"]) == ("custom", 5)


def test_the_users_own_command(tmp_path, simulated, calls_left):
    app = build_client("clear_and_copy", tmp_path)
    result = shrink_command(
        tmp_path, app, options=["--test", "grep -q clEnqueueFillBuffer"], env=simulated("none")
    )
    assert_reproduced(result)
    assert [c["call"] for c in calls_left() if "Enqueue" in c["call"]] == ["clEnqueueFillBuffer"]


def test_a_crash_in_the_applications_own_code_is_not_shrunk(tmp_path, simulated):
    source = """
        #define CL_TARGET_OPENCL_VERSION 120
        #include <CL/cl.h>
        int main(void) { cl_platform_id p; clGetPlatformIDs(1, &p, NULL); return *(volatile int *)0; }
    """
    done = clmin("run", "--", compile_c(source, tmp_path), cwd=tmp_path, env=simulated("none"))
    assert done.returncode == 1
    assert "more runs, cold caches" in done.stderr and "guard pages, malloc checks" in done.stderr
    assert "died outside any OpenCL call" in done.stderr
    assert not (tmp_path / "repro").exists()


def test_a_replay_that_fails_otherwise_is_saved_and_not_followed(tmp_path, simulated):
    env = simulated("poison")
    clmin("record", "--", build_client("clear_and_copy", tmp_path), cwd=tmp_path, env=env)
    trace = tmp_path / "trace.jsonl"
    trace.write_text(
        trace.read_text()
        .replace('"signal":"SIGSEGV"', '"signal":"SIGBUS"')
        .replace('"kind":"signal"', '"kind":"hang"')
    )
    done = clmin("shrink", trace, cwd=tmp_path, env=env)
    assert done.returncode == 1
    assert "ended otherwise (SIGSEGV in clEnqueueCopyBuffer)" in done.stderr
    assert list((tmp_path / "repro.work/other-failures").glob("SIGSEGV-in-clEnqueueCopyBuffer-*.jsonl"))


@pytest.mark.parametrize("fault", ["unbuilt_binary", "host_overrun", "unload_handler", "startup"])
@pytest.mark.slow
def test_the_example_traces_still_fail(fault, tmp_path, simulated):
    trace = ROOT / "traces" / f"simulated_{fault}.jsonl"
    assert clmin("shrink", trace, "--no-other-drivers", cwd=tmp_path, env=simulated(fault)).returncode == 0


@pytest.mark.parametrize(
    ("fault", "of", "got", "expected"),
    [
        ("wrong_type", "data", "CL_MEM_OBJECT_PIPE", "CL_MEM_OBJECT_BUFFER"),
        ("lenient", "status", "CL_SUCCESS", "CL_INVALID_VALUE"),
    ],
)
def test_a_wrong_answer_of_the_api_is_named(fault, of, got, expected, tmp_path, simulated, built_repro):
    app, env = build_client("self_test", tmp_path), simulated(fault)
    result = shrink_command(tmp_path, app, options=["--reference", POCL], env=env)
    assert_reproduced(result)
    assert [result["mismatch"][name] for name in ("of", "got", "expected")] == [of, got, expected]
    assert (result["fault"], result["control"]["passes"]) == ("driver", True)
    assert expected in (tmp_path / "repro/repro.c").read_text().partition("int main")[2]
    title = (tmp_path / "repro/report.md").read_text().partition("\n")[0]
    assert title.endswith(f" returns {got}, not {expected}") == (of == "status")
    for driver, status in ((env, 1), (simulated("none"), 0)):
        assert subprocess.run([built_repro()], env=driver).returncode == status
        replayed = clmin("replay", "repro/trace.jsonl", cwd=tmp_path, env=driver)
        assert replayed.returncode == status


def test_a_crash_has_a_control_only_where_the_original_passes(tmp_path, simulated):
    app, env = build_client("clear_and_copy", tmp_path), simulated("poison")
    result = shrink_command(tmp_path, app, options=["--also", POCL], env=env)
    assert result["control"]["passes"] and "Portable" in result["control"]["driver"]
    result = shrink_command(tmp_path, app, options=["--reference", "unoptimised"], env=env)
    assert result["control"] is None and result["failure"]["kind"] == "signal"
