"""Waits, polls and user events: how the host learns that commands are complete."""

from collections.abc import Sequence

from clmin.api import error_lists as must
from clmin.api.constants import CL
from clmin.api.model import Role
from clmin.check.finding import Finding, Severity
from clmin.check.model.objects import Event, Object, Queue
from clmin.check.model.order import Command, user_event
from clmin.check.model.state import State
from clmin.check.rules.flushes import flush, learn_of_end, report_device_queue
from clmin.check.rules.races import settle_races
from clmin.trace.failure import FailureKind
from clmin.trace.model import Call, is_poll
from clmin.trace.values import Value


def commands_of(state: State, events: Value) -> list[Command]:
    if not isinstance(events, tuple):
        return []
    return [event.command for item in events if (event := state.find(item, Event))]


def wait_for(state: State, call: Call, commands: Sequence[Command]) -> None:
    if call.status and call.status != CL.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
        return
    if call.function.role is not Role.QUERY:
        for command in commands:
            flush(state, call, command.queue)
    for command in commands:
        if command.blockers:
            state.stalled_waits.setdefault(command, []).append(call)
        if not call.status:
            learn_of_end(state, call, command)
    if state.first_failure is not None:
        _note_failed_events(state, call)


def _note_failed_events(state: State, call: Call) -> None:
    for name in call.objects("event_wait_list") + call.objects("event_list"):
        event = state.objects.get(name)
        if isinstance(event, Event) and event.status:
            message = f"{call.name} waits for {name}, which was set to an error."
            codes, remedy = must.NO_FAILED_EVENT.codes, "Handle the error code that this call must return."
            state.report(
                Finding("failed-event", call.id, name, Severity.CAUTION, message, codes, remedy, None, True)
            )


def report_stalled_waits(state: State) -> None:
    trace = state.trace
    if not state.stalled_waits:
        return
    # A thread or a callback might have set the event, had the process lived.
    concurrent = bool(state.callbacks) or any(call.thread for call in trace.calls)
    cut_short = concurrent and not (trace.ending and trace.ending.kind is FailureKind.HANG)
    for waits in state.stalled_waits.values():
        for wait in waits:
            # An error in one event may end a command without the others.
            unsure = state.first_failure is not None or (wait.in_flight and cut_short)
            _report_stall(state, wait, "that nothing sets", not unsure)


def _report_stall(state: State, wait: Call, why: str, certain: bool) -> None:
    message = f"{wait.name} can never return: it depends on a user event {why}."
    remedy = "Call clSetUserEventStatus before the wait, or on another thread."
    state.undefined("never-completes", wait, "", message, remedy, is_sure=certain)


def create_user_event(state: State, call: Call) -> None:
    if call.returned:
        event = state.add(Event(call.returned, "event", state.find(call.args[0], Object)))
        event.command, event.status = user_event(call), None


def set_user_event(state: State, call: Call) -> None:
    event, status = state.find(call.args[0], Event), call.number("execution_status")
    if event is None:
        return
    if not event.is_user_event:
        state.broken(must.USER_EVENT, call, event.name, f"{event.name} is not a user event.")
    elif event.status is not None:
        message = f"The status of {event.name} has been set before."
        state.broken(must.SET_ONCE, call, event.name, message, "Set a user event's status only once.")
    elif status <= CL.COMPLETE and not call.status:
        event.status = status
        if status and state.first_failure is None:
            state.first_failure = call.id
        event.command.done = True
        for command in event.command.unblock():
            if state.possible_races:
                settle_races(state, command)
            for wait in state.stalled_waits.pop(command, ()):
                _check_late_set(state, wait, call)


def _check_late_set(state: State, wait: Call, setter: Call) -> None:
    if (wait.thread, wait.callback) == (setter.thread, setter.callback):
        _report_stall(
            state, wait, "that the same thread sets only later", not (wait.status or setter.callback)
        )
    elif setter.id > wait.until and not setter.callback and not wait.in_flight:
        _report_stall(state, wait, "that is set only after the wait has returned", False)


def finish(state: State, call: Call) -> None:
    queue = state.find(call.args[0], Queue)
    if queue and queue.is_on_device:
        report_device_queue(state, call, queue)
    if queue and not call.status:
        wait_for(state, call, queue.timeline.drain())


def set_queue_property(state: State, call: Call) -> None:
    queue = state.find(call.args[0], Queue)
    if queue and not call.status and call.number("properties") & CL.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE:
        finish(state, call)
        queue.timeline.in_order = not call.number("enable")
    if queue and not call.status and call.number("properties") & CL.QUEUE_PROFILING_ENABLE:
        queue.is_profiled = bool(call.number("enable"))


def wait_for_events(state: State, call: Call) -> None:
    wait_for(state, call, commands_of(state, call.args[1]))


def poll(state: State, call: Call) -> None:
    if is_poll(call):
        wait_for(state, call, commands_of(state, call.args[:1]))


def ask_times(state: State, call: Call) -> None:
    event = state.find(call.args[0], Event)
    if event and (event.is_user_event or (isinstance(event.parent, Queue) and not event.parent.is_profiled)):
        message = f"{event.name} does not come from a queue with profiling."
        remedy = "Create the queue with CL_QUEUE_PROFILING_ENABLE."
        state.broken(must.PROFILED, call, event.name, message, remedy)
    else:
        poll(state, call)
