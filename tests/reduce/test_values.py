"""The passes that keep the calls and simplify what is passed to them."""

import random

import pytest

from clmin.pending import Pending
from clmin.reduce.contract import SearchOptions
from clmin.reduce.order import data_bytes
from clmin.reduce.passes import arguments, data, headers, scrub, sizes, source
from clmin.reduce.search import AFTER_A_STOP, TO_A_FEW_BYTES, search
from clmin.trace.made_up import own_data
from clmin.trace.model import source_text
from clmin.trace.values import memory_of
from tests.check import traces as t
from tests.reduce.harness import has, named, outline, reducer_for, shrunk

LONG = 30  # statements
LAUNCHABLE = [t.kernel(), t.argument("a")]


def last(trace, part):
    return named(trace, part)[-1]


@pytest.mark.parametrize(
    ("lines", "part", "expected"),
    [
        ([t.write()], "Write", {"blocking_write": 1}),
        ([t.write(signal="e")], "Write", {"event": None}),
        (
            [t.marker(signal="e"), t.read(wait=["e"])],
            "Read",
            {"event_wait_list": None, "num_events_in_wait_list": 0},
        ),
        ([t.finish("ooo")], "CreateCommandQueue", {"properties": 0}),
        ([t.empty("c", flags="CL_MEM_READ_ONLY|CL_MEM_ALLOC_HOST_PTR")], "CreateBuffer", {"flags": 0}),
        (
            [LAUNCHABLE, t.launch(whole=(8, 4), group=(2, 2), global_work_offset=[1, 1])],
            "NDRange",
            {"work_dim": 1, "global_work_size": (8,), "local_work_size": None, "global_work_offset": None},
        ),
    ],
)
def test_arguments(lines, part, expected):
    call = last(shrunk(lines, has(part), arguments.simplify_arguments), part)
    assert {name: call[name] for name in expected} == expected


def test_build_options_go_one_by_one():
    best = shrunk(
        [t.source(), t.build("-w -D N=4 -cl-mad-enable -cl-opt-disable")],
        lambda trace: "-cl-mad-enable" in last(trace, "Build").text("options"),
        arguments.simplify_arguments,
    )
    assert last(best, "Build").text("options") == "-cl-mad-enable"


def test_a_wait_that_orders_two_queues_stays():
    lines = [t.write(signal="e"), t.read(q="q2", wait=["e"])]
    best = shrunk(lines, lambda trace: not last(trace, "Write").blocks, arguments.simplify_arguments)
    assert last(best, "Read").objects("event_wait_list") == ["e"]


@pytest.mark.parametrize(("least", "expected"), [(1, 4), (100, 256), (5000, 16384), (40000, 65536)])
def test_a_buffer_and_its_transfer_shrink_together_and_keep_a_margin(least, expected):
    lines = [t.buffer("c", 65536), t.read("c", size=65536)]
    best = shrunk(lines, lambda trace: last(trace, "Read")["size"] >= least, sizes.shrink_sizes)
    read, buffer = last(best, "Read"), last(best, "CreateBuffer")
    assert {read["size"], read["ptr"].size, buffer["size"], buffer["host_ptr"].size} == {expected}


def test_offsets_become_zero():
    best = shrunk([t.read(offset=512, size=512)], has("Read"), sizes.shrink_sizes)
    assert last(best, "Read")["offset"] == 0


def test_work_sizes_stay_multiples_of_the_group():
    best = shrunk([LAUNCHABLE, t.launch(whole=(256,), group=(64,))], has("NDRange"), sizes.shrink_sizes)
    (whole,), (group,) = (last(best, "NDRange")[name] for name in ("global_work_size", "local_work_size"))
    assert whole <= 4
    assert whole % group == 0


def too_large_to_simulate(errors, fails=lambda trace: True):
    lines = [t.buffer("c", 64 << 20), t.kernel(), t.argument("c"), t.launch(whole=(1 << 20,), group=(64,))]
    reducer = reducer_for(t.trace_of(lines), lambda trace: has("NDRange")(trace) and fails(trace))
    reducer.oracle.kernel_errors = lambda trace: errors if launch_and_buffer(trace)[0] <= 64 else None
    reducer.watches_kernels = True
    for shrink_pass in (sizes.make_kernels_checkable, sizes.shrink_sizes):
        reducer.run(shrink_pass)
    return reducer


def launch_and_buffer(trace):
    return last(trace, "NDRange")["global_work_size"][0], last(trace, "CreateBuffer")["size"]


def test_sizes_that_are_too_large_to_simulate_shrink_all_the_same():
    reducer = too_large_to_simulate(frozenset())
    assert launch_and_buffer(reducer.best) == (1, 4)
    assert not reducer.has_unchecked_kernels()


def test_the_work_size_shrinks_even_if_the_buffer_must_stay_large():
    reducer = too_large_to_simulate(frozenset(), lambda trace: launch_and_buffer(trace)[1] >= 64 << 20)
    assert launch_and_buffer(reducer.best) == (1, 64 << 20)


@pytest.mark.parametrize("errors", [frozenset(["Invalid write"]), None])
def test_sizes_stay_unless_the_small_trace_is_clean(errors):
    reducer = too_large_to_simulate(errors)
    assert launch_and_buffer(reducer.best) == (1 << 20, 64 << 20)
    assert reducer.has_unchecked_kernels()


@pytest.mark.parametrize("places", [(), (0,), (517,), (1023,), (3, 900)])
def test_data_is_cut_to_the_words_that_matter(places):
    def content(trace):
        return last(trace, "Write")["ptr"].content().ljust(1024, b"\0")

    trace = t.trace_of([t.write()])
    write = trace.calls[-1].with_args(ptr=memory_of(b"\x07" * 1024))
    reducer = reducer_for(
        trace.with_changes({write.id: write}), lambda trace: all(content(trace)[at] == 7 for at in places)
    )
    reducer.run(data.shrink_data)
    assert {at // 4 for at, byte in enumerate(content(reducer.best)) if byte} == {at // 4 for at in places}
    assert data_bytes(reducer.best) <= 4 * len(places)


NOISE = random.Random(0).randbytes(1024)
RECORDS = (b"Annika Berg, Oslo".ljust(32, b"\0") * 31 + NOISE[:4]).ljust(1024, b"\0")


def with_data(content, fails):
    """Returns a reducer, and a function that gives what is the user's own in the data of its best trace."""

    def block(trace):
        return last(trace, "Write")["ptr"]

    trace = t.trace_of([t.write()])
    write = trace.calls[-1].with_args(ptr=memory_of(content))
    reducer = reducer_for(
        trace.with_changes({write.id: write}), lambda trace: fails(block(trace).content().ljust(1024, b"\0"))
    )
    return reducer, lambda: own_data(block(reducer.best))


@pytest.mark.parametrize(
    ("content", "fails", "left"),
    [
        (NOISE, lambda data: len(set(data[::4])) > 3, b""),
        (RECORDS, lambda data: data[992:996] == NOISE[:4], NOISE[:4]),
        (b"Annika Berg", lambda data: data.index(0) == 11, b""),
    ],
    ids=["any varied numbers", "one field of a table", "the length of a text"],
)
def test_a_stopped_search_leaves_nothing_to_withhold(content, fails, left):
    reducer, own = with_data(content, fails)
    search(reducer, (*AFTER_A_STOP[-1:], *TO_A_FEW_BYTES))
    assert own().nonzero == left and (not left or own() in reducer.needed_data)


def test_only_bytes_that_were_tried_alone_count_as_needed():
    reducer, own = with_data(NOISE[:8], lambda data: data[:8] == NOISE[:8])
    reducer.run(data.make_up_data)
    assert not reducer.needed_data
    reducer.run(data.prove_data)
    assert reducer.needed_data == {own()}


def test_the_name_of_a_kernel_that_no_program_has_is_replaced():
    lines = [t.source("kernel void x(void) {}"), t.build(), t.call("clCreateKernel", kernel_name="tariff")]
    best = shrunk(lines, has("CreateKernel"), scrub.anonymise_missing_kernels)
    assert last(best, "CreateKernel").text("kernel_name") == "xx"


def test_a_snapshot_replaces_the_kernels_that_computed_it():
    computed = b"\x05" * 1024

    def fails(trace):
        return (
            executions_before(trace) == 5 or named(trace, "CreateBuffer")[0]["host_ptr"].content() == computed
        )

    def executions_before(trace):
        return len(named(trace, "NDRange")) - 1

    reducer = reducer_for(t.trace_of([LAUNCHABLE, [t.launch()] * 6]), fails)
    reducer.oracle.read_back = lambda trace: {call.id: computed for call in named(trace, "Read")}
    reducer.run(data.snapshot_buffers)
    assert outline(reducer.best) == "q a program BuildProgram(program) k SetKernelArg(k,a) NDRangeKernel(q,k)"


def test_a_kernel_parameter_goes_with_its_argument():
    text = "kernel void f(global int *unused, global int *out) {" + "unused[0] = 1;" * LONG + "out[0] = 77; }"

    def fails(trace):
        return "out[0]=77" in source_text(last(trace, "WithSource")).replace(" ", "") and any(
            "global" in part and "*out" in part.replace(" ", "")
            for part in source_text(last(trace, "WithSource")).split("{")[0].split(",")
        )

    best = shrunk(
        [t.kernel(text), t.argument("a"), t.argument("b", 1), t.launch()], fails, source.reduce_source
    )
    assert "unused" not in source_text(last(best, "WithSource"))
    assert [(call["arg_index"], call.uses) for call in named(best, "SetKernelArg")] == [(0, ("k", "b"))]


def test_edits_that_promise_little_are_tried_only_if_thorough():
    text = "kernel void f(global int *p) { p[0] = sqrt(p[1] + 2) * (p[2] - p[3] / p[4]); }"
    trace = t.trace_of([t.kernel(text), t.argument("a"), t.launch()])
    runs = []
    for is_thorough in (False, True):
        reducer = reducer_for(trace, lambda candidate: candidate.calls[-5] is trace.calls[-5])
        reducer.options = SearchOptions(thorough=is_thorough)
        reducer.run(source.reduce_source)
        runs.append(reducer.tester.runs)
    assert 0 < runs[0] < runs[1]


@pytest.mark.parametrize("is_watched", [True, False])
def test_a_kernel_gains_no_undefined_behaviour(is_watched):
    """The failure does not need the test of bounds, so only the watch on kernels keeps it."""
    text = "kernel void f(global int *p) {" + "p[1] = 1;" * LONG + "if (p[0] > 8) return; p[p[0]] = 77; }"

    def text_of(trace):
        return source_text(last(trace, "WithSource")).replace(" ", "")

    reducer = reducer_for(
        t.trace_of([t.kernel(text), t.argument("a"), t.launch()]),
        lambda trace: "p[p[0]]=77" in text_of(trace),
    )
    reducer.oracle.kernel_errors = lambda trace: frozenset(
        () if ">8)return" in text_of(trace) else ["overrun"]
    )
    reducer.watches_kernels = is_watched
    reducer.run(source.reduce_source)
    assert (">8)return" in text_of(reducer.best)) == is_watched
    assert "p[1]" not in text_of(reducer.best)


def test_a_needed_header_loses_its_content_and_its_name_but_stays_in_reach():
    header = t.call("host.file", path="/include/secret/units.h", cwd="/", data={"size": 2, "hex": "4142"})
    lines = [header, t.source('#include "secret/units.h"'), t.build('-DX -I"include"')]
    passes = (
        source.flatten_source,
        headers.empty_headers,
        arguments.simplify_arguments,
        headers.anonymise_headers,
    )
    best = shrunk(lines, lambda trace: "#include" in source_text(trace.calls[-2]), *passes)
    file, program, build = best.calls[-3:]
    assert (file.text("path"), file["data"].size, build.text("options")) == (
        "/include/d1/h2.h",
        0,
        '-I"include"',
    )
    assert source_text(program).strip() == '#include "d1/h2.h"'


def test_a_rename_gets_a_second_run_in_case_the_failure_needs_a_warm_cache():
    built = set()

    def fails(trace):
        is_warm = source_text(trace.calls[-5]) in built
        built.add(source_text(trace.calls[-5]))
        return is_warm

    trace = t.trace_of(
        [t.kernel("kernel void f(global int *secret) { *secret = 1; }"), t.argument("a"), t.launch()]
    )
    reducer = reducer_for(trace, fails)
    reducer.oracle.start = lambda candidate: Pending(lambda: fails(candidate))
    reducer.run(source.anonymise_source)
    assert "secret" not in source_text(reducer.best.calls[-5])


@pytest.mark.parametrize(("needed", "left"), [(0, 0), (1, 1), (300, 500)])
def test_a_wait_list_that_repeats_one_event_is_cut_in_a_few_steps(needed, left):
    def waits(trace):
        return last(trace, "Read").number("num_events_in_wait_list")

    reducer = reducer_for(
        t.trace_of([t.marker(signal="e"), t.read(wait=["e"] * 4000)]), lambda trace: waits(trace) >= needed
    )
    while reducer.run(arguments.simplify_arguments):
        pass
    assert waits(reducer.best) == left and reducer.tester.runs < 50
