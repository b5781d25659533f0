"""What else can count as failing: certain output, or the user's command."""

import re
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from clmin.api import host
from clmin.compare.witnesses import Witness
from clmin.failure.classify import Observation
from clmin.failure.messages import neutral
from clmin.files import write_files
from clmin.native.build import binaries
from clmin.pending import Pending
from clmin.replay.job import Job
from clmin.replay.outcome import Outcome, parse_report
from clmin.run.experiment import MOST_TRIES
from clmin.run.runner import Conclusion, Conditions, Goal, Runner
from clmin.system import shell_command
from clmin.trace.failure import PASS, Failure, FailureKind
from clmin.trace.model import Trace, new_call
from clmin.trace.values import as_bytes
from clmin.trace.writer import trace_files

_CUSTOM = Failure(FailureKind.CUSTOM)


class OutputMatches(Goal):
    kind = FailureKind.CUSTOM

    def __init__(self, watched_error: int | None, pattern: re.Pattern[str]) -> None:
        super().__init__(watched_error)
        self._pattern = pattern

    def _matching(self, seen: Observation) -> Observation:
        holds = not seen.trouble and self._pattern.search(seen.outcome.output)
        return (
            replace(seen, failure=Failure(FailureKind.CUSTOM, pattern=self._pattern.pattern))
            if holds
            else seen
        )

    def test(self, runner: Runner, trace: Trace, conditions: Conditions) -> Pending[Observation]:
        return runner.replay(trace, conditions).then(self._matching)

    def test_program(self, runner: Runner, job: Job) -> Pending[Observation]:
        return runner.run(job).then(self._matching)

    def test_on(
        self, runner: Runner, witness: Witness, trace: Trace, conditions: Conditions
    ) -> Pending[Observation]:
        return super().test_on(runner, witness, trace, conditions).then(self._matching)

    def conclude(self, runner: Runner, trace: Trace, conditions: Conditions, new_id: int) -> Conclusion:
        for seen in (runner.replay(trace, conditions).result() for _ in range(MOST_TRIES)):
            if found := self._pattern.search(output := seen.outcome.output):
                line = (
                    output[: found.start()].rpartition("\n")[2]
                    + found[0]
                    + output[found.end() :].partition("\n")[0]
                )
                how = {"line": as_bytes(found[0]), "pattern": as_bytes(self._pattern.pattern)}
                # A run that dies needs no check, and its last words would be lost with the captured output.
                check = [new_call(new_id, host.EXPECT_OUTPUT, **how)] if seen.passed else []
                return Conclusion(trace.with_calls([*trace.calls, *check]), matched=neutral(line))
        return Conclusion(trace)


class OutputLacks(Goal):
    """For a shrunk trace that says what its kernel should print."""

    def __init__(self, line: str) -> None:
        super().__init__()
        self._line = line

    def test(self, runner: Runner, trace: Trace, conditions: Conditions) -> Pending[Observation]:
        def judged(seen: Observation) -> Observation:
            is_fine = not seen.passed or self._line in seen.outcome.output.split("\n")
            return seen if is_fine else replace(seen, failure=Failure(FailureKind.MISMATCH))

        return runner.replay(trace, conditions).then(judged)


class CommandSucceeds(Goal):
    """The user's command gets the candidate's path; exit status 0 means that it still fails."""

    kind = FailureKind.CUSTOM
    runs_elsewhere = False

    def __init__(self, watched_error: int | None, command: str, scratch: Path) -> None:
        super().__init__(watched_error)
        self._command, self._scratch = command, scratch

    def _ask(self, runner: Runner, directory: Path, stall_seconds: float) -> Pending[Observation]:
        runner.executions["test"] += 1
        line, report = shell_command(self._command, str(directory / "trace.jsonl")), directory / "report"
        # The supervisor ends the command's children too when the time is up.
        watch = [str(binaries().executor), "watch", str(report), str(int(stall_seconds * 1000)), "--"]
        quiet = subprocess.DEVNULL
        process = subprocess.Popen([*watch, *line], stdin=quiet, stdout=quiet, stderr=quiet)

        def observed(status: int) -> Observation:
            outcome = parse_report(report.read_text(errors="replace")) if report.exists() else Outcome()
            shutil.rmtree(directory, ignore_errors=True)
            return Observation(_CUSTOM if outcome.end.exit_status == 0 else PASS, outcome)

        # It is the user's program, and may not take kindly to being killed; so it is waited for.
        result = Pending(process.wait).then(observed).result
        return Pending(result, result)

    def test(self, runner: Runner, trace: Trace, conditions: Conditions) -> Pending[Observation]:
        write_files(directory := Path(tempfile.mkdtemp(dir=self._scratch)), trace_files(trace))
        return self._ask(runner, directory, conditions.stall_seconds)

    def test_program(self, runner: Runner, job: Job) -> Pending[Observation]:
        """The command judges traces, so the repro is recorded and its trace is judged."""
        directory = Path(tempfile.mkdtemp(dir=self._scratch))
        parts = binaries()
        recording = {
            parts.system.preload_variable: str(parts.recorder),
            "CLMIN_TRACE": f"{directory}/trace.jsonl",
        }
        return runner.run(replace(job, environment={**job.environment, **recording})).then(
            lambda seen: replace(
                seen, failure=self._ask(runner, directory, job.total_seconds).result().failure
            )
        )
