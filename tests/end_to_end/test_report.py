"""What a maintainer gets from a real driver's failure."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from clmin.explain.kernel_alone import find_tester
from tests.support import PROGRAMS, clmin, compile_c, shrink_command

CLOVER = {"OCL_ICD_VENDORS": "/etc/OpenCL/vendors/mesa.icd", "LP_CL": "1"}
READS_AN_IMAGE = """
#include "setup.h"
int main(void)
{
    create_context();
    build_program("void k(image2d_t b) { read_imagef(b, CLK_FILTER_NEAREST, (int2)0); }");
}
"""


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="needs dpkg")
def test_a_crash_has_its_tracker_its_packages_and_its_rule(tmp_path, fails_until):
    fails_until(3.1)
    program = compile_c(PROGRAMS / "subbuffer_copy_rect.c", tmp_path)
    result = shrink_command(tmp_path, program, options=["--explain-for", 300])
    assert (result["tracker"]["project"], result["culprit"]) == ("PoCL", None)
    assert result["rule"]["url"].endswith("OpenCL_API.html#clEnqueueCopyBufferRect")
    pocl = next(each for each in result["libraries"] if each["module"].startswith("libpocl.so"))
    assert pocl["package"] == "libpocl2" and pocl["version"].startswith("3.1")
    assert "repro.cl" not in result["files"]


@pytest.mark.slow
@pytest.mark.skipif(
    not (find_tester() and shutil.which("llvm-spirv-15") and Path(CLOVER["OCL_ICD_VENDORS"]).exists()),
    reason="needs piglit, and Clover with the tools of its LLVM 15",
)
def test_an_assertion_in_a_library_goes_to_that_library_with_commands_that_show_it(tmp_path):
    program = compile_c(READS_AN_IMAGE, tmp_path, "-I", PROGRAMS)
    done = clmin(
        "run", "--no-other-drivers", "--explain-for", 60, "--json", "--", program, cwd=tmp_path, env=CLOVER
    )
    result = json.loads(done.stdout)
    assert result["tracker"]["project"] == "SPIRV-LLVM-Translator"
    offline, piglit = (each["command"] for each in result["kernel_runs"])
    for command in (
        offline,
        f"env {shlex.join(map('='.join, CLOVER.items()))} {Path(find_tester()).parent}/{piglit}",
    ):
        shown = subprocess.run(command, shell=True, cwd=tmp_path / "repro", capture_output=True, text=True)
        assert "opaque pointer" in shown.stderr
