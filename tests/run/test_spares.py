"""Processes that are kept ready: the choice among them, and real ones on a driver that cannot be forked."""

from dataclasses import replace
from unittest import mock

import pytest

from clmin.hosts.machine import open_machine
from clmin.hosts.options import MachineOptions, SiteOptions
from clmin.hosts.site import spares_for
from clmin.hosts.spares import Spare, Spares
from clmin.replay.encoding import Mode
from clmin.replay.job import Job
from clmin.replay.outcome import Outcome, ProcessEnd, Stop
from clmin.run.runner import Conditions, Goal, Runner
from clmin.trace.reader import read_trace
from tests.simulated.build import build_client
from tests.support import clmin

PASSED, ERROR, CRASH = (
    Outcome({0: end}) for end in (ProcessEnd(0, 0), ProcessEnd(0, 1), ProcessEnd(0, None, 11))
)
HANG = Outcome(stopped=Stop.STALL)


class Slot:
    """Says where each job ran: in which spare, or anew."""

    def __init__(self, on_cpu=False):
        self.started = 0
        self._spares = Spares([Spare(mock.Mock(), name) for name in "ab"], self._make_ready, on_cpu)

    def _make_ready(self, spare, job):
        self.started += 1

    def run(self, opening=b"usual", outcome=PASSED):
        places, job = [], Job(opening=opening, launches=True)
        self._spares.run(
            job, lambda s: places.append(s.directory) or outcome, lambda: places.append("new") or outcome
        )
        return "+".join(places)


def test_spares_take_turns():
    slot = Slot()
    assert [slot.run() for _ in range(4)] == ["new", "a", "b", "a"]


def test_an_odd_opening_runs_anew_and_wastes_no_process():
    slot = Slot()
    assert [slot.run(opening) for opening in (b"x", b"x", b"y", b"x")] == ["new", "a", "new", "b"]
    assert slot.started == 4


@pytest.mark.parametrize(
    ("before", "then", "on_cpu", "places"),
    [
        (ERROR, ERROR, False, "b+new"),
        (HANG, CRASH, False, "b+new"),
        (ERROR, PASSED, False, "b"),
        (CRASH, ERROR, False, "b"),
        (HANG, ERROR, True, "b"),
    ],
)
def test_a_context_that_may_have_been_reset_cannot_show_a_failure(before, then, on_cpu, places):
    slot = Slot(on_cpu)
    assert [slot.run(), slot.run(outcome=before), slot.run(outcome=then)] == ["new", "a", places]


def test_an_opening_that_fails_ends_the_use_of_spares():
    slot = Slot()
    failed = replace(ERROR, ended_in_opening=True)
    assert [slot.run(), slot.run(outcome=failed), slot.run()] == ["new", "a+new", "new"]


def test_spares_keep_to_the_processors_and_to_the_channels_of_ssh():
    assert spares_for(2, 2) == [2, 1]
    assert spares_for(16, 1) == spares_for(16, 1, 9) == [4]
    assert spares_for(16, 4, 9) == [2, 1, 1, 1]
    assert spares_for(8, 8, 9) == [0] * 8


def test_a_ready_process_gives_what_a_new_one_does(tmp_path, simulated):
    icd = simulated("gpu")["OCL_ICD_VENDORS"]
    clmin("record", "--icd", icd, "--", build_client("clear_and_copy", tmp_path), cwd=tmp_path)
    trace = read_trace(tmp_path / "trace.jsonl")
    shorter = trace.with_calls(trace.calls[: len(trace.calls) // 2])
    asking, taken = Conditions(mode=Mode.REPORT_HASHES), []
    real = Spares._try

    def noted(*arguments):
        taken.append(real(*arguments))
        return taken[-1]

    with (
        open_machine(MachineOptions(SiteOptions(icd)), trace) as machine,
        mock.patch.object(Spares, "_try", noted),
    ):
        runner = Runner(machine.workers, Goal())

        def answers(conditions):
            return [
                runner.replay(each, conditions).result().outcome.results for each in (trace, shorter, trace)
            ]

        ready, new = answers(asking), answers(replace(asking, fresh=True))
    assert ready == new and len(new[0]) > len(new[1]) > 0
    assert [outcome and outcome.end.exit_status for outcome in taken] == [None, 0, 0]
