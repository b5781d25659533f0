"""Markers are planted wherever an application can hold a secret. None may reach DIR."""

import getpass
import json
import re
import socket
import struct
import zipfile

import pytest

from tests.support import PROGRAMS, ROOT, clmin, compile_c, shrink_command

MARKER = b"hushhush"
HEADER = """
// hushhush_header_comment
#define HUSHHUSH_STEP 2
typedef struct { int hushhush_field; } hushhush_type;
"""
# The jump into a loop with barriers crashes PoCL (3.1 to 7.1 at least), so most of this kernel has to stay.
APPLICATION = r"""
#include "setup.h"
static char secret[64] = "hushhush_data hushhush_data hushhush_data";
static const char *source =
    "#include \"hushhush_file.h\"\n"
    "/* hushhush_comment */\n"
    "constant char hushhush_table[] = \"hushhush_string\";\n"
    "kernel void hushhush_kernel(global hushhush_type *hushhush_out, global const int *hushhush_in) {\n"
    "  int hushhush_id = get_local_id(0), hushhush_round = 0;\n"
    "  if (hushhush_in[0]) goto hushhush_second;\n"
    "hushhush_first:\n"
    "  hushhush_out[hushhush_id].hushhush_field += HUSHHUSH_OPTION;\n"
    "  barrier(CLK_GLOBAL_MEM_FENCE);\n"
    "hushhush_second:\n"
    "  barrier(CLK_GLOBAL_MEM_FENCE);\n"
    "  if (++hushhush_round < hushhush_in[15] + HUSHHUSH_STEP) goto hushhush_first;\n"
    "}\n";

int main(int count, char **words)
{
    create_context();
    create_queue();
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, words[count - 1], NULL, NULL);
    create_kernel("hushhush_kernel");
    for (cl_uint i = 0; i < 2; i++) {
        cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof secret, secret, NULL);
        clSetKernelArg(kernel, i, sizeof buffer, &buffer);
    }
    size_t size = 4;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, &size, 0, NULL, NULL);
    return clFinish(queue);
}
"""


def encodings():
    """The marker as text and hex, and each aligned word of it as the numbers that a repro would print."""
    yield from (MARKER, MARKER.hex().encode(), b"0x68, 0x75, 0x73", b"104, 117, 115")
    for word in (MARKER[:4], b"hhus", b"shhu", b"ushh"):
        (number,) = struct.unpack("<I", word)
        yield from (b"%d" % number, b"%x" % number)


def leaks(files):
    return [
        (name, form)
        for name, content in files.items()
        for form in encodings()
        if form in (name.encode() + content).lower()
    ]


def files_in(directory):
    return {
        str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def test_nothing_private_is_in_the_result(tmp_path):
    home = tmp_path / "hushhush_directory"
    (home / "hushhush_include").mkdir(parents=True)
    (home / "hushhush_include/hushhush_file.h").write_text(HEADER)
    app = compile_c(APPLICATION, home, "-I", PROGRAMS).rename(home / "hushhush_program")
    options = f"-I {home}/hushhush_include -DHUSHHUSH_OPTION=1 -DHUSHHUSH_UNUSED=hushhush_value"
    env = {"POCL_HUSHHUSH": "hushhush_variable", "HUSHHUSH": "hushhush", "TMPDIR": home}

    result = shrink_command(home, app, "hushhush_argument", options, options=["--zip"], env=env)

    sent = files_in(home / "repro")
    assert b"barrier" in sent["repro.c"] and result["scrubbed"]
    assert leaks(sent) == []
    with zipfile.ZipFile(home / "repro.zip") as archive:
        assert {name.removeprefix("repro/"): archive.read(name) for name in archive.namelist()} == sent
    everything = b"\n".join(sent.values()).decode()
    for private in (str(tmp_path), str(ROOT), getpass.getuser(), socket.gethostname()):
        assert not re.search(rf"(?<![\w.-]){re.escape(private)}(?![\w.-])", everything)
    assert any("kernel source, with names replaced" in line for line in result["remaining"])
    assert result["audit"]["found"] == 0 and result["audit"]["searched"] > 20

    # The search for markers does find them where nothing was scrubbed, and that output says so.
    assert (
        clmin(
            "emit", "--include-private", "repro.work/trace.jsonl", "-o", "whole", "--no-run", cwd=home
        ).returncode
        == 0
    )
    whole = files_in(home / "whole")
    assert {"repro.c", "repro.py", "trace.jsonl"} <= {name for name, _ in leaks(whole)}
    for name in ("repro.c", "repro.py", "report.md"):
        assert b"Not scrubbed" in whole[name][:1000]


RECORDS = r"""
#include "setup.h"
static struct { char name[56]; cl_long slot; } rows[200];
int main(void)
{
    create_context();
    create_queue();
    build_program("typedef struct { char name[56]; long slot; } Row;"
                  "kernel void tally(global const Row *rows, global int *bins) {"
                  "  Row row = rows[get_global_id(0)];"
                  "  bins[SLOT] = 1;"
                  "}");
    create_kernel("tally");
    for (int i = 0; i < 200; i++) snprintf(rows[i].name, 56, "hushhush hushhush %d", i);
    rows[150].slot = 1L << 40;
    for (cl_uint i = 0; i < 2; i++) {
        cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof rows, rows, NULL);
        clSetKernelArg(kernel, i, sizeof buffer, &buffer);
    }
    size_t size = 200;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 0, NULL, NULL);
    return clFinish(queue);
}
"""


def run_out_of_budget(directory, slot, *options):
    app = compile_c(RECORDS.replace("SLOT", slot), directory, "-I", PROGRAMS, "-include", "stdio.h")
    done = clmin("run", "--budget", "0", "--no-other-drivers", *options, "--", app, cwd=directory)
    assert done.returncode == 0, done.stderr
    return done, json.loads((directory / "repro/result.json").read_text())


def test_a_stopped_run_takes_the_records_out_and_keeps_the_number_that_matters(tmp_path):
    done, result = run_out_of_budget(tmp_path, "row.slot")
    assert (leaks(files_in(tmp_path / "repro")), result["withheld"]) == ([], [])
    assert done.stdout.splitlines()[-1].startswith("Left of yours in repro/: ")


@pytest.mark.slow
def test_text_that_the_failure_needs_is_withheld_until_it_is_asked_for(tmp_path):
    slot = f"(long)(*(long *)row.name % 1000003 == {int.from_bytes(MARKER, 'little') % 1000003}) << 40"
    done, result = run_out_of_budget(tmp_path, slot, "--zip", "--include-private")
    assert leaks(files_in(tmp_path / "repro")) and "hushhush" in result["audit"]["names"]

    done, result = run_out_of_budget(tmp_path, slot, "--resume")
    with zipfile.ZipFile(tmp_path / "repro.zip") as archive:
        assert leaks({name: archive.read(name) for name in archive.namelist()}) == []
    assert (leaks(files_in(tmp_path / "repro")), result["withheld"]) == ([], ["private-1.bin"])
    assert MARKER in (tmp_path / "repro.work/withheld/private-1.bin").read_bytes()
    assert re.search("repro.work/withheld/: private-1.bin.*--include-private", done.stdout.splitlines()[-1])


def test_the_text_of_an_error_directive_is_replaced(tmp_path):
    source = r"#ifndef cl_khr_none\n#error Hushhush needs hushhush\n#endif\nkernel void k(void) {}"
    body = f"""create_context(); const char *source = "{source}";
        program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
        return clBuildProgram(program, 1, &device, "", NULL, NULL) != CL_SUCCESS;"""
    app = compile_c(f'#include "setup.h"\nint main(void) {{ {body} }}', tmp_path, "-I", PROGRAMS)
    result = shrink_command(tmp_path, app, options=["--error", "CL_BUILD_PROGRAM_FAILURE", "--budget", "0"])
    assert (leaks(files_in(tmp_path / "repro")), result["withheld"]) == ([], [])
    assert "xxxxxxxx xxxxx xxxxxxxx" in result["build_log"]


def test_names_can_be_kept(tmp_path):
    source = (PROGRAMS / "use_after_release.c").read_text()
    name = re.search(r'create_kernel\("(\w+)"\)', source)[1]
    app = compile_c(re.sub(rf'(void |"){name}\b', r"\1hushhush", source), tmp_path, "-I", PROGRAMS)
    result = shrink_command(tmp_path, app, options=["--keep-names"])
    assert "hushhush" in (tmp_path / "repro/repro.c").read_text()
    assert "with the original names" in result["remaining"][0]
    assert "hushhush" in result["audit"]["names"]


@pytest.mark.slow
def test_names_like_a_vendors_go_and_those_that_stay_are_listed(tmp_path):
    text = (PROGRAMS / "mapped_index_oob.c").read_text()
    kernel = """
        typedef struct { long safe; } cl_hushhush;
        kernel void histogram(global const cl_hushhush *__restrict img_hushhush, global int *data) {
            long size = get_global_id(0), arm_hushhush = img_hushhush[size].safe + 'h' - 'h';
            enum { CLK_HUSHHUSH = 1 };
            data[arm_hushhush] = CLK_HUSHHUSH;
        }"""
    literal = json.dumps(kernel)
    text = re.sub(r"(?s)(\*source =).*?;\n\n", lambda found: f"{found[1]} {literal};\n\n", text)
    app = compile_c(text, tmp_path, "-I", PROGRAMS)

    result = shrink_command(tmp_path, app)

    sent = files_in(tmp_path / "repro")
    assert leaks(sent) == [] and b"safe" not in sent["repro.c"] and b"'h'" not in sent["repro.c"]
    assert result["audit"]["names"] == [] and "with names replaced" in result["remaining"][0]

    emitted = clmin(
        "emit", "--include-private", "repro.work/trace.jsonl", "-o", "whole", "--no-run", cwd=tmp_path
    )
    listed = "safe, cl_hushhush, histogram, img_hushhush, data, size, arm_hushhush"
    assert listed in emitted.stdout and listed in (tmp_path / "whole/report.md").read_text()
