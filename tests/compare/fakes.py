"""Drivers that give scripted answers, behind a Runner and real Witnesses."""

import struct
import zlib
from collections import Counter
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import numpy as np

from clmin.api.constants import CL
from clmin.api.model import Effect
from clmin.compare.witnesses import Witness
from clmin.failure.classify import Observation
from clmin.hosts.other_drivers import NO_OPTIMISATION, OtherListing
from clmin.pending import Pending
from clmin.plan.steps import BUILD_LOG_MARKS
from clmin.replay.devices import Device, Platform
from clmin.replay.encoding import Mode
from clmin.replay.outcome import Outcome
from clmin.trace.failure import PASS, Failure, FailureKind
from clmin.trace.model import source_text
from tests.check import traces as t
from tests.pipeline.fakes import CRASH, FakeRunner

SUSPECT = "suspect"
FAILED_ITS_TEST = Failure(FailureKind.EXIT)
INTS = "kernel void f(global int *p) { p[0] += 1; }"
FLOATS = "kernel void f(global float *p) { p[0] += 1; }"
ONE_LAUNCH = [t.kernel(INTS), t.argument("a"), t.launch(group=(8,)), t.read()]


def recorded(*lines, ending=FAILED_ITS_TEST):
    return replace(t.trace_of(lines), ending=ending)


def last(trace, part):
    return [call for call in trace.calls if part in call.name][-1]


@dataclass
class Driver:
    """Each script is a value, or a function of a step: see `_Run.step`."""

    kernel: object = 1  # what a launch leaves in the buffer that is its first argument
    status: object = 0
    dies: object = False  # True, or the Failure
    prints: object = ""
    query: object = b""
    log: object = ""  # of a build
    room: int = 1000  # the reads whose data one run reports
    seconds: float = 0.01
    stopped: object = None


def on(part, value, otherwise=0):
    """Returns a script that gives the value in the calls whose name has that part."""
    return lambda step: value if part in step.call.name else otherwise


class _Run:
    def __init__(self, driver, trace, conditions, number):
        self._driver, self._trace, self._conditions, self._number = driver, trace, conditions, number
        self._memory, self._kernels, self._arguments, self._sources = {}, {}, {}, {}
        self._results, self._output, self._room = b"", "", driver.room

    def step(self, script, call, **more):
        """A script sees the call, the trace, the conditions, the source and how many runs came before."""
        source = self._sources.get(
            call.object("program") or self._kernels.get(call.object("kernel"), [""])[0]
        )
        known = {"trace": self._trace, "conditions": self._conditions, "run": self._number, "source": source}
        return script(SimpleNamespace(call=call, **known, **more)) if callable(script) else script

    def _report(self, kind, call, payload):
        self._results += struct.pack("<III", ord(kind), call.id, len(payload)) + payload

    def _read(self, call, data):
        if Mode.REPORT_HASHES in self._conditions.mode:
            self._report("H", call, struct.pack("<I", zlib.crc32(data)))
        if Mode.REPORT_DATA in self._conditions.mode and call.id >= self._conditions.first_reported:
            self._room -= 1
            if self._room >= 0:
                self._report("D", call, data)

    def _launch(self, call):
        """The script also sees the kernel's name, and as `p` what the buffer holds."""
        (program, name), buffer = self._kernels[call.object("kernel")], self._arguments[call.object("kernel")]
        is_float = f"{name}(global float" in self._sources[program]
        values = np.frombuffer(self._memory[buffer], "f4" if is_float else "i4").copy()
        values[:] = self.step(self._driver.kernel, call, name=name, p=values)
        self._memory[buffer] = values.tobytes()
        self._report("P", call, self.step(self._driver.prints, call).encode())

    def _execute(self, call):
        if call.name == "clCreateBuffer":
            given = call["host_ptr"].content() if call["host_ptr"] else b""
            self._memory[call.returned] = given.ljust(call["size"], b"\0")
        elif call.name == "clEnqueueWriteBuffer":
            self._memory[call.object("buffer")] = call["ptr"].content().ljust(call["size"], b"\0")
        elif call.name == "clEnqueueReadBuffer":
            self._read(call, self._memory[call.object("buffer")][call["offset"] :][: call["size"]])
        elif call.does(Effect.TAKES_SOURCE):
            self._sources[call.returned] = source_text(call)
        elif call.does(Effect.MAKES_KERNELS):
            self._kernels |= dict.fromkeys(call.defines, (call.object("program"), call.text("kernel_name")))
        elif call.does(Effect.SETS_ARGUMENT) and not call["arg_index"]:
            self._arguments[call.object("kernel")] = call.object("arg_value")
        elif call.does(Effect.LAUNCHES):
            self._launch(call)
        elif size := getattr(call.get("param_value"), "size", 0):
            self._read(call, self.step(self._driver.query, call).ljust(size, b"\0"))

    def _ended(self, failure=PASS, **fields):
        outcome = Outcome(seconds=self._driver.seconds, results=self._results, stopped=self._driver.stopped)
        return Observation(failure, replace(outcome, output=self._output), **fields)

    def result(self):
        for call in self._trace.calls:
            if death := self.step(self._driver.dies, call):
                return self._ended(CRASH if death is True else death, call_ids=(call.id,))
            status = self.step(self._driver.status, call)
            self._report("S", call, struct.pack("<i", status))
            if call.does(Effect.COMPILES) and Mode.PRINT_BUILD_LOGS in self._conditions.mode:
                self._output += f"\n{self.step(self._driver.log, call)}\n".join(BUILD_LOG_MARKS) + "\n"
            if status and call.status == 0 and Mode.KEEP_GOING not in self._conditions.mode:
                return self._ended(problem=f"{call.name} returned {status}")
            if not status:
                try:
                    self._execute(call)
                except KeyError:  # it needs what a refused call should have made
                    self._report("S", call, struct.pack("<i", CL.INVALID_VALUE))
        return self._ended()


@dataclass(eq=False)
class Drivers:
    """The driver in doubt, and the witnesses that a test adds."""

    suspect: Driver
    witnesses: list = field(default_factory=list)
    runs: Counter = field(default_factory=Counter)  # by name

    def __post_init__(self):
        self._scripts = {SUSPECT: self.suspect}
        self.runner = FakeRunner(self._replay)

    def _replay(self, trace, conditions, host):
        name = conditions.environment.get("DRIVER", SUSPECT)
        self.runs[name] += 1
        return _Run(self._scripts[name], trace, conditions, self.runs[name] - 1).result()

    def add(self, name, driver):
        """The name also says what it is, as in `witness`."""
        self._scripts[name] = driver
        self.witnesses.append(witness(name))
        return self.witnesses[-1]


def witness(name):
    """It is "oclgrind", "unoptimised", "relative", or a driver whose code base is the name's first word."""
    is_relative = name in ("relative", "unoptimised")
    base, _, version = (SUSPECT if is_relative else name).partition(" ")
    wrapper, option = ("oclgrind",) * (name == "oclgrind"), NO_OPTIMISATION * (name == "unoptimised")
    platform = Platform(
        base, "OpenCL 3.0", [Device(CL.DEVICE_TYPE_CPU, "cpu", "1", version or "1")] * 2
    )  # as the traces have
    return Witness(OtherListing(Pending(list), {"DRIVER": name}, wrapper, option), platform, is_relative)


def role(found):
    return found.how.environment["DRIVER"]
