"""Has a program say which of its branches run, and deletes the others."""

import re
from collections import defaultdict
from collections.abc import Collection

from clmin.kernel.parse.source import ParsedSource, parse
from clmin.kernel.parse.syntax import Node
from clmin.kernel.reduce.change import delete, is_body
from clmin.kernel.reduce.search import Search

_PRINTED = re.compile(r"clmin-ran (\d+)\n")


def _branches(program: ParsedSource) -> list[Node]:
    bodies = (node for node in program.nodes if is_body(node) and not node.parent.has_error)
    return [node for node in bodies if node.parent.kind not in ("function_definition", "switch_statement")]


def with_markers(text: str) -> str | None:
    """Returns None for a program without a branch."""
    program = parse(text)
    before: dict[int, str] = defaultdict(str)
    after: dict[int, str] = defaultdict(str)
    for branch in _branches(program):
        before[branch.start] += f'{{ printf("clmin-ran {branch.start}\\n"); '
        after[branch.stop - 1] += " }"
    words = (before[i] + token.text + after[i] for i, token in enumerate(program.tokens))
    return "\n".join(words) + "\n" if before else None


def executed_part(text: str, kernels: Collection[str], printed: str) -> str:
    """`printed` is what `with_markers` of that text printed."""
    search = Search.of(text, kernels)
    ran = set(map(int, _PRINTED.findall(printed)))
    idle = (branch for branch in _branches(search.program) if branch.start not in ran)
    # With its only branch, an `if` or a loop goes whole; what its head does is seldom missed.
    wholes = (
        b.parent if b.parent.kind == "else_clause" or not b.parent.child("alternative") else b for b in idle
    )
    changes = [change for node in wholes if search.is_open(change := delete(node.span))]
    candidate = search.candidate(delete(*(span for change in changes for span in change.removed)))
    return candidate.edit.text if candidate else text
