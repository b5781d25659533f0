"""Decides which candidates run in a primed process, where a build costs far less."""

from weakref import WeakValueDictionary

from clmin.api.model import Effect
from clmin.trace.model import Trace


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
