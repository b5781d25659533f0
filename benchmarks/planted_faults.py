"""Defined programs that a simulated driver miscompiles. At least 9 in 10 must get the verdict `driver`."""

import argparse
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from random import Random

from benchmarks import cases
from benchmarks.generated.faults import KINDS, generate
from benchmarks.generated.screening import Host, defined_parts_agree, values_differ
from benchmarks.generated.trials import BROKEN, DRIVER, Trial, parse_arguments, run_trials
from tests.simulated.build import build_miscompiler

_FRUITLESS_PROGRAMS = 10  # in a row, after which the faults of a kind are taken not to show here


def _trial(kind: str, number: int, host: Host, arguments: argparse.Namespace) -> Trial | None:
    """The fault must show, and the reference must agree with the PoCL that lacks it."""
    kernel, fault = generate(kind, arguments.seed, number)
    pocl = Path(cases.POCL)
    directory = arguments.work / "drivers" / f"{fault.pattern}>{fault.replacement}".encode().hex()
    faulty = build_miscompiler(fault.pattern, fault.replacement, pocl, directory).icd

    def result(icd: Path) -> str | None:
        return host.results([kernel], icd, screening=False).get(kernel.name)

    got, right = result(faulty), result(pocl)
    if not (got and right and values_differ(kernel, got, right)):
        return None
    others = [icd for icd in arguments.drivers if icd != pocl]
    Random(f"{arguments.seed} {kernel.name}").shuffle(others)
    for reference in (*others, pocl):
        expected = result(reference)
        if (
            expected
            and not values_differ(kernel, expected, right)
            and defined_parts_agree(kernel, expected, right)
        ):
            return Trial(kernel, faulty, reference, expected)
    return None


def trials_of(kind: str, host: Host, arguments: argparse.Namespace) -> Iterator[Trial]:
    fruitless = 0
    for number in count():
        trial = _trial(kind, number, host, arguments)
        fruitless = 0 if trial else fruitless + 1
        if trial:
            yield trial
        elif fruitless == _FRUITLESS_PROGRAMS:
            return


def main() -> None:
    judged = run_trials(trials_of, parse_arguments(__doc__, KINDS, 100, "planted-faults"))
    missed = [one for one in judged if one.verdict != DRIVER]
    for one in missed:
        print(f"{one.verdict}: {one.directory}")
    print(f"{len(judged) - len(missed)} of {len(judged)} got `driver`; 9 in 10 must.")
    sys.exit(10 * len(missed) > len(judged) or any(one.verdict == BROKEN for one in missed))


if __name__ == "__main__":
    main()
