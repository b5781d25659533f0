"""The Python end of one worker process. native/executor/server.c describes the messages."""

import contextlib
import os
import struct
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from subprocess import PIPE, Popen

from clmin import timeouts
from clmin.replay.job import Job
from clmin.replay.outcome import Outcome, parse_report
from clmin.system import APART, wait_for_pipes
from clmin.trace.values import as_bytes

Process = Popen[bytes]


class WorkerLost(Exception):
    """The worker died or went silent. That says nothing about the job."""


def start_piped(command: list[str], env: Mapping[str, str] | None = None, cwd: str | None = None) -> Process:
    """Starts it out of the reach of Ctrl-C, with unbuffered pipes for its three streams."""
    return Popen(command, 0, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env, cwd=cwd, **APART)


def _message(fields: Iterable[tuple[str, str | bytes]]) -> bytes:
    encoded = [(tag, value if isinstance(value, bytes) else as_bytes(value) + b"\0") for tag, value in fields]
    body = b"".join(tag.encode() + struct.pack("<I", len(value)) + value for tag, value in encoded)
    return struct.pack("<I", len(body)) + body


def _variables(environment: Mapping[str, str | None]) -> list[tuple[str, str]]:
    return [("E", name if value is None else f"{name}={value}") for name, value in environment.items()]


def _request(
    operation: str, job: Job, directory: str, options: str, memory_bytes: int
) -> list[tuple[str, str | bytes]]:
    seconds = {"S": job.stall_seconds, "B": job.build_seconds, "K": job.spin_seconds, "T": job.total_seconds}
    limits = {"M": memory_bytes} | {tag: 1000 * limit for tag, limit in seconds.items()}
    return [
        *(("O", operation), ("D", job.plan), ("W", directory), ("F", options + "b" * job.backtrace)),
        *((tag, str(int(limit))) for tag, limit in limits.items()),
        *(("A", word) for word in job.command),
        *_variables(job.environment),
    ]


class Worker:
    """`start_process` starts `clmin-executor serve`, told whether to load the driver, on unbuffered pipes."""

    def __init__(self, start_process: Callable[[bool], Process], warm: bool) -> None:
        self.is_warm = warm  # it has loaded the driver, and runs a plan in a copy of itself
        self._start_process = start_process
        self._process: Process | None = None
        self._sending = threading.Lock()
        self._complaints = b""

    def start(self) -> None:
        if self._process:
            return
        self._process = self._start_process(self.is_warm)
        try:
            self._receive(timeouts.REPLY)
        except WorkerLost:
            if not self.is_warm:
                raise
            # Loading the driver crashed, hung or started a thread: each run will load it for itself.
            self.is_warm = False
            self.start()

    def make_ready(self, job: Job, directory: str, options: str, memory_bytes: int) -> None:
        """Starts a process on an opening, and does not wait. The next run goes on from there."""
        self.start()
        self._send(_request("ready", job, directory, options, memory_bytes))

    def run(self, job: Job, directory: str, options: str, memory_bytes: int) -> Outcome:
        """The job's command and environment are final."""
        self._send(_request("run", job, directory, options, memory_bytes))
        # The worker enforces a job's limits itself; this one is for a worker that has stopped answering.
        reply = self._receive(job.total_seconds + timeouts.TOOL if job.total_seconds else None)
        outcome = parse_report(reply["R"].decode(errors="replace"))
        outcome.output, outcome.results = reply["D"].decode(errors="replace"), reply.get("S", b"")
        return outcome

    def prime(self, plan: bytes, environment: Mapping[str, str | None]) -> None:
        """Starts it and has it run the plan itself. Raises WorkerLost if it cannot then be copied."""
        self.start()
        self._send([("O", "prime"), ("D", plan), *_variables(environment)])
        self._receive(timeouts.REPLY)
        self.is_warm = True

    def put(self, path: str, content: bytes, is_program: bool) -> None:
        self._send([("O", "put"), ("P", path), ("F", "x" * is_program), ("D", content)])

    def wait_until_idle(self) -> None:
        self._send([("O", "get"), ("P", "")])
        self._receive(timeouts.TOOL)

    def cancel(self) -> None:
        """Ends the run in progress, if any; it then returns as stopped. Safe from any thread."""
        with contextlib.suppress(OSError, ValueError), self._sending:
            if (process := self._process) and process.stdin:
                process.stdin.write(_message([("O", "cancel")]))

    def close(self) -> None:
        with self._sending:
            process, self._process = self._process, None
        if not process:
            return
        assert process.stdin and process.stdout and process.stderr
        # The end of its input makes a worker kill its run and leave. Its other pipes may outlast it: Wine's
        # own processes inherit the one for complaints.
        with process.stdout, process.stderr, contextlib.suppress(OSError, subprocess.TimeoutExpired):
            process.stdin.close()
            self._take(process, sys.maxsize, timeouts.EXIT)
            process.wait(timeouts.EXIT)
            self._take(process, sys.maxsize, 0)
        process.kill()
        process.wait()

    def _send(self, fields: Iterable[tuple[str, str | bytes]]) -> None:
        rest = memoryview(_message(fields))
        try:
            with self._sending:
                while rest and self._process and self._process.stdin:
                    rest = rest[self._process.stdin.write(rest) :]
        except OSError:
            raise self._lost() from None

    def _receive(self, seconds: float | None) -> dict[str, bytes]:
        body = self._read(struct.unpack("<I", self._read(4, seconds))[0], timeouts.TOOL)
        fields, at = {}, 0
        while at < len(body):
            tag, size = struct.unpack_from("<cI", body, at)
            fields[tag.decode()] = body[at + 5 : at + 5 + size]
            at += 5 + size
        return fields

    def _read(self, size: int, seconds: float | None) -> bytes:
        if not self._process or len(data := self._take(self._process, size, seconds)) < size:
            raise self._lost()
        return data

    def _take(self, process: Process, size: int, seconds: float | None) -> bytes:
        """Returns fewer bytes if its replies end, or it is silent for that long."""
        assert process.stdout and process.stderr
        replies, complaints = process.stdout.fileno(), process.stderr.fileno()
        pipes, data = {replies, complaints}, bytearray()
        while len(data) < size:
            ready = wait_for_pipes(pipes, seconds)
            if complaints in ready:
                if not (said := os.read(complaints, 1 << 16)):
                    pipes.remove(complaints)
                self._complaints = (self._complaints + said)[-2000:]
            elif not ready or not (block := os.read(replies, min(size - len(data), 1 << 20))):
                break
            else:
                data += block
        return bytes(data)

    def _lost(self) -> WorkerLost:
        self.close()
        words, self._complaints = self._complaints.decode(errors="replace").strip(), b""
        return WorkerLost(words[-500:] or "it stopped answering")
