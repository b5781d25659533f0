"""Which error codes are the failure though nobody has said so."""

from dataclasses import replace

import pytest

from clmin.api.constants import UNKNOWN_ERROR
from clmin.goals.choice import watched_error
from clmin.replay.devices import runs_on_cpu
from clmin.run.options import GoalOptions
from clmin.trace.failure import PASS, Failure, FailureKind
from clmin.trace.model import Description
from clmin.trace.reader import read_trace
from clmin.trace.writer import trace_files
from tests.check import traces as t

EXITED = Failure(FailureKind.EXIT, status=1, call="")
COMMAND, LOST = t.marker(signal="e"), t.finish(errcode=-9999)
CANCELLED = [t.user_event("u"), t.marker(wait=["u"], signal="e"), t.set_status("u", -1)]


def watched(lines, ending=EXITED, **options):
    return watched_error(replace(t.trace_of(lines), ending=ending), GoalOptions(**options))


CASES = {
    "NVIDIA's code": ([LOST], -9999),
    "NVIDIA's code from a call that does not wait": ([t.buffer(None, errcode=-9999)], -9999),
    "a queue that is gone": ([t.finish(errcode=-36)], -36),
    "a read without resources": ([t.read(errcode=-5)], -5),
    "a wait for a command that failed": ([COMMAND, t.wait_for("e", errcode=-14)], -14),
    "the status of an event": ([COMMAND, t.poll("e", 1), t.poll("e", -777), t.read()], -777),
    "the first of several": ([t.read(errcode=-5), t.finish(errcode=-36), LOST], -5),
    "a fault after a mistake": ([t.read(offset=1, errcode=-30), LOST], -9999),
    "a fault after a cancellation": ([CANCELLED, LOST], -9999),
    "no memory for a buffer": ([t.buffer(None, errcode=-5)], None),
    "null, and no code": ([t.buffer(None)], None),
    "a smaller read works": ([t.read(errcode=-5), t.read(size=8)], None),
    "a null queue": ([t.finish(None, errcode=-36)], None),
    "a released queue": ([t.call("clReleaseCommandQueue"), t.finish(errcode=-36)], None),
    "a code that a replay would meet earlier": ([t.buffer(None, errcode=-5), t.finish(errcode=-5)], None),
    "a cancelled command": ([CANCELLED, t.wait_for("e", errcode=-14), t.poll("e", -1)], None),
}


@pytest.mark.parametrize(("lines", "code"), CASES.values(), ids=CASES)
def test_only_a_command_that_ends_abnormally_is_the_failure(lines, code):
    assert watched(lines) == code


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        (None, -9999),
        (PASS, -9999),
        (Failure(FailureKind.SIGNAL, "SIGABRT", call=""), -9999),
        (Failure(FailureKind.SIGNAL, "SIGSEGV", call="clReleaseContext"), None),
        (Failure(FailureKind.SIGNAL, "SIGSEGV", thread="driver"), None),
        (Failure(FailureKind.MISMATCH), None),
    ],
)
def test_a_death_in_the_driver_comes_first(ending, code):
    assert watched([LOST], ending) == code


@pytest.mark.parametrize("option", ["match", "test", "reference"])
def test_so_does_the_users_goal(option):
    assert watched([LOST], **{option: "x"}) is None


def test_nvidias_code_is_kept_apart_from_one_that_is_not_known(tmp_path):
    written = trace_files(t.trace_of([t.buffer(None, errcode=-9999), t.buffer(None)]))
    (path := tmp_path / "trace.jsonl").write_bytes(written["trace.jsonl"])
    assert [call.status for call in read_trace(path).calls[-2:]] == [-9999, UNKNOWN_ERROR]
    assert UNKNOWN_ERROR != -9999


@pytest.mark.parametrize(("kind", "is_cpu"), [(2, True), (4, False), (None, False)])
def test_only_a_device_that_is_known_to_be_a_cpu_counts_as_one(kind, is_cpu):
    assert runs_on_cpu(replace(t.trace_of([]), descriptions={"device": Description(type=kind)})) == is_cpu
