"""Command buffers: a command is checked when it is recorded, and takes effect at each enqueue."""

from collections.abc import Callable
from functools import partial

from clmin.api import error_lists as must
from clmin.api.constants import CL
from clmin.api.model import Effect
from clmin.check.model.objects import CommandBuffer, Object, Queue, Recorded
from clmin.check.model.order import Command
from clmin.check.model.state import State
from clmin.check.rules import launches
from clmin.check.rules.commands import add_command, give_event
from clmin.check.rules.events import commands_of
from clmin.check.rules.properties import properties_of
from clmin.check.rules.transfers import transfer_rule
from clmin.trace.model import Call
from clmin.trace.plain_enqueues import as_enqueue
from clmin.trace.values import Ref

_SIMULTANEOUS_USE = 1  # of CL_COMMAND_BUFFER_FLAGS_KHR


def _queues(state: State, call: Call) -> list[Queue]:
    return [queue for name in call.objects("queues") if (queue := state.find(Ref(name), Queue))]


def create(state: State, call: Call) -> None:
    queues, flags = _queues(state, call), properties_of(state, call).get(CL.COMMAND_BUFFER_FLAGS_KHR)
    if call.returned and queues:
        is_simultaneous = isinstance(flags, int) and bool(flags & _SIMULTANEOUS_USE)
        state.add(CommandBuffer(call.returned, queues, is_simultaneous))


def _is_open(state: State, call: Call, buffer: CommandBuffer) -> bool:
    if buffer.is_finalized:
        message, remedy = f"{buffer.name} has been finalized.", "Record all commands, then finalize once."
        state.broken(must.IS_OPEN, call, buffer.name, message, remedy)
    return not (buffer.is_finalized or call.status)


def finalize(state: State, call: Call) -> None:
    buffer = state.find(call["command_buffer"], CommandBuffer)
    if buffer and _is_open(state, call, buffer):
        buffer.is_finalized = True


def _effect_of(state: State, command: Call) -> Callable[[Command], None] | None:
    """Checks the command's arguments, and returns what applies it."""
    if command.does(Effect.LAUNCHES):
        return launches.prepare(state, command)
    if rule := transfer_rule(command.function):
        rule(state, command, None)
        return partial(rule, state, command)
    return None


def record(state: State, call: Call) -> None:
    buffer = state.find(call["command_buffer"], CommandBuffer)
    if buffer is None:
        return
    queue = state.find(call["command_queue"], Queue) or buffer.queues[0]
    if queue not in buffer.queues:
        message = f"{queue.name} is not one of the queues of {buffer.name}."
        state.broken(
            must.OWN_QUEUE,
            call,
            queue.name,
            message,
            "Pass null as the queue, or one of the command buffer's own.",
        )
        return
    if call["command_queue"] or len(buffer.queues) > 1:
        state.skip(call, must.OWN_QUEUE)
    properties_of(state, call)
    waits = call.objects("sync_point_wait_list")
    for name in (name for name in waits if name not in buffer.sync_points):
        # It is only a number, which this buffer may have given out too.
        message = f"{name} is not a sync point of {buffer.name}."
        state.caution("foreign-sync-point", call, name, message, "Wait only for commands of the same buffer.")
    command = as_enqueue(call, Ref(queue.name))
    effect = _effect_of(state, command)
    if _is_open(state, call, buffer):
        earlier = [buffer.sync_points[name] for name in waits if name in buffer.sync_points]
        for name in filter(None, call.outs):
            buffer.sync_points[name] = len(buffer.commands)
            state.add(Object(name, "sync_point"))
        buffer.commands.append(Recorded(command, buffer.queues.index(queue), earlier, effect))


def enqueue(state: State, call: Call) -> None:
    buffer = state.find(call["command_buffer"], CommandBuffer)
    if buffer is None:
        return
    if not buffer.is_finalized:
        message, remedy = (
            f"{buffer.name} has not been finalized.",
            "Finalize the command buffer before you enqueue it.",
        )
        state.broken(must.IS_FINAL, call, buffer.name, message, remedy)
    queues = _queues(state, call) or buffer.queues
    if len(queues) != len(buffer.queues):
        message = f"{buffer.name} was not recorded for that many queues."
        state.broken(must.AS_MANY_QUEUES, call, "queues", message)
        return
    if buffer.latest and not (buffer.latest.done or buffer.is_simultaneous):
        # The revisions disagree on whether an order between the two is enough.
        message = f"{buffer.name} is enqueued again while it may still be running."
        remedy = "Wait for it first, or create it for simultaneous use."
        state.broken(must.IS_IDLE, call, buffer.name, message, remedy, is_sure=False)
    if call.status:
        return
    start = add_command(state, call, queues[0], commands_of(state, call["event_wait_list"]))
    begun: list[Command] = []
    barriers = [start]
    for command, place, earlier, effect in buffer.commands:
        is_barrier = command.does(Effect.ORDERS)
        waits = list(begun) if is_barrier and not earlier else [begun[index] for index in earlier]
        begun.append(add_command(state, command, queues[place], [*waits, barriers[-1]]))
        barriers += begun[-1:] * is_barrier
        if effect:
            effect(begun[-1])
    buffer.latest = add_command(state, call, queues[0], [start, *begun])
    give_event(state, call, queues[0], buffer.latest)
