"""Runs candidates in copies of a process that has made one build, after which a build costs far less."""

from weakref import WeakValueDictionary

from clmin.api import host
from clmin.api.model import Effect, Role
from clmin.api.table import BUILD, FROM_SOURCE
from clmin.plan.lower import lower
from clmin.replay.encoding import Encoder, Mode
from clmin.replay.job import PRIMER_MARK
from clmin.trace.dependencies import Dependencies
from clmin.trace.model import Trace, new_call
from clmin.trace.settings import WORKAROUND
from clmin.trace.values import Ref

_SOURCE = b"kernel void k(global long *p) { *p = %s; }" % PRIMER_MARK


def can_prime(trace: Trace) -> bool:
    """A setting must be made before the driver starts, and an exit would end its threads."""
    marks = trace.calls_to(host.SET, host.EXIT, host.TEARDOWN, host.UNLOAD)
    return all(call.text("what") == WORKAROUND for call in marks)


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


class Priming:
    """A candidate's first run is primed if it has something new to build. Its later runs never are."""

    def __init__(self, is_always_cold: bool) -> None:
        self.is_on, self.is_probed = True, False
        self._is_always_cold = is_always_cold  # the failure keeps a build from reaching the cache
        self._built: set[int] = set()
        self._primed = WeakValueDictionary[int, Trace]()  # by id()

    def note_built(self, trace: Trace) -> bool:
        """Returns whether its programs are new."""
        is_new = trace.build_key not in self._built
        self._built.add(trace.build_key)
        return is_new

    def suits(self, trace: Trace) -> bool:
        is_cold = self.note_built(trace) or self._is_always_cold
        if not (self.is_on and is_cold and trace.calls_that(Effect.COMPILES)) or id(trace) in self._primed:
            return False
        self._primed[id(trace)] = trace
        return True

    def was_primed(self, trace: Trace) -> bool:
        return id(trace) in self._primed
