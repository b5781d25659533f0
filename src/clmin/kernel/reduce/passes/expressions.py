"""Replaces expressions by constants or by their operands."""

from collections.abc import Iterator

from clmin.kernel.parse.symbols import declarator_chain
from clmin.kernel.parse.syntax import Node
from clmin.kernel.parse.vocabulary import is_builtin
from clmin.kernel.reduce.change import Change, around, one, replace_with, spelled
from clmin.kernel.reduce.value_types import SCALARS, is_vector
from clmin.kernel.reduce.variant import Variant

_EFFECTS = ("call_expression", "assignment_expression", "update_expression")
_TIGHT = ("identifier", "number_literal", "call_expression", "subscript_expression", "field_expression")
_DIVISIONS = ("/", "%", "/=", "%=")
_IDLE_WITH_ZERO = ("+=", "-=", "|=", "^=", "<<=", ">>=")  # so that would be the same as a deletion
_NOT_OPERATORS = ("parenthesized_expression", "assignment_expression", "comma_expression")


def _expressions(program: Variant) -> Iterator[Node]:
    for node in program.nodes:
        is_whole = node.is_expression and not node.has_error and len(node.span) > 1
        is_wrapping = node.kind == "parenthesized_expression" and not node.block
        if is_whole and not (is_wrapping or _is_vector_elements(node) or program.is_frozen(node)):
            yield node


def values_in(program: Variant) -> Iterator[Node]:
    """Yields the expressions whose value is used, outer ones first."""
    return (node for node in _expressions(program) if not (is_discarded(node) or _is_assigned(program, node)))


def is_discarded(node: Node) -> bool:
    statement = _outside_parentheses(node).parent
    block = statement.parent
    return statement.kind == "expression_statement" and not (
        block.parent.block is block and block.children[-1] is statement
    )


def is_effect(program: Variant, node: Node) -> bool:
    """Whether it is an assignment or a call, other than one that asks about the launch or an image."""
    if node.kind == "call_expression" and (name := program.text_at(node.start)).startswith("get_"):
        return not is_builtin(name)
    return node.kind in _EFFECTS


def has_effects(program: Variant, node: Node) -> bool:
    return any(is_effect(program, inner) for inner in node.walk())


def constants(program: Variant) -> Iterator[Change]:
    for node in values_in(program):
        if not _is_condition(node) and (constant := constant_for(program, node)):
            yield replace_with(program, node.span, constant)


def operands(program: Variant) -> Iterator[Change]:
    types = program.types
    for node in values_in(program):
        for operand in _operands(node):
            is_constant = operand.kind == "number_literal" and node.kind != "cast_expression"
            if not is_constant and _fits(node, types.of(node), types.of(operand)):
                yield hoisted(program, node, operand)


def effects(program: Variant) -> Iterator[Change]:
    """Cuts a statement down to a call or an assignment within it. With neither, it is as good as deleted."""
    for node in filter(is_discarded, _expressions(program)):
        pending = list(node.children)
        while pending:
            if (inner := pending.pop()).kind in _EFFECTS:
                yield hoisted(program, node, inner)
            else:
                pending += inner.children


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
    while node.parent.kind == "field_expression" and program.operator(node.parent) == ".":
        node = _outside_parentheses(node.parent)
    parent = node.parent
    if parent.kind == "pointer_expression":
        return program.operator(parent) == "&"
    return parent.kind == "update_expression" or (parent.kind, node.role) == ("assignment_expression", "left")


def _operands(node: Node) -> list[Node]:
    if node.block:  # in a macro's body, the variables hold its arguments
        parts = (part for statement in node.block.children for part in statement.children)
        found = (part.child("value") if part.kind == "init_declarator" else part for part in parts)
        return [each for each in found if each and each.is_expression]
    children = node.children[-1].children if node.kind == "call_expression" else node.children
    is_assignment = node.kind == "assignment_expression"  # whose target may have no value yet
    operands = [child for child in children[is_assignment:] if child.is_expression]
    return [operand for operand in operands if not _is_vector_elements(operand.without_parentheses())]


def constant_for(program: Variant, node: Node) -> str | None:
    """Returns a constant that can stand in its place."""
    outer, value_type = _outside_parentheses(node), program.types.of(node)
    parent = outer.parent
    shuns_zero = outer.role == "right" and program.operator(parent) in (*_DIVISIONS, *_IDLE_WITH_ZERO)
    digit = "1" if shuns_zero or outer.role == "size" else "0"
    if outer.role in ("argument", "function") and parent.kind != "unary_expression":
        return None
    if is_vector(value_type):
        is_widened = parent.kind in ("init_declarator", "assignment_expression", "return_statement")
        return digit if is_widened else f"({value_type}){digit}"
    if program.types.is_struct(value_type):
        name = program.types.spelling(value_type)
        return name and f"({name}){{0}}"
    if value_type == "float" and parent.kind == "argument_list":
        return digit + ".0f"  # an integer would make an overloaded call ambiguous
    return digit if value_type in ("", *SCALARS) or value_type.endswith("*") else None


def _fits(node: Node, wanted: str, offered: str) -> bool:
    outer = _outside_parentheses(node)
    is_unused = (outer.parent.kind, outer.role) == ("comma_expression", "left")
    if (
        not wanted
        or not offered
        or wanted == offered
        or (is_unused and not _is_vector_elements(outer.parent))
    ):
        return True
    # Most built-in functions are overloaded, and a vector's elements must add up.
    if outer.parent.kind in ("argument_list", "field_expression", "comma_expression"):
        return False
    return offered in SCALARS and (wanted == "float" or is_vector(wanted) or _is_condition(node))


def needs_parentheses(inner: Node, place: Node) -> bool:
    if inner.kind in _TIGHT or inner.kind == "parenthesized_expression":
        return False
    if inner.kind == "comma_expression":
        return place.parent.kind not in ("parenthesized_expression", "expression_statement")
    if inner.kind == "assignment_expression" and place.role == "left":
        return place.parent.kind != "comma_expression"
    return place.parent.is_expression and place.parent.kind not in _NOT_OPERATORS and place.role != "index"


def hoisted(program: Variant, node: Node, operand: Node) -> Change:
    is_enclosed = node.start < operand.start and operand.stop < node.stop
    if is_enclosed and needs_parentheses(operand, node):
        ends = {node.start: "(", node.stop - 1: ")"}
        return Change(around(node, operand), {at: spelled(program, text, at) for at, text in ends.items()})
    return Change(around(node, operand))


def idle_parentheses(program: Variant) -> Iterator[Change]:
    for node in program.nodes:
        if node.kind != "parenthesized_expression" or node.has_error or node.block or not node.children:
            continue
        is_syntax = node.role == "function" or (
            node.role == "condition" and node.parent.kind != "for_statement"
        )
        is_syntax &= node.parent.kind != "conditional_expression"
        if not (is_syntax or program.is_frozen(node) or needs_parentheses(node.children[0], node)):
            yield Change([one(node.start), one(node.stop - 1)])


def shorter_initialiser_lists(program: Variant) -> Iterator[Change]:
    """Elements that are left out are zero."""
    for node in program.nodes:
        if node.kind != "initializer_list" or node.has_error or not node.children:
            continue
        if program.text_at(node.stop - 2) == ",":
            yield Change([one(node.stop - 2)])
        name = declarator_chain(node.parent)[-1].start if node.parent.kind == "init_declarator" else None
        is_sized_by_list = name is not None and program.text_at(name + 2) == "]" and program.kernels
        if is_sized_by_list or is_vector(program.types.of(node)):
            continue
        if len(node.span) > len("{0}"):
            yield replace_with(program, node.span[1:-1], "0")
        # A structure's later members would get the wrong values.
        later = (
            node.children[1:][-1:] if program.types.is_struct(program.types.of(node)) else node.children[1:]
        )
        yield from (Change([range(element.start - 1, element.stop)]) for element in later)
