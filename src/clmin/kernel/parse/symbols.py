"""What a program declares, and where each thing is used."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from clmin.kernel.parse.outline import Item
from clmin.kernel.parse.syntax import DECLARATIONS, Node
from clmin.kernel.parse.tokens import Directive, Token
from clmin.kernel.parse.vocabulary import TAG_KEYWORDS

SymbolKind = Literal["global", "prototype", "macro", "local", "parameter", "label", "field"]
_SCOPES = ("compound_statement", "for_statement", "function_definition", "root")


@dataclass(eq=False)
class Symbol:
    kind: SymbolKind
    name: str
    at: int
    extent: range
    """What to delete to be rid of it, with the comma that follows a declarator."""
    declarator: Node | None = None
    uses: list[int] = field(default_factory=list)

    @property
    def is_top_level(self) -> bool:
        return self.kind in ("global", "prototype", "macro")

    @property
    def is_array(self) -> bool:
        chain = declarator_chain(self.declarator) if self.declarator else ()
        return any(node.kind == "array_declarator" for node in chain)

    @property
    def initialiser(self) -> Node | None:
        return self.declarator.child("value") if self.declarator else None


def find_symbols(
    tokens: Sequence[Token], directives: Mapping[int, Directive], items: Sequence[Item], trees: Sequence[Node]
) -> list[Symbol]:
    """One symbol stands for a whole top-level item, however many names that declares."""
    symbols = []
    by_name: dict[str, list[Symbol]] = defaultdict(list)
    inner_by_name: dict[str, list[Symbol]] = defaultdict(list)
    resolved: set[int] = set()
    mentions: list[tuple[int, str]] = []
    for item, tree in zip(items, trees, strict=True):
        if item.names:
            is_prototype = item.parameters is not None and item.body is None
            at = item.names[-1]
            symbols.append(Symbol("prototype" if is_prototype else "global", tokens[at].text, at, item.span))
            for name in {tokens[index].text for index in item.names}:
                by_name[name].append(symbols[-1])
            resolved.update(item.names)
        inner = list(_inner_symbols(tokens, tree))
        symbols += inner
        resolved.update(_resolve_inside(tokens, item.span, inner))
        for symbol in inner:
            inner_by_name[symbol.name].append(symbol)
    for index, token in enumerate(tokens):
        if token.kind == "directive":
            if macro := directives[index].macro:
                symbols.append(Symbol("macro", macro, index, range(index, index + 1)))
                by_name[macro].append(symbols[-1])
            mentions += [
                (index, word) for word in {each.text for each in directives[index].operands[bool(macro) :]}
            ]
        elif token.kind == "word" and index not in resolved:
            mentions.append((index, token.text))
    for index, word in mentions:
        if tokens[index].kind == "directive":  # a macro's body may mean anything of that name
            meant = by_name[word] + inner_by_name[word]
        elif index and tokens[index - 1].text in (".", "->"):
            meant = [each for each in inner_by_name[word] + by_name[word] if each.kind in ("field", "macro")]
        else:
            meant = by_name[word]
        for symbol in meant:
            if index not in symbol.extent:
                symbol.uses.append(index)
    return symbols


def declarators(declaration: Node) -> list[Node]:
    return [child for child in declaration.children if child.role == "declarator"]


def declarator_chain(declarator: Node) -> list[Node]:
    """From a declarator through its stars and brackets to the name."""
    chain = [declarator]
    while chain[-1].children:
        chain.append(chain[-1].child("declarator") or chain[-1].children[0])
    return chain


def _inner_symbols(tokens: Sequence[Token], tree: Node) -> Iterator[Symbol]:
    for node in tree.walk():
        kind: SymbolKind
        if node.kind == "labeled_statement":
            yield Symbol("label", tokens[node.start].text, node.start, range(node.start, node.start + 2))
            continue
        if node.kind == "parameter_declaration":
            kind = "parameter"
        elif node.kind == "field_declaration":
            kind = "field"
        elif node.kind in DECLARATIONS and node.parent is not tree:
            kind = "local"
        else:
            continue
        for declarator in [] if node.has_error else declarators(node):
            at = declarator_chain(declarator)[-1].start
            has_comma = declarator.stop < node.stop and tokens[declarator.stop].text == ","
            extent = range(declarator.start, declarator.stop + has_comma)
            if tokens[at].kind == "word":
                yield Symbol(kind, tokens[at].text, at, extent, declarator)


def _resolve_inside(tokens: Sequence[Token], span: range, symbols: list[Symbol]) -> Iterator[int]:
    """Records the uses of one item's variables and labels, and yields the tokens so explained.

    It goes by tokens, so that a use in a misparsed statement still counts.
    """
    declared = {symbol.at: symbol for symbol in symbols}
    labels = {symbol.name: symbol for symbol in symbols if symbol.kind == "label"}
    visible: dict[str, list[tuple[Symbol, int]]] = defaultdict(list)
    for index in span:
        word, before = tokens[index].text, tokens[index - 1].text if index else ""
        if symbol := declared.get(index):
            if symbol.declarator and symbol.kind != "field":
                scope = next(node for node in symbol.declarator.ancestors() if node.kind in _SCOPES)
                visible[word].append((symbol, scope.stop))
            yield index
        elif before == "goto" and word in labels:
            labels[word].uses.append(index)
            yield index
        elif word in visible and before not in (".", "->") and before not in TAG_KEYWORDS:
            shadows = visible[word]
            while shadows and shadows[-1][1] <= index:
                shadows.pop()
            if shadows:
                shadows[-1][0].uses.append(index)
                yield index
