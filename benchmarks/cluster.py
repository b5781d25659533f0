"""What it costs and gains to run replays elsewhere.

python -m benchmarks cluster dask    replays that mostly wait, on 1, 2, 4 and 8 Dask workers
python -m benchmarks cluster ssh     a PoCL crash shrunk locally and through an sshd on loopback
"""

import argparse
import contextlib
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.table import heading, row
from tests.simulated.build import build_client, build_driver
from tests.support import POCL, PROGRAMS, clmin, compile_c
from tests.targets.machines import SshServer, local_cluster

WAIT_SECONDS, REPLAYS, ROUNDS = 1, 32, 5


def timed(*args, cwd, env=None):
    started = time.monotonic()
    done = clmin(*args, "--json", cwd=cwd, env=env)
    assert done.returncode in (0, 1) and done.stdout, done.stderr
    return time.monotonic() - started, json.loads(done.stdout)


def dask(directory: Path) -> None:
    driver = ("--icd", build_driver("poison", directory).icd)
    clmin("record", *driver, build_client("clear_and_copy", directory), cwd=directory)
    # The "emulator" only waits, as a replay does for a slow device.
    waiting = (*driver, "--cc", "cc", "--runner", f"""sh -c 'sleep {WAIT_SECONDS}; exec "$@"' sh""")
    clmin("doctor", *waiting)
    heading("workers", f"{REPLAYS} replays, s", "shrink, s", "its replays", "calls left")
    for workers in (1, 2, 4, 8):
        with local_cluster(workers) as cluster:
            where = (*waiting, "--scheduler", cluster.scheduler_address)
            replaying, _ = timed("replay", "trace.jsonl", "--times", REPLAYS, *where, cwd=directory)
            shrinking, result = timed("shrink", "trace.jsonl", *where, cwd=directory)
        row(workers, f"{replaying:.1f}", f"{shrinking:.1f}", result["replays"], result["calls_after"])


def ssh(directory: Path) -> None:
    os.environ["OCL_ICD_VENDORS"] = POCL
    clmin("record", compile_c(PROGRAMS / "subbuffer_copy_rect.c", directory), cwd=directory)
    (directory / "sshd").mkdir()
    with contextlib.ExitStack() as stack:
        server = SshServer(directory / "sshd", has_pyopencl=True)
        stack.callback(server.stop)
        places = {"local": (), "ssh": ("--target", server.url)}
        seconds = {place: [] for place in places}
        results = {}
        # The first round, which may build the C parts, is not counted.
        for _ in range(1 + ROUNDS):
            for place, where in places.items():
                shrink = ("shrink", "trace.jsonl", "--no-other-drivers", *where)
                taken, results[place] = timed(*shrink, cwd=directory, env=server.env)
                seconds[place].append(taken)
    heading("where", f"median of {ROUNDS}, s", "range, s", "first, s", "calls left", "runs of repro.py")
    for place, (first, *rest) in seconds.items():
        times = (f"{statistics.median(rest):.2f}", f"{min(rest):.2f} to {max(rest):.2f}", f"{first:.2f}")
        row(place, *times, results[place]["calls_after"], results[place]["repro_py"]["runs"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=("dask", "ssh"))
    with tempfile.TemporaryDirectory() as scratch:
        {"dask": dask, "ssh": ssh}[parser.parse_args().what](Path(scratch))
