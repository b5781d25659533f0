"""From a final trace to DIR: emits the repros, runs them, judges the fault and writes the report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from clmin.check.checker import check_trace
from clmin.check.verdict import KernelOpinion, Verdict, judge
from clmin.commands.hunt import HANG_SECONDS, with_switch
from clmin.commands.options import ShrinkOptions
from clmin.emit import privacy
from clmin.emit.c.program import emit_c
from clmin.emit.directory import RESULT, bundle, publish
from clmin.emit.other_drivers import run_on_other_drivers
from clmin.emit.program import Program, Subject
from clmin.emit.python.program import python_variants
from clmin.emit.report import render_report
from clmin.emit.result import Frame, OtherDriver, Result, Runs
from clmin.emit.verify import Checked, Verifier
from clmin.oracle.goals import Goal
from clmin.oracle.signature import KERNEL_CODE, cause_of_death, module_name
from clmin.plan.lower import lower
from clmin.replay.devices import needed_objects
from clmin.replay.installed import OtherListing
from clmin.replay.machine import Machine
from clmin.trace import settings
from clmin.trace.failure import Failure
from clmin.trace.model import Description, Trace
from clmin.trace.races import has_races
from clmin.trace.writer import trace_files

_RUNS, _RUNS_WHEN_FLAKY = 5, 20
_PYTHON_RACE_ROUNDS = 100_000
_LEAST_SECONDS, _SECONDS_FOR_MORE_RUNS = 60.0, 20.0
# Stands in the opening comment while a repro runs; only this line differs in what is sent.
_RATE_LINE = "Not run yet."
_HERE = {
    "hang": "hangs here",
    "error": "returns the error here",
    "exit": "exits here",
    "mismatch": "reads the wrong result",
}


@dataclass(frozen=True)
class Case:
    """A trace and its failure, ready to be sent."""

    trace: Trace
    failure: Failure
    failing_ids: tuple[int, ...] = ()
    kernels: KernelOpinion = "unchecked"
    is_flaky: bool = False
    hang_seconds: float = HANG_SECONDS
    replay_seconds: float = 0.0
    conditions: tuple[str, ...] = ()
    scrubbed: bool = False
    watched_error: int | None = None


@dataclass
class Delivery:
    case: Case
    verdict: Verdict
    c: Program
    python: Program
    files: Mapping[str, bytes]  # include files
    runs: tuple[Runs, Runs] = (Runs(note="not run"), Runs(note="not run"))
    system: dict[str, str] = field(default_factory=dict)
    backtrace: tuple[Frame, ...] = ()
    other_drivers: tuple[OtherDriver, ...] = ()
    traced: bool = True


def _driver_of(trace: Trace) -> tuple[Description, Description]:
    needed = needed_objects(trace) or trace.descriptions.keys()
    described = [about for name, about in trace.descriptions.items() if name in needed]
    platform = next((about for about in described if about.type is None), Description())
    return platform, next((about for about in described if about.type is not None), Description())


def _subject(case: Case, verdict: Verdict) -> Subject:
    platform, device = _driver_of(case.trace)
    failure = case.failure
    driver = ", ".join(filter(None, (platform.name, device.name, device.driver_version)))
    header = [
        failure.headline() + (f"; expected {verdict.expected}." if verdict.expected else "."),
        *(failure.message.splitlines() if failure.message and failure.kind != "error" else []),
        *([f"Seen on {driver}."] if driver else []),
        _RATE_LINE,
        *(
            []
            if case.scrubbed
            else ["Not scrubbed: this may hold the application's own source, names and data."]
        ),
    ]
    is_elsewhere = failure.thread == "driver"
    note = (
        "a driver's thread fails during this call"
        if is_elsewhere
        else _HERE.get(failure.kind, "crashes here")
    )
    notes = dict.fromkeys(case.failing_ids[:1], note) if failure.kind not in ("pass", "custom") else {}
    return Subject(lower(case.trace, case.watched_error), case.trace.kinds(), tuple(header), notes)


def emit_programs(case: Case) -> tuple[Delivery, Iterator[Program]]:
    """The repros, not yet run, and the Python variants to fall back on."""
    verdict = judge(case.trace, check_trace(case.trace), case.failure, case.kernels)
    if case.failure.kind == "pass":
        verdict = Verdict("unknown", ("No failure was seen.",))
    subject = _subject(case, verdict)
    variants = python_variants(subject, case.failing_ids)
    platform, device = _driver_of(case.trace)
    facts = {"Platform": platform.name, "Platform version": platform.version, "Device": device.name}
    facts |= {"Device version": device.version, "Driver version": device.driver_version}
    system = {name: value for name, value in facts.items() if value}
    return Delivery(
        case, verdict, emit_c(subject), next(variants), subject.plan.files, system=system
    ), variants


def run_programs(case: Case, goal: Goal, machine: Machine, others: Sequence[OtherListing] = ()) -> Delivery:
    delivery, variants = emit_programs(case)
    seconds = (
        case.hang_seconds if case.failure.kind == "hang" else max(_LEAST_SECONDS, 20 * case.replay_seconds)
    )
    runs = 1 if case.failure.kind == "pass" else _RUNS
    if case.is_flaky:
        runs = max(_RUNS, min(_RUNS_WHEN_FLAKY, int(_SECONDS_FOR_MORE_RUNS / max(case.replay_seconds, 0.01))))
    verifier = Verifier(goal, case.failure, delivery.files, seconds, runs)
    # The longest runs go first, so that the workers finish together.
    python, c = verifier.begin_python(delivery.python), verifier.begin_c(delivery.c)
    verifier.collect(c)
    platform = _driver_of(case.trace)[0]
    own = (platform.name or "", platform.version or "")
    is_comparable = case.failure.kind not in ("pass", "custom") and not c.could_not_run
    elsewhere = run_on_other_drivers(others if is_comparable else (), goal, c.job, verifier, own)
    python = verifier.best_python(python, variants, case.is_flaky, filler=c)
    verifier.continue_runs(c)
    verifier.collect(c)
    if python.summary().failures * 4 < python.summary().runs and (patient := _patient_python(delivery)):
        few = Verifier(goal, case.failure, delivery.files, seconds, _RUNS)
        retried = few.best_python(few.begin_python(patient), (), is_flaky=True)
        python = retried if any(retried.failed) else python
    if c.needs_cold_cache and not case.is_flaky and not case.trace.setting("cold_cache"):
        return run_programs(replace(case, trace=with_switch(case.trace, "cold_cache")), goal, machine, others)
    delivery.python, delivery.runs = python.program, (c.summary(), python.summary())
    delivery.backtrace, delivery.other_drivers = _backtrace(c), tuple(elsewhere)
    delivery.traced = c.could_not_run or c.seen[0].outcome.traced
    delivery.system |= {"Loader": machine.listing.loader} if machine.listing.loader else {}
    delivery.system |= dict(zip(("Operating system", "Kernel", "Processor"), machine.system(), strict=False))
    return delivery


def _patient_python(delivery: Delivery) -> Program | None:
    """Python's threads take turns, so their calls seldom collide: a race needs far more rounds than in C."""
    trace = delivery.case.trace
    if not any(call.loop for call in trace.calls) or not has_races(trace):
        return None
    trace = trace.with_loop_times(lambda times: max(times, _PYTHON_RACE_ROUNDS))
    *_, barest = python_variants(
        _subject(replace(delivery.case, trace=trace), delivery.verdict), delivery.case.failing_ids
    )
    return barest


def _backtrace(checked: Checked) -> tuple[Frame, ...]:
    outcome = checked.seen[0].outcome
    fault = cause_of_death(outcome.end, outcome.output) if checked.failed[0] else None
    frames = [(module_name(frame.module), frame) for frame in (fault.frames if fault else ())]
    # A compiled kernel's symbols are the user's names.
    return tuple(
        Frame(m, f.offset, *(("", "") if m == KERNEL_CODE else (f.build_id, f.symbol))) for m, f in frames
    )


def _with_rate(program: Program, runs: Runs, failure: Failure) -> str:
    line = f"Failed this way in {runs.failures} of {runs.runs} runs."
    if not runs.failures:
        line = (
            "DOES NOT REPRODUCE: it was run, and did not fail this way."
            if runs.runs
            else "NOT RUN, so not known to reproduce."
        )
    return program.text.replace(
        _RATE_LINE, "It was run once." if failure.kind == "pass" and runs.runs else line, 1
    )


def _conditions(case: Case) -> Iterator[str]:
    for call in case.trace.calls if case.scrubbed else ():
        if call.name == "host.set":
            yield (
                f"It needs {settings.describe(*map(call.text, ('what', 'name', 'value')))}; the repro "
                "arranges that."
            )
        elif call.name == "host.teardown":
            yield "It needs the calls to be made in an exit handler that runs after the driver's own."
        elif call.name == "host.unload":
            yield "It needs the OpenCL library to be unloaded."
    yield from case.conditions


def write_result(
    delivery: Delivery, options: ShrinkOptions, work: Path, summary: Callable[..., Result]
) -> Result:
    """`summary` makes the Result, and adds what only its caller knows."""
    case = delivery.case
    repro_c = _with_rate(delivery.c, delivery.runs[0], case.failure)
    files = {
        "repro.c": repro_c.encode(),
        "repro.py": _with_rate(delivery.python, delivery.runs[1], case.failure).encode(),
        **delivery.c.data_files,
        **delivery.python.data_files,
        **delivery.files,
        **trace_files(replace(case.trace, ending=case.failure)),
    }
    result = summary(
        calls_after=case.trace.call_count,
        failure=case.failure,
        fault=delivery.verdict.fault,
        reasons=delivery.verdict.reasons,
        expected=delivery.verdict.expected,
        repro_c=delivery.runs[0],
        repro_py=delivery.runs[1],
        conditions=tuple(_conditions(case)),
        scrubbed=case.scrubbed,
        remaining=tuple(privacy.remaining(case.trace, case.scrubbed and not options.keep_names)),
        lossy=case.trace.lossy,
        observed_with_ptrace=delivery.traced,
        system=delivery.system,
        backtrace=delivery.backtrace,
        other_drivers=delivery.other_drivers,
        files=(*files, "report.md", RESULT),
    )
    files |= {"report.md": render_report(result, repro_c).encode(), RESULT: result.to_json().encode()}
    publish(options.output, work, files)
    if options.zip:
        bundle(options.output, files)
    return result
