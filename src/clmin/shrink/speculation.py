"""Walks a tree of offers in order, while spare workers replay the candidates most likely to be reached."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

from clmin.offers import Offer
from clmin.shrink.judge import Judge
from clmin.shrink.oracle import Trial
from clmin.trace.model import Trace

Edit = Callable[[Trace], Trace]
Admit = Callable[[Trace, Trace], Trace | None]
_WEIGHT_OF_FIRST_GUESS, _FADING = 1.5, 0.7


@dataclass
class _Record:
    """How offers of one kind have fared, the latest counting most."""

    wins: float = 0.0
    tries: float = 0.0

    def note(self, is_accepted: bool) -> None:
        self.wins, self.tries = self.wins * _FADING + is_accepted, self.tries * _FADING + 1

    def chance(self, first_guess: float) -> float:
        return (self.wins + first_guess * _WEIGHT_OF_FIRST_GUESS) / (self.tries + _WEIGHT_OF_FIRST_GUESS)


class _Question:
    def __init__(
        self, candidate: Trace, base: Trace, offer: Offer[Edit], rest: Iterator[Offer[Edit]]
    ) -> None:
        self.candidate, self.base, self.offer, self.rest = candidate, base, offer, rest
        self.branches: dict[bool, _Question | None] = {}  # by answer, as far as they have been drawn
        self.trial: Trial | None = None

    def started(self) -> Iterator["_Question"]:
        """This one and those below it, where they have a replay under way."""
        pending = [self]
        while pending:
            question = pending.pop()
            pending += filter(None, question.branches.values())
            if question.trial:
                yield question


class Walk:
    """The path depends only on the answers, so the number of workers never changes the result."""

    def __init__(self, start: Trace, offers: Iterator[Offer[Edit]], judge: Judge, admit: Admit) -> None:
        self._judge, self._admit = judge, admit
        self._records: dict[str, _Record] = defaultdict(_Record)
        self._current = self._draw(start, offers)

    @property
    def candidate(self) -> Trace | None:
        return self._current.candidate if self._current else None

    def fails(self) -> bool:
        assert self._current
        if self._judge.rate is None:
            self._work_ahead(self._current)
        trial, self._current.trial = self._current.trial, None
        return self._judge.verdict(self._current.candidate, trial)

    def advance(self, is_accepted: bool) -> None:
        assert self._current
        self._records[self._current.offer.kind].note(is_accepted)
        _cancel(self._current.branches.pop(not is_accepted, None))
        self._current = self._branch(self._current, is_accepted)

    def close(self) -> None:
        _cancel(self._current)

    def _draw(self, base: Trace, offers: Iterator[Offer[Edit]]) -> _Question | None:
        for offer in offers:
            if candidate := self._admit(offer.proposal(base), base):
                return _Question(candidate, base, offer, offers)
        return None

    def _branch(self, question: _Question, is_accepted: bool) -> _Question | None:
        if is_accepted not in question.branches:
            question.branches[is_accepted] = (
                self._draw(question.candidate, question.offer.if_accepted())
                if is_accepted
                else self._draw(question.base, question.rest)
            )
        return question.branches[is_accepted]

    def _work_ahead(self, question: _Question | None) -> None:
        assert question
        if self._judge.known(question.candidate) is not None:
            return
        spare = self._judge.oracle.jobs - sum(1 for _ in question.started())
        frontier: list[tuple[float, int, _Question, bool]] = []
        reach, order = 1.0, count()
        while True:
            if question:
                known = self._judge.known(question.candidate)
                if known is None and not question.trial:
                    question.trial, spare = self._judge.start_if_needed(question.candidate), spare - 1
                chance = self._records[question.offer.kind].chance(question.offer.chance)
                odds = {False: 1 - chance, True: chance} if known is None else {known: 1.0}
                for answer, share in odds.items():
                    heapq.heappush(frontier, (-reach * share, next(order), question, answer))
            if spare <= 0 or not frontier:
                return
            rank, _, parent, answer = heapq.heappop(frontier)
            reach, question = -rank, self._branch(parent, answer)


def _cancel(question: _Question | None) -> None:
    for other in question.started() if question else ():
        assert other.trial
        other.trial.cancel()
        other.trial = None
