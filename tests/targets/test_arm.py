import json
import subprocess

import pytest

from tests.simulated.build import build_client, build_driver
from tests.support import clmin, shrink_command
from tests.targets.machines import require

PROCESSORS = {"arm": ("arm-linux-gnueabihf", 32), "aarch64": ("aarch64-linux-gnu", 64)}
slow = pytest.mark.slow


def emulation(processor, fault, directory):
    """The options that run the simulated driver on that processor, the compiler, and the driver."""
    triple = PROCESSORS[processor][0]
    require(f"qemu-{processor}", cc := f"{triple}-gcc")
    library = build_driver(fault, directory / processor, cc).library
    return ("--runner", f"qemu-{processor} -L /usr/{triple}", "--cc", cc, "--library", library), cc, library


def shrink_emulated(processor, fault, client, directory, *more):
    options, cc, library = emulation(processor, fault, directory)
    result = shrink_command(
        directory, build_client(client, directory, cc, library), options=(*options, *more)
    )
    with (directory / "repro.work" / "trace.jsonl").open() as trace:
        assert json.loads(trace.readline())["pointer_width"] == PROCESSORS[processor][1]
    assert result["repro_c"]["failures"] > 0
    assert "no pyopencl" in result["repro_py"]["note"]
    assert PROCESSORS[processor][0] in result["system"]["Processor"]
    assert not result["observed_with_ptrace"]
    return result


@pytest.mark.parametrize("processor", ["arm", pytest.param("aarch64", marks=slow)])
def test_a_crash_during_start_up(processor, tmp_path):
    result = shrink_emulated(processor, "startup", "list_devices", tmp_path)
    assert (result["failure"]["signal"], result["calls_after"]) == ("SIGSEGV", 1)


@slow
@pytest.mark.parametrize("processor", PROCESSORS)
def test_a_flaky_unmap(processor, tmp_path):
    result = shrink_emulated(processor, "flaky_unmap", "frame_service", tmp_path, "--attempts", 3)
    assert (result["failure"]["signal"], result["failure"]["call"]) == ("SIGBUS", "clEnqueueUnmapMemObject")
    assert result["calls_after"] <= 10


@slow
@pytest.mark.parametrize("processor", PROCESSORS)
def test_the_exported_sources_build_without_warnings(processor, tmp_path):
    require("make", cc := f"{PROCESSORS[processor][0]}-gcc")
    assert clmin("doctor", "--export", tmp_path).returncode == 0
    subprocess.run(["make", "-C", tmp_path, f"CC={cc}", "CFLAGS=-Werror"], check=True)


@slow
@pytest.mark.parametrize("processor", PROCESSORS)
def test_a_trace_replays_on_another_processor(processor, driver, tmp_path):
    """The client passes 64-bit flags, sizes, and buffers as kernel arguments."""
    options, cc, library = emulation(processor, "none", tmp_path)
    native = ("--icd", driver("none").icd)
    clients = {
        options: build_client("frame_service", tmp_path / processor, cc, library),
        native: build_client("frame_service", tmp_path),
    }
    for recorded_on, replayed_on in ((options, native), (native, options)):
        done = clmin("record", *recorded_on, "--", clients[recorded_on], 8, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        done = clmin("replay", "trace.jsonl", "--verify", "--json", *replayed_on, cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr
        assert json.loads(done.stdout)["compared"] > 80
        done = clmin("emit", "trace.jsonl", "--json", *replayed_on, cwd=tmp_path)
        ran = json.loads(done.stdout)["repro_c"]
        assert ran["runs"] and "no failure" in ran["note"], ran
