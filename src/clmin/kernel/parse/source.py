"""A program's tokens with all that the reducer knows about them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from clmin.kernel.parse.outline import Item, outline
from clmin.kernel.parse.symbols import Symbol, find_symbols
from clmin.kernel.parse.syntax import Node, parse
from clmin.kernel.parse.tokens import Token, match_brackets, read_directive


class ParsedSource:
    """Everything is addressed by token index, and worked out when it is first needed.

    A token's `start` is not its place in the current text. It stays the same from one version of the
    program to the next, and so serves as the token's identity.
    """

    def __init__(
        self, tokens: Sequence[Token], kernels: Collection[str], frozen: Sequence[frozenset[int]] = ()
    ) -> None:
        self.tokens = tokens
        self.kernels = kernels
        self.frozen = frozen
        """Runs of tokens, by identity, that may go only as a whole."""
        self.partners = match_brackets(tokens)
        self.items = outline(tokens, self.partners)

    @property
    def may_run(self) -> bool:
        """Undefined behaviour matters only in a program from which the host creates a kernel."""
        return bool(self.kernels)

    def text_at(self, index: int) -> str:
        return self.tokens[index].text if 0 <= index < len(self.tokens) else ""

    def identity(self, index: int) -> int:
        return self.tokens[index].start

    def is_frozen(self, node: Node) -> bool:
        own = next(node.own_tokens(), node.start)
        return any(self.identity(own) in run for run in self.frozen)

    @cached_property
    def trees(self) -> list[Node]:
        return parse(self.tokens, self.partners, [item.span for item in self.items])

    @cached_property
    def nodes(self) -> list[Node]:
        """Parents first, in the order of the text."""
        return [node for tree in self.trees for node in tree.walk()]

    @cached_property
    def identifiers(self) -> dict[int, Node]:
        return {node.start: node for node in self.nodes if node.kind == "identifier"}

    @cached_property
    def symbols(self) -> list[Symbol]:
        return find_symbols(self.tokens, self.items, self.trees)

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

    @cached_property
    def conditionals(self) -> list[list[int]]:
        """The directives of each #if, up to its #endif."""
        families, opened = [], []
        for index, token in enumerate(self.tokens):
            name = read_directive(token).name if token.kind == "directive" else ""
            if name in ("if", "ifdef", "ifndef"):
                opened.append([index])
            elif opened and name in ("elif", "else", "endif"):
                opened[-1].append(index)
                if name == "endif":
                    families.append(opened.pop())
        return families

    @cached_property
    def definition_counts(self) -> Counter[str]:
        return Counter(self.name_of(function) for function, _ in self.functions())

    def functions(self) -> Iterator[tuple[Item, int]]:
        """Each function definition, with its opening brace."""
        return ((item, item.body) for item in self.items if item.body is not None)

    def name_of(self, function: Item) -> str:
        return self.text_at(function.names[0])

    def returns_void(self, function: Item) -> bool:
        head = {self.text_at(index) for index in range(function.span.start, function.names[0])}
        return function.is_kernel or ("void" in head and "*" not in head)

    def is_required(self, symbol: Symbol) -> bool:
        return symbol.kind in ("global", "macro") and symbol.name in self.kernels

    def operator(self, node: Node) -> str:
        return self.text_at(next(node.own_tokens(), -1))

    def writer(self, index: int) -> Node | None:
        """The assignment, increment or `&` that may change the variable named here, or a part of it."""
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
