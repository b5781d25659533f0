"""What OpenCL C forbids and the text shows, without a preprocessor: recursion, and a few declarations."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from clmin.kernel.parse.outline import Item, outline
from clmin.kernel.parse.tokens import match_brackets, read_directive, split_at_commas, tokenise

_HOST_SIZED_TYPES = frozenset(("bool", "size_t", "ptrdiff_t", "intptr_t", "uintptr_t", "event_t"))
_UNEVALUATED = re.compile(r"sizeof|vec_step|_*(?:typeof|alignof|Alignof)_*")
_BEFORE_AN_EXPRESSION = ("return", "else", "do")
_REQUIRED_SIZE = re.compile(r"reqd_work_group_size_* \( ([1-9]\d{0,9}) , ([1-9]\d{0,9}) , ([1-9]\d{0,9}) \)")


class Breach(NamedTuple):
    rule: str
    message: str
    remedy: str
    is_sure: bool  # unless an option or a header defines one of the words as a macro
    words: tuple[str, ...]


class _Definition(NamedTuple):
    item: Item
    parameters: range
    body: range


class Definitions:
    """The functions and macros of a text."""

    def __init__(self, text: str) -> None:
        self._tokens = tokens = tokenise(text)
        self._partners = partners = match_brackets(tokens)
        self._macros: dict[str, set[str]] = defaultdict(set)  # the words that each may expand to
        self._takes_arguments: set[str] = set()
        self._conditional: set[int] = set()
        self._read_directives()
        self._functions: dict[str, list[_Definition]] = defaultdict(list)
        for item in outline(tokens, partners):
            if item.body is not None and item.parameters is not None:
                inside = (range(start + 1, partners[start]) for start in (item.parameters, item.body))
                self._functions[tokens[item.names[0]].text].append(_Definition(item, *inside))

    def _read_directives(self) -> None:
        depth = 0
        for index, token in enumerate(self._tokens):
            if token.kind == "directive":
                name, operands = read_directive(token)
                depth = max(0, depth + name.startswith("if") - (name == "endif"))
                if name == "define" and operands:
                    macro, *rest = operands
                    self._macros[macro.text].update(word.text for word in rest if word.text != macro.text)
                    if rest and rest[0].text == "(" and rest[0].start == macro.end:
                        self._takes_arguments.add(macro.text)
            elif depth:
                self._conditional.add(index)

    def _words(self, span: range) -> list[str]:
        return [token.text for token in self._tokens[span.start : span.stop]]

    def required_size(self, kernel: str) -> tuple[int, ...] | None:
        """Returns the kernel's reqd_work_group_size, if that is given as plain numbers."""
        definitions = self._functions.get(kernel, ())
        if len(definitions) != 1:
            return None
        head = range(definitions[0].item.span.start, definitions[0].body.start)
        match = _REQUIRED_SIZE.search(" ".join(self._words(head)))
        return tuple(map(int, match.groups())) if match and self._conditional.isdisjoint(head) else None

    def breaches(self) -> Iterator[Breach]:
        yield from self._recursion()
        for name, definitions in self._functions.items():
            for definition in definitions:
                for word, what in self._forbidden(name, definition):
                    if word not in self._macros and self._conditional.isdisjoint(definition.item.span):
                        message = f"The source has {what}, which OpenCL C forbids."
                        yield Breach("forbidden-source", message, "Do without it.", True, (word,))

    def _forbidden(self, name: str, definition: _Definition) -> Iterator[tuple[str, str]]:
        if name == "main":
            yield name, "a function called main"
        for word in sorted({"auto", "register"}.intersection(self._words(definition.body))):
            yield word, f"the storage class {word}"
        parameters = definition.parameters
        for span in split_at_commas(self._tokens, self._partners, parameters.start, parameters.stop):
            words = self._words(span)
            if words == ["..."]:
                yield name, "a variadic function"
            elif definition.item.is_kernel and {"*", "[", "("}.isdisjoint(words):
                for word in _HOST_SIZED_TYPES.intersection(words):
                    yield word, f"a kernel argument of type {word}"

    def _calls(self, body: range) -> Iterator[tuple[str, bool]]:
        """Yields each function or macro that the body uses, and whether the preprocessor leaves it there."""
        tokens, index, macro_end = self._tokens, body.start, -1
        while index < body.stop:
            word, before = tokens[index].text, tokens[index - 1]
            closing = self._partners.get(index + 1, index) if tokens[index + 1].text == "(" else index
            is_declared = before.kind == "word" and before.text not in _BEFORE_AN_EXPRESSION
            if word in self._macros:
                macro_end = max(macro_end, closing if word in self._takes_arguments else index)
                yield word, False
            elif closing > index and _UNEVALUATED.fullmatch(word):
                index = closing
            elif closing > index and word in self._functions and not is_declared:
                yield word, index > macro_end and index not in self._conditional
            elif index < macro_end and word in self._functions:
                yield word, False  # the macro may call it
            index += 1

    def _recursion(self) -> Iterator[Breach]:
        possible: dict[str, set[str]] = defaultdict(set)
        certain: dict[str, set[str]] = defaultdict(set)
        for name, definitions in self._functions.items():
            # Which overload a call means depends on types, and one overload often calls another.
            if len({tuple(self._words(each.parameters)) for each in definitions}) > 1:
                continue
            for each in definitions:
                head = self._words(range(each.item.span.start, each.body.start))
                is_plain = len(definitions) == 1 and not any(map(self._may_overload, head))
                for callee, stays in self._calls(each.body):
                    possible[name].add(callee)
                    if stays and is_plain:
                        certain[name].add(callee)
        kernels = {name for name, found in self._functions.items() if found[0].item.is_kernel}
        # A compiler may drop what no kernel reaches before it looks.
        cycle = _cycle({name: certain[name] for name in _reached(certain, kernels)})
        is_sure = bool(cycle)
        # The preprocessor does not expand a macro inside itself, so macros alone make no cycle.
        cycle = cycle or _cycle(
            {name: _reached(self._macros, used) & self._functions.keys() for name, used in possible.items()}
        )
        if cycle:
            subject = "A function calls itself" if len(cycle) == 1 else "Functions call one another"
            message = f"{subject}, and OpenCL C forbids recursion."
            yield Breach("recursion", message, "Rewrite it as a loop.", is_sure, cycle)

    def _may_overload(self, word: str) -> bool:
        return any("overloadable" in each for each in _reached(self._macros, {word}))


def _reached(graph: Mapping[str, set[str]], roots: set[str]) -> set[str]:
    seen, pending = set(roots), list(roots)
    while pending:
        new = graph.get(pending.pop(), set()) - seen
        seen |= new
        pending += new
    return seen


def _cycle(graph: Mapping[str, set[str]]) -> tuple[str, ...]:
    try:
        TopologicalSorter({name: sorted(graph[name]) for name in sorted(graph)}).prepare()
    except CycleError as error:
        return tuple(error.args[1][1:])
    return ()
