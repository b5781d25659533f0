"""Runs each step in a process of its own, so that one which dies takes nothing else with it."""

import ctypes
import io
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import multiprocess
from multiprocess.connection import wait

from clmin.commands.triage.cases import Setback
from clmin.errors import BadInput, ClminError, DidNotFail, explained
from clmin.interrupts import INTERRUPTS
from clmin.run.progress import Progress

Watch = Callable[[Progress], None]
_PR_SET_PDEATHSIG = 1
# A fork starts in milliseconds, with everything imported. That is safe while this process has no thread.
_CONTEXT = multiprocess.get_context("fork")


@dataclass(frozen=True)
class _Ended:
    value: object


class Step:
    """`value` is what the work returned, a Setback if it raised or died, or None if it was interrupted."""

    def __init__(self, work: Callable[[Watch], object], say: Callable[[str], None]) -> None:
        self.value: Any = None
        self.progress: Progress | None = None
        self.has_ended = False
        self._say, self._has_answered, self._was_interrupted = say, False, False
        self._messages, sending = _CONTEXT.Pipe(duplex=False)
        self._process = _CONTEXT.Process(target=_work_in_child, args=(work, sending, os.getpid()))
        # Until the child has handlers of its own, it would only count an interrupt.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, INTERRUPTS)
        try:
            self._process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            sending.close()

    def interrupt(self) -> None:
        """Has the effect that Ctrl-C has on `clmin shrink`."""
        self._was_interrupted = True
        self._process.terminate()

    def kill(self) -> None:
        if not self.has_ended:
            self._process.kill()
            self._process.join()

    def _poll(self) -> None:
        is_alive = self._process.is_alive()
        try:
            while self._messages.poll():
                self._receive(self._messages.recv())
        except (EOFError, OSError):
            is_alive = False
        if is_alive:
            return
        self._process.join()
        if not (self._has_answered or self._was_interrupted):
            self.value = Setback("died", f"clmin's process for it {_how_it_ended(self._process.exitcode)}")
        self.has_ended = True
        self._messages.close()
        self._process.close()

    def _receive(self, message: _Ended | Progress | str) -> None:
        if isinstance(message, _Ended):
            self.value, self._has_answered = message.value, True
        elif isinstance(message, Progress):
            self.progress = message
        else:
            self._say(message)


def wait_for_news(steps: list[Step], seconds: float) -> None:
    """Returns when a step has spoken or ended, or the time is up."""
    wait([step._messages for step in steps], seconds)
    for step in steps:
        step._poll()


def _how_it_ended(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
    return f"was ended by {name}" + ", as happens when memory runs out" * (-code == signal.SIGKILL)


class _LineSender(io.TextIOBase):
    """Stands in for standard error, so that the lines of several steps do not run into one another."""

    def __init__(self, send: Callable[[object], None]) -> None:
        self._send, self._unsent = send, ""

    def write(self, text: str) -> int:
        *lines, self._unsent = (self._unsent + text).split("\n")
        for line in lines:
            self._send(line)
        return len(text)


def _work_in_child(work: Callable[[Watch], object], connection: Any, parent: int) -> None:
    # A step's workers and scratch directory go when it does, so this leaves nothing after a SIGKILL.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.getppid() != parent:
        return
    # The terminal's Ctrl-C then comes only once, through the parent.
    os.setpgid(0, 0)
    lock = threading.RLock()

    def send(message: object) -> None:
        with lock:
            connection.send(message)

    sys.stderr = _LineSender(send)
    with suppress(KeyboardInterrupt):
        for number in INTERRUPTS:
            signal.signal(number, signal.default_int_handler)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, INTERRUPTS)
        try:
            value = _value_of(work, send)
        finally:
            for number in INTERRUPTS:
                signal.signal(number, signal.SIG_IGN)
        send(_Ended(value))


def _value_of(work: Callable[[Watch], object], watch: Watch) -> object:
    try:
        return work(watch)
    except DidNotFail as error:
        return Setback("not_reproduced", str(error))
    except BadInput as error:
        return Setback("bad", str(error))
    except (ClminError, OSError, MemoryError) as error:
        return Setback("not_run", str(explained(error)))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{os.path.basename(place.filename)}:{place.lineno}"
        return Setback("died", f"clmin has a bug: {type(error).__name__} at {where}: {error}")
