"""A source with all that can be told about it without a preprocessor."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from clmin.kernel.parse import outline
from clmin.kernel.parse.symbols import Symbol, find_symbols
from clmin.kernel.parse.syntax import Node, syntax_trees
from clmin.kernel.parse.tokens import Directive, Token, match_brackets, read_directive, tokenise


class Function(NamedTuple):
    """A definition. The numbers are token indices."""

    name: str
    at: int  # its name, which the parameters follow
    span: range
    body: range  # with its braces
    is_kernel: bool

    @property
    def head(self) -> range:
        return range(self.span.start, self.body.start)


class ParsedSource:
    """Everything is addressed by token index, and worked out when it is first needed.

    All down to `words` comes from tokens and brackets. The rest needs syntax trees, which cost far more.
    """

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = tokens
        self.partners = match_brackets(tokens)

    def text_at(self, index: int) -> str:
        return self.tokens[index].text if 0 <= index < len(self.tokens) else ""

    def texts(self, span: Iterable[int]) -> list[str]:
        return [self.tokens[index].text for index in span]

    def outer(self, span: range) -> Iterator[int]:
        return outline.outer_tokens(self.tokens, self.partners, span)

    def listed(self, opening: int) -> list[range]:
        """Returns the items of the list that a bracket opens."""
        return outline.listed(self.tokens, self.partners, opening)

    @cached_property
    def items(self) -> list[outline.Item]:
        return outline.top_level(self.tokens, self.partners)

    @cached_property
    def functions(self) -> list[Function]:
        return [
            Function(self.text_at(at), at, item.span, range(item.body, item.span.stop), item.is_kernel)
            for item in self.items
            if item.body is not None
            for at in item.names
        ]

    @cached_property
    def definitions(self) -> dict[str, list[Function]]:
        """A name has several where it is overloaded, or an #if chooses."""
        found = defaultdict(list)
        for function in self.functions:
            found[function.name].append(function)
        return dict(found)

    @cached_property
    def typedefs(self) -> dict[str, list[list[str]]]:
        """By name, the outer words of each declaration that makes it."""
        return outline.typedefs(self.tokens, self.partners)

    @cached_property
    def directives(self) -> dict[int, Directive]:
        return {i: read_directive(token) for i, token in enumerate(self.tokens) if token.kind == "directive"}

    @cached_property
    def macros(self) -> dict[str, set[str]]:
        """The words and symbols that each may expand to."""
        found = defaultdict[str, set[str]](set)
        for directive in self.directives.values():
            if directive.macro:
                found[directive.macro].update(token.text for token in directive.operands[1:])
        return dict(found)

    @cached_property
    def includes(self) -> list[Token]:
        """The paths that are written out, without their quotes."""
        return [directive.path for directive in self.directives.values() if directive.path]

    @cached_property
    def conditionals(self) -> list[list[int]]:
        """The directives of each #if, up to its #endif."""
        families, opened = [], []
        for index, directive in self.directives.items():
            if directive.name in ("if", "ifdef", "ifndef"):
                opened.append([index])
            elif opened and directive.name in ("elif", "else", "endif"):
                opened[-1].append(index)
                if directive.name == "endif":
                    families.append(opened.pop())
        return families

    @cached_property
    def conditional(self) -> set[int]:
        """The tokens that an #if may leave out."""
        return {index for family in self.conditionals for index in range(family[0], family[-1])}

    @cached_property
    def mentions(self) -> dict[str, list[int]]:
        """Where each word stands. For one among a directive's operands, that is the directive."""
        found = defaultdict(list)
        for index, token in enumerate(self.tokens):
            for inner in self.directives[index].operands if token.kind == "directive" else (token,):
                if inner.kind == "word":
                    found[inner.text].append(index)
        return dict(found)

    @cached_property
    def sampler_values(self) -> list[range]:
        """The initialiser of each sampler that has one."""
        values = []
        for index in self.mentions.get("sampler_t", ()):
            while index < len(self.tokens) and self.tokens[index].kind == "word":
                index += 1
            if self.text_at(index) == "=":
                ends = (i for i in range(index, len(self.tokens)) if self.tokens[i].text in (";", ","))
                values.append(range(index + 1, next(ends, index)))
        return values

    @cached_property
    def words(self) -> frozenset[str]:
        """With the names of the directives."""
        return frozenset(self.mentions).union(directive.name for directive in self.directives.values())

    @cached_property
    def trees(self) -> list[Node]:
        """One for each item."""
        return syntax_trees(self.tokens, self.partners, self.items, self.typedefs.keys())

    @cached_property
    def nodes(self) -> list[Node]:
        """Parents first, in the order of the text."""
        return [node for tree in self.trees for node in tree.walk()]

    @cached_property
    def identifiers(self) -> dict[int, Node]:
        return {node.start: node for node in self.nodes if node.kind == "identifier"}

    @cached_property
    def symbols(self) -> list[Symbol]:
        return find_symbols(self.tokens, self.directives, self.items, self.trees)

    @cached_property
    def used_at(self) -> dict[int, list[Symbol]]:
        used = defaultdict(list)
        for symbol in self.symbols:
            for index in symbol.uses:
                used[index].append(symbol)
        return dict(used)

    @cached_property
    def declared_at(self) -> dict[int, Symbol]:
        return {symbol.at: symbol for symbol in self.symbols}

    def returns_void(self, function: Function) -> bool:
        head = self.texts(range(function.span.start, function.at))
        return function.is_kernel or ("void" in head and "*" not in head)

    def operator(self, node: Node) -> str:
        return self.text_at(next(node.own_tokens(), -1))

    def writer(self, index: int) -> Node | None:
        """Returns the assignment, increment or `&` that may change the variable named here, or a part."""
        node = self.identifiers.get(index)
        while node is not None:
            parent = node.parent
            is_assigned = parent.kind == "assignment_expression" and node.role == "left"
            if is_assigned or parent.kind == "update_expression":
                return parent
            if parent.kind == "pointer_expression" and self.operator(parent) == "&":
                return parent
            is_whole = parent.kind in ("field_expression", "subscript_expression", "pointer_expression")
            is_path = (is_whole and node.role == "argument") or parent.kind == "parenthesized_expression"
            node = parent if is_path else None
        return None


@lru_cache(maxsize=16)
def parse(text: str) -> ParsedSource:
    """Everyone who asks about one text shares the result, so nobody may change it."""
    return ParsedSource(tokenise(text))
