"""The main job: finds each trace's failure, shrinks one trace of each group, and checks the others."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from clmin import timeouts
from clmin.commands.record import record
from clmin.commands.triage import steps
from clmin.commands.triage.cases import Case, Finding, Needs, Overview, Repro, Setback
from clmin.commands.triage.destination import Destination
from clmin.commands.triage.grouping import Group, group
from clmin.commands.triage.page import STATES
from clmin.commands.triage.processes import Step, Watch, wait_for_news
from clmin.commands.triage.sharing import Sharing
from clmin.commands.triage.summary import Status, Summary, summarise
from clmin.commands.triage.suspicions import names_the_failure
from clmin.commands.triage.workspace import Ledger, Workspace
from clmin.errors import BadInput, MachineLacks
from clmin.hosts.scratch import Scratch
from clmin.interrupts import interrupts_handled
from clmin.output.work_directory import WorkDirectory
from clmin.record.options import RecordOptions
from clmin.run.options import ShrinkOptions
from clmin.run.progress import Progress
from clmin.text import counted
from clmin.trace.failure import FailureKind

Phase = Literal["reading", "examining", "shrinking", "checking"]
_PASSED = Setback("passed", "its process exited with status 0")


@dataclass(frozen=True)
class Activity:
    """What a triage is doing now."""

    phase: Phase
    done: int
    total: int  # as far as is known
    running: tuple[tuple[Case, Progress | None], ...]


class Observer:
    """Is told how a triage goes. It may start no thread, since steps are forked."""

    def show(self, activity: Activity) -> None: ...

    def ended(self, activity: Activity, case: Case, outcome: str) -> None: ...

    def say(self, line: str) -> None:
        """Takes a line that a step, or the triage itself, has for standard error."""


def triage_traces(traces: Sequence[Path], options: ShrinkOptions, observer: Observer) -> Summary:
    with _opened(options, observer) as triage:
        triage.destination.check_inputs(traces)
        return triage.run(traces, examines_passing=names_the_failure(options.goal))


def triage_command(
    command: Sequence[str], options: ShrinkOptions, recording: RecordOptions, observer: Observer
) -> Summary:
    """A runner's tests say themselves whether they passed."""
    with _opened(options, observer) as triage:
        workspace = triage.workspace
        traces = workspace.recorded(command) if options.resume else None
        if traces is None:
            with workspace.recording(command) as traces:
                made = record(command, workspace.recordings / "trace.jsonl", recording, options.machine.site)
                traces += sorted([made.path, *made.others])
        return triage.run([Path(os.path.relpath(path)) for path in traces], examines_passing=False)


@contextmanager
def _opened(options: ShrinkOptions, observer: Observer) -> Iterator["_Triage"]:
    with WorkDirectory(options.output) as work:
        triage = _Triage(options, Workspace(work.path, options), observer)
        triage.check_options()
        yield triage


@dataclass(frozen=True)
class _Running:
    step: Step
    slots: int
    ledger: Ledger | None


class _Triage:
    def __init__(self, options: ShrinkOptions, workspace: Workspace, observer: Observer) -> None:
        self.workspace, self.destination = workspace, Destination(options.output, workspace)
        self._options, self._observer = options, observer
        self._sharing = Sharing(options.machine)
        self._interrupts: list[int] = []
        self._cases: list[Case] = []
        self._checked_against: dict[Case, Case] = {}
        self._running: dict[Case, _Running] = {}

    def check_options(self) -> None:
        """A mistake in them is found once, and before the tests are run."""
        with Scratch() as scratch:
            options = replace(self._options, output=scratch.path / "repro")
            step = Step(lambda watch: steps.check_options(options), self._observer.say)
            try:
                while not step.has_ended:
                    wait_for_news([step], timeouts.POLL)
            finally:
                step.kill()
        if isinstance(step.value, Setback):
            raise (BadInput if step.value.kind == "bad" else MachineLacks)(step.value.reason)

    def run(self, traces: Sequence[Path], examines_passing: bool) -> Summary:
        if not self._options.resume:
            self.workspace.forget_traces()
        self._cases = [Case([path]) for path in dict.fromkeys(traces)]
        # As exceptions, they could come between a step's end and the note of it.
        with interrupts_handled(lambda number, frame: self._interrupts.append(number)):
            self._work_off("reading", lambda: [case for case in self._cases if case.overview is None])
            self._take_stock(examines_passing)
            self._work_off("examining", self._unexamined)
            # A check can put a trace in a group of its own, which is then shrunk and checked in turn.
            while True:
                self._work_off("shrinking", self._regroup)
                if self._interrupts or not self._unchecked():
                    break
                self._work_off("checking", self._unchecked)
            return self._publish(group(self._cases), "interrupted" if self._interrupts else "done")

    def _take_stock(self, examines_passing: bool) -> None:
        """Makes one case of the copies of a trace, and fills in what is known without a replay."""
        distinct: dict[object, Case] = {}
        for case in self._cases:
            if not isinstance(overview := case.overview, Overview):
                distinct[case] = case
                continue
            case.key = self.workspace.key(overview)
            if case.key in distinct:
                distinct[case.key].paths.append(case.path)
                continue
            distinct[case.key] = case
            if overview.ending and overview.ending.kind is FailureKind.PASS and not examines_passing:
                case.finding = _PASSED
            elif self._options.resume:
                self.workspace.restore(case)
        self._cases = list(distinct.values())

    def _unexamined(self) -> list[Case]:
        readable = (case for case in self._cases if isinstance(case.overview, Overview))
        return [case for case in readable if case.finding is None]

    def _unchecked(self) -> list[Case]:
        self._checked_against = {
            case: shrunk for each in group(self._cases) for case, shrunk in each.to_check
        }
        return list(self._checked_against)

    def _regroup(self) -> list[Case]:
        """Brings DIR up to date, and returns the cases to shrink."""
        groups = group(self._cases)
        self._publish(groups, "unfinished")
        return [each.to_shrink for each in groups if each.to_shrink]

    def _publish(self, groups: Sequence[Group], status: Status) -> Summary:
        directories = self.destination.copy_results(groups, self._options.zip)
        summary = summarise(self._cases, groups, directories, self.workspace, status)
        self.destination.write_summary(summary)
        return summary

    def _work_off(self, phase: Phase, wanted: Callable[[], list[Case]]) -> None:
        """Runs the phase's step on each wanted case. Whenever one has ended, it asks again."""
        done, passed_on, waiting = 0, len(self._interrupts), wanted()

        def activity() -> Activity:
            running = tuple((case, each.step.progress) for case, each in self._running.items())
            return Activity(phase, done, done + len(running) + len(waiting), running)

        try:
            while self._running or (waiting and not self._interrupts):
                if not self._interrupts:
                    self._start_what_fits(phase, waiting)
                self._observer.show(activity())
                wait_for_news([each.step for each in self._running.values()], timeouts.POLL)
                ended = [case for case, each in self._running.items() if each.step.has_ended]
                for case in ended:
                    outcome = self._finish(phase, case, self._running.pop(case))
                    done += 1
                    self._observer.ended(activity(), case, outcome)
                if ended:
                    waiting = [case for case in wanted() if case not in self._running]
                if passed_on < len(self._interrupts):
                    passed_on += 1
                    for each in self._running.values():
                        each.step.interrupt()
        finally:
            for each in self._running.values():
                each.step.kill()

    def _start_what_fits(self, phase: Phase, waiting: list[Case]) -> None:
        while waiting:
            case, taken = waiting[0], sum(each.slots for each in self._running.values())
            alone = isinstance(case.overview, Overview) and self._sharing.must_run_alone(case.overview)
            if not (slots := self._sharing.share(alone, taken, len(waiting))):
                return
            ledger = Ledger(self.workspace.folder(case)) if case.key else None
            step = Step(self._work(phase, case, slots), self._observer.say)
            self._running[waiting.pop(0)] = _Running(step, slots, ledger)

    def _work(self, phase: Phase, case: Case, slots: int) -> Callable[[Watch], object]:
        if phase == "reading":
            return lambda watch: steps.read(case.path)
        machine, output = self._sharing.options_for(slots), self.workspace.output(case)
        options = replace(self._options, output=output, machine=machine, zip=False)
        if not isinstance(finding := case.finding, Finding):
            return lambda watch: steps.examine(case.path, options)
        if phase == "checking":
            apart = replace(options, output=output.with_name("check"), resume=False)
            shrunk = self._checked_against[case]
            workaround = None if shrunk is case else self.workspace.workaround(shrunk)
            return lambda watch: steps.check(case, finding, apart, shrunk.key, workaround)
        return lambda watch: steps.make_repro(case.path, finding, options, watch)

    def _finish(self, phase: Phase, case: Case, running: _Running) -> str:
        """Returns what came of the step, in words."""
        value = running.step.value
        if phase == "reading":
            case.overview = value
        elif phase == "examining":
            case.finding = value
        elif phase == "checking":
            case.needs = value
        else:
            case.repro = value
        if running.ledger:
            self.workspace.save(case)
            running.ledger.update()
        return _in_words(value)


def _in_words(value: Overview | Finding | Needs | Repro | Setback | None) -> str:
    match value:
        case Setback():
            return f"{STATES[value.kind]}: {value.reason.splitlines()[0]}"
        case Finding():
            return value.signature.failure.headline()
        case Needs(calls=None):
            return "there was no time to find what it needs"
        case Needs():
            return f"it needs {', '.join(sorted(value.calls or ())) or 'only the usual calls'}"
        case Repro():
            shrunk = f"{counted(value.result.calls_before, 'call')} shrunk to {value.result.calls_after:,}"
            return shrunk + ", but repro.c does not reproduce" * (not value.reproduces)
    return ""
