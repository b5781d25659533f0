"""One version of a source that is being reduced."""

from collections.abc import Collection, Sequence

from clmin.kernel.parse.source import ParsedSource
from clmin.kernel.parse.symbols import Symbol
from clmin.kernel.parse.syntax import Node
from clmin.kernel.parse.tokens import Token


class Variant(ParsedSource):
    """A token's `start` is its identity: it is no place in the text, and the same in the next variant."""

    def __init__(
        self, tokens: Sequence[Token], kernels: Collection[str], frozen: Sequence[frozenset[int]] = ()
    ) -> None:
        super().__init__(tokens)
        self.kernels = kernels  # those that the host creates; with none, the code never runs
        self.frozen = frozen  # runs of tokens, by identity, that may go only as a whole

    def identity(self, index: int) -> int:
        return self.tokens[index].start

    def is_frozen(self, node: Node) -> bool:
        own = next(node.own_tokens(), node.start)
        return any(self.identity(own) in run for run in self.frozen)

    def is_required(self, symbol: Symbol) -> bool:
        return symbol.kind in ("global", "macro") and symbol.name in self.kernels
