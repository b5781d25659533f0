"""Finds the first answer on which a reference contradicts the driver, and lets the others vote on it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice

from clmin.api.answers import LIMIT_ERRORS
from clmin.api.model import Effect
from clmin.check.flow import Flow
from clmin.compare.answers import Answers, Focus, WrongData, WrongOutput, WrongStatus, ask
from clmin.compare.comparable import Round, observable, rounds
from clmin.compare.differences import differences, strict_difference, unequal_reads, why_undefined
from clmin.compare.objections import Objections
from clmin.compare.reference import ANSWERS, DiffersFromReference, answers_of_variants
from clmin.compare.stand_ins import launch_by_launch
from clmin.compare.tolerances import may_be_rounding
from clmin.compare.variants import variants
from clmin.compare.witnesses import Witness, weight
from clmin.compare.wrong_codes import Rank, is_about_device, rank_of
from clmin.failure.classify import Observation
from clmin.logs import log
from clmin.reduce.guard import Guard, filled
from clmin.replay.encoding import Mode
from clmin.run.budget import Budget
from clmin.run.experiment import again_and_again
from clmin.run.options import GoalOptions
from clmin.run.runner import Conditions, Runner
from clmin.run.time_limits import BRIEF_SECONDS, limit_after, stall_seconds
from clmin.trace.dependencies import Dependencies
from clmin.trace.ending import ended_in
from clmin.trace.failure import PASS, FailureKind
from clmin.trace.model import Call, Trace
from clmin.trace.work_groups import with_local_sizes

_MOST_WINDOWS = 16
_MOST_TRIED = 6  # differences, for one reference


@dataclass(frozen=True)
class Disagreement:
    trace: Trace  # ends with the wrong answer
    goal: DiffersFromReference
    supporters: tuple[Witness, ...]  # that agree with the reference, apart from itself
    is_flaky: bool = False


class Comparer:
    """`notes` gathers, for the user, why nothing was found."""

    def __init__(
        self,
        trace: Trace,
        runner: Runner,
        witnesses: Sequence[Witness],
        options: GoalOptions,
        budget: Budget,
        objections: Objections | None = None,
        named: Collection[int] = (),
        asked_for: Collection[Witness] = (),
    ) -> None:
        """`objections` asks the application. `named` are the lines of the call that the user has named."""
        self._budget, self._objections, self._named, self._asked_for = budget, objections, named, asked_for
        self.overruled: list[tuple[Witness, Focus, Trace]] = []  # as the application fails there too
        self.undefined: dict[object, str] = {}  # differences that the program leaves to the driver
        self._runner, self._witnesses, self._tolerance = runner, witnesses, options.tolerance
        self._is_trusted = options.reference is not None  # then it is the first of the witnesses
        self._conditions = Conditions(stall_seconds=stall_seconds(trace, options.timeout))
        self._asking = replace(self._conditions, mode=ANSWERS | Mode.KEEP_GOING | Mode.PRINT_BUILD_LOGS)
        self._has_failed = self._is_trusted or bool(named) or not ended_in(trace, FailureKind.PASS)
        self._latest: tuple[Trace, Answers] | None = None
        self.notes: dict[str, None] = {}
        self.contradicted: list[Call] = []  # calls refused for want of something, that a reference accepts
        self._is_shrunk = ended_in(trace, FailureKind.MISMATCH)
        self._trace = observable(trace, self._on_suspect, bool(objections or named or self._is_shrunk))

    def _note(self, text: str) -> None:
        self.notes[text] = None

    def _on_suspect(self, trace: Trace, again: bool = False) -> Answers:
        if again or not self._latest or self._latest[0] is not trace:
            self._latest = trace, ask(self._runner, filled(trace), self._asking).result()
        return self._latest[1]

    def _limited(self, conditions: Conditions) -> Conditions:
        seconds = self._latest[1].seen.outcome.seconds if self._latest else 0
        return replace(conditions, total_seconds=limit_after(seconds))

    def _on_witness(self, witness: Witness, trace: Trace) -> Answers:
        run = ask(self._runner, filled(trace), self._limited(self._asking), witness)
        self._runner.prime_ahead(trace, self._conditions)
        return run.result()

    def _build_ahead(self, witness: Witness) -> None:
        """Its first build need not wait for that of the driver in doubt."""
        builds = Dependencies(self._trace).keeping(
            call.id for call in self._trace.calls_that(Effect.COMPILES)
        )
        if builds.calls and not witness.is_simulator:
            witness.replay(self._runner, builds, self._limited(self._conditions))

    def _on_both(self, witness: Witness, trace: Trace) -> Round:
        return Round(trace, self._on_suspect(trace, again=True), self._on_witness(witness, trace))

    def _shows(self, goal: DiffersFromReference, trace: Trace) -> bool:
        return goal.test(self._runner, trace, self._conditions).result().failure.kind is FailureKind.MISMATCH

    def find(self) -> Disagreement | None:
        """A reference that the user trusts is followed whatever the others say."""
        references = self._witnesses[:1] if self._is_trusted else self._witnesses
        clean: list[tuple[Witness, Round]] = []
        for witness in (
            witness for witness in references if self._has_failed or not witness.how.build_option
        ):
            if clean and self._budget.left <= 0:
                self._note("The budget was spent before the other drivers were asked.")
                break
            log.info("comparing", reference=witness.name)
            if not self._latest and self._runner.workers.jobs > 1:
                self._build_ahead(witness)
            tried = list(
                rounds(self._trace, self._on_suspect, partial(self._on_witness, witness), witness.name)
            )
            self.notes |= dict.fromkeys(note for each in tried for note in each.notes)
            found = self._first_upheld(witness, tried, self._chosen(witness, tried))
            if found := found or self._later(witness, tried[-1]):
                return found
            clean.append((witness, tried[-1]))
            if (
                not self._has_failed
                and not witness.has_same_code_base
                and len(tried) == 1
                and tried[0].expected.is_complete
            ):
                break  # it ran everything, so a unanimous answer would have been its answer too
        answered = (pair for pair in clean if pair[1].expected.data)
        best = max(answered, key=lambda pair: len(pair[1].expected.data), default=None)
        may_be_chance = self._has_failed and not self._objections
        if best and may_be_chance and self._budget.left > 0 and (found := self._by_chance(*best)):
            return found
        if names := ", ".join(witness.name for witness, _ in clean):
            self.notes = {f"No answer was shown wrong by comparing with {names}.": None} | self.notes
        return None

    def despite_application(self) -> Disagreement | None:
        """Follows a witness on which the application fails too, as one that is at fault may fail anywhere."""
        self._objections = None
        upheld = (self._upheld(*each) for each in self.overruled[:_MOST_TRIED])
        return next((self._at_its_source(found) for found in upheld if found), None)

    def _chosen(self, witness: Witness, tried: list[Round]) -> set[int] | None:
        """Returns the lines of the calls to which the user or the application objects; None if not known."""
        if self._named or not (self._objections or self._is_shrunk):
            return set(self._named) or None
        last = tried[-1]
        wrong = {focus.call_id for focus in differences(last.trace, last.got, last.expected, self._tolerance)}
        if self._objections:
            chosen = self._objections.first(witness, tried, wrong)
        else:
            # A shrunk trace ends in its wrong answer, however small the difference.
            is_strict = not wrong and not any(each.refusals for each in tried)
            chosen = [None, *unequal_reads(last.trace, last.got, last.expected)][-1] if is_strict else None
        return {chosen.line} if chosen else None

    def _later(self, witness: Witness, last: Round) -> Disagreement | None:
        """Goes through the rest of a run that reads more data than is reported at once."""
        usual = self._asking
        try:
            for _ in range(_MOST_WINDOWS):
                start = last.got.first_unreported_difference(last.expected, self._asking.first_reported)
                if start is None:
                    return None
                self._asking = replace(usual, first_reported=start)
                last = self._on_both(witness, last.trace)
                if found := self._first_upheld(witness, [last]):
                    return found
            self._note(f"There is too much data: not all of it was compared with {witness.name}.")
            return None
        finally:
            self._latest = self._latest if self._asking is usual else None
            self._asking = usual

    def _by_chance(self, witness: Witness, last: Round) -> Disagreement | None:
        for trace in again_and_again(last.trace):
            got = self._on_suspect(trace, again=True)
            is_new = got.data != last.got.data or sorted(got.lines) != sorted(last.got.lines)
            if is_new and (found := self._first_upheld(witness, [replace(last, got=got, refusals=())])):
                return replace(found, is_flaky=True)
        return None

    def _first_upheld(
        self, witness: Witness, tried: list[Round], chosen: set[int] | None = None
    ) -> Disagreement | None:
        codes = [found for each in tried for found in self._wrong_codes(witness, each, chosen)]
        answers = [
            (Rank.WRONG_ANSWER, focus, tried[-1].trace)
            for focus in islice(self._defined(witness, tried[-1], chosen), _MOST_TRIED)
        ]
        ranked = sorted(
            [*answers, *codes], key=lambda found: (found[0], found[1].call_id is None, found[1].call_id or 0)
        )
        for _, focus, trace in ranked[:_MOST_TRIED]:
            if found := self._upheld(witness, focus, trace, bool(chosen)):
                return self._at_its_source(found)
        return None

    def _at_its_source(self, found: Disagreement) -> Disagreement | None:
        """Moves wrong data to the first launch that goes wrong when both drivers give it the same input."""
        witness, focus = found.goal.reference, found.goal.focus
        launches = found.trace.calls_that(Effect.LAUNCHES)
        if not isinstance(focus, WrongData) or focus.index is None or focus.is_strict or len(launches) < 2:
            return found
        usual, self._asking = self._asking, replace(self._asking, first_reported=0)
        try:
            waiting, isolated = launch_by_launch(found.trace, self._on_suspect)
            each = self._on_both(witness, isolated)
            wrong = list(islice(self._defined(witness, each), _MOST_TRIED))
        finally:
            self._asking, self._latest = usual, None
        for source in sorted(wrong, key=lambda source: _may_be_rounding(source, each)):
            if moved := self._upheld(witness, source, isolated):
                return moved
        # A failure that goes with the waits between launches is one of timing, and stays where it showed.
        goal = DiffersFromReference(witness, replace(focus, call_id=waiting.calls[-1].id), waiting)
        is_computed = any(_is_inexact(each, call_id) for call_id in each.got.data)
        if not is_computed or not self._shows(goal, waiting):
            return found
        self._note(f"{witness.name} differs by rounding that grows: no kernel is wrong on the same input.")
        return None

    def _rank(self, witness: Witness, run: Round, call: Call, chosen: set[int] | None) -> Rank | None:
        got, expected, objections = (
            run.got.statuses[call.id],
            run.expected.statuses[call.id],
            self._objections,
        )
        if chosen:
            return Rank.WRONG_ANSWER if call.line in chosen else None
        if not objections:
            return rank_of(run.trace, call, got, expected, self._is_trusted)
        rank = rank_of(run.trace, call, got, expected, self._is_trusted, matters=True)
        # The rules alone say that a valid call must succeed; and that answer could not be handed over.
        is_due = rank is Rank.VALID_CALL_REFUSED and not any(objections.of_status(call, run))
        return rank if rank and (is_due or self._is_trusted or objections.passes_on(witness)) else None

    def _wrong_codes(
        self, witness: Witness, tried: Round, chosen: set[int] | None
    ) -> Iterator[tuple[Rank, Focus, Trace]]:
        for call in tried.refusals if self._has_failed else ():
            got, expected = tried.got.statuses[call.id], tried.expected.statuses[call.id]
            if got in LIMIT_ERRORS and not expected and not is_about_device(call):
                self.contradicted.append(call)
            if got != expected and (rank := self._rank(witness, tried, call, chosen)):
                # What the two disputed before is not needed for this, and would stop the reference.
                earlier = {other.id for other in tried.refusals if other.id < call.id}
                yield rank, WrongStatus(call.id, got, expected), Dependencies(tried.trace).lacking(earlier)

    def _differences(self, last: Round, chosen: set[int] | None) -> Iterator[WrongData | WrongOutput]:
        usual = differences(last.trace, last.got, last.expected, self._tolerance)
        if not chosen:
            yield from usual
            return
        by_call = {focus.call_id: focus for focus in usual}
        for call in unequal_reads(last.trace, last.got, last.expected):
            if call.line in chosen:
                yield from [by_call[call.id]] if call.id in by_call else strict_difference(call, last)

    def _defined(self, witness: Witness, last: Round, chosen: set[int] | None = None) -> Iterator[Focus]:
        """Yields the differences in what the program defines."""
        run, limited = (filled(last.trace), last.got), self._limited(self._asking)
        changed = cache(lambda: list(variants(run[0], last.trace)))
        others = cache(lambda: answers_of_variants(self._runner, witness, run, changed(), limited))
        again = cache(lambda: self._on_suspect(last.trace, again=True))
        for focus in self._differences(last, chosen):
            if not (found := focus.find(last.got, last.expected, others())):
                self.undefined.setdefault(
                    *why_undefined(focus, last, list(zip(changed(), others(), strict=True)))
                )
            elif isinstance(focus, WrongOutput):
                yield WrongOutput(is_replaced=bool(found.got))
            elif narrow := focus.narrowed(last.got, last.expected, others()):
                is_steady = narrow.is_answered(again()) and narrow.find(again(), last.expected, others())
                if self._has_failed or not _may_be_rounding(narrow, last):
                    yield narrow if is_steady else replace(narrow, index=None)

    def _upheld(
        self, witness: Witness, focus: Focus, trace: Trace, is_chosen: bool = False
    ) -> Disagreement | None:
        is_sure = self._is_trusted or (is_chosen and isinstance(focus, WrongStatus))
        if self._objections and not isinstance(focus, WrongStatus):
            if self._objections.passes_on(witness):
                is_sure = True
            elif self._is_trusted:
                log.warning(
                    f"the application fails on {witness.name} too, so its answers may be wrong as well"
                )
            else:
                self.overruled.append((witness, focus, trace))
                return None
        goal = DiffersFromReference(witness, focus, trace)
        *narrower, whole = _cuts(filled(trace), focus)
        cut = next((cut for cut in narrower if self._shows(goal, cut)), whole)
        witnesses = [other for other in self._witnesses if other is not witness]
        limited = self._limited(self._conditions)
        seen = {witness: Observation(PASS)}
        # With no vote to take, it needs only those that the user named, and one supporter: the quickest.
        first = [each for each in witnesses if not is_sure or each.is_simulator or each in self._asked_for]
        for asked in (first, [each for each in witnesses if each not in first]):
            if not any(run.passed for each, run in seen.items() if each is not witness):
                runs = {other: goal.test_on(self._runner, other, cut, limited) for other in asked}
                seen |= {other: run.result() for other, run in runs.items()}
        witnesses = [each for each in witnesses if each in seen]
        passing = [each for each, run in seen.items() if run.passed]
        # A relative that fails too has the same bug, and so says nothing.
        failing = [each for each, run in seen.items() if run.failed and not each.has_same_code_base]
        if not (is_sure or _wins_vote(witness, passing, failing, self._has_failed)):
            against = f"{' and '.join(each.name for each in failing)} cannot" if failing else "no other can"
            self._note(f"{witness.name} gives another answer, but {against} confirm it.")
            return None
        supporters = tuple(other for other in witnesses if seen[other].passed)
        goal.is_supported = bool(supporters)
        quick = (other for other in supporters if seen[other].outcome.seconds < BRIEF_SECONDS)
        goal.stand_in = next((other for other in quick if other.is_simulator), None)
        return Disagreement(cut, goal, supporters)


def _wins_vote(reference: Witness, passing: list[Witness], failing: list[Witness], has_failed: bool) -> bool:
    if not has_failed:
        # An application that exits with 0 may well be right, so it takes two witnesses and no dissent.
        return weight(passing) > 1 and not failing
    margin = weight(passing) - weight(failing)
    # A relative may share what makes the driver erratic, so it loses a tie.
    return margin > 0 or (margin == 0 and not reference.has_same_code_base)


def _may_be_rounding(focus: Focus, run: Round) -> bool:
    found = focus.find(run.got, run.expected)
    return bool(found and focus.call_id and may_be_rounding(found, run.flow.read_by(focus.call_id)))


def _is_inexact(run: Round, call_id: int) -> bool:
    """Whether the drivers differ at all in a read of what was computed in floating point."""
    differs = run.got.data[call_id] != run.expected.data.get(call_id, run.got.data[call_id])
    return differs and bool(run.flow.read_by(call_id).arithmetic)


def _cuts(trace: Trace, focus: Focus) -> list[Trace]:
    """Returns traces that end with the answer, those that leave least to the driver first."""
    whole = trace.with_calls(
        call for call in trace.calls if focus.call_id is None or call.id <= focus.call_id
    )
    cuts = [whole]
    if focus.call_id is not None:
        cuts[:0] = filter(None, [Guard(whole, False).admit(Flow(whole).slice_for(focus.call_id), whole)])
    both = (each for cut in cuts for each in (with_local_sizes(cut), cut))
    return list({cut.key: cut for cut in both}.values())
