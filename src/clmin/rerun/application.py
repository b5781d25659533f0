"""The application as a judge: does it pass with a workaround, on a witness, or with other answers?"""

import os
import re
import subprocess
import tempfile
from array import array
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from pathlib import Path

from clmin.api.drivers import CACHE_DIRECTORY_VARIABLES, PROGRAM_CACHES_OFF
from clmin.api.model import Effect, Function, Role
from clmin.api.table import OPENCL
from clmin.api.workarounds import Rules
from clmin.errors import OutOfTime
from clmin.failure.classify import classify
from clmin.failure.target import Target
from clmin.hosts.local import icd_environment
from clmin.logs import log
from clmin.native.build import binaries
from clmin.pending import Pending
from clmin.record.options import RecordOptions
from clmin.replay.outcome import Outcome, parse_report
from clmin.rerun.confinement import Confinement, confinement
from clmin.rerun.rules import as_toml, preloading
from clmin.run.budget import Budget
from clmin.run.experiment import Ending, Experiment, again_and_again
from clmin.run.time_limits import SLOW_APPLICATION_SECONDS, limit_after
from clmin.system import APART, IS_WINDOWS, input_for_reruns, kill_apart, wait_for_process
from clmin.trace.ending import crash_of
from clmin.trace.failure import PASS, Failure, FailureKind
from clmin.trace.model import Trace

_KEPT_OUTPUT = 4 << 20
_OWN_CACHES = [name for name in CACHE_DIRECTORY_VARIABLES if not name.startswith("XDG_")]
_UNCHANGED = Rules()
_PRELOAD_AGAIN = 'LD_PRELOAD="$0:$LD_PRELOAD" exec "$@"'


@dataclass(frozen=True)
class Command:
    """What `clmin run` has just recorded."""

    words: tuple[str, ...]
    recording: RecordOptions = field(default_factory=RecordOptions)
    icd: Path | None = None
    seconds: float = 0  # that it took; 0 if that is not known
    may_rerun: bool | None = None  # None: where that is harmless and quick


@dataclass(frozen=True)
class Surroundings:
    """What a rerun gets, besides rules."""

    environment: Mapping[str, str | None] = field(default_factory=dict)
    wrapper: tuple[str, ...] = ()
    cache: str = ""  # a name for a kernel cache that lasts from one rerun to the next


@dataclass(frozen=True)
class Rerun:
    ending: Ending
    lines: frozenset[str] = frozenset()
    seconds: float = 0


@dataclass(frozen=True)
class _Way:
    prefix: tuple[str, ...]  # that confines it
    is_cold: bool  # each run gets an empty kernel cache, and not the user's


def _work_of(functions: Iterable[Function]) -> set[Enum]:
    """A run that lacks one of these kinds of call has skipped its work, or stopped before it."""
    kinds = {kind for function in functions for kind in (function.role, *function.effects)}
    return kinds & {Role.CREATE, Role.BUILD, Role.ENQUEUE, Effect.LAUNCHES}


class Application:
    """Reruns are made one at a time. `pattern` is what it prints when it fails, if the user has said."""

    def __init__(self, command: Command, recording: Trace, scratch: Path, pattern: str | None = None) -> None:
        self._command, self._pattern, self.scratch = command, pattern, scratch
        self._failure, self._has_crashed = recording.ending or PASS, crash_of(recording) is not None
        self._work = _work_of(call.function for call in recording.calls)
        self._way: _Way | None = None
        self._unchanged: list[Rerun] = []
        self.seconds, self.budget = command.seconds, Budget()

    @property
    def _is_slow(self) -> bool:
        return self.seconds > SLOW_APPLICATION_SECONDS and not self._command.may_rerun

    def _ways(self) -> Iterator[_Way]:
        if prefix := self._confinement.command:
            yield _Way(prefix, is_cold=False)
            yield _Way(prefix, is_cold=True)
        if self._command.may_rerun:
            yield _Way((), is_cold=True)

    @cached_property
    def _confinement(self) -> Confinement:
        return confinement(self._command.words, self.scratch)

    @cached_property
    def obstacle(self) -> str:
        """Why it cannot be asked; empty if it can. It must first fail again unchanged."""
        ways = [] if self._is_slow else list(self._ways())
        for tried in again_and_again(ways) if ways else ():
            for self._way in tried:
                self._unchanged.append(rerun := self.run())
                if rerun.ending is Ending.FAILS:
                    self.seconds = self.seconds or rerun.seconds
                    return ""
            # Only a failure that comes by chance is worth waiting for.
            if all(each.ending is Ending.OTHER for each in self._unchanged[-len(ways) :]):
                break
        if self._is_slow:
            why = f"it takes {self.seconds:.0f} s. To run it all the same, add --rerun"
        elif not ways:
            why = f"{self._confinement.lack}, so it could change your files. To allow that, add --rerun"
        else:
            why = "it did not fail in the same way a second time"
            if not self._command.may_rerun:
                why += ", with no network and its writes thrown away. To run it unconfined, add --rerun"
        log.warning(said := f"clmin does without asking the application: {why}.")
        return said

    @cached_property
    def steady_lines(self) -> frozenset[str] | None:
        """What it prints in each run. None if it does not always fail."""
        if self.obstacle:
            return None
        first, second = self._unchanged[-1], self.run()
        self._unchanged.append(second)
        return first.lines & second.lines if second.ending is Ending.FAILS else None

    def experiment(self, is_flaky: bool) -> Experiment | None:
        """Returns how many passes show that the failure is gone; None if the application cannot say."""
        if self.obstacle:
            return None
        is_flaky |= self._command.recording.attempts > 1 or any(
            each.ending is Ending.PASSES for each in self._unchanged[-2:]
        )
        return self._by_chance if is_flaky else Experiment()

    @cached_property
    def _by_chance(self) -> Experiment | None:
        return Experiment.beside(self.trial, is_flaky=True)

    def trial(self, rules: Rules = _UNCHANGED) -> Pending[Ending]:
        return Pending(lambda: self.run(rules).ending)

    def run(self, rules: Rules = _UNCHANGED, surroundings: Surroundings | None = None) -> Rerun:
        """Raises OutOfTime when the budget is spent."""
        surroundings = surroundings or Surroundings()
        with tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as name:
            directory, counts = Path(name), array("Q", [0] * len(OPENCL))
            (counted := directory / "counts").write_bytes(counts.tobytes())
            (file := directory / "rules.toml").write_bytes(as_toml(replace(rules, call_counts=str(counted))))
            environment = self._environment(directory, surroundings)
            variables = preloading(file, bool(rules.program), environment)
            outcome = self._supervise(directory, surroundings.wrapper, environment, variables)
            counts = array("Q", counted.read_bytes())
        has_worked = self._work <= _work_of(each for each, n in zip(OPENCL, counts, strict=True) if n)
        failure = classify(outcome, is_application=True).failure
        ending = self._ending(failure, outcome.output) if has_worked else Ending.OTHER
        log.debug(
            "reran the application", outcome=failure.headline(), verdict=ending.name, seconds=outcome.seconds
        )
        return Rerun(ending, frozenset(outcome.output.splitlines()), outcome.seconds)

    def _ending(self, failure: Failure, output: str) -> Ending:
        is_same = Target(self._failure).on_another_build().matches(failure)
        if self._pattern is not None:
            is_over = failure.is_pass or (is_same and not self._has_crashed)
            return (
                Ending.FAILS
                if re.search(self._pattern, output, re.MULTILINE)
                else Ending.PASSES
                if is_over
                else Ending.OTHER
            )
        is_same |= self._has_crashed and Target(self._failure.forgetting("call", "thread")).is_variation(
            failure.forgetting("call", "thread")
        )
        return Ending.PASSES if failure.is_pass else Ending.FAILS if is_same else Ending.OTHER

    def _environment(self, directory: Path, surroundings: Surroundings) -> dict[str, str]:
        assert self._way
        changes: dict[str, str | None] = {} if self._command.recording.keep_caches else {**PROGRAM_CACHES_OFF}
        if self._command.icd:
            changes |= icd_environment(self._command.icd, directory / "vendors")
        if surroundings.cache or self._way.is_cold:
            cache = (
                self.scratch / f"cache-{surroundings.cache}" if surroundings.cache else directory / "cache"
            )
            cache.mkdir(exist_ok=True)
            changes |= dict.fromkeys(_OWN_CACHES, str(cache))
        changes |= surroundings.environment
        return {name: value for name, value in {**os.environ, **changes}.items() if value is not None}

    def _supervise(
        self,
        directory: Path,
        wrapper: tuple[str, ...],
        environment: dict[str, str],
        variables: dict[str, str],
    ) -> Outcome:
        assert self._way
        is_hang, timeout = self._failure.kind is FailureKind.HANG, self._command.recording.app_timeout
        # Only a run that has lasted as long as the first is known to hang as that did.
        seconds = timeout if timeout and is_hang else limit_after(self.seconds or SLOW_APPLICATION_SECONDS)
        report, printed = directory / "report", directory / "output"
        settings = (f"{name}={value}" for name, value in variables.items())
        watch = (str(binaries().executor), "watch", str(report), str(int(seconds * 1000)), *settings, "--")
        if self.budget.left <= 0:
            raise OutOfTime
        with ExitStack() as stack:
            output = stack.enter_context(printed.open("w+b"))
            given = stack.enter_context(open(input_for_reruns(), "rb"))
            # A simulator's command replaces LD_PRELOAD.
            again = (
                ("sh", "-c", _PRELOAD_AGAIN, variables["LD_PRELOAD"]) if wrapper and not IS_WINDOWS else ()
            )
            command = (*self._way.prefix, *watch, *wrapper, *again, *self._command.words)
            process = subprocess.Popen(
                command, env=environment, stdin=given, stdout=output, stderr=output, **APART
            )
            try:
                wait_for_process(process, min(self.budget.left, 2 * seconds))
            except subprocess.TimeoutExpired:
                raise OutOfTime from None
            finally:
                if process.poll() is None:
                    kill_apart(process)
                    process.wait()
            output.seek(max(0, output.seek(0, os.SEEK_END) - _KEPT_OUTPUT))
            outcome = parse_report(report.read_text("utf-8", "replace")) if report.exists() else Outcome()
            return replace(outcome, output=output.read().decode(errors="replace").replace("\r\n", "\n"))
