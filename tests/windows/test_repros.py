"""Every helper of repro.c and repro.py works on Windows, with Intel's driver."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from clmin.native.systems import WINDOWS
from clmin.plan.steps import FAILED, GROWING
from clmin.render.c.program import emit_c
from clmin.render.system import System
from tests.render import repro_cases as cases
from tests.render.test_python import variants
from tests.windows.wine import FETCHED, on_windows

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (FETCHED / "wheels").exists(), reason="needs what scripts/set-up-wine fetches"),
]
ACCESS_VIOLATION = 0xC0000005 & 0xFF


@pytest.fixture(scope="module")
def run(prefix, tmp_path_factory):
    packages = tmp_path_factory.mktemp("packages")
    only = ("--no-index", "--only-binary", ":all:", "--platform", "win_amd64", "--python-version", "3.11")
    install = (sys.executable, "-m", "pip", "install", "-q", "--no-compile", *only, "--target", packages)
    subprocess.run([*install, "--find-links", FETCHED / "wheels", "pyopencl"], check=True)
    prefix.install_loader(FETCHED / "intel/OpenCL.dll")
    prefix.register(FETCHED / "intel/intelocl64.dll")
    path = ";".join(on_windows(FETCHED / part) for part in ("intel", "python", "python/Library/bin"))
    environment = os.environ | prefix.env | {"WINEPATH": path, "PYTHONPATH": on_windows(packages)}
    return lambda directory, *command: subprocess.run(
        ["wine", *command],
        cwd=directory,
        env=environment,
        input="",
        capture_output=True,
        text=True,
        timeout=120,
    )


@pytest.mark.parametrize(
    ("case", "status", "message"),
    [
        (cases.data_of_every_shape, 0, "platform: "),
        (cases.program_from_its_own_binary, 0, "platform: "),
        (cases.threads_and_callbacks, 0, "platform: "),
        (cases.with_every_switch, 0, "platform: "),
        (cases.printed_line, 0, "platform: "),
        (lambda: cases.printed_line("lane 8"), FAILED, "wrong result: the output lacks"),
        (lambda: cases.printed_line(pattern=r"lane \d"), FAILED, "wrong result: the output matches"),
        (cases.wrong_result_at_exit, FAILED, "wrong result: element 0 is 3, expected 4"),
        (cases.leak_in_a_loop, FAILED, GROWING),
        (cases.short_host_block, ACCESS_VIOLATION, "platform: "),
        (cases.freed_host_block, ACCESS_VIOLATION, "platform: "),
    ],
)
def test_both_repros_end_alike(case, status, message, run, tmp_path):
    subject = replace(case().subject(tmp_path), system=System.WINDOWS)
    cases.save(emit_c(subject), tmp_path, "repro.c")
    search = ("-idirafter", "/usr/include", "-L", FETCHED / "intel")
    subprocess.run([WINDOWS.compiler, *search, *System.WINDOWS.build_arguments], cwd=tmp_path, check=True)
    cases.save(variants(subject)[-1], tmp_path, "repro.py")
    for done in (run(tmp_path, "repro.exe"), run(tmp_path, "python.exe", "repro.py")):
        assert (done.returncode, message in done.stderr) == (status, True), done.stderr
