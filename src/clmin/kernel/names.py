"""Finds the names and strings that a program's author chose. It goes by tokens, so any text will do."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from clmin.kernel.options import split_options
from clmin.kernel.outline import outline, typedef_names
from clmin.kernel.tokens import Token, flat_tokens, match_brackets, read_directive, tokenise
from clmin.kernel.vocabulary import (
    COMPONENT,
    PRAGMA_WORDS,
    TAG_KEYWORDS,
    has_driver_prefix,
    is_builtin,
    is_builtin_type,
)

Role = Literal["kernel", "function", "type", "macro", "label", "variable"]
_DIRECTIVE_NAME = re.compile(r"if|ifn?def|elif|else|endif|define|undef|include|pragma|line|error|warning")
_MACRO_OPTION = re.compile(r"-[DU]\s*")


@dataclass(frozen=True)
class Names:
    roles: dict[str, Role]
    """The author's identifiers, in order of appearance."""
    in_text: list[Token]
    in_options: list[Token]
    """The words and strings that may be rewritten, with their places."""
    words: frozenset[str]
    """Every word, whoever chose it."""


def find_names(text: str, options: str = "") -> Names:
    tokens = tokenise(text)
    in_text = list(_open_tokens(tokens))
    in_options = list(_option_tokens(options))
    declared = _declared_roles(tokens)
    for option in split_options(options):
        if macro := re.match(r"-D\s*\"?(\w+)", option):
            declared.setdefault(macro[1], "macro")
    roles: dict[str, Role] = {}
    components = set()
    for sequence in (in_text, in_options):
        for position, (kind, word, _) in enumerate(sequence):
            if kind != "word" or is_builtin(word):
                continue
            before = sequence[position - 1].text if position else ""
            if before in (".", "->") and COMPONENT.fullmatch(word):
                components.add(word)  # without types, a field of this name cannot be told from a component
            if word in declared or not has_driver_prefix(word) or _is_declared(sequence, position, declared):
                roles.setdefault(word, declared.get(word, "label" if before == "goto" else "variable"))
    return Names(
        {word: role for word, role in roles.items() if word not in components},
        [token for token in in_text if token.kind in ("word", "string")],
        [token for token in in_options if token.kind == "word"],
        frozenset(token.text for token in (*flat_tokens(text), *in_options) if token.kind == "word"),
    )


def _open_tokens(tokens: Sequence[Token]) -> Iterator[Token]:
    """All tokens, those inside directives too, but for the preprocessor's own words."""
    for token in tokens:
        if token.kind != "directive":
            yield token
            continue
        name = read_directive(token).name
        for inner in list(flat_tokens(token.text))[2 if _DIRECTIVE_NAME.fullmatch(name) else 1 :]:
            if name != "pragma" or inner.text not in PRAGMA_WORDS:
                yield inner._replace(start=token.start + inner.start)


def _option_tokens(options: str) -> Iterator[Token]:
    position = 0
    for option in split_options(options):
        position = options.index(option, position)
        if flag := _MACRO_OPTION.match(option):
            # Quotes may be the option's or a string's. Either way the words between them are the author's.
            unquoted = re.sub(
                r"""\\.|["']|/(?=[/*])""", lambda quote: " " * len(quote[0]), option[flag.end() :]
            )
            for token in flat_tokens(unquoted):
                yield token._replace(start=position + flag.end() + token.start)
        position += len(option)


def _declared_roles(tokens: Sequence[Token]) -> dict[str, Role]:
    partners = match_brackets(tokens)
    roles: dict[str, Role] = dict.fromkeys(typedef_names(tokens, partners), "type")
    for position, token in enumerate(tokens):
        before = tokens[position - 1].text if position else ""
        if token.kind == "directive":
            name, operands = read_directive(token)
            if name == "define" and operands:
                roles.setdefault(operands[0].text, "macro")
        elif before in TAG_KEYWORDS or before == "goto":
            roles.setdefault(token.text, "label" if before == "goto" else "type")
    for item in outline(tokens, partners):
        role: Role = "kernel" if item.is_kernel else "variable" if item.parameters is None else "function"
        for index in item.names:
            roles.setdefault(tokens[index].text, role)
    return roles


def _is_declared(tokens: Sequence[Token], position: int, roles: dict[str, Role]) -> bool:
    """Whether the word follows a type, which makes it the author's even if it looks like the driver's."""
    position -= 1
    while position >= 0 and tokens[position].text in ("*", "const", "restrict"):
        position -= 1
    before = tokens[position].text if position >= 0 else ""
    return is_builtin_type(before) or roles.get(before) == "type"
