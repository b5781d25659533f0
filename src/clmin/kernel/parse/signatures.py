"""The parameters of a program's kernels, read from its tokens without a preprocessor."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import MappingProxyType

from clmin.kernel.parse.outline import outline
from clmin.kernel.parse.tokens import Token, defined_macros, match_brackets, split_at_commas, tokenise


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


_SPACES = ("global", "constant", "local", "private")
_ACCESS = ("read_only", "write_only", "read_write")
_QUALIFIERS = frozenset({*_SPACES, *_ACCESS, "const", "volatile", "restrict", "pipe"})
_PLAIN_TYPE = re.compile(
    r"(u?(char|short|int|long)|half|float|double)(2|3|4|8|16)?|image[123]d\w*_t|sampler_t|queue_t"
    r"|(struct|union|enum) \w+"
)
_INTEGER_WORDS = frozenset({"signed", "unsigned", "char", "short", "int", "long"})


@lru_cache(maxsize=64)
def kernel_signatures(text: str) -> Mapping[str, tuple[Parameter, ...]]:
    """Each kernel's parameters. A kernel is left out when they cannot be told for sure."""
    tokens = tokenise(text)
    partners = match_brackets(tokens)
    macros = defined_macros(tokens)
    typedefs = _value_typedefs(tokens, partners)
    readings: dict[str, set[tuple[Parameter | None, ...]]] = {}
    kernels = (item for item in outline(tokens, partners) if item.is_kernel and item.body is not None)
    for opening in filter(None, (kernel.parameters for kernel in kernels)):
        items = split_at_commas(tokens, partners, opening + 1, partners[opening])
        declarations = [_without_attributes(tokens, partners, item) for item in items]
        reading = tuple(
            None if macros.intersection(words) else _parameter(words, typedefs)
            for words in ([] if declarations == [["void"]] else declarations)
        )
        readings.setdefault(tokens[opening - 1].text, set()).add(reading)
    signatures = {}
    for name, (reading, *others) in readings.items():
        if not others and None not in reading and name not in macros:
            signatures[name] = tuple(parameter for parameter in reading if parameter)
    return MappingProxyType(signatures)


def _value_typedefs(tokens: Sequence[Token], partners: dict[int, int]) -> dict[str, bool]:
    """For each typedef name, whether it always stands for a plain value rather than a pointer or image."""
    plain: dict[str, bool] = {}
    for start in (index for index, token in enumerate(tokens) if token.text == "typedef"):
        stop = start
        while stop < len(tokens) and tokens[stop].text != ";":
            stop = max(stop, partners.get(stop, stop)) + 1
        words = _without_attributes(tokens, partners, range(start + 1, min(stop, len(tokens))))
        if len(words) > 1:
            base = base_type(words[:-1])
            is_value = words[0] in ("struct", "union", "enum") or _PLAIN_TYPE.fullmatch(base) is not None
            is_value &= not base.endswith("_t") or " " in base
            plain[words[-1]] = plain.get(words[-1], True) and is_value and "*" not in words
    return plain


def _without_attributes(tokens: Sequence[Token], partners: dict[int, int], span: range) -> list[str]:
    """The tokens' texts, with only the opening bracket for each bracketed part."""
    words = []
    index = span.start
    while index < span.stop:
        if tokens[index].text.startswith("__attribute"):
            index += 1
        else:
            word = tokens[index].text
            words.append(word.strip("_") if word[:2] == "__" and word.strip("_") in _QUALIFIERS else word)
        index = max(index, partners.get(index, index)) + 1
    return words


def base_type(words: Sequence[str]) -> str:
    if words and _INTEGER_WORDS.issuperset(words):
        size = next((word for word in words if word in ("char", "short", "long")), "int")
        return "u" + size if "unsigned" in words else size
    return " ".join(words)


def _parameter(words: list[str], typedefs: Mapping[str, bool]) -> Parameter | None:
    if words[-1:] == ["["]:
        words = [*words[:-2], "*", *words[-2:-1]]
    if len(words) < 2 or not all(word == "*" or word.isidentifier() for word in words):
        return None
    *declaration, name = words
    is_pointer = "*" in declaration
    star = declaration.index("*") if is_pointer else len(declaration)
    pointee = declaration[:star]
    base = base_type([word for word in pointee if word not in _QUALIFIERS])
    is_plain = _PLAIN_TYPE.fullmatch(base) is not None
    space = next((word for word in pointee if word in _SPACES), "private")
    if name == "*" or not (is_plain or base.isidentifier()):
        return None
    if is_pointer:
        if space == "private" or declaration.count("*") > 1:
            return None
        return Parameter(name, base, space, True, space == "constant" or "const" in pointee)
    if not is_plain and not typedefs.get(base):
        return None  # a macro or typedef from elsewhere may hide a pointer
    if "pipe" in pointee or (is_plain and base.startswith("image")):
        read_only = "write_only" not in pointee and "read_write" not in pointee
        return Parameter(name, "pipe" if "pipe" in pointee else base, "global", False, read_only)
    return Parameter(name, base, "private", False, False)
