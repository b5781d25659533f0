"""Frees a program from C's rule that memory is accessed through one type, which a compiler may rely on."""

import re
from itertools import groupby

from clmin.kernel.parse.tokens import flat_tokens

# Vectors and chars may alias anything already.
_SCALAR = re.compile(r"u?(?:char|short|int|long)|(?:un)?signed|float|double")
_CHANGES_TYPE = re.compile(r"\*[\s\w]*\)\s*[\w(&]|\b(?:(?:void|typedef)[\s\w]*\*|union\b)")


def may_change_pointer_type(text: str) -> bool:
    return bool(_CHANGES_TYPE.search(" ".join(token.text for token in flat_tokens(text))))


def aliasing_freely(text: str) -> str:
    """Returns the program with a `may_alias` twin in place of each scalar type."""
    twins: dict[str, str] = {}
    pieces, done = [], 0
    for is_type, run in groupby(flat_tokens(text), lambda token: bool(_SCALAR.fullmatch(token.text))):
        if is_type and (words := list(run)):
            twin = twins.setdefault(" ".join(word.text for word in words), f"clmin_alias{len(twins)}")
            pieces += [text[done : words[0].start], twin]
            done = words[-1].end
    typedefs = (f"typedef {name} __attribute__((may_alias)) {twin};\n" for name, twin in twins.items())
    return "".join([*typedefs, *pieces, text[done:]])
