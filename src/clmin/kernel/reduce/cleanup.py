"""Takes out what an edit has left idle. That seldom loses a failure, so it gets no build of its own."""

from collections.abc import Collection, Iterator
from copy import copy

from clmin.kernel.reduce.change import Change, combine
from clmin.kernel.reduce.passes import declarations, expressions, statements
from clmin.kernel.reduce.search import Candidate, Search
from clmin.kernel.reduce.variant import Variant

_FINDERS = (
    declarations.unreachable_code,
    declarations.unused_declarations,
    declarations.unused_parameters,
    statements.unused_variables,
    statements.dead_stores,
    statements.idle_syntax,
    expressions.idle_parentheses,
)
_WORTH_ANOTHER_PASS = 0.02  # the share of the tokens that the last one took


def _idle_parts(program: Variant, spared: Collection[int]) -> Iterator[Change]:
    taken = {index for index, token in enumerate(program.tokens) if token.start in spared}
    for change in (change for find in _FINDERS for change in find(program)):
        tokens = {index for span in change.removed for index in span}
        if tokens and taken.isdisjoint(tokens):
            taken |= tokens
            yield change


def cleaned_up(search: Search, candidate: Candidate, spared: Collection[int]) -> Candidate:
    """Returns the candidate itself if nothing can go. The tokens with a `spared` identity stay."""
    branch = copy(search)
    while True:
        branch.accept(before := candidate)
        changes = list(_idle_parts(branch.program, spared))
        # Edits that are each allowed may not be so together.
        while changes and not (smaller := branch.candidate(combine(changes))):
            del changes[len(changes) // 2 :]
        candidate = smaller if changes and smaller else candidate
        if before.size[0] - candidate.size[0] <= _WORTH_ANOTHER_PASS * before.size[0]:
            return candidate
