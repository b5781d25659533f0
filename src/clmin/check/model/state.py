"""All that the rules know at one point of a trace, and what they have found so far."""

import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from clmin.api.conditions import Condition, Facts
from clmin.api.model import Function
from clmin.check.finding import Finding, Severity
from clmin.check.model.objects import Callback, Object
from clmin.check.model.order import Command, Lane, Timeline
from clmin.trace.model import Call, Description, Trace
from clmin.trace.values import Memory, Ref, Value

_Kind = TypeVar("_Kind", bound=Object)
_GRAVITY = {Severity.CAUTION: 0, Severity.ERROR_CODE: 1, Severity.UNDEFINED: 2}
_CORRECT_THE_ARGUMENT = "Correct that argument, and check the code that the call returns."


def version_of(described: Description | None) -> int:
    """Returns 120 for OpenCL 1.2, and 0 if the version is unknown."""
    match = re.match(r"OpenCL (\d)\.(\d)", (described and described.version) or "")
    return int(f"{match[1]}{match[2]}0") if match else 0


class Unflushed(NamedTuple):
    needed: Command
    user: Call  # the command that waits for it, or else `wait`
    wait: Call  # where the host relies on it


class State:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        versions = [version for each in trace.descriptions.values() if (version := version_of(each))] or [0]
        self.facts = Facts(trace.pointer_width // 8, min(versions), max(versions))
        self.objects: dict[str, Object] = {}
        self.callbacks: dict[str, Callback] = {}
        self.timelines: list[Timeline] = []
        self.findings: dict[tuple[str, int, str], Finding] = {}
        self.valid_arguments: set[tuple[Function, tuple[Value, ...]]] = set()  # that passed the table's tests
        self.skipped: dict[tuple[int, Condition], None] = {}  # where a rule could not tell, by the call's id
        # Both are keyed by a command that a user event holds back, and settled when that is set.
        self.stalled_waits: dict[Command, list[Call]] = {}
        self.possible_races: dict[Command, list[tuple[Command, Finding]]] = {}
        self.unflushed: dict[Lane, list[Unflushed]] = {}  # by queue; settled at its next flush
        self.held: list[Command] = []  # has every command that a user event holds back
        self.running: list[Call] = []  # the calls that may not have returned yet
        self.files: list[Call] = []
        self.first_failure: int | None = None  # the call that first set a user event to an error
        self.exiting = False

    def find(self, value: Value, kind: type[_Kind]) -> _Kind | None:
        """The object that an argument names, if it is of that class."""
        found = self.objects.get(value.name) if type(value) is Ref or type(value) is Memory else None
        return found if isinstance(found, kind) else None

    def add(self, made: _Kind) -> _Kind:
        self.objects[made.name] = made
        return made

    def report(self, finding: Finding) -> None:
        """Keeps the graver of two findings with one key, with the codes of both."""
        if self.trace.lossy and finding.traits.may_come_from_gap:
            finding = replace(finding, severity=Severity.CAUTION)
        if known := self.findings.get(finding.key):
            if _GRAVITY[known.severity] >= _GRAVITY[finding.severity]:
                known, finding = finding, known
            if not set(known.codes).issubset(finding.codes):
                finding = replace(finding, codes=tuple(dict.fromkeys(finding.codes + known.codes)))
        self.findings[finding.key] = finding

    def broken(
        self,
        condition: Condition,
        call: Call,
        name: str,
        message: str = "",
        remedy: str = _CORRECT_THE_ARGUMENT,
        *,
        is_sure: bool = True,
        rule: str = "",
    ) -> None:
        """Reports a call that the driver must refuse, or if that is not sure, may."""
        message = message or f"The specification requires that {condition.text}."
        severity = Severity.ERROR_CODE if is_sure else Severity.CAUTION
        codes = condition.codes if call.function.has_status else ()
        self.report(Finding(rule or condition.rule, call.id, name, severity, message, codes, remedy))

    def undefined(
        self,
        rule: str,
        call: Call,
        name: str,
        message: str,
        remedy: str,
        codes: tuple[str, ...] = (),
        *,
        is_sure: bool = True,
        related: int | None = None,
    ) -> None:
        severity = Severity.UNDEFINED if is_sure else Severity.CAUTION
        self.report(Finding(rule, call.id, name, severity, message, codes, remedy, related))

    def caution(self, rule: str, call: Call, name: str, message: str, remedy: str) -> None:
        self.undefined(rule, call, name, message, remedy, is_sure=False)

    def skip(self, call: Call, *conditions: Condition) -> None:
        """Notes that these may apply to the call, and that the rule cannot tell whether they hold."""
        for condition in conditions:
            self.skipped[call.id, condition] = None


# A rule reports what the call breaks and then, unless the call failed, applies its effect.
Check = Callable[[State, Call], None]
