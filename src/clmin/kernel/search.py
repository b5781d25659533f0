"""Turns changes into edits, and remembers enough to offer as few of them as possible."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from clmin.kernel.change import Change, apply, combine, removed_by
from clmin.kernel.edit import Edit, FirstAccepted, first_labelled
from clmin.kernel.layout import lay_out
from clmin.kernel.needs import Needs
from clmin.kernel.program import Program
from clmin.kernel.tokens import Token, count_tokens, tokenise

Finder = Callable[[Program], Mapping[int, Change]]
"""Changes that can be made together, each under the identity of a token that marks its place."""

_MOST_GROUPS = 64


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
class _Candidate:
    position: int
    tokens: list[Token]
    text: str
    attempt: _Attempt | None


class Search:
    """Owns the current program. A pass only says what might go.

    No candidate is offered that is not smaller, that breaks one of the program's `Needs`, that cuts into
    frozen code, or whose refusal follows from an earlier one.
    """

    def __init__(self, text: str, options: str, kernels: Collection[str], first_accepted: FirstAccepted):
        self.program = Program(tokenise(text), frozenset(kernels))
        self.size = (count_tokens(text), len(text))
        self._options = options
        self._first_accepted = first_accepted
        self._needs: Needs | None = None
        self._refused: list[_Attempt] = []
        self._refused_texts: set[int] = set()

    def try_first(self, changes: Iterable[Change]) -> int | None:
        """Makes the first change that keeps the failure, and returns its position."""
        return self._offer(self._candidates(changes))

    def try_each(self, find: Callable[[Program], Iterable[Change]]) -> None:
        while self.try_first(find(self.program)) is not None:
            pass

    def try_together(self, find: Finder) -> None:
        """Tries all the changes at once, then by halves. Later code goes first, as it uses earlier code."""
        groups = list(_halvings(list(find(self.program))[::-1]))
        while groups:
            changes = find(self.program)
            combined = (combine([changes[key] for key in group if key in changes]) for group in groups)
            position = self.try_first(combined)
            if position is None:
                return
            done = set(groups[position])
            groups = [group for group in groups[position + 1 :] if group[0] not in done]

    def try_tokens(self, versions: Iterable[list[Token]]) -> int | None:
        """Like `try_first`, for whole new programs that keep every kernel's parameters."""
        candidates = (_Candidate(n, tokens, lay_out(tokens), None) for n, tokens in enumerate(versions))
        return self._offer((candidate, ()) for candidate in candidates)

    def preview(self, change: Change) -> list[Token] | None:
        """The program after a change, if that is allowed."""
        removed = removed_by(self.program, change)
        return apply(self.program, change, removed) if self._allows(change, removed) else None

    def reconsider(self) -> None:
        """Forgets the refusals whose context has changed."""
        alive = {token.start for token in self.program.tokens}
        self._refused = [attempt for attempt in self._refused if attempt.context <= alive]

    def _allows(self, change: Change, removed: set[int]) -> bool:
        self._needs = self._needs or Needs(self.program)
        return self._needs.allow(removed.difference(change.moved))

    def _candidates(
        self, changes: Iterable[Change]
    ) -> Iterator[tuple[_Candidate, tuple[tuple[str, int], ...]]]:
        program = self.program
        for position, change in enumerate(changes):
            removed = removed_by(program, change)
            identities = frozenset(map(program.identity, removed))
            if not removed or any(
                not run.isdisjoint(identities) and run - identities for run in program.frozen
            ):
                continue
            inserted = tuple(token.text for tokens in change.inserted.values() for token in tokens)
            attempt = _Attempt(identities, inserted, change.is_deletion, frozenset())
            if any(old.rules_out(attempt) for old in self._refused) or not self._allows(change, removed):
                continue
            if change.is_deletion:
                attempt = replace(attempt, context=_context(program, removed))
            tokens = apply(program, change, removed)
            yield _Candidate(position, tokens, lay_out(tokens), attempt), change.dropped

    def _offer(self, candidates: Iterable[tuple[_Candidate, tuple[tuple[str, int], ...]]]) -> int | None:
        def offers() -> Iterator[tuple[_Candidate, Edit]]:
            offered = set(self._refused_texts)
            for candidate, dropped in candidates:
                text = candidate.text
                if hash(text) not in offered and (count_tokens(text), len(text)) < self.size:
                    offered.add(hash(text))
                    yield candidate, Edit(text, self._options, tuple(sorted(dropped)))

        accepted = first_labelled(self._first_accepted, offers(), self._remember)
        if accepted is None:
            return None
        self._adopt(accepted[0])
        return accepted[0].position

    def _remember(self, refused: _Candidate) -> None:
        self._refused_texts.add(hash(refused.text))
        if refused.attempt:
            self._refused.append(refused.attempt)

    def _adopt(self, candidate: _Candidate) -> None:
        self.program = Program(candidate.tokens, self.program.kernels, self.program.frozen)
        self.size = (count_tokens(candidate.text), len(candidate.text))
        self._needs = None
        alive = {token.start for token in candidate.tokens}
        # What was needed among a refused deletion's tokens lies among those that are left.
        narrowed = (replace(attempt, removed=attempt.removed & alive) for attempt in self._refused)
        self._refused = [attempt for attempt in narrowed if attempt.removed]


def _halvings(keys: Sequence[int]) -> Iterator[Sequence[int]]:
    """The keys, then each half with its own halves. A long list is split finely only once it has shrunk."""
    smallest = max(1, len(keys) // _MOST_GROUPS)
    pending = [keys] if keys else []
    while pending:
        group = pending.pop()
        yield group
        if len(group) == 3 and smallest == 1:  # a pair here would cost more than it saves
            pending += [group[2:], group[1:2], group[:1]]
        elif len(group) > smallest:
            pending += [group[len(group) // 2 :], group[: len(group) // 2]]


def _context(program: Program, removed: set[int]) -> frozenset[int]:
    """The other uses of the variables that the removed code writes, and the code that it jumps over."""
    written = {
        symbol
        for index in removed
        if index in program.used_at and program.writer(index)
        for symbol in program.used_at[index]
    }
    context = {use for symbol in written for use in symbol.uses}
    jumps = [index for index in removed if program.text_at(index) in ("return", "break", "continue")]
    for function, _ in program.functions() if jumps else ():
        if (first := min(jumps)) in function.span:
            context.update(range(first, function.span.stop))
    return frozenset(map(program.identity, context - removed))
