"""A host whose slots are workers that clmin starts there, and whose files it sends through them."""

import hashlib
import os
import subprocess
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import SupportsBytes

from clmin import timeouts
from clmin.api.drivers import CACHE_DIRECTORY_VARIABLES
from clmin.errors import MachineLacks
from clmin.hosts.sandbox import NOT_WANTED
from clmin.hosts.spares import Spare, Spares
from clmin.native.systems import THIS_SYSTEM
from clmin.plan.steps import MALLOC_DEBUG
from clmin.replay.job import EXECUTOR, NO_CACHE, PRIMER_MARK, SURVEY, Job
from clmin.replay.outcome import Outcome, Stop
from clmin.replay.pool import CANCELLED
from clmin.replay.worker import Worker, WorkerLost

_MEMORY_SHARE = 0.75
MOST_JOBS_BY_DEFAULT = 16
_MOST_SPARES = 4  # each holds a context, and with it some of the device's memory
_SURVEY = (
    "[ -r /etc/os-release ] && . /etc/os-release; android=$(getprop ro.build.version.release 2>/dev/null); "
    '[ "$android" ] && echo "Android $android" || echo "${PRETTY_NAME:-Linux}"; uname -r; uname -m; '
    "printf '\\0'; cat /proc/self/environ"
)
_TRIES = 5
_MOST_PRIMED = 4  # for each slot: the driver, a reference and two controls


def memory_for(chosen_bytes: int | None, machine_bytes: int, jobs: int) -> int:
    """Returns the limit for each run: the user's, or else its share of the machine."""
    return chosen_bytes or int(machine_bytes * _MEMORY_SHARE / jobs)


def spares_for(processors: int, jobs: int, most_workers: int | None = None) -> list[int]:
    """Returns how many processes each slot keeps ready. Starting one keeps a processor busy."""
    spares = max(1, min(processors // jobs, _MOST_SPARES))
    if most_workers is not None:
        spares = max(0, min(spares, (most_workers - 1) // jobs - 1))
    # Runs that come one at a time all go to the first slot. It starts one process while another runs.
    return [spares + (spares == 1), *[spares] * (jobs - 1)]


def cache_environment(directory: str) -> dict[str, str]:
    return dict.fromkeys(CACHE_DIRECTORY_VARIABLES, directory)


class Site(ABC):
    """Workers on one site share its scratch directory, so each file is sent to it once."""

    system, can_fork, program_suffix = THIS_SYSTEM, True, ""

    def __init__(
        self,
        name: str,
        scratch: str,
        programs: Mapping[str, tuple[str, ...]],
        jobs: int,
        may_fork: bool,
        spares: Sequence[int] = (),
    ) -> None:
        """`may_fork` says that the driver is known to be a CPU's."""
        self.name, self.scratch = name, scratch
        self.programs = {SURVEY: ("sh", "-c", _SURVEY), **programs}  # what EXECUTOR and the like stand for
        self.slots = [_Slot(self, n, may_fork, ready) for n, ready in enumerate(spares or [0] * jobs)]
        self.variables: Mapping[str, str | None] = {}  # for each job, where workers do not have them already
        self.registered_drivers: tuple[str, ...] = ()  # in Windows's registry
        self.sandbox = NOT_WANTED
        self.memory_bytes = 0
        self.can_trace = self.has_malloc_debug = True
        self.reboot_is_failure = False
        self.boots = 0  # how often it has been found rebooted
        self.lock, self.compiling = threading.Lock(), threading.Lock()
        self.sent: set[str] = set()
        self.setups: dict[str, Outcome] = {}

    @abstractmethod
    def start_worker(self, directory: str, warm: bool) -> "subprocess.Popen[bytes]":
        """Starts `clmin-executor serve` with unbuffered pipes for its three standard streams."""

    @abstractmethod
    def close(self) -> None:
        """Removes everything that was put on the machine."""

    def command(self, words: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(part for word in words for part in self.programs.get(word, (word,)))

    def adapted(self, job: Job) -> Job:
        """Returns the job with whatever more it needs here."""
        return job

    def lacks(self, job: Job) -> str | None:
        """Why the job cannot run here."""
        return None

    def build_elsewhere(self, job: Job, run: Callable[[Job], Outcome]) -> tuple[Outcome, bytes] | None:
        """How the job's compiler ended and what it made, for a site that does not compile for itself."""
        return None

    def recover(self) -> None:
        """After a worker was lost: returns when another can start, or raises HostGone."""
        return

    def stop_waiting(self) -> None:
        """Makes `recover` give up."""
        return


class _Slot:
    def __init__(self, site: Site, number: int, may_fork: bool, spares: int) -> None:
        self._site, self._directory = site, f"{site.scratch}/worker{number}"
        self._may_fork = may_fork and site.can_fork
        self._worker = Worker(partial(site.start_worker, self._directory), self._may_fork)
        places = (f"{self._directory}-{spare}" for spare in range(spares))
        idle = [Spare(Worker(partial(site.start_worker, place), warm=False), place) for place in places]
        self._spares = Spares(idle, self._make_ready, on_cpu=may_fork)
        self._primed: dict[str, Worker | None] = {}  # the latest used last; None where priming failed

    def _workers(self) -> list[Worker]:
        return [self._worker, *self._spares.workers, *filter(None, list(self._primed.values()))]

    def cancel(self) -> None:
        for worker in self._workers():
            worker.cancel()

    def close(self) -> None:
        self._spares.dismiss()
        for worker in self._workers():
            worker.close()

    def run(self, job: Job, cancelled: threading.Event) -> Outcome:
        """Runs the job again when its worker dies, which says nothing about the job."""
        site, reboots, cause = self._site, 0, ""
        job = site.adapted(job)
        for _ in range(_TRIES):
            if cancelled.is_set():
                return CANCELLED
            boots, has_begun = site.boots, False
            try:
                if reason := site.lacks(job):
                    return Outcome(stopped=Stop.HOST, why_stopped=reason)
                self._worker.start()
                directory, setup = self._prepare(job)
                if setup and (setup.end.exit_status != 0 or setup.stopped):
                    return replace(setup, stopped=Stop.SETUP, why_stopped="it did not build")
                if site.reboot_is_failure:
                    # A machine that is down already must not be blamed on this job.
                    self._worker.wait_until_idle()
                has_begun = True
                primed = self._primed_worker(job) if job.primer and self._may_fork else None
                is_wanted = not (cancelled.is_set() or job == job.priming)
                return self._run_soonest(job, directory, primed) if is_wanted else CANCELLED
            except (WorkerLost, OSError) as error:
                cause = str(error)
                self.close()
                self._primed = dict.fromkeys(self._primed)
            site.recover()
            reboots += site.boots != boots and has_begun
            if reboots and site.reboot_is_failure:
                return Outcome(stopped=Stop.REBOOTED)
            if reboots > 1:
                reason = "the target rebooted; if that is the failure, add --reboot-is-failure"
                return Outcome(stopped=Stop.HOST, why_stopped=reason)
        raise MachineLacks(f"a worker on {site.name} keeps dying: {cause}")

    def _send_files(self, files: Mapping[str, SupportsBytes], are_programs: bool = False) -> None:
        with self._site.lock:
            fresh = [path for path in files if path not in self._site.sent]
            for path in fresh:
                self._worker.put(f"{self._site.scratch}/{path}", bytes(files[path]), are_programs)
            if fresh:
                # Another worker may need them next.
                self._worker.wait_until_idle()
                self._site.sent.update(fresh)

    def _prepare(self, job: Job) -> tuple[str, Outcome | None]:
        site = self._site
        self._send_files({f"blobs/{blob.name}": blob for blob in job.blobs})
        if job.cache != NO_CACHE:
            self._send_files({f"cache/{job.cache}/.keep": b""})
        if not job.files:
            return self._directory, None
        digest = hashlib.sha256(repr((sorted(job.files.items()), job.setup)).encode()).hexdigest()[:16]
        self._send_files({f"programs/{digest}/{name}": content for name, content in job.files.items()})
        directory = f"{site.scratch}/programs/{digest}"
        if not job.setup:
            return directory, None
        with site.compiling:
            if (outcome := site.setups.get(digest)) is None:
                outcome = self._set_up(job, f"programs/{digest}")
                if outcome.stopped is not Stop.CANCELLED:
                    site.setups[digest] = outcome
        return directory, outcome

    def _set_up(self, job: Job, directory: str) -> Outcome:
        built = job.product and self._site.build_elsewhere(job, partial(self._run, directory=self._directory))
        if not built:
            setup = Job(command=job.setup, total_seconds=timeouts.SETUP)
            return self._run(setup, f"{self._site.scratch}/{directory}")
        outcome, program = built
        if program:
            self._send_files(
                {f"{directory}/{job.product}{self._site.program_suffix}": program}, are_programs=True
            )
        return outcome

    def _environment(self, job: Job, home: str) -> dict[str, str | None]:
        scratch = self._site.scratch
        cache = home if job.cache == NO_CACHE else f"{scratch}/cache/{job.cache}"
        places = {"TMPDIR": home, "CLMIN_BLOBS": f"{scratch}/blobs"}
        environment = {**cache_environment(cache), **places, **self._site.variables, **job.environment}
        if environment.get("LD_PRELOAD") == MALLOC_DEBUG and not self._site.has_malloc_debug:
            del environment["LD_PRELOAD"]
        return environment

    def _primed_worker(self, job: Job) -> Worker | None:
        key = repr((job.primer, environment := self._environment(job, self._directory)))
        if key not in self._primed:
            if len(self._primed) == _MOST_PRIMED and (oldest := self._primed.pop(next(iter(self._primed)))):
                oldest.close()
            worker = Worker(partial(self._site.start_worker, self._directory), warm=False)
            try:
                worker.prime(
                    job.primer.replace(PRIMER_MARK, b"0x0" + os.urandom(8).hex()[1:].encode()), environment
                )
                self._primed[key] = worker
            except WorkerLost:
                self._primed[key] = None
        self._primed[key] = self._primed.pop(key)
        return self._primed[key]

    def _request(self, job: Job, directory: str, home: str, is_copy: bool) -> tuple[Job, str, str, int]:
        """Returns what a worker is told. `home` is that worker's own directory."""
        site, words = self._site, job.command or (() if is_copy else (EXECUTOR, "run"))
        # Outside a user namespace a limit on processes would count the user's others too.
        options = "d" + "n" * (not site.can_trace) + "p" * site.sandbox.has_own_processes
        final = replace(job, command=site.command(words), environment=self._environment(job, home))
        return final, directory, options, site.memory_bytes

    def _run(self, job: Job, directory: str, primed: Worker | None = None) -> Outcome:
        worker, job = primed or self._worker, replace(job, command=()) if primed else job
        return worker.run(*self._request(job, directory, self._directory, worker.is_warm))

    def _make_ready(self, spare: Spare, opening: Job) -> None:
        spare.worker.make_ready(*self._request(opening, spare.directory, spare.directory, is_copy=False))

    def _run_soonest(self, job: Job, directory: str, primed: Worker | None) -> Outcome:
        def in_spare(spare: Spare) -> Outcome:
            return spare.worker.run(*self._request(job, spare.directory, spare.directory, is_copy=False))

        if job.opening and not (job.command or job.environment or primed or self._worker.is_warm):
            return self._spares.run(job, in_spare, partial(self._run, job, directory))
        # A repro, and a run that must be in a new process, get the device to themselves.
        if job.files or (job.command[:1] == (EXECUTOR,) and not job.environment):
            self._spares.dismiss()
        return self._run(job, directory, primed)
