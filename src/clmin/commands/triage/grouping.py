"""Decides which traces have one failure, and which of them to shrink next.

It is a function of what is known about each trace, so the groups do not depend on which step ended first.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from clmin.commands.triage.cases import Case, Finding, Needs, Repro
from clmin.commands.triage.contents import Ingredients
from clmin.commands.triage.signature import Signature
from clmin.render.result import Result

# Each has failed in a replay, so what stops this many shrinks is likely to stop the rest.
MOST_TRIES = 3


@dataclass(eq=False)
class Group:
    signature: Signature
    members: list[Case]  # the shortest first
    shrunk: Case | None = None  # the member whose repro stands for the group
    to_shrink: Case | None = None  # set while the group is not settled
    merged: list[Case] = field(default_factory=list)  # members that were shrunk too, to the same result
    to_check: list[tuple[Case, Case]] = field(default_factory=list)  # members, each with its shrunk trace

    @property
    def repro(self) -> Repro | None:
        return _repro(self.shrunk) if self.shrunk else None

    def is_checked(self, member: Case) -> bool:
        is_due = any(case is member for case, _ in self.to_check)
        return _needs(member) is not None and not is_due

    def lacked_by(self, member: Case) -> list[str]:
        """Returns what the repro has kept of its own trace, and the member lacks."""
        if not (self.shrunk and self.repro):
            return []
        return (
            (self.repro.ingredients & _finding(self.shrunk).ingredients) - _finding(member).ingredients
        ).names()


def group(cases: Iterable[Case]) -> list[Group]:
    """Returns the largest first. Cases that were not seen to fail are in none."""
    failing = sorted((case for case in cases if isinstance(case.finding, Finding)), key=_length)
    groups = _merged(each for alike in _by_signature(failing) for each in _by_repro(alike))
    return sorted(
        groups, key=lambda each: (-sum(len(c.paths) for c in each.members), _length(each.members[0]))
    )


def _length(case: Case) -> tuple[int, str]:
    return case.calls, str(case.path)


def _finding(case: Case) -> Finding:
    assert isinstance(case.finding, Finding)
    return case.finding


def _repro(case: Case) -> Repro | None:
    return case.repro if isinstance(case.repro, Repro) else None


def _needs(case: Case) -> frozenset[str] | None:
    return case.needs.calls if isinstance(case.needs, Needs) else None


def _by_signature(cases: list[Case]) -> list[list[Case]]:
    def are_alike(one: Finding, other: Finding) -> bool:
        is_same_work = one.computation == other.computation or not one.signature.is_computed
        return is_same_work and one.signature.matches(other.signature)

    classes: list[list[Case]] = []
    for case in cases:
        if known := next((each for each in classes if are_alike(_finding(each[0]), _finding(case))), None):
            known.append(case)
        else:
            classes.append([case])
    return classes


def _by_repro(alike: list[Case]) -> Iterator[Group]:
    """Yields the traces that the shortest one's repro accounts for, and so on with those that are left."""
    left = list(alike)
    while left:
        tries = left[:MOST_TRIES]
        first = next((c for c in tries if c.repro is None or ((r := _repro(c)) and r.reproduces)), None)
        if first is None or (repro := _repro(first)) is None:
            # A repro that was not seen to fail is still better to read than none.
            shrunk = next(filter(_repro, tries), None)
            yield Group(_finding(left[0]).signature, left, shrunk, to_shrink=first)
            return
        members = [case for case in left if case is first or _accounts_for(first, repro, case)]
        yield Group(repro.signature, members, first, to_check=_checks(first, repro, members))
        taken = set(members)
        left = [case for case in left if case not in taken]


def _checks(shrunk: Case, repro: Repro, members: list[Case]) -> list[tuple[Case, Case]]:
    """The shrunk trace is checked too, to compare with. A shrink that was stopped leaves nothing for that."""

    def is_due(case: Case) -> bool:
        return case.needs is None or (isinstance(case.needs, Needs) and shrunk.key not in case.needs.outlasts)

    others = [case for case in members if case.repro is None]
    if not others or repro.result.stopped_early:
        return []
    return [(case, shrunk) for case in (shrunk, *others) if is_due(case)]


def _accounts_for(shrunk: Case, repro: Repro, member: Case) -> bool:
    """Whether the member fails as the repro does, and as far as is known needs what the repro needs."""
    own, other, signature = _finding(shrunk), _finding(member), repro.signature
    # What the shrink itself brought in says nothing about any trace.
    needed = _telling(repro) & own.ingredients
    if not signature.matches(other.signature) or (needed - other.ingredients).names():
        return False
    if signature.is_vague and repro.ingredients.code and own.computation != other.computation:
        return False
    if isinstance(member.needs, Needs) and member.needs.outlasts.get(shrunk.key):
        return False
    mine, theirs = _needs(shrunk), _needs(member)
    if mine is None or theirs is None:
        return True
    return needed.calls & mine <= theirs if signature.names_a_place else mine == theirs


def _telling(repro: Repro) -> Ingredients:
    """Returns the ingredients without which a failure is taken to be another."""
    if not repro.signature.names_a_place:
        return repro.ingredients
    # Many kernels lead to one place in a compiler; and after an early stop, what is left may not be needed.
    return Ingredients() if repro.result.stopped_early else Ingredients(repro.ingredients.calls)


def _have_other_causes(one: Result, other: Result) -> bool:
    """Whether only one is the application's mistake, or each has workarounds and none mends both."""
    if (one.fault == "application") != (other.fault == "application"):
        return True
    mine, theirs = ({each.change for each in result.workarounds} for result in (one, other))
    return bool(mine and theirs) and mine.isdisjoint(theirs)


def _are_same(one: Repro, other: Repro) -> bool:
    if one.program == other.program and one.signature.driver == other.signature.driver:
        return True
    if not one.signature.matches(other.signature) or _have_other_causes(one.result, other.result):
        return False
    if one.signature.is_computed:
        return one.outline == other.outline
    mine, theirs = _telling(one), _telling(other)
    if one.signature.names_a_place:
        return mine.calls <= theirs.calls or theirs.calls <= mine.calls
    return mine == theirs


def _merged(groups: Iterable[Group]) -> list[Group]:
    """Of groups with the same result, the one with the best repro takes in the others."""

    def rank(each: Group) -> tuple[bool, int]:
        return (
            (bool(each.repro.result.stopped_early), each.repro.result.calls_after)
            if each.repro
            else (True, 0)
        )

    def settled_repro(each: Group) -> Repro | None:
        return each.repro if each.repro and each.repro.reproduces else None

    kept: list[Group] = []
    for each in sorted(groups, key=rank):
        repro = settled_repro(each)
        twins = (other for other in kept if repro and (r := settled_repro(other)) and _are_same(r, repro))
        if (twin := next(twins, None)) and each.shrunk:
            twin.members = sorted([*twin.members, *each.members], key=_length)
            twin.merged.append(each.shrunk)
            twin.to_check += each.to_check
        else:
            kept.append(each)
    return kept
