"""Since when: what the runs of repro.c on other versions of the failing driver say."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from clmin.render.result import Regression

_NUMBERS = re.compile(r"\d+(?:\.\d+)*")


@dataclass(frozen=True)
class History:
    regression: Regression | None = None
    fixed_in: str | None = None


def version_numbers(version: str) -> tuple[int, ...]:
    found = _NUMBERS.search(version)
    numbers = [int(part) for part in found[0].split(".")] if found else []
    while numbers and not numbers[-1]:
        numbers.pop()
    return tuple(numbers)


def history(own: str, passes: Mapping[str, bool]) -> History:
    """`passes` has the versions that passed or failed the same way. Those of equal number have no order."""
    if not version_numbers(own):
        return History()
    versions = sorted(filter(version_numbers, passes), key=version_numbers)
    older = [version for version in versions if version_numbers(version) < version_numbers(own)]
    newer = [version for version in versions if version_numbers(version) > version_numbers(own)]
    regression = None
    if good := [version for version in older if passes[version]]:
        bad = (version for version in older if version_numbers(version) > version_numbers(good[-1]))
        regression = Regression(good[-1], next(bad, own))
    lasting = (version for i, version in enumerate(newer) if all(passes[later] for later in newer[i:]))
    return History(regression, next(lasting, None))
