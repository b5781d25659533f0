"""What all enqueued commands share: a place in the order, an event, and perhaps a wait."""

from collections.abc import Callable
from typing import TypeAlias

from clmin.api.model import Function
from clmin.check.model.objects import Event, Kernel, Queue
from clmin.check.model.order import Command
from clmin.check.model.state import Check, State
from clmin.check.rules.events import commands_of, wait_for
from clmin.check.rules.flushes import report_device_queue
from clmin.trace.model import Call

# Checks one kind of command. There is no Command when the call failed or its queue is unknown.
CommandRule: TypeAlias = Callable[[State, Call, Command | None], None]
_BARRIERS = ("clEnqueueBarrier", "clEnqueueBarrierWithWaitList", "clEnqueueWaitForEvents")
_MARKERS = ("clEnqueueMarker", "clEnqueueMarkerWithWaitList")


def enqueue_rule(function: Function, specific: CommandRule | None) -> Check:
    wait_list = function.index.get("event_wait_list") or function.index.get("event_list")
    blocking = function.index.get(function.blocking)
    is_barrier = function.name in _BARRIERS
    joins = is_barrier or function.name in _MARKERS

    def enqueue(state: State, call: Call) -> None:
        args = call.args
        queue = state.find(args[0], Queue)
        events = args[wait_list] if wait_list else None
        waits = commands_of(state, events) if events else []
        command = None
        if queue and queue.is_on_device:
            report_device_queue(state, call, queue)
        if queue and not call.status:
            command = add_command(state, call, queue, waits, joins and not events, is_barrier)
            give_event(state, call, queue, command)
        if specific:
            specific(state, call, command)
        if blocking and args[blocking]:
            wait_for(state, call, (command,) if command else waits)

    return enqueue


def add_command(
    state: State,
    call: Call,
    queue: Queue,
    waits: list[Command],
    joins: bool = False,
    is_barrier: bool = False,
) -> Command:
    command = queue.timeline.add(call, waits, joins, is_barrier)
    if command.blockers:
        _hold(state, command)
    return command


def give_event(state: State, call: Call, queue: Queue, command: Command) -> None:
    if call.outs and (name := call.outs[0]):
        event = state.objects[name] = Event(name, "event", queue)
        event.command, event.status = command, None


def _hold(state: State, command: Command) -> None:
    state.held.append(command)
    for name in command.call.uses:
        if found := state.objects.get(name):
            found.held_by = command
            for objects in found.arguments.values() if isinstance(found, Kernel) else ():
                for argument in objects:
                    argument.held_by = command
