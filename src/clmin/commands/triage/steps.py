"""What is done with one trace. Each function is the whole work of one process."""

import hashlib
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from clmin.commands.shrink import shrink
from clmin.commands.triage.cases import Case, Finding, Needs, Overview, Repro, Suspicion
from clmin.commands.triage.contents import computation_digest, ingredients_of, outline_digest, program_digest
from clmin.commands.triage.signature import driver_of, signature_of
from clmin.commands.triage.suspicions import suspicions
from clmin.errors import BadInput, DidNotFail, OutOfTime
from clmin.goals.choice import choose_goal
from clmin.output.directory import WHOLE
from clmin.output.work_directory import work_path
from clmin.pending import Pending
from clmin.pipeline.reduce import needed_calls
from clmin.pipeline.reproduce import reproduce
from clmin.replay.devices import runs_on_cpu
from clmin.run.experiment import Ending, Experiment
from clmin.run.options import ShrinkOptions
from clmin.run.progress import Progress
from clmin.search.bench import Bench
from clmin.search.tracker import Tracker
from clmin.session import Session, open_session
from clmin.trace.failure import FailureKind
from clmin.trace.model import Trace
from clmin.trace.races import has_races
from clmin.trace.reader import read_trace
from clmin.trace.source import TraceSource
from clmin.trace.values import as_text


def check_options(options: ShrinkOptions) -> None:
    """Raises what every shrink would, whatever its trace."""
    options = replace(options, machine=replace(options.machine, jobs=1))
    with open_session(Trace(()), options) as session:
        choose_goal(session.trace, session.machine, options.goal)


def read(path: Path) -> Overview:
    if path.exists() and not path.is_file():
        raise BadInput(f"{path} is not a regular file")
    trace = TraceSource(path).excerpt()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    calls = trace.call_count + trace.unread
    return Overview(digest, calls, trace.command, trace.ending, runs_on_cpu(trace), has_races(trace))


def examine(path: Path, options: ShrinkOptions) -> Finding:
    """Finds the failure as a shrink begins by doing. Raises DidNotFail about the likeliest suspicion."""
    file, complaints = TraceSource(path), list[str]()
    for suspicion in suspicions(file.excerpt(), lambda: file.whole, options.goal):
        try:
            with _session(path, suspicion, options) as session:
                return _find(session, suspicion)
        except DidNotFail as complaint:
            complaints.append(f"{complaint}\n{suspicion.remark}".strip())
    raise DidNotFail(complaints[0])


def make_repro(
    path: Path, finding: Finding, options: ShrinkOptions, watch: Callable[[Progress], None]
) -> Repro:
    with _session(path, finding.suspicion, options) as session:
        result = shrink(session, watch)
    shrunk = _shrunk_trace(options.output)
    signature = signature_of(shrunk.ending or result.failure, result.mismatch, finding.signature.driver)
    return Repro(result, signature, ingredients_of(shrunk), outline_digest(shrunk), program_digest(shrunk))


def check(case: Case, finding: Finding, options: ShrinkOptions, key: str, workaround: bytes | None) -> Needs:
    """Finds the calls that it needs, and whether it outlasts the workaround of the trace with that key."""
    known = case.needs if isinstance(case.needs, Needs) else Needs(None)
    calls, outlasts = known.calls, False
    with _session(case.path, finding.suspicion, options) as session, suppress(OutOfTime):
        tracker = Tracker(session)
        bench = Bench(tracker, reproduce(session, session.trace, tracker.runner, tracker.budget))
        with tracker.budget.enforced():
            outlasts = workaround is not None and _fails_despite(workaround, bench)
        if calls is None:
            calls = ingredients_of(needed_calls(bench.baseline, bench.oracle, tracker.budget)).calls
    return Needs(calls, known.outlasts | {key: outlasts})


def _fails_despite(workaround: bytes, bench: Bench) -> bool:
    """One for another application's programs cannot be tried."""
    baseline, text = bench.baseline, as_text(workaround)
    trace, rules = baseline.trace, tomllib.loads(text).get("program", ())
    marks = (rule[key] for rule in rules for key in ("containing", "before") if key in rule)
    if not all(any(mark in source for source in trace.sources) for mark in marks):
        return False
    changed = trace.with_workaround(text)
    conditions = replace(baseline.conditions, fresh=True, primed=False)

    def run() -> Pending[Ending]:
        return bench.quiet.test(changed, conditions).then(
            partial(Ending.of, is_target=baseline.target.matches)
        )

    return Experiment(baseline.rate.bound or 1).still_fails(run)


def _shrunk_trace(output: Path) -> Trace:
    """Returns it as it failed, with what DIR may lack."""
    whole = work_path(output) / WHOLE / "trace.jsonl"
    return read_trace(whole if whole.exists() else output / whole.name)


@contextmanager
def _session(path: Path, suspicion: Suspicion, options: ShrinkOptions) -> Iterator[Session]:
    source = replace(read_trace(path), ending=suspicion.ending) if suspicion.ending else path
    goal = replace(options.goal, error=suspicion.error) if suspicion.error else options.goal
    with open_session(source, replace(options, goal=goal)) as session:
        yield session


def _find(session: Session, suspicion: Suspicion) -> Finding:
    tracker, machine, trace = Tracker(session), session.machine, session.trace
    located = reproduce(session, trace, tracker.runner, tracker.budget)
    baseline, runner = located.baseline, located.runner
    failure, mismatch = baseline.target.failure, None
    if failure.kind is FailureKind.MISMATCH:
        concluded = runner.goal.conclude(runner, baseline.trace, baseline.conditions, baseline.guard.new_id())
        mismatch = concluded.mismatch
    signature = signature_of(failure, mismatch, driver_of(machine.fit(trace)))
    return Finding(signature, ingredients_of(baseline.trace), computation_digest(baseline.trace), suspicion)
