"""Makes the host wait for commands, so that none overlaps the next."""

from collections.abc import Callable

from clmin.api.model import Effect, Role
from clmin.api.table import FINISH
from clmin.trace.model import Call, Trace, new_call


def may_wait(call: Call) -> bool:
    """A callback must not block."""
    is_command = call.function.role is Role.ENQUEUE and bool(call.object("command_queue"))
    return is_command and not (call.failed or call.blocks or call.callback)


def one_at_a_time(trace: Trace, is_chosen: Callable[[Call], bool] = lambda call: True) -> Trace:
    """No wait is added while a user event is unset, as it might never end."""
    unset: set[object] = set()
    waits = {}
    for call in trace.calls:
        if call.function.creates == "event":
            unset.add(call.returned)
        elif call.does(Effect.COMPLETES):
            unset.discard(call.object("event"))
        elif not unset and may_wait(call) and is_chosen(call):
            waits[call.id] = [call, new_call(0, FINISH, command_queue=call["command_queue"])]
    return trace.with_additions(waits)
