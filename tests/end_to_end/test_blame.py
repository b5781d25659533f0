"""Verdicts and scrubbing that take a whole run on PoCL."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support import PROGRAMS, clmin, compile_c, shrink_command

OVERRUN = r"""
#include "setup.h"
int main(void)
{
    create_context();
    create_queue();
    build_program("kernel void hidden_model(global float *o) { o[0] *= 0.7310585f; }\n"
                  "kernel void hidden_rows(global int *hidden_rows) {\n"
                  "    for (int i = 0; i < 30000000; i += 1000) hidden_rows[0] += hidden_rows[i];\n}\n");
    cl_kernel all[2];
    clCreateKernelsInProgram(program, 2, all, NULL);
    char name[32];
    clGetKernelInfo(all[0], CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    kernel = all[name[7] == 'm'];
    cl_mem rows = clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof rows, &rows);
    size_t one = 1;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL);
    return clFinish(queue);
}
"""


@pytest.fixture
def overrun(tmp_path):
    return compile_c(OVERRUN, tmp_path, "-I", PROGRAMS)


def path_without(name, directory):
    (tools := directory / "tools").mkdir()
    for folder in map(Path, os.environ["PATH"].split(":")):
        for tool in folder.glob("*"):
            if not tool.name.startswith(name) and not (tools / tool.name).is_symlink():
                (tools / tool.name).symlink_to(tool)
    assert not shutil.which(name, path=tools)
    return tools


def sent(directory):
    return b"".join(path.read_bytes() for path in (directory / "repro").rglob("*") if path.is_file())


@pytest.mark.parametrize("tool", ["clang", pytest.param("oclgrind", marks=pytest.mark.slow)])
def test_without_the_checker_padding_is_only_a_hint_and_unused_kernels_go(tool, overrun, tmp_path):
    result = shrink_command(tmp_path, overrun, env={"PATH": path_without(tool, tmp_path)})
    (lacking,) = (each for each in result["evidence"] if each["obligation"] == "kernels")
    assert (result["fault"], lacking["status"]) == ("unknown", "open")
    assert f"apt-get install {tool}" in lacking["why"] and "made larger" in result["reasons"][-1]
    assert b"hidden" not in sent(tmp_path) and b"7310585" not in sent(tmp_path)


def test_a_run_that_is_out_of_budget_is_scrubbed_and_blames_no_driver(overrun, tmp_path):
    result = shrink_command(tmp_path, overrun, options=["--budget", "0"])
    assert (result["stopped_early"], result["scrubbed"], result["fault"] == "driver") == (
        "budget",
        True,
        False,
    )
    assert b"hidden" not in sent(tmp_path) and b"7310585" not in sent(tmp_path)
    assert result["repro_c"]["failures"] and result["conditions"] == []


def test_emit_lists_findings_and_blames_nobody(tmp_path):
    clmin("record", "--", compile_c(PROGRAMS / "use_after_release.c", tmp_path), cwd=tmp_path)
    assert clmin("emit", "trace.jsonl", cwd=tmp_path).returncode == 0
    result = json.loads((tmp_path / "repro/result.json").read_text())
    assert result["fault"] == "unknown" and "after its last release" in result["reasons"][0]


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is not installed")
@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("int at = INT_MAX - (in[0] > 0); if (at + 64 >= at) out[at] = 1;", "overflows a signed integer"),
        pytest.param(
            "*out = INT_MAX; ((global float *)out)[*in < 0] = 0; out[*out] = 1;",
            "as two types",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_fault_that_a_compiler_was_free_to_cause_is_not_laid_on_the_driver(body, words, tmp_path):
    """Without optimisation nothing is out of bounds."""
    source = f"kernel void k(global float *in, global int *out) {{ if (get_global_id(0)) return; {body} }}"
    result = shrink_command(tmp_path, compile_c(PROGRAMS / "launch_kernels.c", tmp_path), source, 16, "k")
    assert result["fault"] != "driver" and words in " ".join(result["reasons"])
