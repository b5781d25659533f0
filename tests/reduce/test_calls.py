"""The passes that delete, merge and loop calls, and the guard's repairs."""

import pytest

from clmin.files import write_files
from clmin.plan.lower import lower
from clmin.reduce.guard import Guard
from clmin.reduce.passes import deletion, loops, slices, structure
from clmin.trace.dependencies import without
from clmin.trace.races import has_races
from clmin.trace.reader import read_trace
from clmin.trace.writer import trace_files
from tests.check import traces as t
from tests.reduce.harness import ON_DRIVER_THREAD, executions, has, named, outline, reducer_for, shrunk

FLUSH = t.call("clFlush")
RETAIN = t.call("clRetainMemObject", memobj="a")
NOISE = [t.buffer("c"), t.write("c", "q2", blocking=1), t.release("c")]


@pytest.mark.parametrize(
    ("lines", "predicate", "expected"),
    [
        pytest.param([NOISE, t.read()], has("Read"), "q a ReadBuffer(q,a)", id="what the call uses"),
        pytest.param(
            [t.write(q="q2", blocking=1), NOISE, t.write(blocking=1), t.read()],
            has("Write", "Read"),
            "q a WriteBuffer(q,a) ReadBuffer(q,a)",
            id="the last write",
        ),
        pytest.param(
            [t.kernel(), t.argument("b"), t.argument("a"), NOISE, t.launch()],
            has("NDRange"),
            "q a program BuildProgram(program) k SetKernelArg(k,a) NDRangeKernel(q,k)",
            id="a launch has its build and its latest argument",
        ),
        pytest.param(
            [NOISE, t.write("b", blocking=1), t.read()],
            has("Write", "Read"),
            "q a b WriteBuffer(q,b) ReadBuffer(q,a)",
            id="the rest of the queue",
        ),
    ],
)
def test_slices(lines, predicate, expected):
    assert outline(shrunk(lines, predicate, slices.slice_to_failure)) == expected


def test_a_failure_on_the_drivers_thread_is_not_blamed_on_the_last_call():
    lines = [NOISE, t.copy("a", "b"), t.call("clFlush", command_queue="q2")]
    best = shrunk(lines, has("Copy"), slices.slice_to_failure, target=ON_DRIVER_THREAD)
    assert outline(best) == "q a b CopyBuffer(q,a,b) Finish(q)"


@pytest.mark.parametrize(
    ("lines", "deleted", "expected"),
    [
        pytest.param([RETAIN, t.release("a"), t.read()], "Retain", None, id="use after release"),
        pytest.param([t.kernel(), t.argument("a"), t.launch()], "SetKernelArg", None, id="unset argument"),
        pytest.param([t.kernel()], "Build", None, id="no build"),
        pytest.param(
            [t.user_event("e"), t.set_status("e"), t.wait_for("e")], "SetUser", None, id="endless wait"
        ),
        pytest.param(
            [t.write(), t.finish(), t.read(q="q2")],
            "Finish",
            "WriteBuffer(q,a) Finish(q) ReadBuffer(q2,a)",
            id="a race gets its wait back",
        ),
        pytest.param(
            [t.release("a"), FLUSH, t.read()],
            "Flush",
            "ReleaseMemObject(a) ReadBuffer(q,a)",
            id="the application's own mistake stays",
        ),
    ],
)
def test_guard(lines, deleted, expected):
    trace = t.trace_of(lines)
    admitted = Guard(trace, waits=False).admit(without(trace, {named(trace, deleted)[0].id}), trace)
    assert (admitted and outline(admitted).removeprefix("q q2 ooo a b ")) == expected


def test_a_buffer_that_loses_its_write_is_created_with_zeros():
    trace = t.trace_of([t.empty("c"), t.write("c"), t.kernel(), t.argument("c"), t.launch()])
    admitted = Guard(trace, waits=False).admit(without(trace, {named(trace, "Write")[0].id}), trace)
    data = named(admitted, "CreateBuffer")[-1]["host_ptr"]
    assert (data.size, data.content(), named(admitted, "Write")) == (1024, b"", [])


def test_an_object_goes_with_its_users():
    best = shrunk([NOISE, t.read()], has("Read"), deletion.delete_objects)
    assert not {"c", "q2"} & best.kinds().keys()


@pytest.mark.parametrize(
    ("predicate", "expected"),
    [
        (has("Write", "Read"), "q a WriteBuffer(q,a) ReadBuffer(q,a)"),
        (
            lambda trace: has("Write", "Read")(trace) and len(named(trace, "CreateCommandQueue")) > 1,
            "q q2 a WriteBuffer(q2,a) ReadBuffer(q,a)",
        ),
    ],
)
def test_merges(predicate, expected):
    lines = [t.write("b", "q2", blocking=1), t.read()]
    assert outline(shrunk(lines, predicate, structure.merge_objects)) == expected


@pytest.mark.parametrize(
    ("predicate", "expected"),
    [
        (has("Flush"), [0, 0, 0]),
        (lambda trace: trace.calls[-1].thread != 0, [0, 0, 3]),
    ],
)
def test_threads(predicate, expected):
    lines = [t.call("clFlush", thread=thread) for thread in (1, 2, 3)]
    best = shrunk(lines, predicate, structure.remove_threads)
    assert [call.thread for call in named(best, "Flush")] == expected


def test_a_race_keeps_one_thread_beside_the_main_one():
    lines = [t.call("clFlush", thread=3), t.call("clFlush", thread=1, overlaps=1), t.finish(thread=2)]
    best = shrunk(lines, structure.has_races, structure.remove_threads)
    assert [call.thread for call in best.calls[-3:]] == [0, 0, 2]


@pytest.mark.parametrize("threshold", [2, 7, 100, 390])
def test_a_loop_keeps_a_margin_over_its_threshold(threshold):
    best = shrunk(
        [[t.copy("a", "b")] * 400, t.finish()],
        lambda trace: executions(trace, "Copy") >= threshold,
        loops.roll_repeats,
        loops.remove_loops,
        loops.search_loop_counts,
    )
    (copy,) = named(best, "Copy")
    assert 1.5 * threshold <= copy.loop.times <= 1.8 * threshold


def test_each_round_of_a_loop_makes_its_own_objects():
    rounds = [[t.buffer(f"m{i}"), t.read(f"m{i}"), t.release(f"m{i}")] for i in range(30)]
    best = shrunk(
        [FLUSH, rounds, t.finish()], lambda trace: executions(trace, "Read") > 20, loops.roll_repeats
    )
    body = [call for call in best.calls if call.loop and call.loop.times == 30]
    assert [call.returned or call.uses[-1] for call in body] == ["m29"] * 3
    assert executions(best, "Read") == 30


def test_a_loop_that_is_not_needed_goes():
    best = shrunk([[t.copy("a", "b")] * 50, t.finish()], has("Copy"), loops.roll_repeats, loops.remove_loops)
    assert executions(best, "Copy") == 1


def test_a_chance_in_each_round_is_looped_until_it_is_likely():
    def chance(trace):
        return 1 - 0.9 ** executions(trace, "Unmap")

    reducer = reducer_for(t.trace_of([t.map_buffer("p"), t.unmap("p")]), chance)
    reducer.tester.estimate(reducer.best)
    reducer.run(loops.amplify)
    assert chance(reducer.best) > 0.99


def test_threads_that_race_only_out_of_step_get_a_loop_each(tmp_path):
    def chance(trace):
        threads = {call.loop: call.thread for call in trace.calls if call.loop}
        return 0.95 if sorted(threads.values()) == [1, 2] else 0.4 * (trace.call_count > 60)

    def one_round(i):
        first, second = {"thread": 1, "overlaps": 1}, {"thread": 2, "command_queue": "q2"}
        maps = [t.map_buffer(f"p{i}", "CL_MAP_READ", **first), t.map_buffer(f"r{i}", "CL_MAP_READ", **second)]
        return [*maps, t.unmap(f"p{i}", **first), t.unmap(f"r{i}", **second)]

    reducer = reducer_for(t.trace_of([one_round(i) for i in range(20)]), chance)
    reducer.tester.estimate(reducer.best)
    reducer.run(loops.loop_slices)
    write_files(tmp_path, trace_files(reducer.best))
    stored = read_trace(tmp_path / "trace.jsonl")
    assert [call.thread for call in stored.calls if call.loop] == [1, 1, 2, 2] and has_races(stored)
    assert lower(stored).barriers == 0


def test_a_loop_that_does_not_help_is_not_added():
    reducer = reducer_for(t.trace_of([t.map_buffer("p"), t.unmap("p")]), lambda trace: 0.3)
    reducer.tester.estimate(reducer.best)
    assert not reducer.run(loops.amplify)


def test_settings_are_not_taken_for_a_loop():
    names = ("SIGHUP", "SIGINT", "SIGPIPE", "SIGALRM", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGCHLD")
    settings = [t.call("host.set", what="ignore_signal", name=name, value="") for name in names]
    reducer = reducer_for(t.trace_of([*settings, t.finish()]), lambda trace: True)
    reducer.run(loops.roll_repeats)
    assert len(named(reducer.best, "host.set")) == len(names)


def test_a_narrowed_guard_allows_only_the_findings_of_its_part():
    trace = t.trace_of([t.release("a"), t.read("a"), t.release("b"), t.read("b")])
    *_, read_a, _, _ = trace.calls
    guard = Guard(trace, waits=False)
    assert not guard.new_findings(trace)
    guard.narrow_to(without(trace, {read_a.id}))
    assert not guard.new_findings(without(trace, {read_a.id}))
    assert {finding.call_id for finding in guard.new_findings(trace)} == {read_a.id}


def test_a_retain_goes_with_its_release_where_neither_can_go_alone():
    def is_freed(trace):
        return len(named(trace, "Release")) - len(named(trace, "Retain")) == 1

    lines = [RETAIN, t.release("a"), RETAIN, t.release("a"), t.release("a"), FLUSH]
    assert len(named(shrunk(lines, is_freed, deletion.delete_single_calls), "Retain")) == 2
    best = shrunk(lines, is_freed, deletion.delete_reference_pairs)
    assert (len(named(best, "Retain")), len(named(best, "Release"))) == (0, 1)
