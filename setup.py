"""Compiles the C parts into the wheel.

`make wheels` sets WHEEL_PLATFORM to another tag than this machine's, and WINDOWS_CC to add Windows's parts.
"""

import os
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

sys.path.insert(0, str(Path(__file__).parent / "src"))

PLATFORM = os.environ.get("WHEEL_PLATFORM", "")


class BuildWithNativeParts(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return
        from clmin.native.build import build, fingerprint
        from clmin.native.systems import THIS_SYSTEM, WINDOWS

        compilers = {} if PLATFORM.startswith("win") else {THIS_SYSTEM: os.environ.get("CC", "")}
        if "WINDOWS_CC" in os.environ or not compilers:
            compilers[WINDOWS] = os.environ.get("WINDOWS_CC", "")
        for system, cc in compilers.items():
            directory = Path(self.build_lib, "clmin/native/bin", fingerprint(system=system))
            build(directory.resolve(), cc, system=system)


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    """The C parts depend on the processor, but not on Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", PLATFORM or super().get_tag()[2]


setup(
    cmdclass={"build_py": BuildWithNativeParts, "bdist_wheel": WheelForAnyPython},
    distclass=PlatformDistribution,
)
