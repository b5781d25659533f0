"""Learns whether a trace's kernels are defined, and which answers they allow.

clang compiles each program as the failing device would. Its IR is held against the allow-list, is
instrumented, and runs on Oclgrind.
"""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace

from clmin.api.model import Effect
from clmin.check.checker import check_trace
from clmin.check.finding import Severity
from clmin.failure.classify import Observation
from clmin.hosts.other_drivers import OCLGRIND
from clmin.kernel.facts.compiler import NotCompiled
from clmin.kernel.facts.findings import Freedom, KernelFinding, Level
from clmin.oclgrind import messages, subject
from clmin.oclgrind.device import Driver
from clmin.oclgrind.instrument import Choices, marks_in
from clmin.oclgrind.model import Model
from clmin.oclgrind.programs import Programs
from clmin.oclgrind.runs import TOO_SLOW, obstacle_in, printed_in, start
from clmin.pending import Pending, all_of
from clmin.plan.includes import relocated
from clmin.run.runner import Runner
from clmin.run.time_limits import BRIEF_SECONDS, BUILD_SECONDS, limit_after
from clmin.text import counted
from clmin.trace.dependencies import without
from clmin.trace.failure import PASS, Failure, FailureKind
from clmin.trace.model import Call, Trace

_MOST_ERRORS = 200
_UNINITIALISED, _UNIFORM_WRITES = "--uninitialized", "--uniform-writes"
_UNTRACKED = KernelFinding("could not be watched for values that nothing wrote", Level.OPEN_VALUE)
_FILLED = replace(_UNTRACKED, level=Level.REMARK)
_SAME_VALUE = KernelFinding("has work-items that write the same value to one place", Level.REMARK)
_WRITES_RACE = messages.reported("Write-write data race")


@dataclass(frozen=True)
class KernelReport:
    findings: tuple[KernelFinding, ...] = ()
    obstacle: str = ""  # why not everything was looked at, and run as the driver ran it
    programs: int = 0  # sources that were compiled
    extent: str = ""  # what was run; empty if the trace launches nothing
    seconds: float = 0

    def at(self, *levels: Level) -> list[KernelFinding]:
        return [finding for finding in self.findings if finding.level in levels]


def valid_launches(trace: Trace) -> list[Call]:
    launches = [call for call in trace.calls_that(Effect.LAUNCHES) if not call.failed]
    refused = (
        {f.call_id for f in check_trace(trace) if f.severity is Severity.ERROR_CODE} if launches else set()
    )
    if not trace.calls_that(Effect.RUNS_RECORDED):
        refused.update(call.id for call in trace.calls_that(Effect.RECORDS))
    return [call for call in launches if call.id not in refused]


def _extent(variants: Sequence[Trace]) -> str:
    launches = [call for call in variants[0].calls_that(Effect.LAUNCHES) if not call.failed]
    count = sum(call.loop.times if call.loop else 1 for call in launches)
    extent = "its launch" if count == 1 else f"all {count:,} launches"
    groups = (call.get("local_work_size") for each in variants for call in each.calls_that(Effect.LAUNCHES))
    sizes = [
        math.prod(n for n in group if isinstance(n, int)) for group in groups if isinstance(group, tuple)
    ]
    return extent if len(variants) == 1 else f"{extent}, in groups of 1 and of {counted(max(sizes), 'item')}"


def _why_not_run(programs: Programs) -> str:
    if not shutil.which(OCLGRIND):
        return "Oclgrind is not installed (on Debian or Ubuntu: apt-get install oclgrind)"
    return "" if programs.can_run else "a program comes from a binary, or clang refuses it"


def _races(parts: int = 1) -> tuple[str, ...]:
    return "--data-races", "--max-errors", str(_MOST_ERRORS * parts)


def _said(seen: Observation, programs: Programs) -> list[KernelFinding]:
    said = messages.findings_in(seen.outcome.output, programs.position)
    return [each for each in said if each.position.kernel or not obstacle_in(seen)]


def _marked(seen: Observation, programs: Programs) -> list[KernelFinding]:
    return list(map(programs.at_site, dict.fromkeys(site for site, _ in marks_in(printed_in(seen))[0])))


class Checker:
    def __init__(self, runner: Runner, failure: Failure = PASS) -> None:
        self._runner, self._driver = runner, Driver(runner)
        # A build that fails has no effect, unless that is the failure.
        self._disputed = failure.call if failure.kind in (FailureKind.ERROR, FailureKind.MISMATCH) else None
        # An unwritten value that can make a crash goes astray in a run that fills it. A wrong value need not.
        self._untracked = _FILLED if failure.kind is FailureKind.SIGNAL else _UNTRACKED
        self._known: dict[int, tuple[KernelReport, float]] = {}
        self.usual_seconds = BUILD_SECONDS
        self.latest_seconds = BRIEF_SECONDS  # that a run took

    def _prepared(self, trace: Trace) -> tuple[Trace, Programs]:
        """Raises NotCompiled."""
        trace, valid = relocated(trace), {call.id for call in valid_launches(trace)}
        invalid = {call.id for call in trace.calls_that(Effect.LAUNCHES)} - valid
        trace = without(trace, invalid) if invalid else trace
        if valid:
            if not (plain := subject.with_plain_calls(trace)):
                raise NotCompiled(
                    "Oclgrind has no command buffers or shared memory, and plain calls cannot stand for these"
                )
            trace = subject.sure_to_launch(plain)
        builds = [c for c in trace.calls_that(Effect.COMPILES) if not c.failed or c.name == self._disputed]
        return trace, Programs(trace, builds, self._driver)

    def hurry(self) -> None:
        """From now on, a trace is checked only if that is quick or it is given longer."""
        self.usual_seconds = min(self.usual_seconds, BRIEF_SECONDS)

    def known(self, trace: Trace) -> KernelReport | None:
        """Returns the report if it has been made, and runs nothing."""
        return self._known[trace.key][0] if trace.key in self._known else None

    def check(self, trace: Trace, seconds: float | None = None) -> KernelReport:
        """If it was too slow and is given longer, unwritten memory is filled and no longer tracked."""
        seconds = self.usual_seconds if seconds is None else seconds
        report, given = self._known.get(trace.key, (KernelReport(obstacle=TOO_SLOW), -1))
        if report.obstacle == TOO_SLOW and seconds > given and not report.at(Level.VIOLATION):
            try:
                report = self._check(trace, seconds, tracks=given < BUILD_SECONDS)
            except NotCompiled as why:
                report = KernelReport(obstacle=str(why))
            self._known[trace.key] = report, seconds
        return report

    def read(self, trace: Trace) -> KernelReport:
        """Returns what is found without a run."""
        try:
            return KernelReport(tuple(self._prepared(trace)[1].findings))
        except NotCompiled as why:
            return KernelReport(obstacle=str(why))

    def _check(self, trace: Trace, seconds: float, tracks: bool) -> KernelReport:
        trace, programs = self._prepared(trace)
        report = KernelReport(tuple(dict.fromkeys(programs.findings)), programs=programs.count)
        if not trace.launches_kernels:
            return report
        if obstacle := _why_not_run(programs):
            return replace(report, obstacle=obstacle)
        bitcode = programs.as_bitcode(Choices() if tracks else Choices(Freedom.UNWRITTEN, 1))
        variants = [subject.with_programs(each, bitcode) for each in subject.with_possible_groups(trace)]
        checks = (_UNIFORM_WRITES, *[_UNINITIALISED] * tracks)
        runs = [self._watched(each, programs, seconds, checks) for each in variants]
        results = all_of(runs)
        found = [
            *report.findings,
            *(each for _, met in results for each in met),
            *[self._untracked] * (not tracks),
        ]
        obstacle = next(filter(None, (obstacle_in(seen) for seen, _ in results)), "")
        self.latest_seconds = took = max(seen.outcome.seconds for seen, _ in results)
        if not obstacle and all(each.obstacle or not each.extent for each, _ in [*self._known.values()]):
            # Candidates do less than this trace. One that takes far longer has gained an endless loop.
            self.usual_seconds = min(self.usual_seconds, limit_after(took, BRIEF_SECONDS))
        return replace(
            report,
            findings=tuple(dict.fromkeys(found)),
            obstacle=obstacle,
            extent=_extent(variants),
            seconds=took,
        )

    def _watched(
        self, trace: Trace, programs: Programs, seconds: float, checks: tuple[str, ...]
    ) -> Pending[tuple[Observation, list[KernelFinding]]]:
        """Starts a run, and another wherever a check has got in the way of the rest."""

        def again(lacking: str, remark: KernelFinding) -> tuple[Observation, list[KernelFinding]]:
            fewer = tuple(check for check in checks if check != lacking)
            seen, found = self._watched(trace, programs, seconds, fewer).result()
            return seen, [*found, remark]

        def settled(seen: Observation) -> tuple[Observation, list[KernelFinding]]:
            found = _said(seen, programs)
            violations = {each.what for each in found if each.level is Level.VIOLATION}
            if seen.failure.kind is FailureKind.SIGNAL and not violations and _UNINITIALISED in checks:
                return again(_UNINITIALISED, _UNTRACKED)  # that tracking itself crashes on some kernels
            if _WRITES_RACE in violations and _UNIFORM_WRITES in checks:
                return again(_UNIFORM_WRITES, _SAME_VALUE)
            return seen, [*_marked(seen, programs), *found]

        return start(self._runner, trace, seconds, *_races(), *checks).then(settled)

    def glance(self, trace: Trace, like: KernelReport, parts: int) -> list[KernelFinding] | None:
        """Returns every finding of one run with the checks that `like` had; None if it did not end well.

        The trace has so many `parts`, each of which is like that report's trace.
        """
        lacking = {_UNIFORM_WRITES: _SAME_VALUE, _UNINITIALISED: _UNTRACKED}
        checks = [check for check, remark in lacking.items() if remark not in like.findings]
        if not (model := self.model(trace)):
            return None
        try:
            trace, programs = model.instrumented(Choices()), model.programs
        except NotCompiled:
            return None
        if not trace.launches_kernels:
            return None
        seconds = limit_after(like.seconds * parts, BRIEF_SECONDS)
        [seen] = all_of([start(self._runner, trace, seconds, *_races(parts), *checks)])
        if obstacle_in(seen):
            return None
        return [*programs.findings, *_marked(seen, programs), *_said(seen, programs)]

    def model(self, trace: Trace) -> Model | None:
        """Returns None if Oclgrind cannot be given the trace; `check` says why."""
        try:
            prepared, programs = self._prepared(trace)
        except NotCompiled:
            return None
        largest = subject.with_possible_groups(prepared)[-1]
        return None if _why_not_run(programs) else Model(self._runner, largest, programs)
