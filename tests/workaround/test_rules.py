"""What each rule makes of an application's calls, on PoCL. The recorder stands behind the library."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from clmin.api.dispatch_order import DISPATCH_PLACES
from clmin.api.table import FUNCTIONS
from clmin.api.workarounds import ProgramRule, Rules
from clmin.native.build import binaries
from clmin.trace.reader import read_trace
from tests.support import POCL, PROGRAMS, compile_c

READ, COPY, RELEASE = "clEnqueueReadBuffer", "clEnqueueCopyBuffer", "clReleaseMemObject"


@pytest.fixture
def reaching_driver(applied, calls, tmp_path):
    def run(rules, *words):
        done = applied(rules, calls, *words, behind=binaries().recorder, CLMIN_TRACE="trace.jsonl")
        assert done.returncode == 0, done.stderr
        return read_trace(tmp_path / "trace.jsonl")

    return run


def work_in(trace):
    names = (call.name + "!" * call.blocks for call in trace.calls)
    return " ".join(
        re.sub("^cl(Enqueue)?|Buffer|MemObject", "", n) for n in names if re.match("cl(En|Fin|Rel)", n)
    )


@pytest.mark.parametrize(
    ("rules", "work"),
    [
        (Rules(), "Copy Release Map! Unmap Read Finish"),
        (Rules(finish_after=(COPY,)), "Copy Finish Release Map! Unmap Read Finish"),
        (Rules(finish_after=(COPY,), versions=("0.0",)), "Copy Release Map! Unmap Read Finish"),
        (Rules(finish_after=(COPY,), platform="Other*"), "Copy Release Map! Unmap Read Finish"),
        (
            Rules(blocking=(READ,), platform="Portable*", versions=("0", "*.*")),
            "Copy Release Map! Unmap Read! Finish",
        ),
        (Rules(release_after_wait=(RELEASE,)), "Copy Map! Release Unmap Read Finish"),
        (Rules(never_release=(RELEASE,)), "Copy Map! Unmap Read Finish"),
        (Rules(copy_for_maps=True), "Copy Release Read! Write ReleaseEvent Read Finish"),
        (
            Rules(large_stack=(COPY, READ), one_lock=True, no_traps=True),
            "Copy Release Map! Unmap Read Finish",
        ),
    ],
)
def test_the_commands_that_reach_the_driver(rules, work, reaching_driver):
    assert work_in(reaching_driver(rules, "transfers")) == work


def test_a_sub_buffer_becomes_its_parent_and_an_offset(reaching_driver):
    trace = reaching_driver(Rules(parent_buffers=(COPY,)), "transfers")
    (copy,), parent = trace.calls_to(FUNCTIONS[COPY]), trace.calls_to(FUNCTIONS["clCreateBuffer"])[0]
    assert (copy.object("src_buffer"), copy["src_offset"], copy["dst_offset"]) == (parent.returned, 1028, 0)


def test_no_wait_is_added_that_could_never_end(reaching_driver):
    rules = Rules(finish_after=(READ,), blocking=(READ,))
    assert work_in(reaching_driver(rules, "gated")) == "Read Read! Finish Finish"


def test_the_lock_holds_up_neither_a_callback_nor_the_thread_that_a_wait_needs(applied, calls):
    assert applied(Rules(one_lock=True), calls, "threads").returncode == 0


@pytest.mark.parametrize(
    ("rule", "given", "options"),
    [
        (ProgramRule(add_options="-w"), "-DA=1", ["-w -DA=1", "-w"]),
        (ProgramRule("first", add_options="-w"), "", ["-w", ""]),
        (ProgramRule(drop_options=("-w", "-I")), '-I a -w  -D "B=-w" -I', ['-I a -D "B=-w"', ""]),
        (
            ProgramRule(unquote_includes=True),
            '-I"a" -I "b" -I "c d" -DE="f"',
            ['-Ia -I b -I "c d" -DE="f"', ""],
        ),
    ],
)
def test_build_options(rule, given, options, reaching_driver):
    trace = reaching_driver(Rules(program=(rule,)), "builds", given)
    assert [call.text("options") for call in trace.calls_to(FUNCTIONS["clBuildProgram"])] == options


def test_edits_go_by_the_source_as_it_was_given(reaching_driver):
    edits = (
        ProgramRule("first", insert="volatile ", before="int n = 1; p["),
        ProgramRule("first", insert="2", replacing="1", before="; p[get"),
    )
    first, second = reaching_driver(Rules(program=edits, largest_group=10), "builds").sources
    assert "{ volatile int n = 2; p[get" in first and "{ int n = 1; }" in second


def test_a_group_gets_the_largest_size_that_divides_its_own(reaching_driver):
    (launch,) = reaching_driver(Rules(largest_group=10), "builds").calls_to(
        FUNCTIONS["clEnqueueNDRangeKernel"]
    )
    assert launch["local_work_size"] == (8,)


@pytest.mark.parametrize("way", ["LD_PRELOAD", "OPENCL_LAYERS"])
def test_linked_and_looked_up_functions_are_changed_either_way(way, applied, calls):
    assert applied(Rules(), calls, "queues", way=way).stdout == b"3 3 3\n"
    assert applied(Rules(in_order=True), calls, "queues", way=way).stdout == b"2 2 2\n"


def test_an_exit_handler_is_told_that_its_work_was_not_done(applied, calls):
    assert applied(Rules(drop_at_exit=True), calls, "exit").stdout == b"-59 0\n"
    assert applied(Rules(drop_at_exit=True, versions=("0",)), calls, "exit").stdout == b"0 0\n"


def test_variables_are_set_only_where_the_driver_is(applied, calls):
    rules = Rules(platform="Portable*", environment=(("VALUE", "~/x"),))
    assert applied(rules, calls, "variable", HOME="/tmp").stdout == b"/tmp/x"
    assert applied(replace(rules, versions=("0",)), calls, "variable").stdout == b"unset"
    assert (
        applied(Rules(platform="Portable*", unset=("VALUE",)), calls, "variable", VALUE=1).stdout == b"unset"
    )


def test_of_two_drivers_in_one_process_only_the_one_is_changed(applied, calls, simulated, tmp_path):
    (vendors := tmp_path / "vendors").mkdir()
    for number, icd in enumerate((POCL, simulated("none")["OCL_ICD_VENDORS"])):
        (vendors / f"{number}.icd").write_bytes(Path(icd).read_bytes())
    done = applied(
        Rules(platform="Portable*", never_release=(RELEASE,)), calls, "platforms", OCL_ICD_VENDORS=vendors
    )
    assert set(done.stdout.decode().splitlines()) == {
        "Portable Computing Language: 2",
        "clmin simulated driver: 1",
    }


@pytest.mark.parametrize(
    ("program", "rules"),
    [
        ("subbuffer_copy_rect", Rules(parent_buffers=("clEnqueueCopyBufferRect",))),
        ("callback_releases_event", Rules(release_after_callback=("clReleaseEvent",))),
        ("binary_rebuild", Rules(source_for_binaries=True)),
        ("small_stack_build", Rules(large_stack=("clBuildProgram",))),
        ("cancel_long_chain", Rules(large_stack=("clSetUserEventStatus",))),
        ("private_array_stack", Rules(stack_mebibytes=64)),
        ("build_at_exit", Rules(drop_at_exit=True)),
    ],
)
def test_real_crashes_go_away(program, rules, applied, tmp_path, fails_until):
    fails_until(3.1)
    app, rules = compile_c(PROGRAMS / f"{program}.c", tmp_path), replace(rules, platform="Portable*")
    assert applied(replace(rules, versions=("0",)), app, POCL_CACHE_DIR=tmp_path / "a").returncode < 0
    assert applied(rules, app, POCL_CACHE_DIR=tmp_path / "b").returncode == 0


def test_a_layer_has_the_functions_where_the_loaders_header_does(tmp_path):
    checks = "".join(
        f'_Static_assert(offsetof(cl_icd_dispatch, {name}) == {place} * sizeof(void *), "{name}");\n'
        for name, place in DISPATCH_PLACES.items()
    )
    header = "#define CL_TARGET_OPENCL_VERSION 300\n#include <stddef.h>\n#include <CL/cl_icd.h>\n"
    assert compile_c(f"{header}{checks}int main(void) {{}}", tmp_path).exists()
    lacking = {
        f.name for f in FUNCTIONS.values() if f.name.startswith("cl") and not f.extension and f.version <= 300
    }
    assert lacking <= DISPATCH_PLACES.keys()
