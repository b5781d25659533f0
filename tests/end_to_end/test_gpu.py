"""What only a GPU's driver does, on the simulated one."""

import pytest

from tests.simulated.build import build_client
from tests.support import clmin, shrink_command


@pytest.mark.parametrize(
    ("way", "call", "code"),
    [
        ("wait", "clWaitForEvents", "-9999"),
        ("poll", "clGetEventInfo", "CL_OUT_OF_RESOURCES"),
        pytest.param("finish", "clFinish", "CL_INVALID_COMMAND_QUEUE", marks=pytest.mark.slow),
        pytest.param("read", "clEnqueueReadBuffer", "CL_OUT_OF_RESOURCES", marks=pytest.mark.slow),
    ],
)
def test_a_fault_of_the_device_is_shrunk_with_no_option(way, call, code, tmp_path, simulated, calls_left):
    env = simulated("gpu")
    result = shrink_command(tmp_path, build_client("tiles", tmp_path), way, env=env)
    assert [result["failure"][name] for name in ("kind", "call", "message")] == ["error", call, code]
    assert result["repro_c"]["failures"] and result["repro_py"]["failures"]
    assert [c["call"] for c in calls_left()].count("clEnqueueNDRangeKernel") == 1
    assert ("clFlush" in (c["call"] for c in calls_left())) == (way == "poll")
    assert clmin("replay", "repro/trace.jsonl", cwd=tmp_path, env=env).returncode == 1
    assert clmin("replay", "repro/trace.jsonl", cwd=tmp_path, env=simulated("none")).returncode == 0


def test_a_driver_is_not_forked_for_a_trace_that_names_no_device(tmp_path, simulated):
    result = shrink_command(tmp_path, build_client("tiles", tmp_path), "probe", env=simulated("gpu"))
    assert (result["failure"]["call"], result["calls_after"]) == ("clCreateContextFromType", 1)
