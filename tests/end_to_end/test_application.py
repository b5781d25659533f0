"""The application as the judge, on PoCL. A macro in PoCL's own flags simulates a miscompile."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support import PROGRAMS, clmin, compile_c, shrink_command

MISCOMPILING = {"POCL_EXTRA_BUILD_FLAGS": "-Dget_num_groups=get_local_size"}
PROGRAM = r"""
#include "setup.h"
#include <stdio.h>
static int run(const char *text, cl_bool blocks)
{
    int value = 0;
    build_program(text);
    create_kernel("k");
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof value, &value, NULL);
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, (size_t[]){4}, (size_t[]){4}, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, buffer, blocks, 0, sizeof value, &value, 0, NULL, NULL);
    clFinish(queue);
    return value;
}
#define KERNEL(value) "kernel void k(global int *p) {\n" OPTIMISED "if (!get_global_id(0)) *p = " value "; }"
#define OPTIMISED "#ifdef __OPTIMIZE__\nint optimised = 1;\n#else\nint optimised = 0;\n#endif\n"
int main(void)
{
    create_context();
    create_queue();
    BODY
}
"""


def application(body, directory):
    return compile_c(PROGRAM.replace("BODY", body), directory, "-g", "-I", PROGRAMS)


@pytest.mark.usefixtures("with_oclgrind")
def test_of_two_wrong_values_the_one_that_it_objects_to_is_followed(tmp_path):
    body = (
        'run(KERNEL("get_num_groups(0) + 100"), 1); return run(KERNEL("get_num_groups(0) + 200"), 0) != 201;'
    )
    options = ["--reference", "oclgrind", "--budget", 0]
    result = shrink_command(tmp_path, application(body, tmp_path), options=options, env=MISCOMPILING)
    assert (result["mismatch"]["got"], result["mismatch"]["expected"]) == (204, 201)


def test_a_witness_on_which_it_fails_too_says_nothing(tmp_path):
    app = application('return run(KERNEL("optimised"), 1) != 3;', tmp_path)
    done = clmin(
        "run", "--no-other-drivers", "--", app, cwd=tmp_path, env={"PATH": without_oclgrind(tmp_path)}
    )
    said = done.stderr.partition("clmin: The")[2].splitlines()
    assert done.returncode == 1 and not (tmp_path / "repro").exists()
    assert said[0].startswith(" application fails on the same driver with -cl-opt-disable too")
    assert said[-1] == "Next: Name a driver on which it works: --reference ICD_FILE."


def without_oclgrind(directory):
    (tools := directory / "tools").mkdir()
    for name in ("cc", "as", "ld", "sh", "bwrap"):
        if found := shutil.which(name):
            (tools / name).symlink_to(found)
    return tools


@pytest.mark.slow
def test_with_no_application_a_driver_that_disagrees_with_itself_is_run_both_ways(tmp_path, built_repro):
    app = application('return run(KERNEL("optimised"), 1) != 3;', tmp_path)
    assert clmin("record", "--", app, cwd=tmp_path).returncode == 0
    options = ["--no-other-drivers", "--json", "--include-private"]
    done = clmin("shrink", "trace.jsonl", *options, cwd=tmp_path, env={"PATH": without_oclgrind(tmp_path)})
    result = json.loads(done.stdout)
    assert result["mismatch"]["both_ways"] and not result["workarounds"] and result["fault"] == "unknown"
    for command in ([built_repro()], [sys.executable, tmp_path / "repro/repro.py"]):
        assert subprocess.run(command).returncode == 1
        assert not subprocess.run(
            command, env=os.environ | {"POCL_EXTRA_BUILD_FLAGS": "-D__OPTIMIZE__=1"}
        ).returncode


def test_a_dead_end_shows_what_check_finds_with_the_users_lines(tmp_path):
    body = """cl_mem empty = clCreateBuffer(context, 0, 4, NULL, NULL);
    int value;
    clEnqueueReadBuffer(queue, empty, CL_TRUE, 0, 4, &value, 0, NULL, NULL);
    return clEnqueueReadBuffer(queue, empty, CL_TRUE, 2, 4, &value, 0, NULL, NULL) != CL_SUCCESS;"""
    done = clmin("run", "--no-other-drivers", "--", application(body, tmp_path), cwd=tmp_path)
    line = PROGRAM.count("\n", 0, PROGRAM.index("BODY")) + 1
    assert done.returncode == 1 and "--error" not in done.stderr
    assert re.search(rf"refused an invalid call.*\n.*app0.c:{line + 3} ", done.stderr)
    assert re.search(rf"nothing wrote.*\n.*app0.c:{line + 2} ", done.stderr)
    assert done.stderr.splitlines()[-1].startswith("Next: Mend the first invalid call")
