"""From a failing program to the terminal and notes.md, and never to what is sent."""

import json
import re
import shutil
import zipfile

import pytest

from clmin.api.table import FINISH, FLUSH
from clmin.check.checker import check_trace
from clmin.output.dead_end import Findings
from clmin.output.notes import write_notes
from clmin.output.origins import origins_of, with_origins
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import as_call_to, new_call
from clmin.trace.reader import read_trace
from clmin.trace.values import Ref
from tests.support import PROGRAMS, clmin, compile_c
from tests.verdict.fakes import verdict_on
from tests.where.marks import marked

RELEASES_TWICE = r"""
#include "setup.h"
int main(void)
{
    create_context();
    create_queue();
    cl_mem buffer = clCreateBuffer(context, 0, 64, NULL, NULL);
    cl_mem view = clCreateBuffer(context, 0, 64, NULL, NULL);
    build_program("kernel void k(global int *out) {}");
    create_kernel("k");
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    clRetainMemObject(buffer);
    clReleaseMemObject(buffer); /* at:harmless */
    clReleaseMemObject(buffer); /* at:last */
    clFlush(queue);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, (size_t[]){1}, NULL, 0, NULL, NULL); /* at:use */
    return !view;
}
"""
HEADER = """\
// Counts one sample.
void hushhush_count(global int *hushhush_bins, long hushhush_bin) {
    hushhush_bins[hushhush_bin] += 1;
}
"""
OVERRUNS = r"""
#include "setup.h"
static void hushhush_function(const char *options)
{
    const char *source = "#include \"hushhush.h\"\n"
                         "kernel void hushhush_kernel(global int *hushhush_out) {\n"
                         "    hushhush_count(hushhush_out, 1L << 44);\n"
                         "}\n";
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, options, NULL, NULL);
    clCreateKernelsInProgram(program, 1, &kernel, NULL);
    cl_mem bins = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 64, (char[64]){0}, NULL);
    clSetKernelArg(kernel, 0, sizeof bins, &bins);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, (size_t[]){1}, NULL, 0, NULL, NULL); /* at:launch */
    clFinish(queue);
}

int main(int count, char **words)
{
    create_context();
    create_queue();
    hushhush_function(words[count - 1]);
}
"""


def built(directory, text):
    (source := directory / "hushhush_app.c").write_text(text)
    return compile_c(source, directory, "-g", "-I", PROGRAMS), marked(source)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The recording's path, and the marked lines."""
    directory = tmp_path_factory.mktemp("released")
    program, at = built(directory, RELEASES_TWICE)
    assert clmin("record", "--", program, cwd=directory).returncode == 0
    return directory / "trace.jsonl", at


def notes_on(directory, recording, result):
    verdict = verdict_on(result, Failure(FailureKind.SIGNAL, "SIGABRT"))
    return write_notes(directory, recording, result, verdict, [])


def test_check_names_the_release_and_the_use(released):
    trace, at = released
    assert clmin("check", trace, cwd=trace.parent).stdout.splitlines()[1:3] == [
        f"  clReleaseMemObject      hushhush_app.c:{at['last']} in main",
        f"  clEnqueueNDRangeKernel  hushhush_app.c:{at['use']} in main",
    ]
    for command in ("check", "show"):
        assert "hushhush_app.c" not in clmin(command, "--json", trace).stdout


def test_the_release_that_is_named_is_the_last_though_shrinking_kept_another(released, tmp_path):
    recording, at = read_trace(released[0]), released[1]
    retain, _, last = (call for call in recording.calls if call.name.endswith("MemObject"))
    result = recording.with_changes({retain.id: None, last.id: None})
    assert any(finding.rule == "released-argument" for finding in check_trace(result))
    (mistake,) = notes_on(tmp_path, recording, result).mistakes
    assert [call.place.frames[0].line for call in mistake.calls] == [at["last"], at["use"]]


def test_a_call_that_was_added_or_rewritten_has_no_place(released, tmp_path):
    recording = read_trace(released[0])
    (flush,) = recording.calls_to(FLUSH)
    for finish in (as_call_to(FINISH, flush), new_call(flush.id, FINISH, command_queue=Ref("queue1"))):
        notes = notes_on(tmp_path, recording, recording.with_changes({flush.id: finish}))
        assert [call.function for call in notes.calls if not call.place] == ["clFinish"]
        assert re.search(r"clFinish +added or rewritten by clmin", notes.path.read_text())


def test_a_checkpoint_that_was_changed_gives_no_places(released, tmp_path):
    recording = read_trace(released[0])
    origins = origins_of(recording, b"as written")
    for text, has_places in ((b"as written", True), (b"as edited", False)):
        notes = notes_on(tmp_path, recording, with_origins(recording, text, origins))
        assert {bool(call.place) for call in notes.calls} == {has_places}


def test_sites_from_a_trace_stay_text_and_nonsense_is_ignored(released, tmp_path):
    lines = [json.loads(line) for line in released[0].read_text().splitlines()]
    calls = [line for line in lines if "call" in line and "site" in line]
    hostile = "\x1b]0;title\x07\n# heading [link](x) `"
    sites = [
        {"site": 901, "file": hostile, "line": 1, "function": hostile},
        {"module": 90, "path": f"/\0{hostile}", "build_id": "../../x"},
        {"site": 902, "module": 90, "offset": 0, "callee": 1 << 61},
        {"site": 903, "module": 1, "offset": 5, "inner": 903},
        {"site": 904, "module": 77, "offset": 5},
        {"site": 905, "offset": "far"},
        {"module": 91, "path": str(released[0])},
        {"site": 906, "module": 91, "offset": 5},
    ]
    for call, site in zip(calls[::-1], (901, 902, 903, 904, 905, 906, -1), strict=False):
        call["site"] = site
    lines += ({"describe": "call sites"} | site for site in sites)
    (tmp_path / "trace.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    recording = read_trace(tmp_path / "trace.jsonl")
    notes = notes_on(tmp_path, recording, recording)
    assert [bool(call.place) for call in notes.calls[:-8:-1]] == [
        True,
        True,
        False,
        False,
        False,
        True,
        False,
    ]
    text = notes.path.read_text()
    assert {line[:4] for line in text.splitlines() if "heading" in line} == {"    "}
    printed = clmin("check", tmp_path / "trace.jsonl").stdout
    assert "heading" in printed
    assert not re.search("[\0\x07\x1b]", text + printed)


def test_undefined_behaviour_is_placed_without_a_result(released):
    trace = read_trace(released[0])
    message, release, _ = Findings.of(trace).lines(trace)
    assert (
        message.startswith("The application is at fault.")
        and "mem1 is used after its last release" in message
    )
    assert release.endswith(f"hushhush_app.c:{released[1]['last']} in main")


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="needs Oclgrind")
def test_a_kernels_error_leads_and_nothing_of_it_is_sent(tmp_path):
    program, at = built(tmp_path, OVERRUNS)
    (tmp_path / "hushhush.h").write_text(HEADER)
    command = ("--no-other-drivers", "--zip", "--", program, f"-I {tmp_path}")
    done = clmin("run", *command, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    lead = done.stdout.splitlines()[:3]
    assert re.fullmatch(
        r"In your code: Kernel hushhush_kernel makes Oclgrind report .*Invalid write.*\.", lead[0]
    )
    assert lead[1] == "  hushhush.h:3: hushhush_bins[hushhush_bin] += 1;"
    assert f"hushhush_app.c:{at['launch']} in hushhush_function" in lead[2]
    notes = (tmp_path / "repro.work/notes.md").read_text()
    assert "k is hushhush_kernel" in notes
    assert " hushhush.h:3: hushhush_bins[hushhush_bin] += 1;" in notes.partition("Each statement")[2]

    (tmp_path / "repro.work/notes.md").unlink()
    resumed = clmin("run", "--resume", "--json", *command, cwd=tmp_path)
    assert (tmp_path / "repro.work/notes.md").read_text() == notes

    sent = {path: path.read_bytes() for path in (tmp_path / "repro").rglob("*") if path.is_file()}
    with zipfile.ZipFile(tmp_path / "repro.zip") as archive:
        sent |= {name: archive.read(name) for name in archive.namelist()}
    assert json.loads(resumed.stdout)["fault"] == "application"
    for name, content in (sent | {"--json": resumed.stdout.encode()}).items():
        assert not re.search(rb'hushhush|setup\.h|call sites|"site": \d|"inner"|"aliases"', content), name
