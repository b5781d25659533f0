"""The order of a module's edits. Each costs the driver a build, so the boldest come first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from typing import TypeVar

from clmin.kernel.spirv import branches, instructions, simplify, tools
from clmin.kernel.spirv.divisors import risky_operands
from clmin.kernel.spirv.inlining import inlined
from clmin.kernel.spirv.instructions import Shortcut
from clmin.kernel.spirv.liveness import root_names, swept, without_remains, without_roots
from clmin.kernel.spirv.module import Module
from clmin.kernel.spirv.specialisation import spec_ids, specialised
from clmin.offers import Offer, in_groups

T = TypeVar("T")
Offers = Iterator[Offer[Module]]
Then = Callable[[Module], Offers]
Step = Callable[[Module], Module]

_PATIENCE = 8  # refusals in a row after which values are left alone, unless the search is thorough


@dataclass(frozen=True)
class Demands:
    """What the calls, and the other programs, need of a module."""

    kernels: frozenset[str] = frozenset()
    symbols: frozenset[str] = frozenset()  # for linking
    spec_ids: frozenset[int] = frozenset()
    fixed_parameters: bool = False  # some kernel's name is not known, so its arguments cannot follow


def _size(module: Module) -> tuple[int, ...]:
    return len(module.instructions) - module.globals_end, len(module.instructions), len(module.data)


def _is_worth_a_build(candidate: Module, current: Module) -> bool:
    return _size(candidate) < _size(current) and tools.is_as_valid(candidate.data, current.data)


def _defined(before: Module, edited: Module | None) -> Module | None:
    """No edit may give a division or a shift another operand that could make it undefined."""
    if edited is None or not risky_operands(edited) <= risky_operands(before):
        return None
    return instructions.with_variables_set(before, edited)


def _in_groups(
    kind: str,
    edit: Callable[[Sequence[T]], Module | None],
    groups: list[Sequence[T]],
    start: Module,
    then: Then,
) -> Offers:
    """Offers each group, and the halves of a refused one. `edit` gets all that are to go from `start`."""

    @lru_cache(maxsize=4)
    def edited(chosen: Sequence[T]) -> Module:
        return (edit(chosen) if chosen else None) or start

    def propose(done: Sequence[T], group: Sequence[T]) -> Module | None:
        current, candidate = edited(done), edited((*done, *group))
        return candidate if _is_worth_a_build(candidate, current) else None

    return in_groups(groups, propose, lambda done: then(edited(done)), kind, 0.5)


def _end(module: Module) -> Offers:
    return iter(())


def dropping_roots(demands: Demands, module: Module, then: Then = _end) -> Offers:
    idle = [name for name in root_names(module) if name not in demands.kernels | demands.symbols]
    return _in_groups("roots", partial(without_roots, module), [idle], module, then)


def _simplifying(steps: Sequence[Step], module: Module, then: Then) -> Offers:
    def edit(chosen: Sequence[Step]) -> Module:
        return reduce(lambda edited, step: step(edited), chosen, module)

    return _in_groups("simplify", edit, [steps], module, then)


def _removing(one_by_one: bool, module: Module, then: Then) -> Offers:
    def edit(places: Sequence[int]) -> Module | None:
        return _defined(module, instructions.without_places(module, places))

    # The last go first, since what they need then goes with them.
    places = instructions.removable_places(module)[::-1]
    return _in_groups("effects", edit, [[each] for each in places] if one_by_one else [places], module, then)


def _choosing(way: int, module: Module, then: Then) -> Offers:
    def edit(labels: Sequence[int]) -> Module | None:
        edited = branches.with_choices_made(module, labels, way)
        return _defined(module, edited and without_remains(module, edited))

    return _in_groups("branches", edit, [branches.choices(module)], module, then)


def _cutting_short(
    thorough: bool, module: Module, then: Then, tried: frozenset[Shortcut] = frozenset()
) -> Offers:
    """After a refusal comes one that saves half as much: the failure is often in the middle of a chain."""
    ranked = sorted(instructions.shortcuts(module), reverse=True)
    left = [(saving, each) for saving, each in ranked if each not in tried]
    refusals, limit = 0, len(module.instructions)
    while left and (thorough or refusals < _PATIENCE):
        saving, shortcut = left.pop(next((i for i, each in enumerate(left) if each[0] <= limit), 0))
        tried |= {shortcut}
        candidate = _defined(module, instructions.with_shortcut(module, shortcut))
        if candidate and _is_worth_a_build(candidate, module):
            yield Offer(candidate, partial(_cutting_short, thorough, candidate, then, tried), "values")
            refusals, limit = refusals + 1, saving // 2
    yield from then(module)


def reductions(module: Module, demands: Demands, may_change_results: bool, thorough: bool = False) -> Offers:
    """Every offer is smaller than the last that was accepted, and valid if that was."""
    steps: list[Step] = [
        swept,
        simplify.without_promises,
        lambda each: specialised(each, dict.fromkeys(set(spec_ids(each).values()) - demands.spec_ids)),
        partial(inlined, needed=demands.symbols),
        simplify.with_variables_as_values,
        partial(simplify.without_unused_parameters, also_of_kernels=not demands.fixed_parameters),
        simplify.without_needless_features,
    ]
    rounds: list[Callable[[Module, Then], Offers]] = [
        partial(dropping_roots, demands),
        partial(_simplifying, steps),
    ]
    if may_change_results:
        rounds += [partial(_removing, False), partial(_choosing, -1), partial(_choosing, 0)]
        rounds += [partial(_cutting_short, thorough), partial(_removing, True), partial(_simplifying, steps)]

    def from_round(number: int, current: Module) -> Offers:
        return rounds[number](current, partial(from_round, number + 1)) if rounds[number:] else _end(current)

    return from_round(0, module)
