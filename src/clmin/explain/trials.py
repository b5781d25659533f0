"""Runs changed copies of one trace, and says for each whether the failure is still there."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial

from msgspec.structs import replace as replace_fields

from clmin.api import host
from clmin.api.model import Role
from clmin.api.table import CREATE_SUB_BUFFER
from clmin.check.checker import check_trace
from clmin.check.duties import expecting_success
from clmin.compare.answers import Answers, WrongData, WrongOutput, ask
from clmin.compare.comparable import observable
from clmin.compare.differences import differences
from clmin.compare.reference import ANSWERS, DiffersFromReference, answers_of_variants
from clmin.compare.variants import variants
from clmin.compare.witnesses import Witness
from clmin.explain.margins import damages_margins, with_margins
from clmin.failure.classify import Observation
from clmin.failure.target import Target
from clmin.logs import log
from clmin.pending import Pending
from clmin.reduce.guard import Guard, filled
from clmin.replay.encoding import Mode
from clmin.run.experiment import Ending
from clmin.run.runner import Conditions, Runner
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Trace


def _numbered(trace: Trace) -> Trace:
    """A change gives the calls new ids, and leaves their lines; so here a line tells the id from before."""
    return trace.with_calls(replace_fields(call, line=call.id + 1) for call in trace.with_additions({}).calls)


def _rules_broken(trace: Trace) -> set[str]:
    return {finding.rule for finding in check_trace(trace)}


def _run_to_its_end(trace: Trace) -> Trace:
    """A recording stops at the crash, so a change that only put that off would otherwise pass."""
    finished = Guard(trace, True).all_finished(trace)
    return trace if "never-completes" in _rules_broken(finished) else finished


def _noted(seen: Observation) -> Observation:
    log.debug("replayed", outcome=str(seen), seconds=round(seen.outcome.seconds, 4))
    return seen


class Trials:
    """For a failure that a run shows by itself."""

    def __init__(self, trace: Trace, runner: Runner, target: Target) -> None:
        self._runner, self._target = runner, target
        plain = expecting_success(trace.without_expectations(), runner.goal.watched_error)
        self.trace = _numbered(self._prepared(plain))

    def _prepared(self, trace: Trace) -> Trace:
        has_its_end = self._target.failure.kind is FailureKind.LEAK or trace.calls_to(*host.EXIT_MARKS)
        return trace if has_its_end else _run_to_its_end(trace)

    @cached_property
    def _broken(self) -> set[str]:
        return _rules_broken(self.trace)

    def new_faults(self, changed: Trace) -> set[str]:
        return _rules_broken(changed) - self._broken - {"unfinished"}

    def start(self, changed: Trace, conditions: Conditions) -> Pending[Ending]:
        demanding = expecting_success(changed.with_additions({}), self._runner.goal.watched_error)
        run = self._runner.test(demanding, conditions).then(_noted)
        return run.then(partial(Ending.of, is_target=partial(self._is_target, changed is self.trace)))

    def writes_outside_buffers(self, change: Callable[[Trace], Trace], conditions: Conditions) -> bool:
        framed = with_margins(self.trace)
        is_framed = len(framed.calls_to(CREATE_SUB_BUFFER)) > len(self.trace.calls_to(CREATE_SUB_BUFFER))
        return is_framed and damages_margins(change(framed).with_additions({}), self._runner, conditions)

    def _is_target(self, is_unchanged: bool, failure: Failure) -> bool:
        # A change moves things in memory, and with them where a bad address lands.
        is_same = Target(self._target.failure.forgetting("code", "address")).matches(failure)
        return is_same or (is_unchanged and self._target.is_variation(failure))


class AnswerTrials(Trials):
    """For a wrong answer. To pass, every answer must be what the reference gives for the unchanged trace."""

    def __init__(
        self, trace: Trace, runner: Runner, target: Target, reference: Witness, tolerance: float | None
    ) -> None:
        self._reference, self._tolerance = reference, tolerance
        self._asking = Conditions(mode=ANSWERS | Mode.KEEP_GOING)
        super().__init__(trace, runner, target)
        self._expected = ask(runner, self.trace, self._asking, reference)

    def _prepared(self, trace: Trace) -> Trace:
        # Changes pass over a call that was refused, but here the refusal may be the wrong answer.
        disputed = (c for c in trace.calls if c.failed and c.function.name == self._target.failure.call)
        trace = trace.with_changes({call.id: call.changed(status=None) for call in disputed})
        return filled(observable(trace, lambda probe: ask(self._runner, probe, self._asking).result()))

    def start(self, changed: Trace, conditions: Conditions) -> Pending[Ending]:
        changed = changed.with_additions({})
        run = self._runner.replay(changed, replace(conditions, mode=self._asking.mode)).then(_noted)
        return run.then(lambda seen: self._compared(seen, {c.id: c.line - 1 for c in changed.calls}))

    def _compared(self, seen: Observation, old_ids: Mapping[int, int]) -> Ending:
        own, expected = Answers.of(seen), self._expected.result()
        statuses = {old_ids[i]: status for i, status in own.statuses.items()}
        got = replace(own, statuses=statuses, data={old_ids[i]: data for i, data in own.data.items()})
        for call in self.trace.calls:
            # What a device says of itself is its own affair.
            matters = call.function.role is not Role.QUERY or call.function.name == self._target.failure.call
            wanted = expected.statuses.get(call.id)
            if matters and wanted is not None and statuses.get(call.id, wanted) != wanted:
                return Ending.FAILS if call.function.name == self._target.failure.call else Ending.OTHER
        is_refused = any(status for i, status in own.statuses.items() if old_ids[i] < 0)
        if is_refused or not (
            seen.passed and expected.is_complete and got.data.keys() >= expected.data.keys()
        ):
            return Ending.OTHER
        if self._is_wrong(got, expected):
            return Ending.FAILS
        # Beyond a limit only hashes are reported, and they allow for no rounding.
        hashes = {old_ids[i]: digest for i, digest in seen.outcome.reported("H")}
        theirs = dict(expected.seen.outcome.reported("H"))
        is_same = all(hashes.get(read) == theirs[read] for read in theirs.keys() - expected.data.keys())
        return Ending.PASSES if is_same else Ending.OTHER

    def _wrong(self, got: Answers) -> tuple[list[WrongData | WrongOutput], int]:
        """Returns the differences, and the number of values in them."""
        expected = self._expected.result()
        found = list(differences(self.trace, got, expected, self._tolerance))
        return found, sum(each.differing or 1 for focus in found if (each := focus.find(got, expected)))

    def _is_wrong(self, got: Answers, expected: Answers) -> bool:
        found, count = self._wrong(got)
        if not count or count >= self._wrong_unchanged:
            return bool(count)
        # The change has mended some, and the rest may be values that the program does not define.
        return any(focus.find(got, expected, self._undefined) for focus in found)

    @cached_property
    def _wrong_unchanged(self) -> int:
        return self._wrong(ask(self._runner, self.trace, self._asking).result())[1]

    @cached_property
    def _undefined(self) -> list[Answers]:
        """What moves on the reference itself, with things that must not matter."""
        changed = [variant for variant in variants(self.trace) if not variant.on_suspect]
        run = (self.trace, self._expected.result())
        return answers_of_variants(self._runner, self._reference, run, changed, self._asking)


def trials_of(trace: Trace, runner: Runner, target: Target, tolerance: float | None) -> Trials:
    if isinstance(runner.goal, DiffersFromReference):
        return AnswerTrials(trace, runner, target, runner.goal.reference, tolerance)
    return Trials(trace, runner, target)
