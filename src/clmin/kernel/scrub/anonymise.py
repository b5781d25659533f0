"""Takes the author's words out of a program: comments, names, literals and paths."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count

from clmin.kernel.edit import Edit
from clmin.kernel.parse.literals import character_value, read_number, string_parts
from clmin.kernel.parse.source import parse
from clmin.kernel.parse.tokens import quoted_tokens, rewritten, strip_comments
from clmin.kernel.parse.vocabulary import PRAGMA_WORDS, is_builtin
from clmin.kernel.scrub.names import Names, Place, Role, find_names
from clmin.offers import NEARLY_SURE, Offer, by_halves, in_groups

NEUTRAL_PATH_PART = re.compile(r"include|\.{0,2}|[hd]\d+(\.h)?")
_PREFIXES = {"kernel": "k", "function": "f", "type": "t", "macro": "M", "label": "l", "variable": "v"}
_LETTERS = "abcdeghijmnpqu"
_NEUTRAL = re.compile(r"[a-z]|[kftMlv]\d{1,4}|x+")
_VISIBLE = re.compile(r"[^\s\\]")  # a backslash may splice two lines
_LONG_NAME = 16  # a shorter one fills no buffer, and is not worth a build
_COMMENTS = ("comments", "")

# The new text for each kind and old text. What one change holds is replaced together or not at all.
Change = Mapping[tuple[str, str], str]
Group = Sequence[Change]


def neutral_versions(
    text: str, options: str, kernels: Collection[str], taken: Collection[str] = ()
) -> Iterator[Offer[Edit]]:
    """Offers to replace everything in one edit.

    If that is refused, it offers what is plainly the author's and then what may be the driver's, each by
    halves. Last comes what is likely to be refused, and would have spoilt the first offer.
    """
    stripped = strip_comments(text)
    # Splices must go with the comments, as they may lie within a name.
    names = find_names(stripped, options)
    with_comments = names if stripped == text else find_names(text, options)
    plain, doubtful, unlikely = _changes(stripped, names, _new_names(names, kernels, taken))
    if stripped != text:
        plain.insert(0, {_COMMENTS: ""})

    def edit(done: Group, group: Group) -> Edit:
        chosen, new = _merged([*done, *group]), _merged(group)
        source, found = (stripped, names) if _COMMENTS in chosen else (text, with_comments)
        renamed = tuple((old, name) for (kind, old), name in new.items() if kind == "name")
        new_text = _rewritten(source, found.in_text, chosen)
        return Edit(new_text, _rewritten(options, found.in_options, chosen), renamed=renamed)

    def at_last(done: Group) -> Iterator[Offer[Edit]]:
        changed = _merged(done).keys()
        rest = [change for change in unlikely if changed.isdisjoint(change)]
        return by_halves(rest, lambda more, group: edit([*done, *more], group))

    if plain and doubtful:
        yield Offer(edit((), plain + doubtful), partial(at_last, plain + doubtful), chance=NEARLY_SURE)
    yield from in_groups([plain, doubtful], edit, at_last)


def without_error_text(text: str) -> str:
    """Blanks what `#error` and `#warning` say. Words keep their lengths, so that two texts still differ."""
    if "error" not in text and "warning" not in text:
        return text
    said = (each.operands for each in parse(text).directives.values() if each.name in ("error", "warning"))
    return rewritten(text, ((each, _VISIBLE.sub("x", each.text)) for tokens in said for each in tokens))


def shared_names(programs: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Returns new names for those that several programs have. Each is a text and its options."""
    found = [find_names(*program) for program in programs]
    counts = Counter(word for names in found for word in names.roles)
    shared = [(word, role) for names in found for word, role in names.roles.items() if counts[word] > 1]
    # A program that only uses a name takes it for a variable's.
    roles = dict(shared) | {word: role for word, role in shared if role != "variable"}
    used = [place.text for names in found for place in (*names.in_text, *names.in_options)]
    return _new_names(replace(found[0], roles=roles), (), used) if roles else {}


def with_names(text: str, options: str, new_names: Mapping[str, str]) -> Edit:
    found, change = find_names(text, options), {("name", old): new for old, new in new_names.items()}
    words = tuple((old, new) for old, new in new_names.items() if old in found.roles)
    return Edit(
        _rewritten(text, found.in_text, change), _rewritten(options, found.in_options, change), renamed=words
    )


def _merged(group: Group) -> Change:
    return {key: new for change in group for key, new in change.items()}


def _changes(
    text: str, names: Names, new_names: Mapping[str, str]
) -> tuple[list[Change], list[Change], list[Change]]:
    """Returns those that should be accepted, those that may not be, and those that probably will not."""
    plain, doubtful, unlikely = list[Change](), list[Change](), list[Change]()
    found = dict.fromkeys((place.kind, place.text) for place in (*names.in_text, *names.in_options))
    for word, new in new_names.items():
        change = {("name", word): new}
        if ("selector", word) in found:
            # Without types, only the compiler can tell whether `.rgb` is a field or a vector's components.
            as_field = change | {("selector", word): new}
            is_field = any(each.kind == "field" and each.name == word for each in parse(text).symbols)
            doubtful.append(as_field if is_field else change)
            unlikely.append(change if is_field else as_field)
        else:
            (doubtful if word in names.doubtful else plain).append(change)
    # A name that cannot be replaced may be needed for its length.
    blanks = {"x" * len(word): word for word in new_names if len(word) >= _LONG_NAME}
    unlikely += [{("name", word): blank} for blank, word in blanks.items() if ("name", blank) not in found]
    has_includes = any(place.kind == "path" for place in names.in_text)
    for kind, old in found:
        if (new := _stand_in(kind, old)) != old:
            is_needed = kind == "option" or (kind == "path" and has_includes)
            (unlikely if is_needed else doubtful if old in names.doubtful else plain).append(
                {(kind, old): new}
            )
    return plain, doubtful, unlikely


def _new_names(names: Names, kernels: Collection[str], taken: Collection[str]) -> dict[str, str]:
    used = {*(place.text for place in (*names.in_text, *names.in_options)), *taken, *kernels}

    def supply(role: Role) -> Iterator[str]:
        first = {"kernel": "k", "variable": _LETTERS}.get(role, "")
        numbered = (f"{_PREFIXES[role]}{number}" for number in count(1))
        return (name for name in chain(first, numbered) if name not in used)

    supplies: dict[Role, Iterator[str]] = {}
    new_names = {}
    # The host's kernels get the first names.
    for word in sorted(names.roles, key=lambda word: word not in kernels):
        if not _NEUTRAL.fullmatch(word):
            role: Role = "kernel" if word in kernels else names.roles[word]
            new_names[word] = next(supplies.setdefault(role, supply(role)))
    return new_names


def _stand_in(kind: str, text: str) -> str:
    match kind:
        case "string" if not _is_pragma(text):
            # The same length and conversions, so that a kernel reads no other memory.
            parts = (part if isinstance(part, str) else "x" * len(part) for part in string_parts(text))
            return '"' + "".join(parts) + '"'
        case "character":
            if (value := character_value(text)) >= 0:
                # Unlike a quote, a digit would fuse with its neighbour, as in case'a'...'z'.
                return f" {value}{'u' * text.startswith('U')} "
            return f"({value + 1} - 1)" if value == -(1 << 31) else f"({value})"
        case "number":
            return "0"
        case "path":
            return re.sub(r"""[^/"']+""", lambda part: _blank_path_part(part[0]), text)
        case "option":
            return re.sub(r"""[^-/"']""", "x", text)
    return text


def _blank_path_part(part: str) -> str:
    return part if NEUTRAL_PATH_PART.fullmatch(part) else "x" * len(part)


def _is_pragma(string: str) -> bool:
    """Whether it is a pragma of known words, which a macro may hand to `_Pragma`."""
    words = [
        each.text for each in quoted_tokens(string) if each.kind != "symbol" and not read_number(each.text)
    ]
    is_directive = bool(words) and words[0] in ("unroll", "nounroll", "OPENCL", "clang")
    return is_directive and "\\" not in string and all(w in PRAGMA_WORDS or is_builtin(w) for w in words)


def _rewritten(text: str, places: Sequence[Place], change: Change) -> str:
    return rewritten(text, ((place, change[place[:2]]) for place in places if place[:2] in change))
