"""Has Oclgrind run what the driver ran, to learn whether a trace's kernels are defined."""

import math
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from clmin.api.constants import CL
from clmin.api.model import Effect
from clmin.check.evidence import KernelError, Position, Simulation, Weight
from clmin.check.samplers import may_lack_addressing
from clmin.failure.classify import Observation
from clmin.failure.messages import first_error, neutral
from clmin.hosts.other_drivers import LARGEST_GROUP, OCLGRIND, OCLGRIND_ENVIRONMENT, oclgrind_command
from clmin.kernel import macros, open_results
from clmin.oclgrind import messages as oclgrind
from clmin.oclgrind.driver_macros import DriverMacros
from clmin.oclgrind.modules import obstacle_in_modules, open_results_in_modules, with_bitcode
from clmin.oclgrind.simulator import LITERAL_FIRST, QUICKEST_FIRST, UNOPTIMISED, simulated
from clmin.pending import Pending
from clmin.reduce.guard import Guard, filled
from clmin.reduce.oracle import REMARK
from clmin.replay.encoding import Mode
from clmin.replay.outcome import Stop
from clmin.run.runner import Conditions, Runner
from clmin.text import counted
from clmin.trace.failure import FailureKind
from clmin.trace.model import Call, Trace, source_text
from clmin.trace.plain_enqueues import with_plain_enqueues
from clmin.trace.plain_memory import with_buffers
from clmin.trace.work_groups import with_local_sizes

SECONDS = 5.0
_FEW_ROUNDS, _SLOWER = 3, 6
_RACES = ("--data-races", "--max-errors", "200")
_UNINITIALISED, _UNIFORM_WRITES = "--uninitialized", "--uniform-writes"
_NO_READS = (1 << 31) - 1  # as the first call whose data is reported
_TOO_SLOW = "it did not finish in time"
_COMPONENT = re.compile(r"\.\s*\w+\s*\Z")
_LONGEST_QUOTE = 120


@dataclass(frozen=True)
class _Subject:
    """A trace as Oclgrind is given it."""

    trace: Trace
    sources: tuple[str, ...]  # as the driver has them
    added_lines: int

    def line(self, message: oclgrind.Message) -> tuple[int, str] | None:
        if message.header:
            return None
        number = message.line - self.added_lines
        lines = (line for text in self.sources for line in text.split("\n")[number - 1 : number])
        return next(((number, line) for line in lines if line.strip() == message.text), None)

    def is_compilers_doing(self, message: oclgrind.Message) -> bool:
        """To store some components of a vector, the compiler loads and stores them all."""
        if not (found := self.line(message)) or not re.match("=[^=]?", found[1][message.column - 1 :]):
            return False
        is_component = bool(_COMPONENT.search(found[1][: message.column - 1]))
        return is_component and message.kind in (oclgrind.READS_WRITE_ONLY, oclgrind.STORES_UNINITIALISED)

    def error(self, message: oclgrind.Message) -> KernelError:
        found = self.line(message)
        kernel = message.kernel and f"kernel {message.kernel}"
        place = f"{_quoted(*found)} in {kernel}" if found else kernel
        position = Position(message.kernel, message.header, found[0] if found else message.line, message.text)
        return KernelError(message.kind, message.weight, place, position)


def _quoted(number: int, line: str) -> str:
    line = line.strip()
    return f"line {number} ({line[:_LONGEST_QUOTE]}{'…' * (len(line) > _LONGEST_QUOTE)})"


def _sure_to_launch(trace: Trace) -> Trace:
    """Oclgrind runs a kernel only at a wait. A run of this trace that ends well has run every launch."""
    launches = trace.calls_that(Effect.LAUNCHES)
    trace = trace.with_changes({call.id: call.changed(status=0) for call in launches if not call.failed})
    calls = (call.changed(status=0) if call.in_flight and call.blocks else call for call in trace.calls)
    queues = dict.fromkeys(call.object("command_queue") for call in launches if not call.failed)
    trace = trace.with_calls(calls).without_expectations()
    return Guard(trace, True).finished(trace, list(filter(None, queues)))


def _readable(trace: Trace) -> Trace:
    def opened(call: Call) -> Call:
        is_buffer = call.function.creates == "mem" and "image_format" not in call.function.index
        return call.with_args(flags=call.number("flags") & ~CL.MEM_WRITE_ONLY) if is_buffer else call

    return filled(trace.with_calls(map(opened, trace.calls)))


def _largest_group(trace: Trace) -> int:
    limits = (about.max_work_group_size for about in trace.descriptions.values())
    return max(filter(None, limits), default=LARGEST_GROUP)


def _with_possible_groups(trace: Trace) -> list[Trace]:
    """Where the driver chooses the size of a group: the smallest, and the largest in each direction."""
    if any("reqd_work_group_size" in source_text(call) for call in trace.calls):
        return [trace]
    most = _largest_group(trace)
    shapes = (with_local_sizes(trace, 1), with_local_sizes(trace, most), with_local_sizes(trace, most, True))
    return list(
        {tuple(call.args for call in each.calls_that(Effect.LAUNCHES)): each for each in shapes}.values()
    )


def _extent(variants: list[Trace]) -> str:
    launches = variants[0].calls_that(Effect.LAUNCHES)
    count = sum(call.loop.times if call.loop else 1 for call in launches if not call.failed)
    extent = "its launch" if count == 1 else f"all {count:,} launches"
    if len(variants) == 1:
        return extent
    groups = (call.get("local_work_size") for each in variants for call in each.calls_that(Effect.LAUNCHES))
    largest = max(
        math.prod(n for n in group if isinstance(n, int)) for group in groups if isinstance(group, tuple)
    )
    return f"{extent}, in groups of 1 and of {counted(largest, 'item')}"


def _printed(seen: Observation) -> str:
    return b"".join(text for _, text in seen.outcome.reported("P")).decode(errors="replace")


def _obstacle(seen: Observation) -> str:
    if seen.outcome.stopped is Stop.TIMEOUT:
        return _TOO_SLOW
    if seen.failure.kind is FailureKind.ERROR or seen.problem:
        error = first_error(seen.build_log or "")
        return str(seen).removeprefix("Oclgrind ") + (f" ({neutral(error)})" if "error" in error else "")
    return f"it ended with {seen}" if seen.failed else ""


def _key(trace: Trace) -> tuple[object, ...]:
    return tuple((call.function, call.args, call.thread, call.loop) for call in trace.calls)


class KernelCheck:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._macros = runner, DriverMacros(runner)
        self._seconds = SECONDS
        self._cuts_loops = False
        self._known: dict[tuple[object, ...], Simulation] = {}

    def known_errors(self, trace: Trace) -> list[KernelError]:
        """Returns those that were found in this trace already, and runs nothing."""
        if self._cuts_loops:
            trace = trace.with_loop_times(lambda times: min(times, _FEW_ROUNDS))
        found = self._known.get(_key(trace)) if self._known else None
        return found.of(Weight.ERROR) if found else []

    def kernel_errors(self, trace: Trace) -> frozenset[str] | None:
        """Returns their kinds, for the search. None if it found nothing, and could not run everything."""
        few_rounds = trace.with_loop_times(lambda times: min(times, _FEW_ROUNDS))
        is_first = not any(not each.obstacle for each in self._known.values())
        found = self._simulation(few_rounds if self._cuts_loops else trace, self._seconds)
        if (
            is_first
            and found.obstacle == _TOO_SLOW
            and not self._cuts_loops
            and any(c.loop for c in trace.calls)
        ):
            # A few rounds will do to steer by. The verdict takes them all.
            self._cuts_loops = True
            return self.kernel_errors(trace)
        if found.obstacle and not found.of(Weight.ERROR):
            return None
        return frozenset(REMARK * (error.weight is Weight.REMARK) + error.kind for error in found.errors)

    def examine(self, trace: Trace, seconds: float) -> Simulation:
        """Runs all of it. If that is too slow, it runs optimised code with fewer checks for that long."""
        found = self._simulation(trace, self._seconds)
        if found.obstacle != _TOO_SLOW or found.of(Weight.ERROR) or seconds <= self._seconds:
            return found
        found = self._simulate(trace, seconds, QUICKEST_FIRST, ())
        obstacle = f"it did not finish in {seconds:.0f} s" if found.obstacle == _TOO_SLOW else found.obstacle
        return replace(found, obstacle=obstacle, extent=f"{found.extent}, not tracking uninitialised values")

    def printed(self, trace: Trace) -> str | None:
        if isinstance(subject := self._subject(trace), str):
            return None
        seen = self._start(_with_possible_groups(subject.trace)[-1], self._seconds, QUICKEST_FIRST).result()
        return None if _obstacle(seen) else _printed(seen)

    def open_results(self, trace: Trace, seconds: float) -> Iterator[str]:
        """Yields the operations that ran and have no fixed result, or why none could be sought."""
        yield from open_results_in_modules(trace)
        if isinstance(subject := self._subject(trace), str):
            return
        ways = (f"{UNOPTIMISED} {open_results.OPTIONS}",)
        texts = subject.trace.sources
        watch = partial(open_results.watched, may_lack_addressing=may_lack_addressing(trace))
        watched = subject.trace.with_sources(lambda text: watch(text, texts.index(text)))
        seen = self._start(_with_possible_groups(watched)[-1], seconds, ways).result()
        found = list(open_results.reported(_printed(seen)))
        for what, program, line in found:
            number = line - subject.added_lines
            lines = subject.sources[program].split("\n") if program < len(subject.sources) else []
            place = f" at {_quoted(number, lines[number - 1])}" if 0 < number <= len(lines) else ""
            yield f"A kernel{place} {what}."
        if not found and (obstacle := _obstacle(seen)):
            yield f"Results that are left open could not be watched in Oclgrind: {obstacle}."

    def _subject(self, trace: Trace) -> _Subject | str:
        if not shutil.which(OCLGRIND):
            return "it is not installed (on Debian or Ubuntu: apt-get install oclgrind)"
        if not (enqueued := with_plain_enqueues(trace)) or not (plain := with_buffers(enqueued)):
            return "it has no command buffers or shared memory, and plain calls cannot stand for these"
        if not (trace := plain).calls_that(Effect.LAUNCHES):
            return "no launch is enqueued"
        if obstacle := obstacle_in_modules(trace):
            return obstacle
        if (values := self._macros.consulted_by(trace)) is None:
            return "the source depends on the driver's macros, and the driver did not tell them"
        prelude, sources = (
            macros.prelude(values),
            tuple(trace.sources),
        )
        given = trace.with_sources(lambda text: prelude + text)
        return _Subject(_sure_to_launch(with_bitcode(given)), sources, prelude.count("\n"))

    def _start(
        self, trace: Trace, seconds: float, ways: tuple[str, ...], *checks: str
    ) -> Pending[Observation]:
        conditions = Conditions(
            mode=Mode.PRINT_BUILD_LOGS | Mode.REPORT_DATA,  # the second keeps what kernels print apart
            first_reported=_NO_READS,
            wrapper=(*oclgrind_command(_largest_group(trace)), *checks),
            environment=OCLGRIND_ENVIRONMENT,
            total_seconds=seconds,
        )
        return simulated(self._runner, trace, conditions, ways)

    def _simulation(self, trace: Trace, seconds: float) -> Simulation:
        key = _key(trace)
        if key not in self._known:
            # Optimisation deletes undefined code, and adds loads of its own.
            self._known[key] = self._simulate(trace, seconds, LITERAL_FIRST, (_UNINITIALISED,))
        return self._known[key]

    def _simulate(
        self, trace: Trace, seconds: float, ways: tuple[str, ...], tracking: tuple[str, ...]
    ) -> Simulation:
        if isinstance(subject := self._subject(trace), str):
            return Simulation(obstacle=subject)
        variants = _with_possible_groups(subject.trace)
        runs = [
            self._settled(replace(subject, trace=each), seconds, ways, (*tracking, _UNIFORM_WRITES))
            for each in variants
        ]
        results = [run.result() for run in runs]
        errors = {error.kind: error for _, found in reversed(results) for error in reversed(found)}
        obstacle = next(filter(None, (_obstacle(seen) for seen, _ in results)), "")
        if not obstacle and all(each.obstacle for each in self._known.values()):
            # Candidates do less than this trace. One that takes far longer has gained an endless loop.
            self._seconds = min(SECONDS, max(1, _SLOWER * max(seen.outcome.seconds for seen, _ in results)))
        return Simulation(tuple(errors.values())[::-1], obstacle, _extent(variants))

    def _settled(
        self, subject: _Subject, seconds: float, ways: tuple[str, ...], checks: tuple[str, ...]
    ) -> Pending[tuple[Observation, list[KernelError]]]:
        """Starts a run, and another wherever harmless messages may have crowded out the rest."""

        def again(remark: str, changed: _Subject, without: str = "") -> tuple[Observation, list[KernelError]]:
            seen, errors = self._settled(
                changed, seconds, ways, tuple(c for c in checks if c != without)
            ).result()
            return seen, [*errors, KernelError(remark, Weight.REMARK)]

        def settle(seen: Observation) -> tuple[Observation, list[KernelError]]:
            messages = list(oclgrind.messages_in(seen.outcome.output))
            real = [
                m for m in messages if not subject.is_compilers_doing(m) and (m.kernel or not _obstacle(seen))
            ]
            kinds = {message.kind for message in real if message.weight is Weight.ERROR}
            if seen.failure.kind is FailureKind.SIGNAL and not kinds and _UNINITIALISED in checks:
                # That tracking itself crashes on some kernels.
                return again("uninitialised values are not tracked", subject, _UNINITIALISED)
            if oclgrind.WRITES_RACE in kinds and _UNIFORM_WRITES in checks:
                return again("work-items write the same value", subject, _UNIFORM_WRITES)
            if not kinds and any(map(subject.is_compilers_doing, messages)):
                readable = _readable(subject.trace)
                if any(
                    new.args != old.args for new, old in zip(readable.calls, subject.trace.calls, strict=True)
                ):
                    return again("part of a vector is stored", replace(subject, trace=readable))
            return seen, list(map(subject.error, real))

        return self._start(subject.trace, seconds, ways, *_RACES, *checks).then(settle)
