"""The obligation `kernels`: the source is legal, and all that the kernels do has a defined result."""

from clmin.kernel.facts.findings import KernelFinding, Level
from clmin.oclgrind.checker import KernelReport
from clmin.render.result import Evidence, Obligation, Status
from clmin.trace.failure import Failure
from clmin.verdict.claim import may_come_of_values


def bearing_on(failure: Failure, report: KernelReport) -> list[KernelFinding]:
    """Returns the findings that stand in the way of the obligation, the gravest first."""
    levels = (
        Level.VIOLATION,
        Level.SUSPICION,
        Level.UNLISTED,
        *[Level.OPEN_VALUE] * may_come_of_values(failure),
    )
    return [finding for level in levels for finding in report.at(level)]


def judge_kernels(failure: Failure, report: KernelReport) -> Evidence:
    def found(status: Status, why: str) -> Evidence:
        return Evidence(Obligation.KERNELS, status, why)

    for finding in bearing_on(failure, report):
        if finding.level is Level.VIOLATION:
            return found(Status.REFUTED, str(finding))
        return found(
            Status.OPEN, f"{finding}{' That may be a false alarm.' * (finding.level is Level.SUSPICION)}"
        )
    if report.obstacle:
        return found(Status.OPEN, f"The kernels could not be checked: {report.obstacle}.")
    if report.extent:
        return found(
            Status.PROVED,
            f"The kernels use only what is defined. Oclgrind ran {report.extent}, and found no error.",
        )
    if report.programs:
        return found(Status.PROVED, "No kernel runs, and clang accepts the source for this device.")
    return found(Status.PROVED, "No kernel runs, and no source is compiled.")
