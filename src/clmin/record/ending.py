"""Closes a recording: says how its process ended, without decoding the trace."""

import json
import mmap
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from clmin.failure.classify import classify
from clmin.native.generate import DROPPED
from clmin.replay.outcome import Outcome, ThreadProgress
from clmin.trace.failure import Failure

# One match passes over the calls that the next line answers, which are nearly all, and takes one more line.
_LINES = re.compile(
    rb'(?:\{"seq":(?P<paired>\d+),"call".*\n\{"seq":(?P=paired),.*\n){0,500}'
    rb'(?:\{"seq":(?P<seq>\d+)(?:,"call":"(?P<function>[\w.]+)"(?:,"thread":(?P<caller>\d+))?'
    rb'(?:[^{\n]*\{"function":"(?P<unrecorded>\w+))?)?'
    rb'|\{"thread":(?P<thread>\d+),"stack":\d+,"(?P<owner>driver_)?tid":(?P<tid>\d+)'
    rb'|(?P<exit>\{"call":"host\.exit")|\{"lossy":"(?P<lossy>[^"]*)'
    rb'|.*?\0\{"lossy":"cut short: (?P<cut>[^"]*))?.*\n?'
)


class RecordedFile:
    """A trace as the recorder leaves it, with reserved zeros and perhaps half a line at its end."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.calls, self.cut_short, self._exiting = 0, "", False
        self.dropped: list[str] = []
        self.in_flight: dict[int, tuple[int, str]] = {}  # seq -> the thread's id and the function
        with path.open("rb") as file:
            self.header: dict[str, Any] = json.loads(file.readline())
            self._threads = {self.header["pid"]: ThreadProgress(None, is_caller=True)}
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
                self._length = text.rfind(b"\n") + 1
                self._scan(text)

    def _scan(self, text: mmap.mmap) -> None:
        ids = {0: self.header["pid"]}  # a thread's number passes to another once it has ended
        for found in _LINES.finditer(text, 0, self._length):
            seq = int(found["seq"] or 0)
            self.calls = max(self.calls, seq, int(found["paired"] or 0))
            if found["function"]:
                function = (found["unrecorded"] or found["function"]).decode()
                self.in_flight[seq] = (ids.get(int(found["caller"] or 0), 0), function)
            elif seq:
                self.in_flight.pop(seq, None)
            elif found["thread"]:
                ids[int(found["thread"])] = int(found["tid"])
                self._threads[int(found["tid"])] = ThreadProgress(None, is_caller=not found["owner"])
            elif (found["lossy"] or b"").startswith(DROPPED.encode()):
                self.dropped.append(found["lossy"].decode())
            elif found["cut"]:
                # What was then in flight may well have returned.
                self.cut_short, self.in_flight = found["cut"].decode(errors="replace"), {}
            self._exiting |= bool(found["exit"])

    def ending(self, outcome: Outcome) -> Failure:
        # Of a callback's call and the one around it, the inner comes later.
        busy = {thread: ThreadProgress(seq, is_caller=True) for seq, (thread, _) in self.in_flight.items()}
        outcome = replace(outcome, threads=self._threads | busy, exiting=self._exiting)
        failure = classify(outcome, lambda seq: self.in_flight[seq][1], is_application=True).failure
        return failure.forgetting("call", "thread") if self.cut_short else failure

    def close(self, ending: Failure | None, blobs: str) -> None:
        """`blobs` is the directory that its blobs have moved to, whose name is no longer than the old."""
        with self.path.open("r+b") as file:
            header = file.readline()
            named = b'"blobs":' + json.dumps(blobs, ensure_ascii=False).encode(errors="replace")
            renamed = re.sub(
                rb'"blobs":"(?:[^"\\]|\\.)*"', lambda old: named.ljust(len(old[0])), header, count=1
            )
            if len(renamed) == len(header):
                file.seek(0)
                file.write(renamed)
            file.truncate(self._length)
        # On a full disk the calls are worth keeping without it.
        with suppress(OSError), self.path.open("ab") as file:
            file.write(msgspec.json.encode({"end": ending}) + b"\n" if ending else b"")
