"""Applies the conditions of the API table that need only a call's arguments."""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

from clmin.api.conditions import Condition, Facts, Test
from clmin.api.error_lists import conditions_of
from clmin.api.model import Function
from clmin.trace.model import Call
from clmin.trace.values import Wild

# Each with what picks its operands from the arguments and the facts.
Tests = tuple[tuple[Condition, Test, Callable[[tuple[Any, ...]], tuple[Any, ...]]], ...]


def tests_of(function: Function, keeps: Callable[[Condition], object]) -> Tests:
    def picker(names: Iterable[str]) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
        places = [len(function.params) if name == "facts" else function.index[name] for name in names]
        if len(places) > 1:
            return itemgetter(*places)
        return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))

    return tuple(
        (c, c.test, picker(c.operands)) for c in conditions_of(function) or () if c.test and keeps(c)
    )


def giving(answer: bool | None, tests: Tests, call: Call, facts: Facts, has_wild: bool) -> list[Condition]:
    """Returns the conditions whose tests give that answer. One that would get a wild pointer is not run."""
    values = (*call.args, facts)
    if has_wild:
        tests = tuple(each for each in tests if Wild not in map(type, each[2](values)))
    return [condition for condition, test, pick in tests if test(*pick(values)) is answer]
