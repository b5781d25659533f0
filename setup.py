"""Compiles the recorder and the executor into the wheel."""

import os
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

sys.path.insert(0, str(Path(__file__).parent / "src"))


class BuildWithNativeParts(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            from clmin.native.build import build, fingerprint

            build(
                Path(self.build_lib, "clmin/native/bin", fingerprint()).resolve(), os.environ.get("CC", "cc")
            )


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    """The C parts depend on the processor, but not on Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    cmdclass={"build_py": BuildWithNativeParts, "bdist_wheel": WheelForAnyPython},
    distclass=PlatformDistribution,
)
