"""What a rule reports."""

import enum
from collections.abc import Iterable

import msgspec

from clmin.check.traits import TRAITS, Traits
from clmin.trace.failure import Failure


class Severity(enum.Enum):
    ERROR_CODE = "error code"  # invalid, with live handles: the driver must return one of `codes`
    UNDEFINED = "undefined"  # the specification promises nothing: the application's fault
    # Not a violation, and not shown by `clmin check`; but shrinking must not introduce it.
    CAUTION = "caution"


class Finding(msgspec.Struct, frozen=True, gc=False):
    rule: str
    call_id: int
    object: str
    severity: Severity
    message: str
    codes: tuple[str, ...] = ()  # the error codes that the specification allows; the usual one first
    remedy: str = ""
    related: int | None = None  # the id of the earlier call that this one conflicts with
    is_owed: bool = False  # of another severity, and yet the driver must answer with one of `codes`
    reaches_kernel: bool = True  # False for bad data that only a transfer reads

    @property
    def key(self) -> tuple[str, int, str]:
        """What stays the same when other calls are deleted."""
        return self.rule, self.call_id, self.object

    @property
    def expected(self) -> str | None:
        return self.codes[0] if self.codes else None

    @property
    def traits(self) -> Traits:
        return TRAITS.get(self.rule, Traits())

    def may_cause(self, failure: Failure, runs_kernel: bool) -> bool:
        """Returns False only if the finding is known to have no bearing on such a failure."""
        if self.severity is not Severity.CAUTION or self.explains(failure):
            return True
        return self.traits.may_cause(failure, runs_kernel and self.reaches_kernel)

    def explains(self, failure: Failure) -> bool:
        """Returns whether this is the very failure that the rule warns of, which makes it a violation."""
        return self.traits.explains(failure)

    @property
    def may_come_from_dropped_data(self) -> bool:
        """Whether other contents of memory, such as an old pointer, could be the whole mistake."""
        return self.traits.depends_on_data

    @property
    def is_about_module(self) -> bool:
        """Whether it says no more than that the call's binary or IL has not been validated."""
        return self.traits.is_about_module


def suspected_races(findings: Iterable[Finding]) -> list[Finding]:
    """Only a run can tell whether these matter: a kernel need not touch all that it is given."""
    return [each for each in findings if each.severity is Severity.CAUTION and each.traits.is_race]
