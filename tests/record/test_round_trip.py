"""Every function goes through record, replay, emit, compile and record again, to the same trace."""

import json
import sys

import pytest

from clmin.api.table import CORE
from clmin.check.checker import check_trace
from clmin.native.build import binaries
from tests.record.recordings import SOURCES, calls_to, functions, record, verify
from tests.simulated.build import build_driver
from tests.support import POCL, PROGRAMS, clmin, compile_c

SUCCESSORS = {"clEnqueueTask": "clEnqueueNDRangeKernel", "clEnqueueWaitForEvents": "clEnqueueBarrier"}
ENDS_POCL = {"clSetCommandQueueProperty", "clEnqueueWaitForEvents"}


def without_addresses(item):
    """Stored pointers are compared by the names that they have."""
    if "pointers" in item:
        data = bytearray.fromhex(item["hex"])
        for offset in map(int, item["pointers"]):
            data[offset : offset + 8] = bytes(8)
        item["hex"] = data.hex()
    if "binaries" in item:
        item.pop("lengths")  # a binary grows with what the driver has cached
    if "invalid" in item:
        item["invalid"] = 0
    item.pop("user_data", None)  # the executor keeps its own there
    return item


def comparable(path):
    """The calls after the search for the platform, each with its result. Callbacks come at any time."""
    calls = {}
    for number, text in enumerate(path.read_text().splitlines()):
        line = json.loads(text, object_hook=without_addresses)
        if "seq" in line or line.get("call") in ("host.write", "host.read"):
            calls.setdefault(line.get("seq", -number), {}).update(line, seq=0, pause=0, site=0, thread=0)
    # Allocations are searched for writes in the order of their addresses.
    lines = sorted(calls.values(), key=lambda c: (c.get("callback", ""), c["args"].get("to", "")))
    names = [line["call"] for line in lines]
    # What a native kernel computed is not recorded.
    lines[names.index("clEnqueueReadBuffer", names.index("clEnqueueNativeKernel"))].pop("answer", None)
    return lines[names.index("clGetDeviceIDs") :]


@pytest.fixture(scope="module", params=["pocl", "simulated"])
def recording(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    icd = POCL if request.param == "pocl" else build_driver("none", directory).icd
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OCL_ICD_VENDORS", str(icd))
        trace = record(directory, compile_c(PROGRAMS / "every_function.c", directory))
        assert clmin("emit", "--include-private", "--no-run", "trace.jsonl", cwd=directory).returncode == 0
        yield request.param, directory, trace


def test_every_function_is_recorded(recording):
    driver, _, trace = recording
    assert {f.name for f in CORE if f.version <= 300} - set(functions(trace)) == (
        ENDS_POCL if driver == "pocl" else set()
    )


def test_a_valid_program_breaks_no_rule(recording):
    driver, _, trace = recording
    names = {call.id: call.name for call in trace.calls}
    found = [(finding.rule, names[finding.call_id]) for finding in check_trace(trace)]
    # PoCL has no pipes, so the program asks a buffer about its packets.
    expected = [("wrong-kind", "clGetPipeInfo"), ("unchecked-binary", "clCreateProgramWithIL")]
    assert driver != "pocl" or found == expected


def test_the_replay_differs_only_in_what_a_native_kernel_computed(recording):
    _, _, trace = recording
    (native,) = calls_to(trace, "clEnqueueNativeKernel")
    read = next(call for call in calls_to(trace, "clEnqueueReadBuffer") if call.id > native.id)
    result = verify(trace)
    assert (result.failures, result.compared >= trace.call_count - 1) == (0, True)
    assert {difference.line for difference in result.differences} <= {read.line}


def test_repro_c_makes_the_same_calls(recording):
    _, directory, _ = recording
    repro = directory / "repro"
    record(repro, compile_c(repro / "repro.c", repro, "-Wall", "-Wextra", "-Werror"), name="again.jsonl")
    assert comparable(repro / "again.jsonl") == comparable(directory / "trace.jsonl")


def test_the_executor_makes_the_same_calls(recording):
    _, directory, _ = recording
    done = clmin(
        "replay",
        "--no-sandbox",
        "trace.jsonl",
        cwd=directory,
        env={"LD_PRELOAD": binaries().recorder, "CLMIN_TRACE": directory / "replayed.jsonl"},
    )
    assert done.returncode == 0, done.stderr
    replayed = max(directory.glob("replayed*.jsonl"), key=lambda path: path.read_bytes().count(b"\n"))
    assert comparable(replayed) == comparable(directory / "trace.jsonl")


def test_repro_py_enqueues_the_same_commands_and_reads_the_same_data(recording):
    """pyopencl adds queries and reference counts of its own, and avoids deprecated functions."""
    _, directory, _ = recording
    record(directory / "repro", sys.executable, "repro.py", name="python.jsonl")

    def commands(path):
        names = [(c["call"].removesuffix("WithWaitList"), c.get("answer")) for c in comparable(path)]
        return [(SUCCESSORS.get(name, name), data) for name, data in names if name.startswith("clEnqueue")]

    assert commands(directory / "repro" / "python.jsonl") == commands(directory / "trace.jsonl")


def test_extension_twins(scenarios, tmp_path):
    library = compile_c(SOURCES / "vendor.c", tmp_path, "-shared", "-fPIC", "-Wl,-Bsymbolic")
    twins = [
        name for name in functions(record(tmp_path, scenarios("lookup"), "twins", library)) if "KHR" in name
    ]
    done = clmin("replay", "--verify", "--library", library, "trace.jsonl", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert clmin("emit", "--include-private", "--no-run", "trace.jsonl", cwd=tmp_path).returncode == 0
    again = record(
        tmp_path / "repro",
        compile_c(tmp_path / "repro" / "repro.c", tmp_path / "repro", library),
        name="again.jsonl",
    )
    assert [name for name in functions(again) if "KHR" in name] == twins
