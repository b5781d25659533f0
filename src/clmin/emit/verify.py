"""Builds and runs the repros, each on its own, as a vendor would."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from clmin.emit.program import Program
from clmin.emit.result import Runs
from clmin.oracle.goals import Goal, Pending
from clmin.oracle.messages import neutral
from clmin.oracle.observation import Observation
from clmin.oracle.signature import across_programs, matches
from clmin.oracle.statistics import Tally
from clmin.replay.job import COMPILER, PYTHON, Job
from clmin.trace.failure import Failure

BUILD_LINE = "cc repro.c -o repro -lOpenCL -lpthread -lm && ./repro"
_BUILD = (COMPILER, "repro.c", "-o", "repro", "-lOpenCL", "-lpthread", "-lm")


@dataclass
class Checked:
    """One program, and its runs so far. The first has a cold kernel cache and the rest a warm one."""

    program: Program
    job: Job
    pending: list[Pending] = field(default_factory=list)
    seen: list[Observation] = field(default_factory=list)
    failed: list[bool] = field(default_factory=list)

    @property
    def needs_cold_cache(self) -> bool:
        return len(self.failed) > 1 and self.failed[0] and not any(self.failed[1:])

    @property
    def could_not_run(self) -> bool:
        return any(seen.trouble for seen in self.seen[:1])

    def summary(self) -> Runs:
        if self.could_not_run:
            first = self.seen[0]
            cause = (
                f"it did not build: {neutral(first.outcome.output[:600])}"
                if first.trouble == "setup"
                else first.trouble
            )
            return Runs(note=f"not run: {neutral(cause or '')}")
        tally = Tally(len(self.failed), sum(self.failed))
        instead = next(
            (seen for seen, failed in zip(self.seen, self.failed, strict=True) if not failed), None
        )
        note = (instead.setup_error or instead.failure.headline()) if instead and not tally.failures else ""
        low, high = tally.interval()
        return Runs(
            tally.runs, tally.failures, (round(low, 3), round(high, 3)), note and f"it ended with: {note}"
        )


class Verifier:
    def __init__(
        self, goal: Goal, target: Failure, files: Mapping[str, bytes], seconds: float, runs: int
    ) -> None:
        self._goal, self._files, self._seconds, self._runs = goal, files, seconds, runs
        self._target = across_programs(target)
        self._programs = 0

    def _begin(
        self, program: Program, name: str, command: tuple[str, ...], setup: tuple[str, ...] = ()
    ) -> Checked:
        self._programs += 1
        files = {name: program.text.encode(), **program.data_files, **self._files}
        cache = f"repro-{id(self):x}-{self._programs}"
        checked = Checked(
            program, Job(command=command, files=files, setup=setup, cache=cache, total_seconds=self._seconds)
        )
        checked.pending.append(self._goal.start_repro(replace(checked.job, backtrace=bool(setup))))
        return checked

    def begin_c(self, program: Program) -> Checked:
        return self._begin(program, "repro.c", ("./repro",), _BUILD)

    def begin_python(self, program: Program) -> Checked:
        return self._begin(program, "repro.py", (PYTHON, "repro.py"))

    def shows_target(self, seen: Observation) -> bool:
        return seen.failed and matches(self._target, seen.failure)

    def collect(self, checked: Checked) -> None:
        while checked.pending:
            checked.seen.append(checked.pending.pop(0).result())
            checked.failed.append(self.shows_target(checked.seen[-1]))

    def continue_runs(self, checked: Checked) -> None:
        """Starts the remaining runs, once the first has filled the cache."""
        if not checked.seen:
            self.collect(checked)
        if len(checked.seen) == 1 and not checked.pending and not checked.could_not_run:
            # numpy would start a thread for each processor, and they spin while other runs wait.
            job = replace(checked.job, environment={"OPENBLAS_NUM_THREADS": "1"})
            checked.pending += (self._goal.start_repro(job) for _ in range(self._runs - 1))

    def best_python(
        self, first: Checked, others: Iterable[Program], is_flaky: bool, filler: Checked | None = None
    ) -> Checked:
        """The plainest variant that fails the same way; if none does, the plainest of all.

        The `filler`'s remaining runs are short, so they go behind Python's and keep the other workers busy.
        """

        def wait_for(checked: Checked) -> None:
            if filler and (checked.seen or checked is not first):
                self.continue_runs(filler)
            self.collect(checked)

        variants = iter(others)
        checked: Checked | None = first
        while checked:
            wait_for(checked)
            if is_flaky or checked.failed[0]:
                self.continue_runs(checked)
                wait_for(checked)
            if any(checked.failed) or checked.could_not_run:
                return checked
            program = next(variants, None)
            checked = self.begin_python(program) if program else None
        return first
