"""What the memory behind a kernel's parameters holds, and how exact its arithmetic is."""

import re
from functools import lru_cache
from typing import NamedTuple

from clmin.kernel.parse.reachability import only_kernels
from clmin.kernel.parse.signatures import base_type, kernel_signatures
from clmin.kernel.parse.tokens import flat_tokens

_NUMERIC = re.compile(r"(u?(?:char|short|int|long)|half|float|double)(2|3|4|8|16)?")
_IGNORED = re.compile(r"\b(?:(?:__)?(?:global|constant)|const|volatile|struct)\b|\batomic_")
_DEEPEST_TYPE = 8
INEXACT_OPTIONS = ("-cl-fast-relaxed-math", "-cl-unsafe-math-optimizations")


class Element(NamedTuple):
    type: str = "byte"
    is_padded: bool = False  # a vector of three, whose fourth place holds anything


def _resolved(text: str, name: str, depth: int = 0) -> Element:
    """Follows typedefs. A struct has a type if all its fields have the same."""
    name = base_type(_IGNORED.sub("", name).split())
    if numeric := _NUMERIC.fullmatch(name):
        return Element(numeric[1], numeric[2] == "3")
    if depth > _DEEPEST_TYPE or not name.isidentifier():
        return Element()
    body = r"\{([^{}]*)\}"
    if found := re.search(
        rf"\bstruct\s+{name}\s*{body}|\btypedef\s+struct\s*\w*\s*{body}\s*{name}\s*;", text
    ):
        fields = (
            re.split(r"[,\[]", field)[0].split()[:-1] for field in found[found.lastindex or 0].split(";")
        )
        kinds = {_resolved(text, " ".join(words), depth + 1) for words in fields if words}
        # Vectors among the fields may leave padding between them.
        is_uniform = len(kinds) == 1 and not re.search(r"[*:]|[a-z]\d+\s+\w", found[0])
        return kinds.pop() if is_uniform else Element()
    alias = re.search(rf"\btypedef\s+([\w\s]+?)\s+{name}\s*;", text)
    return _resolved(text, alias[1], depth + 1) if alias else Element()


@lru_cache(maxsize=256)
def element_behind(text: str, kernel: str, index: int) -> Element:
    """`text` has been preprocessed. A pointer to bytes that is cast to one other type holds that."""
    parameters = kernel_signatures(text).get(kernel, ())
    if index >= len(parameters) or not parameters[index].is_pointer:
        return Element()
    declared = _resolved(text, parameters[index].type)
    if declared.type in ("byte", "char", "uchar"):
        cast = rf"\(([\w\s]+)\*\s*\)[\s(&]*{re.escape(parameters[index].name)}\b"
        casts = {_resolved(text, name) for name in re.findall(cast, only_kernels(text, [kernel]))}
        return declared if not casts else casts.pop() if len(casts) == 1 else Element()
    return declared


@lru_cache(maxsize=256)
def coarsest_arithmetic(text: str, options: str, kernel: str) -> str:
    """Returns the least exact floating-point type that the kernel computes in, or "" if it has none.

    Functions and options that give up accuracy count as half.
    """
    tokens = list(flat_tokens(only_kernels(text, [kernel])))
    words = {token.text for token in tokens if token.kind == "word"}
    types = {
        found[1] for word in words if (found := re.search(r"(?:^|_)(half|float|double)\d*(?:_|$)", word))
    }
    if any(token.kind == "number" and re.fullmatch(r"\d*\.\d*f?|[\d.]+e.*", token.text) for token in tokens):
        types.add("float" if "double" not in types else "double")
    is_loose = any(word.startswith(("native_", "half_")) for word in words)
    is_loose |= any(option in options for option in INEXACT_OPTIONS)
    if types and (is_loose or ("half" in types and "cl_khr_fp16" in text)):
        return "half"
    return "" if not types else "double" if types == {"double"} else "float"
