"""A Wine prefix of the tests' own, and programs built for it."""

import os
import shutil
import subprocess
from pathlib import Path

from clmin.native.systems import WINDOWS
from tests.simulated.build import HERE as SIMULATED
from tests.support import ROOT
from tests.targets.machines import require

PROGRAMS = Path(__file__).with_name("programs")
FETCHED = Path(os.environ.get("CLMIN_TEST_WINDOWS", ROOT / "build" / "windows"))  # by scripts/set-up-wine
_VENDORS = r"HKLM\SOFTWARE\Khronos\OpenCL\Vendors"
# No offer to install Mono or Gecko, no debugger, no menu entries; and never Wine's own OpenCL.
_OVERRIDES = "mscoree,mshtml=;winedbg.exe,winemenubuilder.exe=d;opencl=n;ucrtbase=n,b"


def on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


def compile_for_windows(output, *arguments):
    flags = ("-Wall", "-Wextra", "-Werror", "-idirafter", "/usr/include")
    subprocess.run([WINDOWS.compiler, *flags, "-o", output, *arguments], check=True)
    return output


def build_driver(fault, directory):
    """The simulated driver is called OpenCL.dll, so that beside a program it stands in for the loader."""
    directory.mkdir(parents=True, exist_ok=True)
    sources = sorted((SIMULATED / "driver").glob("*.c"))
    flags = (f"-DFAULT={fault}", "-shared", "-static", "-pthread")
    return compile_for_windows(directory / "OpenCL.dll", *sources, *flags)


class Prefix:
    def __init__(self, directory):
        require("wine", "wineserver", WINDOWS.compiler)
        self.directory = directory
        self.env = {"WINEPREFIX": str(directory), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": _OVERRIDES}
        directory.mkdir(exist_ok=True)
        self._quietly("wine", "wineboot", "--init")
        # In the session that has made a prefix, its desktop takes ten seconds to start.
        self._quietly("wineserver", "--wait")
        self._quietly("wineserver", "--persistent")
        self._quietly("wine", "wineboot")

    def _quietly(self, *command, check=True):
        """Wine's services would hold a pipe open."""
        quiet = subprocess.DEVNULL
        subprocess.run(
            command, env=os.environ | self.env, stdin=quiet, stdout=quiet, stderr=quiet, check=check
        )

    def install_loader(self, loader):
        shutil.copy(loader, self.directory / "drive_c/windows/system32/opencl.dll")

    def register(self, driver):
        """It becomes the only one."""
        self._quietly("wine", "reg", "delete", _VENDORS, "/f", check=False)
        self._quietly("wine", "reg", "add", _VENDORS, "/v", on_windows(driver), "/t", "REG_DWORD", "/d", "0")

    def set_variable(self, name, value):
        self._quietly("wine", "reg", "add", r"HKCU\Environment", "/v", name, "/d", value, "/f")

    def close(self):
        self._quietly("wineserver", "--kill", check=False)
        self._quietly("wineserver", "--wait")
        shutil.rmtree(self.directory)
