"""Replaces expressions by constants or their operands, and variables by constants or their values."""

from collections.abc import Iterator

from clmin.kernel.parse.symbols import Symbol, declarator_chain, declarators
from clmin.kernel.parse.syntax import Node
from clmin.kernel.reduce.change import Change, around, combine, one, replace_with, spelled
from clmin.kernel.reduce.passes.declarations import parameter_removals
from clmin.kernel.reduce.value_types import SCALARS, ValueTypes, is_vector
from clmin.kernel.reduce.variant import Variant

_EFFECTS = ("call_expression", "assignment_expression", "update_expression")
_TIGHT = ("identifier", "number_literal", "call_expression", "subscript_expression", "field_expression")
_NOT_OPERATORS = ("parenthesized_expression", "assignment_expression", "comma_expression")


def simpler_expressions(program: Variant) -> Iterator[Change]:
    """Outer expressions first, so that one accepted change saves trying all those inside it."""
    types = ValueTypes(program)
    for node in program.nodes:
        if not node.is_expression or node.has_error or len(node.span) == 1:
            continue
        if program.is_frozen(node):
            continue
        if node.kind == "parenthesized_expression" or _is_vector_elements(node):
            continue
        if node.parent.kind == "expression_statement":
            # Without its effects the statement is as good as deleted, which has been tried.
            yield from (_hoisted(program, node, effect) for effect in _outermost_effects(node))
            continue
        if _is_assigned(program, node):
            continue
        if not _is_condition(node) and (constant := _constant(program, node, types.of(node))):
            yield replace_with(program, node.span, constant)
        for operand in _operands(node):
            is_constant = operand.kind == "number_literal" and node.kind != "cast_expression"
            if not is_constant and _fits(node, types.of(node), types.of(operand)):
                yield _hoisted(program, node, operand)


def _is_vector_elements(node: Node) -> bool:
    while node.kind == "comma_expression" and node.parent.kind == "comma_expression":
        node = node.parent
    return node.kind == "comma_expression" and node.parent.parent.kind == "cast_expression"


def _outside_parentheses(node: Node) -> Node:
    while node.parent.kind == "parenthesized_expression":
        node = node.parent
    return node


def _is_condition(node: Node) -> bool:
    """A constant there is the same as deleting or unwrapping the statement."""
    outer = _outside_parentheses(node)
    return outer.role == "condition" and outer.parent.is_statement


def _is_assigned(program: Variant, node: Node) -> bool:
    node = _outside_parentheses(node)
    while node.parent.kind == "field_expression":
        node = _outside_parentheses(node.parent)
    parent = node.parent
    if parent.kind == "pointer_expression":
        return program.operator(parent) == "&"
    return parent.kind == "update_expression" or (parent.kind, node.role) == ("assignment_expression", "left")


def _operands(node: Node) -> list[Node]:
    children = node.children[-1].children if node.kind == "call_expression" else node.children
    is_assignment = node.kind == "assignment_expression"  # whose target may have no value yet
    operands = [child for child in children[is_assignment:] if child.is_expression]
    return [operand for operand in operands if not _is_vector_elements(operand.without_parentheses())]


def _outermost_effects(node: Node) -> Iterator[Node]:
    pending = list(node.children)
    while pending:
        inner = pending.pop()
        if inner.kind in _EFFECTS:
            yield inner
        else:
            pending += inner.children


def _constant(program: Variant, node: Node, value_type: str) -> str | None:
    outer = _outside_parentheses(node)
    parent = outer.parent
    is_divisor = outer.role == "right" and program.operator(parent) in ("/", "%", "/=", "%=")
    digit = "1" if is_divisor or outer.role == "size" else "0"
    if outer.role in ("argument", "function") and parent.kind != "unary_expression":
        return None
    if is_vector(value_type):
        is_widened = parent.kind in ("init_declarator", "assignment_expression", "return_statement")
        return digit if is_widened else f"({value_type}){digit}"
    if value_type == "float" and parent.kind == "argument_list":
        return digit + ".0f"  # an integer would make an overloaded call ambiguous
    return digit if value_type in ("", *SCALARS) else None


def _fits(node: Node, wanted: str, offered: str) -> bool:
    if not wanted or not offered or wanted == offered:
        return True
    if node.parent.kind in ("argument_list", "field_expression"):  # most built-in functions are overloaded
        return False
    return offered in SCALARS and (wanted == "float" or is_vector(wanted) or _is_condition(node))


def _needs_parentheses(inner: Node, place: Node) -> bool:
    if inner.kind in _TIGHT or inner.kind == "parenthesized_expression":
        return False
    if inner.kind == "comma_expression":
        return place.parent.kind not in ("parenthesized_expression", "expression_statement")
    return place.parent.is_expression and place.parent.kind not in _NOT_OPERATORS and place.role != "index"


def _hoisted(program: Variant, node: Node, operand: Node) -> Change:
    is_enclosed = node.start < operand.start and operand.stop < node.stop
    if is_enclosed and _needs_parentheses(operand, node):
        ends = {node.start: "(", node.stop - 1: ")"}
        return Change(around(node, operand), {at: spelled(program, text, at) for at, text in ends.items()})
    return Change(around(node, operand))


def idle_parentheses(program: Variant) -> dict[int, Change]:
    return {
        program.identity(node.start): Change([one(node.start), one(node.stop - 1)])
        for node in program.nodes
        if node.kind == "parenthesized_expression"
        and node.role not in ("condition", "function")
        and not node.has_error
        and not program.is_frozen(node)
        and not _needs_parentheses(node.children[0], node)
    }


def shorter_initialiser_lists(program: Variant) -> dict[int, Change]:
    """Elements after the first, each with the comma before it. Those left out are zero."""
    types = ValueTypes(program)

    def has_fixed_length(node: Node) -> bool:
        declarator = next((outer for outer in node.ancestors() if outer.kind == "init_declarator"), node)
        name = declarator_chain(declarator)[-1].start
        is_sized_by_list = program.text_at(name + 2) == "]" and node.parent is declarator
        return is_vector(types.declared_at(name)) or (is_sized_by_list and bool(program.kernels))

    return {
        program.identity(element.start): Change([range(element.start - 1, element.stop)])
        for node in program.nodes
        if node.kind == "initializer_list" and not node.has_error and not has_fixed_length(node)
        for element in node.children[1:]
    }


def variables_removed(program: Variant) -> Iterator[Change]:
    """Later variables first, as their values are made of earlier ones."""
    types = ValueTypes(program)
    parameters = {index: change for span, change in parameter_removals(program) for index in span}
    for symbol in reversed(program.symbols):
        if symbol.kind not in ("local", "parameter") or symbol.declarator is None:
            continue
        uses = [program.identifiers[use] for use in symbol.uses if use in program.identifiers]
        if len(uses) != len(symbol.uses):
            continue
        if uses and (change := _as_constant(program, uses, types.declared_at(symbol.at))):
            yield combine([change, parameters[symbol.at]]) if symbol.at in parameters else change
        if (value := symbol.initialiser) is None:
            continue
        declaration = symbol.declarator.parent
        is_alone = len(declarators(declaration)) == 1 and declaration.parent.kind != "for_statement"
        if not uses and is_alone and value.is_expression:
            yield Change([range(declaration.start, value.start)])
        if uses and value.is_expression and not any(program.writer(use.start) for use in uses):
            yield from _inlined(program, symbol, uses, value, types)


def _as_constant(program: Variant, uses: list[Node], value_type: str) -> Change | None:
    """Assignments to the variable go, and a constant stands wherever else it is read."""
    writers = [writer for use in uses if (writer := program.writer(use.start))]
    if any(writer.parent.kind != "expression_statement" for writer in writers):
        return None
    covered = {index for writer in writers for index in writer.span}
    changes = [Change([writer.parent.span for writer in writers])]
    for use in uses:
        if use.start not in covered:
            is_component = use.parent.kind == "field_expression" and len(program.text_at(use.stop + 1)) == 1
            node = use.parent if is_component and is_vector(value_type) else use
            constant = _constant(program, node, value_type if node is use else "int")
            if constant is None:
                return None
            changes.append(replace_with(program, node.span, constant))
    return combine(changes)


def _inlined(
    program: Variant, symbol: Symbol, uses: list[Node], value: Node, types: ValueTypes
) -> Iterator[Change]:
    wanted, offered = types.declared_at(symbol.at), types.of(value)
    if len(uses) > 1 and len(value.span) > 1:
        return
    # A vector made from a scalar must stay a vector, unless an integer stands for a sampler.
    cast = f"({wanted})" if is_vector(wanted) and offered in SCALARS else ""
    if cast and (len(value.span) > 1 or any(use.parent.kind == "field_expression" for use in uses)):
        return
    inserted = {}
    for use in uses:
        tokens = list(program.tokens[value.start : value.stop])
        if len(tokens) == 1:
            tokens = spelled(program, cast + tokens[0].text, use.start)
        elif _needs_parentheses(value, use):
            opening, closing = spelled(program, "()", use.start)
            tokens = [opening, *tokens, closing]
        inserted[use.start] = tokens
    yield Change([symbol.extent, *(use.span for use in uses)], inserted, moved=value.span)
