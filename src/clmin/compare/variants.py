"""Changes that must not alter a defined answer. What they do alter on the reference decides nothing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from clmin.api.answers import FLOATS
from clmin.check.checker import check_trace
from clmin.check.finding import suspected_races
from clmin.check.flow import Flow
from clmin.compare.comparison import nudged
from clmin.reduce.guard import filled
from clmin.trace.model import Call, Trace, source_text
from clmin.trace.work_groups import with_local_sizes

_PATTERN = 0x4B  # as any type a large number, and neither an infinity nor a NaN
_LARGEST_NUDGED = 64 << 20
CHANCE = "memory that nothing wrote, or on timing"
_LAST_PLACE = "rounding, as a change in the last place of the input shows"
# Each function's value within the launch's dimensions, and what the specification gives it beyond them.
_REVERSED = {
    "get_local_id": ("get_local_size(d) - 1 - get_local_id(d)", 0),
    "get_group_id": ("get_num_groups(d) - 1 - get_group_id(d)", 0),
    "get_global_id": ("2 * get_global_offset(d) + get_global_size(d) - 1 - get_global_id(d)", 0),
    "get_global_offset": ("get_global_offset(d)", 0),
    "get_enqueued_local_size": ("get_local_size(d)", 1),
    **{name: (f"{name}(d)", 1) for name in ("get_local_size", "get_num_groups", "get_global_size")},
}
_IN_REVERSE = "".join(
    f"#define {name}(d) ((uint)(d) < get_work_dim() ? (size_t)({within}) : (size_t){beyond})\n"
    for name, (within, beyond) in _REVERSED.items()
)
# These know a work-item's place by other means, which the macros would contradict.
_KNOWS_ITS_PLACE = re.compile(r"sub_group|work_group_(?:scan|broadcast)|linear_id")


@dataclass(frozen=True)
class Variant:
    change: str  # completes "it depends on ..."
    trace: Trace
    perturbs_memory: bool = False
    on_suspect: bool = False

    @property
    def is_nudged(self) -> bool:
        return self.change == _LAST_PLACE


def _nudged(trace: Trace) -> Trace:
    changes: dict[int, Call | None] = {
        call.id: call.with_args(**{param: data.with_content(nudged(data.content(), kind))})
        for call, param, data, kind in Flow(trace).inputs()
        if kind in FLOATS and data.content_size <= _LARGEST_NUDGED
    }
    return trace.with_changes(changes)


def _in_reverse(trace: Trace) -> Trace:
    return trace.with_sources(lambda text: text if _KNOWS_ITS_PLACE.search(text) else _IN_REVERSE + text)


def variants(trace: Trace, unfilled: Trace | None = None) -> Iterator[Variant]:
    """With `unfilled`, the application's own trace, all of them; otherwise those that an edit can upset."""
    yield Variant(CHANCE, trace, perturbs_memory=True)
    changed = {
        _LAST_PLACE: _nudged(trace),
        "the size of a work-group, which is left to the driver": with_local_sizes(trace, 1),
        "a larger work-group, whose size is left to the driver": with_local_sizes(trace),
    }
    if unfilled:
        changed["memory that the application never filled"] = filled(unfilled, _PATTERN)
    # That costs a build. Oclgrind finds the races that an edit makes, but not what depends on atomics' order.
    if unfilled or any("atom" in source_text(call) for call in trace.calls):
        changed["the order of the work-items, or how their places are worked out"] = _in_reverse(trace)
    for change, other in changed.items():
        if any(new.args != old.args for new, old in zip(other.calls, trace.calls, strict=True)):
            yield Variant(change, other)
            if change == _LAST_PLACE and not suspected_races(check_trace(trace)):
                # What cancels to exactly zero on one driver may leave a residue where operations are fused.
                yield Variant(change, other, on_suspect=True)
