"""Whatever way the host's bytes reach the device, a replay reads the same ones back."""

import shutil

import pytest

from clmin.check.checker import check_trace
from clmin.check.finding import Severity
from clmin.output.dead_end import Findings
from clmin.trace.values import Wild
from tests.record.recordings import assert_replays, calls_to, record, verify


@pytest.mark.parametrize(
    "scenario",
    [
        "remapped_after_kernel",
        "map_as_source",
        "staging_buffer",
        "chained_transfers",
        "host_pointer",
        "fine_svm",
        "freed_in_time",
    ],
)
def test_valid_programs_replay_and_break_no_rule(scenarios, scenario, tmp_path):
    trace = record(tmp_path, scenarios("memory"), scenario)
    assert_replays(trace)
    assert all(finding.severity is Severity.CAUTION for finding in check_trace(trace))


def test_writes_through_a_map_that_stays_open(scenarios, tmp_path):
    assert_replays(record(tmp_path, scenarios("memory"), "never_unmapped"))


def test_mapping_again_stores_only_the_changes(scenarios, tmp_path):
    trace = record(tmp_path, scenarios("memory"), "remapped")
    assert [call["data"].size for call in calls_to(trace, "host.write")] == [1 << 20] + [8] * 49
    assert_replays(trace)


def test_verify_names_the_call_whose_data_differs(scenarios, tmp_path):
    trace = record(tmp_path, scenarios("memory"), "remapped")
    (difference,) = verify(trace.with_changes({calls_to(trace, "host.write")[-1].id: None})).differences
    assert difference.call == "clEnqueueReadBuffer"


def test_a_host_pointer_keeps_its_alignment(scenarios, tmp_path):
    (buffer,) = calls_to(record(tmp_path, scenarios("memory"), "host_pointer"), "clCreateBuffer")
    assert buffer["host_ptr"].page_offset == 128


def test_short_and_invalid_pointers_are_recorded_as_such(scenarios, tmp_path):
    trace = record(tmp_path, scenarios("memory"), "bad_pointers")
    short, *invalid = [call for call in trace.calls if call.is_opencl][-6:]
    assert (short["ptr"].size, short["ptr"].readable, short["ptr"].content()) == (1 << 20, 4000, b"\1" * 4000)
    assert all(any(isinstance(value, Wild) for value in call.args) for call in invalid)
    assert_replays(trace)


def test_memory_that_is_taken_from_the_driver_is_named(scenarios, tmp_path):
    trace = record(tmp_path, scenarios("memory"), "lost_memory")
    lost = [
        f.object
        for f in check_trace(trace)
        if (f.rule, f.severity) == ("freed-host-memory", Severity.UNDEFINED)
    ]
    assert lost == ["mem2", "mem3", "mem4", "mem5", "mem6", "queue1", "queue1"]
    assert "frees the memory of a non-blocking transfer in queue1" in " ".join(
        Findings.of(trace).lines(trace)
    )


def test_a_list_with_no_terminator_is_named(scenarios, tmp_path):
    trace = record(tmp_path, scenarios("memory"), "unterminated_list")
    (message,) = (finding.message for finding in check_trace(trace) if finding.rule == "wild-pointer")
    assert message == "properties reaches unreadable memory before a terminating 0."


def test_a_replay_waits_where_a_profiling_query_showed_completion(scenarios, tmp_path):
    trace = record(tmp_path, scenarios("memory"), "profiling_poll")
    assert check_trace(trace) == []
    assert_replays(trace.with_calls(call for call in trace.calls if not call.failed))


def test_included_files_travel_with_the_trace(scenarios, tmp_path):
    headers = tmp_path / "headers"
    (headers / "deeper").mkdir(parents=True)
    (headers / "outer.h").write_text('#include "deeper/inner.h"\n')
    (headers / "deeper" / "inner.h").write_text("#define INNER 40\n")
    (headers / "beside.h").write_text("#define EMBEDDED 2\n")
    (headers / "private.h").write_text("never included\n")
    trace = record(tmp_path, scenarios("memory"), "includes")
    shutil.rmtree(headers)
    assert len(calls_to(trace, "host.file")) == 3
    assert_replays(trace)
