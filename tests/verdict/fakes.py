"""A checker and a model that say what a test tells them to, so that verdicts need no driver."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from clmin.compare.witnesses import Witness
from clmin.failure.classify import Observation
from clmin.failure.rate import Rate
from clmin.failure.target import Target
from clmin.hosts.other_drivers import OtherListing
from clmin.kernel.facts.findings import KernelFinding, Level
from clmin.oclgrind.checker import KernelReport, valid_launches
from clmin.oclgrind.model import Sample
from clmin.pending import Pending
from clmin.pipeline.judge import judge
from clmin.pipeline.render import Case
from clmin.pipeline.verify import Verification
from clmin.render.result import Runs, Status
from clmin.replay.devices import Device, Platform
from clmin.run.baseline import Baseline
from clmin.run.budget import Budget
from clmin.run.experiment import Ending
from clmin.run.runner import Conditions
from clmin.trace.failure import PASS
from clmin.verdict.examiner import Examiner

CLEAN = KernelReport(programs=1, extent="its launch")
UNCHECKED = KernelReport(obstacle="Oclgrind is not installed")


def having(*findings, **fields):
    return replace(CLEAN, findings=findings, **fields)


def witness(name, is_relative=False, **how):
    platform = Platform(name, "1", [Device(2, "cpu", "1", "1")])
    return Witness(OtherListing(Pending(list), **how), platform, is_relative)


ONE_PASSES = {witness("one"): Ending.PASSES}


def ints(*values, **fields):
    return Sample((np.array(values, "int32").tobytes(),), **fields)


def floats(*values, **fields):
    return Sample((np.array(values, "float32").tobytes(),), **fields)


class FakeModel:
    """`answer` takes the choices of a run."""

    def __init__(self, answer, rounds=False):
        self._answer, self.asked = answer, []
        self.programs = SimpleNamespace(
            rounds=rounds,
            may_be_padding=lambda index: False,
            at_site=lambda site, what: KernelFinding(f"{what} at site {site}", Level.OPEN_VALUE),
        )

    def start(self, choices, seconds):
        assert seconds > 0
        self.asked.append(choices)
        return Pending(lambda: self._answer(choices))

    def samples(self, choices, seconds):
        return (self.start(each, seconds).result() for each in choices)


class FakeChecker:
    """`report` takes a trace, and `answer` a trace and the choices of a run."""

    usual_seconds = latest_seconds = 1

    def __init__(self, report, answer=None):
        self._report, self._answer, self.checked = report, answer, []

    def known(self, trace):
        return None

    def check(self, trace, seconds=None):
        self.checked.append((trace, seconds))
        return self.read(trace)

    def read(self, trace):
        return self._report(trace)

    def model(self, trace):
        assert trace.calls
        return self._answer and FakeModel(lambda choices: self._answer(trace, choices))


def examiner_of(trace, failure, report=CLEAN, answer=None, fails=lambda trace: True, **fields):
    """`report` holds for every trace that launches a kernel, unless it is a function of the trace."""

    def test(candidate, conditions):
        assert conditions
        return Pending(lambda: Observation(failure if fails(candidate) else PASS))

    runner = SimpleNamespace(test=test, workers=SimpleNamespace(jobs=2))
    baseline = Baseline(trace, Target(failure), Observation(failure), Conditions(), None, Rate())
    examiner = Examiner(baseline, runner, **fields)
    reports = report if callable(report) else lambda each: report if valid_launches(each) else KernelReport()
    examiner.checker = FakeChecker(reports, answer)
    return examiner


def verdict_on(trace, failure, examiner=None, runs=None, endings=ONE_PASSES, **fields):
    """The failing call is the one in flight, or for an answer the last. repro.c fails each time."""
    in_flight = [call.id for call in trace.calls if call.in_flight]
    is_answer = failure.kind in ("error", "mismatch")
    case = Case(
        trace, failure, tuple(in_flight or [trace.calls[-1].id] * is_answer), **{"is_minimal": True} | fields
    )
    verified = Verification(SimpleNamespace(case=case), runs or Runs(5, 5), endings=endings)
    verdict = judge(verified, examiner or examiner_of(trace, failure), Budget())
    assert all(isinstance(each.status, Status) and is_sentence(each.why) for each in verdict.evidence)
    assert all(each.finding and is_sentence(each.account) for each in verdict.violations)
    return verdict


def is_sentence(text):
    return bool(re.fullmatch(r"[A-Za-z].* .*[.)]", text)) and "None" not in text.removeprefix("None is")
