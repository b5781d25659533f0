"""The Python end of one worker process. native/executor/server.c describes the messages."""

import contextlib
import hashlib
import os
import select
import struct
import subprocess
import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import SupportsBytes

from clmin.replay.job import EXECUTOR, NO_CACHE, Job
from clmin.replay.outcome import Outcome, parse_report
from clmin.replay.site import Site
from clmin.trace.values import as_bytes

_START_SECONDS = 30
_SETUP_SECONDS = 600
# The worker enforces a job's limits itself; this is for a worker that has stopped answering.
_GRACE_SECONDS = 60


class WorkerLost(Exception):
    """The worker died or went silent. That says nothing about the job."""


def _message(fields: Iterable[tuple[str, str | bytes]]) -> bytes:
    encoded = [(tag, value if isinstance(value, bytes) else as_bytes(value) + b"\0") for tag, value in fields]
    body = b"".join(tag.encode() + struct.pack("<I", len(value)) + value for tag, value in encoded)
    return struct.pack("<I", len(body)) + body


class Worker:
    def __init__(self, site: Site, number: int, warm: bool) -> None:
        self.site = site
        self.system: Mapping[str, bytes] = {}  # K: the kernel's release; M: the processor
        self._directory = f"{site.scratch}/worker{number}"
        self._warm = warm and site.can_fork
        self._process: subprocess.Popen[bytes] | None = None
        self._sending = threading.Lock()
        self._complaints = b""
        self.had_started_job = False  # whether the last job got as far as running

    def start(self) -> None:
        if self._process:
            return
        self._process = self.site.start_worker(self._directory, self._warm)
        try:
            self.system = self._receive(_START_SECONDS)
        except WorkerLost:
            if not self._warm:
                raise
            # Loading the driver crashed, hung or started a thread: each run will load it for itself.
            self._warm = False
            self.start()

    def run(self, job: Job) -> Outcome:
        self.had_started_job = False
        if reason := self.site.lacks(job):
            return Outcome(stopped=reason)
        self.start()
        with self.site.lock:
            self._send_files({f"blobs/{blob.name}": blob for blob in job.blobs})
            directory, setup = self._prepare(job)
        if setup and (setup.end.exit_status != 0 or setup.stopped):
            return replace(setup, stopped="setup")
        if self.site.reboot_is_failure:
            # A machine that is down already must not be blamed on this job.
            self.fetch("")
        self.had_started_job = True
        return self._run(job, directory)

    def cancel(self) -> None:
        """Ends the run in progress, if any; it then returns as stopped. Safe from any thread."""
        with contextlib.suppress(OSError, ValueError), self._sending:
            if (process := self._process) and process.stdin:
                process.stdin.write(_message([("O", "cancel")]))

    def fetch(self, path: str) -> bytes | None:
        self.start()
        self._send([("O", "get"), ("P", path)])
        return self._receive(_GRACE_SECONDS).get("D")

    def close(self) -> None:
        with self._sending:
            process, self._process = self._process, None
        if not process:
            return
        # The end of its input makes a worker kill its run and leave.
        try:
            self._complaints += process.communicate(timeout=2)[1]
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()

    def _send_files(self, files: Mapping[str, SupportsBytes], options: str = "") -> None:
        fresh = [path for path in files if path not in self.site.sent]
        for path in fresh:
            place = f"{self.site.scratch}/{path}"
            self._send([("O", "put"), ("P", place), ("F", options), ("D", bytes(files[path]))])
        if fresh:
            # Another worker may need them next, so wait until they are written.
            self.fetch("")
            self.site.sent.update(fresh)

    def _prepare(self, job: Job) -> tuple[str, Outcome | None]:
        if job.cache != NO_CACHE:
            self._send_files({f"cache/{job.cache}/.keep": b""})
        if not job.files:
            return self._directory, None
        digest = hashlib.sha256(repr((sorted(job.files.items()), job.setup)).encode()).hexdigest()[:16]
        self._send_files({f"programs/{digest}/{name}": content for name, content in job.files.items()})
        directory = f"{self.site.scratch}/programs/{digest}"
        if job.setup and digest not in self.site.setups:
            outcome = self._set_up(job, f"programs/{digest}")
            if outcome.stopped == "cancelled":
                return directory, outcome
            self.site.setups[digest] = outcome
        return directory, self.site.setups.get(digest)

    def _set_up(self, job: Job, directory: str) -> Outcome:
        built = job.product and self.site.build_elsewhere(
            job, lambda other: self._run(other, self._directory)
        )
        if not built:
            setup = Job(command=job.setup, total_seconds=_SETUP_SECONDS)
            return self._run(setup, f"{self.site.scratch}/{directory}")
        outcome, program = built
        if program:
            self._send_files({f"{directory}/{job.product}": program}, "x")
        return outcome

    def _run(self, job: Job, directory: str) -> Outcome:
        site = self.site
        words = job.command or (() if self._warm else (EXECUTOR, "run"))
        cache = self._directory if job.cache == NO_CACHE else f"{site.scratch}/cache/{job.cache}"
        environment = {
            **site.cache_environment(cache),
            "TMPDIR": self._directory,
            "CLMIN_BLOBS": f"{site.scratch}/blobs",
            **job.environment,
        }
        options = "d" + "b" * job.backtrace + "n" * (not site.can_trace) + "p" * site.limits_processes
        fields: list[tuple[str, str | bytes]] = [
            ("O", "run"),
            ("D", job.plan),
            ("W", directory),
            ("F", options),
        ]
        limits = {"M": site.memory_bytes, "S": job.stall_seconds * 1000, "T": job.total_seconds * 1000}
        fields += ((tag, str(int(limit))) for tag, limit in limits.items())
        fields += (("A", part) for part in site.command(words))
        fields += (("E", name if value is None else f"{name}={value}") for name, value in environment.items())
        self._send(fields)
        reply = self._receive(job.total_seconds + _GRACE_SECONDS if job.total_seconds else None)
        outcome = parse_report(reply["R"].decode(errors="replace"))
        outcome.output, outcome.results = reply["D"].decode(errors="replace"), reply.get("S", b"")
        return outcome

    def _send(self, fields: Iterable[tuple[str, str | bytes]]) -> None:
        rest = memoryview(_message(fields))
        try:
            with self._sending:
                while rest and self._process and self._process.stdin:
                    rest = rest[self._process.stdin.write(rest) :]
        except OSError:
            raise self._lost() from None

    def _receive(self, patience: float | None) -> dict[str, bytes]:
        body = self._read(struct.unpack("<I", self._read(4, patience))[0], _GRACE_SECONDS)
        fields, at = {}, 0
        while at < len(body):
            tag, size = struct.unpack_from("<cI", body, at)
            fields[tag.decode()] = body[at + 5 : at + 5 + size]
            at += 5 + size
        return fields

    def _read(self, size: int, patience: float | None) -> bytes:
        process = self._process
        if not process or not process.stdout or not process.stderr:
            raise self._lost()
        replies, complaints = process.stdout.fileno(), process.stderr.fileno()
        poll = select.poll()
        poll.register(replies, select.POLLIN)
        poll.register(complaints, select.POLLIN)
        data = bytearray()
        while len(data) < size:
            ready = dict(poll.poll(patience and patience * 1000))
            if complaints in ready:
                if not (said := os.read(complaints, 1 << 16)):
                    poll.unregister(complaints)
                self._complaints = (self._complaints + said)[-2000:]
            elif not ready or not (block := os.read(replies, min(size - len(data), 1 << 20))):
                raise self._lost()
            else:
                data += block
        return bytes(data)

    def _lost(self) -> WorkerLost:
        self.close()
        words, self._complaints = self._complaints.decode(errors="replace").strip(), b""
        return WorkerLost(words[-500:] or "it stopped answering")
