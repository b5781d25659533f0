"""Runs candidates in copies of a process that has made one build, after which a build costs far less."""

from weakref import WeakValueDictionary

from clmin.api import host
from clmin.api.model import Effect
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


def without_surroundings(trace: Trace) -> Trace:
    """Drops the process state that most traces have, and a last exit, so that it can be primed."""
    last = max((call.id for call in trace.calls if call.is_opencl), default=0)
    idle = [call for call in trace.calls_to(*host.EXIT_MARKS) if call.id > last]
    idle += (
        call
        for call in trace.calls_to(host.SET)
        if call.text("what") in ("ignore_signal", "locale") or call.text("name") in ("stack", "nofile")
    )
    return trace.with_changes(dict.fromkeys(call.id for call in idle)) if idle else trace


def primer_for(trace: Trace, builds: bool) -> bytes:
    """Returns a plan that makes the trace's context, and if it `builds`, a small program there."""
    makers = [call for call in trace.calls if call.returned and not call.failed]
    contexts = [call.object("context") for call in makers if call.function.creates == "program"]
    contexts += (call.returned for call in makers if call.function.creates == "context")
    graph = Dependencies(trace)
    if not (context := next((name for name in contexts if name in graph.makers), None)):
        return b""
    source = new_call(0, FROM_SOURCE, context=Ref(context), count=1, strings=(_SOURCE,))
    build = [source.changed(returned="primer"), new_call(0, BUILD, program=Ref("primer"))]
    calls = [*graph.keeping([graph.makers[context]]).calls, *build * builds]
    return Encoder().encode(lower(trace.in_a_row(calls)), Mode(0))[0]


class Trust:
    """Whether a driver is primed, and whether it has been seen to work as usual then."""

    is_on, is_probed = True, False


class Priming(Trust):
    """A candidate's first run is primed if it has something new to build. Its later runs never are."""

    def __init__(self, is_always_cold: bool) -> None:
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
