"""The stage that turns the final trace into the repros. It runs nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from clmin.check.duties import expecting_success
from clmin.compare.witnesses import Witness
from clmin.failure.mismatch import Mismatch
from clmin.failure.rate import Rate
from clmin.failure.target import Target
from clmin.output.clearance import Scrubbing
from clmin.output.gate import Gate
from clmin.plan.lower import lower
from clmin.render.c.program import emit_c
from clmin.render.phrases import NOT_SCRUBBED
from clmin.render.program import ReproSource, Subject, assignments
from clmin.render.python.program import python_variants
from clmin.render.system import System
from clmin.render.withholding import Withholding
from clmin.replay.devices import needed_objects
from clmin.run.time_limits import HANG_SECONDS
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Description, Trace
from clmin.verdict.calls import code_due
from clmin.verdict.claim import Claim

# Stands in the opening comment while a repro runs; only this line differs in what is sent.
RATE_LINE = "Not run yet."
_HERE = {
    FailureKind.HANG: "hangs here",
    FailureKind.ERROR: "returns the error here",
    FailureKind.EXIT: "exits here",
    FailureKind.LEAK: "never released",
    FailureKind.MISMATCH: "reads the wrong result",
}


@dataclass(frozen=True)
class Case:
    """A trace and its failure, ready to be sent."""

    trace: Trace
    failure: Failure
    failing_ids: tuple[int, ...] = ()
    rate: Rate = field(default_factory=Rate)
    hang_seconds: float = HANG_SECONDS
    spin_seconds: float = 0.0  # enough to steer by, though not to report a hang
    is_waited_out: bool = False  # a hang that only a time limit ends
    replay_seconds: float = 0.0
    conditions: tuple[str, ...] = ()
    scrubbing: Scrubbing = field(default_factory=Scrubbing)
    watched_error: int | None = None
    environment: Mapping[str, str] = field(default_factory=dict)  # as it may be shown
    mismatch: Mismatch | None = None
    control: Witness | None = None
    marks: Mapping[int, str] = field(default_factory=dict)  # by call, remarks on the values that matter
    build_log: str | None = None
    searched: Trace | None = None  # as the search left it
    is_minimal: bool = False
    gate: Gate | None = None  # without one it is rendered whole, and cannot be delivered
    system: System = field(default_factory=lambda: System.described_by({}))
    loads_driver_first: bool = False  # repro.py finds it in no other way

    def gated(self, recording: Trace, include_private: bool) -> "Case":
        gate = Gate(recording, self.trace, self.failure, self.mismatch, self.scrubbing, include_private)
        return replace(self, gate=gate)

    @property
    def shown_environment(self) -> dict[str, str]:
        return self.gate.variables(self.environment) if self.gate else dict(self.environment)

    @cached_property
    def claim(self) -> Claim:
        return Claim(
            self.trace, self.failure, self.failing_ids, self.mismatch, self.build_log, self.is_minimal
        )

    @property
    def target(self) -> Target:
        """The failure as a program other than the replay shows it."""
        if self.failure.is_found_by_checking:
            return Target(self.failure.forgetting("message"))
        return Target(self.failure).in_another_program()

    @property
    def is_flaky(self) -> bool:
        """Whether damage to the heap is noticed depends on its layout, and so on chance too."""
        return self.rate.is_flaky or bool(self.failure.heap_corruption)

    @property
    def driver(self) -> tuple[Description, Description]:
        """Its platform and its device."""
        needed = needed_objects(self.trace) or self.trace.descriptions.keys()
        described = [about for name, about in self.trace.descriptions.items() if name in needed]
        platform = next((about for about in described if about.type is None), Description())
        return platform, next((about for about in described if about.type is not None), Description())


@dataclass(frozen=True)
class Repros:
    case: Case
    c: ReproSource
    python: ReproSource
    barer_python: Iterator[ReproSource]  # to fall back on, each with more `ctypes`
    files: Mapping[str, bytes]  # include files


def render(case: Case) -> Repros:
    note = _HERE.get(case.failure.kind, "crashes here")
    if case.mismatch and case.mismatch.of == "status":
        note = f"returns {case.mismatch.got} here"
    if case.failure.thread == "driver":
        note = "a driver's thread fails during this call"
    notes = (
        dict.fromkeys(case.failing_ids[:1], note)
        if case.failure.kind not in (FailureKind.PASS, FailureKind.CUSTOM)
        else {}
    )
    for call_id, mark in () if case.gate and case.gate.hides_values else case.marks.items():
        notes[call_id] = f"{notes[call_id]}: {mark}" if call_id in notes else mark
    plan = lower(expecting_success(case.trace, case.watched_error), case.watched_error)
    withholding = case.gate.withholding if case.gate else Withholding()
    subject = Subject(plan, case.trace.kinds(), tuple(_header(case)), notes, withholding)
    subject = replace(subject, system=case.system, loads_driver_first=case.loads_driver_first)
    variants = python_variants(subject, case.failing_ids)
    return Repros(case, emit_c(subject), next(variants), variants, plan.files)


def _header(case: Case) -> Iterator[str]:
    (platform, device), failure = case.driver, case.gate.failure if case.gate else case.failure
    yield failure.headline() + (f"; expected {due}." if (due := code_due(case.claim)) else ".")
    if failure.message and failure.kind is not FailureKind.ERROR:
        yield from failure.message.splitlines()
    if case.mismatch and case.mismatch.both_ways:
        yield "It does the work with and without optimisation, and compares. Either may be the wrong one."
    elif case.mismatch:
        yield f"The expected answer is that of {case.mismatch.reference}."
    if driver := ", ".join(filter(None, (platform.name, device.name, device.driver_version))):
        yield f"Seen on {driver}."
    if case.environment:
        yield f"Run it with {assignments(case.shown_environment)} in the environment."
    yield RATE_LINE
    if case.gate and not case.gate.is_whole:
        yield "Incomplete: it loads the application's own code or data from files that were withheld."
    elif not (case.gate and case.gate.is_scrubbed):
        yield NOT_SCRUBBED
