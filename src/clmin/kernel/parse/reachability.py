"""What of a source its kernels reach."""

from collections.abc import Collection, Container, Iterable, Iterator

from clmin.kernel.graphs import closure
from clmin.kernel.parse.source import ParsedSource, parse
from clmin.kernel.parse.symbols import Symbol
from clmin.kernel.parse.tokens import rewritten, strip_comments


def unreachable(source: ParsedSource, roots: Iterable[Symbol], ignored: Container[int] = ()) -> list[Symbol]:
    """Returns the top-level symbols that the roots do not lead to, other than by the `ignored` tokens."""

    def used_in(span: Iterable[int]) -> Iterator[Symbol]:
        used = (symbol for index in span if index not in ignored for symbol in source.used_at.get(index, ()))
        return (symbol for symbol in used if symbol.is_top_level)

    top_level = [symbol for symbol in source.symbols if symbol.is_top_level]
    loose = source.used_at.keys() - {index for symbol in top_level for index in symbol.extent}
    reached = closure([*roots, *used_in(loose)], lambda symbol: used_in(symbol.extent))
    return [symbol for symbol in top_level if symbol not in reached]


def only_kernels(text: str, kept: Collection[str]) -> str:
    """Returns the source without its other kernels, and without the functions that only those call."""
    source = parse(text := strip_comments(text))
    functions = {item.names[0] for item in source.items if item.parameters is not None}
    top_level = (symbol for symbol in source.symbols if symbol.is_top_level)
    roots = (symbol for symbol in top_level if symbol.name in kept or symbol.at not in functions)
    gone = (source.tokens[index] for symbol in unreachable(source, roots) for index in symbol.extent)
    return rewritten(text, ((token, "") for token in gone if token.kind != "directive"))
