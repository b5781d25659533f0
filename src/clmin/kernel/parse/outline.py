"""A program's top-level declarations, found from brackets alone so that one misparse spoils only one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from clmin.kernel.parse.tokens import Token
from clmin.kernel.parse.vocabulary import ATTRIBUTE, KERNEL, TAG_KEYWORDS, is_builtin_type


@dataclass(frozen=True)
class Item:
    """A declaration or function definition. All numbers are token indices."""

    span: range
    names: tuple[int, ...]
    parameters: int | None = None
    """The opening parenthesis of a function or prototype."""
    body: int | None = None
    is_kernel: bool = False
    is_typedef: bool = False


def top_level(tokens: Sequence[Token], partners: dict[int, int]) -> list[Item]:
    items = []
    outer: list[int] = []
    for index in outer_tokens(tokens, partners, range(len(tokens))):
        outer.append(index)
        text = tokens[index].text
        is_body = text == "{" and index in partners and _parameter_list(tokens, outer) is not None
        if text == ";" or is_body:
            items.append(_item(tokens, partners, outer, partners.get(index, index) + 1))
            outer = []
    if outer:
        items.append(_item(tokens, partners, outer, len(tokens)))
    return items


def outer_tokens(tokens: Sequence[Token], partners: dict[int, int], span: range) -> Iterator[int]:
    """The span without directives, and with only the opening bracket for each bracketed part."""
    index = span.start
    while index < span.stop:
        if tokens[index].kind != "directive":
            yield index
        index = max(index, partners.get(index, index)) + 1


def listed(tokens: Sequence[Token], partners: dict[int, int], opening: int) -> list[range]:
    """The items of the list that a bracket opens. An empty list has none."""
    inside = range(opening + 1, partners.get(opening, opening))
    commas = [index for index in outer_tokens(tokens, partners, inside) if tokens[index].text == ","]
    return [range(a + 1, b) for a, b in pairwise([opening, *commas, inside.stop])] if inside else []


def without_attributes(tokens: Sequence[Token], outer: Iterable[int]) -> list[int]:
    return [
        index
        for index in outer
        if tokens[index].text not in ATTRIBUTE and (index == 0 or tokens[index - 1].text not in ATTRIBUTE)
    ]


def _parameter_list(tokens: Sequence[Token], outer: list[int]) -> int | None:
    plain = without_attributes(tokens, outer)
    if len(plain) < 3 or any(tokens[index].text in ("=", "typedef") for index in plain):
        return None
    opening = plain[-2]
    return opening if tokens[opening].text == "(" and tokens[opening - 1].kind == "word" else None


def _item(tokens: Sequence[Token], partners: dict[int, int], outer: list[int], stop: int) -> Item:
    span = range(outer[0], stop)
    texts = {tokens[index].text for index in outer}
    opening = _parameter_list(tokens, outer)
    if opening in partners:
        body = outer[-1] if tokens[outer[-1]].text == "{" and outer[-1] in partners else None
        return Item(span, (opening - 1,), opening, body, is_kernel=not KERNEL.isdisjoint(texts))
    names = _declared_names(tokens, partners, without_attributes(tokens, outer))
    return Item(span, tuple(names), is_typedef="typedef" in texts)


def _declared_names(tokens: Sequence[Token], partners: dict[int, int], outer: list[int]) -> Iterator[int]:
    texts = ["", "", *(tokens[index].text for index in outer), ""]
    in_initialiser = False
    for position, index in enumerate(outer):
        earlier, before, text, after = texts[position : position + 4]
        in_initialiser = text == "=" or (in_initialiser and text != ",")
        if in_initialiser:
            continue
        if text == "{" and "enum" in (earlier, before) and index in partners:
            yield from (constant.start for constant in listed(tokens, partners, index) if constant)
        elif tokens[index].kind == "word" and text not in TAG_KEYWORDS and not is_builtin_type(text):
            is_tag = before in TAG_KEYWORDS
            if after in (("{", ";") if is_tag else (";", ",", "=", "[")):
                yield index


def typedefs(tokens: Sequence[Token], partners: dict[int, int]) -> dict[str, list[list[str]]]:
    """By name, the outer words between each `typedef` and its semicolon; inside functions too."""
    found: dict[str, list[list[str]]] = {}
    stop = 0
    for start, token in enumerate(tokens):
        if token.text == "typedef" and start >= stop:
            outer = []
            for stop in outer_tokens(tokens, partners, range(start, len(tokens))):
                outer.append(stop)
                if tokens[stop].text == ";":
                    break
            outer = without_attributes(tokens, outer)
            words = [tokens[index].text for index in outer[1:-1]]
            for index in _declared_names(tokens, partners, outer):
                if index in outer and tokens[index - 1].text not in TAG_KEYWORDS:
                    found.setdefault(tokens[index].text, []).append(words)
    return found
