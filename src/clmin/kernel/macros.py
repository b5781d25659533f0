"""Macro expansion, as a C preprocessor does it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from clmin.kernel.tokens import Kind, flat_tokens

_MOST_TOKENS = 5_000_000


class PreprocessorError(Exception):
    """The text is malformed or beyond this preprocessor. Only the driver can say what it means."""


class Piece(NamedTuple):
    """A token on its way through the preprocessor."""

    kind: Kind
    text: str
    spaced: bool
    hidden: frozenset[str] = frozenset()
    """The macros that produced it, and so must not expand it."""


def pieces(text: str) -> list[Piece]:
    found, end = [], 0
    for token in flat_tokens(text):
        found.append(Piece(token.kind, token.text, token.start > end))
        end = token.end
    return found


def spell(parts: Iterable[Piece]) -> str:
    return "".join(" " * part.spaced + part.text for part in parts).strip()


@dataclass(frozen=True)
class Macro:
    parameters: tuple[str, ...] | None
    is_variadic: bool
    body: Sequence[Piece]


def read_definition(operands: Sequence[Piece]) -> tuple[str, Macro]:
    """The macro that the words after `#define` describe."""
    if not operands or operands[0].kind != "word":
        raise PreprocessorError("a macro without a name")
    name, *rest = operands
    if not rest or rest[0].text != "(" or rest[0].spaced:
        return name.text, Macro(None, False, rest)
    texts = [piece.text for piece in rest]
    if ")" not in texts:
        raise PreprocessorError(f"the parameters of {name.text} do not end")
    closing = texts.index(")")
    parameters = [text for text in texts[1:closing] if text not in (",", "...")]
    is_variadic = texts[closing - 1] == "..."
    if is_variadic and texts[closing - 2] in ("(", ","):
        parameters.append("__VA_ARGS__")
    return name.text, Macro(tuple(parameters), is_variadic, rest[closing + 1 :])


class Expander:
    def __init__(self, macros: Mapping[str, Macro]) -> None:
        self._macros = macros
        self._produced = 0

    def expand(self, source: Sequence[Piece]) -> list[Piece]:
        output = []
        pending = list(reversed(source))
        while pending:
            piece = pending.pop()
            macro = None if piece.text in piece.hidden else self._macros.get(piece.text)
            is_called = bool(pending) and pending[-1].text == "("
            if macro is None or (macro.parameters is not None and not is_called):
                output.append(piece)
                continue
            arguments: dict[str, list[Piece]] = {}
            hidden = piece.hidden
            if macro.parameters is not None:
                arguments, closing = _take_arguments(macro, pending)
                hidden &= closing.hidden
            hidden |= {piece.text}
            result = self._substitute(macro, arguments)
            self._produced += len(result) + 1
            if self._produced > _MOST_TOKENS:
                raise PreprocessorError("the expansion is too large")
            for position in reversed(range(len(result))):
                kind, text, spaced, own = result[position]
                spaced = spaced if position else piece.spaced
                pending.append(Piece(kind, text, spaced, own | hidden if own else hidden))
        return output

    def _substitute(self, macro: Macro, arguments: Mapping[str, list[Piece]]) -> Sequence[Piece]:
        result: list[Piece] = []
        expanded: dict[str, list[Piece]] = {}
        texts = ["", *(piece.text for piece in macro.body), ""]
        left_is_empty = True
        for position, piece in enumerate(macro.body):
            before, text, after = texts[position : position + 3]
            if text == "##" or (text == "#" and after in arguments):
                continue
            if text not in arguments:
                parts = [piece]
            elif before == "#":
                parts = [_stringified(arguments[text])]
            elif "##" in (before, after):
                parts = arguments[text]
            else:
                if text not in expanded:
                    expanded[text] = self.expand(arguments[text])
                parts = expanded[text]
            if parts:
                parts = [parts[0]._replace(spaced=piece.spaced), *parts[1:]]
            pastes = before == "##" and not left_is_empty
            if pastes and result[-1].text == "," and macro.is_variadic and text in arguments:
                # GNU's `, ## __VA_ARGS__` drops the comma when there are no arguments.
                result[-1:] = [result[-1], *parts] if parts else []
            elif pastes and parts:
                left = result.pop()
                result += [*pieces(" " * left.spaced + left.text + parts[0].text), *parts[1:]]
            else:
                result += parts
            left_is_empty = not result or (not parts and not pastes)
        return result


def _stringified(argument: list[Piece]) -> Piece:
    escaped = spell(argument).replace("\\", "\\\\").replace('"', '\\"')
    return Piece("string", f'"{escaped}"', False)


def _take_arguments(macro: Macro, pending: list[Piece]) -> tuple[dict[str, list[Piece]], Piece]:
    """Pops a call's arguments, and returns them with the closing parenthesis."""
    parameters = macro.parameters or ()
    arguments: list[list[Piece]] = [[]]
    pending.pop()
    depth = 0
    while pending:
        piece = pending.pop()
        if piece.text == ")" and not depth:
            if macro.is_variadic and len(arguments) == len(parameters) - 1:
                arguments.append([])
            if len(arguments) != len(parameters) and (parameters or arguments != [[]]):
                raise PreprocessorError("a macro is given the wrong number of arguments")
            return dict(zip(parameters, arguments, strict=False)), piece
        depth += (piece.text == "(") - (piece.text == ")")
        if piece.text == "," and not depth and not (macro.is_variadic and len(arguments) == len(parameters)):
            arguments.append([])
        else:
            arguments[-1].append(piece)
    raise PreprocessorError("a macro's arguments do not end")
