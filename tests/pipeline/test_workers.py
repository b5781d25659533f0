"""Primed processes and the limits of a run, on PoCL."""

import os
import time
from dataclasses import replace

import pytest

from clmin.api.constants import CL
from clmin.api.model import Effect
from clmin.errors import OutOfTime
from clmin.hosts.machine import open_machine
from clmin.hosts.options import MachineOptions
from clmin.replay.encoding import Mode
from clmin.replay.job import Job
from clmin.replay.outcome import Stop
from clmin.run.budget import Budget
from clmin.run.progress import Gains
from clmin.run.runner import Conditions, Goal, Runner
from clmin.trace.model import Description
from tests.check import traces as t
from tests.oclgrind.kernels import running

can_prime = pytest.mark.skipif(
    os.uname().machine not in ("x86_64", "aarch64"), reason="threads cannot be copied"
)
PRIMED = Conditions(primed=True, mode=Mode.REPORT_DATA)


@pytest.fixture(scope="module")
def runner():
    on_cpu = replace(running(""), descriptions={"device": Description(type=CL.DEVICE_TYPE_CPU)})
    with open_machine(MachineOptions(jobs=1), on_cpu) as machine:
        yield Runner(machine.workers, Goal())


@can_prime
def test_copies_of_a_primed_process_run_kernels_and_survive_one_anothers_crashes(runner):
    def run(body):
        return runner.replay(running(body, t.read(size=8)), PRIMED).result()

    assert [data for _, data in run("p[i] = i + 7;").outcome.reported("D")] == [
        bytes([7, 0, 0, 0, 8, 0, 0, 0])
    ]
    crash = run("p[i + (1L << 40)] = 1;").failure
    assert (crash.signal, crash.thread, crash.module) == ("SIGSEGV", "driver", "compiled kernel")
    assert run("p[i] = 1;").passed
    (slot,) = runner.workers.pool.hosts["this machine"].slots
    assert all(slot._primed.values()) and len(slot._primed) == 1


def test_a_kernel_that_spins_is_stopped_and_a_build_is_not(runner):
    trace = running("while (!((volatile global int *)p)[0]);", t.finish())
    limits = Conditions(cold=True, stall_seconds=300, spin_seconds=0.1)
    seen = runner.replay(trace, limits).result()
    assert (seen.outcome.stopped, seen.failure.call) == (Stop.STALL, "clFinish")
    assert seen.outcome.stalled_seconds < limits.stall_seconds


def test_a_build_has_a_limit_of_its_own(runner):
    trace = running("p[i] = 1;")
    built = trace.with_calls(
        call for call in trace.calls if call.id <= trace.calls_that(Effect.COMPILES)[0].id
    )
    assert runner.replay(built, Conditions(cold=True, stall_seconds=0.05)).result().failure.kind == "hang"
    seen = runner.replay(built, Conditions(cold=True, stall_seconds=0.05, build_seconds=300)).result()
    assert seen.failure.call != "clBuildProgram"


def test_a_wait_ends_with_the_budget(runner):
    endless = runner.run(Job(command=("sleep", "3600")))
    with Budget(runner.workers.pool, time.monotonic() + 100).enforced(lambda: 100), pytest.raises(OutOfTime):
        endless.result()
    endless.cancel()
    assert endless.result().outcome.stopped is Stop.CANCELLED


def test_gains_are_small_once_the_size_has_stood_still_for_a_third_of_the_time():
    gains = Gains()
    history = [(900, 9000, 1), (20, 9000, 30), (20, 8000, 44), (19, 7900, 46), (19, 3000, 50)]
    assert [gains.are_small(*point) for point in history] == [False, False, False, True, False]


def test_a_run_has_been_tidied_away_when_its_outcome_arrives(runner):
    """The next may start at once, in the same directory, on another of the slot's workers."""
    job = Job(command=("sh", "-c", "seq 5000 | xargs touch; pwd"))
    assert not os.listdir(runner.run(job).result().outcome.output.strip())
