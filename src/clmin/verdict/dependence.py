"""Experiments that show a failure to depend on a violation. Each returns its finding in words, or ""."""

from collections.abc import Callable, Sequence
from itertools import takewhile

from clmin.api.model import Effect, Role
from clmin.check.checker import commands_not_before
from clmin.check.finding import Finding
from clmin.failure.mismatch import Mismatch
from clmin.kernel.facts.findings import Freedom
from clmin.oclgrind.instrument import Choices
from clmin.oclgrind.model import Model, Sample
from clmin.oclgrind.subject import allocations, padded
from clmin.run.experiment import Experiment, Trial
from clmin.trace.dependencies import Dependencies
from clmin.trace.model import Call, Trace
from clmin.trace.values import Value
from clmin.trace.waits import one_at_a_time
from clmin.verdict.values import is_near, values_in

# A buffer grows to at most the least that the specification lets a device allow.
_PADDED_BYTES, _MOST_BYTES = 128 << 20, 2 << 30
_CHANGES_WITH = {
    Freedom.UNWRITTEN: "what memory held before anything wrote it",
    Freedom.ORDER: "the order of the work-items",
    Freedom.BEYOND: "what lies behind the buffers",
}


def _differ(one: Sample, other: Sample, wrong: Mismatch | None) -> bool:
    if not wrong:
        return not (one.obstacle or other.obstacle) and one.data != other.data
    first, second = values_in(one, wrong)[0], values_in(other, wrong)[0]
    has_both = not (one.obstacle or other.obstacle) and (wrong.of == "output" or None not in (first, second))
    return has_both and not is_near(first, [second], wrong)


def moves_with(freedom: Freedom, model: Model, wrong: Mismatch, seconds: float) -> str:
    """Runs the kernels twice, alike in all but what a violation leaves to chance."""
    one, other = model.samples([Choices(freedom, seed) for seed in (1, 2)], seconds)
    return f"The wrong value changes with {_CHANGES_WITH[freedom]}." * _differ(one, other, wrong)


def goes_with_padding(
    traces: Sequence[Trace], experiment: Experiment, trial: Callable[[Trace], Trial]
) -> str:
    """Padding cannot tell the program's overrun from one that a compiler made, so it names no violation."""

    def passes(trace: Trace) -> bool:
        count = len(allocations(trace))
        return count > 0 and experiment.passes(trial(padded(trace, min(_PADDED_BYTES, _MOST_BYTES // count))))

    return "The failure goes away when the buffers are made larger." * all(map(passes, traces))


def _overtaking(trace: Trace, later: Call, overtaken: set[int]) -> Trace:
    """Returns the trace with those commands after the later one, each with the arguments that it had."""
    reads = [call for call in trace.calls if call.function.blocking in ("blocking_read", "blocking_map")]
    if reads[-1:] == [later]:
        # A run is judged by its last read, which no other may then follow.
        return Dependencies(trace).lacking(overtaken)
    kernels = {call.object("kernel") for call in trace.calls if call.id in overtaken}
    settings: dict[tuple[str, Value], Call] = {}
    again, moved, made = list[Call](), set[int](), set[str]()
    for call in takewhile(lambda call: call is not later, trace.calls):
        if call.does(Effect.SETS_ARGUMENT) and call.object("kernel") in kernels:
            settings[call.object("kernel"), call.get("arg_index")] = call
        is_tied = call.function.role is Role.RELEASE or not made.isdisjoint(call.uses)
        if call.id in overtaken or (moved and is_tied):
            again += [*(each for (k, _), each in settings.items() if k == call.object("kernel")), call]
            moved.add(call.id)
            made.update(call.defines)
    released = {name for call in again if call.function.role is Role.RELEASE for name in call.uses}
    restored = (call for call in settings.values() if released.isdisjoint(call.uses))
    return trace.with_additions({each: [] for each in moved} | {later.id: [later, *again, *restored]})


def moves_with_order(
    trace: Trace,
    race: Finding,
    wrong: Mismatch | None,
    model_of: Callable[[Trace], Model | None],
    seconds: float,
) -> str:
    """Runs the later command of a race last, and as early as it may. With no `wrong`, a whole read counts."""
    later = next(call for call in trace.calls if call.id == race.call_id)
    overtaken = commands_not_before(trace, later)
    if race.related not in overtaken or any(c.loop != later.loop for c in trace.calls if c.id in overtaken):
        return ""
    models = [model_of(one_at_a_time(each)) for each in (trace, _overtaking(trace, later, overtaken))]
    runs = [model.start(Choices(), seconds) for model in models if model]
    does_differ = len(runs) == len(models) and _differ(runs[0].result(), runs[1].result(), wrong)
    return "The value that is read changes with the order of the commands." * does_differ
