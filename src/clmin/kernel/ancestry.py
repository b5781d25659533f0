"""Finds the statements of an original source that those of a reduced one may come from.

Edits delete names and never make one up. They move names only when they do away with a macro, a variable or
a function. So a statement can come only from one that has all its names, itself or through what is gone.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from clmin.kernel.graphs import closure
from clmin.kernel.parse.options import option_macros
from clmin.kernel.parse.source import parse
from clmin.kernel.parse.tokens import Token
from clmin.kernel.parse.vocabulary import C_KEYWORDS, C_TYPES, QUALIFIERS, is_builtin_type

_ANY_NAME = "##"  # a macro that pastes tokens can make any


@dataclass(frozen=True, eq=False)
class Statement:
    """Or the head of a block."""

    file: str
    line: int
    text: str
    function: str  # empty outside all
    names: frozenset[str]
    assigned: frozenset[str]
    is_head: bool  # of its function


def _is_name(token: Token) -> bool:
    """Edits do make up types, in casts."""
    word = token.text
    return token.kind == "word" and not (word in C_TYPES or word in QUALIFIERS or is_builtin_type(word))


def _statements(file: str, text: str, original: Mapping[str, str]) -> Iterator[Statement]:
    source = parse(text)
    tokens, partners = source.tokens, source.partners
    newlines = [at for at, character in enumerate(text) if character == "\n"]

    def name(index: int) -> str:
        return original.get(tokens[index].text, tokens[index].text)

    for item in source.items:
        function = name(item.names[0]) if item.body is not None and item.names else ""
        part, nested_until = list[int](), -1
        for index in item.span:
            token = tokens[index]
            if token.kind != "directive":
                part.append(index)
            if token.text in ("(", "[") or (token.text == "{" and tokens[index - 1].text == "="):
                nested_until = max(nested_until, partners.get(index, index))
            is_label = token.text == ":" and len(part) == 2
            is_end = is_label or (token.text in (";", "{", "}") and index > nested_until)
            if not part or not (is_end or index == item.span[-1]):
                continue
            first, last = tokens[part[0]], tokens[part[-1]]
            if names := frozenset(name(i) for i in part if _is_name(tokens[i])):
                assigned = frozenset(name(i - 1) for i in part[1:] if tokens[i].text == "=") & names
                line, quoted = bisect_left(newlines, first.start) + 1, text[first.start : last.end]
                yield Statement(file, line, quoted, function, names, assigned, index == item.body)
            part = []


class Ancestry:
    """`texts` are the original source and the files that it may include, by name."""

    def __init__(self, texts: Mapping[str, str], options: str) -> None:
        self._statements = [each for file, text in texts.items() for each in _statements(file, text, {})]
        # What may be put in the place of a name.
        self._stands_for: defaultdict[str, set[str]] = defaultdict(set)
        for macros in (option_macros(options), *(parse(text).macros for text in texts.values())):
            for name, body in macros.items():
                self._stands_for[name] |= body
        self._names_in: defaultdict[str, set[str]] = defaultdict(set)
        heads = {each.function: each for each in self._statements if each.is_head}
        for each in self._statements:
            self._names_in[each.function] |= each.names
            for name in each.assigned | ({each.function} if "return" in each.names else set()):
                self._stands_for[name] |= each.names - C_KEYWORDS
            for called in () if each.is_head else each.names & heads.keys():
                for parameter in heads[called].names - {called}:
                    self._stands_for[parameter] |= each.names - C_KEYWORDS

    def _reach(self, names: frozenset[str], kept: frozenset[str]) -> set[str]:
        return closure(names, lambda name: () if name in kept else self._stands_for.get(name, ()))

    def behind(
        self, reduced: str, original: Mapping[str, str]
    ) -> Iterator[tuple[Statement, list[Statement]]]:
        """Yields each statement with all that it may come from. `original` maps new names to old."""
        by_function = defaultdict(list)
        for statement in _statements("", reduced, original):
            by_function[statement.function].append(statement)
        for function, statements in by_function.items():
            kept = frozenset(name for each in statements for name in each.names)
            own = [each for each in self._statements if each.function == function]
            used = closure(
                self._names_in[function], lambda name: self._names_in[name] | self._stands_for[name]
            )
            called = used - by_function.keys()
            inlined = [each for each in self._statements if each.function in called and not each.is_head]
            reaches = [(each, self._reach(each.names, kept)) for each in own + inlined]
            for statement in statements:
                found = (each for each, reach in reaches if statement.names <= reach or _ANY_NAME in reach)
                yield statement, [each for each in found if each.is_head == statement.is_head]
