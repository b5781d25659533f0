"""Lays tokens out as a person would write them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

from clmin.kernel.parse.source import parse
from clmin.kernel.parse.tokens import Token, would_fuse
from clmin.kernel.parse.vocabulary import ATTRIBUTE, C_KEYWORDS, QUALIFIERS, TAG_KEYWORDS, is_builtin_type

_WIDTH = 96
_INDENT = "    "
_DEEPEST_INDENT = 10
_CONTROL = ("if", "for", "while", "switch")
_PREFIXES = ("+", "-", "*", "&", "!", "~", "++", "--")
_would_fuse = lru_cache(maxsize=4096)(would_fuse)


def tidy(text: str) -> str:
    """A readable layout of the same tokens. Comments are not tokens, so they go."""
    tokens = parse(text).tokens
    laid_out = lay_out(tokens, parse(text).typedefs)
    # Stray quotes, hashes and backslashes mean something else on another line.
    is_same = [token.text for token in parse(laid_out).tokens] == [token.text for token in tokens]
    return laid_out if is_same else text


def lay_out(tokens: Sequence[Token], typedefs: Collection[str]) -> str:
    return _Layout(tokens, typedefs).text()


@dataclass
class _Bracket:
    is_block: bool
    before: str
    """The token before the opening bracket."""
    open_conditionals: int = 0


class _Layout:
    def __init__(self, tokens: Sequence[Token], typedefs: Collection[str]) -> None:
        self.tokens, self.texts = tokens, [token.text for token in tokens]
        self.typedefs = typedefs
        self.lines: list[str] = []
        self.line = ""
        self.brackets = [_Bracket(True, "")]
        self.depth = 0
        self.after_operand = False
        self.glue_next = False
        self.statement_start = 0

    def text(self) -> str:
        for index, token in enumerate(self.tokens):
            if token.kind == "directive":
                self._end_line()
                self.lines.append(token.text)
                self.statement_start += self.statement_start == index
            elif token.text == "{":
                self._open_brace(index)
            elif token.text == "}" and self.brackets[-1].is_block and self.depth:
                self._close_block(index)
            else:
                self._place(index)
        self._end_line()
        return "\n".join(self.lines).rstrip("\n") + "\n" if self.lines else ""

    def _at(self, index: int) -> str:
        return self.texts[index] if 0 <= index < len(self.texts) else ""

    def _is_type(self, index: int) -> bool:
        word = self._at(index)
        is_named = word in self.typedefs or self._at(index - 1) in TAG_KEYWORDS
        return is_named or word in QUALIFIERS or is_builtin_type(word)

    def _end_line(self) -> None:
        if self.line:
            self.lines.append(self.line)
        self.line = ""

    def _end_statement(self, index: int) -> None:
        self._end_line()
        self.statement_start = index + 1
        self.after_operand = self.glue_next = False

    def _write(self, index: int, spaced: bool, outdent: int = 0) -> None:
        text, length = self.texts[index], len(self.line)
        breaks = length + len(text) >= _WIDTH and (spaced or length > 2 * _WIDTH) and text not in ("{", "#")
        if breaks or not length:
            self._end_line()
            levels = max(0, min(self.depth, _DEEPEST_INDENT) - outdent) + 2 * bool(length)
            self.line = _INDENT * levels + text
        else:
            self.line += " " + text if spaced or _would_fuse(self.texts[index - 1], text) else text

    def _open_brace(self, index: int) -> None:
        before = self._at(index - 1)
        is_data = before == "=" or "enum" in (before, self._at(index - 2)) or not self.brackets[-1].is_block
        is_data |= before == ")" and self.glue_next  # a compound literal
        self._write(index, not self.glue_next)
        self.brackets.append(_Bracket(not is_data, before))
        self.after_operand, self.glue_next = False, True
        if not is_data:
            self.depth += 1
            if self._at(index + 1) != "}":
                self._end_statement(index)

    def _close_block(self, index: int) -> None:
        before, after = self.brackets.pop().before, self._at(index + 1)
        self.depth -= 1
        if self._at(index - 1) != "{":
            self._end_line()
        self._write(index, False)
        self.after_operand = self.glue_next = False
        closes_type = before.isidentifier() and before not in ("do", "else")
        if not (closes_type or after == "else" or (before, after) == ("do", "while")):
            self._end_statement(index)
            if not self.depth:
                self.lines.append("")

    def _place(self, index: int) -> None:
        token, before, inner = self.tokens[index], self._at(index - 1), self.brackets[-1]
        text = token.text
        ends_label = text == ":" and inner.is_block and not inner.open_conditionals
        is_postfix = text in ("++", "--", "(", "[", ".", "->") and self.after_operand
        is_prefix = text in _PREFIXES and not self.after_operand
        is_tight = text in (",", ";", ")", "]", "}") or ends_label or is_postfix
        is_tight |= text == "(" and (before == "sizeof" or before in ATTRIBUTE)
        is_label = index == self.statement_start and (text == "case" or self._at(index + 1) == ":")
        self._write(index, not (is_tight or self.glue_next), outdent=is_label)

        self.glue_next = is_prefix or text in ("(", "[", ".", "->")
        if text in ("(", "["):
            self.brackets.append(_Bracket(False, before if self.after_operand or before in _CONTROL else ""))
            self.after_operand = False
        elif text in (")", "]", "}"):
            if not inner.is_block:
                self.brackets.pop()
            is_cast = text == ")" and not inner.before and (before == "*" or self._is_type(index - 1))
            self.glue_next = is_cast
            self.after_operand = not is_cast and inner.before not in _CONTROL
        elif token.kind == "word":
            self.after_operand = text not in C_KEYWORDS and not self._is_type(index)
        else:
            self.after_operand = token.kind != "symbol" or (is_postfix and text in ("++", "--"))
        if text == "?" or (text == ":" and inner.open_conditionals):
            inner.open_conditionals += 1 if text == "?" else -1
        if ends_label or (text == ";" and inner.is_block) or text in ("'", '"'):
            self._end_statement(index)
