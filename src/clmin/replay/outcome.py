"""What the supervisor saw, before anyone has judged it."""

import enum
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from clmin.replay.signals import EXCEPTIONS, Signal, exception_of

EXECUTOR_GAVE_UP, NO_LIBRARY = 78, 79  # the executor's exit statuses


class Stop(enum.StrEnum):
    """Why a run did not end by itself. The supervisor reports the first eight, under these names."""

    STALL = enum.auto()
    TIMEOUT = enum.auto()
    DEADLOCK = enum.auto()
    CANCELLED = enum.auto()
    MEMORY = enum.auto()
    THREADS = enum.auto()
    PROCESSES = enum.auto()
    OUTPUT = enum.auto()
    SETUP = enum.auto()  # the outcome is that of the job's set-up command, which failed
    HOST = enum.auto()  # the host cannot run such a job, or went down under it
    REBOOTED = enum.auto()  # the run took its machine down, and that is the failure sought


@dataclass(frozen=True)
class Frame:
    module: str
    offset: int
    build_id: str
    symbol: str
    source: str = ""  # file and line, where debug information was found


@dataclass(frozen=True)
class Fault:
    thread: int
    signal: int
    code: int  # si_code: above 0 when the processor raised it, and not a process
    address: int
    stack_pointer: int
    offset: int
    jumped_out: bool  # its handler left with a jump; otherwise that never ended, or there was none
    module: str
    frames: list[Frame] = field(default_factory=list)
    exception: str | None = None  # on Windows; `signal` and `code` then say what Linux would


@dataclass
class ProcessEnd:
    pid: int
    exit_status: int | None = None
    signal: int | None = None
    faults: list[Fault] = field(default_factory=list)  # whose handlers did not return, oldest first
    exception: str | None = None  # that its exit code names, on Windows
    main_thread: int | None = None  # where that is not known by the id of the process


@dataclass(frozen=True)
class ThreadProgress:
    call_id: int | None  # the call in flight
    is_caller: bool  # started by the plan, and not by the driver


@dataclass
class Outcome:
    processes: dict[int, ProcessEnd] = field(default_factory=dict)
    pid: int = 0
    traced: bool = False
    seconds: float = 0.0
    longest_call_seconds: float = 0.0
    longest_spin_seconds: float = 0.0  # in kernels, within one call that returned; if the job limits that
    stalled_seconds: float = 0.0  # since a call last returned, if it was stopped for that
    stopped: Stop | None = None
    why_stopped: str = ""
    exiting: bool = False
    ended_in_opening: bool = False  # it had been started ahead, and never came to the job's own plan
    stopped_at: tuple[int, int] | None = None  # the call whose error ended the run, and that error
    threads: dict[int, ThreadProgress] = field(default_factory=dict)
    output: str = ""
    results: bytes = b""

    @property
    def end(self) -> ProcessEnd:
        return self.processes.get(self.pid) or ProcessEnd(self.pid)

    @property
    def complaint(self) -> str:
        """What the executor said as it gave up."""
        _, found, words = self.output.rpartition("clmin-executor: ")
        return found and words.strip()

    def reported(self, kind: str) -> Iterator[tuple[int, bytes]]:
        """(call id, payload) of each result of a kind: S status, H hash, D data or P printed."""
        at = 0
        while at + 12 <= len(self.results):
            tag, call_id, size = struct.unpack_from("<III", self.results, at)
            at += 12 + size
            if tag == ord(kind) and at <= len(self.results):
                yield call_id, self.results[at - size : at]


def _windows_fault(line: str) -> Fault:
    *numbers, module = line.split(" ", 8)
    thread, code, detail, is_mapped, address, stack_pointer, offset, jumped = map(int, numbers)
    name, signal = exception_of(code, detail)
    code = 0 if signal is Signal.SIGABRT else 1 + is_mapped  # as SEGV_MAPERR and SEGV_ACCERR
    return Fault(thread, signal, code, address, stack_pointer, offset, bool(jumped), module, exception=name)


def parse_report(report: str) -> Outcome:
    outcome = Outcome()
    process = ProcessEnd(0)
    for line in report.split("\n"):
        key, _, rest = line.partition(" ")
        match key:
            case "process":
                process = outcome.processes[int(rest)] = ProcessEnd(int(rest))
            case "exit":
                process.exit_status = int(rest)
            case "signal":
                process.signal = int(rest)
            case "fault":
                *numbers, module = rest.split(" ", 7)
                thread, signal, code, address, stack_pointer, offset, jumped = map(int, numbers)
                process.faults.append(
                    Fault(thread, signal, code, address, stack_pointer, offset, bool(jumped), module)
                )
            case "windows_exit":
                if int(rest) in EXCEPTIONS:
                    process.exception, process.signal = EXCEPTIONS[int(rest)]
                else:
                    process.exit_status = int(rest)
            case "main_thread":
                process.main_thread = int(rest)
            case "exception":
                process.faults.append(_windows_fault(rest))
            case "frame":
                place, build_id, names = rest.split(" ", 2)
                symbol, _, module = names.partition("\t")
                process.faults[-1].frames.append(Frame(module, int(place), build_id[1:], symbol))
            case "main":
                outcome.pid = int(rest)
            case "traced":
                outcome.traced = rest == "1"
            case "microseconds":
                outcome.seconds = int(rest) / 1e6
            case "longest_ms":
                outcome.longest_call_seconds = int(rest) / 1e3
            case "longest_spin_ms":
                outcome.longest_spin_seconds = int(rest) / 1e3
            case "stalled_ms":
                outcome.stalled_seconds = int(rest) / 1e3
            case "stopped":
                outcome.stopped = Stop(rest)
            case "exiting":
                outcome.exiting = rest == "1"
            case "opening":
                outcome.ended_in_opening = rest == "1"
            case "stopped_at":
                call_id, status = map(int, rest.split())
                outcome.stopped_at = (call_id, status)
            case "thread":
                thread, call_id, is_caller = map(int, rest.split())
                outcome.threads[thread] = ThreadProgress(call_id if call_id >= 0 else None, bool(is_caller))
    return outcome
