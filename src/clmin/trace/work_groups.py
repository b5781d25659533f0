"""The sizes of work-groups, where a launch leaves them to the driver."""

from clmin.trace.model import Call, Trace
from clmin.trace.numbers import largest_group

_LARGEST_GROUP = 64  # that every device is likely to allow


def with_local_sizes(trace: Trace, most: int = _LARGEST_GROUP, last_first: bool = False) -> Trace:
    """Returns the trace with the largest groups of at most that size, where it left them to the driver."""

    def pinned(call: Call) -> Call:
        items = call.get("global_work_size")
        if call.failed or not isinstance(items, tuple) or not items or call["local_work_size"] is not None:
            return call
        order = -1 if last_first else 1
        return call.with_args(local_work_size=largest_group(items[::order], most)[::order])

    return trace.with_calls(map(pinned, trace.calls))
