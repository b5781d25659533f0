"""Turns what the supervisor saw into a Failure, for the application, a replay and a repro alike."""

import enum
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from clmin.api.constants import error_name
from clmin.api.model import Effect
from clmin.api.table import has_effect
from clmin.failure import messages
from clmin.failure.faults import first_fault, place_of
from clmin.plan.steps import FAILED, GROWING, SETUP_FAILED
from clmin.replay.outcome import EXECUTOR_GAVE_UP, NO_LIBRARY, Fault, Outcome, ProcessEnd, Stop
from clmin.replay.signals import HEAP_CORRUPTION, Signal, signal_name
from clmin.trace.failure import PASS, Failure, FailureKind

FunctionOf = Callable[[int], str]
_HANGS = (Stop.STALL, Stop.DEADLOCK, Stop.TIMEOUT)
# What the executor and the repros print before they exit with FAILED or SETUP_FAILED.
_WRONG_RESULT, _WATCHED_ERROR = "wrong result", re.compile(r"^(cl\w+) returned (CL_\w+|-\d+)$", re.MULTILINE)
_SETUP_ERROR = re.compile(r"(?<=error )-\d+")


class Trouble(enum.Enum):
    """Why a run says nothing about the driver."""

    STOPPED = enum.auto()  # by a limit or by its host; the outcome's `stopped` says which
    NO_LIBRARY = enum.auto()
    NO_SPACE = enum.auto()
    NO_EXECUTION = enum.auto()
    SPOILED = enum.auto()  # by something that may not happen again


_SYSTEM_ERRORS = {
    Trouble.NO_SPACE: re.compile("No space left on device|Disk quota exceeded"),
    Trouble.NO_EXECUTION: re.compile("failed to map segment from shared object"),
    Trouble.SPOILED: re.compile("Cannot allocate memory"),
}


@dataclass(frozen=True)
class Observation:
    failure: Failure
    outcome: Outcome = field(default_factory=Outcome)
    call_ids: tuple[int, ...] = ()  # the calls in flight, the failing one first
    fault: Fault | None = None
    trouble: Trouble | None = None
    problem: str = ""  # the trouble in words; without one, a call that should have succeeded and did not

    @property
    def failed(self) -> bool:
        return not self.failure.is_pass

    @property
    def passed(self) -> bool:
        """A run that met a problem has neither failed nor passed."""
        return not (self.failed or self.problem)

    @property
    def build_log(self) -> str | None:
        """The last that the run printed."""
        return next(reversed(messages.build_logs(self.outcome.output)), None)

    @property
    def wrong_result(self) -> str:
        """What a repro said as it found one."""
        _, found, rest = self.outcome.output.rpartition(_WRONG_RESULT)
        return messages.neutral(found and found + rest.partition("\n")[0])

    def __str__(self) -> str:
        return self.problem or self.failure.headline()


def classify(
    outcome: Outcome, function_of: FunctionOf | None = None, is_application: bool = False
) -> Observation:
    """`function_of` names the call with an id. A repro has none, and cannot say where it was.

    An application's exit status and output are its own, so only an unmistakable message is taken from it.
    """
    end, output = outcome.end, outcome.output
    in_flight = tuple(sorted(t.call_id for t in outcome.threads.values() if t.call_id is not None))
    names = tuple(map(function_of, in_flight)) if function_of else ()
    where: dict[str, Any] = {"call": names[0]} if names else {}
    if outcome.stopped is Stop.REBOOTED:
        return Observation(Failure(FailureKind.SIGNAL, "reboot", **where), outcome)
    if not is_application and (trouble := _trouble(outcome)):
        return Observation(PASS, outcome, trouble=trouble[0], problem=trouble[1])
    if end.exit_status == 0 and not in_flight and not outcome.stopped:
        return Observation(PASS, outcome)
    explicit = messages.explicit_message(output)
    words: dict[str, Any] = {"message": explicit} if explicit else {}
    if not is_application:
        words = {"message": messages.last_words(output)}
    where |= {"at_exit": outcome.exiting} if function_of else {}
    if fault := first_fault(outcome, explicit is not None):
        return _faulted(outcome, fault, in_flight, function_of, words)
    if outcome.stopped:
        where = {"call": "", "calls": tuple(sorted(set(names)))} | where if function_of else {}
        return Observation(Failure(FailureKind.HANG, **where), outcome, in_flight)
    if end.signal:
        # Without ptrace there is no telling which thread it was; the call in flight is the best there is.
        return Observation(_signalled(end, outcome, words, where), outcome, in_flight)
    if not is_application and (own := _own_exit(outcome, function_of)):
        return own
    where = {"call": names[0] if names else ""} if function_of else {}
    return Observation(
        Failure.seen(FailureKind.EXIT, status=end.exit_status, **where, **words), outcome, in_flight
    )


def _trouble(outcome: Outcome) -> tuple[Trouble, str] | None:
    end = outcome.end
    if outcome.stopped and outcome.stopped not in _HANGS:
        return Trouble.STOPPED, outcome.why_stopped or f"it passed the limit on {outcome.stopped}"
    for trouble, pattern in _SYSTEM_ERRORS.items() if end.exit_status != 0 else ():
        if found := pattern.search(outcome.output[-4000:]):
            return trouble, found[0]
    if end.exit_status in (EXECUTOR_GAVE_UP, NO_LIBRARY) and outcome.complaint:
        return Trouble.NO_LIBRARY if end.exit_status == NO_LIBRARY else Trouble.SPOILED, outcome.complaint
    if end.signal in (Signal.SIGKILL, Signal.SIGXFSZ) and not outcome.stopped:
        return Trouble.SPOILED, "it was killed from outside, or ran out of memory or disk"
    return None


def _own_exit(outcome: Outcome, function_of: FunctionOf | None) -> Observation | None:
    """The exits that the executor and the repros make themselves."""
    status, output = outcome.end.exit_status, outcome.output
    stopped_at = outcome.stopped_at[:1] if outcome.stopped_at else ()
    if status == SETUP_FAILED:
        said = messages.neutral(output.strip().rpartition("\n")[2])
        said = _SETUP_ERROR.sub(lambda code: f"{code[0]} ({error_name(int(code[0]))})", said)
        if outcome.stopped_at and function_of:
            said = f"{function_of(outcome.stopped_at[0])} returned {error_name(outcome.stopped_at[1])}"
        return Observation(PASS, outcome, stopped_at, problem=said or "a call failed")
    if status == FAILED and GROWING in output:
        return Observation(Failure(FailureKind.LEAK), outcome)
    if status == FAILED and _WRONG_RESULT in output:
        return Observation(Failure(FailureKind.MISMATCH), outcome, stopped_at)
    if status == FAILED and (watched := _WATCHED_ERROR.search(output)):
        logs = messages.build_logs(output) if has_effect(watched[1], Effect.COMPILES) else []
        diagnostic = messages.diagnostic(logs[-1]) if logs else None
        failure = Failure(FailureKind.ERROR, call=watched[1], message=watched[2], diagnostic=diagnostic)
        return Observation(failure, outcome, stopped_at)
    return None


def _signalled(
    cause: Fault | ProcessEnd, outcome: Outcome, words: dict[str, Any], where: dict[str, Any]
) -> Failure:
    what = {"signal": signal_name(cause.signal or 0)} | (
        {"exception": cause.exception} if cause.exception else {}
    )
    if cause.signal != Signal.SIGABRT:
        return Failure.seen(FailureKind.SIGNAL, **what, **where)
    is_heap = cause.exception == HEAP_CORRUPTION or messages.reports_heap_corruption(outcome.output)
    heap = {"heap_corruption": True} if is_heap else {}
    return Failure.seen(FailureKind.SIGNAL, **what, **where, **words, **heap)


def _faulted(
    outcome: Outcome,
    fault: Fault,
    in_flight: tuple[int, ...],
    function_of: FunctionOf | None,
    words: dict[str, Any],
) -> Observation:
    where = place_of(fault) if fault.signal != Signal.SIGABRT else {}
    thread = outcome.threads.get(fault.thread)
    # An exit that a handler began came after the fault.
    if function_of and not (outcome.exiting and (fault.jumped_out or outcome.end.signal is None)):
        where["at_exit"] = outcome.exiting
    if not function_of:
        where |= {"thread": "caller"} if fault.thread == (outcome.end.main_thread or outcome.pid) else {}
    elif thread is None or (thread.call_id is None and not thread.is_caller):
        where |= {"thread": "driver", "call": None}
    else:
        call = "" if thread.call_id is None else function_of(thread.call_id)
        where |= {"thread": "caller", "call": call}
        in_flight = tuple(sorted(in_flight, key=lambda call_id: call_id != thread.call_id))
    return Observation(_signalled(fault, outcome, words, where), outcome, in_flight, fault)
