"""Closes a recording: says how its process ended, without reading the whole trace."""

import json
import mmap
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from clmin.oracle import messages
from clmin.oracle.signature import PASS, cause_of_death, signal_failure
from clmin.replay.outcome import ProcessEnd
from clmin.trace.failure import Failure

_TAIL_BYTES = 32 << 20
_TAIL_LINES = 5000
_ENTRY = re.compile(rb'\{"seq":(\d+),(?:"call":"(\w+)"(?:,"thread":(\d+))?)?')


class RecordedFile:
    """A trace as the recorder leaves it, with reserved zeros and perhaps half a line at its end."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            self.header: dict[str, Any] = json.loads(file.readline())
            self._text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._length = self._text.rfind(b"\n") + 1
        self.calls = 0
        self.in_flight: dict[int, str] = {}  # thread -> its innermost call
        self.exiting = False
        self.cut_short = False
        self._read_tail()

    def _read_tail(self) -> None:
        answered = set()
        tail = self._text[max(0, self._length - _TAIL_BYTES) : self._length]
        for line in reversed(tail.rsplit(b"\n", _TAIL_LINES)):
            if entry := _ENTRY.match(line):
                self.calls = max(self.calls, int(entry[1]))
                if not entry[2]:
                    answered.add(entry[1])
                elif entry[1] not in answered:
                    self.in_flight.setdefault(int(entry[3] or 0), entry[2].decode())
            self.exiting |= line.startswith(b'{"call":"host.exit"')
            self.cut_short |= b'{"lossy":"cut short' in line[-200:]

    def _thread_number(self, thread_id: int) -> int | None:
        if thread_id == self.header["pid"]:
            return 0
        at = self._text.rfind(b',"tid":%d}' % thread_id)
        found = (
            re.match(rb'\{"thread":(\d+)', self._text[self._text.rfind(b"\n", 0, at) + 1 : at])
            if at > 0
            else None
        )
        return int(found[1]) if found else None

    def ending(self, end: ProcessEnd | None, timed_out: bool, output: str) -> Failure | None:
        """`output` is the application's too, so only an unmistakable message is taken from it."""
        call = next(iter(self.in_flight.values()), "")
        if timed_out:
            return Failure("hang", call=call)
        if end is None or (end.exit_status is None and end.signal is None):
            return None
        if end.signal is None:
            return Failure("exit", status=end.exit_status, call=call) if end.exit_status or call else PASS
        failure = replace(
            signal_failure(end, output, messages.explicit_message(output)), at_exit=self.exiting
        )
        fault = cause_of_death(end, output)
        if fault is None:
            return replace(failure, call=call)
        thread = self._thread_number(fault.thread)
        if thread is None:
            return replace(failure, thread="driver")
        return replace(failure, thread="caller", call=self.in_flight.get(thread, ""))

    def close(self, ending: Failure | None) -> None:
        self._text.close()
        with self.path.open("r+b") as file:
            file.truncate(self._length)
            file.seek(self._length)
            if ending:
                file.write(msgspec.json.encode({"end": ending}) + b"\n")
