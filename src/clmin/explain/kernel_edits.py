"""The narrowest change to a kernel's source that keeps a compiler from its mistake."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from clmin.api.workarounds import ProgramRule, Rules
from clmin.explain.change import Change, Scene
from clmin.kernel.parse.source import Function, ParsedSource, parse
from clmin.kernel.parse.syntax import LOOPS
from clmin.kernel.parse.vocabulary import is_builtin_type
from clmin.pending import Pending, started_ahead
from clmin.text import counted, one_line

_MOST_EDITS = 3  # more are no longer a narrow change
_MOST_TRIED_SINGLY = 8
_LEAST_CONTEXT = (
    24  # characters, so that a reader finds the place, and a later version of the source keeps it
)
_NO_UNROLLING = '_Pragma("unroll 1") '


@dataclass(frozen=True)
class _Edit:
    start: int  # in the text
    end: int
    insert: str


def _after_directives(source: ParsedSource, index: int) -> int:
    return next(each for each in range(index, len(source.tokens)) if each not in source.directives)


def _helpers(source: ParsedSource, function: Function) -> Iterator[_Edit]:
    head = source.texts(function.head)
    if not function.is_kernel and "always_inline" not in head:
        start = source.tokens[function.span.start].start
        yield _Edit(start, start, "__attribute__((noinline)) ")


def _loops(source: ParsedSource, function: Function) -> Iterator[_Edit]:
    for node in source.nodes:
        if node.kind in LOOPS and node.start in function.body:
            keyword = _after_directives(source, node.start)
            previous, start = source.tokens[keyword - 1], source.tokens[keyword].start
            if previous.kind == "directive" and "unroll" in previous.text:
                yield _Edit(previous.start, previous.end, "#pragma unroll 1")
            elif previous.text != ")" or node.parent.kind != "compound_statement":  # or it has a hint already
                yield _Edit(start, start, _NO_UNROLLING)


def _variables(source: ParsedSource, function: Function) -> Iterator[_Edit]:
    """Only numbers whose address is not taken, as no built-in takes a pointer to a volatile."""
    unsuited, starts = set[int](), dict[int, None]()
    for symbol in source.symbols:
        if symbol.kind == "local" and symbol.declarator and symbol.at in function.body:
            first = next((each for each in symbol.declarator.ancestors() if each.kind == "declaration"), None)
            if first is None:
                continue
            words = source.texts(range(first.start, symbol.at))
            is_number = not any(
                word.endswith("_t") and word != "size_t" and is_builtin_type(word) for word in words
            )
            is_plain = not (symbol.is_array or {"*", "volatile"} & set(words))
            is_lent = any(source.text_at(use - 1) == "&" and source.writer(use) for use in symbol.uses)
            starts[first.start] = None
            unsuited |= set() if is_number and is_plain and not is_lent else {first.start}
    places = (
        source.tokens[_after_directives(source, index)].start for index in starts if index not in unsuited
    )
    return (_Edit(place, place, "volatile ") for place in places)


_KINDS = (
    (_helpers, "Keep {} of the kernel from being inlined", "function"),
    (_loops, "Keep {} of the kernel from being unrolled", "loop"),
    (_variables, "Make {} of the kernel volatile", "variable"),
)


def _reached(source: ParsedSource, kernels: Sequence[str]) -> list[Function]:
    found = [each for each in source.functions if each.name in kernels] or list(source.functions)
    for function in found:
        called = (source.definitions.get(word, ()) for word in dict.fromkeys(source.texts(function.body)))
        found += (each for definitions in called for each in definitions if each not in found)
    return found


def _rule(text: str, mark: str, edit: _Edit) -> ProgramRule:
    length = _LEAST_CONTEXT
    while (
        text.find(found := text[edit.start : edit.end + length], edit.start + 1) >= 0
        or text.find(found) < edit.start
    ):
        if edit.end + length > len(text):
            break
        length *= 2
    before = text[edit.end : edit.end + length]
    return ProgramRule(mark, insert=edit.insert, replacing=text[edit.start : edit.end], before=before)


def _detail(text: str, edit: _Edit) -> str:
    start = text.rfind("\n", 0, edit.start) + 1
    line = text[start : edit.start] + edit.insert + text[edit.end :].partition("\n")[0]
    return f"Line {text.count(chr(10), 0, start) + 1} of the source becomes: {one_line(line.strip())[:160]}"


def _fewest(edits: Sequence[_Edit], mends: Callable[[Sequence[_Edit]], bool]) -> list[_Edit]:
    """All of them together are known to mend it. Returns none if it takes more than a few."""
    needed = list[_Edit]()
    while len(needed) < _MOST_EDITS:
        low, high = 0, len(edits)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if mends([*needed, *edits[:middle]]) else (middle, high)
        needed, edits = [*needed, edits[low]], edits[:low]
        if not edits or mends(needed):
            return needed
    return []


def narrowest_edits(scene: Scene, start: Callable[[Change], Pending[bool]], jobs: int) -> Iterator[Change]:
    """`start` tries a change on the application's own source."""
    for text in scene.own_sources:
        yield from _narrowest_in(text, scene, start, jobs)


def _narrowest_in(
    text: str, scene: Scene, start: Callable[[Change], Pending[bool]], jobs: int
) -> Iterator[Change]:
    source, mark = parse(text), scene.mark_of(text)
    functions = _reached(source, scene.own_kernels)

    def rules(edits: Sequence[_Edit]) -> Rules:
        return Rules(program=tuple(_rule(text, mark, edit) for edit in edits))

    def mends(edits: Sequence[_Edit]) -> Pending[bool]:
        return start(Change("", rules(edits)))

    def found(every: Sequence[_Edit]) -> Iterator[Sequence[_Edit]]:
        # One edit can undo what another does, so a few are tried one by one.
        if len(every) <= _MOST_TRIED_SINGLY:
            runs = started_ahead(((edit, mends([edit])) for edit in every), jobs)
            yield from ([edit] for edit, run in runs if run.result())
        if len(every) > 1 and mends(every).result():
            yield from filter(None, [_fewest(every, lambda some: mends(some).result())])

    for find, advice, noun in _KINDS:
        for few in found([edit for function in functions for edit in find(source, function)]):
            details = tuple(_detail(text, edit) for edit in few)
            yield Change(advice.format(counted(len(few), noun)), rules(few), True, "source", details)
