"""`clmin triage` as a user runs it: on PoCL, and on the simulated driver where a test says so."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from tests.robustness.watching import wait_until
from tests.simulated.build import build_client, build_driver
from tests.support import PROGRAMS, clmin, compile_c

BUILDS_ITS_ARGUMENT = """#include "setup.h"
int main(int count, char **words)
{
    create_context();
    for (int i = 2; i < count; i++) create_queue();
    program = clCreateProgramWithSource(context, 1, (const char **)&words[1], NULL, NULL);
    return clBuildProgram(program, 1, &device, "", NULL, NULL) != CL_SUCCESS;
}"""
STORES_FAR_AWAY = """#include "setup.h"
int main(int count, char **words)
{
    create_context();
    for (int i = 0; i < count; i++) create_queue();
    build_program("kernel void store(global long *to, long at) { to[at] = 1; }");
    create_kernel("store");
    void *memory = clSVMAlloc(context, CL_MEM_READ_WRITE, 64 << 20, 0);
    cl_long at = count < 3 ? 1L << 40 : 1 << 22;
    clSetKernelArgSVMPointer(kernel, 0, memory);
    clSetKernelArg(kernel, 1, sizeof at, &at);
    if (count >= 3) clEnqueueSVMFree(queue, 1, &memory, NULL, NULL, 0, NULL, NULL);
    size_t one = 1;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL);
    return clFinish(queue);
}"""
TWO_CAUSES = """#include "setup.h"
int main(int count, char **words)
{
    create_context();
    for (int i = 0; i < count; i++) create_queue();
    build_program("kernel void store(global int *io, long at) {"
                  "  int copy[1024], id = get_global_id(0);"
                  "  for (int i = 0; i < 1024; i++) copy[i] = io[i] + i;"
                  "  barrier(CLK_GLOBAL_MEM_FENCE);"
                  "  io[id + at] = copy[io[id] & 1023];"
                  "}");
    create_kernel("store");
    static int zeros[4096];
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
    cl_long at = count < 3 ? 0 : 1L << 40;
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    clSetKernelArg(kernel, 1, sizeof at, &at);
    size_t items = count < 3 ? 4096 : 1;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL);
    return clFinish(queue);
}"""
RUNNER = """
./secret_test '#pragma clang __debug llvm_fatal_error' '<b>|long' longer
./secret_test '#pragma clang __debug crash'
./secret_test 'kernel void fine(void) {}'
./secret_test '#pragma clang __debug llvm_fatal_error'
"""
QUICK = ("--no-other-drivers", "--budget", "0")


def triage(directory, *args, code=0):
    done = clmin("triage", "--json", *args, cwd=directory)
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


def states(entries):
    return {entry["trace"]: entry["state"] for entry in entries}


def listing(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.fixture(scope="module")
def nightly(tmp_path_factory):
    """A runner's triage on PoCL: its directory, and its summary."""
    directory = tmp_path_factory.mktemp("nightly")
    compile_c(BUILDS_ITS_ARGUMENT, directory, "-I", PROGRAMS).rename(directory / "secret_test")
    return directory, triage(directory, *QUICK, "--", "sh", "-c", RUNNER)


@pytest.fixture(scope="module")
def poisoned(tmp_path_factory):
    """Two traces that crash the simulated driver alike, and the options that select it."""
    directory = tmp_path_factory.mktemp("poisoned")
    icd, client = build_driver("poison", directory).icd, build_client("clear_and_copy", directory)
    for name in ("a.jsonl", "b.jsonl"):
        assert clmin("record", "-o", name, "--icd", icd, "--", client, cwd=directory).returncode == 0
    return [directory / "a.jsonl", directory / "b.jsonl"], ("--icd", icd, "--no-other-drivers")


def test_a_runners_failures_become_one_directory_for_each_bug(nightly):
    directory, summary = nightly
    fatal, trap = summary["groups"]
    assert [(len(m["command"]), m["state"]) for m in fatal["members"]] == [
        (2, "shrunk"),
        (4, "same_signature"),
    ]
    assert (len(fatal["traces"]), len(trap["traces"])) == (2, 1)
    assert "SIGABRT in clBuildProgram" in fatal["title"]
    assert [entry["state"] for entry in summary["ungrouped"]] == ["passed"]
    names = [fatal["directory"], trap["directory"], "summary.json", "summary.md"]
    assert listing(directory / "triage") == sorted(names)
    assert json.loads((directory / "triage/summary.json").read_text()) == summary
    for group in summary["groups"]:
        assert (
            json.loads((directory / "triage" / group["directory"] / "result.json").read_text())
            == group["result"]
        )


def test_a_groups_repro_builds_and_fails(nightly, tmp_path):
    directory, summary = nightly
    repro = compile_c(directory / "triage" / summary["groups"][0]["directory"] / "repro.c", tmp_path)
    assert subprocess.run([repro], capture_output=True).returncode == -signal.SIGABRT


def test_a_groups_directory_holds_nothing_private(nightly):
    directory, summary = nightly
    for group in summary["groups"]:
        folder = directory / "triage" / group["directory"]
        assert listing(folder) == sorted(group["result"]["files"])
        text = b"".join(path.read_bytes() for path in folder.iterdir())
        assert not re.search(b"secret_test|" + re.escape(bytes(directory)), text)
        assert group["work"].startswith("triage.work/")
        assert (directory / group["work"] / "events.jsonl").exists()


def test_the_terminal_says_what_is_left_and_that_a_shrink_stopped_early(nightly):
    said = clmin("triage", *QUICK, "--resume", "--", "sh", "-c", RUNNER, cwd=nightly[0]).stdout
    assert said.count("Shrinking stopped early (budget)") == 2
    for group in nightly[1]["groups"]:
        assert re.search(f"Left of yours in triage/{group['directory']}/: .*kernel source", said)


def test_an_edited_summary_is_kept(nightly):
    with (nightly[0] / "triage/summary.md").open("a") as page:
        page.write("My remark.")
    triage(nightly[0], *QUICK, "--resume", "--", "sh", "-c", RUNNER)
    assert (nightly[0] / "triage.work/edited/1/summary.md").read_text().endswith("My remark.")


def test_a_command_line_stays_text_in_the_page(nightly):
    page = (nightly[0] / "triage/summary.md").read_text()
    assert r"\<b\>\|long" in page
    assert "<b>" not in page


def test_resuming_a_finished_triage_runs_nothing_again(nightly):
    directory, summary = nightly
    assert triage(directory, *QUICK, "--resume", "--", "sh", "-c", RUNNER) == summary


def test_bad_files_and_copies_do_not_stop_the_rest_simulated(poisoned, tmp_path):
    (a, b), options = poisoned
    (tmp_path / "bad.jsonl").write_text(a.read_text().replace("clFinish", "clFinnish", 1))
    shutil.copy(a, tmp_path / "copy.jsonl")
    shutil.copytree(f"{a}.blobs", tmp_path / "a.jsonl.blobs")
    summary = triage(tmp_path, *options, "bad.jsonl", a, "missing.jsonl", b, "copy.jsonl", tmp_path, a)
    [group] = summary["groups"]
    assert sorted(group["traces"]) == sorted([str(a), str(b), "copy.jsonl"])
    assert states(summary["ungrouped"]) == dict.fromkeys(["bad.jsonl", "missing.jsonl", str(tmp_path)], "bad")
    assert re.match(r"bad\.jsonl:\d+: .*clFinnish", summary["ungrouped"][0]["reason"])


@pytest.mark.slow
def test_a_later_triage_replaces_only_what_clmin_wrote_simulated(poisoned, nightly, tmp_path):
    traces, options = poisoned
    [group] = triage(tmp_path, *options, "--zip", *traces)["groups"]
    folder = tmp_path / "triage" / group["directory"]
    assert folder.with_name(folder.name + ".zip").exists()
    refused = clmin("triage", *options, folder / "trace.jsonl", cwd=tmp_path)
    assert (refused.returncode, "would replace the input" in refused.stderr) == (2, True)
    mine = [folder / "mine.txt", tmp_path / "triage/mine.txt", tmp_path / group["work"] / "mine.txt"]
    for path in mine:
        path.write_text("mine")
    passing = nightly[0] / nightly[1]["ungrouped"][0]["trace"]
    assert triage(tmp_path, passing, code=1)["groups"] == []
    assert listing(tmp_path / "triage") == sorted([folder.name, "mine.txt", "summary.json", "summary.md"])
    assert listing(folder) == ["mine.txt"]
    assert listing(tmp_path / group["work"]) == ["lock", "mine.txt"]
    assert (tmp_path / "triage.work/replaced" / folder.name / "previous/repro.c").exists()


@pytest.mark.parametrize("name", ["summary.md", "summary.json"])
def test_a_summary_of_the_users_is_not_replaced(name, tmp_path):
    (tmp_path / "triage").mkdir()
    (tmp_path / "triage" / name).write_text('{"groups": []}')
    done = clmin("triage", "any.jsonl", cwd=tmp_path)
    assert (done.returncode, "was not written by clmin" in done.stderr) == (2, True)
    assert (tmp_path / "triage" / name).read_text() == '{"groups": []}'


@pytest.mark.parametrize(
    "mistake", [("--error", "CL_NOPE"), ("--reference", "none.icd"), ("--also", "none.icd"), ("a.jsonl",)]
)
def test_a_mistake_in_the_options_is_found_before_the_tests_run(mistake, tmp_path):
    assert clmin("triage", *mistake, "--", "touch", "ran", cwd=tmp_path).returncode == 2
    assert not (tmp_path / "ran").exists()


def test_a_name_that_is_not_text_survives_into_the_next_triage(tmp_path):
    name = os.fsdecode(b"\xff.jsonl")
    for _ in range(2):
        assert states(triage(tmp_path, name, code=2)["ungrouped"]) == {name: "bad"}


def test_with_no_group_the_exit_code_says_why(poisoned, tmp_path):
    assert triage(tmp_path, "missing.jsonl", code=2)["groups"] == []
    [entry] = triage(tmp_path, poisoned[0][0], code=3)["ungrouped"]
    assert entry["state"] == "not_run"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "client", "prefix", "failure", "remark"),
    [
        ("leak", "scratch_buffers", "", "CL_OUT_OF_RESOURCES from clCreateBuffer", "gave up after"),
        ("spin", "compact_log", "timeout 2", "hang in clFinish", "SIGTERM"),
        ("wrong_type", "self_test", "", "wrong result from clGetMemObjectInfo", ""),
    ],
)
def test_failures_that_are_no_crash_simulated(fault, client, prefix, failure, remark, tmp_path):
    icd, test = build_driver(fault, tmp_path).icd, f"{prefix} {build_client(client, tmp_path)}"
    [group] = triage(tmp_path, "--icd", icd, "--timeout", "1", "--", "sh", "-c", f"{test}; {test}")["groups"]
    assert group["title"].endswith(failure)
    assert [remark in member["reason"] for member in group["members"]] == [True, True]


@pytest.mark.slow
def test_one_error_code_with_two_causes_gives_two_groups(nightly, tmp_path):
    sources = ("kernel void a(void) { x; }", "kernel void b(void) { y; }", "kernel int c(void) { return 1; }")
    runner = "; ".join(f"{nightly[0]}/secret_test '{source}'" for source in sources)
    summary = triage(tmp_path, *QUICK, "--error", "CL_BUILD_PROGRAM_FAILURE", "--", "sh", "-c", runner)
    assert [len(group["traces"]) for group in summary["groups"]] == [2, 1]


@pytest.mark.slow
def test_two_bugs_with_one_signature_give_two_groups(tmp_path):
    """One kernel faults on a bad index, and on freed memory. The second needs all the calls of the first."""
    test = compile_c(STORES_FAR_AWAY, tmp_path, "-I", PROGRAMS)
    runner = f"{test}; {test} queue; {test} after free"
    summary = triage(tmp_path, "--no-other-drivers", "--no-explain", "--", "sh", "-c", runner)
    index, freed = ([(m["state"], m["checked"]) for m in group["members"]] for group in summary["groups"])
    assert (index, freed[0][0]) == ([("shrunk", True), ("same_signature", True)], "shrunk")


@pytest.mark.slow
def test_a_trace_that_fails_despite_the_groups_workaround_is_shrunk_too(tmp_path):
    """The same calls and the same kernel, which faults for want of stack or else on a bad index."""
    test = compile_c(TWO_CAUSES, tmp_path, "-I", PROGRAMS)
    runner = f"{test}; {test} queue; {test} bad index"
    summary = triage(tmp_path, "--no-other-drivers", "--", "sh", "-c", runner)
    assert [(len(each["traces"]), each["same_signature_as"]) for each in summary["groups"]] == [
        (2, [2]),
        (1, [1]),
    ]


@pytest.mark.slow
def test_a_trace_with_no_ending_joins_those_that_fail_alike_simulated(poisoned, tmp_path):
    (a, b), options = poisoned
    (tmp_path / "open.jsonl").write_text("".join(b.read_text().splitlines(keepends=True)[:-1]))
    shutil.copytree(f"{b}.blobs", tmp_path / "b.jsonl.blobs")
    [group] = triage(tmp_path, *options, a, "open.jsonl")["groups"]
    assert len(group["traces"]) == 2


def shrinking(place, poisoned):
    """Starts a triage, and returns it once a shrink has written its checkpoint."""
    traces, options = poisoned
    process = place.start("triage", *options, *traces)
    wait_until(lambda: list(place.directory.glob("triage.work/traces/*/repro.work/checkpoint.json")))
    return process


def summary_in(place):
    return json.loads((place.directory / "triage/summary.json").read_text())


@pytest.mark.parametrize(
    ("number", "status"),
    [(signal.SIGKILL, "unfinished"), pytest.param(signal.SIGINT, "interrupted", marks=pytest.mark.slow)],
)
def test_a_stopped_triage_leaves_a_summary_and_no_process_and_resumes_simulated(
    number, status, place, poisoned
):
    process = shrinking(place, poisoned)
    os.killpg(process.pid, number)
    process.communicate()
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    place.wait_until_clean()
    stopped = summary_in(place)
    assert (stopped["status"], len(stopped["groups"][0]["traces"])) == (status, 2)
    resumed = place.start("triage", "--resume", *poisoned[1], *poisoned[0])
    progress = resumed.communicate()[1]
    assert (resumed.returncode, "examining" in progress, "shrinking 1/1" in progress) == (0, False, True)
    [group] = summary_in(place)["groups"]
    assert group["result"]["stopped_early"] is None
    assert listing(place.directory / "triage") == [group["directory"], "summary.json", "summary.md"]


@pytest.mark.slow
def test_a_killed_triage_can_also_start_again_simulated(place, poisoned):
    process = shrinking(place, poisoned)
    process.kill()
    process.communicate()
    place.wait_until_clean()
    [group] = triage(place.directory, *poisoned[1], *poisoned[0])["groups"]
    assert [(m["state"], m["reason"]) for m in group["members"]] == [("shrunk", ""), ("same_signature", "")]


@pytest.mark.slow
def test_when_a_shrink_dies_the_next_trace_is_shrunk_simulated(place, poisoned):
    process = shrinking(place, poisoned)
    with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
        [step] = children.read().split()
    os.kill(int(step), signal.SIGKILL)
    process.communicate()
    assert process.returncode == 0
    died, shrunk = summary_in(place)["groups"][0]["members"]
    assert ("SIGKILL" in died["reason"], shrunk["state"]) == (True, "shrunk")
    place.wait_until_clean()
