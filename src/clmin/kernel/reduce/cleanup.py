"""Takes out what an edit has left idle. That seldom loses a failure, so it gets no build of its own."""

from collections.abc import Collection, Iterator
from copy import copy

from clmin.kernel.reduce.change import Change, apart, combine
from clmin.kernel.reduce.passes import declarations, expressions, statements
from clmin.kernel.reduce.search import Candidate, Search
from clmin.kernel.reduce.variant import Variant

_WORTH_ANOTHER_PASS = 0.02  # the share of the tokens that the last one took


def _idle_parts(program: Variant) -> Iterator[Change]:
    yield from declarations.unreachable_code(program)
    yield from declarations.unused_declarations(program)
    yield from statements.dead_stores(program)
    # An argument or an initial value may do something, though nobody reads it.
    effects = {node.start for node in program.nodes if expressions.is_effect(program, node)}
    unread = (*declarations.unused_parameters(program), *statements.unused_variables(program))
    yield from (change for change in unread if all(map(effects.isdisjoint, change.removed)))
    yield from statements.idle_syntax(program)
    yield from expressions.idle_parentheses(program)


def cleaned_up(search: Search, candidate: Candidate, spared: Collection[int]) -> Candidate:
    """Returns the candidate itself if nothing can go. The tokens with a `spared` identity stay."""
    branch = copy(search)
    while True:
        branch.accept(before := candidate)
        staying = (index for index, token in enumerate(branch.program.tokens) if token.start in spared)
        changes = list(apart(_idle_parts(branch.program), lambda each: each, staying))
        # Edits that are each allowed may not be so together.
        while changes and not (smaller := branch.candidate(combine(changes))):
            del changes[len(changes) // 2 :]
        candidate = smaller if changes and smaller else candidate
        if before.size[0] - candidate.size[0] <= _WORTH_ANOTHER_PASS * before.size[0]:
            return candidate
