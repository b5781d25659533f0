"""Which experiments the examiner makes, and for which failures."""

from dataclasses import replace

import pytest

from clmin.failure.mismatch import Mismatch
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Thread
from clmin.verdict.claim import Claim
from clmin.verdict.expectation import judge_ending
from tests.check import traces as t
from tests.verdict.fakes import UNCHECKED, examiner_of

LAUNCH = [t.kernel(), t.argument("a"), t.launch()]


def crash(address="other", **fields):
    return Failure(FailureKind.SIGNAL, "SIGSEGV", address=address, **fields)


@pytest.mark.parametrize(
    ("lines", "failure", "is_tried"),
    [
        (LAUNCH, crash(), True),
        (LAUNCH, crash("stack"), False),
        (LAUNCH, Failure(FailureKind.HANG), False),
        ([t.read()], crash(), False),
    ],
)
def test_padding_is_tried_only_for_a_crash_that_a_kernel_can_cause(lines, failure, is_tried):
    trace = t.trace_of(lines)
    examiner = examiner_of(trace, failure, fails=lambda padded: False)
    assert bool(examiner.hint(Claim(trace, failure), UNCHECKED)) == is_tried


@pytest.mark.parametrize(("lines", "query"), [([t.read()], None), (LAUNCH, "CL_MEM_SIZE")])
def test_a_value_that_no_kernel_gives_needs_no_model(lines, query):
    trace = t.trace_of(lines)
    examiner = examiner_of(trace, Failure(FailureKind.MISMATCH), lambda trace: UNCHECKED)
    assert examiner.value(trace, Mismatch("data", 7, 5, 0, "int", query=query)).evidence.status == "proved"


@pytest.mark.parametrize(
    ("failure", "status"),
    [
        (crash("stack", thread="caller", call="clFinish"), "open"),
        (crash("stack", thread="caller", call=""), "open"),
        (crash("stack", thread="caller", call="clEnqueueReadBuffer"), "proved"),
        (crash("stack", thread="driver"), "proved"),
    ],
)
def test_a_small_stack_matters_only_on_the_thread_that_overflows(failure, status):
    trace = t.trace_of([t.read(), t.finish(thread=1)])
    trace = replace(trace, threads={trace.calls[-1].thread: Thread(stack=1 << 16)})
    assert judge_ending(Claim(trace, failure)).status == status
