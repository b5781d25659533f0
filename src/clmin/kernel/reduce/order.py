"""Reduces a program's source. A candidate costs a cold build, so the order serves to need few of them.

The number beside a step is a first guess at how often its edits are accepted. It steers speculation only.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import lru_cache, partial, wraps

from clmin.kernel.edit import Edit
from clmin.kernel.reduce.agenda import Agenda, Decide, Proposal, Try, each, first, offers, on_budget, together
from clmin.kernel.reduce.change import Change, delete
from clmin.kernel.reduce.liveness import dead_assignments
from clmin.kernel.reduce.passes import brackets, declarations, expressions, statements, values
from clmin.kernel.reduce.passes.depth import shorten_deep_nesting
from clmin.kernel.reduce.search import PROGRAMS_IN_PLAY, Search
from clmin.kernel.reduce.variant import Variant
from clmin.offers import Offer

_TOKENS_FOR_A_REFUSAL = 5


def reductions(
    text: str, options: str, kernels: Collection[str], is_thorough: bool = True
) -> Iterator[Offer[Edit]]:
    """Offers ever smaller sources until none is accepted. The `kernels` stay.

    With no `kernels`, the program is taken never to run, and may lose the ends of its loops.
    Unless it is thorough, edits within statements have a budget of refusals, in proportion to the text.
    """
    search = Search.of(text, kernels, options)
    if not is_thorough:
        search = replace(search, spare_refusals=search.size[0] / _TOKENS_FOR_A_REFUSAL)
    steps = (partial(_remove_code, None), _stop_slicing, *_REMOVE_MORE, *_REWRITE, *_REMOVE_TRIMMINGS)
    return offers(search, (first(declarations.skeletons, 0.2), _slice, partial(_round, steps, None)))


def _slice(search: Search) -> tuple[Search, Agenda]:
    """Dead assignments can matter to a compiler. If those that are there do not, later ones go unasked."""

    def from_now_on(sliced: Search) -> tuple[Search, Agenda]:
        return replace(sliced, slices=True), ()

    if not search.program.kernels:
        return search, ()  # only the compiler sees it, and that does not care what reaches memory
    if not (dead := dead_assignments(search.program)):
        return from_now_on(search)
    proposal = Proposal(delete(*(statement.span for statement in dead)), (from_now_on,))
    return search, (Try(lambda _: [proposal], dead_assignments.__name__, 0.8),)


def _stop_slicing(search: Search) -> tuple[Search, Agenda]:
    """Later rounds then retry the deletions that were refused, without what they took along."""
    return replace(search, slices=False), ()


def reachable_part(text: str, kernels: Collection[str]) -> str:
    """Returns the text without the declarations that those kernels do not lead to."""
    search = Search.of(text, kernels)
    # With no kernel it may be a library, or be there only to be compiled.
    candidates = map(search.candidate, declarations.unreachable_code(search.program) if kernels else ())
    return next((candidate.edit.text for candidate in candidates if candidate), text)


def _round(steps: Agenda, size_before: tuple[int, int] | None, search: Search) -> tuple[Search, Agenda]:
    if search.size == size_before:
        return search, ()
    again = partial(_round, steps, search.size)
    return search.reconsidering(), (*steps, partial(_if_stuck, search.size), again)


def _remove_code(tokens_before: int | None, search: Search) -> tuple[Search, Agenda]:
    """Repeats while that halves the program: long lists are cut coarsely, and what follows goes singly."""
    tokens = search.size[0]
    if tokens_before is not None and 2 * tokens >= tokens_before:
        return search, ()
    return search, (*_REMOVE_CODE, partial(_remove_code, tokens))


def _if_stuck(size_before: tuple[int, int], search: Search) -> tuple[Search, Agenda]:
    return search, _REMOVE_TOKENS if search.size == size_before else ()


def _by_levels(
    find: Callable[[Variant], list[dict[int, Change]]], chance: float, gains_little: bool = False
) -> Decide:
    levels = lru_cache(maxsize=PROGRAMS_IN_PLAY)(find)

    def from_depth(depth: int, search: Search) -> tuple[Search, Agenda]:
        @wraps(find)
        def level(program: Variant) -> dict[int, Change]:
            return levels(program)[depth] if depth < len(levels(program)) else {}

        step = replace(together(level, chance), gains_little=gains_little)
        return search, (step, partial(from_depth, depth + 1)) if depth < len(levels(search.program)) else ()

    return partial(from_depth, 0)


def _seldom_needed(program: Variant) -> dict[int, Change]:
    return (
        declarations.unused_parameters(program)
        | declarations.qualifiers(program)
        | declarations.idle_typedefs(program)
        | declarations.unused_enumerators(program)
        | statements.idle_syntax(program)
        | expressions.idle_parentheses(program)
    )


_REMOVE_CODE: Agenda = (
    first(declarations.unreachable_code, 0.8),
    together(declarations.unused_declarations, 0.5),
    shorten_deep_nesting,
    _by_levels(statements.statement_levels, 0.4),
)
_REMOVE_MORE: Agenda = (
    on_budget(each(statements.deletions_that_spare_declarations, 0.3)),
    together(declarations.directives, 0.6),
)
_REWRITE: Agenda = (
    on_budget(each(values.inlined_functions, 0.7)),
    on_budget(together(values.folded_constants, 0.85)),
    on_budget(each(statements.unwrapped_statements, 0.5)),
    on_budget(together(expressions.shorter_initialiser_lists, 0.6)),
    on_budget(each(expressions.simpler_expressions, 0.5)),
    on_budget(each(expressions.variables_removed, 0.5)),
    on_budget(together(values.small_numbers, 0.6)),
)
_REMOVE_TRIMMINGS: Agenda = (
    together(_seldom_needed, 0.85),
    together(declarations.unused_fields, 0.4),
    together(declarations.attributes, 0.5),
    each(declarations.unused_results, 0.5),
)
_REMOVE_TOKENS: Agenda = (
    _by_levels(brackets.bracket_levels, 0.1, gains_little=True),
    on_budget(together(brackets.loose_tokens, 0.2)),
)
