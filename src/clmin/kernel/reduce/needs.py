"""Which tokens cannot go while others stay, lest the program stop compiling or become undefined."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Set
from dataclasses import dataclass
from itertools import islice

from clmin.kernel.graphs import closure
from clmin.kernel.parse.literals import read_number
from clmin.kernel.parse.source import Function
from clmin.kernel.parse.symbols import Symbol
from clmin.kernel.parse.syntax import LOOPS, Node
from clmin.kernel.parse.vocabulary import numeric_type
from clmin.kernel.reduce.change import is_body
from clmin.kernel.reduce.variant import Variant

_JUMPS = ("break_statement", "return_statement", "goto_statement")
_SEQUENCES = ("compound_statement", "else_clause", "labeled_statement")
_ORDERINGS = ("<", ">", "<=", ">=")
_WRITES_TOLD_APART = 8  # beyond that, the needs of a variable would grow with the square of its uses


@dataclass(frozen=True, eq=False)
class _Need:
    """While any of `users` stays, one of `supports` must. The need ends with `unless`."""

    users: Collection[int]
    supports: Collection[int]
    unless: int | None = None


class Needs:
    def __init__(self, program: Variant) -> None:
        self._by_support: dict[int, list[_Need]] = defaultdict(list)
        needs = [*_to_compile(program), *_to_initialise(program), *_to_return(program)]
        if program.kernels:
            needs += _to_terminate(program)
        for need in needs:
            for support in need.supports:
                self._by_support[support].append(need)

    def allow(self, lost: Set[int]) -> bool:
        touched = {need for index in lost for need in self._by_support.get(index, ())}
        return not any(
            all(support in lost for support in need.supports) and any(user not in lost for user in need.users)
            for need in touched
            if need.unless not in lost
        )


def _keyword(program: Variant, statement: Node) -> int:
    """The statement's first keyword, past any attribute or pragma."""
    keywords = (index for index in statement.span if program.text_at(index) in ("for", "while", "do"))
    return next(keywords, statement.start) if statement.kind in LOOPS else statement.start


def _to_compile(program: Variant) -> Iterator[_Need]:
    for symbol in program.symbols:
        if program.is_required(symbol):
            yield _Need([-1], [symbol.at])  # no change removes the host
        elif symbol.kind != "prototype":
            # A top-level item may lose one of its several names and stay.
            supports = [symbol.at, symbol.extent[-1]] if symbol.kind == "global" else [symbol.at]
            yield _Need(
                [use for use in program.uses_of(symbol) if program.tokens[use].kind == "word"], supports
            )
    for family in program.conditionals:
        yield from (_Need(family, [directive]) for directive in family)
    pragmas = [i for i in program.mentions.get("cl_khr_fp16", ()) if i in program.mentions.get("enable", ())]
    if pragmas:
        yield _Need([index for index, token in enumerate(program.tokens) if _is_half(token.text)], pragmas)
    for value in program.sampler_values:
        filters = [index for index in value if program.text_at(index).startswith("CLK_FILTER_")]
        yield _Need([value.start - 1], filters)
    owners = {
        "break_statement": (*LOOPS, "switch_statement"),
        "continue_statement": LOOPS,
        "case_statement": ("switch_statement",),
    }
    for node in program.nodes:
        if node.kind in owners:
            owner = next((outer for outer in node.ancestors() if outer.kind in owners[node.kind]), node)
            yield _Need([node.start], [_keyword(program, owner)])
        elif node.block and node.block.children:  # its value
            yield _Need([node.start], [node.block.children[-1].stop - 1])
        elif node.kind == "field_declaration_list":  # a struct may not be empty
            yield _Need([node.start], [field.stop - 1 for field in node.children])
        elif (
            node.kind == "declaration"
            and node.parent.kind == "root"
            and "sampler_t" in program.texts(node.span)
        ):
            fixed = [
                index for index in node.span if program.text_at(index).strip("_") in ("const", "constant")
            ]
            yield _Need([node.stop - 1], fixed)


def _is_half(text: str) -> bool:
    number, numeric = read_number(text), numeric_type(text)
    return number.suffix == "h" if number else numeric is not None and numeric[0] == "half"


def _branch(node: Node) -> Node:
    """Returns the innermost body or case around it, which may or may not run."""
    return next(
        (outer for outer in (node, *node.ancestors()) if is_body(outer) or outer.kind == "case_statement"),
        node,
    )


def _in_each_branch(program: Variant, users: Collection[int], supports: Iterable[Node]) -> Iterator[_Need]:
    """A branch that has some of the supports keeps one, until it goes or is no longer a branch."""
    by_branch = defaultdict(list)
    for node in supports:
        by_branch[_branch(node)].append(node.start)
    for branch, starts in by_branch.items():
        owner = branch.parent.parent if branch.parent.kind == "else_clause" else branch.parent
        keyword = branch.start if branch.kind == "case_statement" else _keyword(program, owner)
        yield _Need(users, starts, unless=keyword)


def _to_initialise(program: Variant) -> Iterator[_Need]:
    for symbol in program.symbols:
        if symbol.kind != "local" or symbol.initialiser:
            continue
        uses = [program.identifiers[use] for use in symbol.uses if use in program.identifiers]
        writes = {use: span for use in uses if (span := _set_within(program, symbol, use)) is not None}
        reads = defaultdict(list)  # by the first few writes that are sure to come before
        for use in uses:
            if use not in writes:
                sure = (write.start for write, span in writes.items() if use.start in span)
                reads[tuple(islice(sure, _WRITES_TOLD_APART))].append(use.start)
        every = [write.start for write in writes]
        for before, group in reads.items():
            yield _Need(group, before if 0 < len(before) < _WRITES_TOLD_APART else every)
        for read in reads.get((), [])[:_WRITES_TOLD_APART]:
            earlier = [write for write in writes if write.start < read]
            first = (w for w in earlier if not any(w.start in writes[other] for other in earlier))
            yield _Need([read], [write.start for write in earlier])
            yield from _in_each_branch(program, [read], first)


def _set_within(program: Variant, symbol: Symbol, use: Node) -> range | None:
    """Returns where the variable is sure to have a value after this use; None if it is a read."""
    writer = program.writer(use.start)
    # Whoever gets an address may fill what is there.
    sets = program.operator(writer) in ("=", "&") if writer else symbol.is_array and use.role != "argument"
    return range((writer or use).stop, _branch(use).stop) if sets else None


def result_statements(program: Variant) -> dict[Node, Function]:
    """Returns the statements in which a function that has a result ends."""

    def last_in(node: Node) -> list[Node]:
        if node.kind == "if_statement":
            return node.children[1:]
        return node.children[-1:] if node.kind in _SEQUENCES else []

    bodies = {each.body.start: each for each in program.functions if not program.returns_void(each)}
    tops = (node for tree in program.trees for top in tree.children for node in top.children[-1:])
    return {
        node: bodies[top.start] for top in tops if top.start in bodies for node in closure([top], last_in)
    }


def _to_return(program: Variant) -> Iterator[_Need]:
    endings = defaultdict[Function, list[Node]](list)
    for node, function in result_statements(program).items():
        endings[function] += [node] if node.kind == "return_statement" else []
    for function, returns in endings.items():
        result = [function.at - 1]  # its type, which may become void
        anywhere = [index for index in function.body if program.text_at(index) == "return"]
        yield _Need(result, [node.start for node in returns] or anywhere[-1:])
        yield from _in_each_branch(program, result, returns)


def _to_terminate(program: Variant) -> Iterator[_Need]:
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


def _exits(program: Variant, loop: range) -> Iterator[int]:
    """All that a loop without a counter may depend on to end."""
    tree = next(tree for tree in program.trees if loop.start in tree.span)
    for node in tree.walk():
        if node.kind in _JUMPS and node.start in loop:
            yield node.start
            for guard in _guards(node, loop):
                yield guard.start
                yield from guard.children[0].span
                yield from _progress(program, guard.children[0], loop)


def _progress(program: Variant, condition: Node, loop: range) -> Iterator[int]:
    """The tokens that test and advance a loop's counters. The bound of a `<` is free to change."""
    tests: set[Node] = set()
    counters: dict[tuple[Symbol, str], list[Node]] = {}
    for index, symbol in _variables(program, condition.span):
        if (counter := (symbol, _member_after(program, index))) not in counters:
            uses = (use for use in symbol.uses if use in loop)
            same = (use for use in uses if not counter[1] or _member_after(program, use) in ("", counter[1]))
            counters[counter] = list(filter(None, map(program.writer, same)))
        node = program.identifiers.get(index)
        while counters[counter] and node is not None and node not in tests:
            tests.add(node)
            node = None if node is condition else node.parent
    is_ordered = any(program.operator(node) in _ORDERINGS for node in tests)
    for node in tests if is_ordered else [condition] if tests else []:
        yield from node.own_tokens() if is_ordered else node.span
    for writer in (writer for writers in counters.values() for writer in writers):
        yield from writer.span
        for index, step in _variables(program, writer.span):
            if not counters.get((step, _member_after(program, index))) and step.initialiser:
                yield from step.initialiser.span


def _member_after(program: Variant, index: int) -> str:
    return program.text_at(index + 2) if program.text_at(index + 1) in (".", "->") else ""


def _variables(program: Variant, span: Iterable[int]) -> Iterator[tuple[int, Symbol]]:
    for index in span:
        yield from (
            (index, symbol)
            for symbol in program.used_at.get(index, ())
            if symbol.kind in ("local", "parameter")
        )
