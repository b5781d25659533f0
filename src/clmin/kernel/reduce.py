"""Reduces a program's source. A candidate costs a cold build, so the order serves to need few of them."""

from collections.abc import Callable, Collection
from functools import lru_cache, partial

from clmin.kernel.change import Change
from clmin.kernel.edit import FirstAccepted
from clmin.kernel.passes import brackets, declarations, expressions, statements
from clmin.kernel.passes.depth import shorten_deep_nesting
from clmin.kernel.program import Program
from clmin.kernel.search import Search

_Levels = Callable[[Program], list[dict[int, Change]]]


def reduce_source(text: str, options: str, kernels: Collection[str], first_accepted: FirstAccepted) -> None:
    """Offers ever smaller sources until none is accepted. The `kernels` stay.

    With no `kernels`, the program is taken never to run, and may lose initialisers and the ends of loops.
    """
    search = Search(text, options, kernels, first_accepted)
    search.try_first(declarations.skeletons(search.program))
    size = None
    while search.size != size:
        size = search.size
        _remove_code(search)
        _simplify_code(search)
        _remove_trimmings(search)
        if search.size == size:
            _by_levels(search, brackets.bracket_levels)
            search.try_together(brackets.loose_tokens)
        search.reconsider()


def _remove_code(search: Search) -> None:
    search.try_first(declarations.unreachable_code(search.program))
    search.try_together(declarations.unused_declarations)
    shorten_deep_nesting(search)
    _by_levels(search, statements.statement_levels)
    search.try_each(statements.deletions_that_spare_declarations)
    search.try_together(declarations.directives)


def _simplify_code(search: Search) -> None:
    search.try_each(statements.unwrapped_statements)
    search.try_together(expressions.shorter_initialiser_lists)
    search.try_each(expressions.simpler_expressions)
    search.try_each(expressions.variables_removed)


def _remove_trimmings(search: Search) -> None:
    def seldom_needed(program: Program) -> dict[int, Change]:
        return (
            declarations.unused_parameters(program)
            | declarations.qualifiers(program)
            | declarations.idle_typedefs(program)
            | declarations.unused_enumerators(program)
            | statements.idle_syntax(program)
            | expressions.idle_parentheses(program)
        )

    search.try_together(seldom_needed)
    search.try_together(declarations.unused_fields)
    search.try_together(declarations.attributes)
    search.try_each(declarations.unused_results)


def _by_levels(search: Search, find: _Levels) -> None:
    find = lru_cache(maxsize=1)(find)

    def level(depth: int, program: Program) -> dict[int, Change]:
        levels = find(program)
        return levels[depth] if depth < len(levels) else {}

    depth = 0
    while depth < len(find(search.program)):
        search.try_together(partial(level, depth))
        depth += 1
