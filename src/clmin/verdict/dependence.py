"""Experiments that show a failure to depend on a violation. Each returns its finding in words, or ""."""

from collections.abc import Callable, Sequence

from clmin.api.model import Effect
from clmin.api.table import FINISH
from clmin.check.finding import Finding
from clmin.failure.mismatch import Mismatch
from clmin.kernel.facts.findings import Freedom
from clmin.oclgrind.instrument import Choices
from clmin.oclgrind.model import Model, Sample
from clmin.oclgrind.subject import allocations, padded
from clmin.run.experiment import Experiment, Trial
from clmin.trace.dependencies import without
from clmin.trace.model import Call, Trace, new_call
from clmin.trace.values import Ref
from clmin.verdict.values import is_near, values_in

# A buffer grows to at most the least that the specification lets a device allow.
_PADDED_BYTES, _MOST_BYTES = 128 << 20, 2 << 30
_CHANGES_WITH = {
    Freedom.UNWRITTEN: "what memory held before anything wrote it",
    Freedom.ORDER: "the order of the work-items",
    Freedom.BEYOND: "what lies behind the buffers",
}


def _differ(one: Sample, other: Sample, wrong: Mismatch) -> bool:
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


def _one_at_a_time(trace: Trace) -> Trace:
    def waited(call: Call) -> list[Call]:
        return [call, new_call(0, FINISH, command_queue=Ref(call.object("command_queue")))]

    enqueues = (
        call for call in trace.calls if call.object("command_queue") and "event" in call.function.index
    )
    return trace.with_additions({call.id: waited(call) for call in enqueues})


def _swapped(trace: Trace, earlier: Call, later: Call) -> Trace:
    """Returns the trace with the earlier command after the later one, and with the arguments that it had."""
    settings = [
        c for c in trace.calls_that(Effect.SETS_ARGUMENT) if c.object("kernel") == earlier.object("kernel")
    ]
    again = [call for call in settings if call.id < earlier.id]
    restored = [call for call in settings if earlier.id < call.id < later.id]
    moved = earlier.with_args(event=None).changed(outs=())
    return without(trace, {earlier.id}).with_additions({later.id: [later, *again, moved, *restored]})


def moves_with_order(
    trace: Trace, race: Finding, wrong: Mismatch, model_of: Callable[[Trace], Model | None], seconds: float
) -> str:
    """Runs two commands that nothing orders both ways round."""
    calls = {call.id: call for call in trace.calls}
    earlier, later = calls.get(race.related or 0), calls.get(race.call_id)
    if not (earlier and later and "event" in earlier.function.index):
        return ""
    models = [model_of(_one_at_a_time(each)) for each in (trace, _swapped(trace, earlier, later))]
    runs = [model.start(Choices(), seconds) for model in models if model]
    does_differ = len(runs) == len(models) and _differ(runs[0].result(), runs[1].result(), wrong)
    return "The wrong value changes with the order of those two commands." * does_differ
