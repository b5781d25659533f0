"""Chooses the candidates of one round: those from which most is expected for a build."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from clmin.kernel.reduce.change import Change, apart, combine
from clmin.kernel.reduce.odds import Odds, Option
from clmin.kernel.reduce.search import Search

# Fixed, so that the number of workers never changes the result.
_WIDEST_ROUND = 16
_LEAST_SHARE = 1 / 8  # of the best candidate's expected gain; what promises less can wait
_EVEN_ODDS = math.log(2)  # the risk at which an answer tells most
_LIKELY_GONE = 1 / 4  # other edits of a token wait for the answers, once it goes with this chance


@dataclass(eq=False)
class Group:
    """Edits that are tried as one candidate."""

    options: list[Option] = field(default_factory=list)
    gain: float = 0
    risk: float = 0

    @property
    def expected_gain(self) -> float:
        return self.gain * math.exp(-self.risk)

    @property
    def change(self) -> Change:
        return combine([option.change for option in self.options])

    def gains_from(self, option: Option) -> bool:
        is_worth_it = (self.gain + option.gain) * math.exp(-option.risk) > self.gain
        return is_worth_it and self.risk + option.risk <= _EVEN_ODDS

    def add(self, option: Option) -> "Group":
        self.options.append(option)
        self.gain += option.gain
        self.risk += option.risk
        return self

    def first_half(self) -> "Group":
        half = Group()
        for option in self.options[: len(self.options) // 2]:
            half.add(option)
        return half


def plan_round(search: Search, odds: Odds, options: Iterable[Option], least_gain: float) -> list[Group]:
    """Returns no group from which less than `least_gain` is expected."""
    groups: list[Group] = []
    chances = np.zeros(len(search.program.tokens))
    claimed = b""

    def place_for(option: Option) -> Group | None:
        spare = Group() if len(groups) < _WIDEST_ROUND else None
        return next((group for group in groups if group.gains_from(option)), spare)

    for option in sorted(options, key=lambda each: -each.expected_gain):
        is_claimed = any(claimed.find(1, span.start, span.stop) >= 0 for span in option.change.removed)
        if is_claimed or not place_for(option) or not (found := search.attempt(option.change)):
            continue
        odds.refine(option, found[1])
        group = place_for(option) if option.gain > 0 else None
        if not group or (
            not group.options and option.risk > _EVEN_ODDS and option.expected_gain < least_gain
        ):
            continue
        groups += [] if group.options else [group]
        group.add(option)
        chances[list(found[1])] += math.exp(-option.risk)
        claimed = (chances >= _LIKELY_GONE).tobytes()
    least = max([least_gain, *(group.expected_gain * _LEAST_SHARE for group in groups)])
    return [group for group in groups if group.expected_gain >= least]


def compatible(groups: Sequence[Group]) -> list[Group]:
    """Returns those that can be made together, the largest first."""
    return list(apart(sorted(groups, key=lambda each: -each.gain), lambda each: each.change))
