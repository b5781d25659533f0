"""Has as many of a round's winners adopted together as will go, in few builds."""

from collections.abc import Iterable, Mapping, Sequence

from clmin.kernel.reduce.change import combine
from clmin.kernel.reduce.cleanup import cleaned_up
from clmin.kernel.reduce.judge import Judge
from clmin.kernel.reduce.rounds import Group
from clmin.kernel.reduce.search import Candidate, Search
from clmin.logs import log
from clmin.offers import halves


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
        merged, refused = self._by_halves(left) if len(left) > 1 else (None, left)
        return merged, lost + refused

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

    def _by_halves(self, groups: Sequence[Group]) -> tuple[Candidate | None, list[Group]]:
        done, lost, best = list[Group](), list[Group](), list[Candidate]()

        def add(parts: Iterable[Sequence[Group]]) -> None:
            for part in filter(None, parts):
                together = self._together([*done, *part])
                is_smaller = together and all(together.size < each.size for each in best)
                if together and is_smaller and self._adopts(together):
                    done.extend(part)
                    best[:] = [together]
                else:
                    lost.extend(part if len(part) == 1 else ())
                    add(halves(part))

        add(halves(groups))
        return next(iter(best), None), lost
