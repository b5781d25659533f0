"""Each workaround as an edit: what it offers, and what it makes of the calls."""

import re
from dataclasses import replace

import pytest

from clmin.api.drivers import DRIVERS, may_restore
from clmin.api.workarounds import ProgramRule, Rules
from clmin.check.checker import check_trace
from clmin.explain.change import Scene
from clmin.explain.on_application import for_driver
from clmin.explain.parameters import parameters
from clmin.explain.table import changes_for
from clmin.plan.lower import lower
from clmin.replay.encoding import Encoder, Mode
from clmin.trace.dependencies import is_well_formed
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Description, Thread
from clmin.trace.reader import read_trace
from tests.check import traces as t
from tests.support import PROGRAMS, clmin, compile_c

CRASH = Failure(FailureKind.SIGNAL, "SIGSEGV", call="clFinish", thread="caller", address="stack")
START = len(t.trace_of([]).calls)
BORROWED = {"flags": "CL_MEM_USE_HOST_PTR", "host_ptr": {"size": 1024, "page_offset": 4, "name": "block"}}
LAUNCH = [t.argument("a"), t.launch(whole=(256,), group=(64,), work_dim=1)]
FROM_BINARY = [
    t.source(),
    t.build("-DN=1"),
    t.call(
        "clGetProgramInfo",
        param_name="CL_PROGRAM_BINARY_SIZES",
        param_value_size=8,
        param_value=True,
        out={"param_value": ["sizes1"]},
    ),
    t.call(
        "clGetProgramInfo",
        param_name="CL_PROGRAM_BINARIES",
        param_value_size=8,
        param_value="sizes1",
        out={"param_value": ["binary1"]},
    ),
    t.call("clCreateProgramWithBinary", "loaded", device_list=["device"], binaries=["binary1"], lengths=[1]),
    t.build(program="loaded"),
]


def offered(lines, platform=""):
    trace = replace(t.trace_of(lines), threads={1: Thread(64 << 10)})
    changes = changes_for(Scene(trace, trace, CRASH, platform))
    return trace, {
        change.advice: change for change in changes if change is first_with(change.advice, changes)
    }


def first_with(advice, changes):
    return next(change for change in changes if change.advice == advice)


def changed(lines, words):
    trace, changes = offered(lines, "Portable Computing Language")
    change = next(change for advice, change in changes.items() if words in advice)
    result = change.apply(trace).with_additions({})
    assert is_well_formed(result)
    assert {f.rule for f in check_trace(result)} <= {"unfinished", *(f.rule for f in check_trace(trace))}
    return result


def program(**given):
    return Rules(program=(ProgramRule(**given),))


SUB_BUFFER_COPY = [t.sub_buffer("s", 128, 512), t.copy("s", "b", src_offset=8)]
WRITE, RELEASE = ("clEnqueueWriteBuffer",), ("clReleaseMemObject",)


@pytest.mark.parametrize(
    ("lines", "words", "rules"),
    [
        ([t.write(), t.read()], "clFinish after each clEnqueueWriteBuffer", Rules(finish_after=WRITE)),
        ([t.write(), t.read()], "clEnqueueWriteBuffer blocking", Rules(blocking=WRITE)),
        ([t.map_buffer("m"), t.store("m"), t.unmap("m")], "mapping", Rules(copy_for_maps=True)),
        ([t.release("a"), t.read("b")], "Put off clReleaseMemObject", Rules(release_after_wait=RELEASE)),
        ([t.release("a"), t.read("b")], "then leak", Rules(never_release=RELEASE)),
        ([t.call("host.set", what="locale", name="", value="de_DE")], "C locale", Rules(c_locale=True)),
        (
            [t.call("host.exit"), t.call("host.teardown"), t.finish()],
            "exit handler",
            Rules(drop_at_exit=True),
        ),
        ([t.finish(), t.call("host.unload")], "unload", Rules(keep_loaded=True)),
        ([t.queue("last", 3)], "OUT_OF_ORDER", Rules(in_order=True)),
        (SUB_BUFFER_COPY, "parent", Rules(parent_buffers=("clEnqueueCopyBuffer",))),
        (t.kernel(options="-w -DN=1"), "-cl-opt-disable", program(add_options="-cl-opt-disable")),
        (t.kernel(options="-w -DN=1"), "without the option", program(drop_options=("-w",))),
        (t.kernel(options='-I"a" -I "b c"'), "quotes", program(unquote_includes=True)),
        (FROM_BINARY, "from its source", Rules(source_for_binaries=True)),
        ([t.kernel(), LAUNCH], "at most 32", Rules(largest_group=32)),
        ([t.marker(thread=1, overlaps=1), t.marker("q2")], "one lock", Rules(one_lock=True)),
        ([t.finish()], "ulimit", Rules(stack_mebibytes=64)),
        ([t.finish()], "-Xss64m", Rules(large_stack=("clFinish",))),
        (
            [t.finish(thread=1), t.marker(thread=1)],
            "the threads that",
            Rules(large_stack=("clFinish", "clEnqueueMarkerWithWaitList")),
        ),
    ],
)
def test_the_rules_that_are_offered(lines, words, rules):
    changes = offered(lines)[1]
    assert [change.rules for advice, change in changes.items() if words in advice] == [rules]


def test_what_cannot_be_done_from_outside_is_an_edit():
    lines = [t.marker(thread=1, overlaps=1), t.marker("q2")]
    assert {call.thread for call in changed(lines, "main thread").calls} == {0}
    assert changed([t.buffer("c", **BORROWED)], "CL_MEM_COPY_HOST_PTR in place").calls[-1]["flags"] == 32


def test_a_switch_is_replayed_with_no_cache_and_shipped_with_a_new_one():
    platform = "Portable Computing Language"
    changes = offered([t.kernel(), LAUNCH], platform)[1]
    alone, switch, *_ = (change.rules for change in changes.values() if change.kind == "switch")
    assert alone.environment == (("POCL_KERNEL_CACHE", "0"),) == switch.environment[1:]
    driver = (Description(platform), Description(driver_version="9"))
    shipped = for_driver(switch, driver)
    assert (shipped.platform, shipped.versions) == (platform, ("9",))
    assert [name for name, _ in shipped.environment] == [switch.environment[0][0], "POCL_CACHE_DIR"]
    assert for_driver(alone, driver).environment == alone.environment


def test_nothing_is_offered_that_only_moves_a_damaged_heap_about():
    lines = [t.buffer("c", **BORROWED), t.release("a"), t.write("b"), t.read("b")]
    trace, damage = t.trace_of(lines), Failure(FailureKind.SIGNAL, "SIGSEGV", heap_corruption=True)
    advice = [change.advice for change in changes_for(Scene(trace, trace, damage, ""))]
    assert advice and not [each for each in advice if re.search("Align|COPY_HOST|Release|stack", each)]
    assert len([c for c in offered(lines)[1] if re.search("Align|COPY_HOST|Release|stack", c)]) == 6


def test_host_memory_is_aligned():
    assert changed([t.buffer("c", **BORROWED)], "Align").calls[-1]["host_ptr"].page_offset == 0


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (t.kernel(options="-DN=1 -cl-single-precision-constant"), "without the option"),
        ([t.buffer("c", **BORROWED), t.store("block")], "CL_MEM_COPY_HOST_PTR in place"),
        ([t.user_event("e"), t.on_event("e", "f"), t.marker(callback="f"), t.read()], "after each"),
        ([t.kernel(), LAUNCH], "POCL_"),
    ],
)
def test_what_would_change_the_meaning_or_suits_another_driver_is_not_offered(lines, words):
    advice = list(offered(lines)[1])
    assert advice and not [each for each in advice if words in each]


def test_a_kernel_that_knows_its_group_gets_a_proviso():
    def sizes(text):
        return [advice for advice in offered([t.kernel(text), LAUNCH])[1] if advice.startswith("Launch")]

    template = "kernel void f(global int *p) {{ p[{}(0)] = 1; }}"
    assert {", if" in advice for advice in sizes(template.format("get_local_id"))} == {True}
    assert {", if" in advice for advice in sizes(template.format("get_global_id"))} == {False}
    assert not sizes(template.format("get_group_id"))


@pytest.mark.parametrize("program", [["every_function"], ["extensions", "commands"]], ids=" ".join)
def test_every_change_suits_a_recording_of_every_function(program, tmp_path):
    built = compile_c(PROGRAMS / f"{program[0]}.c", tmp_path)
    assert clmin("record", "--", built, *program[1:], cwd=tmp_path).returncode == 0
    trace = read_trace(tmp_path / "trace.jsonl")
    changes = changes_for(Scene(trace, trace, CRASH, "Portable Computing Language"))
    assert len(changes) > 3
    for change in changes:
        result = change.apply(trace).with_additions({})
        assert is_well_formed(result) and Encoder().encode(lower(result), Mode(0))[0], change.advice
    for parameter in parameters(trace, may_run_wild=True):
        assert Encoder().encode(lower(parameter.with_value(parameter.least)), Mode(0))[0]


def test_a_trace_may_set_every_switch():
    switches = [switch.setting.split("=") for driver in DRIVERS for switch in driver.switches]
    assert switches and all(may_restore(name, value) for name, value in switches)


def test_nothing_is_turned_that_could_send_a_kernel_out_of_bounds_on_a_gpu():
    trace = t.trace_of([t.kernel(), t.argument({"size": 4, "hex": "09"}, 1, 4), LAUNCH])
    assert [parameter.value for parameter in parameters(trace, may_run_wild=False)] == []
    assert [parameter.value for parameter in parameters(trace, may_run_wild=True)] == [9, 256, 64]
