"""The fourth stage: builds and runs each repro on its own, in a clean environment, as a vendor would."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import TypeVar

from clmin.check.il import il_programs
from clmin.check.verdict import Verdict
from clmin.compare.witnesses import Witness
from clmin.errors import OutOfTime
from clmin.explain.regression import History, history
from clmin.failure.classify import Observation
from clmin.failure.faults import module_name
from clmin.failure.messages import neutral
from clmin.failure.rate import Tally, passes_to_be_sure
from clmin.failure.target import Target
from clmin.oclgrind.simulator import simulate
from clmin.pending import Pending
from clmin.pipeline.render import Repros, render
from clmin.render.program import BUILD, ReproSource
from clmin.render.result import Control, OtherDriver, Runs
from clmin.replay.devices import runs_on_cpu
from clmin.replay.job import COMPILER, NO_CACHE, PYTHON, Job
from clmin.replay.outcome import EXECUTOR_GAVE_UP, Frame, Stop
from clmin.run.budget import Budget
from clmin.run.runner import Runner, judged
from clmin.run.surroundings import Surroundings, Variables, as_shown, needed_variables
from clmin.run.time_limits import SURE_HANG_SECONDS
from clmin.trace.failure import KERNEL_CODE, FailureKind
from clmin.trace.races import has_races

_RUNS, _RUNS_WHEN_FLAKY, _RUNS_WHEN_SLOW = 5, 20, 2
_GRACE_SECONDS = 1.0  # past the budget, for the runs that take next to no time
_PYTHON_RACE_ROUNDS = 100_000
_LEAST_SECONDS, _SECONDS_FOR_MORE_RUNS, _OTHER_DRIVER_SECONDS = 60.0, 20.0, 30.0
_NO_COMPILER = (
    "there is no C compiler; on Debian or Ubuntu: apt-get install build-essential ocl-icd-opencl-dev"
)
_PASSES, _FAILS_ALIKE = "passes", "fails the same way"
_Verdict = tuple[Observation, bool]
T = TypeVar("T")


@dataclass(frozen=True)
class Verification:
    repros: Repros
    c: Runs = field(default_factory=lambda: Runs(note="not run"))
    python: Runs = field(default_factory=lambda: Runs(note="not run"))
    system: dict[str, str] = field(default_factory=dict)
    backtrace: tuple[Frame, ...] = ()
    other_drivers: tuple[OtherDriver, ...] = ()
    traced: bool = True
    control: Control | None = None
    was_interrupted: bool = False
    history: History = field(default_factory=History)


def _if_finished(run: Pending[T]) -> T | None:
    """For when no wait may take any time."""
    try:
        return run.result()
    except OutOfTime:
        run.cancel()
        return None


@dataclass
class _Series:
    """One program, and its runs so far. The first has a cold kernel cache and the rest a warm one."""

    program: ReproSource
    job: Job
    runs: list[Pending[_Verdict]]

    @property
    def first(self) -> Observation:
        return self.runs[0].result()[0]

    @property
    def failed(self) -> list[bool]:
        return [run.result()[1] for run in self.runs]

    def drop_unfinished(self) -> None:
        self.runs = [run for run in self.runs if _if_finished(run)]

    def summary(self) -> Runs:
        if not self.runs:
            return Runs(note="not run: there was no time left")
        first, tally = self.first, Tally(len(self.runs), sum(self.failed))
        if first.outcome.stopped is Stop.SETUP:
            is_missing = first.outcome.end.exit_status == EXECUTOR_GAVE_UP
            cause = _NO_COMPILER if is_missing else f"it did not build: {neutral(first.outcome.output[:600])}"
            return Runs(note=f"not run: {cause}")
        if first.trouble:
            return Runs(note=f"not run: {neutral(first.problem)}")
        low, high = tally.interval()
        note = "" if tally.failures else f"it ended with: {first}"
        return Runs(tally.runs, tally.failures, (round(low, 3), round(high, 3)), note)

    def backtrace(self) -> Iterator[Frame]:
        for frame in self.first.fault.frames if self.failed[:1] == [True] and self.first.fault else ():
            # A compiled kernel's symbols are the user's names.
            is_private = (module := module_name(frame.module)) == KERNEL_CODE
            yield Frame(module, frame.offset, *(("", "") if is_private else (frame.build_id, frame.symbol)))


class _Verifier:
    def __init__(self, repros: Repros, runner: Runner, surroundings: Surroundings, needed: Variables) -> None:
        self._repros, self._runner, case = repros, runner, repros.case
        self._target = Target(case.failure).in_another_program()
        if case.failure.kind in (FailureKind.MISMATCH, FailureKind.CUSTOM, FailureKind.LEAK):
            self._target = Target(case.failure.forgetting("message"))
        self._clean: dict[str, str | None] = dict.fromkeys(surroundings.variables)
        self._needed = needed
        self.begun: list[_Series] = []
        self.is_flaky = case.rate.is_flaky or bool(case.failure.heap_corruption)
        ample = max(_LEAST_SECONDS, 20 * case.replay_seconds)
        self._seconds = case.hang_seconds if case.failure.kind is FailureKind.HANG else ample
        self.runs = (
            1 if case.failure.kind is FailureKind.PASS else _RUNS_WHEN_SLOW if case.is_waited_out else _RUNS
        )
        if self.is_flaky:
            self.runs = max(
                _RUNS, min(_RUNS_WHEN_FLAKY, int(_SECONDS_FOR_MORE_RUNS / max(case.replay_seconds, 0.01)))
            )

    def _start(self, job: Job, **fields: object) -> Pending[_Verdict]:
        run = self._runner.test_program(job)
        return judged(
            run, lambda seen: self._target.matches(seen.failure), "ran", program=job.command[-1], **fields
        )

    def _begin(
        self, program: ReproSource, name: str, command: tuple[str, ...], setup: tuple[str, ...] = ()
    ) -> _Series:
        job = Job(
            command=command,
            files={name: program.text.encode(), **program.data_files, **self._repros.files},
            setup=setup,
            environment={**self._clean, **self._needed},
            cache=f"repro-{os.urandom(8).hex()}",
            spin_seconds=self._repros.case.spin_seconds
            and max(self._repros.case.spin_seconds, SURE_HANG_SECONDS),
            total_seconds=self._seconds,
        )
        series = _Series(program, job, [self._start(replace(job, backtrace=bool(setup)))])
        self.begun.append(series)
        return series

    def begin_c(self) -> _Series:
        return self._begin(self._repros.c, "repro.c", ("./repro",), (COMPILER, *BUILD))

    def begin_python(self, program: ReproSource) -> _Series:
        return self._begin(program, "repro.py", (PYTHON, "repro.py"))

    def complete(self, series: _Series, runs: int = 0) -> _Series:
        """Starts the remaining runs, once the first has filled the cache."""
        if not series.first.trouble:
            # numpy would start a thread for each processor, and they spin while other runs wait.
            job = replace(series.job, environment={**series.job.environment, "OPENBLAS_NUM_THREADS": "1"})
            series.runs += [self._start(job) for _ in range(len(series.runs), runs or self.runs)]
        return series

    def fails_with(self, c: _Series, variables: Variables) -> bool:
        job = replace(c.job, environment={**self._clean, **variables}, cache=NO_CACHE)
        job = replace(job, spin_seconds=self._repros.case.spin_seconds)
        runs = (self._start(job, variables=len(variables)) for _ in range(self.runs if self.is_flaky else 1))
        return any(run.result()[1] for run in runs)

    def best_python(self, first: _Series) -> _Series:
        """Returns the plainest variant that fails the same way; if none does, the plainest of all."""
        series: _Series | None = first
        while series:
            if self.is_flaky or series.failed[0]:
                self.complete(series)
            if series.first.trouble or any(series.failed):
                return series
            program = next(self._repros.barer_python, None)
            series = self.begin_python(program) if program else None
        return first

    def patient_python(self, python: _Series) -> _Series:
        """Gives a race far more rounds: Python's threads take turns, so their calls seldom collide."""
        case = self._repros.case
        is_looped_race = any(call.loop for call in case.trace.calls) and has_races(case.trace)
        if not is_looped_race or python.first.trouble or sum(python.failed) * 4 >= len(python.runs):
            return python
        longer = render(
            replace(case, trace=case.trace.with_loop_times(lambda times: max(times, _PYTHON_RACE_ROUNDS)))
        )
        retried = self.complete(self.begin_python([longer.python, *longer.barer_python][-1]), _RUNS)
        return retried if any(retried.failed) else python

    def on_peer(self, c: _Series, peer: Witness) -> Pending[str]:
        """Starts repro.c there, and says how it ends."""
        case, job = self._repros.case, c.job
        if peer.how.build_option or (peer.is_simulator and any(il_programs(case.trace))):
            program = render(replace(case, trace=peer.fitted(case.trace))).c
            job = replace(job, files={**job.files, **program.data_files, "repro.c": program.text.encode()})
        # Whatever the repro compares must not depend on what memory held before.
        perturbed = {"MALLOC_PERTURB_": "165"} if case.mismatch else {}
        environment = {**job.environment, **perturbed, **peer.how.environment}
        job = replace(job, environment=environment, cache=NO_CACHE, total_seconds=_OTHER_DRIVER_SECONDS)

        def start(wrapper: tuple[str, ...]) -> Pending[Observation]:
            run = self._start(replace(job, command=(*wrapper, *job.command)), driver=peer.name)
            return run.then(lambda verdict: verdict[0])

        def in_words(seen: Observation) -> str:
            if seen.problem:
                return f"did not run: {seen.problem}"
            is_same = seen.failed and self._target.matches(seen.failure)
            if is_same and case.mismatch and not self.is_flaky and seen.wrong_result != c.first.wrong_result:
                return f"fails otherwise: {seen.wrong_result}"
            return _FAILS_ALIKE if is_same else f"fails otherwise: {seen}" if seen.failed else _PASSES

        return (simulate(case.trace, peer.how.wrapper, start) if peer.is_simulator else start(())).then(
            in_words
        )

    def on_peers(self, c: _Series, others: Sequence[Witness]) -> dict[Witness, Pending[str]]:
        case = self._repros.case
        if case.failure.kind is FailureKind.PASS or not self._runner.goal.runs_elsewhere:
            return {}
        return {peer: self.on_peer(c, peer) for peer in others}

    def across_versions(self, c: _Series, elsewhere: Mapping[Witness, Pending[str]]) -> History:
        """An invalid program may pass anywhere, and a flaky one now and then."""
        case, tally = self._repros.case, Tally(len(c.runs), sum(c.failed))
        if not tally.failures or self._repros.verdict.fault == "application":
            return History()
        more = passes_to_be_sure(tally.lower_bound) if self.is_flaky or tally.rate < 1 else 0
        passes = {}
        for peer, first in elsewhere.items():
            device = peer.platform.devices[0]
            if peer.has_same_code_base and not peer.is_stand_in and device.is_cpu == runs_on_cpu(case.trace):
                runs = chain([first], (self.on_peer(c, peer) for _ in range(min(more, _RUNS_WHEN_FLAKY))))
                outcome = next((run.result() for run in runs if run.result() != _PASSES), _PASSES)
                if outcome == _FAILS_ALIKE or (outcome == _PASSES and more <= _RUNS_WHEN_FLAKY):
                    passes[device.driver_version] = outcome == _PASSES
        return history(case.driver[1].driver_version or "", passes)


def _row(peer: Witness, outcome: str) -> OtherDriver:
    device = peer.platform.devices[0]
    return OtherDriver(peer.platform.name, device.name, device.driver_version, outcome)


def _confirmed(
    verdict: Verdict, c: Runs, control: Control | None, elsewhere: Mapping[Witness, str]
) -> Verdict:
    """Adds what the runs of repro.c itself say about blaming the driver."""
    if verdict.fault != "driver":
        return verdict
    failing = [
        peer.name
        for peer, outcome in elsewhere.items()
        if outcome == _FAILS_ALIKE and not peer.has_same_code_base
    ]
    if c.runs and not c.failures:
        doubt = "repro.c did not fail in this way when it was run."
    elif control and not control.passes:
        doubt = f"repro.c does not pass on {control.driver}, though the original does."
    elif failing and _PASSES not in elsewhere.values():
        doubt = f"repro.c passes on no driver, and fails the same way on {', '.join(failing)}."
    else:
        passes = [f"repro.c passes on {control.driver}."] if control else []
        return replace(verdict, reasons=(*verdict.reasons, *passes))
    return Verdict("unknown", (doubt,))


def verify(
    repros: Repros,
    runner: Runner,
    surroundings: Surroundings,
    others: Sequence[Witness] = (),
    budget: Budget | None = None,
    needed: Variables | None = None,
) -> Verification:
    """Renders them again where a run shows that they need a variable or a cold cache.

    Whatever the budget, repro.c runs on the control, and here until it fails or has had all its tries.
    Of the other runs, those that end in time are reported.
    """
    verifier, case, budget = (
        _Verifier(repros, runner, surroundings, needed or {}),
        repros.case,
        budget or Budget(),
    )
    c = verifier.begin_c()
    elsewhere = verifier.on_peers(c, [case.control] if case.control else [])
    python = verifier.begin_python(repros.python)
    was_interrupted, versions = False, History()
    try:
        is_silent = case.failure.kind is not FailureKind.PASS and not c.first.trouble and not c.failed[0]
        if needed is None and is_silent and not any(verifier.complete(c).failed):
            fails_with = partial(verifier.fails_with, c)
            if needed := needed_variables(surroundings.variables, fails_with, verifier.is_flaky):
                with_variables = render(replace(case, environment=as_shown(needed)))
                return verify(with_variables, runner, surroundings, others, budget, needed)
        for on_control in elsewhere.values():
            on_control.result()
        budget.allow(_GRACE_SECONDS)
        with budget.enforced():
            elsewhere |= verifier.on_peers(verifier.complete(c), [p for p in others if p not in elsewhere])
            python = verifier.patient_python(verifier.best_python(python))
            first, *warm = c.failed
            if (
                first
                and warm
                and not any(warm)
                and not verifier.is_flaky
                and not case.trace.setting("cold_cache")
            ):
                cold = render(replace(case, trace=case.trace.with_switch("cold_cache")))
                return verify(cold, runner, surroundings, others, budget, needed)
            versions = verifier.across_versions(c, elsewhere)
            for run in (*python.runs, *elsewhere.values()):
                run.result()
    except OutOfTime:
        pass
    except KeyboardInterrupt:
        was_interrupted = True
    budget.cut_to(0)
    with budget.enforced():
        for series in verifier.begun:
            series.drop_unfinished()
        outcomes = {peer: outcome for peer, run in elsewhere.items() if (outcome := _if_finished(run))}
        outcomes = outcomes if c.runs and not c.first.trouble else {}
    control = (
        Control(case.control.name, outcomes[case.control] == _PASSES) if case.control in outcomes else None
    )
    return Verification(
        replace(
            repros, python=python.program, verdict=_confirmed(repros.verdict, c.summary(), control, outcomes)
        ),
        c.summary(),
        python.summary(),
        surroundings.system,
        tuple(c.backtrace()),
        tuple(_row(peer, outcomes[peer]) for peer in others if peer in outcomes),
        not c.runs or bool(c.first.trouble) or c.first.outcome.traced,
        control,
        was_interrupted,
        versions,
    )
