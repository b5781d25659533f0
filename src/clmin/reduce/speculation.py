"""Walks a tree of offers in order, while spare workers replay the candidates most likely to be reached."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

from clmin.offers import Offer
from clmin.pending import Pending
from clmin.reduce.contract import Edit
from clmin.reduce.tester import CandidateTester
from clmin.trace.model import Trace

Admit = Callable[[Trace, Trace], Trace | None]
_WEIGHT_OF_FIRST_GUESS, _FADING = 1.5, 0.7
_WORTH_SPECULATING_SECONDS = 0.03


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
        self.trial: Pending[bool] | None = None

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

    def __init__(
        self, start: Trace, offers: Iterator[Offer[Edit]], tester: CandidateTester, admit: Admit, adopts: bool
    ) -> None:
        self._tester, self._admit, self._adopts = tester, admit, adopts
        self._records: dict[str, _Record] = defaultdict(_Record)
        self.current = self._draw(start, offers)

    def start(self) -> None:
        assert self.current
        if self._tester.rate.bound is None and self._tester.known(self.current.candidate) is None:
            self._work_ahead(self.current)

    def fails(self, reject: float) -> bool:
        assert self.current
        self.start()
        trial, self.current.trial = self.current.trial, None
        return self._tester.verdict(self.current.candidate, trial, reject)

    def advance(self, is_accepted: bool) -> None:
        assert self.current
        if kind := self.current.offer.kind:
            self._records[kind].note(is_accepted)
        is_accepted = is_accepted and self.current.offer.if_accepted is not None
        _cancel(self.current.branches.pop(not is_accepted, None))
        self.current = self._branch(self.current, is_accepted)

    def close(self) -> None:
        _cancel(self.current)

    def _draw(self, base: Trace, offers: Iterator[Offer[Edit]]) -> _Question | None:
        for offer in offers:
            if candidate := self._admit(offer.proposal(base), base):
                return _Question(candidate, base, offer, offers)
        return None

    def _branch(self, question: _Question, is_accepted: bool) -> _Question | None:
        if is_accepted not in question.branches:
            other = question.offer.if_accepted if is_accepted else None
            base = question.candidate if is_accepted and self._adopts else question.base
            question.branches[is_accepted] = self._draw(base, other() if other else question.rest)
        return question.branches[is_accepted]

    def _odds(self, question: _Question, known: bool | None) -> dict[bool, float]:
        offer = question.offer
        if offer.if_accepted is None or known is not None:
            return {bool(known and offer.if_accepted): 1.0}
        chance = self._records[offer.kind].chance(offer.chance)
        return {False: 1 - chance, True: chance}

    def _work_ahead(self, current: _Question) -> None:
        tester, jobs = self._tester, self._tester.oracle.jobs
        running = {question.candidate.key for question in current.started()}
        # Making a candidate takes about as long as a quick replay, so then only a likely one is worth it.
        least = 1 / (4 * jobs) if tester.seconds > _WORTH_SPECULATING_SECONDS * tester.runs else 0.5
        frontier: list[tuple[float, int, _Question, bool]] = []
        question: _Question | None = current
        reach, order = 1.0, count()
        while True:
            if question:
                known, key = tester.known(question.candidate), question.candidate.key
                if known is None and not question.trial and (key not in running or question is current):
                    question.trial = tester.start_ahead(question.candidate)
                    running.add(key)
                for answer, share in self._odds(question, known).items():
                    heapq.heappush(frontier, (-reach * share, next(order), question, answer))
            if len(running) >= jobs or not frontier or -frontier[0][0] <= least:
                return
            rank, _, parent, answer = heapq.heappop(frontier)
            reach, question = -rank, self._branch(parent, answer)


def _cancel(question: _Question | None) -> None:
    for other in question.started() if question else ():
        assert other.trial
        other.trial.cancel()
        other.trial = None
