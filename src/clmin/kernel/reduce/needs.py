"""Which tokens cannot go while others stay, lest the program stop compiling or become undefined."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Set
from dataclasses import dataclass

from clmin.kernel.parse.source import ParsedSource
from clmin.kernel.parse.symbols import Symbol, declarator_chain
from clmin.kernel.parse.syntax import LOOPS, Node

_HALF = re.compile(r"half\d*|[\d.]+h")
_ENABLES_HALF = re.compile(r"#.*cl_khr_fp16\s*:\s*enable")
_JUMPS = ("break_statement", "return_statement", "goto_statement")
_ORDERINGS = ("<", ">", "<=", ">=")
_WRITES_TOLD_APART = 8


@dataclass(frozen=True, eq=False)
class _Need:
    """While any of `users` stays, one of `supports` must."""

    users: Collection[int]
    supports: Collection[int]


class Needs:
    def __init__(self, program: ParsedSource) -> None:
        self._by_support: dict[int, list[_Need]] = defaultdict(list)
        needs = [*_to_compile(program)]
        if program.may_run:
            needs += [*_to_initialise(program), *_to_return(program), *_to_terminate(program)]
        for need in needs:
            for support in need.supports:
                self._by_support[support].append(need)

    def allow(self, lost: Set[int]) -> bool:
        touched = {need for index in lost for need in self._by_support.get(index, ())}
        return not any(
            all(support in lost for support in need.supports) and any(user not in lost for user in need.users)
            for need in touched
        )


def _keyword(program: ParsedSource, statement: Node) -> int:
    """The statement's first keyword, past any attribute or pragma."""
    keywords = (
        index for index in statement.span if program.text_at(index) in ("for", "while", "do", "switch")
    )
    return next(keywords, statement.start)


def _to_compile(program: ParsedSource) -> Iterator[_Need]:
    for symbol in program.symbols:
        if program.is_required(symbol):
            yield _Need([-1], [symbol.at])  # no change removes the host
        elif symbol.kind != "prototype":
            # A top-level item may lose one of its several names and stay.
            supports = [symbol.at, symbol.extent[-1]] if symbol.kind == "global" else [symbol.at]
            yield _Need([use for use in symbol.uses if program.tokens[use].kind == "word"], supports)
    for family in program.conditionals:
        yield from (_Need(family, [directive]) for directive in family)
    halves = [index for index, token in enumerate(program.tokens) if _HALF.fullmatch(token.text)]
    pragmas = [index for index, token in enumerate(program.tokens) if _ENABLES_HALF.match(token.text)]
    yield _Need(halves, pragmas)
    owners = {
        "break_statement": (*LOOPS, "switch_statement"),
        "continue_statement": LOOPS,
        "case_statement": ("switch_statement",),
    }
    for node in program.nodes:
        if node.kind in owners:
            owner = next((outer for outer in node.ancestors() if outer.kind in owners[node.kind]), node)
            yield _Need([node.start], [_keyword(program, owner)])


def _to_initialise(program: ParsedSource) -> Iterator[_Need]:
    for symbol in program.symbols:
        if symbol.kind != "local" or symbol.initialiser:
            continue
        writes: list[int] = []
        reads: list[list[int]] = [[]]
        for use in symbol.uses:
            if _gives_value(program, symbol, use):
                writes.append(use)
                reads.append([])
            else:
                reads[-1].append(use)
        for count in range(1, min(len(writes), _WRITES_TOLD_APART)):
            yield _Need(reads[count], writes[:count])
        yield _Need([read for group in reads for read in group], writes)


def _gives_value(program: ParsedSource, symbol: Symbol, use: int) -> bool:
    if writer := program.writer(use):
        return program.operator(writer) in ("=", "&")
    chain = declarator_chain(symbol.declarator) if symbol.declarator else []
    is_array = any(node.kind == "array_declarator" for node in chain)
    return is_array and program.text_at(use + 1) != "["  # whoever gets its address may fill it


def _to_return(program: ParsedSource) -> Iterator[_Need]:
    for function, _ in program.functions():
        returns = [index for index in function.span if program.text_at(index) == "return"]
        if returns and not program.returns_void(function):
            yield _Need([function.names[0] - 1], returns[-1:])


def _to_terminate(program: ParsedSource) -> Iterator[_Need]:
    for node in program.nodes:
        if node.kind in LOOPS:
            condition = node.child("condition")
            anchor, span, conditions = _keyword(program, node), node.span, [condition] if condition else []
            pinned = []
        elif node.kind == "goto_statement":
            labels = [label for label in program.used_at.get(node.start + 1, ()) if label.at < node.start]
            if not labels:
                continue
            anchor, span = node.start, range(labels[0].at, node.stop)
            guards = _guards(node, span)
            pinned, conditions = [guard.start for guard in guards], [guard.children[0] for guard in guards]
        else:
            continue
        progress = [index for condition in conditions for index in _progress(program, condition, span)]
        if not progress:
            progress = [*(index for test in conditions for index in test.span), *_exits(program, span)]
        yield from (_Need([anchor], [index]) for index in {*pinned, *progress})


def _guards(jump: Node, loop: range) -> list[Node]:
    return [node for node in jump.ancestors() if node.kind == "if_statement" and node.start in loop]


def _exits(program: ParsedSource, loop: range) -> Iterator[int]:
    """All that a loop without a counter may depend on to end."""
    tree = next(tree for tree in program.trees if loop.start in tree.span)
    for node in tree.walk():
        if node.kind in _JUMPS and node.start in loop:
            yield node.start
            for guard in _guards(node, loop):
                yield guard.start
                yield from guard.children[0].span
                yield from _progress(program, guard.children[0], loop)


def _progress(program: ParsedSource, condition: Node, loop: range) -> Iterator[int]:
    """The tokens that test and advance a loop's counters. The bound of a `<` is free to change."""
    tests: set[Node] = set()
    counters: dict[Symbol, list[Node]] = {}
    for index, symbol in _variables(program, condition.span):
        if symbol not in counters:
            writers = (program.writer(use) for use in symbol.uses if use in loop)
            counters[symbol] = [writer for writer in writers if writer]
        node = program.identifiers.get(index)
        while counters[symbol] and node is not None and node not in tests:
            tests.add(node)
            node = None if node is condition else node.parent
    is_ordered = any(program.operator(node) in _ORDERINGS for node in tests)
    for node in tests if is_ordered else [condition] if tests else []:
        yield from node.own_tokens() if is_ordered else node.span
    for writer in (writer for writers in counters.values() for writer in writers):
        yield from writer.span
        for _, step in _variables(program, writer.span):
            if not counters.get(step) and step.initialiser:
                yield from step.initialiser.span


def _variables(program: ParsedSource, span: Iterable[int]) -> Iterator[tuple[int, Symbol]]:
    for index in span:
        yield from ((index, symbol) for symbol in program.used_at.get(index, ()) if symbol.declarator)
