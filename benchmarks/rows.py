"""The failing programs that are measured, and how each is made."""

import shlex
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import clmin
from benchmarks import cases, clsmith
from tests.programs.long_kernel import application

PROGRAMS = Path(__file__).parent / "programs"
_INSTALLED = Path("/etc/OpenCL/vendors")
_FFMPEG = (
    "ffmpeg -nostdin -v error -init_hw_device opencl=o:0.0 -filter_hw_device o -f lavfi "
    "-i testsrc=s=320x240:d=1 -vf format=yuv420p,hwupload,avgblur_opencl,hwdownload,format=yuv420p -f md5 -"
)


class Lacking(Exception):
    """Its text says what."""


@dataclass(frozen=True)
class Needs:
    drivers: Path | None
    python: str
    clsmith: Path | None

    def icd(self, driver: str) -> Path:
        places = [_INSTALLED / f"{driver}.icd"]
        places += (self.drivers / driver).glob("etc/OpenCL/vendors/*.icd") if self.drivers else ()
        if not (found := next(filter(Path.exists, places), None)):
            raise Lacking(f"the driver {driver}")
        return found


Maker = Callable[[Needs, Path], Sequence[str | Path]]  # gives the command, which runs in that directory


@dataclass(frozen=True)
class Row:
    make: Maker
    driver: str = ""  # by default the one that the environment selects, or PoCL
    reference: str = ""
    options: tuple[str, ...] = ()
    jobs: int = 0  # by default, as --jobs says
    peers_reduce: Literal["program", "kernel", ""] = ""


def _c(text: Callable[[], str]) -> Maker:
    def make(needs: Needs, directory: Path) -> list[Path]:
        (source := directory / "app.c").write_text(text())
        return [cases.compile_c(source)]

    return make


def _program(path: Path) -> Maker:
    return _c(lambda: f'#include "{path}"\n')


def _buried(name: str, calls: int) -> Row:
    return Row(
        lambda _, directory: [cases.compile_c(cases.buried(name, calls, directory))], peers_reduce="program"
    )


def _script(name: str, package: str) -> Maker:
    def make(needs: Needs, directory: Path) -> list[str | Path]:
        if subprocess.run([needs.python, "-c", f"import {package}"], capture_output=True).returncode:
            raise Lacking(f"--python with {package}")
        return [needs.python, PROGRAMS / name]

    return make


def _ffmpeg(needs: Needs, directory: Path) -> list[str]:
    if not shutil.which("ffmpeg"):
        raise Lacking("ffmpeg")
    return shlex.split(_FFMPEG)


def _generated(seed: int, *features: str) -> Maker:
    def make(needs: Needs, directory: Path) -> list[str | Path]:
        if not needs.clsmith:
            raise Lacking("--clsmith")
        return clsmith.Generator(needs.clsmith).program(seed, features, directory)

    return make


_SEED_17 = _generated(17, "--inter_thread_comm")
_CRASHES = {
    **dict.fromkeys(cases.USUAL_CASES, ()),
    **dict.fromkeys(("build_at_exit", "cancel_long_chain", "mapped_index_oob", "private_array_stack"), ()),
    **dict.fromkeys(("short_host_buffer", "small_stack_build", "svm_stale_link", "use_after_release"), ()),
    "failed_event_hang": ("--app-timeout", "2"),
    "flaky_double_cancel": ("--attempts", "100"),
}
_BURIED = {
    size: {f"{name}-{size}": _buried(name, size) for name in cases.USUAL_CASES} for size in (1000, 10_000)
}
_KERNELS = {
    "silx": Row(_script("median_filter.py", "silx"), "pocl5", peers_reduce="kernel"),
    "extremes": Row(_program(PROGRAMS / "extremes.c"), "pocl5", "pocl7", peers_reduce="kernel"),
    "vkfft": Row(_script("transform.py", "pyvkfft"), "pocl7", "pocl6", ("--budget", "120"), 0, "kernel"),
    "pyfai": Row(
        _script("azimuthal_median.py", "pyFAI"), "pocl5", "", ("--app-timeout", "40", "--budget", "100")
    ),
    "demo": Row(_program(Path(clmin.__file__).parent / "commands/demo.c"), "", "oclgrind"),
    "ffmpeg": Row(_ffmpeg, "mesa", peers_reduce="kernel"),
    "large": Row(_c(lambda: application(140, 100 << 20))),
}
_LIMIT = ("--budget", "240")
_GENERATED = {
    "k6-crash": Row(_generated(6, "--atomic_reductions", "--vectors"), "pocl7", "", _LIMIT, 1, "kernel"),
    "k17-wrong": Row(_SEED_17, "pocl", "pocl7", _LIMIT, 1, "kernel"),
    "k17-crash": Row(_SEED_17, "rusticl", "", _LIMIT, 1, "kernel"),
}
ROWS = {
    **_KERNELS,
    **_GENERATED,
    **_BURIED[1000],
    **_BURIED[10_000],
    **{name: Row(_program(cases.PROGRAMS / f"{name}.c"), options=more) for name, more in _CRASHES.items()},
}
GROUPS = {
    "kernels": list(_KERNELS),
    "generated": list(_GENERATED),
    "buried": list(_BURIED[1000]),
    "buried-deep": list(_BURIED[10_000]),
    "crashes": list(_CRASHES),
}
