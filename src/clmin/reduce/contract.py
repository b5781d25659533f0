"""All that a pass may know and do. ../README.md says what it may assume."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from clmin.failure.rate import Rate, Tally
from clmin.offers import Offer, by_halves, first_of
from clmin.trace.failure import Failure
from clmin.trace.made_up import OwnData
from clmin.trace.model import Trace

Edit = Callable[[Trace], Trace]
UNLIKELY = 0.1  # the chance of one candidate among many, so that the next ones run beside it


@dataclass(frozen=True)
class SearchOptions:
    keep_names: bool = False
    use_cvise: bool = False
    thorough: bool = False  # spend builds on edits to source that seldom pay


class Terms(enum.Flag):
    """How offers are to be treated, beyond the usual."""

    USUAL = 0
    ANY_SIZE = enum.auto()  # need not be simpler, as when names are replaced or a margin is added
    PROBE = enum.auto()  # judged and not adopted, for a search that must not end at the edge
    FINAL = enum.auto()  # nothing will retry it, so refusing a flaky one takes more evidence
    TWICE = enum.auto()  # a refusal is run again: a failure may need the cache that the first run filled
    CLEAN = enum.auto()  # its kernels may have no error at all, since the original's could not be checked
    LIKELY = enum.auto()  # it will probably win, so with a spare worker it is checked while it runs
    UNCHECKED = enum.auto()  # its kernels are not checked: a later offer's will be, or nothing can come of it


class Search(ABC):
    """A pass is a function that takes a Search, reads `best`, and offers candidates made from it.

    A candidate is a well-formed trace whose calls keep their ids. It becomes `best` only if it is
    simpler, breaks no new rule and shows the target failure. Offering one twice costs nothing, and a
    pass need not know whether replays run in parallel or how often one must be repeated.
    """

    best: Trace
    target: Failure
    anchors: Collection[int]  # the calls in flight at the failure
    options: SearchOptions
    rate: Rate
    jobs: int  # for a pass that hands the search to another program
    watches_kernels: bool  # whether each win is checked for undefined behaviour
    settled: set[object]  # what a costly pass has finished with, and need not redo
    needed_data: set[OwnData]  # the few bytes in whose place zeros and made-up data were refused
    thresholds: dict[str, int]  # for the report: loop -> the fewest rounds seen to fail
    conditions: list[str]  # for the report: what the failure was seen to need
    new_id: Callable[[], int]  # for a call that is added at the end

    @abstractmethod
    def offer(self, offers: Iterator[Offer[Edit]], terms: Terms = Terms.USUAL) -> dict[int, bool]:
        """Walks the tree, and returns by label whether each valid offer kept the failure."""

    @abstractmethod
    def screen(self, versions: Sequence[Trace]) -> list[bool]:
        """Returns whether each seems to keep the failure, and adopts none. They differ in one source."""

    @abstractmethod
    def are_defined(self, versions: Sequence[Trace]) -> list[bool]:
        """Returns whether each seems to have no kernel error that `best` lacks. They differ in one source."""

    @abstractmethod
    def breaks_no_rule(self, candidate: Trace) -> bool: ...

    @abstractmethod
    def has_unchecked_kernels(self) -> bool:
        """Whether nothing would notice if a smaller or shared buffer sent a kernel out of bounds."""

    @abstractmethod
    def read_back(self, probe: Trace) -> Mapping[int, bytes]:
        """Returns the data that the trace's reads give, by call id."""

    @abstractmethod
    def printed_in_simulator(self, probe: Trace) -> str | None:
        """Returns what its kernels print there; None if they cannot all be run."""

    @abstractmethod
    def sample(self, candidate: Trace, runs: int) -> Tally:
        """Runs it at least that often, or never if it is invalid."""

    @abstractmethod
    def rate_dropped(self) -> bool:
        """Whether `best` seems to fail less often than the bound, so that verdicts are toss-ups."""

    @abstractmethod
    def adopt_if_likelier(self, candidate: Trace) -> None:
        """If it fails clearly more often than `best`, adopts it and holds the search to its rate."""

    @abstractmethod
    def raise_rate(self, tally: Tally) -> None:
        """Holds the search to the rate of those runs of `best`, unless it is held to a higher one."""

    def first(
        self, candidates: Iterable[Trace], terms: Terms = Terms.USUAL, chance: float = UNLIKELY
    ) -> int | None:
        """Adopts the first candidate that keeps the failure, and returns its index."""
        answers = self.offer(first_of(map(becoming, candidates), chance), terms)
        return next((index for index, is_accepted in answers.items() if is_accepted), None)

    def attempt(self, candidate: Trace, terms: Terms = Terms.USUAL) -> bool:
        return self.first([candidate], terms) is not None

    def apply_all(self, edits: Sequence[Edit]) -> None:
        """Applies as many of the edits as keep the failure: all at once, then by halves."""
        self.offer(each_by_halves(edits))


def each_by_halves(edits: Sequence[Edit]) -> Iterator[Offer[Edit]]:
    return by_halves(edits, lambda done, group: partial(reduce, _applying, group))


def _applying(trace: Trace, edit: Edit) -> Trace:
    return edit(trace)


def becoming(candidate: Trace) -> Edit:
    return lambda best: candidate


Pass = Callable[[Search], None]
