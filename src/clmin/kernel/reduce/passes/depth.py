"""Shortens very deep nesting and very long chains, keeping a margin when depth itself is the cause.

A stack overflow cut to its edge would not reproduce on another build of the compiler. So once a depth is
seen to fail, a greater one is kept.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise

from clmin.kernel.parse.syntax import Node
from clmin.kernel.reduce.change import Change, around
from clmin.kernel.reduce.judge import Judge
from clmin.kernel.reduce.search import Search
from clmin.kernel.reduce.variant import Variant

_DEEP = 48
_SHALLOW = 16
_RECURRENT = 8
_MOST_PROBES = 5
# Each is half as much again as the last. Fixed depths make a second reduction stop where the first did.
_DEPTHS = [round(32 * 1.5**power) for power in range(32)]


def shorten_deep_nesting(search: Search, judge: Judge) -> None:
    """What cannot be shortened is frozen, so that no later edit takes the margin."""
    while nest := _next_nest(search):
        for candidate in filter(None, map(search.candidate, _shorter(nest, search, judge))):
            if judge.adopt(candidate.edit):
                search.accept(candidate)
                break
        else:
            search.freeze(frozenset(map(search.program.identity, _own_tokens(nest))))


def _own_tokens(nest: list[Node]) -> list[int]:
    return [index for span in around(nest[0], nest[-1]) for index in span]


def _next_nest(search: Search) -> list[Node] | None:
    frozen = frozenset().union(*search.program.frozen)
    for nest in _nests(search.program):
        identities = set(map(search.program.identity, _own_tokens(nest)))
        if identities and identities.isdisjoint(frozen):
            return nest
    return None


def _nests(program: Variant) -> Iterator[list[Node]]:
    """Long runs of expressions or statements, each inside the one before."""
    heights: dict[Node, int] = {}
    for node in reversed(program.nodes):
        heights[node] = 1 + max((heights[child] for child in node.children), default=0)
    visited: set[Node] = set()
    for top in program.nodes:
        if heights[top] <= _DEEP or top in visited:
            continue
        path = [top]
        while path[-1].children:
            path.append(max(path[-1].children, key=lambda node: (_holds_statements(node), heights[node])))
        visited.update(path)
        links = [
            node
            for node in path
            if (node.is_expression and node.role != "condition")
            or (node.is_statement and node.parent.kind != "function_definition")
        ]
        for _, group in groupby(links, key=lambda node: node.is_statement):
            run = list(group)
            counts = Counter(node.kind for node in run)
            recurrent = [position for position, node in enumerate(run) if counts[node.kind] >= _RECURRENT]
            if recurrent and len(nest := run[recurrent[0] : recurrent[-1] + 2]) > _DEEP:
                yield nest


def _holds_statements(node: Node) -> bool:
    return node.is_statement or node.kind == "else_clause"


def _window(nest: list[Node], depth: int, skipped: int = 0) -> Change:
    """Keeps `depth` layers, past the `skipped` innermost ones."""
    inner = len(nest) - 1 - skipped
    return Change([*around(nest[0], nest[inner - depth]), *around(nest[inner], nest[-1])])


def _shorter(nest: list[Node], search: Search, judge: Judge) -> Iterator[Change]:
    layers = len(nest) - 1
    yield _window(nest, _SHALLOW)
    steps = [(depth, safe) for depth, safe in pairwise(_DEPTHS) if safe < layers][-_MOST_PROBES:]
    for depth, safe in steps:
        if (probe := search.candidate(_window(nest, depth))) and judge.screen([probe.edit])[0]:
            yield _window(nest, safe)
    # If another stretch fails where the innermost of that length does not, its content is the cause.
    depth = steps[-1][0] if steps else _SHALLOW
    for skipped in sorted({min(skipped, layers - depth) for skipped in range(depth, layers, depth)}):
        yield _window(nest, depth, skipped)
