"""Has as many of a round's winners adopted together as will go, in few builds."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence

from clmin.kernel.reduce.change import combine
from clmin.kernel.reduce.cleanup import cleaned_up
from clmin.kernel.reduce.judge import Judge
from clmin.kernel.reduce.rounds import Group
from clmin.kernel.reduce.search import Candidate, Search
from clmin.logs import log


class Merger:
    def __init__(self, search: Search, judge: Judge) -> None:
        self._search, self._judge = search, judge
        self._doubted: dict[int, int] = {}  # the tokens of clean-ups that lost the failure, and the size then
        self._is_wary = False  # the last round had a winner that was not defined, so this one may too

    def merge(
        self, winners: Sequence[Group], candidates: Mapping[Group, Candidate]
    ) -> tuple[Candidate | None, list[Group]]:
        """Returns what was adopted last, and the winners that were refused."""
        if not winners:
            return None, []
        plain, clean = (None, None) if self._is_wary else self._whole(winners)
        if clean and self._adopts(clean):
            return clean, []
        if len(winners) == 1 and plain is clean and not self._is_wary:
            return None, list(winners)
        answers = self._judge.are_defined([candidates[group].edit for group in winners])
        lost = [group for group, is_defined in zip(winners, answers, strict=True) if not is_defined]
        left = [group for group in winners if group not in lost]
        if lost or self._is_wary:
            self._is_wary = bool(lost)
            plain, clean = self._whole(left)
            if clean and self._adopts(clean):
                return clean, lost
        if plain and clean and plain is not clean and self._adopts(plain):
            log.debug("the clean-up lost the failure", tokens=plain.size[0] - clean.size[0])
            gone = {each.start for each in plain.tokens} - {each.start for each in clean.tokens}
            self._doubted |= dict.fromkeys(gone, plain.size[0])
            return plain, lost
        if not left:
            return None, lost
        merged, misfit = self._without_a_misfit(left)
        return merged, [*lost, misfit]

    def _adopts(self, candidate: Candidate) -> bool:
        if not (is_adopted := self._judge.adopt(candidate.edit)):
            self._search.rule_out(candidate)
        return is_adopted

    def _together(self, groups: Sequence[Group]) -> Candidate | None:
        return self._search.candidate(combine([group.change for group in groups])) if groups else None

    def _whole(self, groups: Sequence[Group]) -> tuple[Candidate | None, Candidate | None]:
        """Returns their merge, and that cleaned up."""
        plain = self._together(groups)
        if not plain:
            return None, None
        spared = {token for token, size in self._doubted.items() if 2 * plain.size[0] >= size}
        return plain, cleaned_up(self._search, plain, spared)

    def _without_a_misfit(self, groups: Sequence[Group]) -> tuple[Candidate | None, Group]:
        """Finds the first that does not go with those before it. A second is left to the next round."""
        adopted = list[Candidate]()

        def is_refused(some: Sequence[Group]) -> bool:
            together = self._together(some)
            if together and all(together.size < each.size for each in adopted) and self._adopts(together):
                adopted.append(together)
                return False
            return True

        at = bisect_left(range(len(groups) - 1), True, key=lambda last: is_refused(groups[: last + 1]))
        if groups[at + 1 :]:
            is_refused([*groups[:at], *groups[at + 1 :]])
        return next(reversed(adopted), None), groups[at]
