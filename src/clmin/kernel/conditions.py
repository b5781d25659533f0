"""Evaluates the expression of an #if, once its macros are expanded and its names replaced."""

import operator
from collections.abc import Callable, Sequence

from clmin.kernel.macros import PreprocessorError


def _divide(left: int, right: int) -> int:
    # A zero divisor is legal in the operand that `&&` or `||` skips.
    quotient = abs(left) // abs(right) if right else 0
    return quotient if (left < 0) == (right < 0) else -quotient


_LOOSEST_FIRST: list[dict[str, Callable[[int, int], int]]] = [
    {"||": lambda left, right: bool(left or right)},
    {"&&": lambda left, right: bool(left and right)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda left, right: left << (right & 63), ">>": lambda left, right: left >> (right & 63)},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda left, right: left - right * _divide(left, right)},
]
_BINARY = {
    symbol: (precedence, function)
    for precedence, level in enumerate(_LOOSEST_FIRST)
    for symbol, function in level.items()
}
_UNARY: dict[str, Callable[[int], int]] = {
    "+": operator.pos,
    "-": operator.neg,
    "~": operator.invert,
    "!": operator.not_,
}


def evaluate(tokens: Sequence[str]) -> int:
    pending = ["", *reversed(tokens)]
    value = _conditional(pending)
    _expect(pending, "")
    return value


def _expect(pending: list[str], text: str) -> None:
    if pending.pop() != text:
        raise PreprocessorError("a malformed condition")


def _conditional(pending: list[str]) -> int:
    value = _binary(pending, 0)
    if pending[-1] != "?":
        return value
    pending.pop()
    if_true = _conditional(pending)
    _expect(pending, ":")
    if_false = _conditional(pending)
    return if_true if value else if_false


def _binary(pending: list[str], loosest: int) -> int:
    value = _operand(pending)
    while pending[-1] in _BINARY and _BINARY[pending[-1]][0] >= loosest:
        precedence, function = _BINARY[pending.pop()]
        value = int(function(value, _binary(pending, precedence + 1)))
    return value


def _operand(pending: list[str]) -> int:
    text = pending.pop()
    if text in _UNARY:
        return int(_UNARY[text](_operand(pending)))
    if text == "(":
        value = _conditional(pending)
        _expect(pending, ")")
        return value
    if len(text) == 3 and text[0] == "'":
        return ord(text[1])
    digits = text.rstrip("uUlL")
    try:
        return int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)
    except ValueError:
        raise PreprocessorError(f"{text!r} in a condition") from None
