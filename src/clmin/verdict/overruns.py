"""A witness for kernels that Oclgrind cannot run: a fault that goes when a buffer grows is an overrun."""

from collections.abc import Callable, Collection

from msgspec.structs import replace

from clmin.api.constants import CL
from clmin.api.model import Effect
from clmin.failure.rate import Rate, passes_to_be_sure
from clmin.run.runner import Conditions, Runner
from clmin.text import counted
from clmin.trace.failure import KERNEL_CODE, Failure
from clmin.trace.model import Call, Trace
from clmin.trace.plain_memory import with_buffers
from clmin.trace.values import Memory

# A buffer grows to at most the least that the specification lets a device allow, or else to twice its size.
_PADDED_BYTES = 128 << 20
_MOST_BYTES = 2 << 30
# No device allocates this much, but one that works in the host's memory gets there. Any `uint` index into
# elements of 16 bytes stays inside. Only the pages that are touched take room.
_FAR_BYTES = 64 << 30
_LUCK = 0.01  # the chance that a failure which is still there stays away from all the runs
_LEAST_RUNS, _MOST_RUNS = 2, 60

_Padding = Callable[[Trace, Collection[int]], Trace | None]


def may_be_overrun(failure: Failure) -> bool:
    is_access = failure.signal in ("SIGSEGV", "SIGBUS") and failure.address not in ("stack", "null")
    return bool(failure.heap_corruption) or (is_access and failure.module == KERNEL_CODE)


def _allocations(trace: Trace) -> list[Call]:
    made = (call for call in trace.calls if call.returned and not call.loop)
    return [call for call in made if call.does(Effect.TAKES_INITIAL_DATA) or call.function.creates == "svm"]


def _padded(trace: Trace, ids: Collection[int]) -> Trace | None:
    def grown(call: Call) -> Call:
        size = max(min(_PADDED_BYTES, _MOST_BYTES // len(ids)), 2 * call.number("size"))
        data = call.get("host_ptr")
        return call.with_args(size=size, host_ptr=data.resized(size) if isinstance(data, Memory) else data)

    return trace.with_changes({call.id: grown(call) for call in _allocations(trace) if call.id in ids})


def _on_host_memory(trace: Trace, ids: Collection[int]) -> Trace | None:
    """Returns the trace with its buffers in the host's memory, and much more of that behind those calls'."""

    def moved(call: Call) -> Call:
        data, size = call["host_ptr"], call.number("size")
        content = data if isinstance(data, Memory) else Memory(size)
        block = replace(content, size=size + _FAR_BYTES * (call.id in ids), page_offset=0)
        flags = call.number("flags") & ~(CL.MEM_COPY_HOST_PTR | CL.MEM_ALLOC_HOST_PTR) | CL.MEM_USE_HOST_PTR
        return call.with_args(flags=flags, host_ptr=block)

    if (plain := with_buffers(trace)) is None:
        return None
    names = {call.returned for call in trace.calls if call.id in ids}
    ids = {call.id for call in _allocations(plain) if call.returned in names}
    return plain.with_changes({call.id: moved(call) for call in _allocations(plain)})


def find_overrun(runner: Runner, trace: Trace, original: Trace, conditions: Conditions, rate: Rate) -> str:
    """Returns the buffer with whose growth both traces pass, in words; "" if there is none.

    The original counts too, since the overrun might otherwise be of the shrinker's making.
    """
    runs = max(_LEAST_RUNS, passes_to_be_sure(rate.bound or 1, _LUCK))

    def passes(pad: _Padding, whole: Trace, calls: Collection[Call]) -> bool:
        padded = pad(whole, {call.id for call in calls})
        return padded is not None and all(
            runner.test(padded, conditions).result().passed for _ in range(runs)
        )

    def cures(pad: _Padding) -> bool:
        return passes(pad, trace, buffers) and passes(pad, original, _allocations(original))

    def survives_the_move() -> bool:
        moved = _on_host_memory(trace, ())
        failures = (runner.test(moved, conditions).result().failure for _ in range(runs)) if moved else ()
        return any(map(may_be_overrun, failures))

    buffers = _allocations(trace)
    if runs > _MOST_RUNS or not buffers:
        return ""
    if cures(_padded):
        pad: _Padding = _padded
    elif cures(_on_host_memory) and survives_the_move():
        pad = _on_host_memory
    else:
        return ""
    alone = next((call for call in buffers if len(buffers) == 1 or passes(pad, trace, [call])), None)
    if alone is None:
        return "its buffers are made larger"
    bindings = (c for c in trace.calls_that(Effect.SETS_ARGUMENT) if c.object("arg_value") == alone.returned)
    argument = next((f", which is kernel argument {call.number('arg_index')}," for call in bindings), "")
    return f"the buffer of {counted(alone.number('size'), 'byte')}{argument} is made larger"
