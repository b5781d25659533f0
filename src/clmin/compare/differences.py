"""Which data and output two runs differ in."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from clmin.api.model import Role
from clmin.check.duties import fixed_answer
from clmin.check.flow import Flow
from clmin.compare.answers import Answers, WrongData, WrongOutput
from clmin.compare.comparable import Round, may_print
from clmin.compare.tolerances import query_tolerance, tolerance_for
from clmin.compare.variants import CHANCE, Variant
from clmin.trace.model import Call, Trace


def unequal_reads(trace: Trace, got: Answers, expected: Answers) -> Iterator[Call]:
    for call in trace.calls:
        actual, wanted = got.data.get(call.id), expected.data.get(call.id)
        if actual and wanted and actual != wanted:
            yield call


def _is_drivers_choice(call: Call, trace: Trace) -> bool:
    return call.function.role is Role.QUERY and not fixed_answer(trace, call)


def differences(
    trace: Trace, got: Answers, expected: Answers, tolerance: float | None
) -> Iterator[WrongData | WrongOutput]:
    """Yields the reads and the output that differ by more than rounding, whether they are defined or not."""
    flow = cache(lambda: Flow(trace))
    for call in unequal_reads(trace, got, expected):
        if not _is_drivers_choice(call, trace):
            focus = WrongData(
                call.id, tolerance_for(call, trace, flow(), expected.data[call.id][0], tolerance)
            )
            if focus.find(got, expected):
                yield focus
    if may_print(trace) and got.is_complete and expected.is_complete and WrongOutput().find(got, expected):
        yield WrongOutput()


def strict_difference(call: Call, run: Round) -> Iterator[WrongData]:
    """Yields it for a read or a query that the usual comparison lets pass."""
    got, expected = run.got.data[call.id][0], run.expected.data[call.id][0]
    if _is_drivers_choice(call, run.trace):
        # A sound driver may give a third answer, so the repro takes any that is nearer to the reference's.
        tolerance = query_tolerance(call, run.trace)
        gaps = (abs(int(a) - int(b)) for a, b in zip(*map(tolerance.values, (got, expected)), strict=True))
        slack = float(f"{max(gaps, default=0) // 2:.3g}")
        focus = WrongData(call.id, replace(tolerance, slack=slack), is_strict=True, pair=(got, expected))
    else:
        usual = tolerance_for(call, run.trace, run.flow, expected, None)
        focus = WrongData(call.id, replace(usual, relative=0, slack=0), is_strict=True)
    if focus.find(run.got, run.expected):
        yield focus


def why_undefined(
    focus: WrongData | WrongOutput, run: Round, variants: Sequence[tuple[Variant, Answers]]
) -> tuple[object, str]:
    """Returns what tells this case from others, and a sentence on what the values depend on."""

    def wrong(*others: Answers) -> int:
        found = focus.find(run.got, run.expected, others)
        return (found.differing or 1) if found else 0

    causes = [variant.change for variant, other in variants if wrong(other) < wrong()]
    # What moves by itself seems to move with everything.
    causes = [CHANCE] if CHANCE in causes else list(dict.fromkeys(causes))
    behind = run.flow.argument_behind(focus.call_id) if focus.call_id is not None else None
    what = "What the kernels print" if focus.call_id is None else "What the host reads"
    if behind:
        kernel = f"kernel {behind[0]}" if behind[0] else "a kernel"
        what = f"What {kernel} leaves in its argument {behind[1]} ({behind[2]})"
    said = f"{what} may rightly differ between drivers. It depends on {', and on '.join(causes)}."
    return behind[:2] if behind else what, said
