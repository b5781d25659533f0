"""A change to a program's tokens, and what must follow from it for the program to compile."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from typing import TypeVar

from clmin.kernel.parse.symbols import Symbol, declarators
from clmin.kernel.parse.syntax import DECLARATIONS, Node
from clmin.kernel.parse.tokens import Token, flat_tokens
from clmin.kernel.reduce.variant import Variant

T = TypeVar("T")
_NEW_IDENTITIES = count(-1, -1)


@dataclass(frozen=True)
class Change:
    removed: Sequence[range]
    inserted: Mapping[int, Sequence[Token]] = field(default_factory=dict)
    """What takes the place of some of the removed tokens."""
    moved: Sequence[range] = ()
    """Removed tokens that live on in `inserted`."""
    dropped: tuple[tuple[str, int], ...] = ()
    sweeps: bool = True
    """Whether declarations go with their last use."""
    is_deletion: bool = False
    """Whether it only takes away behaviour, so that if it loses the failure, any wider deletion will too."""


def delete(*spans: range) -> Change:
    return Change(spans, is_deletion=True)


def one(index: int) -> range:
    return range(index, index + 1)


def around(outer: Node, inner: Node) -> list[range]:
    return [range(outer.start, inner.start), range(inner.stop, outer.stop)]


def spelled(program: Variant, text: str, index: int) -> list[Token]:
    """New tokens for the place of the one at `index`, the first of which inherits its identity."""
    identity = program.identity(index)
    return [
        Token(kind, word, next(_NEW_IDENTITIES) if number else identity)
        for number, (kind, word, _) in enumerate(_tokens_of(text))
    ]


@lru_cache(maxsize=256)
def _tokens_of(text: str) -> tuple[Token, ...]:
    return tuple(flat_tokens(text))


def replace_with(program: Variant, span: range, text: str) -> Change:
    return Change([span], {span.start: spelled(program, text, span.start)})


def combine(changes: Sequence[Change]) -> Change:
    return Change(
        [span for change in changes for span in change.removed],
        {index: tokens for change in changes for index, tokens in change.inserted.items()},
        [span for change in changes for span in change.moved],
        tuple(parameter for change in changes for parameter in change.dropped),
        all(change.sweeps for change in changes),
        all(change.is_deletion for change in changes),
    )


def apart(items: Iterable[T], change_of: Callable[[T], Change], spared: Iterable[int] = ()) -> Iterator[T]:
    """Yields those that remove something, but no token that is spared or that an earlier one removes."""
    taken = set(spared)
    for item in items:
        tokens = set[int]().union(*change_of(item).removed)
        if tokens and taken.isdisjoint(tokens):
            taken |= tokens
            yield item


def removed_by(program: Variant, change: Change) -> set[int]:
    """The change's tokens, with those of the declarations that it leaves unused or empty."""
    removed: set[int] = set()
    lost_uses: Counter[Symbol] = Counter()
    pending = list(change.removed)
    named, moved = (set[int]().union(*spans) for spans in (change.removed, change.moved))
    while pending:
        fresh = [index for index in pending.pop() if index not in removed]
        removed.update(fresh)
        for index in fresh:
            declared = program.declared_at.get(index)
            if declared and declared.declarator and declared.kind != "parameter":
                pending += _emptied(declared.declarator.parent, removed)
            for symbol in () if index in moved else program.used_at.get(index, ()):
                lost_uses[symbol] += 1
                # A change that takes a name away has decided what becomes of the rest of its declaration.
                is_unused = lost_uses[symbol] == len(symbol.uses) and symbol.at not in named
                if change.sweeps and is_unused and _is_swept(program, symbol):
                    pending.append(symbol.extent)
    return removed


def _is_swept(program: Variant, symbol: Symbol) -> bool:
    # Parameters and fields decide what the host passes and how data lies, so they are tried by themselves.
    return symbol.kind not in ("parameter", "field") and not program.is_required(symbol)


def _emptied(declaration: Node, removed: set[int]) -> list[range]:
    is_part_of_change = declaration.start in removed or declaration.stop - 1 in removed
    if is_part_of_change or any(node.start not in removed for node in declarators(declaration)):
        return []
    keeps_semicolon = declaration.parent.kind == "for_statement"
    return [range(declaration.start, declaration.stop - keeps_semicolon)]


def apply(program: Variant, change: Change, removed: set[int]) -> list[Token]:
    swept = removed.difference(*change.removed) if change.inserted else ()
    unwanted = {index for at in swept if (symbol := program.declared_at.get(at)) for index in symbol.extent}
    inserted = {index: tokens for index, tokens in change.inserted.items() if index not in unwanted}
    for index in _missing_statements(program, removed, inserted):
        inserted[index] = spelled(program, ";", index)
    tokens: list[Token] = []
    for index, token in enumerate(program.tokens):
        if index in removed:
            tokens += inserted.get(index, ())
            continue
        if index - 1 in removed and token.text in (")", ";") and tokens and tokens[-1].text == ",":
            tokens.pop()
        tokens.append(token)
    return tokens


def _missing_statements(program: Variant, removed: set[int], inserted: Iterable[int]) -> Iterator[int]:
    """Where an empty statement must stand in: as the body of an `if` or a loop, and after a label."""
    gone = removed.difference(inserted)
    declarations = {node.start for node in program.nodes if node.kind in DECLARATIONS}
    for node in program.nodes:
        if node.kind in ("labeled_statement", "case_statement"):
            colon = next((index for index in node.own_tokens() if program.text_at(index) == ":"), node.stop)
            if colon in removed or colon + 1 not in gone:
                continue
            following = colon + 1
            while following in gone:
                following += 1
            if program.text_at(following) == "}" or following in declarations:
                yield colon + 1
        elif is_body(node) and node.start - 1 not in removed and all(index in gone for index in node.span):
            yield node.start


def is_body(node: Node) -> bool:
    return node.is_statement and (node.role in ("body", "consequence") or node.parent.kind == "else_clause")
