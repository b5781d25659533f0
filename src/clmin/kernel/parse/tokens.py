"""The tokens of OpenCL C. Any text can be tokenised, in linear time."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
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
    """A preprocessor line taken apart."""

    name: str
    operands: list[Token]
    path: Token | None = None  # of an include, where it is written out

    @property
    def macro(self) -> str:
        """The name that it defines, if any."""
        return self.operands[0].text if self.name == "define" and self.operands else ""

    @property
    def takes_arguments(self) -> bool:
        return bool(self.macro) and self.operands[1:2] == [Token("symbol", "(", self.operands[0].end)]


_SPLICE = re.compile(r"\\\r?\n")
# A word is letters, digits, _, $ and all beyond ASCII, plain or as \u00e9.
# It is said by what it is not, which compiles far sooner.
# An escaped quote opens nothing; else each one in an unterminated literal would scan the line again.
_SPACE, _COMMENT = r"[ \t\r\f\v\ufeff]+|\\\r?\n", r"//(?:\\\r?\n|[^\n])*+|/\*.*?(?:\*/|\Z)"
_KINDS = r"""
      (?P<string>(?<!\\)"(?:\\\r\n|\\.|[^"\\\n])*+")
    | (?P<character>(?<!\\)'(?:\\.|[^'\\\n])*+')
    | (?P<number>\.?[0-9](?:[eEpP][+-]|[\w.])*+)
    | (?P<word>(?:[^\0-#%-/:-@\[-^`{-\x7f]++|\\[uU](?=[0-9a-fA-F]{4}))++)
    | (?P<symbol>\.\.\.|<<=|>>=|->|\+\+|--|<<|>>|&&|\|\||\#\#|[-+*/%&|^<>=!]=|.)
"""
_LEXEME = re.compile(rf"\n|{_SPACE}|(?P<comment>{_COMMENT})|{_KINDS}", re.VERBOSE | re.DOTALL)
# Blanks are half of all lexemes, so each match takes those before it. The last one is of blanks alone.
_TOKEN = re.compile(rf"(?:\n|{_SPACE}|{_COMMENT})*+(?:{_KINDS}|\Z)", re.VERBOSE | re.DOTALL)
_TOKEN_OR_LINE = re.compile(
    rf"(?:{_SPACE}|{_COMMENT})*+(?:(?P<newline>\n)|{_KINDS}|\Z)", re.VERBOSE | re.DOTALL
)
_HEADER_NAME = re.compile(r"""#\s*include(?:_next)?\s*(?:"([^"]*)"|<([^>]*)>)""")
_QUOTING = re.compile(r"""\\.|["']|/(?=[/*])""")
_new_token = cast(Callable[[tuple[str, str, int]], Token], partial(tuple.__new__, Token))  # twice as quick
CLOSER = {"(": ")", "[": "]", "{": "}"}


def flat_tokens(text: str, offset: int = 0) -> Iterator[Token]:
    """Every token, those of directives among them. Comments are not tokens."""
    found = _TOKEN.finditer(text)
    return (_new_token((kind, m[kind], offset + m.start(kind))) for m in found if (kind := m.lastgroup))


def quoted_tokens(text: str, offset: int = 0) -> list[Token]:
    """The tokens of code that is itself quoted, with what its own strings and comments hold among them."""
    return list(flat_tokens(_QUOTING.sub(lambda quote: " " * len(quote[0]), text), offset))


def count_tokens(text: str) -> int:
    return sum(1 for match in _TOKEN.finditer(text) if match.lastgroup)


def tokenise(text: str) -> list[Token]:
    """The tokens, with each preprocessor line as a single one."""
    tokens: list[Token] = []
    starts_line = True
    directive_start: int | None = None
    directive_end = 0
    for match in _TOKEN_OR_LINE.finditer(text + "\n\n"):
        kind = match.lastgroup
        if kind == "newline":
            starts_line = True
            if directive_start is not None:
                tokens.append(Token("directive", text[directive_start:directive_end], directive_start))
                directive_start = None
        elif kind:
            if starts_line and match[kind] == "#":
                directive_start = match.start(kind)
            if directive_start is None:
                tokens.append(_new_token((kind, match[kind], match.start(kind))))
            else:
                directive_end = match.end()
            starts_line = False
    if directive_start is not None:  # an unterminated comment swallowed the line's end
        tokens.append(Token("directive", text[directive_start:directive_end], directive_start))
    return tokens


def read_directive(token: Token) -> Directive:
    _, *parts = flat_tokens(token.text, token.start)
    found = _HEADER_NAME.match(token.text)
    path = (
        Token("string", found[at], token.start + found.start(at))
        if found and (at := found.lastindex)
        else None
    )
    return Directive(parts[0].text if parts else "", parts[1:], path)


def rewritten(text: str, replacements: Iterable[tuple[tuple[str, str, int], str]]) -> str:
    """The text with something else for each of those tokens, which are in its order."""
    parts, position = list[str](), 0
    for (_, old, start), new in replacements:
        parts += (text[position:start], new)
        position = start + len(old)
    return "".join([*parts, text[position:]])


def strip_comments(text: str) -> str:
    """The text without comments and line splices."""
    spliced = _SPLICE.sub("", text)
    return _LEXEME.sub(lambda match: " " if match.lastgroup == "comment" else match.group(), spliced)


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
