"""For each system, the three parts: their files, their sources and how they are linked."""

import sys
from dataclasses import dataclass

RECORDER_LAYERS = ("base", "store", "model", "calls")  # the portable folders, from the lowest
_RECORDER = " ".join(f"recorder/{folder}/*.c" for folder in (*RECORDER_LAYERS, "."))
_ENGINE = "common/dispatch.c workaround/*.c"
_STAND_INS = "workaround/library/*.c recorder/base/self.c recorder/base/tables.c recorder/calls/targets.c"
_ONLY_WHAT_IS_USED = "-ffunction-sections -fdata-sections -Wl,--gc-sections"


@dataclass(frozen=True)
class Part:
    file: str
    sources: str  # patterns, relative to this directory
    flags: str


@dataclass(frozen=True)
class SystemBuild:
    name: str
    compiler: str  # the usual one, on this machine
    package: str  # of Debian, which has that
    preload_variable: str  # that has a supervised command load a library
    recorder: Part
    executor: Part
    workaround: Part

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.recorder, self.executor, self.workaround


def _modules(folder: str, names: str) -> str:
    return " ".join(f"{folder}/{name}.c" for name in names.split())


def _posix(name: str) -> SystemBuild:
    flags = "-fvisibility=hidden -pthread -D_FILE_OFFSET_BITS=64 -ldl -lm"
    shared, engine = f"-fPIC -shared -Wl,-Bsymbolic {flags}", f"{_ENGINE} workaround/posix/system.c"
    hooks = _modules("recorder/posix", "hooks_dl linux freebsd modules process symbols")
    return SystemBuild(
        name,
        "cc",
        "build-essential",
        "LD_PRELOAD",
        # A call passes through a dozen small modules, and costs a tenth less if they are optimised as one.
        Part("libclmin-recorder.so", f"{_RECORDER} recorder/posix/*.c", f"{shared} -flto"),
        Part("clmin-executor", f"executor/*.c executor/posix/*.c executor/{name}/*.c {engine}", flags),
        Part(
            "libclmin-workaround.so",
            f"{_STAND_INS} {engine} workaround/posix/start.c {hooks}",
            # As a layer it has handed out its functions, and so must outlast the loader that loaded it.
            f"{shared} {_ONLY_WHAT_IS_USED} -Wl,-z,nodelete",
        ),
    )


def _windows() -> SystemBuild:
    flags, injection = "-static -lntdll", "common/inject_windows.c"
    shared, engine = f"-shared -Wl,--exclude-all-symbols {flags}", f"{_ENGINE} workaround/windows/system.c"
    hooks = _modules("recorder/windows", "hooks_imports modules process texts")
    return SystemBuild(
        "windows",
        "gcc" if sys.platform == "win32" else "x86_64-w64-mingw32-gcc",
        "gcc-mingw-w64-x86-64-win32",
        "CLMIN_INJECT",
        Part("clmin-recorder.dll", f"{_RECORDER} recorder/windows/*.c {injection}", shared),
        Part("clmin-executor.exe", f"executor/*.c executor/windows/*.c {engine} {injection}", flags),
        Part(
            "clmin-workaround.dll",
            f"{_STAND_INS} {engine} workaround/windows/start.c {hooks} {injection}",
            shared,
        ),
    )


LINUX, FREEBSD, WINDOWS = _posix("linux"), _posix("freebsd"), _windows()
THIS_SYSTEM = WINDOWS if sys.platform == "win32" else FREEBSD if sys.platform.startswith("freebsd") else LINUX
