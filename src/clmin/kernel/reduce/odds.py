"""How likely an edit is to keep the failure, as learnt from the answers so far.

An edit's risk is the number of reasons for which it is expected to be refused. So risks add up, and a risk r
leaves a chance of exp(-r). A reason is either in a token that goes, which the failure needs, or in the edit
itself, as when it does not compile. A refusal shows that there was one, and raises each by Bayes' rule.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clmin.kernel.reduce.change import Change
from clmin.kernel.reduce.search import Search

_PLACES_NEEDED = 2  # in a program about which nothing is known
_IDLE_SHARE = 0.1  # how much less likely a wrong run is to need code that never runs
_PUNCTUATION, _PUNCTUATION_SHARE = frozenset("(){};,"), 0.01  # it is needed only with what it punctuates
_WEIGHT_OF_FIRST_GUESS = 8  # in edits
_FADING = 0.7  # of a kind's record, each time that it is added to


class Kind(NamedTuple):
    name: str
    chance: float  # that one is accepted if the failure needs none of its tokens; a first guess


@dataclass
class Option:
    """An edit that could be made."""

    change: Change
    kind: Kind
    key: Hashable  # the same in the next variant
    gain: float
    own_risk: float
    risk: float

    @property
    def expected_gain(self) -> float:
        return self.gain * math.exp(-self.risk)


def _after_refusal(risk: float) -> float:
    """Returns the factor by which each part of the risk rises."""
    return -1 / math.expm1(-risk)


def _weight(text: str) -> float:
    """A token counts as one, and a little more if it is long."""
    return 1 + len(text) / 16


class Record:
    """How each kind of edit has fared, and which edits were in groups that were refused."""

    def __init__(self) -> None:
        self._wins, self._tries = defaultdict[Kind, float](float), defaultdict[Kind, float](float)
        self._suspicion: dict[Hashable, float] = {}

    def own_risk(self, kind: Kind, key: Hashable) -> float:
        wins = self._wins[kind] + kind.chance * _WEIGHT_OF_FIRST_GUESS
        return math.log((self._tries[kind] + _WEIGHT_OF_FIRST_GUESS) / wins) * self._suspicion.get(key, 1)

    def note(self, answers: Sequence[tuple[Sequence[Option], bool]]) -> None:
        for kind in {option.kind for group, _ in answers for option in group}:
            self._wins[kind] *= _FADING
            self._tries[kind] *= _FADING
        for group, is_accepted in answers:
            factor = _after_refusal(sum(option.risk for option in group))
            for option in group:
                # The chance, given the answer, that the edit itself was at fault.
                blame = 0 if is_accepted else min(1, -math.expm1(-option.own_risk) * factor)
                self._tries[option.kind] += 1
                self._wins[option.kind] += 1 - blame
                if not is_accepted:
                    self._suspicion[option.key] = self._suspicion.get(option.key, 1) * factor


class Odds:
    """For one variant. `idle` are the identities of the tokens that never ran."""

    def __init__(self, search: Search, record: Record, idle: Collection[int] = ()) -> None:
        self._program, self._record = search.program, record
        tokens = search.program.tokens
        needs = np.array([_IDLE_SHARE if token.start in idle else 1.0 for token in tokens])
        needs[[token.text in _PUNCTUATION for token in tokens]] *= _PUNCTUATION_SHARE
        needs *= _PLACES_NEEDED / max(needs.sum(), 1)
        places = {token.start: index for index, token in enumerate(tokens)}
        # The narrow ones first: they leave less for a wider one to explain.
        for refusal in sorted(search.refusals, key=lambda each: len(each.attempt.removed)):
            at = sorted(map(places.__getitem__, refusal.attempt.removed))
            needs[at] *= _after_refusal(float(needs[at].sum()) + refusal.risk)
        self._needs, self._weights = needs, np.array([_weight(token.text) for token in tokens])
        self._needs_before: list[float] = [0, *needs.cumsum().tolist()]
        self._weights_before: list[float] = [0, *self._weights.cumsum().tolist()]

    def rough(self, change: Change, kind: Kind) -> Option:
        """Leaves out the declarations that go with it, which take far longer to find."""

        def total(before: list[float], spans: Iterable[range]) -> float:
            return sum(before[span.stop] - before[span.start] for span in spans)

        ends = (change.removed[0].start, change.removed[-1].stop - 1)
        key = (kind, *map(self._program.identity, ends))
        own = self._record.own_risk(kind, key)
        gain = total(self._weights_before, change.removed) - _inserted_weight(change)
        needs = total(self._needs_before, change.removed) - total(self._needs_before, change.moved)
        return Option(change, kind, key, gain, own, own + max(needs, 0))

    def refine(self, option: Option, removed: set[int]) -> None:
        option.gain = float(self._weights[list(removed)].sum()) - _inserted_weight(option.change)
        lost = list(removed.difference(*option.change.moved))
        option.risk = option.own_risk + float(self._needs[lost].sum())


def _inserted_weight(change: Change) -> float:
    return sum(_weight(token.text) for tokens in change.inserted.values() for token in tokens)
