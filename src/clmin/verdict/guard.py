"""Asks of a candidate what the certificate will ask: it may not leave open what the original did not."""

from collections.abc import Callable

from clmin.failure.mismatch import Mismatch
from clmin.kernel.facts.findings import Level
from clmin.kernel.facts.program import ILLEGAL
from clmin.oclgrind.checker import KernelReport
from clmin.oclgrind.runs import TOO_SLOW
from clmin.reduce.oracle import REMARK
from clmin.render.result import Status
from clmin.trace.model import Trace
from clmin.verdict.examiner import Examiner
from clmin.verdict.kernels import bearing_on

_FEW_ROUNDS = 3
_FAULTS = (Level.VIOLATION, Level.SUSPICION)


class ObligationGuard:
    """`mismatch_in` gives the wrong value that a trace has shown, if that is the failure."""

    def __init__(
        self, examiner: Examiner, original: Trace, mismatch_in: Callable[[Trace], Mismatch | None]
    ) -> None:
        self._examiner, self._original, self._mismatch_in = examiner, original, mismatch_in
        self._cuts_loops = self._has_checked = self._was_value_proved = False

    def kinds(self, report: KernelReport) -> frozenset[str]:
        findings = (*bearing_on(self._examiner.failure, report), *report.at(Level.REMARK))
        return frozenset(REMARK * (each.level not in _FAULTS) + each.what for each in findings)

    def _report(self, trace: Trace) -> KernelReport:
        few_rounds = trace.with_loop_times(lambda times: min(times, _FEW_ROUNDS))
        report = self._examiner.report(few_rounds if self._cuts_loops else trace)
        if (
            report.obstacle == TOO_SLOW
            and not (self._has_checked or self._cuts_loops)
            and few_rounds.key != trace.key
        ):
            self._cuts_loops = True  # A few rounds will do to steer by. The verdict takes them all.
            return self._report(trace)
        self._has_checked |= bool(report.extent) and not report.obstacle
        return report

    def kernel_errors(self, trace: Trace) -> frozenset[str] | None:
        report = self._report(trace)
        return None if report.obstacle and not report.at(Level.VIOLATION) else self.kinds(report)

    def source_errors(self, trace: Trace) -> frozenset[str] | None:
        report = self._examiner.checker.read(trace)
        return None if report.obstacle or ILLEGAL in report.findings else self.kinds(report)

    def _is_value_proved(self, trace: Trace) -> bool:
        wrong = self._mismatch_in(trace)
        return bool(wrong and self._examiner.value(trace, wrong).evidence.status is Status.PROVED)

    def keeps_obligations(self, trace: Trace) -> bool:
        """Unlike the two above, this follows any change: a deleted call can take a kernel's data with it."""
        if not trace.launches_kernels:
            return self._keeps_value_proved(trace)
        report = self._report(trace)
        if not (report.obstacle or report.at(Level.VIOLATION)) and self._examiner.original_overruns(trace):
            return False  # It shows a bug of the driver's, perhaps, but not the application's failure.
        if found := set(bearing_on(self._examiner.failure, report)):
            original = self._examiner.original_report(trace)
            if not original.obstacle and not found <= set(original.findings):
                return False
        return bool(report.obstacle) or self._keeps_value_proved(trace)

    def _keeps_value_proved(self, trace: Trace) -> bool:
        if not ((wrong := self._mismatch_in(trace)) and wrong.of != "status"):
            return True
        if self._is_value_proved(trace):
            self._was_value_proved = True
            return True
        return not (self._was_value_proved or self._is_value_proved(self._original))
