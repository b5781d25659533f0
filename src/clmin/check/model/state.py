"""All that the rules know at one point of a trace, and what they have found so far."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

from clmin.check.finding import Finding, Severity
from clmin.check.model.objects import Callback, Object
from clmin.check.model.order import Command, Lane, Timeline
from clmin.trace.model import Call, Trace
from clmin.trace.values import Memory, Ref, Value

_Kind = TypeVar("_Kind", bound=Object)
_GRAVITY = {Severity.CAUTION: 0, Severity.ERROR_CODE: 1, Severity.UNDEFINED: 2}
_CORRECT_THE_ARGUMENT = "Correct the argument; the driver must refuse it with an error code."


class Unflushed(NamedTuple):
    needed: Command
    user: Call  # the command that waits for it, or else `wait`
    wait: Call  # where the host relies on it


class State:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.pointer_bytes = trace.pointer_width // 8
        self.objects: dict[str, Object] = {}
        self.callbacks: dict[str, Callback] = {}
        self.timelines: list[Timeline] = []
        self.findings: dict[tuple[str, int, str], Finding] = {}
        # Both are keyed by a command that a user event holds back, and settled when that is set.
        self.stalled_waits: dict[Command, list[Call]] = {}
        self.possible_races: dict[Command, list[tuple[Command, Finding]]] = {}
        self.unflushed: dict[Lane, list[Unflushed]] = {}  # by queue; settled at its next flush
        self.held: list[Command] = []  # has every command that a user event holds back
        self.running: list[Call] = []  # the calls that may not have returned yet
        self.files: list[Call] = []
        self.has_failed_event = False
        self.exiting = False

    def find(self, value: Value, kind: type[_Kind]) -> _Kind | None:
        """The object that an argument names, if it is of that class."""
        found = self.objects.get(value.name) if type(value) is Ref or type(value) is Memory else None
        return found if isinstance(found, kind) else None

    def add(self, made: _Kind) -> _Kind:
        self.objects[made.name] = made
        return made

    def report(self, finding: Finding) -> None:
        if self.trace.lossy and finding.traits.may_come_from_gap:
            finding = replace(finding, severity=Severity.CAUTION)
        known = self.findings.get(finding.key)
        if known is None or _GRAVITY[known.severity] < _GRAVITY[finding.severity]:
            self.findings[finding.key] = finding

    def invalid(
        self, rule: str, call: Call, name: str, message: str, expected: str | None, remedy: str = ""
    ) -> None:
        remedy = remedy or _CORRECT_THE_ARGUMENT
        self.report(Finding(rule, call.id, name, Severity.ERROR_CODE, message, expected, remedy))

    def undefined(
        self, rule: str, call: Call, name: str, message: str, remedy: str, expected: str | None = None
    ) -> None:
        self.report(Finding(rule, call.id, name, Severity.UNDEFINED, message, expected, remedy))

    def caution(
        self, rule: str, call: Call, name: str, message: str, remedy: str, expected: str | None = None
    ) -> None:
        self.report(Finding(rule, call.id, name, Severity.CAUTION, message, expected, remedy))


# A rule reports what the call breaks and then, unless the call failed, applies its effect.
Check = Callable[[State, Call], None]
