"""The tokens of OpenCL C. Any text can be tokenised, in linear time."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, cast

Kind = Literal["word", "number", "string", "character", "symbol", "directive"]


class Token(NamedTuple):
    kind: Kind
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Directive(NamedTuple):
    """A preprocessor line taken apart. Positions are relative to its `#`."""

    name: str
    operands: list[Token]


_SPLICE = re.compile(r"\\\r?\n")
# A word is letters, digits, _, $ and all beyond ASCII, plain or as \u00e9.
# It is said by what it is not, which compiles far sooner.
# An escaped quote opens nothing; else each one in an unterminated literal would scan the line again.
_LEXEME = re.compile(
    r"""
      (?P<newline>\n)
    | (?P<space>[ \t\r\f\v\ufeff]+|\\\r?\n)
    | (?P<comment>//(?:\\\r?\n|[^\n])*+|/\*.*?(?:\*/|\Z))
    | (?P<string>(?<!\\)"(?:\\\r\n|\\.|[^"\\\n])*+")
    | (?P<character>(?<!\\)'(?:\\.|[^'\\\n])*+')
    | (?P<number>\.?[0-9](?:[eEpP][+-]|[\w.])*+)
    | (?P<word>(?:[^\0-#%-/:-@\[-^`{-\x7f]++|\\[uU](?=[0-9a-fA-F]{4}))++)
    | (?P<symbol>\.\.\.|<<=|>>=|->|\+\+|--|<<|>>|&&|\|\||\#\#|[-+*/%&|^<>=!]=|.)
    """,
    re.VERBOSE | re.DOTALL,
)
_BLANK = ("newline", "space", "comment")
CLOSER = {"(": ")", "[": "]", "{": "}"}


def flat_tokens(text: str) -> Iterator[Token]:
    """Every token, those of directives among them. Comments are not tokens."""
    for match in _LEXEME.finditer(text):
        if match.lastgroup not in _BLANK:
            yield Token(cast(Kind, match.lastgroup), match.group(), match.start())


def count_tokens(text: str) -> int:
    return sum(match.lastgroup not in _BLANK for match in _LEXEME.finditer(text))


def tokenise(text: str) -> list[Token]:
    """The tokens, with each preprocessor line as a single one."""
    tokens: list[Token] = []
    starts_line = True
    directive_start: int | None = None
    directive_end = 0
    for match in _LEXEME.finditer(text + "\n\n"):
        kind = match.lastgroup
        if kind == "newline":
            starts_line = True
            if directive_start is not None:
                tokens.append(Token("directive", text[directive_start:directive_end], directive_start))
                directive_start = None
        elif kind not in _BLANK:
            if starts_line and match.group() == "#":
                directive_start = match.start()
            if directive_start is None:
                tokens.append(Token(cast(Kind, kind), match.group(), match.start()))
            starts_line = False
            directive_end = match.end()
    if directive_start is not None:  # an unterminated comment swallowed the line's end
        tokens.append(Token("directive", text[directive_start:directive_end], directive_start))
    return tokens


def read_directive(token: Token) -> Directive:
    parts = list(flat_tokens(token.text))[1:]
    return Directive(parts[0].text, parts[1:]) if parts else Directive("", [])


def defined_macros(tokens: Iterable[Token]) -> set[str]:
    directives = (read_directive(token) for token in tokens if token.kind == "directive")
    return {operands[0].text for name, operands in directives if name == "define" and operands}


def strip_comments(text: str) -> str:
    """The text without comments and line splices."""
    spliced = _SPLICE.sub("", text)
    return _LEXEME.sub(lambda match: " " if match.lastgroup == "comment" else match.group(), spliced)


def comments(text: str) -> list[str]:
    return [match.group() for match in _LEXEME.finditer(text) if match.lastgroup == "comment"]


def would_fuse(left: str, right: str) -> bool:
    """Whether two tokens need a space between them to stay two."""
    match = _LEXEME.match(left + right)
    return (match is not None and match.end() != len(left)) or left + right in ("..", "<:", "<%", "%>", ":>")


def match_brackets(tokens: Sequence[Token]) -> dict[int, int]:
    """The index of each bracket's partner, both ways. Unbalanced brackets have none."""
    partners: dict[int, int] = {}
    opened: list[int] = []
    for index, token in enumerate(tokens):
        if token.text in CLOSER:
            opened.append(index)
        elif opened and token.text == CLOSER[tokens[opened[-1]].text]:
            partners[index] = opened.pop()
            partners[partners[index]] = index
    return partners


def split_at_commas(tokens: Sequence[Token], partners: dict[int, int], start: int, stop: int) -> list[range]:
    """The items of the list in tokens[start:stop]. An empty list has none."""
    items = []
    first = index = start
    while index < stop:
        if tokens[index].text == ",":
            items.append(range(first, index))
            first = index + 1
        index = max(index, partners.get(index, index)) + 1
    return [*items, range(first, stop)] if start < stop else []
