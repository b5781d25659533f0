"""What the memory behind a kernel's parameters holds, and how exact its arithmetic is.

This only picks how data is compared, and is asked of every candidate, so it reads no more than tokens.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import groupby, takewhile
from typing import NamedTuple

from clmin.kernel.graphs import closure
from clmin.kernel.parse.literals import read_number
from clmin.kernel.parse.signatures import base_type, kernel_signatures
from clmin.kernel.parse.source import ParsedSource, parse
from clmin.kernel.parse.vocabulary import QUALIFIERS, numeric_type

BYTES = ("byte", "char", "uchar")
_COARSEST_FIRST = ("half", "float", "double")
_INEXACT_OPTIONS = ("-cl-fast-relaxed-math", "-cl-unsafe-math-optimizations")


class Element(NamedTuple):
    type: str = "byte"
    is_padded: bool = False  # a vector of three, whose fourth place holds anything


@dataclass(frozen=True)
class Content:
    element: Element = Element()  # noqa: RUF009
    kernel: str = ""  # the one that last could write it
    arithmetic: str = ""  # the least exact floating-point type in that kernel
    is_rounded: bool = False  # a normalised channel of an image


def after_casts(declared: Element, casts: set[Element]) -> Element:
    """Returns what a pointer to bytes holds: the one type that it is cast to, if there is only one."""
    return Element() if len(casts) > 1 else next(iter(casts), declared)


def coarsest(types: Collection[str], has_inexact_functions: bool, options: str) -> str:
    """Returns the least exact floating-point type among those, or "". To give up accuracy counts as half."""
    found = next((name for name in _COARSEST_FIRST if name in types), "")
    is_loose = has_inexact_functions or any(option in options for option in _INEXACT_OPTIONS)
    return "half" if found and is_loose else found


def _type_name(words: Sequence[str]) -> str:
    return base_type([w.removeprefix("atomic_") for w in words if w not in QUALIFIERS and w != "struct"])


def _fields(source: ParsedSource, name: str) -> Iterator[list[str]]:
    """Yields the words that declare each field of the struct with that tag or typedef."""
    for at in source.mentions.get(name, ()):
        brace = at + 1 if source.text_at(at + 1) == "{" else source.partners.get(at - 1, -1)
        if source.text_at(brace) == "{" and "struct" in map(source.text_at, (brace - 1, brace - 2)):
            words = source.texts(source.outer(range(brace + 1, source.partners.get(brace, brace))))
            yield from (list(field) for is_end, field in groupby(words, ";".__eq__) if not is_end)


def _parts(source: ParsedSource, name: str) -> Iterator[str]:
    """Yields the types that it is made of; "" for a pointer, a bit-field or whatever else is no number."""
    for words in list(_fields(source, name)) or source.typedefs.get(name, []):
        *specifiers, _ = list(takewhile(lambda word: word not in (",", "["), words)) or [""]
        yield _type_name(specifiers) if {"*", ":", "(", "{"}.isdisjoint(words) else ""


def _element(source: ParsedSource, words: Sequence[str]) -> Element:
    """Follows typedefs. A struct has a type if all its fields have the same."""
    parts = partial(_parts, source)
    leaves = [
        name for name in closure([_type_name(words)], parts) if numeric_type(name) or not [*parts(name)]
    ]
    numeric = numeric_type(leaves[0]) if len(leaves) == 1 else None
    return Element(numeric[0], numeric[1] == 3) if numeric else Element()


def _reached(source: ParsedSource, kernel: str) -> set[str]:
    """Returns the tokens of the kernel and of what it names; of everything, if a macro hides it."""
    uses = defaultdict(set, {name: set(words) for name, words in source.macros.items()})
    for item in source.items:
        for name in source.texts(item.names):
            uses[name].update(source.texts(item.span))
    return closure([kernel] if kernel in source.definitions else list(uses), lambda word: uses.get(word, ()))


def _casts(source: ParsedSource, kernel: str, pointer: str) -> Iterator[Element]:
    """Yields what it is cast to point at, in the kernel and in callees that call it by the same name."""
    reached = _reached(source, kernel)
    bodies = [function.body for function in source.functions if function.name in reached]
    for at in (at for at in source.mentions.get(pointer, ()) if any(at in body for body in bodies)):
        end = next((i for i in reversed(range(at)) if source.text_at(i) not in ("(", "&")), 0)
        if (source.text_at(end - 1), source.text_at(end)) == ("*", ")") and end in source.partners:
            yield _element(source, source.texts(range(source.partners[end] + 1, end - 1)))


@lru_cache(maxsize=256)
def _arithmetic(text: str, options: str, kernel: str) -> str:
    words = _reached(source := parse(text), kernel)
    # Built-in functions have types in their names, as convert_float4_rtz has.
    types = {found[0] for word in words for part in word.split("_") if (found := numeric_type(part))}
    if "half" in types and "cl_khr_fp16" not in source.words:
        types = types - {"half"} | {"float"}  # it is only stored so
    numbers = filter(None, (read_number(word) for word in words if word.strip(".")))
    if "double" not in types and any(number.value is None for number in numbers):
        types.add("float")
    return coarsest(types, any(word.startswith(("native_", "half_")) for word in words), options)


@lru_cache(maxsize=256)
def content_in_source(text: str, options: str, kernel: str, index: int) -> Content:
    """`text` has been preprocessed. The content names the kernel only if that may write the memory."""
    source, element = parse(text), Element()
    parameter = next(iter(kernel_signatures(text).get(kernel, ())[index:]), None)
    if parameter and parameter.is_pointer:
        element = _element(source, parameter.type.split())
        if element.type in BYTES:
            element = after_casts(element, set(_casts(source, kernel, parameter.name)))
    if parameter and parameter.read_only:
        return Content(element)
    return Content(element, kernel, _arithmetic(text, options, kernel))
