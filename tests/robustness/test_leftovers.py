"""No process, file, descriptor or memory is left behind, by a kill or by many replays."""

import gc
import os
import re
import tracemalloc
from pathlib import Path

import pytest

from clmin.hosts.machine import open_machine
from clmin.hosts.options import MachineOptions, SiteOptions
from clmin.run.runner import Conditions, Goal, Runner
from clmin.trace.reader import read_trace
from tests.robustness.watching import processes_with, wait_until
from tests.support import compile_c

# A driver that starts a daemon, litters, and never finishes loading.
UNRULY = r"""
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
int clGetPlatformIDs(void)
{
    if (chdir(getenv("TMPDIR"))) {}
    mkdir("locked", 0700), mkdir("locked/inner", 0700), chmod("locked", 0);
    if (!fork() && setsid() && !fork()) execlp("sleep", "stray", "1000", NULL);
    for (;;) usleep(1000);
}
"""


def kill_once_running(place, process, name):
    wait_until(lambda: process.poll() or any(line.startswith(name) for line in place.processes().values()))
    assert process.poll() is None, process.communicate()
    process.kill()
    process.wait()
    place.wait_until_clean()
    process.communicate()


@pytest.mark.parametrize("options", [(), ("--no-sandbox",)])
@pytest.mark.parametrize("device_type", [2, 4], ids=["while loading", "during a run"])
def test_sigkill(options, device_type, crash, place):
    library = compile_c(UNRULY, place.directory, "-shared", "-fPIC")
    # Only for a CPU device does the worker load the driver itself.
    text = "".join(crash[0].read_text().splitlines(True)[:9])
    (place.directory / "t").write_text(re.sub(r'"type": ?\d+', f'"type":{device_type}', text))
    kill_once_running(place, place.start("replay", "t", "--library", library, *options), "stray")


def test_sigkill_while_recording(place):
    process = place.start("record", "--", "sh", "-c", "setsid sleep 1000 & wait")
    kill_once_running(place, process, "sleep")


def holdings(scratch):
    """Counts that must not change, and the workers' memory in KiB."""
    gc.collect()
    processes = [Path("/proc", str(number)) for number in sorted(processes_with(scratch))]
    descriptors = [len(os.listdir(path / "fd")) for path in (Path("/proc/self"), *processes)]
    children = [(path / "task" / path.name / "children") for path in processes]
    unreaped = [path.read_text() for path in children if path.exists()]
    sizes = [re.search(r"VmData:\s*(\d+)", (path / "status").read_text())[1] for path in processes]
    return (processes, unreaped, descriptors, sorted(scratch.rglob("*"))), sum(map(int, sizes))


@pytest.mark.parametrize("sandbox", [True, False])
@pytest.mark.parametrize("replays", [100, pytest.param(10_000, marks=pytest.mark.slow)])
def test_many_replays(replays, sandbox, crash):
    whole = read_trace(crash[0])
    with open_machine(MachineOptions(SiteOptions(crash[1], sandbox=sandbox), jobs=1), whole) as machine:
        runner = Runner(machine.workers, Goal())

        def replay(times):
            """Forked and fresh, crashing, passing and cancelled."""
            for number in range(times):
                trace = whole.with_calls(whole.calls[: None if number % 2 else -1])
                run = runner.replay(trace, Conditions(fresh=number % 5 == 0))
                if number % 7 == 3:
                    run.cancel()
                seen = run.result()
                assert seen.failed == bool(number % 2) or number % 7 == 3

        tracemalloc.start()
        try:
            replay(50)
            (counts, native), python = holdings(machine.scratch), tracemalloc.get_traced_memory()[0]
            replay(replays)
            (later, later_native), later_python = (
                holdings(machine.scratch),
                tracemalloc.get_traced_memory()[0],
            )
        finally:
            tracemalloc.stop()
    print(f"growth: worker {later_native - native} KiB, Python {(later_python - python) >> 10} KiB")
    assert later == counts
    assert later_native - native <= 132 and later_python - python < 256 << 10
    assert not machine.scratch.exists() and not processes_with(machine.scratch)
