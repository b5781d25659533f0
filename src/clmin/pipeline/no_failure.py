"""What to tell the user when no replay fails as the application did."""

from collections import Counter
from collections.abc import Iterable, Iterator

from clmin.api.constants import error_name
from clmin.hosts.machine import lacking_variables
from clmin.text import counted
from clmin.trace.failure import Failure
from clmin.trace.model import UNKNOWN_ERROR, Trace


def crash_of(trace: Trace) -> Failure | None:
    """Returns how the application died, if that can have been the driver's doing."""
    ending = trace.ending
    is_own_choice = ending is not None and ending.kind == "exit" and not ending.call
    return None if ending is None or ending.kind == "pass" or is_own_choice else ending


def explanation(
    trace: Trace, replayed: Trace, tried: Iterable[str], instead: Iterable[str], offers: bool
) -> str:
    lines = [f"the trace does not fail when replayed. Tried: {', '.join(tried)}.", _about_application(trace)]
    lines += (*instead, lacking_variables(trace))
    if trace.lossy:
        lines.append(f"The recording is incomplete: {'; '.join(trace.lossy)}.")
    kept = {call.id for call in replayed.calls}
    if left_out := [call for call in trace.calls if call.is_opencl and call.id not in kept]:
        lines.append(
            f"Replays leave out {counted(len(left_out), 'call')}, the last {left_out[-1].function.name}, for "
            "using an object that no recorded call made."
        )
    return "\n".join(filter(None, (*lines, *(_offers(trace) if offers else ()))))


def _about_application(trace: Trace) -> str:
    ending = trace.ending
    if ending is None:
        calls = [call.function.name for call in trace.calls if call.in_flight]
        return f"The recording ends {f'inside {calls[-1]}' if calls else 'outside any OpenCL call'}."
    if crash_of(trace) is None:
        status = ending.status or 0
        return f"The application did not crash: it exited with status {status}, outside any OpenCL call."
    if ending.call:
        return f"The application died inside an OpenCL call: {ending.headline()}."
    if ending.thread == "driver":
        return f"The application died outside any OpenCL call, on a thread that made none: {ending.signal}."
    place = f" in {ending.module}" if ending.module else ""
    how = ending.headline() + place
    return f"The application died outside any OpenCL call ({how}), so the fault may be its own."


def _offers(trace: Trace) -> Iterator[str]:
    errors = Counter(
        (c.function.name, c.status) for c in trace.calls if c.failed and c.status != UNKNOWN_ERROR
    )
    for function, status in list(errors)[-3:]:
        name = error_name(status or 0)
        yield f"{function} returned {name}; if that is the failure, add --error {name}."
    if trace.ending and trace.ending.kind == "exit" and not errors:
        yield "If its results were wrong, compare with another driver: --reference ICD_FILE."
