"""Turns a trace into one that Oclgrind runs as the driver did."""

from collections.abc import Mapping

from clmin.api.constants import CL
from clmin.api.model import Effect
from clmin.api.table import FROM_BINARY
from clmin.hosts.other_drivers import LARGEST_GROUP
from clmin.oclgrind.device import device_of
from clmin.oclgrind.sub_buffers import with_own_sub_buffers
from clmin.reduce.guard import Guard
from clmin.trace.dependencies import without
from clmin.trace.model import Call, Trace, as_call_to
from clmin.trace.plain_enqueues import with_plain_enqueues
from clmin.trace.plain_memory import with_buffers
from clmin.trace.values import Memory, Value, memory_of
from clmin.trace.work_groups import with_local_sizes


def with_plain_calls(trace: Trace) -> Trace | None:
    """Oclgrind has neither command buffers nor shared memory. None if plain calls cannot stand for them."""
    enqueued = with_plain_enqueues(trace)
    return enqueued and with_buffers(with_own_sub_buffers(enqueued))


def sure_to_launch(trace: Trace) -> Trace:
    """Oclgrind runs a kernel only at a wait. A run of this trace that ends well has run every launch."""
    launches = [call for call in trace.calls_that(Effect.LAUNCHES) if not call.failed]
    trace = trace.with_changes({call.id: call.changed(status=0) for call in launches})
    calls = (call.changed(status=0) if call.in_flight and call.blocks else call for call in trace.calls)
    queues = dict.fromkeys(call.object("command_queue") for call in launches)
    trace = trace.with_calls(calls).without_expectations()
    return Guard(trace, True).finished(trace, list(filter(None, queues)))


def with_programs(trace: Trace, bitcode: Mapping[str, bytes]) -> Trace:
    """Returns the trace with those programs loaded from bitcode, which Oclgrind takes as a binary."""

    def loading(creation: Call) -> list[Call]:
        data, (device, naming) = bitcode[creation.returned], device_of(trace, creation)
        given: dict[str, Value] = {
            "device_list": (device,),
            "lengths": (len(data),),
            "binaries": (memory_of(data),),
        }
        return [*naming, as_call_to(FROM_BINARY, creation, num_devices=1, **given)]

    # Their values are in the bitcode.
    constants = {
        c.id for c in trace.calls if "spec_id" in c.function.index and c.object("program") in bitcode
    }
    trace = without(trace, constants) if constants else trace
    return trace.with_replacements(
        {call.id: loading(call) for call in trace.calls if call.returned in bitcode}
    )


def largest_group(trace: Trace) -> int:
    limits = (about.max_work_group_size for about in trace.descriptions.values())
    return max(filter(None, limits), default=LARGEST_GROUP)


def with_possible_groups(trace: Trace) -> list[Trace]:
    """Where the driver chooses the size of a group: the smallest, and the largest in each direction."""
    if any("reqd_work_group_size" in text for text in trace.sources):
        return [trace]
    most = largest_group(trace)
    shapes = (with_local_sizes(trace, 1), with_local_sizes(trace, most), with_local_sizes(trace, most, True))
    return list({each.key: each for each in shapes}.values())


def padded(trace: Trace, least: int, byte: int = 0) -> Trace:
    """Returns the trace with each buffer and SVM block twice as large, and at least that. `byte` fills it."""

    def grown(call: Call) -> Call:
        size, data, flags = max(least, 2 * call.number("size")), call.get("host_ptr"), call.number("flags")
        if not byte:
            return call.with_args(
                size=size, host_ptr=data.resized(size) if isinstance(data, Memory) else data
            )
        own = (data.content() if isinstance(data, Memory) else b"").ljust(call.number("size"), b"\0")
        given = Memory(size, ((0, own.ljust(size, bytes([byte]))),), name=call.object("host_ptr"))
        return call.with_args(
            size=size, flags=flags if data else flags | CL.MEM_COPY_HOST_PTR, host_ptr=given
        )

    return trace.with_changes({call.id: grown(call) for call in allocations(trace)})


def allocations(trace: Trace) -> list[Call]:
    made = (call for call in trace.calls if call.returned and not call.loop)
    return [call for call in made if call.does(Effect.TAKES_INITIAL_DATA) or call.function.creates == "svm"]
