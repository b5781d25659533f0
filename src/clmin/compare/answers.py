"""What a run answered, and the one wrong answer that is followed."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from clmin.api.answers import FLOATS
from clmin.api.constants import error_name
from clmin.compare.comparison import Movement, Tolerance, missing_lines, printed_instead
from clmin.compare.witnesses import Witness
from clmin.failure.classify import Observation
from clmin.failure.mismatch import Mismatch
from clmin.pending import Pending
from clmin.run.priming import without_surroundings
from clmin.run.runner import Conditions, Runner
from clmin.trace.model import Trace

_GROSS = 10  # an error may become this many times smaller, and no more


@dataclass(frozen=True)
class Answers:
    seen: Observation
    statuses: dict[int, int]  # by call; in a loop, the first error
    data: dict[int, list[bytes]]  # by call, for each round
    lines: list[str]  # that kernels printed
    is_suspects: bool = False  # of a variant: it ran on the driver in doubt, and not on the reference
    is_nudged: bool = False  # of a variant: its input was changed in the last place

    @classmethod
    def of(cls, seen: Observation) -> "Answers":
        statuses: dict[int, int] = {}
        data: dict[int, list[bytes]] = defaultdict(list)
        for call_id, payload in seen.outcome.reported("S"):
            statuses[call_id] = statuses.get(call_id) or int.from_bytes(payload, "little", signed=True)
        for call_id, payload in seen.outcome.reported("D"):
            data[call_id] += [] if statuses.get(call_id) else [payload]
        printed = b"".join(payload for _, payload in seen.outcome.reported("P")).replace(b"\0", b"")
        return cls(
            seen, statuses, dict(data), list(filter(None, printed.decode(errors="replace").split("\n")))
        )

    def first_unreported_difference(self, other: "Answers", after: int) -> int | None:
        """Returns the first read that differs by its hash, and came too late to have its data reported."""
        mine, theirs = (dict(answers.seen.outcome.reported("H")) for answers in (self, other))
        unreported = (mine.keys() & theirs.keys()) - (self.data.keys() & other.data.keys())
        return min((read for read in unreported if read > after and mine[read] != theirs[read]), default=None)

    @property
    def is_complete(self) -> bool:
        return self.seen.passed


def ask(
    runner: Runner, trace: Trace, conditions: Conditions, witness: Witness | None = None
) -> Pending[Answers]:
    """Starts the trace on the witness, or with none on the driver in doubt."""
    if witness is None:
        return runner.replay(trace, conditions).then(Answers.of)
    # Only the failure needs a cold cache, and a limit learnt on one driver says nothing of another.
    conditions = replace(conditions, cold=False, spin_seconds=0)
    return witness.replay(runner, without_surroundings(trace), conditions).then(Answers.of)


def _plain(value: Any) -> int | float | str:
    if value.dtype.kind != "f":
        return int(value)
    return float(str(value)) if math.isfinite(value) else str(value)


@dataclass(frozen=True)
class WrongData:
    call_id: int
    tolerance: Tolerance
    index: int | None = None  # None: any, as when the wrong one moves from run to run
    least_error: float = 0.0
    is_finite: bool = False  # a wrong number may not turn into an infinity or a NaN
    is_strict: bool = False  # the usual comparison allows the difference
    pair: tuple[bytes, bytes] | None = None  # what the two must go on answering, if nothing else fixes that

    def is_answered(self, answers: Answers) -> bool:
        return bool(answers.data.get(self.call_id))

    def errors(self, got: Answers, expected: Answers, others: Sequence[Answers]) -> tuple[bytes, Any]:
        """Returns the first round with a wrong value, and the error of each value in it."""
        wanted, *later = expected.data[self.call_id]
        variants = [Movement(wanted, data) for data in later]
        for other in others:
            before = got.data[self.call_id][0] if other.is_suspects else wanted
            variants += (Movement(before, data, other.is_nudged) for data in other.data.get(self.call_id, ()))
        for data in got.data[self.call_id]:
            if data != wanted and (errors := self.tolerance.errors(data, wanted, variants)).any():
                return data, errors
        return wanted, np.zeros(0)

    def find(self, got: Answers, expected: Answers, others: Sequence[Answers] = ()) -> Mismatch | None:
        tolerance, (data, errors) = self.tolerance, self.errors(got, expected, others)
        if self.pair not in (None, (data, expected.data[self.call_id][0])):
            return None
        actual, wanted = tolerance.values(data), tolerance.values(expected.data[self.call_id][0])
        counts = errors > self.least_error
        if self.is_finite and errors.size:
            counts &= np.isfinite(actual) & np.isfinite(wanted)
        wrong = np.flatnonzero(counts)
        if not wrong.size or (self.index is not None and self.index not in wrong):
            return None
        at = int(wrong[0]) if self.index is None else self.index
        sizes = (int(np.count_nonzero(errors)), len(errors), tolerance.relative, tolerance.slack)
        return Mismatch(
            "data", _plain(actual[at]), _plain(wanted[at]), at, tolerance.type, *sizes, strict=self.is_strict
        )

    def agrees(self, got: Answers, expected: Answers) -> bool:
        """Whether a witness gives the reference's answer, which takes more than not to give the wrong one."""
        return not WrongData(self.call_id, self.tolerance, self.index).find(got, expected)

    def narrowed(self, got: Answers, expected: Answers, others: Sequence[Answers]) -> "WrongData | None":
        """Returns the first value that is grossly wrong, by the measure of the worst."""
        errors = self.errors(got, expected, others)[1]
        least = float(errors.max(initial=0)) / _GROSS if self.tolerance.type in FLOATS else 0
        found = replace(self, least_error=least).find(got, expected, others)
        if found is None:
            return None
        is_finite = not isinstance(found.got, str) and not isinstance(found.expected, str)
        return replace(self, index=found.index, least_error=least, is_finite=is_finite)


@dataclass(frozen=True)
class WrongStatus:
    call_id: int
    got: int
    expected: int

    def is_answered(self, answers: Answers) -> bool:
        return self.call_id in answers.statuses

    def find(self, got: Answers, expected: Answers, others: Sequence[Answers] = ()) -> Mismatch | None:
        found = (got.statuses[self.call_id], expected.statuses[self.call_id])
        if found != (self.got, self.expected):
            return None
        return Mismatch("status", error_name(self.got), error_name(self.expected))

    def agrees(self, got: Answers, expected: Answers) -> bool:
        return got.statuses[self.call_id] == self.expected


@dataclass(frozen=True)
class WrongOutput:
    is_replaced: bool = False  # another line is printed in its place; it may not simply go missing
    call_id: None = field(default=None, init=False)

    def is_answered(self, answers: Answers) -> bool:
        return answers.is_complete

    def find(self, got: Answers, expected: Answers, others: Sequence[Answers] = ()) -> Mismatch | None:
        for line in missing_lines(got.lines, expected.lines):
            instead = printed_instead(line, got.lines, expected.lines)
            is_defined = all(
                line in other.lines for other in others if other.is_complete and not other.is_suspects
            )
            if is_defined and (instead or not self.is_replaced):
                return Mismatch("output", instead, line)
        return None

    def agrees(self, got: Answers, expected: Answers) -> bool:
        return not missing_lines(got.lines, expected.lines)


Focus: TypeAlias = WrongData | WrongStatus | WrongOutput
