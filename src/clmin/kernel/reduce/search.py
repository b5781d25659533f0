"""Turns changes into edits, and remembers enough to offer as few of them as possible."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache

from clmin.kernel.edit import Edit
from clmin.kernel.layout import lay_out
from clmin.kernel.parse.tokens import Token, count_tokens, tokenise
from clmin.kernel.reduce.change import Change, apply, combine, delete, removed_by
from clmin.kernel.reduce.liveness import dead_assignments
from clmin.kernel.reduce.needs import Needs
from clmin.kernel.reduce.variant import Variant

PROGRAMS_IN_PLAY = 4  # the current one, and those that speculation has reached
_needs = lru_cache(maxsize=PROGRAMS_IN_PLAY)(Needs)


@dataclass(frozen=True)
class _Attempt:
    """What a candidate takes away, by token identity, so that it is recognised after other changes."""

    removed: frozenset[int]
    inserted: tuple[str, ...]
    is_deletion: bool
    context: frozenset[int]
    """Code that may be why the removed code is needed. Once some of it has gone, another try is due."""

    def rules_out(self, other: "_Attempt") -> bool:
        if self.is_deletion and other.is_deletion:
            return self.removed <= other.removed
        return self.removed == other.removed and self.inserted == other.inserted


@dataclass(frozen=True)
class Candidate:
    edit: Edit
    tokens: list[Token]
    size: tuple[int, int]
    attempt: _Attempt | None


def size_of(text: str) -> tuple[int, int]:
    return count_tokens(text), len(text)


@dataclass(frozen=True)
class Search:
    """A program, and the refusals on the way to it. It never changes, so branches can share it.

    No candidate is made that is not smaller, that breaks one of the program's `Needs`, that cuts into
    frozen code, or whose refusal follows from an earlier one.
    """

    program: Variant
    size: tuple[int, int]
    options: str
    refused: tuple[_Attempt, ...] = ()
    refused_texts: frozenset[int] = frozenset()
    spare_refusals: float = math.inf
    """How many more builds may go on refusals of the edits that gain little."""
    slices: bool = False
    """Whether a deletion takes along the assignments that it leaves without effect."""

    @classmethod
    def of(cls, text: str, kernels: Collection[str], options: str = "") -> "Search":
        return cls(Variant(tokenise(text), frozenset(kernels)), size_of(text), options)

    def preview(self, change: Change) -> list[Token] | None:
        """The program after a change, if that is allowed."""
        removed = removed_by(self.program, change)
        return apply(self.program, change, removed) if self._allows(change, removed) else None

    def candidate(self, change: Change | list[Token]) -> Candidate | None:
        if not isinstance(change, Change):
            return self._laid_out(change, None, ())
        if not (found := self._attempt(change)):
            return None
        attempt, removed = found
        if change.is_deletion:
            attempt = replace(attempt, context=_context(self.program, removed))
        return self._laid_out(apply(self.program, change, removed), attempt, tuple(sorted(change.dropped)))

    def is_open(self, change: Change) -> bool:
        """Whether it is allowed, and not as good as refused."""
        return self._attempt(change) is not None

    def _attempt(self, change: Change) -> tuple[_Attempt, set[int]] | None:
        program = self.program
        removed = removed_by(program, change)
        if self.slices and change.is_deletion and change.sweeps:
            dead = delete(*(statement.span for statement in dead_assignments(program, removed)))
            if self._allows(change, wider := removed_by(program, combine([change, dead]))) and removed:
                removed = wider
        identities = frozenset(map(program.identity, removed))
        if not removed or any(not run.isdisjoint(identities) and run - identities for run in program.frozen):
            return None
        inserted = tuple(token.text for tokens in change.inserted.values() for token in tokens)
        attempt = _Attempt(identities, inserted, change.is_deletion, frozenset())
        if any(old.rules_out(attempt) for old in self.refused) or not self._allows(change, removed):
            return None
        return attempt, removed

    def refusing(self, candidate: Candidate) -> "Search":
        refused = (*self.refused, *filter(None, [candidate.attempt]))
        return replace(self, refused=refused, refused_texts=self.refused_texts | {hash(candidate.edit.text)})

    def accepting(self, candidate: Candidate) -> "Search":
        alive = {token.start for token in candidate.tokens}
        # What was needed among a refused deletion's tokens lies among those that are left.
        narrowed = (replace(attempt, removed=attempt.removed & alive) for attempt in self.refused)
        program = Variant(candidate.tokens, self.program.kernels, self.program.frozen)
        refused = tuple(attempt for attempt in narrowed if attempt.removed)
        return replace(self, program=program, size=candidate.size, refused=refused)

    def freezing(self, run: frozenset[int]) -> "Search":
        program = self.program
        return replace(self, program=Variant(program.tokens, program.kernels, (*program.frozen, run)))

    def reconsidering(self) -> "Search":
        """Without the refusals whose context has changed."""
        alive = {token.start for token in self.program.tokens}
        return replace(self, refused=tuple(attempt for attempt in self.refused if attempt.context <= alive))

    def _allows(self, change: Change, removed: set[int]) -> bool:
        return _needs(self.program).allow(removed.difference(change.moved))

    def _laid_out(
        self, tokens: list[Token], attempt: _Attempt | None, dropped: tuple[tuple[str, int], ...]
    ) -> Candidate | None:
        text = lay_out(tokens)
        if hash(text) in self.refused_texts or (size := size_of(text)) >= self.size:
            return None
        return Candidate(Edit(text, self.options, dropped), tokens, size, attempt)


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
