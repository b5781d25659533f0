"""Has a program say which of its branches run, and which values its expressions take."""

import math
import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from clmin.kernel.parse.syntax import Node
from clmin.kernel.reduce.change import Change, delete, is_body, replace_with
from clmin.kernel.reduce.passes.expressions import values_in
from clmin.kernel.reduce.value_types import SCALARS
from clmin.kernel.reduce.variant import Variant

_PRINTED = re.compile(r"clmin (\d+)(?: (\d+) (-?\d+))?\n")
# Each type, with the suffix of its literals. The narrow ones are promoted wherever they are used.
_TYPES = {"float": "f", "uint": "u", "long": "L", "ulong": "UL"} | dict.fromkeys(
    ("int", "bool", "char", "uchar", "short", "ushort"), ""
)
_NUMBERED = ", ".join(f"{name}: {number}" for number, name in enumerate(_TYPES))
_INTEGERS = ", ".join(f"{name}: v" for name in _TYPES if name != "float")
_PRELUDE = (
    f'#define CLMIN_SEEN(site, v) printf("clmin %d %d %ld\\n", site, _Generic(v, {_NUMBERED}, default: 99), '
    f"(long)_Generic(v, {_INTEGERS}, default: as_uint(_Generic(v, float: v, default: 0.0f))))\n"
)
_SHORTEST_WATCHED = 6  # tokens; less is hardly longer than its value
_Ends = tuple[int, int]  # the identities of an expression's first and last token


@dataclass(frozen=True)
class Profile:
    """By token identity, so it outlasts edits. It grows less true with each, which costs only refusals."""

    idle: frozenset[int] = frozenset()
    values: Mapping[_Ends, str] = field(default_factory=dict)

    def idle_branches(self, program: Variant) -> Iterator[Change]:
        for branch in _branches(program):
            if program.identity(branch.start) in self.idle:
                # With its only branch, an `if` or a loop goes whole; what its head does is seldom missed.
                is_alone = branch.parent.kind == "else_clause" or not branch.parent.child("alternative")
                yield delete((branch.parent if is_alone else branch).span)

    def known_values(self, program: Variant) -> Iterator[Change]:
        """What follows then computes what it did, so it stays defined, and takes the same branches."""
        for node in values_in(program) if self.values else ():
            if literal := self.values.get(_ends(program, node)):
                yield replace_with(program, node.span, literal)


def _ends(program: Variant, node: Node) -> _Ends:
    return program.identity(node.start), program.identity(node.stop - 1)


def _branches(program: Variant) -> Iterator[Node]:
    bodies = (node for node in program.nodes if is_body(node) and not node.parent.has_error)
    return (node for node in bodies if node.parent.kind != "switch_statement")


def _watched(program: Variant) -> Iterator[Node]:
    """Each is at most half of the one around it, which keeps the marks few and shallow."""
    around: list[Node] = []
    for node in values_in(program):
        while around and around[-1].stop <= node.start:
            around.pop()
        fits = _SHORTEST_WATCHED <= len(node.span) <= (len(around[-1].span) / 2 if around else math.inf)
        # One without a variable may stand where only a constant can.
        if fits and program.types.of(node) in SCALARS and any(map(program.names_a_variable, node.span)):
            around.append(node)
            yield node


def _literal(type_number: int, bits: int) -> str:
    if type_number >= len(_TYPES):
        return ""
    name, suffix = list(_TYPES.items())[type_number]
    value = struct.unpack("<f", struct.pack("<I", bits))[0] if name == "float" else bits
    value = value % (1 << 64) if name == "ulong" else value
    text = f"{value}{suffix}" if math.isfinite(value) else ""
    return f"({text})" if text.startswith("-") else text


class Marked:
    """The program, with a mark in each branch and, if `with_values`, around expressions."""

    def __init__(self, program: Variant, with_values: bool) -> None:
        self._program = program
        self._branches = [node for node in _branches(program) if node.parent.kind != "function_definition"]
        self._sites = [*self._branches, *(_watched(program) if with_values else ())]
        before, after = defaultdict[int, str](str), defaultdict[int, str](str)
        for number, node in sorted(enumerate(self._sites), key=lambda site: -len(site[1].span)):
            if node.is_statement:
                opening, closing = f'{{ printf("clmin {number}\\n"); ', " }"
            else:
                name = f"clmin_{number}"
                opening, closing = (
                    f"({{ __auto_type {name} = (",
                    f"); CLMIN_SEEN({number}, {name}); {name}; }})",
                )
            before[node.start] += opening
            after[node.stop - 1] = closing + after[node.stop - 1]
        words = (before[index] + token.text + after[index] for index, token in enumerate(program.tokens))
        self.text = _PRELUDE + "\n".join(words) + "\n" if self._sites else ""

    def profile(self, printed: str) -> Profile:
        seen = defaultdict[int, set[str]](set)
        for site, type_number, bits in set(_PRINTED.findall(printed)):
            seen[int(site)].add(bits and _literal(int(type_number), int(bits)))
        idle = (node for number, node in enumerate(self._branches) if number not in seen)
        sites = ((node, seen[number]) for number, node in enumerate(self._sites) if number in seen)
        return Profile(
            frozenset(self._program.identity(index) for node in idle for index in node.span),
            {_ends(self._program, node): min(each) for node, each in sites if len(each) == 1 and all(each)},
        )
