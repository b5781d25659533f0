"""When a change counts as mending a wrong answer, with fake drivers."""

import struct

import pytest

from clmin.compare.witnesses import Witness
from clmin.explain.trials import AnswerTrials
from clmin.failure.classify import Observation
from clmin.failure.target import Target
from clmin.hosts.other_drivers import OtherListing
from clmin.pending import Pending
from clmin.replay.devices import Device, Platform
from clmin.replay.encoding import Mode
from clmin.replay.outcome import Outcome
from clmin.run.experiment import Ending
from clmin.run.runner import Conditions
from clmin.trace.failure import PASS, Failure, FailureKind
from tests.check import traces as t
from tests.oclgrind.kernels import running
from tests.pipeline.fakes import CRASH, FakeRunner

TRACE = running("p[i] = i;", t.read(size=12))
TARGET = Target(Failure(FailureKind.MISMATCH, call="clEnqueueReadBuffer"))
REFERENCE = Witness(
    OtherListing(Pending(list), {"REFERENCE": "1"}), Platform("other", "1", [Device(2, "cpu", "1", "1")])
)


def reading(trace, *values, ending=PASS):
    read = next(call for call in trace.calls if call.name == "clEnqueueReadBuffer")
    return Observation(ending, Outcome(results=struct.pack("<6I", ord("D"), read.id, 12, *values)))


@pytest.mark.parametrize(
    ("values", "ending", "expected"),
    [
        ((1, 2, 3), PASS, Ending.PASSES),
        ((1, 2, 9), PASS, Ending.PASSES),  # the last is not defined
        ((1, 9, 3), PASS, Ending.FAILS),
        ((9, 9, 9), PASS, Ending.FAILS),
        ((1, 2, 3), CRASH, Ending.OTHER),
    ],
)
def test_every_defined_value_must_be_the_references(values, ending, expected):
    def drivers(trace, conditions, _):
        if "REFERENCE" in conditions.environment:
            return reading(trace, 1, 2, 4 if Mode.PERTURB_MEMORY in conditions.mode else 3)
        return reading(trace, *values, ending=ending) if conditions.fresh else reading(trace, 9, 9, 9)

    trials = AnswerTrials(TRACE, FakeRunner(drivers), TARGET, REFERENCE, None)
    # The change adds a call, which gives the read another id.
    changed = trials.trace.with_switch("cold_cache")
    assert trials.start(changed, Conditions(fresh=True)).result() is expected
