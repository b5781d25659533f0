"""Finds all in a program that its author may have chosen. It goes by tokens, so any text will do.

Every word is the author's unless it is known to be OpenCL's. Declarations are looked at only to choose
fitting names and a cheap order, so one that is not recognised costs builds and leaks nothing.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from clmin.kernel.parse.literals import read_number
from clmin.kernel.parse.options import option_macros, split_options
from clmin.kernel.parse.source import ParsedSource, parse
from clmin.kernel.parse.tokens import Token, flat_tokens, quoted_tokens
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
_WORD = re.compile(r"\w+")
_ASKING = ("pragma", "if", "ifdef", "ifndef", "elif")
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


def find_names(text: str, options: str = "") -> Names:
    source = parse(text)
    tokens = list(_open_tokens(source))
    paths = (Place("path", path.text, path.start) for path in source.includes)
    in_text = sorted([*_places(tokens), *paths], key=lambda place: place.start)
    in_options = list(_option_places(options))
    declared = _declared_roles(source, options)
    words = dict.fromkeys(place.text for place in (*in_text, *in_options) if place.kind == "name")
    roles = {word: declared.get(word, "variable") for word in words if not is_builtin(word)}
    doubtful = {*_like_the_drivers(tokens), *_assembly(tokens)} - declared.keys()
    return Names(roles, in_text, in_options, frozenset(doubtful))


def drivers_words(texts: Sequence[str], options: str) -> set[str]:
    """Returns the words that the texts do not declare, and that stand where a compiler looks for its own.

    Such a word may yet be the author's, unless the failure goes when it is replaced.
    """
    found, declared = set[str](), set(option_macros(options))
    for text in texts:
        source = parse(text)
        tokens = list(_open_tokens(source))
        asked = (each.operands for each in source.directives.values() if each.name in _ASKING)
        found.update(token.text for operands in asked for token in operands if token.kind == "word")
        found.update(_like_the_drivers(tokens), _attributes(source), *map(_WORD.findall, _assembly(tokens)))
        declared.update(_declared_roles(source, ""), (symbol.name for symbol in source.symbols))
    flags = (each for each in split_options(options) if each.startswith("-") and each[1:2] not in "DUI")
    found.update(*(_WORD.findall(flag) for flag in flags if not _PATH_OPTION.match(flag) and "/" not in flag))
    return found - declared


def _attributes(source: ParsedSource) -> Iterator[str]:
    for index in source.mentions.get("__attribute__", ()):
        if source.text_at(index + 1) == source.text_at(index + 2) == "(":
            yield from (source.text_at(item.start) for item in source.listed(index + 2))


def _open_tokens(source: ParsedSource) -> Iterator[Token]:
    """Yields all tokens, those inside directives and pragmas too, but for the preprocessor's own."""

    def opened(index: int) -> list[Token]:
        if (directive := source.directives.get(index)) is None:
            return [source.tokens[index]]
        _, text, start = source.tokens[index]
        inner = directive.operands if directive.name in DIRECTIVES else list(flat_tokens(text, start))[1:]
        if directive.path:
            return [token for token in inner if token.start > directive.path.end]
        return _without_pragma_words(inner) if directive.name == "pragma" else inner

    tokens = [token for index in range(len(source.tokens)) for token in opened(index)]
    for position, token in enumerate(tokens):
        if token.kind == "string" and position > 1 and tokens[position - 2].text == "_Pragma":
            yield from _without_pragma_words(quoted_tokens(token.text, token.start))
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
        elif kind == "string" or kind == "character" or (kind == "number" and not read_number(text)):
            yield Place(kind, text, start)


def _option_places(options: str) -> Iterator[Place]:
    end = 0
    for option in split_options(options):
        start = options.index(option, end)
        end = start + len(option)
        if flag := _MACRO_OPTION.match(option):
            yield from _places(quoted_tokens(option[flag.end() :], start + flag.end()))
        elif flag := _PATH_OPTION.match(option):
            yield Place("path", option[flag.end() :], start + flag.end())
        elif not STANDARD_OPTION.fullmatch(option):
            # A driver may know the option, and take any value for it.
            for part in re.finditer(r"[^=\s]+", option):
                yield Place("option", part[0], start + part.start())


def _declared_roles(source: ParsedSource, options: str) -> dict[str, Role]:
    roles: dict[str, Role] = dict.fromkeys([*option_macros(options), *source.macros], "macro")
    for item in source.items:
        role: Role = "kernel" if item.is_kernel else "variable" if item.parameters is None else "function"
        for name in source.texts(item.names):
            roles.setdefault(name, role)
    for keyword in ("goto", *TAG_KEYWORDS):
        for index in source.mentions.get(keyword, ()):
            roles[source.text_at(index + 1)] = "label" if keyword == "goto" else "type"
    return roles | dict.fromkeys(source.typedefs, "type")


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
