"""Puts what the driver in doubt computed into a trace, so that the reference goes on from the same data."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from clmin.api.constants import CL
from clmin.api.model import Effect
from clmin.api.table import FINISH, READ_BUFFER, WRITE_BUFFER
from clmin.check.flow import Flow
from clmin.compare.answers import Answers
from clmin.trace.model import Call, Trace, new_call
from clmin.trace.values import Memory, Ref, Value, memory_of

Ask = Callable[[Trace], Answers]

_MOST_BYTES = 128 << 20
_LAUNCHES_AT_EACH_END = 32
_CLOSED_TO_HOST = CL.MEM_HOST_NO_ACCESS | CL.MEM_HOST_READ_ONLY | CL.MEM_HOST_WRITE_ONLY


class _Results(NamedTuple):
    """The calls that fetch one launch's results, and those that put them back."""

    reads: list[Call]
    writes: list[Call]


def _results(trace: Trace, launches: Iterable[Call], kept: Trace, ask: Ask) -> Mapping[int, _Results]:
    """By launch, for the buffers that `kept` makes."""
    flow, room = Flow(trace), _MOST_BYTES
    creations = kept.calls_that(Effect.TAKES_INITIAL_DATA)
    sizes = {c.returned: c.number("size") for c in creations if not c.number("flags") & _CLOSED_TO_HOST}
    found: dict[int, _Results] = {}
    for launch in (launch for launch in launches if not launch.does(Effect.RECORDS)):
        queue = launch["command_queue"]
        for name in sorted(flow.writes.get(launch.id, set()) & sizes.keys()):
            if (room := room - sizes[name]) >= 0:
                what: dict[str, Value] = {
                    "buffer": Ref(name),
                    "size": sizes[name],
                    "ptr": Memory(sizes[name]),
                }
                wait = new_call(0, FINISH, command_queue=queue)
                reads = found.setdefault(launch.id, _Results([wait], [wait])).reads
                reads.append(new_call(0, READ_BUFFER, command_queue=queue, blocking_read=1, **what))
    probe = _followed_by(trace, {launch: results.reads for launch, results in found.items()})
    data = ask(probe).data if found else {}
    # The probe's calls have new ids, but the same arguments.
    contents = {id(call.args): data[call.id][0] for call in probe.calls if data.get(call.id)}
    for reads, writes in found.values():
        for read in (read for read in reads if id(read.args) in contents):
            writes.append(
                read.changed(function=WRITE_BUFFER).with_args(ptr=memory_of(contents[id(read.args)]))
            )
    return found


def _followed_by(trace: Trace, added: Mapping[int, list[Call]]) -> Trace:
    return trace.with_additions(
        {call.id: [call, *added[call.id]] for call in trace.calls if call.id in added}
    )


def with_stand_ins(trace: Trace, kept: Trace, ask: Ask) -> Trace:
    """Returns `kept`, in which each launch that it lacks is a write of that launch's results."""
    calls = {call.id: call for call in kept.calls}
    queues = {call.returned for call in kept.calls}
    lacking = (c for c in trace.calls_that(Effect.LAUNCHES) if c.id not in calls)
    found = _results(trace, (call for call in lacking if call.object("command_queue") in queues), kept, ask)
    both = trace.with_calls(calls.get(c.id, c) for c in trace.calls if c.id in calls or c.id in found)
    return both.with_additions({launch: each.writes for launch, each in found.items()}) if found else kept


def launch_by_launch(trace: Trace, ask: Ask) -> tuple[Trace, Trace]:
    """Returns the trace with each launch's results read; and with those also written back after that.

    In the second, every launch gets the same input on any driver, so a difference is of its own making.
    """
    launches = [call for call in trace.calls_that(Effect.LAUNCHES) if not call.loop]
    chosen = dict.fromkeys(launches[:_LAUNCHES_AT_EACH_END] + launches[-_LAUNCHES_AT_EACH_END:])
    found = _results(trace, chosen, trace, ask)
    return (
        _followed_by(trace, {launch: each.reads for launch, each in found.items()}),
        _followed_by(trace, {launch: each.reads + each.writes[1:] for launch, each in found.items()}),
    )
