"""Runs passes on a trace written as text, with a predicate in place of a driver."""

from clmin.reduce.guard import Guard
from clmin.reduce.reducer import Reducer
from clmin.trace.dependencies import is_well_formed
from clmin.trace.failure import Failure, FailureKind
from tests.check.traces import trace_of
from tests.reduce.fakes import FakeOracle

ON_DRIVER_THREAD = Failure(FailureKind.SIGNAL, "SIGSEGV", thread="driver")
_OPENING = ("clGetPlatformIDs", "clGetDeviceIDs", "clCreateContext")


def reducer_for(trace, predicate, target=None, jobs=1, seed=0):
    """Fails inside the last call unless told otherwise. Whatever is replayed must be valid."""
    last = trace.calls[-1]
    target = target or Failure(FailureKind.SIGNAL, "SIGSEGV", call=last.function.name, thread="caller")
    guard = Guard(trace, target.is_deferred)

    def chance(candidate):
        assert is_well_formed(candidate)
        assert candidate is trace or not guard.new_findings(candidate)
        return predicate(candidate)

    return Reducer(trace, target, FakeOracle(chance, seed, jobs), guard, [last.id])


def shrunk(lines, predicate, *passes, target=None):
    trace = trace_of(lines)
    assert predicate(trace)
    reducer = reducer_for(trace, predicate, target)
    for shrink_pass in passes:
        reducer.run(shrink_pass)
    assert predicate(reducer.best)
    return reducer.best


def named(trace, part):
    return [call for call in trace.calls if part in call.name]


def has(*parts):
    return lambda trace: all(named(trace, part) for part in parts)


def executions(trace, part):
    return sum(call.loop.times if call.loop else 1 for call in named(trace, part))


def outline(trace):
    """After the context: each object that is created, and each other call with the objects that it uses."""

    def word(call):
        if call.name.startswith("clCreate"):
            return call.returned
        return f"{call.name.removeprefix('cl').removeprefix('Enqueue')}({','.join(call.uses)})"

    return " ".join(word(call) for call in trace.calls if call.name not in _OPENING)
