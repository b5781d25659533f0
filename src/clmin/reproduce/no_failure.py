"""What to tell the user when no replay fails as the application did."""

import re
from collections.abc import Iterable, Iterator

from clmin.api import host
from clmin.api.constants import CL, UNKNOWN_ERROR, error_name
from clmin.api.table import FUNCTIONS
from clmin.check.duties import codes_due
from clmin.hosts.machine import lacking_variables
from clmin.reduce.rounds import recurring_leaks
from clmin.text import counted
from clmin.trace.ending import came_just_before_exit, crash_of, ended_in
from clmin.trace.failure import PASS, FailureKind
from clmin.trace.model import Call, Trace

_NO_MEMORY = re.compile("bad_alloc|out of memory|OutOfMemory|MemoryError|allocation (?:of .* )?failed", re.I)
_NO_MEMORY_CODES = (CL.OUT_OF_HOST_MEMORY, CL.OUT_OF_RESOURCES, CL.MEM_OBJECT_ALLOCATION_FAILURE)


def explanation(trace: Trace, replayed: Trace, tried: Iterable[str], instead: Iterable[str]) -> str:
    subject = "the trace"
    if trace.cut_short:
        subject = f"the trace was cut short ({trace.cut_short}), so it may lack the failure. What is left"
    ways = f" Tried: {words}." if (words := ", ".join(tried)) else ""
    lines = [f"{subject} does not fail when replayed.{ways}", _about_application(trace)]
    lines += (*instead, lacking_variables(trace))
    if trace.lossy:
        lines.append(f"The recording is incomplete: {'; '.join(trace.lossy)}.")
    if trace.has_dropped:
        lines.append("The failure may need what was dropped: record again with a larger --max-size.")
    kept = {call.id for call in replayed.calls}
    if left_out := [call for call in trace.calls if call.is_opencl and call.id not in kept]:
        lines.append(
            f"Replays leave out {counted(len(left_out), 'call')}, the last {left_out[-1].function.name}, for "
            "using an object that no recorded call made."
        )
    return "\n".join(filter(None, lines))


def _about_application(trace: Trace) -> str:
    ending = trace.ending
    if ending is None:
        calls = [call.called for call in trace.calls if call.in_flight]
        end = f"The recording ends {f'inside {calls[-1]}' if calls else 'outside any OpenCL call'}."
        is_clear = trace.cut_short or trace.calls_to(host.EXIT)
        return end if is_clear else f"{end} It does not say how the application ended, and may be cut short."
    if crash_of(trace) is None:
        status = ending.status or 0
        return f"The application did not crash: it exited with status {status}, outside any OpenCL call."
    if ending.call and ending.call not in FUNCTIONS:
        return f"The application died inside an OpenCL call that clmin cannot replay: {ending.headline()}."
    if ending.call:
        return f"The application died inside an OpenCL call: {ending.headline()}."
    place = f" in {ending.module}" if ending.module else ""
    if ending.thread == "driver":
        how = f"{ending.signal}{place}"
        return f"The application died outside any OpenCL call, on a thread that made none: {how}."
    how = ending.headline() + place
    return f"The application died outside any OpenCL call ({how}), so the fault may be its own."


def error_offers(trace: Trace, contradicted: Iterable[Call]) -> Iterator[str]:
    """Suggests --error for codes that a reference contradicts, and for one just before the exit."""
    refused = [call for call in trace.calls if call.error not in (0, UNKNOWN_ERROR)]
    has_failed = not ended_in(trace, FailureKind.PASS)
    last = [call for call in refused[-1:] if has_failed and came_just_before_exit(trace, call)]
    # A code that the specification demands is no failure of the driver's.
    last = [call for call in last if error_name(call.error) not in codes_due(trace, call.id).codes]
    codes = dict.fromkeys((c.function.name, c.error) for c in (*contradicted, *last) if c.error)
    for function, status in list(codes)[-3:]:
        name = error_name(status)
        yield f"{function} returned {name}; if that is the failure, add --error {name}."


def memory_limits(trace: Trace) -> list[Call]:
    settings = trace.calls_to(host.SET)
    return [call for call in settings if call.text("what") == "limit" and call.text("name") in ("as", "data")]


def may_lack_memory(trace: Trace) -> bool:
    """The kernel kills for that with SIGKILL."""
    ending = trace.ending or PASS
    is_refused = any(call.status in _NO_MEMORY_CODES for call in trace.calls)
    is_said = _NO_MEMORY.search(ending.message or "")
    return bool(is_refused or is_said or ending.signal == "SIGKILL" or memory_limits(trace))


def leak_offers(trace: Trace) -> Iterator[str]:
    if leakers := recurring_leaks(trace):
        made = f"objects that it never releases ({', '.join(dict.fromkeys(call.called for call in leakers))})"
        yield f"The application keeps making {made}. To shrink that, add --leak."
    elif may_lack_memory(trace):
        yield "The application may have run out of memory. If it grew until then, add --leak."
