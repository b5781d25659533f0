"""Deletes statements, and takes them out of the branches, loops and blocks around them."""

from collections.abc import Iterator
from dataclasses import replace

from clmin.kernel.parse.symbols import Symbol, declarators
from clmin.kernel.parse.syntax import DECLARATIONS, LOOPS, Node
from clmin.kernel.parse.vocabulary import C_KEYWORDS
from clmin.kernel.reduce.change import Change, around, combine, delete, is_body, one, removed_by, spelled
from clmin.kernel.reduce.liveness import dead_assignments
from clmin.kernel.reduce.needs import result_statements
from clmin.kernel.reduce.passes.declarations import unused_declarations
from clmin.kernel.reduce.passes.expressions import is_discarded
from clmin.kernel.reduce.variant import Variant

_CONTAINERS = ("compound_statement", "labeled_statement", "case_statement")
_LONGEST_SPARING = 32  # tokens; a longer statement is cut down first


def deletions(program: Variant) -> Iterator[Change]:
    """A declaration that is in use goes only with its last use."""
    results = result_statements(program)
    for node in program.nodes:
        if node.kind in DECLARATIONS or (program.is_frozen(node) and program.is_frozen(node.parent)):
            continue
        if node.kind == "else_clause" or (
            node.is_statement
            and node.kind not in _CONTAINERS
            and len(node.span) > 1
            and not (node in results or _is_guarded_jump(node))
        ):
            yield delete(node.span)


def unused_variables(program: Variant) -> Iterator[Change]:
    for node in program.nodes:
        if node.kind in DECLARATIONS and node.parent.kind != "root":
            yield from (delete(symbol.extent) for symbol in _declared(program, node) if not symbol.uses)


def dead_stores(program: Variant) -> Iterator[Change]:
    """Where only the compiler sees the program, what reaches memory is of no account."""
    return (delete(statement.span) for statement in (dead_assignments(program) if program.kernels else ()))


def _declared(program: Variant, declaration: Node) -> list[Symbol]:
    found = (program.declared_at.get(index) for node in declarators(declaration) for index in node.span)
    return [symbol for symbol in found if symbol]


def _is_guarded_jump(node: Node) -> bool:
    """Deleting it is as good as deleting its `if`."""
    is_jump = node.kind in ("goto_statement", "break_statement", "continue_statement")
    return is_jump and node.role == "consequence" and not node.parent.child("alternative")


def deletions_that_spare_declarations(program: Variant) -> Iterator[Change]:
    """For when the failure lies in a function or initialiser that a deletion would have swept away."""
    for change in (*unused_declarations(program), *unused_variables(program), *deletions(program)):
        sparing = replace(change, sweeps=False)
        if len(change.removed[0]) <= _LONGEST_SPARING and any(
            _is_notable(program, index)
            for index in removed_by(program, change) - removed_by(program, sparing)
        ):
            yield sparing


def _is_notable(program: Variant, index: int) -> bool:
    kind, text, _ = program.tokens[index]
    if text == "{":
        return program.text_at(index - 1) == "="
    is_call = kind == "word" and program.text_at(index + 1) == "(" and text not in C_KEYWORDS
    return is_call and not text.startswith(("get_global", "get_local", "get_group", "get_num", "__attribute"))


def unwrapped_statements(program: Variant) -> Iterator[Change]:
    for node in program.nodes:
        body = node.child("body") or node.child("consequence")
        if node.has_error or not node.is_statement or body is None or program.is_frozen(node):
            continue
        if node.kind == "for_statement":
            yield _first_iteration(program, node, body)
        elif node.kind == "switch_statement":
            yield from _single_cases(program, node, body)
        else:
            yield Change(around(node, body))
            if alternative := node.child("alternative"):
                yield Change(around(node, alternative.children[-1]))
        if node.kind in LOOPS and not program.kernels:
            yield from _endless_loop(program, node)


def _first_iteration(program: Variant, loop: Node, body: Node) -> Change:
    start = loop.child("initializer")
    if start is None:
        return Change(around(loop, body))
    counters = _declared(program, start)
    uses = [(use, counter.initialiser) for counter in counters for use in counter.uses if use in body.span]
    constants = {
        use: spelled(program, program.text_at(value.start), use)
        for use, value in uses
        if value and value.kind == "number_literal" and len(value.span) == 1 and not program.writer(use)
    }
    if counters and len(constants) == len(uses):
        return Change([*around(loop, body), *map(one, constants)], constants)
    # The braces keep the counter's scope. The body's last token is written again before the closing one.
    last, stop = loop.stop - 1, start.stop + (start.kind != "declaration")
    closing = [program.tokens[last], *spelled(program, "}", stop)]
    return Change(
        [range(loop.start, start.start), range(stop, body.start), one(last)],
        {loop.start: spelled(program, "{", loop.start), last: closing},
    )


def _single_cases(program: Variant, switch: Node, body: Node) -> Iterator[Change]:
    for case in body.children:
        statements = [
            node for node in case.children if node.role != "value" and node.kind != "break_statement"
        ]
        if case.kind == "case_statement" and statements:
            before = range(body.start + 1, statements[0].start)
            after = range(statements[-1].stop, body.stop - 1)
            yield Change([range(switch.start, body.start), before, after])


def _endless_loop(program: Variant, loop: Node) -> Iterator[Change]:
    clauses = [node for node in loop.children if node.role in ("update", "condition")]
    if loop.kind == "for_statement":
        yield combine([Change([clause.span]) for clause in clauses])
        yield from (Change([clause.span]) for clause in clauses)


def idle_syntax(program: Variant) -> Iterator[Change]:
    """Braces, empty statements and labels that change nothing."""
    yield from (Change([each.extent]) for each in program.symbols if each.kind == "label" and not each.uses)
    for node in program.nodes:
        if node.has_error or program.is_frozen(node):
            continue
        is_block = node.block and node.parent.kind == "expression_statement" and is_discarded(node)
        if is_block:
            yield Change([one(node.start), range(node.stop - 1, node.parent.stop)])
        elif node.kind == "compound_statement" and _has_idle_braces(program, node):
            yield Change([one(node.start), one(node.stop - 1)])
        elif _is_empty(program, node):
            yield Change([node.span])


def _is_empty(program: Variant, node: Node) -> bool:
    if node.kind == "else_clause":
        return program.text_at(node.start + 1) == ";"
    if node.kind == "case_statement":
        return all(child.role == "value" for child in node.children)
    return node.kind == "expression_statement" and len(node.span) == 1 and not is_body(node)


def _has_idle_braces(program: Variant, block: Node) -> bool:
    declarations = [node for node in block.children if node.kind in DECLARATIONS]
    if block.parent.kind in _CONTAINERS:
        if not declarations:
            return True
        names = {symbol.name for node in declarations for symbol in _declared(program, node)}
        function = [block, *block.ancestors()][-1].span
        mentions = (index for name in names for index in program.mentions[name] if index in function)
        return block.parent.kind == "compound_statement" and all(index in block.span for index in mentions)
    if block.parent.kind in ("function_definition", "switch_statement") or declarations:
        return False
    # An inner `if` would capture an outer `else`.
    may_capture = program.text_at(block.stop) == "else" and "if" in map(program.text_at, block.span)
    # Of two pairs the inner one goes, or both might at once.
    is_double = any(child.kind == "compound_statement" for child in block.children)
    return is_body(block) and len(block.children) <= 1 and not (may_capture or is_double)
