"""Smaller numbers. Equal values move together first, since a buffer and its transfers must agree."""

from collections.abc import Sequence
from functools import partial
from typing import cast

from clmin.api import host
from clmin.offers import NEARLY_SURE, Offer, bisection
from clmin.reduce.contract import Edit, Search, Terms
from clmin.reduce.order import source_tokens
from clmin.reduce.passes.arguments import edit_call
from clmin.reduce.passes.source import is_in_running_kernel
from clmin.trace.model import Call
from clmin.trace.numbers import WORK_SIZES, Place, numbers, with_number
from clmin.trace.values import Ref

_SIZES = ("size", "region", "image_width", "image_height", "image_depth", "image_array_size", *WORK_SIZES)
_SMALL_ENOUGH_BYTES, _SMALL_ENOUGH_COUNT = 64, 4
_QUICK_TO_SIMULATE = 1 << 20  # bytes


def _lower(search: Search, places: Sequence[Place], value: int, least: int) -> None:
    """Searches the powers of two. Where the failure itself needs a size, one power more is kept."""

    def setting(power: int) -> Edit:
        return partial(with_number, places=places, number=1 << power)

    low, high = least.bit_length() - 1, (value - 1).bit_length()
    answers = search.offer(iter([Offer(setting(low), None, label=low)]))
    if not answers.get(low):
        answers |= search.offer(bisection(low, high, setting, lambda a, b: (a + b) // 2), Terms.PROBE)
    high = min(filter(answers.get, answers), default=high)
    has_threshold = high - 1 in answers  # it was valid, and passed
    if not answers.get(low) and (chosen := 1 << high + has_threshold) < value:
        search.attempt(with_number(search.best, places, chosen))


def _sizes(search: Search) -> list[tuple[Place, int, int]]:
    """(place, value, the least worth trying)."""
    # How much stack a launch takes differs from machine to machine, so its sizes are all margin.
    fixed = WORK_SIZES if search.target.address == "stack" else ()
    return [
        (place, value, 4 if name == "size" else 1)
        for place, name, value in numbers(search.best)
        if name in _SIZES
        and name not in fixed
        and value > (_SMALL_ENOUGH_BYTES if name == "size" else _SMALL_ENOUGH_COUNT)
    ]


def _at_start(write: Call) -> Call:
    return write.with_args(to=Ref(write.object("to")))


def shrink_sizes(search: Search) -> None:
    if search.has_unchecked_kernels():
        return
    starts = ("offset", "origin", "pitch")
    zeroable = [place for place, name, value in numbers(search.best) if value and name.endswith(starts)]
    search.apply_all([partial(with_number, places=[place], number=0) for place in zeroable])
    search.apply_all([edit_call(call.id, _at_start) for call in search.best.calls_to(host.WRITE)])
    # Work sizes go first: until they are small, a kernel needs its buffers whole.
    for least in (1, 4):
        for value in sorted({value for _, value, low in _sizes(search) if low == least}, reverse=True):
            equal = [place for place, same, low in _sizes(search) if (same, low) == (value, least)]
            _lower(search, equal, value, least)
        for place, value, low in reversed(_sizes(search)):
            if low == least:
                _lower(search, [place], value, least)


def _in_one_group(call: Call) -> Call:
    items, group = call.get("global_work_size"), call.get("local_work_size")
    if not isinstance(items, tuple):
        return call
    limits = group if isinstance(group, tuple) else (_SMALL_ENOUGH_COUNT,) * len(items)
    return call.with_args(
        global_work_size=tuple(min(cast(int, a), cast(int, b)) for a, b in zip(items, limits, strict=True))
    )


def make_kernels_checkable(search: Search) -> None:
    """Leaps to one work-group and small buffers, since Oclgrind must check every later win."""
    best = search.best
    # Each try may cost Oclgrind's whole time limit, so there is another only once the source has changed.
    tried = ("checkable", source_tokens(best))
    if tried in search.settled or not best.launches_kernels or search.target.address == "stack":
        return
    if "checkable" in search.settled and not search.has_unchecked_kernels():
        return
    search.settled |= {tried, "checkable"}
    few_items = best.with_calls(map(_in_one_group, best.calls))
    large = [place for place, name, value in numbers(best) if name == "size" and value > _QUICK_TO_SIMULATE]
    small = [with_number(few_items, large, _QUICK_TO_SIMULATE)] if large else []
    is_cut = any(new.args != old.args for new, old in zip(few_items.calls, best.calls, strict=True))
    # No error of a kernel's can stand in for a crash of the compiler, and the first group stays in bounds.
    if is_cut and search.target.module and not is_in_running_kernel(search.target):
        is_cut = not search.attempt(few_items, Terms.UNCHECKED | Terms.ANY_SIZE)
    search.first([*small, *[few_items] * is_cut], Terms.CLEAN | Terms.ANY_SIZE, NEARLY_SURE)


def _with_items(count: int, call: Call) -> Call:
    """Returns the launch with one group, which has at most that many items, along its longest side."""
    items, group = call.get("global_work_size"), call.get("local_work_size")
    if not isinstance(items, tuple):
        return call
    sides = cast(tuple[int, ...], group if isinstance(group, tuple) else items)
    few = tuple(min(side, count) if at == sides.index(max(sides)) else 1 for at, side in enumerate(sides))
    return call.with_args(global_work_size=few, local_work_size=few if group else None)


def launch_few_items(search: Search) -> None:
    """Every later check takes as long as the launch has items. One item alone is often compiled apart."""
    best = search.best
    if best.launches_kernels and search.target.address != "stack" and not search.has_unchecked_kernels():
        search.first(best.with_calls(map(partial(_with_items, count), best.calls)) for count in (1, 2))
