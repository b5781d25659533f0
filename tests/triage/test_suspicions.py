"""What is looked for in a test's trace, and what is read from one without a replay."""

from dataclasses import replace

import pytest

from clmin.commands.triage.contents import computation_digest, ingredients_of, outline_digest
from clmin.commands.triage.suspicions import names_the_failure, suspicions
from clmin.run.options import GoalOptions
from clmin.trace.failure import Failure, FailureKind
from tests.check.traces import buffer, copy, finish, kernel, launch, queue, read, release, trace_of

EXITED = Failure(FailureKind.EXIT, status=1, call="")
NO_ROOM = buffer(None, errcode="CL_OUT_OF_RESOURCES")


def suspected(lines, ending, goal=None):
    trace = replace(trace_of(lines), ending=ending)
    found = suspicions(trace, lambda: trace, goal or GoalOptions())
    return [each.error or (each.ending.headline() if each.ending else "as recorded") for each in found]


@pytest.mark.parametrize(
    ("lines", "ending", "more"),
    [
        ([NO_ROOM, release("a")], EXITED, ["CL_OUT_OF_RESOURCES"]),
        (
            [NO_ROOM],
            Failure(FailureKind.SIGNAL, "SIGABRT", call="", message="assertion failed"),
            ["CL_OUT_OF_RESOURCES"],
        ),
        ([NO_ROOM, read()], EXITED, []),
        ([NO_ROOM, read(), NO_ROOM], EXITED, []),
        ([NO_ROOM], None, []),
        ([NO_ROOM], Failure(FailureKind.PASS), []),
        ([buffer(None, size=0, errcode="CL_INVALID_BUFFER_SIZE")], EXITED, []),
    ],
)
def test_an_error_code_is_suspected_only_if_the_test_gave_up_over_it(lines, ending, more):
    assert suspected(lines, ending) == ["as recorded", *more]


def test_the_users_goal_is_not_second_guessed():
    assert suspected([NO_ROOM], EXITED, GoalOptions(match="x")) == ["as recorded"]
    assert names_the_failure(GoalOptions(reference="oclgrind"))
    assert not names_the_failure(GoalOptions(timeout=3))


def test_a_test_that_its_runner_ended_inside_a_call_is_taken_to_hang():
    killed = Failure(FailureKind.SIGNAL, "SIGKILL")
    assert suspected([finish(in_flight=True)], killed) == ["hang in clFinish"]
    assert suspected([finish()], killed) == ["as recorded"]
    assert suspected([finish(in_flight=True)], Failure(FailureKind.SIGNAL, "SIGSEGV")) == ["as recorded"]


def test_an_abort_whose_last_words_are_unknown_may_be_heap_corruption():
    aborted = Failure(FailureKind.SIGNAL, "SIGABRT", call="clFinish")
    assert suspected([], aborted) == ["as recorded", "heap corruption in clFinish"]


def test_ingredients_are_opencls_words_and_not_the_applications_or_its_plumbing():
    plain = ingredients_of(trace_of(kernel("kernel void f(global int *p) {}")))
    text = "__kernel void mine(__global int *const q) { *q = clz(7); /* half */ }"
    rich = [kernel(text, options="-cl-mad-enable -DMINE"), queue("more"), copy("a", "b"), finish()]
    assert (ingredients_of(trace_of(rich)) - plain).names() == [
        "clEnqueueCopyBuffer",
        "-D",
        "-cl-mad-enable",
        "clz",
    ]


def test_an_outline_has_operators_and_a_computation_has_names_and_numbers_too():
    bodies = ("int *p) { *p %= 3; }", "int *q) { *q %= 5; }", "int *p) { *p /= 3; }")
    traces = [trace_of([kernel(f"kernel void f(global {body}"), launch()]) for body in bodies]
    first, renamed, divided = map(outline_digest, traces)
    assert first == renamed != divided
    assert len(set(map(computation_digest, traces))) == 3
