"""The choices that a user can make about where replays run."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from clmin.errors import BadInput, require_within

if TYPE_CHECKING:
    from clmin.replay.pool import Host

MOST_JOBS = 256


@dataclass(frozen=True)
class SiteOptions:
    icd: Path | None = None
    library: Path | None = None
    sandbox: bool = True
    cc: str = ""
    memory_bytes: int = 0  # for one run; 0 shares most of the machine's memory among the workers
    targets: tuple[str, ...] = ()
    runner: tuple[str, ...] = ()  # an emulator, which runs what `cc` builds
    reboot_is_failure: bool = False
    reconnect_seconds: float = 600

    def __post_init__(self) -> None:
        if self.runner and self.targets:
            raise BadInput("give only one of --runner and --target")
        if self.runner and not self.cc:
            raise BadInput("--runner needs --cc, a compiler for the processor that it emulates")
        if self.reboot_is_failure and not self.targets:
            raise BadInput("--reboot-is-failure needs --target")


# Given the options, whether workers may fork, and whether those of one machine may share its devices.
OpenCluster = Callable[[SiteOptions, bool, bool], AbstractContextManager[Sequence["Host"]]]


@dataclass(frozen=True)
class MachineOptions:
    site: SiteOptions = field(default_factory=SiteOptions)
    jobs: int | None = None
    platform: str | None = None
    device: str | None = None
    cluster: OpenCluster | None = None  # Dask is optional, so whoever asks for it brings it

    def __post_init__(self) -> None:
        require_within("jobs", self.jobs, 1, MOST_JOBS, int)
        if self.cluster and self.site.targets:
            raise BadInput("give only one of --scheduler and --target")
