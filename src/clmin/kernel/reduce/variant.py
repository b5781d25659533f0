"""One version of a source that is being reduced."""

from collections.abc import Collection, Sequence
from functools import cached_property

from clmin.kernel.parse.source import ParsedSource
from clmin.kernel.parse.symbols import Symbol
from clmin.kernel.parse.syntax import Node
from clmin.kernel.parse.tokens import Token
from clmin.kernel.reduce.value_types import ValueTypes


class Variant(ParsedSource):
    """A token's `start` is its identity: it is no place in the text, and the same in the next variant."""

    def __init__(
        self, tokens: Sequence[Token], kernels: Collection[str], frozen: Sequence[frozenset[int]] = ()
    ) -> None:
        super().__init__(tokens)
        self.kernels = kernels  # those that the host creates; with none, the code never runs
        self.frozen = frozen  # runs of tokens, by identity, that may go only as a whole

    @cached_property
    def types(self) -> ValueTypes:
        return ValueTypes(self)

    @cached_property
    def members(self) -> dict[int, Node]:
        """Each access to a member, by its name."""
        return {node.stop - 1: node for node in self.nodes if node.kind == "field_expression"}

    def uses_of(self, symbol: Symbol) -> list[int]:
        """Fields are found by name, and other structures may have one like it."""
        if symbol.kind != "field":
            return symbol.uses
        accesses = ((use, self.members.get(use)) for use in symbol.uses)
        return [use for use, node in accesses if not node or self.types.field_at(node) in (symbol.at, None)]

    def names_a_variable(self, index: int) -> bool:
        return any(symbol.kind in ("local", "parameter") for symbol in self.used_at.get(index, ()))

    def identity(self, index: int) -> int:
        return self.tokens[index].start

    def is_frozen(self, node: Node) -> bool:
        return any(self.identity(next(node.own_tokens(), node.start)) in run for run in self.frozen)

    def is_required(self, symbol: Symbol) -> bool:
        return symbol.kind in ("global", "macro") and symbol.name in self.kernels
