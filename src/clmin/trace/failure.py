"""How a process ended: the record that a trace stores and that the oracle compares."""

from typing import Literal

import msgspec

FailureKind = Literal["pass", "signal", "exit", "hang", "error", "mismatch", "custom"]


class Failure(msgspec.Struct, frozen=True, omit_defaults=True):
    """A field that is None was not observed, or varies between runs, and matches anything."""

    kind: FailureKind
    signal: str | None = None
    status: int | None = None  # the exit status, or the OpenCL error code
    call: str | None = None  # the function in flight on the failing thread; "" when there was none
    thread: Literal["caller", "driver"] | None = None
    code: str | None = None  # si_code
    address: Literal["null", "stack", "other"] | None = None
    module: str | None = None
    site: int | None = None  # the faulting instruction's offset in that module
    message: str | None = None  # assertion or last words, without paths; alternatives are a line each
    at_exit: bool | None = None
    heap_corruption: bool | None = None

    def headline(self) -> str:
        """One phrase, such as "SIGSEGV in clBuildProgram"."""
        what = {
            "pass": "no failure",
            "signal": "heap corruption" if self.heap_corruption else self.signal or "a fatal signal",
            "exit": f"exit({self.status})",
            "hang": "hang",
            "error": self.message or "an error code",
            "mismatch": "wrong result",
            "custom": "the given test holds",
        }[self.kind]
        if self.address == "stack":
            what += " (stack overflow)"
        if self.call:
            what += f" {'from' if self.kind in ('error', 'mismatch') else 'in'} {self.call}"
        elif self.thread == "driver":
            what += " on a driver's thread"
        return what + (" during exit" if self.at_exit else "")
