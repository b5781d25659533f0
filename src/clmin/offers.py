"""A search written as a tree of questions, so that whoever answers them can work ahead on either branch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, TypeVar

T = TypeVar("T")
U = TypeVar("U")
NEARLY_SURE = 0.95  # a chance with which an offer runs alone, and has the machine to itself


@dataclass(frozen=True)
class Offer(Generic[T]):
    """One item of a stream. The stream goes on as if it was refused; `if_accepted` is the other branch.

    Drawing from either branch must have no effect on the other.
    """

    proposal: T
    if_accepted: (
        Callable[[], Iterator["Offer[T]"]] | None
    )  # None, for a probe: the stream goes on all the same
    kind: str = ""  # offers of one kind tend to fare alike; those of none teach nothing
    chance: float = 0.5  # of being accepted, until offers of its kind have shown otherwise
    label: int = 0  # under which its answer is reported


def first_of(proposals: Iterable[T], chance: float) -> Iterator[Offer[T]]:
    """Offers each in turn until one is accepted. A label is a position."""
    return (Offer(each, lambda: iter(()), "first", chance, index) for index, each in enumerate(proposals))


def halves(group: Sequence[T]) -> list[Sequence[T]]:
    """Splits a group that was refused. Of three, a pair would cost more than it saves."""
    if len(group) <= 3:
        return [group[i : i + 1] for i in range(len(group))] if len(group) > 1 else []
    return [group[: len(group) // 2], group[len(group) // 2 :]]


def in_groups(
    groups: Sequence[Sequence[T]],
    propose: Callable[[Sequence[T], Sequence[T]], U | None],
    then: Callable[[Sequence[T]], Iterable[Offer[U]]] = lambda done: (),
    kind: str = "",
    chance: float = NEARLY_SURE,
) -> Iterator[Offer[U]]:
    """Offers each group, and the halves of one that is refused or for which nothing is proposed.

    `propose` gets the items accepted so far, and the next group. `then` gets all that were, and goes on.
    """

    def walk(done: Sequence[T], groups: Sequence[Sequence[T]]) -> Iterator[Offer[U]]:
        while groups:
            group, *rest = groups
            if group and (proposal := propose(done, group)) is not None:
                yield Offer(proposal, partial(walk, (*done, *group), rest), kind, chance)
            groups = [*halves(group), *rest]
        yield from then(done)

    return walk((), groups)


def by_halves(
    items: Sequence[T], propose: Callable[[Sequence[T], Sequence[T]], U], chance: float = NEARLY_SURE
) -> Iterator[Offer[U]]:
    """Offers all items at once, then by halves."""
    return in_groups([items], propose, chance=chance)


def bisection(
    low: int, high: int, propose: Callable[[int], T], middle: Callable[[int, int], int | None]
) -> Iterator[Offer[T]]:
    """Searches for the least number that is accepted, given that `low` is not and `high` is.

    `middle` chooses a number between the two, or None when they are close enough. A label is the number.
    """
    while high - low > 1 and (number := middle(low, high)) is not None:
        yield Offer(propose(number), partial(bisection, low, number, propose, middle), label=number)
        low = number


def converted(offers: Iterator[Offer[T]], convert: Callable[[T], U]) -> Iterator[Offer[U]]:
    def branch(other: Callable[[], Iterator[Offer[T]]]) -> Iterator[Offer[U]]:
        return converted(other(), convert)

    for o in offers:
        accepted = o.if_accepted and partial(branch, o.if_accepted)
        yield Offer(convert(o.proposal), accepted, o.kind, o.chance, o.label)


def at_most(count: int, offers: Iterator[Offer[T]]) -> Iterator[Offer[T]]:
    """Ends every path after that many offers."""

    def branch(left: int, other: Callable[[], Iterator[Offer[T]]]) -> Iterator[Offer[T]]:
        return at_most(left, other())

    for left, offer in zip(reversed(range(count)), offers, strict=False):
        yield replace(offer, if_accepted=offer.if_accepted and partial(branch, left, offer.if_accepted))


def accepted(offers: Iterator[Offer[T]], accepts: Callable[[T], bool]) -> Iterator[T]:
    """Answers the offers one at a time, and yields the proposals that are accepted."""
    while offer := next(offers, None):
        if accepts(offer.proposal):
            yield offer.proposal
            offers = offer.if_accepted() if offer.if_accepted else offers
