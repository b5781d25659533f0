"""Syntax trees over token indices, from tree-sitter's C grammar.

The grammar knows neither OpenCL's qualifiers nor which words are types, so it is shown a stand-in: no
qualifiers, attributes or directives, `int` for every type name, and one width for every token, which makes a
byte offset a token index. Nothing here recurses, because deep trees are what crashes compilers.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import tree_sitter
import tree_sitter_c

from clmin.kernel.parse.outline import Item
from clmin.kernel.parse.tokens import Token
from clmin.kernel.parse.vocabulary import ATTRIBUTE, C_KEYWORDS, QUALIFIERS, TAG_KEYWORDS, is_builtin_type

_WIDTH = 9
_STAND_INS = {"number": "0", "character": "0", "string": '""'}
LOOPS = ("for_statement", "while_statement", "do_statement")
DECLARATIONS = ("declaration", "type_definition")


class Node:
    __slots__ = ("children", "has_error", "kind", "parent", "role", "start", "stop")

    def __init__(self, kind: str, role: str | None, start: int, stop: int, parent: Node | None) -> None:
        self.kind = kind
        self.role = role
        self.start = start
        self.stop = stop
        self.parent = parent or self
        """A root is its own parent."""
        self.children: list[Node] = []
        self.has_error = False

    @property
    def span(self) -> range:
        return range(self.start, self.stop)

    @property
    def is_statement(self) -> bool:
        return self.kind.endswith("_statement")

    @property
    def is_expression(self) -> bool:
        return self.kind.endswith(("_expression", "_literal")) or self.kind == "identifier"

    @property
    def block(self) -> Node | None:
        """The statements of GNU C's `({ ... })`, whose value is that of the last."""
        is_wrapping = self.kind == "parenthesized_expression" and self.children
        return self.children[0] if is_wrapping and self.children[0].kind == "compound_statement" else None

    def child(self, role: str) -> Node | None:
        return next((child for child in self.children if child.role == role), None)

    def ancestors(self) -> Iterator[Node]:
        node = self
        while node.parent is not node:
            node = node.parent
            yield node

    def walk(self) -> Iterator[Node]:
        """This node and all below it, parents first, in the order of the text."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children))

    def own_tokens(self) -> Iterator[int]:
        """The keywords, operators and brackets between the children."""
        position = self.start
        for child in self.children:
            yield from range(position, child.start)
            position = child.stop
        yield from range(position, self.stop)

    def without_parentheses(self) -> Node:
        node = self
        while node.kind == "parenthesized_expression" and len(node.children) == 1 and not node.block:
            node = node.children[0]
        return node


def syntax_trees(
    tokens: Sequence[Token], partners: dict[int, int], items: Sequence[Item], typedefs: Iterable[str]
) -> list[Node]:
    stand_ins = _stand_ins(tokens, partners, typedefs)
    return [_parse_span(tokens, stand_ins, item.span) for item in items]


@cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_c.language())


def _stand_ins(tokens: Sequence[Token], partners: dict[int, int], typedefs: Iterable[str]) -> list[str]:
    types = {*typedefs, *filter(is_builtin_type, {token.text for token in tokens})}
    stand_ins = []
    masked_until = -1
    before = ""
    for index, (kind, text, _) in enumerate(tokens):
        if text in ATTRIBUTE or text == "_Pragma":
            masked_until = max(masked_until, index, partners.get(index + 1, index))
        if index <= masked_until or kind == "directive" or text in QUALIFIERS:
            stand_ins.append("")
            continue
        if kind == "word" and text not in C_KEYWORDS:
            is_type = text in types and before not in TAG_KEYWORDS and before not in (".", "->")
            stand_ins.append("int" if is_type else "x")
        else:
            stand_ins.append(_STAND_INS.get(kind, text))
        before = text
    return stand_ins


def _parse_span(tokens: Sequence[Token], stand_ins: list[str], span: range) -> Node:
    source = "".join(stand_ins[index].ljust(_WIDTH) for index in span).encode()
    tree = tree_sitter.Parser(_language()).parse(source)
    root = Node("root", None, span.start, span.stop, None)
    root.has_error = tree.root_node.has_error
    cursor = tree.walk()
    parents = [root]
    if not cursor.goto_first_child():
        return root
    while parents:
        found = cursor.node
        if found is not None and found.is_named and found.end_byte > found.start_byte:
            start, stop = found.start_byte // _WIDTH, (found.end_byte - 1) // _WIDTH + 1
            node = Node(found.type, cursor.field_name, span.start + start, span.start + stop, parents[-1])
            node.has_error = found.has_error
            _take_in_masked_tokens(node, tokens, stand_ins, span)
            parents[-1].children.append(node)
            if cursor.goto_first_child():
                parents.append(node)
                continue
        while parents and not cursor.goto_next_sibling():
            cursor.goto_parent()
            parents.pop()
    return root


def _take_in_masked_tokens(node: Node, tokens: Sequence[Token], stand_ins: list[str], span: range) -> None:
    """Qualifiers, attributes and loop pragmas must come and go with what they apply to."""

    def is_masked(index: int) -> bool:
        if index not in span or stand_ins[index]:
            return False
        return tokens[index].kind != "directive" or (node.kind in LOOPS and "unroll" in tokens[index].text)

    if node.kind in LOOPS or node.kind.endswith(("declaration", "definition", "descriptor")):
        while is_masked(node.start - 1):
            node.start -= 1
    if node.role == "declarator" or node.kind == "parameter_declaration":
        while is_masked(node.stop):
            node.stop += 1
