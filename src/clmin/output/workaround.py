"""DIR.work/workaround.toml, and what the terminal says to do today. Neither is sent."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from clmin.api.workarounds import FILE_VARIABLE
from clmin.explain.explanation import Explanation, Tried
from clmin.explain.on_application import for_driver
from clmin.files import write_files
from clmin.native.systems import LINUX
from clmin.rerun.rules import as_toml
from clmin.trace.failure import Failure
from clmin.trace.model import Description

FILE = "workaround.toml"
_HOW = (
    f"Use it with `clmin apply {FILE} -- CMD`. Without clmin, on Linux, set {FILE_VARIABLE} to this file and "
    f"LD_PRELOAD or OPENCL_LAYERS to {LINUX.workaround.file}, which `clmin doctor` finds."
)


def _new_name(work: Path, content: bytes) -> str:
    """A file from an earlier run may be in use, or edited, so it is kept under another name."""
    path = work / FILE
    if path.exists() and path.read_bytes() != content:
        names = (path.with_name(f"{path.stem}-{number}{path.suffix}") for number in range(1, 1 << 30))
        path.rename(
            next(name for name in names if not name.exists() or name.read_bytes() == path.read_bytes())
        )
    return FILE


def write_workaround(
    work: Path, explanation: Explanation, failure: Failure, driver: tuple[Description, Description]
) -> Tried | None:
    """Returns the best one that holds and can be made from outside, if there is any."""
    best = next((each for each in explanation.reported if each.holds and each.change.rules), None)
    if best and best.change.rules:
        remarks = (
            f"Against: {failure.headline()}.",
            f"{best.change.advice}.",
            *best.change.details,
            best.note,
            _HOW,
        )
        content = as_toml(for_driver(best.change.rules, driver), remarks)
        write_files(work, {_new_name(work, content): content})
    return best


def things_to_do(
    explanation: Explanation, written: Tried | None, work: Path, command: Sequence[str]
) -> Iterator[tuple[str, ...]]:
    """Yields the lines of each choice, the best first."""
    offered = [each for each in explanation.reported if each.on_application is not False]
    lines = []
    if all(each.is_another_driver for each in offered) and explanation.extent != "not":
        lines.append("No workaround was found on this driver.")
    if explanation.extent == "partly" and not any(
        each.holds and not each.is_another_driver for each in offered
    ):
        lines.append("There was no time to try every workaround; for that, add --resume --explain-for 300.")
    for each in offered:
        lines += [f"{each.change.advice}. {each.note}", *(f"  {detail}" for detail in each.change.details)]
        if each is written:
            file = os.path.relpath(work / FILE)
            lines.append(f"  To run it so: clmin apply {shlex.quote(file)} -- {shlex.join(command) or 'CMD'}")
        yield tuple(lines)
        lines = []
    if lines:
        yield tuple(lines)
