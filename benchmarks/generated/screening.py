"""Runs generated kernels on drivers, many in one program, and remembers what they gave."""

import hashlib
import json
import subprocess
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import cases
from benchmarks.generated.program import ITEMS, Kernel

_SECONDS = 120
# Floats that are closer than this would be let through by any comparison, and test nothing.
_RELATIVE_DIFFERENCE = 1e-3


class Host:
    """host.c, built once. A result is the text that it prints for a kernel."""

    def __init__(self, work: Path) -> None:
        self._program = work / "host"
        self._memory = work / "screened"
        self._memory.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            ["cc", Path(__file__).with_name("host.c"), "-o", self._program, "-lOpenCL"], check=True
        )

    def command(self, kernels: Sequence[Kernel], source: Path, expected: str = "") -> list[str]:
        options = " ".join(
            [kernels[0].core.options, *(word for kernel in kernels for word in kernel.defines)]
        )
        launches = (f"{kernel.name}:{kernel.core.local_size}:{expected}" for kernel in kernels)
        return [str(self._program), str(source), options.strip(), *launches]

    def results(self, kernels: Sequence[Kernel], icd: Path, screening: bool = True) -> dict[str, str]:
        """By name; a kernel that the driver refuses, or dies of, has none."""
        key = repr([icd, *((kernel.source(screening), kernel.core) for kernel in kernels)])
        file = self._memory / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"
        if file.exists():
            return json.loads(file.read_text())
        found: dict[str, str] = {}
        by_options = sorted(kernels, key=lambda kernel: kernel.core.options)
        for _, alike in groupby(by_options, key=lambda kernel: kernel.core.options):
            found |= self._run_all(list(alike), icd, screening)
        found = {name: result for name, result in found.items() if result != "-"}
        save(file, found)
        return found

    def _run_all(self, kernels: Sequence[Kernel], icd: Path, screening: bool) -> dict[str, str]:
        found = self._run(kernels, icd, screening) if kernels else {}
        if len(kernels) <= max(len(found), 1):
            return found
        # A launch that fails is the next one; a build that fails could be any kernel's doing.
        middle = len(kernels) // 2
        for rest in [kernels[len(found) + 1 :]] if found else [kernels[:middle], kernels[middle:]]:
            found |= self._run_all(rest, icd, screening)
        return found

    def _run(self, kernels: Sequence[Kernel], icd: Path, screening: bool) -> dict[str, str]:
        with TemporaryDirectory() as name:
            source = Path(name, "kernels.cl")
            source.write_text("".join(kernel.source(screening) for kernel in kernels))
            command, env = self.command(kernels, source), cases.on_driver(icd, Path(name))
            try:
                printed = subprocess.run(command, env=env, capture_output=True, timeout=_SECONDS).stdout
            except subprocess.TimeoutExpired as expired:
                printed = expired.stdout or b""
        lines = (line.partition(" ")[::2] for line in printed.decode(errors="replace").splitlines())
        return {name: result for name, result in lines if any(name == kernel.name for kernel in kernels)}


def save(file: Path, value: object) -> None:
    """Writes it whole or not at all, so that a run can be stopped at any time."""
    partial = file.with_suffix(".partial")
    partial.write_text(json.dumps(value))
    partial.replace(file)


def _thirds(result: str, dtype: str) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(result), dtype).reshape(3, ITEMS)


def values_differ(kernel: Kernel, one: str, other: str) -> bool:
    if kernel.core.type != "float":
        return not np.array_equal(_thirds(one, ">u4")[0], _thirds(other, ">u4")[0])
    values = (_thirds(result, ">f4")[0] for result in (one, other))
    with np.errstate(all="ignore"):
        return not np.allclose(*values, rtol=_RELATIVE_DIFFERENCE, atol=0, equal_nan=True)


def defined_parts_agree(kernel: Kernel, one: str, other: str) -> bool:
    """Whether the hashes are equal, and what the value amplifies is within its bound."""
    _, hashes, ulps = abs(_thirds(one, ">i4").astype(np.int64) - _thirds(other, ">i4"))
    return not hashes.any() and (not kernel.core.inexact or ulps.max() <= kernel.core.ulps)
