"""Takes the author's words out of a program: comments, names, literals and paths."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count

from clmin.kernel.edit import Edit
from clmin.kernel.parse.tokens import strip_comments
from clmin.kernel.parse.vocabulary import PRAGMA_WORDS, is_builtin
from clmin.kernel.scrub.literals import blank_string, character_as_number
from clmin.kernel.scrub.names import Names, Place, Role, find_names
from clmin.offers import NEARLY_SURE, Offer, halves

NEUTRAL_PATH_PART = re.compile(r"include|\.{0,2}|[hd]\d+(\.h)?")
_PREFIXES = {"kernel": "k", "function": "f", "type": "t", "macro": "M", "label": "l", "variable": "v"}
_LETTERS = "abcdeghijmnpqu"
_NEUTRAL = re.compile(r"[a-z]|[kftMlv]\d{1,4}|x+")
_WORD = re.compile(r"[^\W\d]\w*")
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
    plain, doubtful, unlikely = _changes(names, _new_names(names, kernels, taken))
    if stripped != text:
        plain.insert(0, {_COMMENTS: ""})

    def edit(done: Change, new: Change) -> Edit:
        chosen = {**done, **new}
        source, found = (stripped, names) if _COMMENTS in chosen else (text, with_comments)
        renamed = tuple(
            (old, name)
            for (kind, old), name in new.items()
            if kind == "name" and (old in kernels or names.roles[old] == "kernel")
        )
        new_text = _rewritten(source, found.in_text, chosen)
        words = tuple((old, name) for (kind, old), name in new.items() if kind == "name")
        return Edit(new_text, _rewritten(options, found.in_options, chosen), renamed=renamed, words=words)

    if plain and doubtful:
        everything = _merged([*plain, *doubtful])
        yield Offer(edit({}, everything), partial(_in_turn, edit, everything, [unlikely]), chance=NEARLY_SURE)
    yield from _in_turn(edit, {}, [plain, doubtful, unlikely])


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
    rewritten = _rewritten(text, found.in_text, change), _rewritten(options, found.in_options, change)
    return Edit(*rewritten, renamed=words, words=words)


def _merged(group: Group) -> Change:
    return {key: new for change in group for key, new in change.items()}


def _in_turn(
    edit: Callable[[Change, Change], Edit], done: Change, groups: list[Group]
) -> Iterator[Offer[Edit]]:
    """Offers each group, whole and then by halves, less the changes that overlap an accepted one."""
    while groups:
        group, *groups = groups
        if group := [change for change in group if done.keys().isdisjoint(change)]:
            new = _merged(group)
            yield Offer(edit(done, new), partial(_in_turn, edit, {**done, **new}, groups), chance=NEARLY_SURE)
            groups = [*halves(group), *groups]


def _changes(names: Names, new_names: Mapping[str, str]) -> tuple[list[Change], list[Change], list[Change]]:
    """Returns those that should be accepted, those that may not be, and those that probably will not."""
    plain, doubtful, unlikely = list[Change](), list[Change](), list[Change]()
    found = dict.fromkeys((place.kind, place.text) for place in (*names.in_text, *names.in_options))
    for word, new in new_names.items():
        change = {("name", word): new}
        if ("selector", word) in found:
            # Without types, only the compiler can tell whether `.rgb` is a field or a vector's components.
            as_field = change | {("selector", word): new}
            doubtful.append(as_field if word in names.fields else change)
            unlikely.append(change if word in names.fields else as_field)
        else:
            (doubtful if word in names.doubtful else plain).append(change)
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
            return blank_string(text)
        case "character":
            return character_as_number(text)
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
    first, *rest = _WORD.findall(string) or [""]
    is_directive = first in ("unroll", "nounroll", "OPENCL", "clang")
    return is_directive and all(word in PRAGMA_WORDS or is_builtin(word) for word in rest)


def _rewritten(text: str, places: Sequence[Place], replacements: Change) -> str:
    parts, position = [], 0
    for kind, old, start in places:
        if (new := replacements.get((kind, old))) is not None:
            # Unlike a quote, a digit would fuse with its neighbour, as in case'a'...'z'.
            parts += [text[position:start], f" {new} " if kind == "character" else new]
            position = start + len(old)
    return "".join([*parts, text[position:]])
