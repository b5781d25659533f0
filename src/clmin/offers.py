"""A search written as a tree of questions, so that whoever answers them can work ahead on either branch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True)
class Offer(Generic[T]):
    """One item of a stream. The stream goes on as if it was refused; `if_accepted` is the other branch.

    Drawing from either branch must have no effect on the other.
    """

    proposal: T
    if_accepted: Callable[[], Iterator["Offer[T]"]]
    kind: str = ""  # offers of one kind tend to fare alike
    chance: float = 0.5  # of being accepted, until offers of its kind have shown otherwise


def converted(offers: Iterator[Offer[T]], convert: Callable[[T], U]) -> Iterator[Offer[U]]:
    def branch(offer: Offer[T]) -> Iterator[Offer[U]]:
        return converted(offer.if_accepted(), convert)

    return (Offer(convert(o.proposal), partial(branch, o), o.kind, o.chance) for o in offers)


def at_most(count: int, offers: Iterator[Offer[T]]) -> Iterator[Offer[T]]:
    """Ends every path after that many offers."""

    def branch(left: int, offer: Offer[T]) -> Iterator[Offer[T]]:
        return at_most(left, offer.if_accepted())

    for left, offer in zip(reversed(range(count)), offers, strict=False):
        yield Offer(offer.proposal, partial(branch, left, offer), offer.kind, offer.chance)
