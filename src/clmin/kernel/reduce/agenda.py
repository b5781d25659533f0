"""Turns a list of steps into a tree of offers. A step only says what might go, and what to do next."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TypeAlias

from clmin.kernel.edit import Edit
from clmin.kernel.parse.tokens import Token
from clmin.kernel.reduce.change import Change, combine
from clmin.kernel.reduce.search import Candidate, Search
from clmin.kernel.reduce.variant import Variant
from clmin.offers import Offer, halves

Finder = Callable[[Variant], Mapping[int, Change]]
"""Changes that can be made together, each under the identity of a token that marks its place."""

_MOST_GROUPS = 64
_WINS_BEFORE_DOUBLING = 2


@dataclass(frozen=True)
class Proposal:
    change: Change | list[Token]  # or a whole new program, which keeps every kernel's parameters
    then: "Agenda" = ()  # if it is accepted


@dataclass(frozen=True)
class Try:
    """Makes the first proposal that keeps the failure."""

    propose: Callable[[Search], Iterable[Proposal]]
    kind: str
    chance: float
    otherwise: "Agenda" = ()
    gains_little: bool = False  # so it ends when the search has no refusals to spare

    def like_it(self, step: "Try | Decide") -> "Try | Decide":
        return replace(step, gains_little=self.gains_little) if isinstance(step, Try) else step


Decide: TypeAlias = Callable[[Search], tuple[Search, "Agenda"]]
"""A step that offers nothing itself, and chooses the steps that follow."""
Agenda: TypeAlias = tuple[Try | Decide, ...]


def offers(search: Search, agenda: Agenda) -> Iterator[Offer[Edit]]:
    while agenda:
        step, agenda = agenda[0], agenda[1:]
        if not isinstance(step, Try):
            search, chosen = step(search)
            agenda = (*chosen, *agenda)
            continue
        for proposal in step.propose(search):
            if step.gains_little and search.spare_refusals < 1:
                break
            if candidate := search.candidate(proposal.change):
                branch = partial(_after, search, candidate, (*map(step.like_it, proposal.then), *agenda))
                yield Offer(candidate.edit, branch, step.kind, step.chance)
                search = replace(
                    search.refusing(candidate), spare_refusals=search.spare_refusals - step.gains_little
                )
        agenda = (*step.otherwise, *agenda)


def on_budget(step: Try) -> Try:
    return replace(step, gains_little=True)


def _after(search: Search, accepted: Candidate, agenda: Agenda) -> Iterator[Offer[Edit]]:
    return offers(search.accepting(accepted), agenda)


def first(find: Callable[[Variant], Iterable[Change]], chance: float) -> Try:
    return Try(lambda search: map(Proposal, find(search.program)), find.__name__, chance)


def each(find: Callable[[Variant], Iterable[Change]], chance: float, streak: int = 0) -> Try:
    """Tries the changes one by one. While they keep being accepted, it takes twice as many at a time."""

    def propose(search: Search) -> Iterator[Proposal]:
        wins = streak
        if wins >= _WINS_BEFORE_DOUBLING:
            several = list(islice(_apart(filter(search.is_open, find(search.program))), 1 << wins - 1))
            if len(several) > 1:
                yield Proposal(combine(several), (each(find, chance, wins + 1),))
                wins = 0
        for change in filter(search.is_open, find(search.program)):
            yield Proposal(change, (each(find, chance, wins + 1),))
            wins = 0

    return Try(propose, find.__name__, chance)


def _apart(changes: Iterable[Change]) -> Iterator[Change]:
    """Those that can be made together: none lies within the reach of an earlier one, or moves anything."""
    taken: list[tuple[int, int]] = []
    for change in (change for change in changes if not change.moved and not change.dropped):
        start, stop = min(span.start for span in change.removed), max(span.stop for span in change.removed)
        if all(stop <= begin or end <= start for begin, end in taken):
            taken.append((start, stop))
            yield change


def together(find: Finder, chance: float, left: Sequence[Sequence[int]] = (), total: int = 0) -> Try:
    """Tries all the changes at once, then by halves. Later code goes first, as it uses earlier code.

    Builds of a long source are slow. So with a long list, whatever could shorten it most goes first, and it
    is split finely only once it has shrunk. After a win, `left` are the groups of keys yet to be tried.
    """

    def propose(search: Search) -> Iterator[Proposal]:
        changes = find(search.program)
        groups, count = left or [list(changes)[::-1]], total or len(changes)
        while groups:
            group, *rest = groups
            change = combine([changes[key] for key in group if key in changes])
            yield Proposal(change, (together(find, chance, rest, count),) if rest else ())
            parts = halves(group) if len(group) > count // _MOST_GROUPS else []
            groups = rest + parts if count > _MOST_GROUPS else parts + rest

    return Try(propose, find.__name__, chance)
