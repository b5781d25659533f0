"""Takes the author's words out of a program: comments, names and the contents of strings."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, count

from clmin.kernel.edit import Edit
from clmin.kernel.names import Names, Role, find_names
from clmin.kernel.tokens import Token, comments, flat_tokens, strip_comments
from clmin.kernel.vocabulary import PRAGMA_WORDS, has_driver_prefix
from clmin.offers import Offer, by_halves

_PREFIXES = {"kernel": "k", "function": "f", "type": "t", "macro": "M", "label": "l", "variable": "v"}
_LETTERS = "abcdeghijmnpqu"
_NEUTRAL = re.compile(r"[a-z]|[kftMlv]\d{1,4}")
_IN_STRING = re.compile(
    r"""(?P<kept>%[-+ #0]*\d{0,3}(?:\.\d{0,3})?(?:v\d{1,2})?(?:hh|hl|h|l)?[diouxXfFeEgGaAcsp%]|\\[nt]|[ ])
    |\\x[0-9a-fA-F]+|\\[0-7]{1,3}|\\.|.""",
    re.VERBOSE | re.DOTALL,
)
_WORD = re.compile(r"[^\W\d]\w*")
_COMMENTS = "/**/"
"""Stands for all the comments among the words and strings that are to go."""


def neutral_versions(
    text: str, options: str, kernels: Collection[str], taken: Collection[str] = ()
) -> Iterator[Offer[Edit]]:
    """Offers to replace everything in one edit. If that is refused, all that can be, by halves."""
    stripped = strip_comments(text)
    names = find_names(stripped, options)
    replacements = _new_names(names, kernels, taken) | _new_strings(names)
    # Splices must go with the comments, as they may lie within a name.
    sources = {True: (stripped, names), False: (text, find_names(text, options))}

    def edit(done: Sequence[str], group: Sequence[str]) -> Edit:
        chosen = {old: replacements[old] for old in (*done, *group) if old in replacements}
        source, found = sources[_COMMENTS in done or _COMMENTS in group]
        renamed = ((old, chosen[old]) for old in group if old in chosen and _is_kernel(names, kernels, old))
        new_text = _rewritten(source, found.in_text, chosen)
        return Edit(new_text, _rewritten(options, found.in_options, chosen), renamed=tuple(renamed))

    return by_halves([*([_COMMENTS] if stripped != text else []), *replacements], edit)


def original_words(text: str, original: str) -> list[str]:
    """The names, strings and comments of `original` that `text` still holds, neutral names aside."""
    names = find_names(original)
    tokens = list(flat_tokens(text))
    remarks = comments(text)
    prose = "\n".join([*remarks, *(token.text for token in tokens if token.kind == "string")])
    present = {token.text for token in tokens} | set(_WORD.findall(prose))
    words = [word for word in names.roles if word in present and not _is_neutral(word)]
    strings = [old[1:-1] for old in _new_strings(names) if old in present]
    kept_remarks = set(comments(original)).intersection(remarks)
    return list(dict.fromkeys([*words, *strings, *(remark for remark in remarks if remark in kept_remarks)]))


def _is_neutral(word: str) -> bool:
    return _NEUTRAL.fullmatch(word) is not None or not word.strip("x")


def _is_kernel(names: Names, kernels: Collection[str], word: str) -> bool:
    return word in kernels or names.roles.get(word) == "kernel"


def _new_names(names: Names, kernels: Collection[str], taken: Collection[str]) -> dict[str, str]:
    used = {*names.words, *taken, *kernels}

    def supply(role: Role) -> Iterator[str]:
        first = {"kernel": "k", "variable": _LETTERS}.get(role, "")
        numbered = (f"{_PREFIXES[role]}{number}" for number in count(1))
        return (name for name in chain(first, numbered) if name not in used)

    supplies: dict[Role, Iterator[str]] = {}
    new_names = {}
    # The host's kernels get the first names.
    for word in sorted(names.roles, key=lambda word: word not in kernels):
        if not _is_neutral(word):
            role: Role = "kernel" if word in kernels else names.roles[word]
            new_names[word] = next(supplies.setdefault(role, supply(role)))
    return new_names


def _new_strings(names: Names) -> dict[str, str]:
    """Strings keep their length and printf's conversions, so that the kernel reads no other memory."""

    def blank(part: re.Match[str]) -> str:
        is_escape = part[0].startswith("\\")
        return part["kept"] or "x" * (1 if is_escape else len(part[0].encode(errors="surrogateescape")))

    strings = {}
    for token in names.in_text:
        if token.kind == "string" and not _is_pragma(token.text):
            blanked = '"' + _IN_STRING.sub(blank, token.text[1:-1]) + '"'
            if blanked != token.text:
                strings[token.text] = blanked
    return strings


def _is_pragma(string: str) -> bool:
    first, *rest = _WORD.findall(string) or [""]
    is_directive = first in ("unroll", "nounroll", "OPENCL", "clang")
    return is_directive and all(word in PRAGMA_WORDS or has_driver_prefix(word) for word in rest)


def _rewritten(text: str, tokens: Sequence[Token], replacements: Mapping[str, str]) -> str:
    parts, position = [], 0
    for token in tokens:
        if token.text in replacements:
            parts += [text[position : token.start], replacements[token.text]]
            position = token.end
    return "".join([*parts, text[position:]])
