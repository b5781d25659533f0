"""Sets up all that the stages after the first ask their questions of."""

from dataclasses import dataclass

from clmin.compare.control import Controls
from clmin.compare.witnesses import Witness, Witnesses
from clmin.output.original_errors import OriginalErrors
from clmin.pending import Pending
from clmin.replay.devices import runs_on_cpu
from clmin.run.baseline import Baseline
from clmin.run.runner import Runner
from clmin.run.surroundings import Surroundings, survey
from clmin.search.oracle import ReplayOracle
from clmin.search.tracker import Tracker
from clmin.trace.model import Trace
from clmin.verdict.examiner import Examiner


@dataclass(frozen=True)
class Reproduced:
    witnesses: Witnesses
    baseline: Baseline
    runner: Runner
    controls: tuple[Witness, ...] | None = None  # None: not known yet


class Bench:
    def __init__(self, tracker: Tracker, found: Reproduced) -> None:
        session, baseline, runner, witnesses = tracker.session, found.baseline, found.runner, found.witnesses
        options = session.options
        self.baseline, self.witnesses = baseline, witnesses
        self.surroundings: Pending[Surroundings] = survey(session.machine, runner.workers)
        # Where -j has put several replays on one GPU, one may have failed only because of another.
        shares_gpu = (options.machine.jobs or 1) > 1 and not runs_on_cpu(baseline.trace)
        self.quiet = runner.using(runner.workers.one_at_a_time()) if shares_gpu else runner
        others = witnesses.all if options.other_drivers else witnesses.asked_for
        controls = Controls(baseline, runner, witnesses.asked_for, others, found.controls)
        runner.prime_ahead(baseline.trace, baseline.conditions)
        # What was never read cannot be in the result.
        self.recording: Trace = session.trace if baseline.trace.unread else session.whole()
        self.original_errors = OriginalErrors(self.recording, session.work.path, tracker.totals.input)
        self.examiner = Examiner(baseline, runner, self.original_errors.note)
        self.oracle = ReplayOracle(
            baseline, runner, self.quiet, session.work, options.goal.timeout, controls, self.examiner
        )
