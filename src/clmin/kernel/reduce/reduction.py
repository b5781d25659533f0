"""Reduces a source in rounds: many candidates are tried side by side, and the winners are merged."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from clmin.kernel.edit import Edit
from clmin.kernel.reduce.change import Change
from clmin.kernel.reduce.judge import Judge
from clmin.kernel.reduce.merge import Merger
from clmin.kernel.reduce.odds import Kind, Odds, Option, Record
from clmin.kernel.reduce.passes import brackets, declarations, expressions, statements, values, variables
from clmin.kernel.reduce.passes.depth import shorten_deep_nesting
from clmin.kernel.reduce.profile import Marked, Profile
from clmin.kernel.reduce.rounds import Group, compatible, plan_round
from clmin.kernel.reduce.search import Candidate, Search
from clmin.kernel.reduce.variant import Variant
from clmin.logs import log

Finder = Callable[[Variant], Iterable[Change]]
_WORTH_A_BUILD = 0.25  # tokens that are expected to go
_WORTH_A_PROFILE = 300  # tokens

# In no order: each round takes what promises most. The number is a first guess at the kind's chance.
_FINDERS: dict[Finder, float] = {
    declarations.unreachable_code: 0.99,
    declarations.unused_declarations: 0.99,
    declarations.directives: 0.7,
    declarations.unused_parameters: 0.98,
    declarations.unused_enumerators: 0.98,
    declarations.unused_results: 0.8,
    declarations.qualifiers: 0.97,
    declarations.idle_typedefs: 0.98,
    declarations.attributes: 0.8,
    statements.deletions: 0.95,
    statements.unused_variables: 0.95,
    statements.dead_stores: 0.99,
    statements.deletions_that_spare_declarations: 0.2,
    statements.unwrapped_statements: 0.8,
    statements.idle_syntax: 0.99,
    expressions.constants: 0.85,
    expressions.operands: 0.8,
    expressions.effects: 0.85,
    expressions.idle_parentheses: 0.995,
    expressions.shorter_initialiser_lists: 0.9,
    variables.mended_removals: 0.85,
    variables.merged_parameters: 0.7,
    variables.unread_fields: 0.98,
    variables.inlined_variables: 0.8,
    variables.inlined_assignments: 0.7,
    variables.arrays_as_scalars: 0.8,
    values.inlined_functions: 0.8,
    values.folded_constants: 0.97,
    values.small_numbers: 0.9,
    brackets.bracketed_pieces: 0.5,
    brackets.loose_tokens: 0.3,
}


@dataclass(frozen=True)
class Choices:
    is_thorough: bool = True  # it tries every edit, however little is expected of it
    keeps_margins: bool = False  # the failure may come of depth alone, as a stack overflow does
    quotes_values: bool = True  # what the kernels compute from their data may be written into the source


def boldest_edit(text: str, options: str, kernels: Collection[str]) -> Edit | None:
    search = Search(text, kernels, options)
    candidates = map(search.candidate, declarations.skeletons(search.program))
    return next((candidate.edit for candidate in candidates if candidate), None)


def reachable_part(text: str, kernels: Collection[str]) -> str:
    """Returns the text without the declarations that those kernels do not lead to."""
    search = Search(text, kernels)
    # With no kernel it may be a library, or be there only to be compiled.
    candidates = map(search.candidate, declarations.unreachable_code(search.program) if kernels else ())
    return next((candidate.edit.text for candidate in candidates if candidate), text)


def reduce_source(text: str, options: str, kernels: Collection[str], judge: Judge, choices: Choices) -> None:
    """Has ever smaller sources adopted. The `kernels` stay.

    With no `kernels`, the program is taken never to run, and may lose the ends of its loops.
    """
    _Reduction(Search(text, kernels, options), judge, choices).run()


class _Reduction:
    def __init__(self, search: Search, judge: Judge, choices: Choices) -> None:
        self._search, self._judge, self._choices = search, judge, choices
        self._record, self._profile = Record(), Profile()
        self._profile_due = search.size[0]
        self._merger = Merger(search, judge)

    def run(self) -> None:
        search = self._search
        for skeleton in filter(None, map(search.candidate, list(declarations.skeletons(search.program)))):
            if self._judge.adopt(skeleton.edit):
                search.accept(skeleton)
                break
            search.refuse(skeleton.change, candidate=skeleton)
        if self._choices.keeps_margins:
            shorten_deep_nesting(search, self._judge)
        while self._round() or search.reconsider():
            pass

    def _take_profile(self) -> None:
        """Again whenever half of the program has gone."""
        search = self._search
        if search.program.kernels and _WORTH_A_PROFILE < search.size[0] <= self._profile_due:
            self._profile_due = search.size[0] // 2
            marked = Marked(search.program, self._choices.quotes_values)
            printed = self._judge.printed(replace(search.edit, text=marked.text)) if marked.text else None
            self._profile = self._profile if printed is None else marked.profile(printed)

    def _options(self, odds: Odds) -> Iterator[Option]:
        finders = _FINDERS | {self._profile.idle_branches: 0.99, self._profile.known_values: 0.97}
        for find, chance in finders.items():
            kind = Kind(find.__name__, chance)
            changes = (change for change in find(self._search.program) if any(change.removed))
            yield from (odds.rough(change, kind) for change in changes)

    def _round(self) -> bool:
        """Returns False if nothing was left to try."""
        self._take_profile()
        odds = Odds(self._search, self._record, self._profile.idle)
        least = 0 if self._choices.is_thorough else _WORTH_A_BUILD
        if not (planned := plan_round(self._search, odds, self._options(odds), least)):
            return False
        tried = {each[1].edit.text: each for each in filter(None, map(self._realised, planned))}.values()
        edits = [candidate.edit for _, candidate in tried]
        # A lone candidate goes straight to the full test.
        guesses = self._judge.screen(edits) if len(edits) > 1 else [True] * len(edits)
        refused = [group for (group, _), keeps in zip(tried, guesses, strict=True) if not keeps]
        winners = compatible([group for group, _ in tried if group not in refused])
        candidates = dict(tried)
        merged, lost = self._merger.merge(winners, candidates)
        for group in (*refused, *lost):
            own_risk = sum(option.own_risk for option in group.options)
            self._search.refuse(group.change, own_risk, candidates[group])
        self._record.note([(g.options, g not in (*refused, *lost)) for g in (*winners, *refused)])
        if merged:
            self._search.accept(merged)
        log.debug("round ended", tried=len(edits), won=len(winners) - len(lost), tokens=self._search.size[0])
        return True

    def _realised(self, group: Group) -> tuple[Group, Candidate] | None:
        """Edits that are each allowed may not be so together."""
        if candidate := self._search.candidate(group.change):
            return group, candidate
        if len(group.options) > 1:
            return self._realised(group.first_half())
        self._search.refuse(group.change, group.options[0].own_risk)
        return None
