"""Finds all in a program that its author may have chosen. It goes by tokens, so any text will do.

Every word is the author's unless it is known to be OpenCL's. Declarations are looked at only to choose
fitting names and a cheap order, so one that is not recognised costs builds and leaks nothing.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from clmin.kernel.parse.options import split_options
from clmin.kernel.parse.outline import outline, typedef_names
from clmin.kernel.parse.tokens import Token, flat_tokens, match_brackets, read_directive, tokenise
from clmin.kernel.parse.vocabulary import (
    COMPONENT,
    DIRECTIVES,
    PRAGMA_WORDS,
    STANDARD_OPTION,
    TAG_KEYWORDS,
    has_driver_prefix,
    is_builtin,
    is_builtin_type,
)

Role = Literal["kernel", "function", "type", "macro", "label", "variable"]
# A selector follows `.` and is spelled like a vector's component. A number is one with a word in it.
Kind = Literal["name", "selector", "string", "character", "number", "path", "option"]

_MACRO_OPTION = re.compile(r"-[DU]\s*")
_PATH_OPTION = re.compile(r"-(?:I|include|isystem|iquote|s(?=\s))\s*")
_NUMBER = re.compile(
    r"(0[xX][\da-fA-F.]++([pP][+-]?\d+)?|0[bB][01]+|[\d.]++([eE][+-]?\d+)?)[uUlLfFhH]{0,3}", re.ASCII
)
_ENCODINGS = ("L", "u", "U", "u8")
_ASM = ("asm", "__asm", "__asm__")


class Place(NamedTuple):
    kind: Kind
    text: str
    start: int


@dataclass(frozen=True)
class Names:
    roles: dict[str, Role]
    """The author's identifiers, in order of appearance."""
    in_text: list[Place]
    in_options: list[Place]
    doubtful: frozenset[str]
    """The names and strings that may well be the driver's."""
    fields: frozenset[str]
    """The words within the braces of a struct or union."""


def find_names(text: str, options: str = "") -> Names:
    tokens = tokenise(text)
    open_tokens = list(_open_tokens(tokens))
    in_text = sorted([*_places(open_tokens), *_included_paths(tokens)], key=lambda place: place.start)
    in_options = list(_option_places(options))
    declared = _declared_roles(tokens)
    for option in split_options(options):
        if macro := re.match(r"-D\s*\"?(\w+)", option):
            declared.setdefault(macro[1], "macro")
    words = dict.fromkeys(place.text for place in (*in_text, *in_options) if place.kind == "name")
    roles = {word: declared.get(word, "variable") for word in words if not is_builtin(word)}
    doubtful = {*_like_the_drivers(open_tokens), *_assembly(open_tokens)} - declared.keys()
    return Names(roles, in_text, in_options, frozenset(doubtful), frozenset(_record_words(tokens)))


def _moved(tokens: Iterator[Token], offset: int) -> list[Token]:
    return [token._replace(start=offset + token.start) for token in tokens]


def _unquoted_tokens(text: str, offset: int) -> list[Token]:
    """Returns the tokens of code that is itself quoted, with what its own strings hold among them."""
    plain = re.sub(r"""\\.|["']|/(?=[/*])""", lambda quote: " " * len(quote[0]), text)
    return _moved(flat_tokens(plain), offset)


def _included_path(directive: Token) -> Place | None:
    found = re.match(r"""#\s*include(?:_next)?\s*(?:"([^"]*)"|<([^>]*)>)""", directive.text)
    if not found:
        return None
    group = 1 if found[1] is not None else 2
    return Place("path", found[group], directive.start + found.start(group))


def _included_paths(tokens: Sequence[Token]) -> Iterator[Place]:
    return filter(None, (_included_path(token) for token in tokens if token.kind == "directive"))


def _open_tokens(tokens: Sequence[Token]) -> Iterator[Token]:
    """Yields all tokens, those inside directives and pragmas too, but for the preprocessor's own."""
    for position, token in enumerate(tokens):
        if token.kind == "directive":
            name = read_directive(token).name
            inner = _moved(flat_tokens(token.text), token.start)[2 if name in DIRECTIVES else 1 :]
            if path := _included_path(token):
                inner = [each for each in inner if each.start > path.start + len(path.text)]
            yield from _open_tokens(_without_pragma_words(inner) if name == "pragma" else inner)
        elif token.kind == "string" and position > 1 and tokens[position - 2].text == "_Pragma":
            yield from _without_pragma_words(_unquoted_tokens(token.text, token.start))
        else:
            yield token


def _without_pragma_words(tokens: Sequence[Token]) -> list[Token]:
    return [token for token in tokens if token.text not in PRAGMA_WORDS]


def _with_neighbours(tokens: Sequence[Token]) -> Iterator[tuple[Token, Token, Token]]:
    edge = Token("symbol", "", -1)
    return zip([edge, *tokens], tokens, [*tokens[1:], edge], strict=False)


def _is_encoding(prefix: Token, literal: Token) -> bool:
    return (
        prefix.text in _ENCODINGS and prefix.end == literal.start and literal.kind in ("string", "character")
    )


def _places(tokens: Sequence[Token]) -> Iterator[Place]:
    for before, token, after in _with_neighbours(tokens):
        kind, text, start = token
        if kind == "word" and not _is_encoding(token, after):
            is_selector = before.text in (".", "->") and COMPONENT.fullmatch(text)
            yield Place("selector" if is_selector else "name", text, start)
        elif kind == "character" and _is_encoding(before, token):
            yield Place(kind, before.text + text, before.start)
        elif kind == "string" or kind == "character" or (kind == "number" and not _NUMBER.fullmatch(text)):
            yield Place(kind, text, start)


def _option_places(options: str) -> Iterator[Place]:
    end = 0
    for option in split_options(options):
        start = options.index(option, end)
        end = start + len(option)
        if flag := _MACRO_OPTION.match(option):
            yield from _places(_unquoted_tokens(option[flag.end() :], start + flag.end()))
        elif flag := _PATH_OPTION.match(option):
            yield Place("path", option[flag.end() :], start + flag.end())
        elif not STANDARD_OPTION.fullmatch(option):
            # A driver may know the option, and take any value for it.
            for part in re.finditer(r"[^=\s]+", option):
                yield Place("option", part[0], start + part.start())


def _declared_roles(tokens: Sequence[Token]) -> dict[str, Role]:
    partners = match_brackets(tokens)
    roles: dict[str, Role] = dict.fromkeys(typedef_names(tokens, partners), "type")
    for before, token, _ in _with_neighbours(tokens):
        if token.kind == "directive":
            name, operands = read_directive(token)
            if name == "define" and operands:
                roles.setdefault(operands[0].text, "macro")
        elif before.text in TAG_KEYWORDS or before.text == "goto":
            roles.setdefault(token.text, "label" if before.text == "goto" else "type")
    for item in outline(tokens, partners):
        role: Role = "kernel" if item.is_kernel else "variable" if item.parameters is None else "function"
        for index in item.names:
            roles.setdefault(tokens[index].text, role)
    return roles


def _like_the_drivers(tokens: Sequence[Token]) -> set[str]:
    """Returns the words that are called or have a vendor's prefix, and are nowhere plainly a variable."""
    alike, variables = set(), set()
    for before, token, after in _with_neighbours(tokens):
        if token.kind == "word" and (after.text == "(" or has_driver_prefix(token.text)):
            alike.add(token.text)
            if after.text in ("=", "[", ".", "->") or is_builtin_type(before.text):
                variables.add(token.text)
    return alike - variables


def _assembly(tokens: Sequence[Token]) -> Iterator[str]:
    is_inside = False
    for token in tokens:
        is_inside = token.text in _ASM or (is_inside and token.text != ";")
        if is_inside and token.kind == "string":
            yield token.text


def _record_words(tokens: Sequence[Token]) -> Iterator[str]:
    depth, is_announced = 0, False
    for token in tokens:
        if token.text == "{" and (depth or is_announced):
            depth += 1
        elif token.text == "}" and depth:
            depth -= 1
        elif depth and token.kind == "word":
            yield token.text
        is_announced = token.text in ("struct", "union") or (is_announced and token.text not in ";{=,*")
