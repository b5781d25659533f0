"""Inlines functions, folds constants and makes numbers small."""

import operator
from collections.abc import Callable, Iterator

from clmin.kernel.parse.literals import read_number
from clmin.kernel.parse.syntax import Node
from clmin.kernel.parse.tokens import Token
from clmin.kernel.reduce.change import Change, one, replace_with, spelled
from clmin.kernel.reduce.variant import Variant

_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda a, b: a << b if b < 31 else -1,
    ">>": lambda a, b: a >> b if b < 32 else -1,
}
_NEUTRAL = {"+": 0, "-": 0, "|": 0, "^": 0, "<<": 0, ">>": 0, "*": 1, "/": 1}


def _value(program: Variant, node: Node) -> int | None:
    """Of an `int` that is made of literals and is not negative, so that C and Python agree on it."""
    node = node.without_parentheses()
    if node.kind == "number_literal":
        number = read_number("".join(program.texts(node.span)))
        value = number.value if number and number.value is not None and not number.suffix else -1
    elif node.kind == "binary_expression" and len(node.children) == 2 and len(node.span) < 64:
        left, right = (_value(program, child) for child in node.children)
        symbol = program.operator(node)
        if left is None or right is None or symbol not in _OPERATIONS or (symbol in "/%" and not right):
            return None
        value = _OPERATIONS[symbol](left, right)
    else:
        return None
    return value if 0 <= value < 1 << 31 else None


def folded_constants(program: Variant) -> Iterator[Change]:
    """Arithmetic on literals, and operands that change nothing, such as `+ 0`."""
    folded_until = 0
    for node in program.nodes:
        if node.kind != "binary_expression" or node.start < folded_until or program.is_frozen(node):
            continue
        at = next(node.own_tokens(), node.start)
        if (value := _value(program, node)) is not None:
            yield replace_with(program, node.span, str(value))
            folded_until = node.stop
        elif node.children and _value(program, node.children[-1]) == _NEUTRAL.get(program.text_at(at), -1):
            yield Change([range(at, node.stop)])


def small_numbers(program: Variant) -> Iterator[Change]:
    """A long number may be a secret. The length of an array, and what an attribute says, stay."""
    for node in program.nodes:
        text = program.text_at(node.stop - 1)
        if node.kind == "number_literal" and node.role != "size" and node.parent.kind != "case_statement":
            number = read_number(text)
            small = ("2.0" if number.value is None else "2") + number.suffix if number else text
            if len(text) > len(small) + 1:
                yield replace_with(program, range(node.stop - 1, node.stop), small)


def _substituted(program: Variant, span: range, arguments: dict[int, Node]) -> Iterator[Token]:
    for index in span:
        if (argument := arguments.get(index)) is None:
            yield program.tokens[index]
        else:
            words = " ".join(program.texts(argument.span))
            yield from spelled(program, words if len(argument.span) == 1 else f"({words})", index)


def inlined_functions(program: Variant) -> Iterator[Change]:
    """A function that is called once, and that either only returns a value or never returns one."""
    for function in program.functions:
        symbol = program.declared_at.get(function.at)
        if not symbol or len(symbol.uses) != 1 or program.is_required(symbol):
            continue
        name = program.identifiers.get(symbol.uses[0])
        if not name or name.role != "function" or name.start in function.span:
            continue
        call, body = name.parent, function.body
        declared = filter(None, map(program.declared_at.get, function.head))
        parameters, given = (
            [each for each in declared if each.kind == "parameter"],
            call.children[-1].children,
        )
        writers = filter(None, (program.writer(use) for parameter in parameters for use in parameter.uses))
        is_changed = any(writer.children[0].kind == "identifier" for writer in writers)
        if len(given) != len(parameters) or is_changed or not program.directives.keys().isdisjoint(body):
            continue
        arguments = {use: argument for p, argument in zip(parameters, given, strict=True) for use in p.uses}
        words = program.texts(body)
        if words[1] == "return" and words.count(";") == 1:
            _, opened, closed = spelled(program, "_()", call.start)
            place = call.span
            inlined = [opened, *_substituted(program, body[2:-2], arguments), closed]
        elif "return" not in words and call.parent.kind == "expression_statement":
            place = call.parent.span
            inlined = list(_substituted(program, body, arguments))
        else:
            continue
        moved = [
            *(one(index) for index in body if index not in arguments),
            *{each.span for each in arguments.values()},
        ]
        yield Change([function.span, place], {place.start: inlined}, moved=moved)
