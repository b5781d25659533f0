"""What counts as failing: a crash, an error code, output, the user's command, or a wrong result."""

import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec.structs import replace as replace_fields

from clmin.errors import DidNotFail
from clmin.native.build import binaries
from clmin.oracle.comparison import mismatch_type
from clmin.oracle.observation import Observation
from clmin.oracle.replayer import Conditions, Replayer
from clmin.oracle.signature import PASS
from clmin.plan.operands import data_read_back, read_back_name
from clmin.replay.devices import Listing, fit_to_machine
from clmin.replay.encoding import Mode
from clmin.replay.job import Job
from clmin.replay.outcome import Outcome, parse_report
from clmin.trace.failure import Failure
from clmin.trace.model import Call, Trace, new_call
from clmin.trace.values import Memory, Ref, as_bytes, memory_of
from clmin.trace.writer import trace_files

_CUSTOM = Failure("custom")


@dataclass(frozen=True)
class Pending:
    result: Callable[[], Observation]
    cancel: Callable[[], object]


class Goal:
    """A crash, an exit or a hang; or, when the replayer watches for one, an error code."""

    kind: str | None = None  # the only kind of failure that counts, if the user has said

    def __init__(self, replayer: Replayer) -> None:
        self.replayer = replayer
        if replayer.watched_error is not None:
            self.kind = "error"

    def start(self, trace: Trace, conditions: Conditions) -> Pending:
        run = self.replayer.start(trace, conditions)
        return Pending(lambda: self._interpret(run.result()), run.cancel)

    def start_repro(self, job: Job) -> Pending:
        run = self.replayer.start_program(job)
        return Pending(lambda: self._interpret(run.result()), run.cancel)

    def _interpret(self, seen: Observation) -> Observation:
        return seen

    def made_self_contained(self, trace: Trace, conditions: Conditions, new_id: Callable[[], int]) -> Trace:
        """The trace with whatever a repro needs in order to notice the failure on its own."""
        return trace


class OutputMatches(Goal):
    kind = "custom"

    def __init__(self, replayer: Replayer, pattern: re.Pattern[str]) -> None:
        super().__init__(replayer)
        self._pattern = pattern

    def _interpret(self, seen: Observation) -> Observation:
        holds = not seen.trouble and self._pattern.search(seen.outcome.output)
        return replace(seen, failure=_CUSTOM) if holds else seen


class CommandSucceeds(Goal):
    """The user's command gets the candidate's path; exit status 0 means that it still fails."""

    kind = "custom"

    def __init__(self, replayer: Replayer, command: str, scratch: Path) -> None:
        super().__init__(replayer)
        self._command, self._scratch = command, scratch

    def _new_directory(self) -> "tempfile.TemporaryDirectory[str]":
        return tempfile.TemporaryDirectory(dir=self._scratch)

    def _test(self, directory: "tempfile.TemporaryDirectory[str]", stall_seconds: float) -> Pending:
        self.replayer.executions += 1
        line = f"{self._command} {shlex.quote(str(Path(directory.name, 'trace.jsonl')))}"
        report = Path(directory.name, "report")
        # The supervisor ends the command's children too when the time is up.
        watch = [str(binaries().executor), "watch", str(report), str(int(stall_seconds * 1000)), "--"]
        quiet = subprocess.DEVNULL
        process = subprocess.Popen([*watch, "sh", "-c", line], stdin=quiet, stdout=quiet, stderr=quiet)

        def result() -> Observation:
            with directory:
                process.wait()
                outcome = parse_report(report.read_text(errors="replace")) if report.exists() else Outcome()
            return Observation(_CUSTOM if outcome.end.exit_status == 0 else PASS, outcome)

        # It is the user's program, and may not take kindly to being killed; so it is waited for.
        return Pending(result, result)

    def start(self, trace: Trace, conditions: Conditions) -> Pending:
        directory = self._new_directory()
        for name, content in trace_files(trace).items():
            Path(directory.name, name).parent.mkdir(exist_ok=True)
            Path(directory.name, name).write_bytes(content)
        return self._test(directory, conditions.stall_seconds)

    def start_repro(self, job: Job) -> Pending:
        """The command judges traces, so the repro is recorded and its trace is judged."""
        directory = self._new_directory()
        recording = {"LD_PRELOAD": str(binaries().recorder), "CLMIN_TRACE": f"{directory.name}/trace.jsonl"}
        run = self.replayer.start_program(replace(job, environment={**job.environment, **recording}))

        def result() -> Observation:
            seen = run.result()
            return replace(seen, failure=self._test(directory, job.total_seconds).result().failure)

        return Pending(result, run.cancel)


@dataclass(frozen=True)
class _Difference:
    call_id: int
    expected: bytes
    type: str


class DiffersFromReference(Goal):
    kind = "mismatch"

    def __init__(
        self, replayer: Replayer, environment: Mapping[str, str | None], listing: Listing, tolerance: float
    ) -> None:
        super().__init__(replayer)
        self._environment, self._listing, self._tolerance = environment, listing, tolerance
        self._platform = next(platform.name for platform in listing.platforms if platform.devices)

    def _compare(
        self, trace: Trace, conditions: Conditions
    ) -> tuple[Callable[[], tuple[Observation, _Difference | None]], Callable[[], None]]:
        conditions = replace(conditions, mode=Mode.REPORT_DATA)
        suspect = self.replayer.start(trace, conditions)
        moved = fit_to_machine(trace, self._listing, self._platform)
        reference = self.replayer.start(moved, replace(conditions, environment=self._environment))

        def result() -> tuple[Observation, _Difference | None]:
            seen, trusted = suspect.result(), reference.result()
            if (
                problem := trusted.trouble
                or trusted.setup_error
                or (trusted.failed and trusted.failure.headline())
            ):
                return replace(seen, setup_error=f"on the reference driver: {problem}"), None
            for (call_id, got), (_, expected) in zip(
                seen.outcome.reported("D"), trusted.outcome.reported("D"), strict=False
            ):
                if element := mismatch_type(got, expected, self._tolerance):
                    found = replace(seen, failure=Failure("mismatch"), call_ids=(call_id,))
                    return found, _Difference(call_id, expected, element)
            return seen, None

        def cancel() -> None:
            suspect.cancel()
            reference.cancel()

        return result, cancel

    def start(self, trace: Trace, conditions: Conditions) -> Pending:
        result, cancel = self._compare(trace, conditions)
        return Pending(lambda: result()[0], cancel)

    def made_self_contained(self, trace: Trace, conditions: Conditions, new_id: Callable[[], int]) -> Trace:
        differences = (self._compare(trace, conditions)[0]()[1] for _ in range(20))
        if (difference := next(filter(None, differences), None)) is None:
            raise DidNotFail("the two drivers no longer disagree on the shrunk trace")
        *before, read = (call for call in trace.calls if call.id <= difference.call_id)
        place = (data_read_back(read) or (Ref(""), 0))[0]
        how = {"type": as_bytes(difference.type), "tolerance": as_bytes(f"{self._tolerance:.12f}")}
        expect = new_call(
            new_id(), "host.expect", data=memory_of(difference.expected), **how, **{"from": place}
        )
        return trace.with_calls(
            [*before, _with_named_target(read), expect.changed(thread=read.thread, loop=read.loop)]
        )


def _with_named_target(read: Call) -> Call:
    if read.name == "host.read" or read.returned:
        return read
    param = "ptr" if "ptr" in read.function.index else "dst_ptr"
    target = read[param]
    if not isinstance(target, Memory) or target.name:
        return read
    return read.with_args(**{param: replace_fields(target, name=read_back_name(read))})
