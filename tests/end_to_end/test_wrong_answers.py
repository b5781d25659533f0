"""Wrong answers on PoCL, against Oclgrind. A macro in PoCL's own flags simulates a miscompile."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import PROGRAMS, clmin, compile_c, shrink_command

pytestmark = pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is not installed")
MISCOMPILING = {"POCL_EXTRA_BUILD_FLAGS": "-Dget_num_groups=get_local_size -DVENDOR_FEATURE=5"}
slow = pytest.mark.slow
CANCELLING = (
    "float x = in[i] * 1e3f; out[i] = x * x * (1 + 1e-8f * get_num_groups(0)) - in[i] * in[i] * 1e6f;"
)
RUSTICL = Path("/etc/OpenCL/vendors/rusticl.icd")
OCLGRIND = ("--reference", "oclgrind")


def kernel(body, out="int", name="k"):
    return f"kernel void {name}(global float *in, global {out} *out) {{ int i = get_global_id(0); {body} }}\n"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return compile_c(PROGRAMS / "launch_kernels.c", tmp_path_factory.mktemp("launch"))


@pytest.fixture
def judge(built_repro, tmp_path):
    """repro.c must fail with the bug, and pass on the same driver without it, which took no part."""

    def check():
        program = built_repro()
        for more in ({}, {"MALLOC_PERTURB_": "77"}):
            bad = subprocess.run(
                [program], env=os.environ | MISCOMPILING | more, capture_output=True, text=True
            )
            assert bad.returncode == 1 and "wrong result" in bad.stderr
            assert subprocess.run([program], env=os.environ | more).returncode == 0
        return bad.stdout + bad.stderr

    return check


@pytest.mark.parametrize(
    ("out", "body", "kind"),
    [
        ("int", "out[i] = i < 5 ? i : get_num_groups(0);", "int"),
        pytest.param("double2", "out[i] = 1 + 1e-3 * get_num_groups(0);", "double", marks=slow),
        pytest.param("half", "vstore_half(1.f * get_num_groups(0), i, out);", "half", marks=slow),
    ],
)
def test_a_wrong_value_is_found_with_no_option_and_kept(out, body, kind, app, tmp_path, judge):
    # The application fails whatever it reads.
    result = shrink_command(
        tmp_path, app, kernel(body, out), 16, "k", options=["--no-rerun"], env=MISCOMPILING
    )
    wrong = result["mismatch"]
    assert (wrong["of"], wrong["type"], wrong["index"], wrong["kernel"]) == (
        "data",
        kind,
        5 * (kind == "int"),
        "k",
    )
    assert wrong["got"] != wrong["expected"] and "Oclgrind" in wrong["reference"]
    assert result["control"] == {"driver": wrong["reference"], "passes": True}
    assert result["fault"] == "driver" and result["repro_py"]["failures"]
    assert f"element {wrong['index']} is" in judge()
    assert f"| got | {wrong['got']} |" in (tmp_path / "repro/report.md").read_text()
    assert clmin("replay", "repro/trace.jsonl", cwd=tmp_path, env=MISCOMPILING).returncode == 1
    assert clmin("replay", "repro/trace.jsonl", cwd=tmp_path).returncode == 0


@slow
def test_a_kernel_prints_the_wrong_line(app, tmp_path, judge):
    source = kernel('if (!i) printf("secret %d\\n", (int)get_num_groups(0));')
    result = shrink_command(tmp_path, app, source, 16, "k", options=OCLGRIND, env=MISCOMPILING)
    assert (result["mismatch"]["of"], result["fault"]) == ("output", "driver")
    assert result["mismatch"]["got"] in judge() and "secret" not in json.dumps(result)
    assert result["repro_py"]["failures"]
    assert clmin("replay", "repro/trace.jsonl", cwd=tmp_path, env=MISCOMPILING).returncode == 1
    assert clmin("replay", "repro/trace.jsonl", cwd=tmp_path).returncode == 0


@slow
def test_matching_output_is_shown_and_its_repro_fails_by_itself(app, tmp_path, judge):
    source = kernel('if (!i) printf("%d\\n", (int)(get_num_groups(0) * 1000));')
    options = ("--match", r"^1\d{4}$", *OCLGRIND)
    result = shrink_command(tmp_path, app, source, 16, "k", options=options, env=MISCOMPILING)
    assert (result["failure"]["pattern"], result["failure"]["message"]) == (r"^1\d{4}$", "16000")
    assert result["control"]["passes"] and "16000" in judge()


@pytest.mark.parametrize(
    "feeder", ["vendors", pytest.param("@cached.bin:plain", marks=slow)], ids=["unbuildable", "binary"]
)
def test_a_kernel_that_the_reference_cannot_run_is_stood_in_for(feeder, app, tmp_path):
    source = kernel("in[i] = 5;", name="plain") + kernel("out[i] = in[i] == 5 ? get_num_groups(0) : 0;")
    source += kernel("in[i] = VENDOR_FEATURE;", name="vendors") * (feeder == "vendors")
    subprocess.run([app, source, "16", feeder], cwd=tmp_path, env=os.environ | MISCOMPILING)
    options = (*OCLGRIND, "--budget", 0)
    result = shrink_command(tmp_path, app, source, 16, feeder, "k", options=options, env=MISCOMPILING)
    assert (result["mismatch"]["got"], result["mismatch"]["expected"], result["control"]["passes"]) == (
        16,
        4,
        True,
    )


def test_what_stopped_the_reference_is_said(app, tmp_path):
    command = [app, kernel("out[i] = get_num_groups(0);"), "16", "@cached.bin:k"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | MISCOMPILING)
    done = clmin("run", *OCLGRIND, "--", *command, cwd=tmp_path, env=MISCOMPILING)
    assert done.returncode == 1
    assert "from clCreateProgramWithBinary" in done.stderr and "record it again" in done.stderr


@pytest.mark.parametrize(
    ("source", "local", "cause"),
    [
        (kernel("out[i] = get_local_size(0);"), 0, "left to the driver"),
        (kernel("out[i] = out[i + 64] ? 0 : get_num_groups(0);"), 16, "never filled"),
        (kernel("if (i < 16) out[0] = i + get_num_groups(0);"), 16, "order of the work-items"),
        (
            kernel("out[1 + atomic_inc(out) % 64] = i + get_num_groups(0);"),
            16,
            r"kernel k leaves in its argument 1 \(mem2\) may rightly differ.*(work-items|timing)",
        ),
        (kernel(CANCELLING, "float"), 16, "last place of the input"),
    ],
    ids=["local size", "unfilled", "race", "atomics", "cancellation"],
)
def test_nothing_unspecified_decides(source, local, cause, app, tmp_path):
    done = clmin("run", *OCLGRIND, "--", app, source, local, "k", cwd=tmp_path, env=MISCOMPILING)
    assert done.returncode == 1 and re.search(cause, done.stderr), done.stdout


def test_a_build_error_carries_its_log_and_a_reference_that_fails_too_is_no_control(
    app, tmp_path, built_repro
):
    source = kernel("out[i] = undeclared;")
    options = ("--error", "CL_BUILD_PROGRAM_FAILURE", "--reference", "unoptimised")
    result = shrink_command(tmp_path, app, source, 16, options=options)
    assert (
        result["fault"] == "unknown" and "error" in result["build_log"] and "/tmp" not in result["build_log"]
    )
    assert (
        result["control"] is None
        and "No other driver was seen to pass both" in (tmp_path / "repro/report.md").read_text()
    )
    ran = subprocess.run([built_repro()], capture_output=True, text=True)
    assert ran.returncode == 1 and "build log:" in ran.stderr and "error" in ran.stderr


@slow
def test_wrong_data_is_followed_back_to_the_launch_that_made_it(app, tmp_path):
    source = kernel("in[i] += get_num_groups(0);", name="guilty") + kernel("in[i] *= 2;", name="passes_on")
    names, options = ("passes_on", "guilty", "passes_on", "k"), (*OCLGRIND, "--budget", 0, "--keep-names")
    command = (app, source + kernel("out[i] = in[i];"), 16, *names)
    result = shrink_command(tmp_path, *command, options=options, env=MISCOMPILING)
    assert (result["mismatch"]["kernel"], result["mismatch"]["type"]) == ("guilty", "float")
    assert (tmp_path / "repro/repro.c").read_text().count("clEnqueueNDRangeKernel") == 1


def test_rounding_that_grows_over_launches_is_not_followed(app, tmp_path):
    source = kernel("in[i] = 1 + 1e-6f * get_num_groups(0);", name="rounds")
    source += kernel("out[i] = in[i] > 1.00001f ? 255 : 0;")
    done = clmin("run", *OCLGRIND, "--", app, source, 16, "rounds", "k", cwd=tmp_path, env=MISCOMPILING)
    assert done.returncode == 1 and "rounding that grows" in done.stderr


def test_a_reference_that_contradicts_the_specification_is_not_followed(app, tmp_path):
    """Oclgrind gives 0 for a size beyond the launch's dimensions, where 1 is due."""
    source = kernel("\n#ifdef VENDOR_FEATURE\nout[i] = 1;\n#else\nout[i] = get_global_size(i + 3);\n#endif\n")
    done = clmin("run", *OCLGRIND, "--", app, source, 16, "k", cwd=tmp_path, env=MISCOMPILING)
    assert done.returncode == 1 and "No answer was shown wrong" in done.stderr


@pytest.mark.skipif(not RUSTICL.exists(), reason="Mesa is not installed")
def test_a_residue_of_fusing_is_not_laid_on_the_driver(app, tmp_path):
    source = kernel("float x = (i + 1) * 777.7f, y = x * x; out[i] = x * x - y;", "float")
    done = clmin("run", "--json", "--reference", RUSTICL, "--", app, source, 16, "k", cwd=tmp_path)
    # Where both drivers fuse, or neither does, they agree.
    assert done.returncode == 1 or re.search(
        "Legal rounding|Oclgrind too", json.loads(done.stdout)["reasons"][0]
    )


def test_access_through_two_types_is_not_laid_on_the_driver(app, tmp_path):
    body = "out[i] = 1; ((global float *)out)[i + (in[i] < 0)] = 2; out[i + 64] = out[i];"
    result = shrink_command(tmp_path, app, kernel(body), 16, "k", options=("--reference", "unoptimised"))
    assert result["fault"] == "unknown" and "as two types" in " ".join(result["reasons"])


def test_a_race_is_named_though_no_answer_can_be_shown_wrong(app, tmp_path):
    source = kernel("out[0] += i;", name="total")
    done = clmin("run", "--no-other-drivers", *OCLGRIND, "--", app, source, 16, "total", cwd=tmp_path)
    assert done.returncode == 1 and re.search(r"at line 1 \(kernel void total\(.*data race", done.stderr)


@slow
@pytest.mark.parametrize("how", ["map", "non-blocking", "image", "late"])
def test_every_way_to_read_is_compared(how, tmp_path):
    command = (sys.executable, PROGRAMS / "read_results.py", how)
    wrong = shrink_command(tmp_path, *command, options=("--budget", 0))["mismatch"]
    wanted = ("k", "uchar", 204, 51) if how == "image" else ("k", "short", 16, 4)
    assert (wrong["kernel"], wrong["type"], wrong["got"], wrong["expected"]) == wanted
