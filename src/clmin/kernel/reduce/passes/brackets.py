"""Reduces what the grammar cannot parse, by brackets, separators and at last single tokens."""

from collections.abc import Iterator

from clmin.kernel.parse.tokens import CLOSER
from clmin.kernel.reduce.change import Change, one
from clmin.kernel.reduce.variant import Variant


def _misparsed(program: Variant) -> Iterator[range]:
    """The smallest statements that hold an error. Of the host's kernels, only the body is open to change."""
    for item, tree in zip(program.items, program.trees, strict=True):
        if not tree.has_error:
            continue
        allowed = item.span
        if item.parameters is not None and program.text_at(item.names[0]) in program.kernels:
            allowed = range(item.body + 1, item.span.stop - 1) if item.body else range(0)
        statements = [node for node in tree.walk() if node.has_error and node.is_statement]
        outer = {node.parent for node in statements}
        for node in [node for node in statements if node not in outer] or [tree]:
            yield range(max(node.start, allowed.start), min(node.stop, allowed.stop))


def bracketed_pieces(program: Variant) -> Iterator[Change]:
    """At any depth of brackets, the pieces that end in a semicolon, a comma or a block."""
    spans = list(_misparsed(program))
    while spans:
        span = spans.pop()
        start = span.start
        for index in program.outer(span):
            stop = max(index, program.partners.get(index, index)) + 1
            if stop > index + 2:
                spans.append(range(index + 1, stop - 1))
            if program.text_at(index) in (";", ",", "{") or stop >= span.stop:
                yield Change([range(start, stop)])
                start = stop


def loose_tokens(program: Variant) -> Iterator[Change]:
    """Single tokens, and pairs of brackets without their contents."""
    for index in (index for span in _misparsed(program) for index in span):
        if index not in program.partners:
            yield Change([one(index)])
        elif program.text_at(index) in CLOSER:
            yield Change([one(index), one(program.partners[index])])
