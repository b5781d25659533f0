"""Steps in their own processes, and how they share the machine."""

import os
import signal
import sys

import pytest

from clmin.commands.triage.cases import Overview
from clmin.commands.triage.processes import Step, wait_for_news
from clmin.commands.triage.sharing import Sharing
from clmin.errors import BadInput, DidNotFail, MachineLacks
from clmin.hosts.options import MachineOptions, SiteOptions


def finished(step):
    while not step.has_ended:
        wait_for_news([step], 1)
    return step.value


def raising(error):
    def work(watch):
        raise error

    return work


def test_a_step_returns_its_value_and_its_lines_from_another_process():
    lines = []
    step = Step(lambda watch: print("one\ntwo", file=sys.stderr) or os.getpid(), lines.append)
    assert finished(step) not in (None, os.getpid())
    assert lines == ["one", "two"]


@pytest.mark.parametrize(
    ("work", "kind", "words"),
    [
        (raising(BadInput("line 3")), "bad", "line 3"),
        (raising(DidNotFail("it passes")), "not_reproduced", "it passes"),
        (raising(MachineLacks("no driver")), "not_run", "no driver"),
        (raising(KeyError("x")), "died", "KeyError at test_processes.py"),
        (lambda watch: os.kill(os.getpid(), signal.SIGKILL), "died", "SIGKILL"),
        (lambda watch: os._exit(7), "died", "status 7"),
    ],
)
def test_whatever_ends_a_step_becomes_a_reason(work, kind, words):
    setback = finished(Step(work, print))
    assert setback.kind == kind
    assert words in setback.reason


def test_a_step_that_is_interrupted_at_once_has_no_value():
    step = Step(lambda watch: wait_for_news([], 600), print)
    step.interrupt()
    assert finished(step) is None


@pytest.mark.parametrize(
    ("options", "trace", "alone"),
    [
        (MachineOptions(), {}, False),
        (MachineOptions(), {"runs_on_cpu": False}, True),
        (MachineOptions(jobs=4), {"runs_on_cpu": False}, True),
        (MachineOptions(), {"has_races": True}, True),
        (MachineOptions(jobs=4), {"has_races": True}, False),
        (MachineOptions(SiteOptions(targets=("adb://phone",))), {}, True),
    ],
)
def test_which_steps_run_alone(options, trace, alone):
    assert Sharing(options).must_run_alone(Overview("", 1, **trace)) == alone


@pytest.mark.parametrize(("steps", "shares"), [(1, [8]), (3, [2, 3, 3]), (9, [1] * 8 + [0])])
def test_the_slots_are_divided_and_never_exceeded(steps, shares):
    sharing, given = Sharing(MachineOptions(jobs=8)), []
    for waiting in range(steps, 0, -1):
        given.append(sharing.share(False, sum(given), waiting))
    assert given == shares


def test_a_step_that_runs_alone_waits_for_the_rest_and_keeps_the_users_options():
    sharing = Sharing(MachineOptions())
    assert sharing.share(True, 1, 1) == 0
    assert sharing.options_for(sharing.share(True, 0, 5)) == MachineOptions()
