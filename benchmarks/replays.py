"""How many replays go to deleting calls. These are counts, so the machine's load does not matter.

    python -m benchmarks replays [fake] [simulated] [buried]

fake       k needed calls that no slice finds, against log2 C(n,k), the fewest replays that can find them
simulated  the same, with the simulated driver's leak and poison faults
buried     real crashes from tests/programs, buried in a valid workload
"""

import argparse
import math
import random
import statistics
import tempfile
from pathlib import Path

from benchmarks import cases, table
from clmin.reduce.search import DELETING_PASSES, DELETION_ALONE, search
from tests.programs.workload import Workload
from tests.reduce.fakes import FakeOracle, hidden_causes, ids_of, plain_reducer, plain_trace, with_setup
from tests.simulated.build import build_driver

_SEEDS = 5
_FILL = "clEnqueueFillBuffer(queue, {0}, work_data, {1}, 0, 1024, 0, NULL, NULL); clFinish(queue);"
_CREATE = "clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 1024, work_data, NULL);"
# For each fault: the causes, which are scattered; the call that fails; k; and clmin's options.
_FAULTS = {
    "poison": (
        [_FILL.format("work_pool[0]", 16)],
        "clEnqueueCopyBuffer(queue, work_pool[1], work_pool[2], 0, 0, 64, 0, NULL, NULL);",
        1,
        (),
    ),
    "leak": (
        [f"{{ cl_mem m = {_CREATE} {_FILL.format('m', 4)} clReleaseMemObject(m); }}"] * 3,
        "cl_int error; clCreateBuffer(context, CL_MEM_READ_WRITE, 1024, NULL, &error); return !!error;",
        3,  # three fills; the creations follow from them
        ("--error", "CL_OUT_OF_RESOURCES"),
    ),
}


class _BufferWorkload(Workload):
    """Neither runs kernels, which the simulated driver cannot, nor sets off its faults."""

    def opening(self) -> list[str]:
        return [line for line in super().opening() if "work_pool" in line]

    def _launch(self) -> list[str]:
        return self._write()

    def _copy(self) -> list[str]:
        return self._read()

    def _replace(self) -> list[str]:
        return self._query()


def _bits(calls: int, causes: int) -> float:
    return math.log2(math.comb(calls, causes))


def _fake_replays(calls: int, causes: int, seed: int) -> int:
    trace = plain_trace(calls, seed)
    needed = with_setup(trace, hidden_causes(trace, causes, seed))
    reducer = plain_reducer(trace, FakeOracle(lambda candidate: needed <= ids_of(candidate)))
    search(reducer, DELETION_ALONE)
    assert ids_of(reducer.best) == needed
    deleting = {shrink_pass.__name__ for shrink_pass in DELETING_PASSES}
    return sum(counts.attempts for name, counts in reducer.statistics.items() if name in deleting)


def fake(calls: int) -> None:
    table.heading("k", "log2 C(n,k)", "mean replays", "most", "mean / bound")
    for causes in (1, 2, 4, 8, 16):
        replays = [_fake_replays(calls, causes, seed) for seed in range(_SEEDS)]
        bits, mean = _bits(calls, causes), statistics.mean(replays)
        table.row(causes, f"{bits:.0f}", f"{mean:.0f}", max(replays), f"{mean / bits:.2f}")


def _scattered(causes: list[str], ending: str, calls: int) -> str:
    workload = _BufferWorkload(1, ["queue"])
    cuts = sorted(random.Random(1).sample(range(calls), len(causes)))
    body = ["create_context();", "create_queue();", *workload.opening()]
    for start, end, step in zip([0, *cuts], [*cuts, calls], [*causes, ending], strict=True):
        body += [*workload.stretch(end - start), step]
    include = f'#include "{cases.PROGRAMS / "setup.h"}"'
    return "\n".join([include, *workload.declarations(), "int main(void) {", *body, "}", ""])


def simulated(calls: int, directory: Path, jobs: int) -> None:
    table.heading("fault", "k", "log2 C(n,k)", "calls left", "call_replays", "/ bound", "all replays")
    for fault, (causes, ending, count, options) in _FAULTS.items():
        place = directory / fault
        env = cases.environment(place, str(build_driver(fault, directory / "drivers").icd))
        source = place / "app.c"
        source.write_text(_scattered(causes, ending, calls))
        trace = cases.record([cases.compile_c(source)], place, env)
        result = cases.shrink(trace, place / "repro", env, jobs, *options).result
        bits, replays = _bits(result["calls_before"], count), result["call_replays"]
        table.row(
            fault,
            count,
            f"{bits:.0f}",
            result["calls_after"],
            replays,
            f"{replays / bits:.2f}",
            result["replays"],
        )


def buried(names: list[str], calls: int, directory: Path, jobs: int) -> None:
    table.heading("case", "calls", "calls left", "call_replays", "all replays", "seconds")
    for name in names:
        place = directory / name
        env = cases.environment(place)
        trace = cases.record([cases.compile_c(cases.buried(name, calls, place))], place, env)
        shrunk = cases.shrink(trace, place / "repro", env, jobs)
        counts = (shrunk.result[key] for key in ("calls_before", "calls_after", "call_replays", "replays"))
        table.row(name, *counts, f"{shrunk.seconds:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["fake", "simulated", "buried"])
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--cases", nargs="+", default=list(cases.USUAL_CASES))
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="clmin-benchmark-") as name:
        parts = {
            "fake": lambda: fake(options.calls),
            "simulated": lambda: simulated(options.calls, Path(name), options.jobs),
            "buried": lambda: buried(options.cases, options.calls, Path(name), options.jobs),
        }
        if unknown := set(options.parts) - parts.keys():
            parser.error(f"no such part: {', '.join(unknown)}")
        for part in options.parts:
            parts[part]()


if __name__ == "__main__":
    main()
