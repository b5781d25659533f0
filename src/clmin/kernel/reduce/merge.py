"""Has as many of a round's winners adopted together as will go, in few builds."""

from collections.abc import Iterable, Mapping, Sequence

from clmin.kernel.reduce.change import combine
from clmin.kernel.reduce.cleanup import cleaned_up
from clmin.kernel.reduce.judge import Judge
from clmin.kernel.reduce.rounds import Group
from clmin.kernel.reduce.search import Candidate, Search
from clmin.offers import halves


class Merger:
    def __init__(self, search: Search, judge: Judge) -> None:
        self._search, self._judge = search, judge
        self._doubted: set[int] = set()  # the tokens of clean-ups that lost the failure
        self._is_wary = False  # the last round had a winner that was not defined, so this one may too

    def merge(
        self, winners: Sequence[Group], candidates: Mapping[Group, Candidate]
    ) -> tuple[Candidate | None, list[Group]]:
        """Returns what was adopted last, and the winners that were refused."""
        if not winners:
            return None, []
        plain, clean = (None, None) if self._is_wary else self._whole(winners)
        if clean and self._judge.adopt(clean.edit):
            return clean, []
        if len(winners) == 1 and plain is clean and not self._is_wary:
            return None, list(winners)
        answers = self._judge.are_defined([candidates[group].edit for group in winners])
        lost = [group for group, is_defined in zip(winners, answers, strict=True) if not is_defined]
        left = [group for group in winners if group not in lost]
        if lost or self._is_wary:
            self._is_wary = bool(lost)
            plain, clean = self._whole(left)
            if clean and self._judge.adopt(clean.edit):
                return clean, lost
        if plain and clean and plain is not clean and self._judge.adopt(plain.edit):
            self._doubted |= {each.start for each in plain.tokens} - {each.start for each in clean.tokens}
            return plain, lost
        merged, refused = self._by_halves(left) if len(left) > 1 else (None, left)
        return merged, lost + refused

    def _together(self, groups: Sequence[Group]) -> Candidate | None:
        return self._search.candidate(combine([group.change for group in groups])) if groups else None

    def _whole(self, groups: Sequence[Group]) -> tuple[Candidate | None, Candidate | None]:
        """Returns their merge, and that cleaned up."""
        plain = self._together(groups)
        return plain, plain and cleaned_up(self._search, plain, self._doubted)

    def _by_halves(self, groups: Sequence[Group]) -> tuple[Candidate | None, list[Group]]:
        done, lost, best = list[Group](), list[Group](), list[Candidate]()

        def add(parts: Iterable[Sequence[Group]]) -> None:
            for part in filter(None, parts):
                together = self._together([*done, *part])
                is_smaller = together and all(together.size < each.size for each in best)
                if together and is_smaller and self._judge.adopt(together.edit):
                    done.extend(part)
                    best[:] = [together]
                else:
                    lost.extend(part if len(part) == 1 else ())
                    add(halves(part))

        add(halves(groups))
        return next(iter(best), None), lost
