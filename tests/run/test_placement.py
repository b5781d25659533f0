"""Which slot of a host gets a job."""

from dataclasses import replace
from threading import Event
from types import SimpleNamespace

import pytest

from clmin.replay.job import Job
from clmin.replay.outcome import Outcome
from clmin.replay.placement import Placement
from clmin.replay.pool import Pool

OURS, THEIRS = Job(b"plan", primer=b"primer"), Job(b"plan", primer=b"primer", environment={"DRIVER": "other"})


def test_each_driver_is_primed_on_a_slot_of_its_own_and_its_jobs_go_there():
    placement = Placement()
    for job, slot in ((OURS, 0), (THEIRS, 1)):
        assert placement.slot_for(job, {0, 1}) == slot
        placement.note_start(job, slot)
    assert [placement.slot_for(job, {0, 1, 2}) for job in (THEIRS, OURS, Job(b"plan"))] == [1, 0, 0]
    assert placement.slot_for(THEIRS, {0, 2}) is None


@pytest.mark.parametrize(("idle", "waits"), [(1, 4), (2, 2), (15, 1)])
def test_the_more_slots_are_idle_the_sooner_another_is_primed(idle, waits):
    placement = Placement()
    assert not placement.note_wait(OURS, range(idle))
    placement.note_end(OURS, slot_seconds=0.9, run_seconds=0.2)
    assert [placement.note_wait(OURS, range(idle)) for _ in range(waits)] == [False] * (waits - 1) + [True]


def test_a_job_that_waits_for_a_busy_slot_gets_another_primed(request):
    seen, may_end = [], Event()

    def slot(number):
        def run(job, cancelled):
            seen.append((number, job.plan))
            return (job.plan != b"slow" or may_end.wait()) and Outcome(seconds=100)

        return SimpleNamespace(run=run, cancel=may_end.set, close=may_end.set)

    pool = Pool([SimpleNamespace(name="here", slots=[slot(0), slot(1)], stop_waiting=bool)])
    request.addfinalizer(pool.close)
    pool.workers.submit(OURS).result()
    [(first, _)] = seen
    while len(pool._idle["here"]) < 2:
        may_end.wait(0.01)
    pool.workers.submit(replace(OURS, plan=b"slow"))
    pool.workers.submit(OURS).result()
    assert [plan for number, plan in seen if number != first] == [b"", b"plan"]
