"""The stage that builds and runs each repro on its own, in a clean environment, as a vendor would."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from clmin.check.il import il_programs
from clmin.compare.witnesses import Witness
from clmin.errors import OutOfTime
from clmin.explain.diagnosis import Diagnosis
from clmin.explain.regression import History, history
from clmin.failure.classify import Observation
from clmin.oclgrind.simulator import simulate
from clmin.pending import Pending
from clmin.pipeline.render import Repros, render
from clmin.render.program import ReproSource
from clmin.render.result import Control, OtherDriver, Runs
from clmin.render.system import System
from clmin.replay.devices import runs_on_cpu
from clmin.replay.job import COMPILER, NO_CACHE, PYTHON, Job
from clmin.replay.outcome import Frame
from clmin.run.budget import Budget
from clmin.run.experiment import Ending, Experiment
from clmin.run.runner import Runner, judged
from clmin.run.series import Series, if_finished
from clmin.run.surroundings import Surroundings, Variables, as_shown, needed_variables
from clmin.run.time_limits import (
    BRIEF_SECONDS,
    PATIENT_SECONDS,
    RETRY_SECONDS,
    SURE_HANG_SECONDS,
    repro_seconds,
)
from clmin.trace.races import has_races

_RUNS, _RUNS_WHEN_FLAKY, _RUNS_WHEN_SLOW = 5, 20, 2
_PYTHON_RACE_ROUNDS = 100_000
_PASSES, _FAILS_ALIKE = "passes", "fails the same way"
_Verdict = tuple[Observation, bool]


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
    endings: Mapping[Witness, Ending] = field(default_factory=dict)  # of repro.c
    ran_out_of_time: bool = False
    series: Series | None = None  # the runs of repro.c
    diagnosis: Diagnosis = field(default_factory=Diagnosis)

    @property
    def decisive(self) -> Runs:
        return self.python if self.c.unbuilt else self.c


class _Verifier:
    def __init__(self, repros: Repros, runner: Runner, surroundings: Surroundings, needed: Variables) -> None:
        self._repros, self._runner = repros, runner
        self._case = case = repros.case
        self._target = case.target
        self._clean: dict[str, str | None] = dict.fromkeys(surroundings.variables)
        self._needed = needed
        self.begun: list[Series] = []
        self.unbuilt: Runs | None = None  # what became of repro.c, if repro.py has taken its place
        self._seconds = repro_seconds(case.failure, case.replay_seconds, case.hang_seconds)
        self.runs = 1 if case.failure.is_pass else _RUNS_WHEN_SLOW if case.is_waited_out else _RUNS
        if case.is_flaky:
            affordable = int(2 * RETRY_SECONDS / max(case.replay_seconds, 0.01))
            self.runs = max(_RUNS, min(_RUNS_WHEN_FLAKY, affordable))

    def _start(self, job: Job, **fields: object) -> Pending[_Verdict]:
        run = self._runner.test_program(job)
        return judged(
            run, lambda seen: self._target.matches(seen.failure), "ran", program=job.command[-1], **fields
        )

    def _begin(
        self, program: ReproSource, name: str, command: tuple[str, ...], setup: tuple[str, ...] = ()
    ) -> Series:
        job = Job(
            command=command,
            files={name: program.text.encode(), **program.data_files, **self._repros.files},
            setup=setup,
            environment={**self._clean, **self._needed},
            cache=f"repro-{os.urandom(8).hex()}",
            spin_seconds=self._case.spin_seconds and max(self._case.spin_seconds, SURE_HANG_SECONDS),
            total_seconds=self._seconds,
        )
        series = Series(program, job, self._start)
        self.begun.append(series)
        return series

    def begin_c(self) -> Series:
        return self._begin(
            self._repros.c, "repro.c", ("./repro",), (COMPILER, *self._case.system.build_arguments)
        )

    def begin_python(self, program: ReproSource) -> Series:
        return self._begin(program, "repro.py", (PYTHON, "repro.py"))

    def needed_variables(self, c: Series, variables: Variables) -> Variables:
        """Returns those without which repro.c does not fail."""

        def start(given: Variables) -> Pending[Ending]:
            job = replace(c.job, environment={**self._clean, **given}, cache=NO_CACHE)
            run = self._start(replace(job, spin_seconds=self._case.spin_seconds), variables=len(given))
            return run.then(lambda verdict: Ending.of(verdict[0], self._target.matches))

        is_silent = not (self._case.failure.is_pass or c.first.trouble or c.failed[0])
        # One that cannot even set itself up will do no better next time.
        cannot_run = is_silent and bool(c.first.problem)
        if not is_silent or (not cannot_run and any(c.complete(self.runs).failed)):
            return {}
        return needed_variables(variables, start, self.runs if self._case.is_flaky else 1, cannot_run)

    def confirm(self, series: Series) -> Series:
        """A cold run and a warm one are enough if both fail, as all of the search's runs did."""
        is_settled = not self._case.is_flaky and all(series.complete(min(_RUNS_WHEN_SLOW, self.runs)).failed)
        return series if is_settled else series.complete(self.runs)

    def needs_cold_cache(self, c: Series) -> bool:
        first, *warm = c.failed
        is_hidden = first and bool(warm) and not any(warm)
        return is_hidden and not self._case.is_flaky and not self._case.trace.setting("cold_cache")

    def best_python(self, first: Series, c: Series) -> Series:
        """Returns the plainest variant that fails the same way; if none does, the plainest of all."""
        if not first.failed[0] and _platforms(first) != _platforms(c):
            self._repros = render(replace(self._case, loads_driver_first=True))
            retried = self.begin_python(self._repros.python)
            first = retried if _platforms(retried) == _platforms(c) else first
        series: Series | None = first
        while series:
            if self._case.is_flaky:
                self.confirm(series)
            if series.first.trouble or any(series.failed):
                return series
            program = next(self._repros.barer_python, None)
            series = self.begin_python(program) if program else None
        return first

    def in_place_of(self, c: Series, python: Series) -> Series:
        """Returns the runs of repro.py that do the work of repro.c, which could not be built."""
        self.unbuilt, best = c.summary(), self.best_python(python, python)
        if best.failed[0] and best.first.fault:
            best.runs[0] = self._start(replace(best.job, backtrace=True, cache=NO_CACHE))
        return best

    def patient_python(self, python: Series) -> Series:
        """Gives a race far more rounds: Python's threads take turns, so their calls seldom collide."""
        case = self._repros.case
        is_looped_race = any(call.loop for call in case.trace.calls) and has_races(case.trace)
        if not is_looped_race or python.first.trouble or sum(python.failed) * 4 >= len(python.runs):
            return python
        longer = render(
            replace(case, trace=case.trace.with_loop_times(lambda times: max(times, _PYTHON_RACE_ROUNDS)))
        )
        retried = self.begin_python([longer.python, *longer.barer_python][-1]).complete(_RUNS)
        return retried if any(retried.failed) else python

    def on_witness(self, c: Series, witness: Witness) -> Pending[str]:
        """Starts repro.c there, and says how it ends."""
        case, job = self._case, c.job
        # The witnesses of a Windows target are this machine's.
        is_moved = case.system is System.WINDOWS and not witness.how.build_option
        system = System.described_by({}) if is_moved else case.system
        is_refitted = witness.how.build_option or (witness.is_simulator and any(il_programs(case.trace)))
        if is_refitted or system is not case.system:
            again = render(
                replace(case, system=system, trace=witness.fitted(case.trace) if is_refitted else case.trace)
            )
            name, program = ("repro.c", again.c) if job.setup else ("repro.py", again.python)
            files = {**job.files, **program.data_files, name: program.text.encode()}
            job = replace(job, files=files, setup=job.setup and (COMPILER, *system.build_arguments))
        # Whatever the repro compares must not depend on what memory held before.
        perturbed = {"MALLOC_PERTURB_": "165"} if case.mismatch else {}
        environment = {**job.environment, **perturbed, **witness.how.environment}
        job = replace(job, environment=environment, cache=NO_CACHE, total_seconds=PATIENT_SECONDS)

        def start(wrapper: tuple[str, ...]) -> Pending[Observation]:
            run = self._start(replace(job, command=(*wrapper, *job.command)), driver=witness.name)
            return run.then(lambda verdict: verdict[0])

        def in_words(seen: Observation) -> str:
            if seen.problem:
                return f"did not run: {seen.problem}"
            is_same = seen.failed and self._target.matches(seen.failure)
            if (
                is_same
                and case.mismatch
                and not self._case.is_flaky
                and seen.wrong_result != c.first.wrong_result
            ):
                return f"fails otherwise: {seen.wrong_result}"
            return _FAILS_ALIKE if is_same else f"fails otherwise: {seen}" if seen.failed else _PASSES

        run = simulate(case.trace, witness.how.wrapper, start) if witness.is_simulator else start(())
        return run.then(in_words)

    def on_witnesses(self, c: Series, others: Sequence[Witness]) -> dict[Witness, Pending[str]]:
        case = self._case
        if case.failure.is_pass or not self._runner.goal.runs_elsewhere:
            return {}
        return {witness: self.on_witness(c, witness) for witness in others}

    def across_versions(self, c: Series, elsewhere: Mapping[Witness, Pending[str]]) -> History:
        """A flaky program may pass now and then, so it gets more runs."""
        case, tally = self._case, c.tally
        if not tally.failures:
            return History()
        rate = tally.lower_bound if case.is_flaky or tally.rate < 1 else 1
        experiment, passes = Experiment(rate, most_runs=_RUNS_WHEN_FLAKY), {}

        def again(witness: Witness) -> Pending[Ending]:
            return self.on_witness(c, witness).then(_ending)

        for witness, first in elsewhere.items():
            device = witness.platform.devices[0]
            is_other_version = witness.has_same_code_base and not witness.is_stand_in
            if is_other_version and device.is_cpu == runs_on_cpu(case.trace):
                ending = experiment.ending(partial(again, witness), _ending(first.result()))
                if ending is not Ending.OTHER:
                    passes[device.driver_version] = ending is Ending.PASSES
        return history(case.driver[1].driver_version or "", passes)


def _platforms(series: Series) -> list[str]:
    """Returns the lines in which its first run says which it has found."""
    return [line for line in series.first.outcome.output.splitlines() if line.startswith("platform: ")]


def _ending(words: str) -> Ending:
    return {_PASSES: Ending.PASSES, _FAILS_ALIKE: Ending.FAILS}.get(words, Ending.OTHER)


def _row(witness: Witness, outcome: str) -> OtherDriver:
    device = witness.platform.devices[0]
    return OtherDriver(witness.platform.name, device.name, device.driver_version, outcome)


def verify(
    repros: Repros,
    runner: Runner,
    surroundings: Surroundings,
    others: Sequence[Witness] = (),
    budget: Budget | None = None,
    needed: Variables | None = None,
    on_verified: Callable[[Verification], None] = lambda verified: None,
) -> Verification:
    """Renders them again where a run shows that they need a variable or a cold cache.

    Whatever the budget, repro.c runs on the control, and here until it fails or has had all its tries.
    Of the other runs, those that end in time are reported. `on_verified` need not wait for the `others`.
    """
    case, budget = repros.case, budget or Budget()
    if case.system is not (system := System.described_by(surroundings.system)):
        repros = render(case := replace(case, system=system))
    verifier = _Verifier(repros, runner, surroundings, needed or {})
    c = verifier.begin_c()
    python = verifier.begin_python(repros.python)
    elsewhere = verifier.on_witnesses(c, [case.control] if case.control else [])
    was_interrupted, ran_out_of_time, versions = False, False, History()

    def gathered(outcomes: Mapping[Witness, str]) -> Verification:
        outcomes = outcomes if c.runs and not c.first.trouble else {}
        ran = [each for each in outcomes if each is case.control]
        control = next((Control(each.name, outcomes[each] == _PASSES) for each in ran), None)
        return Verification(
            replace(repros, python=python.program),
            verifier.unbuilt or c.summary(),
            python.summary(),
            surroundings.system,
            tuple(c.backtrace()),
            tuple(_row(witness, outcomes[witness]) for witness in others if witness in outcomes),
            not c.runs or bool(c.first.trouble) or c.first.outcome.traced,
            control,
            was_interrupted,
            versions,
            {witness: _ending(outcome) for witness, outcome in outcomes.items()},
            ran_out_of_time,
            c,
        )

    try:
        if needed is None:
            # The other runs could not set themselves up either, and would be in the way.
            is_stuck = bool(c.first.problem and not c.first.trouble and surroundings.variables)
            for run in (*elsewhere.values(), *python.runs) if is_stuck else ():
                run.cancel()
            if (needed := verifier.needed_variables(c, surroundings.variables)) or is_stuck:
                with_variables = render(replace(case, environment=as_shown(needed)))
                return verify(with_variables, runner, surroundings, others, budget, needed, on_verified)
        # Only a wrong answer needs the control in order to be seen as wrong.
        is_announced = False
        if c.failed[0] and not (case.mismatch or case.watched_error):
            with suppress(OutOfTime), budget.enforced():
                python.runs[0].result()
                on_verified(gathered({}))
                is_announced = True
        for run_there in elsewhere.values():
            run_there.result()
        if c.lacks_tools:
            c = python = verifier.in_place_of(c, python)
            elsewhere = verifier.on_witnesses(c, list(elsewhere))
            for due in (c.runs[0], *elsewhere.values()):
                due.result()
        budget.allow(BRIEF_SECONDS)  # for the runs that take next to no time
        with budget.enforced():
            verifier.confirm(c)
            python = verifier.patient_python(verifier.best_python(python, c))
            if verifier.needs_cold_cache(c):
                cold = render(replace(case, trace=case.trace.with_switch("cold_cache")))
                return verify(cold, runner, surroundings, others, budget, needed, on_verified)
            for each in python.runs:
                each.result()
            if not is_announced:
                on_verified(gathered({witness: run.result() for witness, run in elsewhere.items()}))
            elsewhere |= verifier.on_witnesses(c, [witness for witness in others if witness not in elsewhere])
            # On a GPU they go one at a time, and each must make a context.
            are_cheap = runs_on_cpu(case.trace) or _RUNS * case.replay_seconds < BRIEF_SECONDS
            for series in (each for each in (c, python) if any(each.failed)):
                if are_cheap:
                    series.complete(verifier.runs)
                else:
                    verifier.confirm(series)
            versions = verifier.across_versions(c, elsewhere)
            for run in (*c.runs, *python.runs, *elsewhere.values()):
                run.result()
    except OutOfTime:
        ran_out_of_time = True
    except KeyboardInterrupt:
        was_interrupted = True
    budget.cut_to(0)
    with budget.enforced():
        for series in verifier.begun:
            series.drop_unfinished()
        outcomes = {witness: outcome for witness, run in elsewhere.items() if (outcome := if_finished(run))}
    return gathered(outcomes)
