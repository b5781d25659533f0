"""The numbers by which a user knows a trace's calls."""

from collections.abc import Iterator
from itertools import accumulate

from clmin.api import host
from clmin.errors import BadInput
from clmin.text import counted
from clmin.trace.model import Call, Trace


def numbered(trace: Trace) -> Iterator[tuple[int, Call]]:
    """OpenCL calls count from 1; what the host does has the number of the call before it."""
    return zip(accumulate(int(call.is_opencl) for call in trace.calls), trace.calls, strict=True)


def lines_of_call(trace: Trace, number: int) -> set[int]:
    """Returns the lines with that number, and those where the host gets what that call reads."""
    calls = [call for each, call in numbered(trace) if each == number]
    if not calls:
        raise BadInput(f"--call {number}: the trace has only {counted(trace.call_count, 'call')}")
    made = {name for call in calls if call.function.blocking for name in call.defines}
    return {
        call.line
        for call in (*calls, *(read for read in trace.calls_to(host.READ) if read.object("from") in made))
    }
