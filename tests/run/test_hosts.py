"""The pool, a site's slots and the choice among hosts, with workers that start no process."""

from contextlib import nullcontext
from dataclasses import replace
from threading import Event

import pytest

from clmin.errors import MachineLacks, OutOfTime
from clmin.hosts import site as sites
from clmin.hosts.farm import with_same_driver
from clmin.replay.devices import Device, Listing, Platform, fit_to_machine
from clmin.replay.job import Job
from clmin.replay.outcome import Outcome, ProcessEnd, Stop
from clmin.replay.pool import CANCELLED, HostGone, Pool
from clmin.replay.worker import WorkerLost
from clmin.run.budget import Budget
from clmin.trace.model import Description
from tests.oclgrind.kernels import runnable

JOB = Job(command=("./repro",), files={"repro.c": b""}, setup=("cc",))


def exited(status=0, **fields):
    return Outcome({0: ProcessEnd(0, status)}, **fields)


class FakeHost:
    """Its own only slot."""

    def __init__(self, name, run):
        self.name, self.run, self.slots = name, run, [self]

    def cancel(self):
        pass

    close = stop_waiting = cancel


@pytest.fixture
def pool_of(request):
    def make(**runs):
        pool = Pool([FakeHost(name, run) for name, run in runs.items()])
        request.addfinalizer(pool.close)
        return pool

    return make


def test_the_job_of_a_lost_host_goes_to_another(pool_of):
    was_lost = Event()

    def lost(*_):
        was_lost.set()
        raise HostGone("lost it")

    workers = pool_of(lost=lost, sound=lambda *_: was_lost.wait() and exited(7)).workers
    runs = [workers.submit(Job()) for _ in range(2)]
    assert [run.result().end.exit_status for run in runs] == [7, 7] and workers.jobs == 1
    with pytest.raises(HostGone):
        workers.on("lost").submit(Job()).result()


def test_a_wait_ends_when_only_what_is_kept_back_is_left(pool_of):
    pool = pool_of(here=lambda job, cancelled: cancelled.wait() and CANCELLED)
    endless = pool.workers.submit(Job())
    with Budget(pool).another(100).enforced(lambda: 100), pytest.raises(OutOfTime):
        endless.result()
    endless.cancel()
    assert endless.result().stopped is Stop.CANCELLED


@pytest.mark.parametrize(("recorded", "chosen"), [("2", ("new",)), ("3", ("old", "old_too"))])
def test_hosts_have_the_recorded_driver_or_else_the_first_ones(pool_of, recorded, chosen):
    def listing(version):
        return lambda *_: exited(results=f"platform\tp\t1\ndevice\t2\tcpu\t1\t{version}\n".encode())

    about = {"platform": Description("p", "1"), "device": Description("cpu", "1", recorded, "platform", 2)}
    trace = replace(runnable(), descriptions=about)
    workers = pool_of(old=listing(1), new=listing(2), old_too=listing(1), bare=lambda *_: exited()).workers
    assert with_same_driver(workers, trace, lambda found: fit_to_machine(trace, found)).hosts == chosen


@pytest.mark.parametrize(("types", "used"), [((4, 2), "device 1"), ((2, 2), None), ((4,), None)])
def test_a_device_of_another_name_is_used_if_it_is_the_only_one_of_its_type(types, used):
    about = {"platform": Description("p", "1"), "device": Description("gone", "1", "1", "platform", 2)}
    trace = replace(runnable(), descriptions=about)
    listing = Listing(
        [Platform("p", "1", [Device(kind, f"device {i}", "1", "1") for i, kind in enumerate(types)])]
    )
    with nullcontext() if used else pytest.raises(MachineLacks, match="no OpenCL device 'gone'"):
        assert fit_to_machine(trace, listing).descriptions["device"].name == used


class FakeSite(sites.Site):
    """Its own worker. Each run takes the next of `endings`: an exit status, "dies" or "reboots"."""

    is_warm = True

    def __init__(self, monkeypatch, *endings):
        monkeypatch.setattr(sites, "Worker", lambda *_: self)
        super().__init__("there", "/scratch", {}, 1, may_fork=False)
        self.endings, self.commands, self.files, self.is_down = list(endings), [], [], False

    def run(self, job, *_):
        self.commands.append(job.command[0])
        if isinstance(ending := self.endings.pop(0), str):
            self.is_down = ending == "reboots"
            raise WorkerLost("it went silent")
        return exited(ending)

    def put(self, path, *_):
        self.files.append(path.rpartition("/")[2])

    def recover(self):
        self.boots += self.is_down

    def start(self):
        pass

    close = start_worker = wait_until_idle = start

    def outcome(self, job):
        return self.slots[0].run(job, Event())


def test_a_program_is_sent_and_built_once(monkeypatch):
    site = FakeSite(monkeypatch, 0, 3, 4)
    assert [site.outcome(JOB).end.exit_status for _ in range(2)] == [3, 4]
    assert (site.commands, site.files.count("repro.c")) == (["cc", "./repro", "./repro"], 1)


@pytest.mark.parametrize(
    ("endings", "reboot_is_failure", "stopped"),
    [
        ([1], False, Stop.SETUP),
        ([0, "dies", "dies", 0], False, None),
        ([0, "reboots", 0], False, None),
        ([0, "reboots", "reboots"], False, Stop.HOST),
        ([0, "reboots"], True, Stop.REBOOTED),
        (["reboots", 0, 0], True, None),
    ],
)
def test_a_lost_worker_says_nothing_about_the_job(monkeypatch, endings, reboot_is_failure, stopped):
    site = FakeSite(monkeypatch, *endings)
    site.reboot_is_failure = reboot_is_failure
    assert (site.outcome(JOB).stopped, site.endings) == (stopped, [])


def test_a_worker_that_keeps_dying_is_reported(monkeypatch):
    with pytest.raises(MachineLacks, match="keeps dying: it went silent"):
        FakeSite(monkeypatch, *["dies"] * 9).outcome(JOB)
