"""Takes away variables, fields and functions that are still in use, and mends each use."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from clmin.kernel.parse.symbols import Symbol, declarator_chain, declarators
from clmin.kernel.parse.syntax import Node
from clmin.kernel.reduce.change import Change, around, combine, one, replace_with, spelled
from clmin.kernel.reduce.passes.declarations import parameter_removals
from clmin.kernel.reduce.passes.expressions import (
    constant_for,
    has_effects,
    hoisted,
    is_discarded,
    needs_parentheses,
)
from clmin.kernel.reduce.value_types import SCALARS, is_vector
from clmin.kernel.reduce.variant import Variant

_PROMISES = ("const", "restrict", ",")


def _uses(program: Variant, symbol: Symbol) -> list[Node] | None:
    """Returns the expression that names it at each use; None if one is not understood."""
    nodes = list(
        map((program.members if symbol.kind == "field" else program.identifiers).get, program.uses_of(symbol))
    )
    return None if None in nodes else list(filter(None, nodes))


def _whole_access(node: Node) -> Node:
    """Returns the outermost member, element, target, address or call of it."""
    while node.parent.kind in ("parenthesized_expression", "pointer_expression") or (
        node.parent.kind in ("field_expression", "subscript_expression", "call_expression")
        and node.role in ("argument", "function")
    ):
        if node.parent.role == "condition" and node.parent.parent.kind != "for_statement":
            break
        node = node.parent
    return node


def _is_target(node: Node) -> bool:
    return node.parent.kind == "assignment_expression" and node.role == "left"


def _mended(program: Variant, use: Node) -> Change | None:
    node = _whole_access(use)
    is_assigned = _is_target(node)
    whole = node.parent if is_assigned or node.parent.kind == "update_expression" else node
    value = whole.child("right") if is_assigned else None
    if is_discarded(whole) and whole.parent.is_statement and not (value and has_effects(program, value)):
        return Change([whole.parent.span])
    if value:
        return hoisted(program, whole, value)
    constant = constant_for(program, whole)
    return replace_with(program, whole.span, constant) if constant else None


def _without(program: Variant, uses: Sequence[Node], declaration: Change) -> Change | None:
    changes, gone = [declaration], set[int]().union(*declaration.removed)
    for use in sorted(uses, key=lambda node: (node.start, -node.stop)):
        if use.stop - 1 not in gone:
            if not (change := _mended(program, use)) or not all(map(gone.isdisjoint, change.removed)):
                return None
            changes.append(change)
            gone.update(*change.removed)
    return combine(changes)


def _field_removal(program: Variant, field: Symbol) -> Change:
    changes = [Change([field.extent])]
    for element in program.types.initialisers[field.at]:
        if len(element.parent.children) > 1:
            changes.append(
                Change([range(element.start, element.stop + (program.text_at(element.stop) == ","))])
            )
        elif len(element.span) > 1:
            changes.append(replace_with(program, element.span, "0"))
    return combine(changes)


def _is_only_assigned(uses: Sequence[Node]) -> bool:
    return all(_is_target(_whole_access(use)) for use in uses)


def unread_fields(program: Variant) -> Iterator[Change]:
    for symbol in program.symbols:
        if (
            symbol.kind == "field"
            and (uses := _uses(program, symbol)) is not None
            and _is_only_assigned(uses)
        ):
            yield from filter(None, [_without(program, uses, _field_removal(program, symbol))])


def mended_removals(program: Variant) -> Iterator[Change]:
    """A constant of the right type stands wherever it was read or called, and what was assigned stays."""
    parameters = {index: change for span, change in parameter_removals(program) for index in span}
    for symbol in program.symbols:
        if symbol.kind in ("macro", "label", "prototype") or program.is_required(symbol):
            continue
        if not (uses := _uses(program, symbol)) or (symbol.kind == "field" and _is_only_assigned(uses)):
            continue
        if symbol.kind == "field":
            declaration = _field_removal(program, symbol)
        elif symbol.kind == "parameter":
            declaration = parameters.get(symbol.at, Change([]))
        else:
            declaration = Change([symbol.extent])
        yield from filter(None, [_without(program, uses, declaration)])


def merged_parameters(program: Variant) -> Iterator[Change]:
    """The one before it that has the same type stands in. A constant would not hide its value."""
    latest: dict[tuple[object, ...], tuple[Symbol, range]] = {}
    for span, removal in parameter_removals(program):
        symbol = next(filter(None, map(program.declared_at.get, span)), None)
        if not (symbol and symbol.declarator):
            continue
        words = (program.text_at(index) for index in span if index != symbol.at)
        kind = (symbol.declarator.parent.parent.start, *(word for word in words if word not in _PROMISES))
        if kind in latest and symbol.uses:
            other, own = latest[kind]
            # It may now be written through.
            consts = [one(at) for at in own if program.text_at(at) == "const"]
            unlocked = Change([] if "const" in program.texts(span) else consts)
            renamed = (replace_with(program, one(use), other.name) for use in symbol.uses)
            yield combine([removal, unlocked, *renamed])
        latest[kind] = symbol, span


def _first_element(value: Node, depth: int, is_scalar: bool) -> Change | None:
    leaf = value
    while depth and leaf.kind == "initializer_list" and leaf.children:
        leaf, depth = leaf.children[0], depth - 1
    if leaf.kind != "initializer_list" and not is_scalar and leaf.kind == "number_literal":
        leaf = leaf.parent
    return Change(around(value, leaf)) if leaf.kind != "initializer_pair" else None


def arrays_as_scalars(program: Variant) -> Iterator[Change]:
    for symbol in program.symbols:
        if not (symbol.declarator and symbol.is_array) or symbol.kind == "parameter":
            continue
        arrays = [node for node in declarator_chain(symbol.declarator) if node.kind == "array_declarator"]
        changes: list[Change | None] = [Change([range(arrays[-1].children[0].stop, arrays[0].stop)])]
        uses = _uses(program, symbol)
        for use in uses or ():
            element = use
            for _ in arrays:
                is_indexed = element.parent.kind == "subscript_expression" and element.role == "argument"
                element = element.parent if is_indexed else use.parent.parent
                changes += [] if is_indexed else [None]
            changes.append(Change([range(use.stop, element.stop)]))
        is_scalar = not program.types.is_struct(program.types.declared_at(symbol.at)[: -len(arrays)])
        values = program.types.initialisers[symbol.at] if symbol.kind == "field" else [symbol.initialiser]
        changes += (_first_element(value, len(arrays), is_scalar) for value in values if value)
        if uses is not None and None not in changes:
            yield combine(list(filter(None, changes)))


def inlined_variables(program: Variant) -> Iterator[Change]:
    """Its initial value stands at each use; or alone, where it has no use."""
    for symbol in program.symbols:
        value = symbol.initialiser
        if symbol.kind != "local" or not (symbol.declarator and value and value.is_expression):
            continue
        declaration, uses = symbol.declarator.parent, _uses(program, symbol)
        if uses == [] and len(declarators(declaration)) == 1 and declaration.parent.kind != "for_statement":
            yield Change([range(declaration.start, value.start)])
        elif uses and value.kind == "pointer_expression" and program.operator(value) == "&":
            yield from _pointed_to(program, symbol, uses, value)
        elif uses and not any(_is_changed(program, symbol, use) for use in uses):
            yield from _inlined(program, symbol, uses, value)


def inlined_assignments(program: Variant) -> Iterator[Change]:
    """The same for a variable that is assigned once, before any other use."""
    for symbol in program.symbols:
        if symbol.kind != "local" or len(every := _uses(program, symbol) or []) < 2:
            continue
        first, *uses = every
        statement, value = first.parent.parent, first.parent.children[-1]
        is_assigned = _is_target(first) and program.operator(first.parent) == "="
        is_simple = statement.kind == "expression_statement" and uses[0].start >= statement.stop
        if is_assigned and is_simple and not any(_is_changed(program, symbol, use) for use in uses):
            changes = _inlined(program, symbol, uses, value)
            yield from (combine([change, Change([statement.span])]) for change in changes)


def _is_changed(program: Variant, symbol: Symbol, use: Node) -> bool:
    writer = program.writer(use.start)
    # What is written through a pointer leaves the pointer as it is.
    return bool(writer and (use.parent is writer or not program.types.declared_at(symbol.at).endswith("*")))


def _pointed_to(program: Variant, pointer: Symbol, uses: list[Node], address: Node) -> Iterator[Change]:
    target, changes = " ".join(program.texts(address.span[1:])), [Change([pointer.extent])]
    target = f"({target})" if target.startswith("*") else target
    for use in uses:
        if _is_changed(program, pointer, use) and program.operator(use.parent) != "*":
            return
        if program.text_at(use.stop) == "->":
            changes.append(replace_with(program, range(use.start, use.stop + 1), f"{target} ."))
        elif use.parent.kind == "pointer_expression":
            changes.append(replace_with(program, use.parent.span, target))
        else:
            is_bound = use.role == "argument"
            changes.append(replace_with(program, use.span, f"(& {target})" if is_bound else f"& {target}"))
    yield replace(combine(changes), moved=(address.span,))


def _inlined(program: Variant, symbol: Symbol, uses: list[Node], value: Node) -> Iterator[Change]:
    wanted, offered = program.types.declared_at(symbol.at), program.types.of(value)
    if len(uses) > 1 and has_effects(program, value):
        return
    # A vector made from a scalar must stay a vector, unless an integer stands for a sampler.
    cast = f"({wanted})" if is_vector(wanted) and offered in SCALARS else ""
    if cast and (len(value.span) > 1 or any(use.parent.kind == "field_expression" for use in uses)):
        return
    inserted = {}
    for use in uses:
        tokens = list(program.tokens[value.start : value.stop])
        if len(tokens) == 1 or len(uses) > 1:
            tokens = spelled(program, " ".join([cast, *program.texts(value.span)]), use.start)
        if needs_parentheses(value, use):
            _, opening, closing = spelled(program, "_()", use.start)
            tokens = [opening, *tokens, closing]
        inserted[use.start] = tokens
    yield Change([symbol.extent, *(use.span for use in uses)], inserted, moved=(value.span,))
