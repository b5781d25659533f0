"""A directory of clmin's on a Windows machine, and the way to start the executor there."""

import os
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath

from clmin import timeouts
from clmin.errors import BadInput, MachineLacks
from clmin.hosts.options import SiteOptions
from clmin.hosts.scratch import Scratch
from clmin.logs import log
from clmin.native.build import Binaries, binaries
from clmin.native.systems import WINDOWS

WINE = "wine:"
_ELEVATED = "--icd has no effect on {}: the loader heeds only the registry in an elevated process"


@dataclass(frozen=True)
class Facts:
    """native/executor/windows/machine.c finds them. A program that is missing is empty."""

    drivers: tuple[str, ...]  # in the registry
    processors: str
    memory_bytes: str
    directory: str
    is_elevated: str = ""
    loader: str = ""
    python: str = ""
    compiler: str = ""


def windows_binaries(cc: str = "") -> Binaries:
    """Those of the wheel, or MinGW's. Where there are neither, `cc` builds them."""
    try:
        return binaries(system=WINDOWS)
    except MachineLacks:
        if not cc:
            raise
        return binaries(cc, WINDOWS)


def driver_environment(library: str) -> dict[str, str | None]:
    """Makes the loader list that driver first. It cannot be made to leave the others out."""
    return {"OCL_ICD_FILENAMES": str(PureWindowsPath(library)), "CLMIN_LIBRARY": None}


class WindowsMachine(ABC):
    name: str
    directory: str  # as that machine names it, with forward slashes
    executor: str  # the same
    parts: Binaries
    environment: dict[str, str] | None = None  # for `command`
    is_near = True  # it shares this machine's files and its terminal

    @abstractmethod
    def command(self, *words: str) -> list[str]:
        """Returns what runs the executor there with those words."""

    @abstractmethod
    def name_of(self, path: Path) -> str:
        """Returns its name there, for a file that the user has named."""

    @abstractmethod
    def send(self, file: Path) -> str:
        """Makes a file of clmin's available there, and returns its name."""

    @abstractmethod
    def mirroring(self, directory: Path) -> AbstractContextManager[str]:
        """Gives a directory there, whose contents end up in this one."""

    @abstractmethod
    def close(self) -> None: ...

    def recover(self) -> None:
        """As for a site."""
        return

    def stop_waiting(self) -> None:
        return

    def ask(self, *words: str) -> "subprocess.CompletedProcess[bytes]":
        # Wine's server would hold a pipe for errors open.
        with Scratch() as scratch, (scratch.path / "errors").open("w+b") as errors:
            try:
                done = subprocess.run(
                    self.command(*words),
                    env=self.environment,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    timeout=timeouts.SETUP,
                )
            except subprocess.TimeoutExpired:
                raise MachineLacks(f"{self.name} does not answer") from None
            errors.seek(0)
            done.stderr = errors.read()
        return done

    @cached_property
    def facts(self) -> Facts:
        done = self.ask("facts")
        rows = [
            line.split("\t", 1) for line in done.stdout.decode(errors="replace").splitlines() if "\t" in line
        ]
        if done.returncode or not rows:
            said = done.stderr.decode(errors="replace").strip()[-500:]
            raise MachineLacks(f"the executor does not run on {self.name}: {said or 'it says nothing'}")
        drivers = tuple(dict.fromkeys(value for name, value in rows if name == "driver"))
        return Facts(drivers, **{name: value for name, value in rows if name != "driver"})

    def chosen_driver(self, options: SiteOptions) -> dict[str, str | None]:
        """Returns the variables for --icd and --library, which both name a DLL."""
        if not (chosen := options.library or options.icd):
            return {"CLMIN_LIBRARY": None}
        if not options.library and self.facts.is_elevated:
            log.warning(_ELEVATED.format(self.name))
        library = self.name_of(chosen)
        return driver_environment(library) | ({"CLMIN_LIBRARY": library} if options.library else {})


class ThisWindows(WindowsMachine):
    name = "this machine"

    def __init__(self, cc: str = "") -> None:
        self.parts = windows_binaries(cc)
        self.executor = self.send(self.parts.executor)
        self._scratch = Scratch()
        self.directory = self.send(self._scratch.path)

    def command(self, *words: str) -> list[str]:
        return [str(self.parts.executor), *words]

    def name_of(self, path: Path) -> str:
        if not path.is_file():
            raise BadInput(f"{path}: no such file")
        return self.send(path)

    def send(self, file: Path) -> str:
        return file.resolve().as_posix()

    @contextmanager
    def mirroring(self, directory: Path) -> Iterator[str]:
        yield self.send(directory)

    def close(self) -> None:
        self._scratch.close()


class Wine(ThisWindows):
    """The prefix of the environment."""

    name = WINE

    def __init__(self, cc: str = "") -> None:
        if not shutil.which("wine"):
            raise MachineLacks(f"{WINE} needs wine; on Debian or Ubuntu: apt-get install wine wine64")
        self._prefix = Path(os.environ.get("WINEPREFIX") or Path.home() / ".wine")
        if not (self._prefix / "dosdevices").is_dir():
            raise MachineLacks(
                f"{self._prefix} is not a Wine prefix; set WINEPREFIX, or make one with wineboot"
            )
        # Wine's own remarks would pass for a driver's last words.
        self.environment = {"WINEDEBUG": "-all", **os.environ}
        super().__init__(cc)

    def command(self, *words: str) -> list[str]:
        return ["wine", *super().command(*words)]

    def send(self, file: Path) -> str:
        real = file.resolve()
        for drive in sorted(self._prefix.glob("dosdevices/?:")):
            if real.is_relative_to(root := drive.resolve()):
                return f"{drive.name.upper()}/{real.relative_to(root)}"
        raise MachineLacks(f"no drive of {self._prefix} holds {real}; add one with winecfg")
