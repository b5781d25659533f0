"""What else can count as failing: output, the user's command, or a wrong result."""

import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec.structs import replace as replace_fields

from clmin.api import host
from clmin.errors import DidNotFail
from clmin.failure.classify import Observation
from clmin.failure.comparison import mismatch_type
from clmin.native.build import binaries
from clmin.pending import Pending
from clmin.pipeline.directory import write_files
from clmin.pipeline.runner import Conditions, Goal, Runner
from clmin.plan.operands import data_read_back, read_back_name
from clmin.replay.devices import Listing, fit_to_machine
from clmin.replay.encoding import Mode
from clmin.replay.job import Job
from clmin.replay.outcome import Outcome, parse_report
from clmin.trace.failure import PASS, Failure
from clmin.trace.model import Call, Trace, new_call
from clmin.trace.values import Memory, Ref, as_bytes, memory_of
from clmin.trace.writer import trace_files

_CUSTOM = Failure("custom")


class OutputMatches(Goal):
    kind = "custom"

    def __init__(self, watched_error: int | None, pattern: re.Pattern[str]) -> None:
        super().__init__(watched_error)
        self._pattern = pattern

    def _matching(self, seen: Observation) -> Observation:
        holds = not seen.trouble and self._pattern.search(seen.outcome.output)
        return replace(seen, failure=_CUSTOM) if holds else seen

    def test(self, runner: Runner, trace: Trace, conditions: Conditions) -> Pending[Observation]:
        return runner.replay(trace, conditions).then(self._matching)

    def test_program(self, runner: Runner, job: Job) -> Pending[Observation]:
        return runner.run(job).then(self._matching)


class CommandSucceeds(Goal):
    """The user's command gets the candidate's path; exit status 0 means that it still fails."""

    kind = "custom"

    def __init__(self, watched_error: int | None, command: str, scratch: Path) -> None:
        super().__init__(watched_error)
        self._command, self._scratch = command, scratch

    def _ask(self, runner: Runner, directory: Path, stall_seconds: float) -> Pending[Observation]:
        runner.executions["test"] += 1
        line, report = f"{self._command} {shlex.quote(str(directory / 'trace.jsonl'))}", directory / "report"
        # The supervisor ends the command's children too when the time is up.
        watch = [str(binaries().executor), "watch", str(report), str(int(stall_seconds * 1000)), "--"]
        quiet = subprocess.DEVNULL
        process = subprocess.Popen([*watch, "sh", "-c", line], stdin=quiet, stdout=quiet, stderr=quiet)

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
        recording = {"LD_PRELOAD": str(binaries().recorder), "CLMIN_TRACE": f"{directory}/trace.jsonl"}
        return runner.run(replace(job, environment={**job.environment, **recording})).then(
            lambda seen: replace(
                seen, failure=self._ask(runner, directory, job.total_seconds).result().failure
            )
        )


@dataclass(frozen=True)
class _Difference:
    call_id: int
    expected: bytes
    type: str


class DiffersFromReference(Goal):
    kind = "mismatch"

    def __init__(
        self,
        watched_error: int | None,
        environment: Mapping[str, str | None],
        listing: Listing,
        tolerance: float,
    ) -> None:
        super().__init__(watched_error)
        self._environment, self._listing, self._tolerance = environment, listing, tolerance
        self._platform = next(platform.name for platform in listing.platforms if platform.devices)

    def _compare(
        self, runner: Runner, trace: Trace, conditions: Conditions
    ) -> Pending[tuple[Observation, _Difference | None]]:
        conditions = replace(conditions, mode=Mode.REPORT_DATA)
        suspect = runner.replay(trace, conditions)
        moved = fit_to_machine(trace, self._listing, self._platform)
        reference = runner.replay(moved, replace(conditions, environment=self._environment))

        def result() -> tuple[Observation, _Difference | None]:
            seen, trusted = suspect.result(), reference.result()
            if trusted.problem or trusted.failed:
                return replace(seen, problem=f"on the reference driver: {trusted}"), None
            for (call_id, got), (_, expected) in zip(
                seen.outcome.reported("D"), trusted.outcome.reported("D"), strict=False
            ):
                if element := mismatch_type(got, expected, self._tolerance):
                    found = replace(seen, failure=Failure("mismatch"), call_ids=(call_id,))
                    return found, _Difference(call_id, expected, element)
            return seen, None

        return Pending(result, lambda: (suspect.cancel(), reference.cancel()))

    def test(self, runner: Runner, trace: Trace, conditions: Conditions) -> Pending[Observation]:
        return self._compare(runner, trace, conditions).then(lambda compared: compared[0])

    def made_self_contained(self, runner: Runner, trace: Trace, conditions: Conditions, new_id: int) -> Trace:
        differences = (self._compare(runner, trace, conditions).result()[1] for _ in range(20))
        if (difference := next(filter(None, differences), None)) is None:
            raise DidNotFail("the two drivers no longer disagree on the shrunk trace")
        *before, read = (call for call in trace.calls if call.id <= difference.call_id)
        place = (data_read_back(read) or (Ref(""), 0))[0]
        how = {"type": as_bytes(difference.type), "tolerance": as_bytes(f"{self._tolerance:.12f}")}
        expect = new_call(new_id, host.EXPECT, data=memory_of(difference.expected), **how, **{"from": place})
        return trace.with_calls(
            [*before, _with_named_target(read), expect.changed(thread=read.thread, loop=read.loop)]
        )


def _with_named_target(read: Call) -> Call:
    if read.function is host.READ or read.returned:
        return read
    param = "ptr" if "ptr" in read.function.index else "dst_ptr"
    target = read[param]
    if not isinstance(target, Memory) or target.name:
        return read
    return read.with_args(**{param: replace_fields(target, name=read_back_name(read))})
