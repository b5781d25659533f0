"""The choices that a user can make about where replays run."""

import importlib.util
import operator
import shlex
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from clmin.errors import BadInput, MachineLacks
from clmin.options import Option, Options

if TYPE_CHECKING:
    from clmin.replay.pool import Host

_where = partial(Option, "Where replays run")


def _words(option: str, command: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(command))
    except ValueError as error:
        raise BadInput(f"{option}: {error}") from None


def _as_words(values: Sequence[object]) -> tuple[str, ...]:
    return tuple(map(str, values))


@dataclass(frozen=True)
class SiteOptions(Options):
    icd: Annotated[
        Path | None,
        _where("--icd FILE", "Use only the driver of this .icd file; on Windows, a DLL.", Path, Path),
    ] = None
    library: Annotated[Path | None, _where("--library FILE", "Load this library, with no loader.", Path)] = (
        None
    )
    sandbox: Annotated[
        bool,
        _where(
            "--no-sandbox",
            "Do not confine replays. They can then read and change your files.",
            convert=operator.not_,
        ),
    ] = True
    exposed: Annotated[
        tuple[str, ...],
        _where("--expose WHAT", "Let replays read this path, or this variable, too.", list[str], _as_words),
    ] = ()
    cc: Annotated[
        str, _where("--cc COMMAND", "The C compiler; with --target or --runner, a cross compiler.", str)
    ] = ""
    # 0 shares most of the machine's memory among the workers.
    memory_bytes: Annotated[
        int,
        _where(
            "--memory-limit MIB",
            "The most memory that one replay may use.",
            int,
            lambda mib: mib << 20,
            (0, None),
        ),
    ] = 0
    targets: Annotated[
        tuple[str, ...],
        _where(
            "--target URL",
            "Run on ssh://user@host:port, adb://serial or wine:. Several share the work.",
            list[str],
            tuple,
        ),
    ] = ()
    runner: Annotated[
        tuple[str, ...],
        _where(
            "--runner COMMAND",
            "Run under an emulator, e.g. 'qemu-arm -L SYSROOT'; needs --cc.",
            str,
            partial(_words, "--runner"),
        ),
    ] = ()
    reboot_is_failure: Annotated[
        bool, _where("--reboot-is-failure", "The failure is that the target reboots.")
    ] = False
    reconnect_seconds: Annotated[
        float,
        _where(
            "--reconnect-timeout SECONDS",
            "How long to wait for a lost target; 600 by default.",
            float,
            within=(0, None),
        ),
    ] = 600
    witnesses: tuple[Path, ...] = ()  # the .icd files of other drivers that jobs may select

    def __post_init__(self) -> None:
        super().__post_init__()
        _words("--cc", self.cc)
        if self.runner and self.targets:
            raise BadInput("give only one of --runner and --target")
        if self.runner and not self.cc:
            raise BadInput("--runner needs --cc, a compiler for the processor that it emulates")
        if self.reboot_is_failure and not self.targets:
            raise BadInput("--reboot-is-failure needs --target")


# Given the options, whether workers may fork, whether those of one machine may share its devices, and
# whether they must have a sandbox.
OpenCluster = Callable[[SiteOptions, bool, bool, bool], AbstractContextManager[Sequence["Host"]]]


def _cluster_at(scheduler: str) -> OpenCluster | None:
    """Dask is optional, and slow to import."""
    if not scheduler:
        return None
    if not importlib.util.find_spec("distributed"):
        raise MachineLacks("--scheduler needs Dask: pip install 'clmin[cluster]'")
    from clmin.hosts.cluster import open_cluster

    return partial(open_cluster, scheduler)


@dataclass(frozen=True)
class MachineOptions(Options):
    site: SiteOptions = field(default_factory=SiteOptions)
    jobs: Annotated[
        int | None,
        _where(
            "--jobs -j N",
            "Replays at once: by default one for each core on a CPU driver, and one on a GPU.",
            int,
            within=(1, 256),
        ),
    ] = None
    platform: Annotated[
        str | None, _where("--platform NAME", "Replay on this platform: part of its name, or its index.", str)
    ] = None
    device: Annotated[
        str | None, _where("--device NAME", "Replay on this device: part of its name, or its index.", str)
    ] = None
    cluster: Annotated[
        OpenCluster | None,
        _where("--scheduler ADDRESS", "Run replays on the workers of this Dask scheduler.", str, _cluster_at),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cluster and self.site.targets:
            raise BadInput("give only one of --scheduler and --target")
