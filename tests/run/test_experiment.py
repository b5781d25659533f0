"""The one test of whether a failure has stayed, on scripted runs."""

import random
from itertools import cycle

import pytest

from clmin.pending import Pending
from clmin.run import experiment
from clmin.run.experiment import MOST_TRIES, Ending, Experiment, again_and_again, always_fails

ENDINGS = {"p": Ending.PASSES, "f": Ending.FAILS, "o": Ending.OTHER}


class Scripted:
    def __init__(self, script: str) -> None:
        self._script, self.runs = cycle(script), 0

    def __call__(self) -> Pending[Ending]:
        self.runs += 1
        ending = ENDINGS[next(self._script)]
        return Pending(lambda: ending)


@pytest.mark.parametrize(
    ("test", "script", "ending", "runs"),
    [
        (Experiment(), "pf", "p", 1),
        (Experiment(least_runs=2), "pf", "f", 2),
        (Experiment(0.5), "p", "p", 10),
        (Experiment(0.5, luck=0.01), "p", "p", 7),
        (Experiment(0.5), "ppof", "o", 3),
        (Experiment(0.5, most_runs=10), "p", "p", 10),
        (Experiment(0.5, most_runs=9), "p", "o", 9),
        (Experiment(0.5, most_runs=9), "pf", "f", 2),
    ],
)
def test_runs_go_on_until_they_decide(test: Experiment, script: str, ending: str, runs: int) -> None:
    trial = Scripted(script)
    assert (test.ending(trial), trial.runs) == (ENDINGS[ending], runs)
    assert test.passes(Scripted(script)) == (ending == "p")


def test_a_failure_that_stays_is_taken_for_gone_no_more_often_than_stated() -> None:
    chance, test = random.Random(1), Experiment(0.3, luck=0.05)
    answers = [test.passes(lambda: Scripted("f" if chance.random() < 0.3 else "p")()) for _ in range(4000)]
    assert 0.02 < sum(answers) / len(answers) < 0.05


def test_another_failure_does_not_hide_the_one_in_question() -> None:
    assert Experiment(0.5).still_fails(Scripted("opf"))
    assert not Experiment(0.5).still_fails(Scripted("op"))


def test_the_rate_is_measured_without_the_change() -> None:
    assert Experiment.beside(Scripted("f"), is_flaky=False) == Experiment()
    assert Experiment.beside(Scripted("pf"), is_flaky=False) is None
    assert Experiment.beside(Scripted("op"), is_flaky=True) is None
    measured = Experiment.beside(Scripted("pppf"), is_flaky=True)
    assert measured and 0.1 < measured.rate < 0.25


def test_always_means_every_run() -> None:
    assert always_fails(Scripted("f"))
    assert not always_fails(Scripted("fffo"))


def test_slow_tries_are_cut_short(monkeypatch: pytest.MonkeyPatch) -> None:
    assert len(list(again_and_again(None))) == MOST_TRIES
    monkeypatch.setattr(experiment, "RETRY_SECONDS", -1)
    assert len(list(again_and_again(None, least=3))) == 3
