"""What a source's kernels ask of the host."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import MappingProxyType

from clmin.kernel.parse.literals import read_number
from clmin.kernel.parse.outline import without_attributes
from clmin.kernel.parse.source import Function, ParsedSource, parse
from clmin.kernel.parse.vocabulary import TAG_KEYWORDS, is_image_type, numeric_type


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    """Without qualifiers or stars, in its short spelling: "uint", "float4", "image2d_t", "struct pair"."""
    space: str
    """Of what a pointer points to: "global", "constant" or "local". Images and pipes are global, and
    values "private"."""
    is_pointer: bool
    read_only: bool
    """Whether the kernel declares that it only reads the memory behind a pointer, image or pipe."""
    write_only: bool = False
    is_restrict: bool = False


_SPACES = ("global", "constant", "local", "private")
_ACCESS = ("read_only", "write_only", "read_write")
_QUALIFIERS = frozenset({*_SPACES, *_ACCESS, "const", "volatile", "restrict", "pipe"})
_INTEGER_WORDS = frozenset({"signed", "unsigned", "char", "short", "int", "long"})


@lru_cache(maxsize=64)
def kernel_signatures(text: str) -> Mapping[str, tuple[Parameter, ...]]:
    """Returns each kernel's parameters. A kernel is left out when they cannot be told for sure."""
    source, signatures = parse(text), {}
    for name, functions in source.definitions.items():
        readings = {_parameters(source, function) for function in functions if function.is_kernel}
        if len(readings) == 1 and None not in (reading := readings.pop()) and name not in source.macros:
            signatures[name] = tuple(filter(None, reading))
    return MappingProxyType(signatures)


def required_size(source: ParsedSource, kernel: str) -> tuple[int, ...] | None:
    """Returns the kernel's reqd_work_group_size, if that is given as plain numbers."""
    functions = source.definitions.get(kernel, ())
    if len(functions) != 1 or not source.conditional.isdisjoint(functions[0].head):
        return None
    for index in functions[0].head:
        if source.text_at(index).strip("_") == "reqd_work_group_size":
            numbers = [read_number(" ".join(source.texts(span))) for span in source.listed(index + 1)]
            sizes = tuple(number.value for number in numbers if number and number.value)
            return sizes if len(sizes) == len(numbers) == 3 else None
    return None


def base_type(words: Sequence[str]) -> str:
    if words and _INTEGER_WORDS.issuperset(words):
        size = next((word for word in words if word in ("char", "short", "long")), "int")
        return "u" + size if "unsigned" in words else size
    return " ".join(words)


def _is_value(source: ParsedSource, name: str) -> bool:
    """Whether it is a typedef that always stands for a plain value, and not for a pointer or an image."""
    return name in source.typedefs and all(
        last == name
        and "*" not in words
        and (TAG_KEYWORDS & set(words[:1]) or numeric_type(base_type(words)))
        for *words, last in source.typedefs[name]
    )


def _parameters(source: ParsedSource, kernel: Function) -> tuple[Parameter | None, ...]:
    spans = source.listed(kernel.at + 1)
    if any(index in source.directives for span in spans for index in span):
        return (None,)
    lists = [source.texts(without_attributes(source.tokens, source.outer(span))) for span in spans]
    return () if lists == [["void"]] else tuple(_parameter(source, words) for words in lists)


def _parameter(source: ParsedSource, words: list[str]) -> Parameter | None:
    words = [
        word.strip("_") if word[:2] == "__" and word.strip("_") in _QUALIFIERS else word for word in words
    ]
    if words[-1:] == ["["]:
        words = [*words[:-2], "*", *words[-2:-1]]
    if len(words) < 2 or any(w in source.macros or not (w == "*" or w.isidentifier()) for w in words):
        return None
    *declaration, name = words
    pointee = declaration[: declaration.index("*")] if "*" in declaration else declaration
    base = base_type(types := [word for word in pointee if word not in _QUALIFIERS])
    is_tagged = len(types) == 2 and types[0] in TAG_KEYWORDS
    if name == "*" or not (is_tagged or base.isidentifier()):
        return None
    if "*" in declaration:
        space = next((word for word in pointee if word in _SPACES), "private")
        if space == "private" or declaration.count("*") > 1:
            return None
        read_only = space == "constant" or "const" in pointee
        return Parameter(name, base, space, True, read_only, is_restrict="restrict" in declaration)
    is_known = is_tagged or numeric_type(base) or is_image_type(base) or base in ("sampler_t", "queue_t")
    if not is_known and not _is_value(source, base):
        return None  # a macro or typedef from elsewhere may hide a pointer
    if "pipe" in pointee or is_image_type(base):
        write_only = "write_only" in pointee
        read_only = not write_only and "read_write" not in pointee
        return Parameter(name, "pipe" if "pipe" in pointee else base, "global", False, read_only, write_only)
    return Parameter(name, base, "private", False, False)
