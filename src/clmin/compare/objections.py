"""Asks the application which of the answers that two drivers differ on is the one that it objects to."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

from clmin.api import host
from clmin.api.model import Role
from clmin.api.workarounds import AnswerRule, ProgramRule, Rules
from clmin.compare.comparable import Round
from clmin.compare.differences import unequal_reads
from clmin.compare.witnesses import Witness
from clmin.compare.wrong_codes import is_about_device, is_lacking_feature, rank_of
from clmin.rerun.application import Application, Rerun, Surroundings
from clmin.run.experiment import Ending
from clmin.trace.model import Call, Trace


@dataclass(frozen=True)
class Difference:
    call: Call
    rule: AnswerRule  # that hands the application the witness's answer


class Objections:
    """`recording` is the whole of it, as its calls are counted in order to find them in a rerun."""

    def __init__(self, application: Application, recording: Trace) -> None:
        self.application, self._recording = application, recording
        self.passes: dict[Witness, bool] = {}  # there, or with its answers
        self._files = 0

    @cached_property
    def _occurrences(self) -> dict[int, tuple[Call, int]]:
        """By line: each recorded call, and which of its function it is."""
        found, counts = {}, Counter[str]()
        for call in () if self._recording.has_dropped else self._recording.calls:
            counts[call.function.name] += 1
            found[call.line] = (call, counts[call.function.name])
        return found

    def _rule(self, call: Call, status: int = 0, new_status: int = 0, data: str = "") -> Iterator[AnswerRule]:
        recorded, occurrence = self._occurrences.get(call.line, (None, 0))
        if recorded and recorded.function is call.function:
            yield AnswerRule(call.function.name, occurrence, status, new_status, data)

    def of_status(self, call: Call, run: Round) -> Iterator[Difference]:
        """Yields nothing where the driver made no object, since none can be made up."""
        got, expected = run.got.statuses[call.id], run.expected.statuses[call.id]
        if expected or call.function.role is not Role.CREATE:
            yield from (Difference(call, rule) for rule in self._rule(call, got, expected))

    def _of_data(self, call: Call, run: Round) -> Iterator[Difference]:
        """Yields nothing for memory that the host reads with no command, such as fine-grained SVM."""
        makers = (each for each in run.trace.calls if call.object("from") in each.defines)
        transfer = next(makers, call) if call.function is host.READ else call
        got, expected = run.got.data[call.id][0], run.expected.data[call.id][0]
        if transfer.function.role in (Role.ENQUEUE, Role.QUERY) and len(got) == len(expected):
            self._files += 1
            (file := self.application.scratch / f"answer-{self._files}").write_bytes(got + expected)
            yield from (Difference(call, rule) for rule in self._rule(transfer, data=str(file)))

    def passes_on(self, witness: Witness) -> bool:
        if witness not in self.passes:
            how = witness.how
            options = (ProgramRule(add_options=how.build_option),) if how.build_option else ()
            rules, there = Rules(any_device=True, program=options), Surroundings(how.environment, how.wrapper)
            self.passes[witness] = self.application.run(rules, there).ending is Ending.PASSES
        return self.passes[witness]

    def _groups(self, tried: Sequence[Round], wrong: Collection[int | None]) -> list[list[Difference]]:
        """Returns what looks wrong, and then the kinds of difference that drivers are allowed."""
        likely, close, queries = list[Difference](), list[Difference](), list[Difference]()
        for run, call in ((each, call) for each in tried for call in each.refusals):
            got, expected = run.got.statuses[call.id], run.expected.statuses[call.id]
            if got != expected and not is_lacking_feature(run.trace, call, expected):
                is_allowed = is_about_device(call) and rank_of(run.trace, call, got, expected, False) is None
                (queries if is_allowed else likely).extend(self.of_status(call, run))
        last = tried[-1]
        for call in unequal_reads(last.trace, last.got, last.expected):
            group = likely if call.id in wrong else queries if call.function.role is Role.QUERY else close
            group.extend(self._of_data(call, last))
        return [sorted(group, key=lambda each: each.call.id) for group in (likely, close, queries)]

    def first(self, witness: Witness, tried: Sequence[Round], wrong: Collection[int | None]) -> Call | None:
        """Returns the first of the fewest calls whose answers make it pass, or else change what it prints.

        `wrong` are the reads that differ beyond the tolerance. Only a pass shows that any other matters.
        """
        likely, *others = self._groups(tried, wrong)

        @cache
        def handed(*differences: Difference) -> Rerun:
            return self.application.run(Rules(answer=tuple(each.rule for each in differences)))

        def fails_without(group: Sequence[Difference], last: int) -> bool:
            return handed(*group[last + 1 :]).ending is not Ending.PASSES

        every = [*likely, *(each for group in others for each in group)]
        for group in filter(None, (likely, *others, every)):
            if handed(*group).ending is Ending.PASSES:
                self.passes[witness] = True
                return _first_where(group, partial(fails_without, group)).call

        def loses_a_line(last: int) -> bool:
            return not (self.application.steady_lines or set()) <= handed(*likely[: last + 1]).lines

        return _first_where(likely, loses_a_line).call if likely and loses_a_line(len(likely) - 1) else None


def _first_where(group: Sequence[Difference], holds: Callable[[int], bool]) -> Difference:
    """It is known to hold for the last."""
    return group[bisect_left(range(len(group) - 1), True, key=holds)]
