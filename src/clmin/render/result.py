"""What a shrink found. result.json is this, field for field; docs/output.md describes it."""

import enum
import json
from typing import Literal

import msgspec

from clmin.failure.mismatch import Mismatch
from clmin.replay.outcome import Frame
from clmin.trace.failure import Failure

Fault = Literal["driver", "application", "unknown"]
EarlyStop = Literal["interrupted", "budget"]
Extent = Literal["fully", "partly", "not"]
KERNEL_FILE = "repro.cl"


class Obligation(enum.StrEnum):
    REPRODUCES = enum.auto()
    CALLS = enum.auto()
    KERNELS = enum.auto()
    EXPECTATION = enum.auto()
    WITNESS = enum.auto()


class Status(enum.StrEnum):
    PROVED = enum.auto()
    REFUTED = enum.auto()
    OPEN = enum.auto()


class Evidence(msgspec.Struct, frozen=True):
    obligation: Obligation
    status: Status
    why: str


class Runs(msgspec.Struct, frozen=True):
    runs: int = 0
    failures: int = 0
    interval: tuple[float, float] = (0.0, 1.0)  # 95%, for the rate
    note: str = ""  # why it was not run, or what it did instead
    unbuilt: bool = False  # for lack of a compiler or of OpenCL's headers; repro.py then stands in for it


class PassResult(msgspec.Struct, frozen=True):
    attempts: int
    wins: int
    seconds: float


class OtherDriver(msgspec.Struct, frozen=True):
    platform: str
    device: str
    version: str
    outcome: str


class Control(msgspec.Struct, frozen=True):
    driver: str
    passes: bool  # repro.c, in one run


class Workaround(msgspec.Struct, frozen=True):
    change: str  # a thing to do, with which the failure does not come
    on_recording: bool  # the whole recording failed without it, and passed with it
    note: str = ""
    on_application: bool | None = None  # the application passed with it; None if that was not tried
    cost: float | None = None  # the application's time with it, over its time without


class Edge(msgspec.Struct, frozen=True):
    call: str
    value: str  # which of the call's
    fails_at: int
    passes_at: int

    def __str__(self) -> str:
        word = "from" if self.fails_at == self.passes_at + 1 else "at"
        return f"{self.value} fails {word} {self.fails_at:,}; {self.passes_at:,} passes"


class Regression(msgspec.Struct, frozen=True):
    last_good: str
    first_bad: str


class Audit(msgspec.Struct, frozen=True):
    searched: int  # words of the recording
    found: int
    names: tuple[str, ...]  # the first of those found


class Citation(msgspec.Struct, frozen=True):
    section: str
    url: str


class Tracker(msgspec.Struct, frozen=True):
    project: str
    url: str


class Library(msgspec.Struct, frozen=True):
    module: str
    package: str
    version: str
    debug_package: str = ""  # the one that would give its frames their lines


class KernelRun(msgspec.Struct, frozen=True):
    """A command that was seen to show the failure with repro.cl alone."""

    project: str  # whose tool it is
    command: str
    passes_on: str | None = None


class Result(msgspec.Struct, frozen=True, kw_only=True):
    calls_before: int
    calls_after: int
    replays: int
    call_replays: int = 0
    seconds: float
    failure: Failure
    fault: Fault
    evidence: tuple[Evidence, ...] = ()
    reasons: tuple[str, ...] = ()
    expected: str | None = None
    mismatch: Mismatch | None = None
    build_log: str | None = None
    control: Control | None = None
    repro_c: Runs
    repro_py: Runs
    original_rate: Runs | None = None  # only for a flaky failure
    conditions: tuple[str, ...] = ()
    workarounds: tuple[Workaround, ...] = ()  # the best first
    edges: tuple[Edge, ...] = ()
    culprit: dict[str, str] | None = None  # {"switch": …} or {"pass": …}
    culprit_evidence: str | None = None
    kernel_runs: tuple[KernelRun, ...] = ()
    explained: Extent = "not"
    rule: Citation | None = None
    tracker: Tracker | None = None
    regression: Regression | None = None
    fixed_in: str | None = None
    environment: dict[str, str] = {}  # the variables that the repros need
    stopped_early: EarlyStop | None = None
    scrubbed: bool = False
    remaining: tuple[str, ...] = ()  # what is left of the user's own material
    withheld: tuple[str, ...] = ()  # files that the repros need, and that are in DIR.work/withheld
    audit: Audit | None = None
    lossy: tuple[str, ...] = ()
    observed_with_ptrace: bool = True
    system: dict[str, str] = {}
    backtrace: tuple[Frame, ...] = ()
    during: str | None = None  # the call in flight, when a driver's own thread fails
    libraries: tuple[Library, ...] = ()
    other_drivers: tuple[OtherDriver, ...] = ()
    passes: dict[str, PassResult] = {}
    files: tuple[str, ...] = ()

    @property
    def debug_packages(self) -> list[str]:
        return list(dict.fromkeys(each.debug_package for each in self.libraries if each.debug_package))

    @property
    def is_reproduced(self) -> bool:
        return (self.repro_py if self.repro_c.unbuilt else self.repro_c).failures > 0

    def to_json(self) -> str:
        fields = msgspec.to_builtins(self)
        # Scripts can rely on these three being present.
        fields["failure"] = {"kind": None, "signal": None, "call": None} | fields["failure"]
        fields["failure"]["call"] = self.failure.call or None
        return json.dumps(fields, indent=2) + "\n"
