"""What a callback's running shows, and what may not be done inside one."""

from clmin.api.constants import CL
from clmin.api.model import Effect, Kind, Role
from clmin.check.model.objects import Callback, Event, Mem, Object, ProgramObject
from clmin.check.model.state import State
from clmin.check.rules.flushes import learn_of_end
from clmin.trace.model import Call
from clmin.trace.values import Ref

_DESTRUCTORS = (
    "clSetMemObjectDestructorCallback",
    "clSetContextDestructorCallback",
    "clSetProgramReleaseCallback",
)
# The specification's ban speaks of any callback, but stands only beside those of events and destruction.
_BAN_IS_EXPLICIT = ("clSetEventCallback", "clEnqueueSVMFree", *_DESTRUCTORS)


def register_callback(state: State, call: Call) -> None:
    for param, value in zip(call.function.params, call.args, strict=True):
        if param.kind is Kind.CALLBACK and isinstance(value, Ref):
            subject = state.find(call.args[0], Object)
            state.callbacks[value.name] = Callback(call, subject, call.name in _DESTRUCTORS)


def enter_callback(state: State, call: Call) -> None:
    """For each call inside a callback: that it runs at all shows that its trigger has happened."""
    callback = state.callbacks.get(call.callback)
    obstacle = _obstacle(callback) if callback else "nothing registers it"
    if obstacle:
        message = f"{call.callback} never runs: {obstacle}."
        remedy = "Keep what triggers the callback, or drop the calls inside it."
        related = callback.registration.id if callback else None
        state.undefined(
            "callback-never-runs", call, call.callback, message, remedy, is_sure=False, related=related
        )
    elif callback:
        _learn_from(state, call, callback)
    if callback:
        _check_allowed(state, call, callback)


def _obstacle(callback: Callback) -> str:
    registration, subject = callback.registration, callback.subject
    if isinstance(subject, Event) and registration.number("command_exec_callback_type") != CL.SUBMITTED:
        return f"{subject.name} cannot complete" if subject.command.blockers else ""
    if callback.command and callback.command.blockers:
        return "its command cannot start"
    if subject and callback.is_destructor and subject.counted and subject.alive:
        return f"{subject.name} has not been released"
    return ""


def _learn_from(state: State, call: Call, callback: Callback) -> None:
    subject = callback.subject
    if isinstance(subject, Event):
        if callback.registration.number("command_exec_callback_type") == CL.COMPLETE:
            learn_of_end(state, call, subject.command)
    elif isinstance(subject, ProgramObject):
        subject.is_building = False
    elif isinstance(subject, Mem):
        # An object is destroyed only once the commands that use it are over.
        for use in subject.storage.uses:
            if subject.start <= use.start and use.end <= subject.start + subject.size:
                use.command.complete()
    elif callback.command:
        for earlier in callback.command.needs:
            learn_of_end(state, call, earlier)


def _check_allowed(state: State, call: Call, callback: Callback) -> None:
    function = call.function
    if function.creates in ("context", "queue"):
        rule, deed, remedy = (
            "creation-in-callback",
            f"makes a {function.creates}",
            "Make that call before the callback, or on another thread.",
        )
    elif call.does(Effect.COMPILES) and call["pfn_notify"] is None:
        rule, deed, remedy = "blocking-in-callback", "blocks", "Give the build a callback of its own."
    elif function.role is Role.WAIT or call.blocks:
        rule, deed, remedy = "blocking-in-callback", "blocks", "Wait on another thread."
    else:
        return
    is_sure = callback.registration.name in _BAN_IS_EXPLICIT
    message = f"{call.name} {deed} inside a callback, where the specification does not allow it."
    state.undefined(rule, call, call.callback, message, remedy, is_sure=is_sure)
