"""Oclgrind knows neither the bounds nor the flags of a sub-buffer, so kernels get a copy of each."""

from collections import defaultdict

from clmin.api.constants import CL
from clmin.api.model import Effect
from clmin.api.table import COPY_BUFFER, CREATE_BUFFER, CREATE_SUB_BUFFER
from clmin.check.flow import Flow
from clmin.trace.model import Call, Trace, new_call
from clmin.trace.values import Ref

_KERNEL_ACCESS = CL.MEM_READ_WRITE | CL.MEM_READ_ONLY | CL.MEM_WRITE_ONLY


def with_own_sub_buffers(trace: Trace) -> Trace:
    flow, added = Flow(trace), dict[int, list[Call]]()
    made = {call.returned: call for call in trace.calls if call.returned and call.function.creates == "mem"}
    parts = {name: call for name, call in made.items() if call.function is CREATE_SUB_BUFFER}
    # Where two arguments share memory, copies would not.
    shared = (roots for each in flow.launched.values() if (roots := [root for _, root in each.buffers]))
    aliased = {root for roots in shared for root in roots if roots.count(root) > 1}
    sizes = {
        n: r[1]
        for n, c in parts.items()
        if isinstance(r := c["buffer_create_info"], tuple) and flow.root(n) not in aliased
    }
    given: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for call in trace.calls if sizes else ():
        name, kernel = call.object("arg_value"), call.object("kernel")
        if call.returned in sizes:
            parent = made[call.object("buffer")]
            flags = (call.number("flags") & _KERNEL_ACCESS) or (parent.number("flags") & _KERNEL_ACCESS)
            twin = new_call(
                0, CREATE_BUFFER, context=parent["context"], flags=flags, size=sizes[call.returned]
            )
            added[call.id] = [call, twin.changed(returned=f"{call.returned}_own")]
        elif call.does(Effect.SETS_ARGUMENT):
            given[kernel][call.number("arg_index")] = name
            added[call.id] = [call.with_args(arg_value=Ref(f"{name}_own")) if name in sizes else call]
        elif call.does(Effect.LAUNCHES):
            waits = {
                each: call.get(each)
                for each in ("command_queue", "num_events_in_wait_list", "event_wait_list")
            }
            names = [each for each in given[kernel].values() if each in sizes]
            copies = [new_call(0, COPY_BUFFER, size=sizes[each], **waits) for each in names]
            pairs = [(copy, Ref(each), Ref(f"{each}_own")) for copy, each in zip(copies, names, strict=True)]
            before = (copy.with_args(src_buffer=part, dst_buffer=own) for copy, part, own in pairs)
            after = (copy.with_args(src_buffer=own, dst_buffer=part) for copy, part, own in pairs)
            added[call.id] = [*before, call, *after]
    return trace.with_additions(added) if added else trace
