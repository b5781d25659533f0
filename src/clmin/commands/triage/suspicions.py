"""What to look for in a test's trace. A user of `clmin shrink` would be asked; here nobody can be."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from clmin.api.constants import UNKNOWN_ERROR, error_name
from clmin.check.duties import codes_due
from clmin.commands.triage.cases import Suspicion
from clmin.run.options import GoalOptions
from clmin.trace.ending import came_just_before_exit
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Call, Trace

# With these a runner, a limit or the user ends a test that takes too long.
_IMPATIENT_SIGNALS = ("SIGTERM", "SIGKILL", "SIGINT", "SIGALRM", "SIGXCPU")


def names_the_failure(goal: GoalOptions) -> bool:
    """Whether the user has said what counts as failing, so that a trace's own ending does not decide."""
    return goal != GoalOptions(tolerance=goal.tolerance, timeout=goal.timeout)


def suspicions(trace: Trace, whole: Callable[[], Trace], goal: GoalOptions) -> Iterator[Suspicion]:
    """Yields the likeliest first. `trace` may be an excerpt of the whole."""
    ending, stuck = trace.ending, [call.function.name for call in trace.calls if call.in_flight]
    if ending and ending.signal in _IMPATIENT_SIGNALS and stuck:
        yield Suspicion(
            ending=Failure(FailureKind.HANG, call=stuck[0], calls=tuple(sorted(set(stuck)))),
            remark=f"It was ended by {ending.signal} inside {stuck[0]}, which is taken for a hang.",
        )
        return
    yield Suspicion()
    # A runner keeps its tests' standard error, or mixes them. A replay then notices the damage elsewhere.
    if ending and ending.signal == "SIGABRT" and "message" not in ending.facts():
        yield Suspicion(
            ending=replace(ending, heap_corruption=True),
            remark="It aborted, and its last words are not known; that is taken for heap corruption.",
        )
    may_choose = goal == GoalOptions(reference=goal.reference, tolerance=goal.tolerance, timeout=goal.timeout)
    gave_up = ending and ending.call == "" and (ending.kind is FailureKind.EXIT or ending.signal == "SIGABRT")
    if may_choose and gave_up and (call := _last_refusal(whole())):
        code = error_name(call.status or 0)
        yield Suspicion(
            error=code,
            remark=f"It gave up after {call.function.name} returned {code}, which is taken for the failure, "
            "though no other driver showed that to be wrong.",
        )


def _last_refusal(trace: Trace) -> Call | None:
    """Returns the call whose error code was the last thing that a failing test saw, unless it was due."""
    refused = [call for call in trace.calls if call.failed and call.status != UNKNOWN_ERROR]
    if not refused:
        return None
    # --error follows the first call to return the code. If the test went on after that, it expected it.
    first = next(call for call in refused if call.status == refused[-1].status)
    return first if came_just_before_exit(trace, first) and codes_due(trace, first.id).may_succeed else None
