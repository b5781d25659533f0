"""What a rule reports."""

import enum
from dataclasses import dataclass


class Severity(enum.Enum):
    ERROR_CODE = "error code"  # invalid, with live handles: the driver must return `expected`
    UNDEFINED = "undefined"  # the specification promises nothing: the application's fault
    # Not a violation, and not shown by `clmin check`; but shrinking must not introduce it.
    CAUTION = "caution"


@dataclass(frozen=True)
class Finding:
    rule: str
    call_id: int
    object: str
    severity: Severity
    message: str
    expected: str | None = None  # the error code that the specification asks for
    remedy: str = ""
    related: int | None = None  # the id of the earlier call that this one conflicts with
    is_owed: bool = False  # undefined, and yet the driver can tell, and should refuse with `expected`

    @property
    def key(self) -> tuple[str, int, str]:
        """What stays the same when other calls are deleted."""
        return self.rule, self.call_id, self.object
