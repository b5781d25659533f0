"""What OpenCL C forbids and the text shows, without a preprocessor: recursion, and a few declarations."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from clmin.kernel.graphs import closure
from clmin.kernel.parse.source import Function, ParsedSource

_HOST_SIZED_TYPES = frozenset(("bool", "size_t", "ptrdiff_t", "intptr_t", "uintptr_t", "event_t"))
_UNEVALUATED = ("sizeof", "vec_step", "typeof", "alignof", "Alignof")
_BEFORE_AN_EXPRESSION = ("return", "else", "do")


class Breach(NamedTuple):
    rule: str
    message: str
    remedy: str
    is_sure: bool  # unless an option or a header defines one of the words as a macro
    words: tuple[str, ...]


def breaches(source: ParsedSource) -> Iterator[Breach]:
    yield from _recursion(source)
    for function in source.functions:
        for word, what in _forbidden(source, function):
            if word not in source.macros and source.conditional.isdisjoint(function.span):
                message = f"The source has {what}, which OpenCL C forbids."
                yield Breach("forbidden-source", message, "Rewrite the kernel without it.", True, (word,))


def _forbidden(source: ParsedSource, function: Function) -> Iterator[tuple[str, str]]:
    if function.name == "main":
        yield function.name, "a function called main"
    for word in sorted({"auto", "register"}.intersection(source.texts(function.body))):
        yield word, f"the storage class {word}"
    for words in map(source.texts, source.listed(function.at + 1)):
        if words == ["..."]:
            yield function.name, "a variadic function"
        elif function.is_kernel and {"*", "[", "("}.isdisjoint(words):
            for word in _HOST_SIZED_TYPES.intersection(words):
                yield word, f"a kernel argument of type {word}"


def _calls(source: ParsedSource) -> Iterator[tuple[Function, str, bool]]:
    """Yields the functions and macros that each function uses, and whether the preprocessor leaves them."""
    with_arguments = {each.macro for each in source.directives.values() if each.takes_arguments}
    for function in source.functions:
        macro_end = unevaluated_end = -1
        for index in function.body:
            word, before = source.tokens[index], source.tokens[index - 1]
            if word.kind != "word" or index <= unevaluated_end:
                continue
            closing = source.partners.get(index + 1, index) if source.text_at(index + 1) == "(" else index
            is_declared = before.kind == "word" and before.text not in _BEFORE_AN_EXPRESSION
            if word.text in source.macros:
                macro_end = max(macro_end, closing if word.text in with_arguments else index)
                yield function, word.text, False
            elif word.text.strip("_") in _UNEVALUATED:
                unevaluated_end = closing
            elif word.text in source.definitions and (
                index < macro_end or (closing > index and not is_declared)
            ):
                yield function, word.text, index > macro_end and index not in source.conditional


def _recursion(source: ParsedSource) -> Iterator[Breach]:
    def expanded(words: Iterable[str]) -> set[str]:
        return closure(words, lambda word: source.macros.get(word, ()))

    # Which overload a call means depends on types, and one overload often calls another.
    overloaded, plain = set(), set()
    for name, (first, *others) in source.definitions.items():
        if len({str([*map(source.texts, source.listed(each.at + 1))]) for each in (first, *others)}) > 1:
            overloaded.add(name)
        elif not others and not any("overloadable" in word for word in expanded(source.texts(first.head))):
            plain.add(name)
    possible, certain = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for function, callee, stays in _calls(source):
        if function.name not in overloaded:
            possible[function.name].add(callee)
        if stays and function.name in plain:
            certain[function.name].add(callee)
    # A compiler may drop what no kernel reaches before it looks.
    reached = closure((each.name for each in source.functions if each.is_kernel), certain.__getitem__)
    sure = _cycle({name: certain[name] for name in reached})
    # The preprocessor does not expand a macro inside itself, so macros alone make no cycle.
    if cycle := sure or _cycle({name: expanded(used) & possible.keys() for name, used in possible.items()}):
        subject = "A function calls itself" if len(cycle) == 1 else "Functions call one another"
        message = f"{subject}, and OpenCL C forbids recursion."
        yield Breach("recursion", message, "Rewrite it as a loop.", bool(sure), cycle)


def _cycle(graph: Mapping[str, set[str]]) -> tuple[str, ...]:
    try:
        TopologicalSorter({name: sorted(graph[name]) for name in sorted(graph)}).prepare()
    except CycleError as error:
        return tuple(error.args[1][1:])
    return ()
