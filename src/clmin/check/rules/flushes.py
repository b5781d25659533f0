"""A command need not start until its queue is flushed, so whatever relies on it needs that flush."""

from clmin.api import error_lists as must
from clmin.check.model.objects import Queue
from clmin.check.model.order import Command, Lane, Timeline
from clmin.check.model.state import State, Unflushed
from clmin.trace.failure import FailureKind
from clmin.trace.model import Call


def flush(state: State, call: Call, queue: Lane) -> None:
    queue.flushed = queue.last
    if state.unflushed:
        for reliance in state.unflushed.pop(queue, ()):
            wait = reliance.wait
            # A callback holds nothing up, and a wait can be rescued by another thread.
            if not (wait.callback or wait.id < call.id <= wait.until):
                _report(state, reliance)


def report_device_queue(state: State, call: Call, queue: Queue) -> None:
    state.broken(
        must.HOST_QUEUE, call, queue.name, f"{queue.name} is a queue on the device, for kernels alone."
    )


def flush_queue(state: State, call: Call) -> None:
    queue = state.find(call.args[0], Queue)
    if queue and queue.is_on_device:
        report_device_queue(state, call, queue)
    if queue and not call.status:
        flush(state, call, queue.timeline)


def learn_of_end(state: State, wait: Call, command: Command) -> None:
    if command.done:
        return
    if command.position > command.queue.flushed:
        state.unflushed.setdefault(command.queue, []).append(Unflushed(command, wait, wait))
    # A command that ends in an error need not have waited for those before it.
    for needed, dependant in () if wait.error else command.complete():
        state.unflushed.setdefault(needed.queue, []).append(Unflushed(needed, dependant.call, wait))


def report_unflushed(state: State) -> None:
    for reliances in state.unflushed.values():
        for reliance in reliances:
            _report(state, reliance)


def _report(state: State, reliance: Unflushed) -> None:
    needed, user, wait = reliance
    name = needed.queue.name if isinstance(needed.queue, Timeline) else ""
    # Most drivers start commands unasked. Where this one did, the omission has done no harm.
    ending = state.trace.ending
    is_stuck = wait.in_flight and ending is not None and ending.kind is FailureKind.HANG
    message = f"{user.name} depends on {needed.call.name} in {name}, which nothing flushes in time."
    remedy = f"Call clFlush on {name} after that command."
    state.undefined("unflushed", user, name, message, remedy, is_sure=is_stuck, related=needed.call.id)
