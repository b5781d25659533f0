"""The part of explaining that is for the driver's maintainer, and what the result gains from it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from msgspec.structs import replace as replace_fields

from clmin.api.drivers import drivers_of
from clmin.api.model import Effect
from clmin.errors import MachineLacks, OutOfTime
from clmin.explain.culprit import CulpritSearch
from clmin.explain.diagnosis import Diagnosis
from clmin.explain.kernel_alone import KernelAlone
from clmin.failure.classify import Observation
from clmin.failure.faults import module_name
from clmin.output.backtrace import symbolised
from clmin.pending import Pending
from clmin.pipeline.render import Case
from clmin.pipeline.verify import Verification
from clmin.render.blame import addressee
from clmin.render.piglit import only_source
from clmin.render.result import KERNEL_FILE, Result, Tracker
from clmin.replay.job import NO_CACHE, Job
from clmin.run.budget import Budget
from clmin.run.experiment import Ending
from clmin.run.runner import Runner
from clmin.trace.failure import FailureKind
from clmin.trace.model import Trace
from clmin.trace.values import as_bytes
from clmin.verdict.certificate import Verdict
from clmin.verdict.citation import citation


def _try_kernel_alone(case: Case, runner: Runner, job: Job, found: Diagnosis) -> None:
    """A header holds the trace's data, so the gate must have cleared all of that."""
    is_wrong_data = case.mismatch and case.mismatch.of == "data" and case.mismatch.kernel
    is_crash = case.failure.kind is FailureKind.SIGNAL
    if not (case.gate and case.gate.is_whole and only_source(case.trace) and (is_crash or is_wrong_data)):
        return
    alone = KernelAlone(case.trace, case.target, runner, job)
    if run := alone.offline([frame.module for frame in found.backtrace]):
        found.kernel_runs.append(run)
    if shown := alone.with_piglit(case.driver[0].name or "", case.mismatch):
        found.piglit_header, run = shown
        found.kernel_runs.append(run)


def _find_culprit(case: Case, runner: Runner, job: Job, found: Diagnosis) -> None:
    def start(variables: Mapping[str, str]) -> Pending[Observation]:
        return runner.test_program(replace(job, environment={**job.environment, **variables}, cache=NO_CACHE))

    ending_of = partial(Ending.of, is_target=case.target.matches)
    search = CulpritSearch(start, ending_of, runner.workers.jobs, found.ruled_out.add)
    platform, device = case.driver
    # The switches are of the kernel compiler and of the threads that run its code.
    if any(source.strip() for source in case.trace.sources) or case.trace.calls_that(Effect.TAKES_CODE):
        for driver in drivers_of(platform.name or ""):
            found.culprit = search.find(driver, device.driver_version or "", job.environment)


def diagnose(verified: Verification, runner: Runner, budget: Budget, is_here: bool) -> Diagnosis:
    """`is_here` says that replays run on this machine, and so have its tools."""
    case, series, found = verified.repros.case, verified.series, Diagnosis(verified.backtrace)
    assert series
    # One run says too little about a failure that comes by chance.
    is_steady = not case.is_flaky and verified.decisive.failures == verified.decisive.runs
    try:
        with suppress(OutOfTime, MachineLacks), budget.enforced():
            if verified.backtrace and (fault := series.first.fault):
                paths = {module_name(frame.module): frame.module for frame in fault.frames}
                found.backtrace, found.libraries = symbolised(verified.backtrace, paths, budget, is_here)
            if is_steady and is_here:
                _try_kernel_alone(case, runner, series.job, found)
            if is_steady:
                _find_culprit(case, runner, series.job, found)
            found.is_complete = True
    except KeyboardInterrupt:
        found.was_interrupted = True
    return found


def kernel_file(verified: Verification, sent: Trace) -> dict[str, bytes]:
    """The trace that is sent has no source that is withheld."""
    source = only_source(sent)
    return {KERNEL_FILE: as_bytes(verified.diagnosis.piglit_header + source)} if source else {}


def for_maintainer(result: Result, verified: Verification, verdict: Verdict) -> Result:
    found, claim = verified.diagnosis, verified.repros.case.claim
    in_flight = (claim.calls[each].name for each in claim.call_ids if each in claim.calls)
    result = replace_fields(
        result,
        backtrace=found.backtrace or result.backtrace,
        libraries=found.libraries,
        during=next(in_flight, None) if claim.failure.thread == "driver" else None,
        rule=None if claim.failure.is_pass else citation(claim, verdict),
        kernel_runs=tuple(found.kernel_runs),
        culprit=found.culprit and {found.culprit.kind: found.culprit.name},
        culprit_evidence=found.culprit and found.culprit.evidence,
    )
    project = None if verdict.fault == "application" else addressee(result)
    return replace_fields(result, tracker=project and Tracker(project.name, project.tracker))
