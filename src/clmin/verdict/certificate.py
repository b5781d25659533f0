"""The verdict, and what it is made of. docs/verdict.md explains it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from clmin.check.finding import Finding
from clmin.kernel.facts.findings import KernelFinding
from clmin.render.result import Evidence, Fault, Obligation, Status

_MOST_LISTED = 10
_UNTRIED = "{}. `clmin shrink` does that, if it is given the time."
_WORK = {
    Obligation.REPRODUCES: "repro.c was not run",
    Obligation.CALLS: "The calls were not checked",
    Obligation.KERNELS: "The kernels were not checked",
    Obligation.EXPECTATION: "The right answer was not worked out",
    Obligation.WITNESS: "No other driver was tried",
}


@dataclass(frozen=True)
class Violation:
    """Something that the specification forbids, and that the repro does."""

    account: str  # what it is, and how to mend it
    finding: Finding | KernelFinding
    is_original: bool  # the application does it too
    dependence: str  # what shows that the failure depends on it; empty if nothing does

    @property
    def is_proved(self) -> bool:
        return self.is_original and bool(self.dependence)


def fault_of(evidence: Sequence[Evidence], violations: Sequence[Violation]) -> Fault:
    if any(violation.is_proved for violation in violations):
        return "application"
    proved = {each.obligation for each in evidence if each.status is Status.PROVED}
    return "driver" if proved == set(Obligation) else "unknown"


@dataclass(frozen=True)
class Verdict:
    evidence: tuple[Evidence, ...]  # one for each obligation
    violations: tuple[Violation, ...] = ()
    remarks: tuple[str, ...] = ()
    was_interrupted: bool = False

    @classmethod
    def of(
        cls, tried: Iterable[Evidence], violations: Iterable[Violation] = (), remarks: Iterable[str] = ()
    ) -> "Verdict":
        """An obligation that was not tried is open."""
        given = {each.obligation: each for each in tried}
        evidence = (
            given.get(name) or Evidence(name, Status.OPEN, _UNTRIED.format(_WORK[name]))
            for name in Obligation
        )
        return cls(tuple(evidence), tuple(violations), tuple(remarks))

    @property
    def fault(self) -> Fault:
        return fault_of(self.evidence, self.violations)

    @property
    def blamed(self) -> list[Violation]:
        return [violation for violation in self.violations if violation.is_proved]

    @property
    def reasons(self) -> tuple[str, ...]:
        """What decided it: the application's mistakes, or what is not proved, or else all the proofs."""
        if self.blamed:
            said = [*(each.account for each in self.blamed), *(each.dependence for each in self.blamed)]
        else:
            lacking = [
                each.why
                for status in (Status.REFUTED, Status.OPEN)
                for each in self.evidence
                if each.status is status
            ]
            others = (
                each.account for each in self.violations if not any(each.account in why for why in lacking)
            )
            said = [*(lacking or (each.why for each in self.evidence)), *others]
        return (*list(dict.fromkeys(said))[:_MOST_LISTED], *self.remarks)
