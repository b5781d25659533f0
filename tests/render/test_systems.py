"""repro.c for each system compiles without warnings against that system's headers."""

import importlib.util
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from clmin.render.c.program import emit_c
from clmin.render.program import build_line
from clmin.render.system import System
from clmin.render.withholding import Withholding
from tests.render import repro_cases as cases
from tests.render.repro_cases import STRICT, Script, run

MINGW, WINE_HEADERS = "x86_64-w64-mingw32-gcc", Path("/usr/include/wine/wine")
CLANG = min(Path("/usr/bin").glob("clang-[0-9]*"), default=None) or shutil.which("clang")
CHECKED = ("-std=c11", *STRICT, "-fsyntax-only")
MSVC = ("--driver-mode=cl", "/Zs", "/std:c11", "/W4", "/WX")
ZIG = importlib.util.find_spec("ziglang")
CASES = (
    *cases.PASSING,
    cases.with_every_switch,
    cases.wrong_result_at_exit,
    cases.short_host_block,
    cases.freed_host_block,
    cases.printed_line,
    lambda: cases.printed_line(pattern=r"lane \d"),
    cases.leak_in_a_loop,
    lambda: cases.every_function_misused("svm+4"),
    lambda: Script().call("host.sleep", milliseconds=1),
)


def by_zig(system, target):
    command = (sys.executable, "-m", "ziglang", "cc", "-target", target, "-std=c11", *STRICT, "-c")
    marks = [pytest.mark.skipif(not ZIG, reason="needs ziglang"), pytest.mark.slow]
    return pytest.param(system, command, marks=marks, id=target)


def write_repros(system, directory):
    subjects = [case().subject(directory) for case in CASES]
    subjects.append(replace(subjects[1], withholding=Withholding(lambda text: True)))
    for number, subject in enumerate(subjects):
        (directory / f"{number}.c").write_text(emit_c(replace(subject, system=system)).text)
    (directory / "CL").symlink_to("/usr/include/CL")
    return sorted(path.name for path in directory.glob("*.c"))


@pytest.mark.parametrize(
    ("system", "command"),
    [
        pytest.param(
            System.LINUX,
            (CLANG, *CHECKED),
            marks=pytest.mark.skipif(not CLANG, reason="needs clang"),
            id="clang",
        ),
        pytest.param(
            System.WINDOWS,
            (MINGW, *CHECKED),
            marks=pytest.mark.skipif(not shutil.which(MINGW), reason="needs MinGW"),
            id="mingw",
        ),
        pytest.param(
            System.WINDOWS,
            (CLANG, *MSVC, f"/imsvc{WINE_HEADERS}/msvcrt", f"/imsvc{WINE_HEADERS}/windows"),
            marks=pytest.mark.skipif(
                not (CLANG and WINE_HEADERS.exists()), reason="needs clang and libwine-dev"
            ),
            id="msvc",
        ),
        by_zig(System.FREEBSD, "x86_64-freebsd"),
        by_zig(System.MACOS, "aarch64-macos"),
        by_zig(System.MACOS, "x86_64-macos"),
    ],
)
def test_every_helper_compiles(system, command, tmp_path):
    for file in write_repros(system, tmp_path):
        done = run(tmp_path, *command, "-I.", file)
        assert (done.returncode, done.stderr) == (0, "")


def test_a_repro_has_the_build_line_and_the_code_of_its_own_system_alone(tmp_path):
    subject = cases.threads_and_callbacks().subject(tmp_path)
    linux, windows = (emit_c(replace(subject, system=each)).text for each in (System.LINUX, System.WINDOWS))
    assert "cc repro.c -o repro -lOpenCL -pthread -lm && ./repro" in linux and "windows.h" not in linux
    assert "cl /std:c11 repro.c OpenCL.lib" in windows and "pthread" not in windows
    assert build_line({"A": "b c"}, System.WINDOWS).endswith('-lOpenCL && set "A=b c" && repro')


def test_a_block_larger_than_the_machines_memory_is_not_reserved(tmp_path):
    script = Script().call("clCreateBuffer", None, size=1, host_ptr={"size": 1 << 36})
    assert cases.run_c(emit_c(script.subject(tmp_path)), tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("name", "system"),
    [("Debian GNU/Linux 12", System.LINUX), ("Android 14", System.ANDROID), ("Windows 10", System.WINDOWS)],
)
def test_the_system_is_that_of_the_machine(name, system):
    assert System.described_by({"Operating system": name}) is system
