"""Which of OpenCL's rules a trace breaks, and where in the application."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from clmin.check.leaks import Unreleased, count_unreleased
from clmin.check.violations import Violation, broken_rules, violations_in
from clmin.output.mistakes import placed_findings
from clmin.render.notes import Mistake
from clmin.trace.reader import read_trace


@dataclass(frozen=True)
class Checked:
    violations: list[Violation]
    mistakes: Iterable[Mistake]  # one for each violation; finding their places takes time, so it is lazy
    never_released: list[Unreleased]


def check_file(path: Path) -> Checked:
    trace = read_trace(path)
    findings = broken_rules(trace)
    return Checked(violations_in(trace, findings), placed_findings(trace, findings), count_unreleased(trace))
