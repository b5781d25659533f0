"""Turns command buffers into the plain enqueues that they stand for."""

from collections import defaultdict
from collections.abc import Iterator

from clmin.api.model import Effect, Role
from clmin.api.table import BARRIER, FUNCTIONS, MARKER
from clmin.trace.dependencies import without
from clmin.trace.limits import CALLS
from clmin.trace.model import Call, Trace, as_call_to
from clmin.trace.values import Value

_Arguments = dict[tuple[Value, Value], Call]  # the calls that set them


def as_enqueue(recorded: Call, queue: Value) -> Call:
    """Returns the command that the call records. Its sync points become events."""
    return as_call_to(
        FUNCTIONS[recorded.function.counterpart],
        recorded,
        command_queue=queue,
        num_events_in_wait_list=recorded["num_sync_points_in_wait_list"],
        event_wait_list=recorded["sync_point_wait_list"],
        event=recorded["sync_point"],
    )


class _Expansion:
    """A command keeps the arguments that it was recorded with, so each is set only when a launch needs it."""

    def __init__(self, trace: Trace) -> None:
        self._kernels = {call.object("kernel") for call in trace.calls_that(Effect.RECORDS)}
        self._wanted: dict[str, _Arguments] = defaultdict(dict)
        self._in_place: dict[str, _Arguments] = defaultdict(dict)
        self._queues: dict[str, Value] = {}
        self._commands: dict[str, list[tuple[Call, _Arguments]]] = {}

    def of(self, call: Call) -> list[Call]:
        kernel = call.object("kernel") or call.object("source_kernel")
        buffer = call.object("command_buffer")
        if call.function.creates == "command_buffer":
            self._queues[call.returned], self._commands[call.returned] = _first(call["queues"]), []
        elif "command_buffer" in call.function.index:
            if call.failed or buffer not in self._commands:
                return []
            if call.does(Effect.RECORDS):
                self._commands[buffer].append((call, dict(self._wanted[kernel])))
            return list(self._enqueues(call, buffer)) if call.does(Effect.RUNS_RECORDED) else []
        elif not kernel or kernel not in self._kernels or call.failed:
            # A command buffer keeps its objects alive.
            is_counting = call.function.role in (Role.RETAIN, Role.RELEASE) and len(call.args) == 1
            return [] if is_counting else [call]
        elif call.does(Effect.SETS_ARGUMENT) or call.does(Effect.SETS_KERNEL_INFO):
            self._wanted[kernel][call.get("arg_index"), call.get("param_name")] = call
        elif call.function.effects:
            return [*self._set(kernel, self._wanted[kernel], call), call]
        elif call.function.role is Role.QUERY:
            return [call]
        return []

    def _set(self, kernel: str, arguments: _Arguments, user: Call) -> list[Call]:
        # A loop's next round starts with what its last left in place.
        in_place = {} if user.loop else self._in_place[kernel]
        calls = [call for key, call in arguments.items() if in_place.get(key) is not call]
        self._in_place[kernel] |= arguments
        return calls

    def _enqueues(self, call: Call, buffer: str) -> Iterator[Call]:
        queue = _first(call["queues"]) or self._queues[buffer]
        if call["event_wait_list"]:
            yield as_call_to(BARRIER, call, command_queue=queue, event=None).changed(outs=(), in_flight=False)
        for recorded, arguments in self._commands[buffer]:
            yield from self._set(recorded.object("kernel"), arguments, call)
            yield as_enqueue(recorded, queue)
        if call.event:
            yield as_call_to(
                MARKER, call, command_queue=queue, num_events_in_wait_list=0, event_wait_list=None
            )


def _first(items: Value) -> Value:
    return items[0] if isinstance(items, tuple) and items else None


def with_plain_enqueues(trace: Trace) -> Trace | None:
    """Returns None if a command buffer has several queues, or there would be too many calls."""
    creations = [call for call in trace.calls if call.function.creates == "command_buffer"]
    if not creations:
        return trace
    if any(call.number("num_queues") > 1 for call in creations):
        return None
    expansion, replacements, room = _Expansion(trace), {}, CALLS
    for call in trace.calls:
        replacements[call.id] = expansion.of(call)
        if (room := room - len(replacements[call.id])) < 0:
            return None
    return without(trace.with_replacements(replacements), ())
