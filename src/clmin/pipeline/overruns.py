"""A witness for kernels that Oclgrind cannot run: a fault that goes when a buffer grows is an overrun."""

import math
from collections.abc import Collection

from clmin.api.model import Effect
from clmin.failure.faults import KERNEL_CODE
from clmin.failure.rate import Rate
from clmin.pipeline.runner import Conditions, Runner
from clmin.text import counted
from clmin.trace.failure import Failure
from clmin.trace.model import Call, Trace
from clmin.trace.values import Memory

# A buffer grows to at most the least that the specification lets a device allow, or else to twice its size.
_PADDED_BYTES = 128 << 20
_MOST_BYTES = 2 << 30
_LUCK = 0.01  # the chance that a failure which is still there stays away from all the runs
_LEAST_RUNS, _MOST_RUNS = 2, 60


def may_be_overrun(failure: Failure) -> bool:
    is_access = failure.signal in ("SIGSEGV", "SIGBUS") and failure.address not in ("stack", "null")
    return bool(failure.heap_corruption) or (is_access and failure.module == KERNEL_CODE)


def _allocations(trace: Trace) -> list[Call]:
    made = (call for call in trace.calls if call.returned and not call.loop)
    return [call for call in made if call.does(Effect.TAKES_INITIAL_DATA) or call.function.creates == "svm"]


def _padded(trace: Trace, ids: Collection[int]) -> Trace:
    def grown(call: Call) -> Call:
        size = max(min(_PADDED_BYTES, _MOST_BYTES // len(ids)), 2 * call.number("size"))
        data = call.get("host_ptr")
        return call.with_args(size=size, host_ptr=data.resized(size) if isinstance(data, Memory) else data)

    return trace.with_changes({call.id: grown(call) for call in _allocations(trace) if call.id in ids})


def find_overrun(runner: Runner, trace: Trace, original: Trace, conditions: Conditions, rate: Rate) -> str:
    """Returns the buffer with whose growth both traces pass, in words; "" if there is none.

    The original counts too, since the overrun might otherwise be of the shrinker's making.
    """
    chance = min(rate.bound or 1, 1 - _LUCK)
    runs = max(_LEAST_RUNS, math.ceil(math.log(_LUCK) / math.log(1 - chance)))

    def passes(whole: Trace, calls: Collection[Call]) -> bool:
        padded = _padded(whole, {call.id for call in calls})
        return all(runner.test(padded, conditions).result().passed for _ in range(runs))

    buffers = _allocations(trace)
    if runs > _MOST_RUNS or not buffers or not passes(trace, buffers):
        return ""
    if not passes(original, _allocations(original)):
        return ""
    alone = next((call for call in buffers if len(buffers) == 1 or passes(trace, [call])), None)
    if alone is None:
        return "its buffers are made larger"
    bindings = (c for c in trace.calls_that(Effect.SETS_ARGUMENT) if c.object("arg_value") == alone.returned)
    argument = next((f", which is kernel argument {call.number('arg_index')}," for call in bindings), "")
    return f"the buffer of {counted(alone.number('size'), 'byte')}{argument} is made larger"
