"""The calls with which a worker gets a driver's first build behind it."""

from clmin.api import host
from clmin.api.model import Role
from clmin.api.table import BUILD, FROM_SOURCE
from clmin.plan.lower import lower
from clmin.replay.encoding import Encoder, Mode
from clmin.replay.job import PRIMER_MARK
from clmin.trace.dependencies import Dependencies
from clmin.trace.model import Trace, new_call
from clmin.trace.values import Ref

_SOURCE = b"kernel void k(global long *p) { *p = %s; }" % PRIMER_MARK


def can_prime(trace: Trace) -> bool:
    """A setting must be made before the driver starts, and an exit would end its threads."""
    return not trace.calls_to(host.SET, host.EXIT, host.TEARDOWN, host.UNLOAD)


def primer_for(trace: Trace) -> bytes:
    """Returns a plan that builds a small program on the trace's device; nothing if the trace builds none."""
    program = next(
        (call for call in trace.calls if call.function.creates == "program" and call.returned), None
    )
    if (
        program is None
        or not program.object("context")
        or all(c.function.role is not Role.BUILD for c in trace.calls)
    ):
        return b""
    graph = Dependencies(trace)
    opening = graph.keeping([graph.makers[program.object("context")]]).calls
    source = new_call(0, FROM_SOURCE, context=program["context"], count=1, strings=(_SOURCE,))
    calls = [*opening, source.changed(returned="primer"), new_call(0, BUILD, program=Ref("primer"))]
    return Encoder().encode(lower(trace.in_a_row(calls)), Mode(0))[0]
