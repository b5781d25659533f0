"""The obligation `expectation`, for a wrong value: no device that keeps the specification gives it.

The kernels run on the model, first exactly and then with every error that they are allowed. The wrong value
must lie far outside what those runs give. Chance can show that only where small errors have small effects,
so no operand may come near a place where the result jumps.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from clmin.api.answers import ELEMENTS, FLOATS
from clmin.api.constants import spell
from clmin.compare.comparison import MARGIN, Tolerance, missing_lines
from clmin.failure.mismatch import Mismatch
from clmin.kernel.facts.findings import Freedom, KernelFinding, open_value
from clmin.oclgrind.instrument import Choices
from clmin.oclgrind.model import Model, Sample
from clmin.render.result import Evidence, Status
from clmin.trace.model import Call, Trace
from clmin.trace.values import Memory
from clmin.verdict.expectation import expectation

# Two runs push all errors up and down, and the others choose for each operation. Where two errors must be
# opposed in order to show, ten such runs miss that once in 1,000.
_RUNS_THAT_ROUND, _RUNS_OF_EXACT_KERNELS = 12, 2
MOST_RUNS = 1 + _RUNS_THAT_ROUND
_SPELLED_BY_DEVICE = re.compile("nan|inf", re.IGNORECASE)
_CHANNEL_ERROR = 0.6  # steps, by the specification's rules for normalised channels
_PLAIN_FORMAT = re.compile(r"CL_(R|RG|RGBA|BGRA|ARGB|ABGR|A|[US]NORM_INT(8|16))")
_NEAR_A_JUMP = (
    "rounds so near to a jump in a result, as in a comparison, that a legal error can change it wholly"
)

Value = int | float | str | None


@dataclass(frozen=True)
class ValueJudgement:
    evidence: Evidence
    may_be_legal: bool = False  # so that no smaller trace is likely to show a bug either


def runs_needed(model: Model) -> int:
    return 1 + (_RUNS_THAT_ROUND if model.programs.rounds else _RUNS_OF_EXACT_KERNELS)


def values_in(sample: Sample, wrong: Mismatch) -> list[Value]:
    """Returns what the run gave in the wrong value's place, in each round."""
    if wrong.of == "output":
        lines = sample.printed.split("\n")
        return [
            next(
                (each for each in (wrong.expected, wrong.got) if not missing_lines(lines, [str(each)])), None
            )
        ]
    rounds = (Tolerance(wrong.type or "byte").values(data) for data in sample.data)
    return [each[wrong.index or 0].item() if len(each) == wrong.compared else None for each in rounds] or [
        None
    ]


def _distance(one: Value, other: Value) -> float:
    if isinstance(one, int | float) and isinstance(other, int | float):
        is_same = one == other or (math.isnan(one) and math.isnan(other))
        return 0 if is_same else math.inf if math.isnan(one - other) else abs(one - other)
    return 0 if one == other else math.inf


def is_near(value: Value, runs: Sequence[Value], wrong: Mismatch) -> bool:
    """Whether those runs cannot tell the value from their own. The repro's tolerance holds here too."""
    number = float(value) if wrong.type in FLOATS and isinstance(value, str) else value
    spread = max(_distance(each, runs[0]) for each in runs)
    size = abs(runs[0]) if isinstance(runs[0], int | float) and math.isfinite(runs[0]) else 0
    allowed = max((wrong.tolerance or 0) * size, wrong.slack or 0, _last_place(wrong.type) * size)
    return _distance(number, runs[0]) <= allowed + MARGIN * spread


def _last_place(kind: str | None) -> float:
    """A mismatch holds the shortest decimal of a float, which is not quite its value."""
    return {"half": 2**-11, "float": 2**-24}.get(kind or "", 0)


def unsteady_site(samples: Sequence[Sample]) -> int | None:
    """Returns the first site whose operand comes, by legal errors, near a place where its result jumps."""
    for marks in zip(*(each.edges for each in samples), strict=False):
        distances = [far for _, far in marks]
        moved = max(_distance(far, distances[0]) for far in distances)
        if len({site for site, _ in marks}) > 1 or (moved and not min(map(abs, distances)) > MARGIN * moved):
            return int(marks[0][0])
    return None


def _with_errors(model: Model) -> list[Choices]:
    return [Choices(Freedom.ROUNDING, seed) for seed in range(1, runs_needed(model))]


def _doubt_in(samples: Sequence[Sample], model: Model) -> KernelFinding | None:
    if (site := unsteady_site(samples)) is not None:
        return model.programs.at_site(site, _NEAR_A_JUMP)
    obstacle = next((sample.obstacle for sample in samples if sample.obstacle), None)
    return open_value(f"could not be run with legal errors: {obstacle}") if obstacle else None


def doubt_about_rounding(model: Model, seconds: float) -> KernelFinding | None:
    """Returns why legal errors may send the kernels another way than the checker saw."""
    return (
        _doubt_in(list(model.samples(_with_errors(model), seconds)), model) if model.programs.rounds else None
    )


def _judge_filled_colour(wrong: Mismatch, trace: Trace) -> Evidence | None:
    """For a normalised channel that is one step out. Any colour in the trace may be the one behind it."""
    formats = {spell(n, group) or "" for call in trace.calls for n, group in _format_of(call)}
    fills = [data for call in trace.calls if isinstance(data := call.get("fill_color"), Memory)]
    if not (fills and wrong.type in ELEMENTS and all(map(_PLAIN_FORMAT.fullmatch, formats))):
        return None
    limits = np.iinfo(ELEMENTS[wrong.type])
    colours = Tolerance("float").values(b"".join(each.content().ljust(each.length, b"\0") for each in fills))
    exact = np.clip(np.nan_to_num(colours.astype(float)) * limits.max, limits.min, limits.max)
    got, expected = (np.abs(exact - float(each)).min() for each in (wrong.got, wrong.expected))
    if got <= _CHANNEL_ERROR or expected > _CHANNEL_ERROR:
        return None
    why = f"A colour may be rounded by {_CHANNEL_ERROR} of a step at most, and {wrong.got} is {got:.2f} away."
    return expectation(Status.PROVED, why)


def _format_of(call: Call) -> Iterator[tuple[int, str]]:
    form = call.get("image_format")
    groups = (
        zip(form, ("cl_channel_order", "cl_channel_type"), strict=True) if isinstance(form, tuple) else ()
    )
    return ((number, group) for number, group in groups if isinstance(number, int))


def judge_small_difference(wrong: Mismatch, trace: Trace) -> ValueJudgement:
    """For one that only the application objects to."""
    if wrong.query:
        why = f"clmin knows no rule that fixes {wrong.query}. The application objects to this answer."
        return ValueJudgement(expectation(Status.OPEN, why))
    if not trace.launches_kernels and (proof := _judge_filled_colour(wrong, trace)):
        return ValueJudgement(proof)
    why = "The difference is so small that it may be legal rounding. The application objects to it."
    return ValueJudgement(expectation(Status.OPEN, why), may_be_legal=True)


def judge_moved_data(wrong: Mismatch) -> Evidence:
    """For a trace in which no kernel runs."""
    if wrong.query:
        return expectation(Status.PROVED, f"The specification fixes the answer to {wrong.query}.")
    if wrong.type == "half":
        return expectation(Status.OPEN, "A half may be rounded to the nearest or towards zero.")
    return expectation(Status.PROVED, "The data is only moved, so the calls fix what it holds.")


def judge_value(wrong: Mismatch, model: Model, seconds: float) -> ValueJudgement:
    def left_open(why: str, may_be_legal: bool = False) -> ValueJudgement:
        return ValueJudgement(expectation(Status.OPEN, why), may_be_legal)

    if wrong.type == "byte" and wrong.kernel:
        return left_open("The type of the data is not known, so the byte may be padding or part of a NaN.")
    if wrong.index is not None and model.programs.may_be_padding(wrong.index):
        return left_open("The value may be padding, in a struct or a 3-vector.")
    if wrong.of == "output" and _SPELLED_BY_DEVICE.search(f"{wrong.got}{wrong.expected}"):
        return left_open("How an infinity or a NaN is printed is left to the device.")
    exact, *others = model.samples([Choices(), *_with_errors(model)], seconds)
    if exact.obstacle:
        return left_open(f"The right value could not be worked out: {exact.obstacle}.")
    if is_near(wrong.got, values_in(exact, wrong)[:1], wrong):
        why = f"Compiled for this device, the kernels give {wrong.got} on Oclgrind too."
        return ValueJudgement(expectation(Status.REFUTED, why), may_be_legal=True)
    runs = [value for sample in (exact, *others) if not sample.obstacle for value in values_in(sample, wrong)]
    if is_near(wrong.got, runs, wrong):
        return left_open(
            f"Legal rounding moves the value so far that {wrong.got} may be right.", may_be_legal=True
        )
    if doubt := _doubt_in(others, model):
        return left_open(str(doubt))
    if not is_near(wrong.expected, runs, wrong):
        return left_open(f"Oclgrind gives neither {wrong.got} nor the reference's {wrong.expected}.")
    rounding = (
        f", and none of {len(others)} runs with legal errors comes near {wrong.got}" * model.programs.rounds
    )
    said = repr(wrong.expected) if wrong.of == "output" else wrong.expected
    return ValueJudgement(
        expectation(
            Status.PROVED, f"Compiled for this device, the kernels give {said} on Oclgrind{rounding}."
        )
    )
