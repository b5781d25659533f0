from dataclasses import replace

import pytest

from clmin.check.checker import check_trace
from clmin.check.leaks import never_released
from clmin.reduce.guard import Guard
from clmin.reduce.rounds import recurring_leaks, rounds_of
from clmin.trace.dependencies import is_well_formed, without
from clmin.trace.failure import Failure, FailureKind
from tests.check import traces as t

ROUNDS = 60


def release_event(name, **values):
    return t.call("clReleaseEvent", event=name, **values)


def repeated(make, after=()):
    return t.trace_of([t.kernel(), [make(i) for i in range(ROUNDS)], after])


def work(i):
    return [t.buffer(f"m{i}"), t.argument(f"m{i}"), t.launch(), t.read(f"m{i}")]


SVM_MAP = t.call("clEnqueueSVMMap", svm_ptr="s", blocking_map=1, flags="CL_MAP_WRITE", size=8)
TIDY = {
    "at once": repeated(lambda i: [work(i), t.release(f"m{i}")]),
    "five rounds later": repeated(lambda i: [work(i), [t.release(f"m{i - 5}")] * (i >= 5)]),
    "twelve rounds later": repeated(lambda i: [work(i), [t.release(f"m{i - 12}")] * (i >= 12)]),
    "at the end": repeated(work, [t.release(f"m{i}") for i in range(ROUNDS)]),
    "one made once": repeated(lambda i: [work(i), t.release(f"m{i}"), [t.buffer("once")] * (i == 41)]),
    "a chain of events": repeated(
        lambda i: [
            t.marker(signal=f"e{i}", wait=[f"e{i - 1}"] * (i > 0)),
            [release_event(f"e{i - 1}")] * (i > 0),
        ]
    ),
    "in a callback": repeated(
        lambda i: [
            t.marker(signal=f"e{i}"),
            t.on_event(f"e{i}", f"c{i}"),
            t.call("host.callback", callback=f"c{i}", thread=1),
            release_event(f"e{i}", callback=f"c{i}", thread=1),
        ]
    ),
    "references": repeated(lambda i: [t.call("clRetainMemObject", memobj="a"), t.read(), t.release("a")]),
    "maps": repeated(lambda i: [t.map_buffer(f"p{i}"), t.store(f"p{i}"), t.unmap(f"p{i}")]),
    "SVM": repeated(
        lambda i: [[t.svm("s", 0)] * (i == 0), SVM_MAP, t.call("clEnqueueSVMUnmap", svm_ptr="s")]
    ),
    "user events": repeated(
        lambda i: [
            t.user_event(f"u{i}"),
            t.marker(wait=[f"u{i}"]),
            t.set_status(f"u{i}"),
            release_event(f"u{i}"),
        ]
    ),
}


def as_leak(trace):
    return replace(trace, ending=Failure(FailureKind.LEAK))


@pytest.mark.parametrize("name", TIDY)
def test_a_tidy_round_gives_a_valid_loop_that_leaks_nothing(name):
    loops = list(rounds_of(TIDY[name]))
    assert loops and not recurring_leaks(TIDY[name])
    for loop, _ in loops:
        assert is_well_formed(loop) and any(call.loop and "Enqueue" in call.name for call in loop.calls)
        assert check_trace(as_leak(loop)) == []


@pytest.mark.parametrize(
    ("make", "function"),
    [
        (work, "clCreateBuffer"),
        (lambda i: [work(i), [t.release(f"m{i}")] * (i % 7 > 0)], "clCreateBuffer"),
        (
            lambda i: [t.buffer(f"m{i}"), t.call("clRetainMemObject", memobj=f"m{i}"), t.release(f"m{i}")],
            "clCreateBuffer",
        ),
        (lambda i: [t.marker(signal=f"e{i}"), work(i)], "clCreateBuffer"),
        (lambda i: t.marker(signal=f"e{i}"), "clEnqueueMarkerWithWaitList"),
        (lambda i: t.map_buffer(f"p{i}", "CL_MAP_READ"), "clEnqueueMapBuffer"),
        (lambda i: t.svm(f"s{i}"), "clSVMAlloc"),
    ],
    ids=["always", "now and then", "a reference", "the largest first", "events", "maps", "SVM"],
)
def test_the_first_loop_holds_only_what_leaks(make, function):
    loop, leaker = next(rounds_of(repeated(make)))
    leaked = never_released(call for call in loop.calls if call.loop)
    assert [call.name for call in leaked.values()] == [leaker.name] == [function]


@pytest.mark.parametrize("part", ["Release", "Finish"])
def test_shrinking_cannot_make_a_leak(part):
    trace = repeated(lambda i: [t.buffer(f"m{i}"), t.write(f"m{i}"), t.release(f"m{i}")])
    loop = as_leak(next(rounds_of(trace)).trace)
    lacking = without(loop, {call.id for call in loop.calls if part in call.name})
    assert Guard(loop, waits=False).admit(lacking, loop) is None
