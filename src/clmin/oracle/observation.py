"""What one supervised run of a plan or a repro amounts to."""

import re
import signal
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from clmin.api.constants import error_name
from clmin.oracle import messages
from clmin.oracle.signature import PASS, cause_of_death, signal_failure
from clmin.plan.steps import FAILED, SETUP_FAILED
from clmin.replay.outcome import EXECUTOR_GAVE_UP, REBOOTED, Outcome
from clmin.trace.failure import Failure

_HANGS = ("stall", "deadlock", "timeout")
_LIMITS = {
    "memory": "it passed the memory limit",
    "threads": "it passed the limit on threads",
    "processes": "it passed the limit on processes",
    "output": "it passed the limit on output",
}
_WATCHED_ERROR = re.compile(r"^(cl\w+) returned (CL_\w+|-\d+)$", re.MULTILINE)
_EXHAUSTION = re.compile(r"No space left on device|Disk quota exceeded|Cannot allocate memory")


@dataclass(frozen=True)
class Observation:
    failure: Failure
    outcome: Outcome
    call_ids: tuple[int, ...] = ()  # the calls in flight, the failing one first
    trouble: str | None = None  # why the run says nothing about the driver
    setup_error: str | None = None  # a call that the recording has succeed, and that did not

    @property
    def failed(self) -> bool:
        return self.failure.kind != "pass"


def _trouble(outcome: Outcome) -> str | None:
    end = outcome.end
    if outcome.stopped and outcome.stopped not in _HANGS:
        return _LIMITS.get(outcome.stopped, outcome.stopped)
    if end.exit_status == EXECUTOR_GAVE_UP and "clmin-executor: " in outcome.output:
        return outcome.output.rpartition("clmin-executor: ")[2].strip()
    if end.signal in (signal.SIGKILL, signal.SIGXFSZ) and not outcome.stopped:
        return "it was killed from outside, or ran out of memory or disk"
    if end.exit_status != 0 and (exhausted := _EXHAUSTION.search(outcome.output[-2000:])):
        return exhausted.group().lower()
    return None


def observe(outcome: Outcome, function_of: Callable[[int], str] | None = None) -> Observation:
    """`function_of` names the call with an id. A repro has none, and cannot say where it was."""
    if outcome.stopped == REBOOTED:
        return Observation(Failure("signal", REBOOTED), outcome)
    if trouble := _trouble(outcome):
        return Observation(PASS, outcome, trouble=trouble)
    end, output = outcome.end, outcome.output
    in_flight = tuple(thread.call_id for thread in outcome.threads.values() if thread.call_id is not None)
    call = function_of(in_flight[0]) if function_of and in_flight else None
    at_exit = outcome.exiting if function_of else None
    if outcome.stopped:
        return Observation(Failure("hang", call=call, at_exit=at_exit), outcome, in_flight)
    if end.signal:
        return _signalled(outcome, in_flight, function_of)
    stopped_at = outcome.stopped_at[:1] if outcome.stopped_at else ()
    if end.exit_status == SETUP_FAILED:
        said = messages.neutral(output.strip().rpartition("\n")[2])
        if outcome.stopped_at and function_of:
            said = f"{function_of(outcome.stopped_at[0])} returned {error_name(outcome.stopped_at[1])}"
        return Observation(PASS, outcome, stopped_at, setup_error=said or "a call failed")
    if end.exit_status == FAILED and "wrong result" in output:
        return Observation(Failure("mismatch"), outcome)
    if end.exit_status == FAILED and (watched := _WATCHED_ERROR.search(output)):
        return Observation(Failure("error", call=watched[1], message=watched[2]), outcome, stopped_at)
    if end.exit_status or in_flight:
        failure = Failure("exit", status=end.exit_status, call=call, message=messages.last_words(output))
        return Observation(failure, outcome, in_flight)
    return Observation(PASS, outcome)


def _signalled(
    outcome: Outcome, in_flight: tuple[int, ...], function_of: Callable[[int], str] | None
) -> Observation:
    failure = signal_failure(outcome.end, outcome.output, messages.last_words(outcome.output))
    fault = cause_of_death(outcome.end, outcome.output)
    if not function_of:
        on_main_thread = fault is not None and fault.thread == outcome.pid
        return Observation(replace(failure, thread="caller" if on_main_thread else None), outcome)
    failure = replace(failure, at_exit=outcome.exiting)
    if not fault:
        # Without ptrace there is no telling which thread it was; the call in flight is the best there is.
        return Observation(
            replace(failure, call=function_of(in_flight[0]) if in_flight else None), outcome, in_flight
        )
    thread = outcome.threads.get(fault.thread)
    if thread is None or (thread.call_id is None and not thread.is_caller):
        return Observation(replace(failure, thread="driver"), outcome, in_flight)
    call = "" if thread.call_id is None else function_of(thread.call_id)
    ordered = tuple(sorted(in_flight, key=lambda call_id: call_id != thread.call_id))
    return Observation(replace(failure, thread="caller", call=call), outcome, ordered)
