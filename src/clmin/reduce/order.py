"""What "simpler" means.

Calls come first, because each is a line that the vendor must rule out. Then what the host does between
calls; then threads and loops, which make a program harder to step through; then kernel source; then
data, which may be private; and last the size of the numbers in the arguments.
"""

import functools
from collections.abc import Callable

from clmin.api.model import Effect
from clmin.kernel.parse.tokens import count_tokens
from clmin.trace.model import Call, Trace, source_text
from clmin.trace.values import Memory, Ref, Value, memories

_tokens = functools.lru_cache(maxsize=256)(count_tokens)


def source_tokens(trace: Trace) -> int:
    return sum(_tokens(source_text(call)) for call in trace.calls if call.does(Effect.TAKES_SOURCE))


def data_bytes(trace: Trace) -> int:
    return sum(
        memory.stored_bytes for call in trace.calls for value in call.args for memory in memories(value)
    )


def _weight(value: Value) -> int:
    if isinstance(value, int):
        return value.bit_length() + value.bit_count()
    if isinstance(value, tuple):
        return 1 + sum(1 + _weight(item) for item in value)
    if isinstance(value, Memory):
        return (
            1 + _weight(value.size) + len(value.pointers) + sum(_weight(offset) for offset, _ in value.pieces)
        )
    if isinstance(value, Ref):
        return 1 + _weight(value.offset)
    return len(value) + 1 if isinstance(value, bytes) else int(value is not None)


def _call_weight(call: Call) -> int:
    params = zip(call.function.params, call.args, strict=True)
    weights = (_weight(value) for param, value in params if param.name != call.function.blocking)
    is_deferred = bool(call.function.blocking) and not call.blocks
    return sum(weights) + len(call.defines) + is_deferred


def _concurrency(trace: Trace) -> int:
    overlapping = sum(
        before.until >= after.id for before, after in zip(trace.calls, trace.calls[1:], strict=False)
    )
    return overlapping + sum(bool(call.thread) + bool(call.loop) for call in trace.calls)


_MEASURES: tuple[Callable[[Trace], int], ...] = (
    lambda trace: trace.call_count,
    lambda trace: len(trace.calls),
    _concurrency,
    source_tokens,
    data_bytes,
    lambda trace: sum(map(_call_weight, trace.calls)),
)


def is_simpler(candidate: Trace, best: Trace) -> bool:
    """Most comparisons end at the first measure, so the others are computed only when needed."""
    for measure in _MEASURES:
        if difference := measure(candidate) - measure(best):
            return difference < 0
    return False
