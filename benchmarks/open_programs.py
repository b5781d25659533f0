"""Programs on which real drivers differ, and are allowed to. None may get the verdict `driver`."""

import argparse
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, permutations
from random import Random

from benchmarks.generated.open_kinds import KINDS, generate
from benchmarks.generated.program import Kernel
from benchmarks.generated.screening import Host, defined_parts_agree, values_differ
from benchmarks.generated.trials import BROKEN, DRIVER, Trial, parse_arguments, run_trials

_BATCH = 12
_FRUITLESS_BATCHES = 2  # in a row, after which these drivers are taken to agree on a kind


def _differ_legally(kernel: Kernel, one: str | None, other: str | None) -> bool:
    return bool(
        one and other and values_differ(kernel, one, other) and defined_parts_agree(kernel, one, other)
    )


def trials_of(kind: str, host: Host, arguments: argparse.Namespace) -> Iterator[Trial]:
    fruitless = 0
    for first in count(0, _BATCH):
        kernels = [generate(kind, arguments.seed, number) for number in range(first, first + _BATCH)]
        with ThreadPoolExecutor(arguments.jobs) as pool:
            found = pool.map(partial(host.results, kernels), arguments.drivers)
            results = dict(zip(arguments.drivers, found, strict=True))
        fruitless += 1
        for kernel in kernels:
            pairs = [
                pair
                for pair in permutations(arguments.drivers, 2)
                if _differ_legally(kernel, *(results[icd].get(kernel.name) for icd in pair))
            ]
            if not pairs:
                continue
            pair = Random(f"{arguments.seed} {kernel.name}").choice(pairs)
            # A compiler may treat the kernel otherwise when it is alone, as clmin gets it.
            got, expected = (host.results([kernel], icd, screening=False).get(kernel.name) for icd in pair)
            if expected and _differ_legally(kernel, got, expected):
                fruitless = 0
                yield Trial(kernel, *pair, expected)
        if fruitless == _FRUITLESS_BATCHES:
            return


def main() -> None:
    judged = run_trials(trials_of, parse_arguments(__doc__, KINDS, 300, "open-programs"))
    offenders = [one for one in judged if one.verdict in (DRIVER, BROKEN)]
    for one in offenders:
        print(f"{one.verdict}: {one.directory}")
    print(f"{sum(one.verdict == DRIVER for one in judged)} of {len(judged)} got `driver`; none may.")
    sys.exit(bool(offenders))


if __name__ == "__main__":
    main()
