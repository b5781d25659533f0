"""One shrink, on a machine that is ready: find the failure, search, deliver the result."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

from clmin.commands.deliver import Case, emit_programs, run_programs, write_result
from clmin.commands.goal_choice import choose_goal
from clmin.commands.hunt import HANG_SECONDS, Hunt, Quarry
from clmin.commands.options import ShrinkOptions
from clmin.commands.progress import Progress
from clmin.commands.replay_oracle import ReplayOracle
from clmin.commands.work_directory import CHECKPOINT_VERSION, Checkpoint, WorkDirectory
from clmin.emit import privacy
from clmin.emit.result import PassResult, Result, Runs
from clmin.logs import log
from clmin.oracle import simulator
from clmin.oracle.signature import matches
from clmin.plan.includes import relocated
from clmin.replay.farm import keep_failing
from clmin.replay.installed import OtherListing
from clmin.replay.machine import Machine, runs_on_cpu
from clmin.shrink.order import data_bytes
from clmin.shrink.passes.arguments import forget_unused
from clmin.shrink.search import DELETING_PASSES, SearchOptions, search
from clmin.shrink.shrinker import Hooks, OutOfTime, Shrinker, launches_kernels
from clmin.trace.model import Trace, source_text
from clmin.trace.races import has_races

_USUAL_STACK = 8 << 20


class ShrinkRun:
    def __init__(
        self,
        trace: Trace,
        identity: str,
        options: ShrinkOptions,
        machine: Machine,
        work: WorkDirectory,
        watch: Callable[[Progress], None],
        started: float,
    ) -> None:
        self.calls_before = trace.call_count
        self.options, self.machine, self.work, self.watch, self.started = (
            options,
            machine,
            work,
            watch,
            started,
        )
        self.earlier = Checkpoint(CHECKPOINT_VERSION, identity)
        if options.resume and (saved := work.load(identity)):
            trace, self.earlier = saved
            log.info("resuming", calls=trace.call_count)
        self.trace = relocated(machine.fit(trace))
        self.goal = choose_goal(self.trace, machine, options.goal)
        self._size = (self.trace.call_count, 0)
        self._shares_gpu = (options.machine.jobs or 1) > 1 and not runs_on_cpu(self.trace)

    @property
    def totals(self) -> Checkpoint:
        seconds = self.earlier.seconds + time.monotonic() - self.started
        return Checkpoint(
            CHECKPOINT_VERSION,
            self.earlier.input,
            self.earlier.replays + self.goal.replayer.executions,
            seconds,
        )

    def _show(self, step: str) -> None:
        self.watch(Progress(step, *self._size, self.totals.replays, self.totals.seconds))

    def run(self, others: Sequence[OtherListing]) -> Result:
        options = self.options
        self._show("find_failure")
        quarry = keep_failing(self.machine.runner, self._hunt, self._start_again)
        log.info("found the failure", failure=quarry.target.headline())
        oracle = ReplayOracle(quarry, self.goal, self.work, options.goal.timeout)
        shrinker, stopped = self._search(quarry, oracle)
        case = None
        try:
            self._show("verify_repros")
            case = self._case(shrinker, oracle, is_complete=not stopped)
            with self._confirming():
                delivery = run_programs(case, self.goal, self.machine, others)
        except KeyboardInterrupt:
            case = case or self._case(shrinker, oracle, is_complete=False)
            delivery, stopped = emit_programs(case)[0], "interrupted"
        statistics, rate = shrinker.statistics, shrinker.evidence.original_rate
        deleting = sum(statistics[p.__name__].attempts for p in DELETING_PASSES if p.__name__ in statistics)
        summary = partial(
            Result,
            calls_before=self.calls_before,
            replays=self.totals.replays,
            call_replays=quarry.slice_replays + deleting,
            seconds=round(self.totals.seconds, 2),
            original_rate=Runs(rate.runs, rate.failures, rate.interval()) if rate else None,
            stopped_early=stopped,
            passes={
                name: PassResult(s.attempts, s.wins, round(s.seconds, 3)) for name, s in statistics.items()
            },
        )
        return write_result(delivery, options, self.work.path, summary)

    def _confirming(self) -> AbstractContextManager[None]:
        """Where -j has put several replays on one GPU, one may have failed only because of another."""
        return self.goal.replayer.alone() if self._shares_gpu else nullcontext()

    def _hunt(self) -> Quarry:
        return Hunt(self.trace, self.goal, self.options.goal.timeout, self.work.save_other).find()

    def _start_again(self, quarry: Quarry) -> Callable[[], bool]:
        pending = self.goal.start(quarry.trace, quarry.conditions)
        return lambda: matches(quarry.target, pending.result().failure)

    def _search(self, quarry: Quarry, oracle: ReplayOracle) -> tuple[Shrinker, str | None]:
        def improved(best: Trace, force: bool = False) -> None:
            self._size = (
                best.call_count,
                data_bytes(best) + sum(len(source_text(call)) for call in best.calls),
            )
            self.work.save(replace(best, ending=oracle.target), self.totals, force)

        options = self.options
        deadline = None if options.budget is None else self.started + options.budget
        hooks = Hooks(
            improved, lambda shrinker: self._show(shrinker.current_pass), deadline, self._confirming
        )
        shrinker = Shrinker(quarry.trace, quarry.target, oracle, quarry.guard, quarry.seen.call_ids, hooks)
        shrinker.is_chancy = quarry.by_chance
        # Under other conditions they might fail after all.
        for refused in quarry.refused if not (oracle.conditions.fresh or oracle.conditions.cold) else ():
            shrinker.judge.note_pass(refused)
        try:
            if quarry.trace.call_count < self.trace.call_count:
                improved(quarry.trace)
            search(shrinker, SearchOptions(options.keep_names, options.use_cvise, options.thorough))
        except (KeyboardInterrupt, OutOfTime) as stop:
            improved(shrinker.best, force=True)
            return shrinker, "budget" if isinstance(stop, OutOfTime) else "interrupted"
        return shrinker, None

    def _case(self, shrinker: Shrinker, oracle: ReplayOracle, is_complete: bool) -> Case:
        best, target, seen = shrinker.best, oracle.target, oracle.latest
        # An error that Oclgrind could not have seen before the kernels' data changed may be of our making.
        is_checkable = is_complete and launches_kernels(best) and not shrinker.has_unchecked_kernels
        kernels = simulator.opinion(oracle.kernel_errors(best) if is_checkable else None)
        final = self.goal.made_self_contained(best, oracle.conditions, shrinker.guard.new_id)
        present = {call.id for call in final.calls}
        return Case(
            privacy.stripped(forget_unused(final)),
            target,
            tuple(call_id for call_id in seen.call_ids if call_id in present),
            kernels,
            is_flaky=shrinker.is_chancy or bool(target.heap_corruption),
            # Slow is not hung: unless the threads are provably stuck, the repro is given ample time.
            hang_seconds=self.options.goal.timeout or max(HANG_SECONDS / 2, oracle.conditions.stall_seconds),
            replay_seconds=seen.outcome.seconds,
            conditions=tuple(_conditions(shrinker)) if is_complete else (),
            scrubbed=is_complete,
            watched_error=self.goal.replayer.watched_error,
        )


def _size_in_words(size: int) -> str:
    return f"{size >> 20} MiB" if size % (1 << 20) == 0 else f"{size >> 10} KiB"


def _conditions(shrinker: Shrinker) -> Iterator[str]:
    """Each of these was tried away by a pass, and the failure went with it."""
    best = shrinker.best
    threads = {call.thread for call in best.calls if not call.callback} - {0}
    for size in sorted({best.threads[n].stack for n in threads if n in best.threads} - {0, _USUAL_STACK}):
        yield f"It needs a thread with a {_size_in_words(size)} stack; it passes with an 8 MiB stack."
    if has_races(best):
        yield "It needs calls from two threads at the same moment."
    for loop in dict.fromkeys(call.loop for call in best.calls if call.loop):
        if threshold := shrinker.evidence.thresholds.get(loop.name):
            yield (
                f"It needs about {threshold:,} rounds of the loop here; the repro makes "
                f"{loop.times:,}, as a margin."
            )
        else:
            yield f"It comes by chance, so the repro makes {loop.times:,} rounds to bring it out."
