"""What of a source its kernels reach."""

import re
from collections.abc import Collection

from clmin.kernel.parse.outline import outline
from clmin.kernel.parse.tokens import match_brackets, strip_comments, tokenise


def only_kernels(text: str, kept: Collection[str]) -> str:
    """Returns the source without its other kernels, and without the functions that only those call."""
    tokens = tokenise(text := strip_comments(text))
    functions: dict[str, list[range]] = {}
    for item in outline(tokens, match_brackets(tokens)):
        if item.parameters is not None:
            functions.setdefault(tokens[item.names[0]].text, []).append(item.span)
    inside = {index for spans in functions.values() for span in spans for index in span}
    outside = (token.text for i, token in enumerate(tokens) if i not in inside or token.kind == "directive")
    pending = [*kept, *re.findall(r"\w+", " ".join(outside))]
    while pending:
        pending += (tokens[index].text for span in functions.pop(pending.pop(), ()) for index in span)
    gone = (tokens[index] for spans in functions.values() for span in spans for index in span)
    parts, position = [], 0
    for token in sorted(
        (token for token in gone if token.kind != "directive"), key=lambda token: token.start
    ):
        parts.append(text[position : token.start])
        position = token.end
    return "".join([*parts, text[position:]])
