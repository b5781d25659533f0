"""How a process ended: the record that a trace stores and that a Target compares."""

import enum
from typing import Any, Literal

import msgspec

from clmin.api.model import Effect
from clmin.api.table import has_effect

KERNEL_CODE = "compiled kernel"  # as a failure's module
_OWN_TEST = "a failure that the reporter's own script detects"


class FailureKind(enum.StrEnum):
    PASS = enum.auto()
    SIGNAL = enum.auto()
    EXIT = enum.auto()
    HANG = enum.auto()
    ERROR = enum.auto()  # a call returns the code that the user named
    MISMATCH = enum.auto()  # an answer is not that of the reference
    CUSTOM = enum.auto()  # by the user's own pattern or command
    LEAK = enum.auto()


class Failure(msgspec.Struct, frozen=True, omit_defaults=True):
    """A field that is None was not observed, and matches anything, unless `inapplicable` lists it."""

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
    diagnostic: str | None = None  # of a failed build: the first error of its log, less places and names
    pattern: str | None = None  # what the output matches, if that is the failure
    calls: tuple[str, ...] = ()  # of a hang: every function in flight; `call` is the one that began first
    inapplicable: tuple[str, ...] = ()  # fields that were looked for and have no value, which is a fact
    exception: str | None = None  # Windows's name for it; `signal` and `code` then say what Linux would

    @classmethod
    def seen(cls, kind: FailureKind, **facts: Any) -> "Failure":
        """Makes one from what was observed: None says that a field does not apply."""
        return cls(kind, **facts, inapplicable=tuple(sorted(name for name in facts if facts[name] is None)))

    def facts(self) -> dict[str, Any]:
        """Returns the fields that were observed, as `seen` takes them."""
        fields = msgspec.structs.asdict(self)
        inapplicable = fields.pop("inapplicable")
        return {name: v for name, v in fields.items() if v not in (None, ()) or name in inapplicable}

    def forgetting(self, *names: str) -> "Failure":
        return Failure.seen(**{name: value for name, value in self.facts().items() if name not in names})

    @property
    def is_pass(self) -> bool:
        return self.kind is FailureKind.PASS

    @property
    def stops_the_process(self) -> bool:
        """Whether no call can follow it, so that it is at the end of its trace."""
        return self.kind in (FailureKind.SIGNAL, FailureKind.EXIT, FailureKind.HANG)

    @property
    def is_found_by_checking(self) -> bool:
        """Whether only a check shows it. Its message is then clmin's account, which varies between runs."""
        return self.kind in (FailureKind.MISMATCH, FailureKind.CUSTOM, FailureKind.LEAK)

    @property
    def is_in_build(self) -> bool:
        return has_effect(self.call, Effect.COMPILES)

    @property
    def is_deferred(self) -> bool:
        """Whether it can come after the guilty call has returned."""
        is_output = self.kind in (FailureKind.CUSTOM, FailureKind.MISMATCH) and not self.call
        return self.thread == "driver" or is_output or (self.kind is FailureKind.SIGNAL and not self.thread)

    @property
    def place(self) -> str | None:
        """Such as "libdriver.so+0x1a2b"."""
        return self.module and self.module + (f"+{self.site:#x}" if self.site else "")

    def headline(self) -> str:
        """One phrase, such as "SIGSEGV in clBuildProgram"."""
        what = {
            FailureKind.PASS: "no failure",
            FailureKind.SIGNAL: "heap corruption"
            if self.heap_corruption
            else self.exception or self.signal or "a fatal signal",
            FailureKind.EXIT: f"exit({self.status:#x})"
            if (self.status or 0) >> 16 > 0
            else f"exit({self.status})",
            FailureKind.HANG: FailureKind.HANG,
            FailureKind.ERROR: self.message or "an error code",
            FailureKind.MISMATCH: "wrong result",
            FailureKind.LEAK: "memory leak",
            FailureKind.CUSTOM: f"output that matches /{self.pattern}/" if self.pattern else _OWN_TEST,
        }[self.kind]
        if self.address == "stack" and "STACK" not in what:
            what += " (stack overflow)"
        if self.call:
            has_returned = self.kind in (FailureKind.ERROR, FailureKind.MISMATCH, FailureKind.LEAK)
            what += f" {'from' if has_returned else 'in'} {self.call}"
        elif self.thread == "driver":
            what += " on a driver's thread"
        return what + (" during exit" if self.at_exit else "")


PASS = Failure(FailureKind.PASS)
