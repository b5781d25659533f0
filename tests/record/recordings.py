"""Records with plain LD_PRELOAD, which spares each test the start of a Python process."""

import os
import subprocess
from pathlib import Path

from clmin.commands.replay import replay_trace
from clmin.hosts.options import MachineOptions
from clmin.native.build import binaries
from clmin.run.options import GoalOptions
from clmin.trace.reader import read_trace

SOURCES = Path(__file__).parent / "programs"


def preloaded(directory, *command, env=None, name="trace.jsonl", **options):
    variables = {"LD_PRELOAD": str(binaries().recorder), "CLMIN_TRACE": name, **(env or {})}
    return subprocess.run(
        command, cwd=directory, env=os.environ | variables, capture_output=True, timeout=120, **options
    )


def record(directory, *command, status=0, env=None, name="trace.jsonl"):
    done = preloaded(directory, *command, env=env, name=name)
    assert done.returncode == status, done.stderr
    return read_trace(directory / name)


def functions(trace):
    return [call.function.name for call in trace.calls if call.is_opencl]


def calls_to(trace, name):
    return [call for call in trace.calls if call.function.name == name]


def verify(trace):
    return replay_trace(trace, 1, True, MachineOptions(), GoalOptions())


def assert_replays(trace):
    result = verify(trace)
    assert (result.failures, result.stopped_early, result.differences) == (0, 0, ()), result.output
    assert result.compared >= trace.call_count - len(calls_to(trace, "clGetPlatformIDs"))
