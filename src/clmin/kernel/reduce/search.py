"""Turns changes into edits, and remembers enough to offer as few of them as possible."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count, islice

from clmin.kernel.edit import Edit
from clmin.kernel.layout import lay_out
from clmin.kernel.parse.source import parse
from clmin.kernel.parse.tokens import Token, count_tokens
from clmin.kernel.reduce.change import Change, apply, removed_by
from clmin.kernel.reduce.needs import Needs
from clmin.kernel.reduce.variant import Variant


@dataclass(frozen=True)
class Attempt:
    """What a change takes away, by token identity, so that it is recognised after other changes."""

    removed: frozenset[int]
    inserted: tuple[str, ...]
    is_deletion: bool

    def rules_out(self, other: "Attempt") -> bool:
        if self.is_deletion and other.is_deletion:
            return self.removed <= other.removed
        return self.removed == other.removed and self.inserted == other.inserted


@dataclass(frozen=True)
class Refusal:
    attempt: Attempt
    risk: float  # of the edits themselves, as the odds then were
    tokens: int  # that the program had
    context: frozenset[int]  # code that may be why the removed code is needed
    is_stale: bool = False  # it still counts against its tokens, but another try is due


@dataclass(frozen=True)
class Candidate:
    edit: Edit
    tokens: list[Token]
    size: tuple[int, int]
    change: Change


def size_of(text: str) -> tuple[int, int]:
    return count_tokens(text), len(text)


def _size(tokens: Sequence[Token], text: str) -> tuple[int, int]:
    """The same, for a text whose tokens are at hand."""
    return sum(count_tokens(each.text) if each.kind == "directive" else 1 for each in tokens), len(text)


@lru_cache(maxsize=4)
def _first_variant(text: str, kernels: frozenset[str]) -> Variant:
    """Several passes begin with the same text, and a long one is slow to parse."""
    return Variant(parse(text).tokens, kernels)


class Search:
    """A program, and the refusals on the way to it. Every edit is one of the text that it began with.

    No candidate is made that is not smaller, that breaks one of the program's `Needs`, that cuts into
    frozen code, or whose refusal follows from an earlier one.
    """

    def __init__(self, text: str, kernels: Collection[str], options: str = "") -> None:
        self.program = _first_variant(text, frozenset(kernels))
        self.size = _size(self.program.tokens, text)
        self.edit = Edit(text, options)
        self.refusals: list[Refusal] = []
        self._refused_texts: set[int] = set()
        self._needs: Needs | None = None

    def attempt(self, change: Change) -> tuple[Attempt, set[int]] | None:
        """Returns it with the tokens that go; None if it is not allowed, or as good as refused."""
        program = self.program
        removed = removed_by(program, change)
        attempt = self._identified(change, removed)
        gone = attempt.removed
        if not gone or any(not run.isdisjoint(gone) and run - gone for run in program.frozen):
            return None
        if any(not old.is_stale and old.attempt.rules_out(attempt) for old in self.refusals):
            return None
        self._needs = self._needs or Needs(program)
        return (attempt, removed) if self._needs.allow(removed.difference(*change.moved)) else None

    def _identified(self, change: Change, removed: set[int]) -> Attempt:
        identities = frozenset(map(self.program.identity, removed.difference(*change.moved)))
        inserted = tuple(token.text for tokens in change.inserted.values() for token in tokens)
        return Attempt(identities, inserted * (not change.moved), change.is_deletion)

    def candidate(self, change: Change) -> Candidate | None:
        if not (found := self.attempt(change)):
            return None
        tokens = apply(self.program, change, found[1])
        text = lay_out(tokens, self.program.typedefs)
        if hash(text) in self._refused_texts or (size := _size(tokens, text)) >= self.size:
            return None
        dropped = (*self.edit.dropped, *(self._as_at_first(*each) for each in change.dropped))
        return Candidate(Edit(text, self.edit.options, tuple(sorted(dropped))), tokens, size, change)

    def _as_at_first(self, kernel: str, index: int) -> tuple[str, int]:
        left = (each for each in count() if (kernel, each) not in self.edit.dropped)
        return kernel, next(islice(left, index, None))

    def refuse(self, change: Change, risk: float = 0, candidate: Candidate | None = None) -> None:
        removed = removed_by(self.program, change)
        context = _context(self.program, removed) if change.is_deletion else frozenset()
        self.refusals.append(Refusal(self._identified(change, removed), risk, self.size[0], context))
        if candidate:
            self.rule_out(candidate)

    def rule_out(self, candidate: Candidate) -> None:
        """No change may give that very text again."""
        self._refused_texts.add(hash(candidate.edit.text))

    def accept(self, candidate: Candidate) -> None:
        alive = {token.start for token in candidate.tokens}
        # What was needed among a refusal's tokens lies among those that are left.
        self.refusals = [
            replace(old, attempt=replace(old.attempt, removed=left))
            for old in self.refusals
            if (left := old.attempt.removed & alive)
        ]
        self.program = Variant(candidate.tokens, self.program.kernels, self.program.frozen)
        self.edit, self.size, self._needs = candidate.edit, candidate.size, None

    def freeze(self, run: frozenset[int]) -> None:
        self.program = Variant(self.program.tokens, self.program.kernels, (*self.program.frozen, run))
        self._needs = None

    def reconsider(self) -> bool:
        """Allows another try where the context has changed, or half of the program has gone."""
        alive, before = {token.start for token in self.program.tokens}, self.refusals
        self.refusals = [
            replace(old, is_stale=True) if 2 * self.size[0] < old.tokens or not old.context <= alive else old
            for old in before
        ]
        return self.refusals != before


def _context(program: Variant, removed: set[int]) -> frozenset[int]:
    """The other uses of the variables that the removed code writes, and the code that it jumps over."""
    writes = (index for index in removed if index in program.used_at and program.writer(index))
    written = {symbol for index in writes for symbol in program.used_at[index]}
    context = {use for symbol in written for use in symbol.uses}
    jumps = [index for index in removed if program.text_at(index) in ("return", "break", "continue")]
    for function in program.functions if jumps else ():
        if (first := min(jumps)) in function.span:
            context.update(range(first, function.span.stop))
    return frozenset(map(program.identity, context - removed))
