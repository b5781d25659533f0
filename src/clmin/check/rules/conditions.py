"""Applies the conditions of the API table that need only a call's arguments."""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

from clmin.api.conditions import Condition, Facts
from clmin.api.error_lists import conditions_of
from clmin.api.model import Function, Kind
from clmin.check.model.state import Check, State
from clmin.trace.model import Call
from clmin.trace.values import Memory, Wild

_Picker = Callable[[tuple[Any, ...]], tuple[Any, ...]]


def _picker(function: Function, names: Iterable[str]) -> _Picker:
    """Returns what picks those arguments. The facts come after the last."""
    places = [len(function.params) if name == "facts" else function.index[name] for name in names]
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


class Tests:
    def __init__(self, function: Function, keeps: Callable[[Condition], object]) -> None:
        conditions = filter(keeps, conditions_of(function) or ())
        self.each = [(c, c.test, _picker(function, c.operands)) for c in conditions if c.test]

    def giving(self, answer: bool | None, call: Call, facts: Facts) -> list[Condition]:
        """Returns the conditions whose tests answer so. One that would get a wild pointer is not run."""
        values = (*call.args, facts)
        picked = ((condition, test, pick(values)) for condition, test, pick in self.each)
        return [
            c for c, test, operands in picked if Wild not in map(type, operands) and test(*operands) is answer
        ]


def rule_for(function: Function) -> Check | None:
    tests = Tests(function, lambda condition: condition.rule)
    names = {name for condition, _, _ in tests.each for name in condition.operands} - {"facts"}
    pick = _picker(function, names)
    takes_memory = any(function.param(name).kind is Kind.HOST for name in names)

    def check(state: State, call: Call) -> None:
        # Most calls repeat the numbers of an earlier one. Memory is too costly to compare.
        key = (function, pick(call.args))
        repeats = not (takes_memory and Memory in map(type, key[1]))
        if repeats and key in state.valid_arguments:
            return
        broken = tests.giving(False, call, state.facts)
        for condition in broken:
            state.broken(condition, call, condition.operands[0])
        if repeats and not broken:
            state.valid_arguments.add(key)

    return check if tests.each else None
