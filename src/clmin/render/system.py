"""The system that a repro is written for, and how one is built and run there."""

import enum
import platform
from collections.abc import Mapping


class System(enum.Enum):
    LINUX = "Linux"
    ANDROID = "Android"
    FREEBSD = "FreeBSD"
    MACOS = "macOS"
    WINDOWS = "Windows"

    @classmethod
    def described_by(cls, facts: Mapping[str, str]) -> "System":
        """`facts` is the report's table about a machine. Without one, it is this machine."""
        name = facts.get("Operating system") or platform.system().replace("Darwin", "macOS")
        return next((system for system in cls if system.value in name), cls.LINUX)

    @property
    def library(self) -> str:
        """The name by which OpenCL is loaded."""
        return _LIBRARIES.get(self, "libOpenCL.so.1")

    @property
    def build_arguments(self) -> tuple[str, ...]:
        """For a compiler that takes GCC's options."""
        return ("repro.c", "-o", "repro", *_OPTIONS.get(self, _USUAL_OPTIONS).split())

    @property
    def python_line(self) -> str:
        return "python repro.py" if self is System.WINDOWS else "python3 repro.py"


_LIBRARIES = {
    System.ANDROID: "libOpenCL.so",
    System.MACOS: "/System/Library/Frameworks/OpenCL.framework/OpenCL",
    System.WINDOWS: "OpenCL.dll",
}
_USUAL_OPTIONS = "-lOpenCL -pthread -lm"
_OPTIONS = {
    System.FREEBSD: f"-I/usr/local/include -L/usr/local/lib {_USUAL_OPTIONS}",
    System.MACOS: "-framework OpenCL",
    System.WINDOWS: "-lOpenCL",
}
