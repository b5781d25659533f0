"""Divides a plan into C functions, and decides where each variable is declared."""

import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from clmin.plan import steps as s
from clmin.render.names import Names
from clmin.render.survey import Survey, variables_made

# Compilers take more than linear time over one long function.
_MOST_STEPS = 250


@dataclass(frozen=True)
class Loop:
    times: int
    body: Sequence["Item"]


@dataclass(frozen=True, eq=False)
class Routine:
    """A lane's function, or a part of one; as an item of another routine, a call to it."""

    name: str
    items: Sequence["Item"]
    repeats: bool = False
    lane: s.Lane | None = None
    parts: list["Routine"] = field(default_factory=list)


Item: TypeAlias = "s.Step | Loop | Routine"


def routine_of(lane: s.Lane, name: str, names: Names) -> Routine:
    parts: list[Routine] = []

    def divided(steps: Sequence[s.Step], repeats: bool) -> list[Item]:
        if sum(map(_weight, steps)) <= _MOST_STEPS:
            return [item(step) for step in steps]
        # The first argument of a callback is known only in the callback's own function.
        kept = [step for step in steps if isinstance(step, s.BindObject)]
        moved = [step for step in steps if not isinstance(step, s.BindObject)]
        bodies = [[item(step) for step in chunk] for chunk in _chunks(moved)]
        made = [Routine(names.fresh("part"), body, repeats) for body in bodies]
        parts.extend(made)
        return [*kept, *made]

    def item(step: s.Step) -> Item:
        return Loop(step.times, divided(step.body, True)) if isinstance(step, s.Repeat) else step

    settings = lane.leading_settings
    items = [*lane.steps[:settings], *divided(lane.steps[settings:], lane.repeats)]
    return Routine(name, items, lane.repeats, lane, parts)


def _weight(step: s.Step) -> int:
    return min(len(step.body), _MOST_STEPS) if isinstance(step, s.Repeat) else 1


def _chunks(steps: Sequence[s.Step]) -> Iterator[Sequence[s.Step]]:
    start = weight = 0
    for i, step in enumerate(steps):
        if weight + _weight(step) > _MOST_STEPS:
            yield steps[start:i]
            start, weight = i, 0
        weight += _weight(step)
    yield steps[start:]


class Scope(enum.Enum):
    WHERE_MADE = enum.auto()
    BEFORE_LOOP = enum.auto()
    FILE = enum.auto()


def scopes_of(routines: Sequence[Routine], survey: Survey) -> dict[str, Scope]:
    scopes: dict[str, Scope] = {}
    homes: dict[str, tuple[Routine, Loop | None]] = {}

    def visit(routine: Routine, loop: Loop | None, items: Sequence[Item]) -> None:
        for item in items:
            if isinstance(item, Loop):
                visit(routine, item, item.body)
            elif not isinstance(item, Routine):
                for name in survey.variables_read(item):
                    mention(name, routine, loop, Scope.FILE)
                for name in variables_made(item):
                    mention(name, routine, loop, Scope.WHERE_MADE)

    def mention(name: str, routine: Routine, loop: Loop | None, if_first: Scope) -> None:
        home, home_loop = homes.setdefault(name, (routine, loop))
        scope = scopes.setdefault(name, if_first)
        if home is not routine:
            scopes[name] = Scope.FILE
        elif scope is Scope.WHERE_MADE and home_loop and home_loop is not loop:
            scopes[name] = Scope.BEFORE_LOOP

    for whole in routines:
        for routine in (whole, *whole.parts):
            visit(routine, None, routine.items)
    return scopes
