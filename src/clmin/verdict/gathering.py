"""Runs on the shrunk trace whatever the verdict needs to know."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from clmin.check.checker import check_trace
from clmin.check.evidence import Evidence, Weight
from clmin.check.finding import Severity
from clmin.check.il import il_programs
from clmin.check.testimony import Testimony
from clmin.compare.witnesses import Witness, votes
from clmin.kernel.spirv.tools import objection_to
from clmin.pipeline.oracle import ReplayOracle
from clmin.reduce.reducer import Reducer
from clmin.trace.failure import KERNEL_CODE, Failure, FailureKind
from clmin.verdict.liberties import liberties
from clmin.verdict.overruns import find_overrun, may_be_overrun

_PATIENT_SECONDS = 30.0  # for Oclgrind, when the verdict hangs on it


def _may_come_of_a_value(failure: Failure) -> bool:
    """A value can be an index or end a loop. No division may trap, so SIGFPE is never a kernel's fault."""
    in_kernel = failure.module == KERNEL_CODE and failure.signal != "SIGFPE" and failure.address != "stack"
    return failure.kind is FailureKind.HANG or in_kernel or bool(failure.heap_corruption)


def _liberties_taken(reducer: Reducer, oracle: ReplayOracle) -> Iterator[str]:
    """A wrong value's are in its testimony. One run says too little of a failure that comes by chance."""
    failure = oracle.target.failure
    if _may_come_of_a_value(failure) and not (reducer.rate.is_flaky or failure.heap_corruption):
        for doubt, trace in liberties(reducer.best):
            if oracle.runner.test(trace, oracle.patience.limits(trace, oracle.conditions)).result().passed:
                yield doubt


def _about_kernels(reducer: Reducer, oracle: ReplayOracle) -> Evidence:
    best, failure, check = reducer.best, oracle.target.failure, oracle.kernel_check
    simulation = check.examine(best, 0)
    errors = simulation.of(Weight.ERROR)
    is_inherited = any(error.kind in reducer.inherited_kernel_errors for error in errors)
    overrun = ""
    if (simulation.obstacle or errors) and not is_inherited and may_be_overrun(failure):
        overrun = find_overrun(oracle.runner, best, oracle.original, oracle.conditions, reducer.rate)
    # What is too slow to watch runs optimised, and so fails there too if a compiler relies on no overflow.
    is_watched = failure.kind is FailureKind.MISMATCH or (
        _may_come_of_a_value(failure) and not simulation.obstacle
    )
    is_decided = bool(overrun) or any(finding.severity is Severity.UNDEFINED for finding in check_trace(best))
    if not is_decided:
        simulation = check.examine(best, _PATIENT_SECONDS)
    if not is_watched or is_decided or simulation.obstacle or simulation.of(Weight.ERROR):
        return Evidence(True, simulation, is_inherited, overrun)
    left_open = (*check.open_results(best, _PATIENT_SECONDS), *_liberties_taken(reducer, oracle))
    return Evidence(True, simulation, is_inherited, overrun, left_open)


def gather(
    reducer: Reducer, oracle: ReplayOracle, testimony: Testimony, witnesses: Sequence[Witness]
) -> Evidence:
    best, runner = reducer.best, oracle.runner
    has_kernels = best.launches_kernels and oracle.target.failure.kind is not FailureKind.LEAK
    asked = witnesses if oracle.target.failure.kind in (FailureKind.ERROR, FailureKind.MISMATCH) else ()
    runs = {peer: runner.goal.test_on(runner, peer, best, oracle.controls.conditions) for peer in asked}
    return replace(
        _about_kernels(reducer, oracle) if has_kernels else Evidence(is_minimal=True),
        valid_modules=frozenset(
            each.creation.id for each in il_programs(best) if not objection_to(each.module.data)
        ),
        testimony=votes(testimony, {peer: run.result() for peer, run in runs.items()}),
    )
