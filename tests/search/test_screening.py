"""Several versions of a kernel in one build, on scripted drivers and on a real one."""

import re
import struct

import pytest

from clmin.api.constants import CL
from clmin.compare.answers import WrongData, ask
from clmin.compare.comparison import Tolerance
from clmin.compare.reference import ANSWERS, DiffersFromReference
from clmin.failure.target import Target
from clmin.kernel.reduce.profile import Marked
from clmin.kernel.reduce.search import Search
from clmin.oclgrind.checker import _SAME_VALUE as SAME_VALUE
from clmin.oclgrind.checker import Checker
from clmin.run.runner import Conditions
from clmin.search.batch import Batch, can_batch
from clmin.search.screening import Screening, guessed_reports
from clmin.trace.dependencies import is_well_formed, without
from clmin.trace.failure import Failure, FailureKind
from tests.check import traces as t
from tests.compare.fakes import SUSPECT, Driver, Drivers, recorded
from tests.oclgrind.kernels import running

CRASH = Failure(FailureKind.SIGNAL, "SIGSEGV", thread="driver")
OTHER = Failure(FailureKind.SIGNAL, "SIGABRT", thread="driver")


def version(word):
    text = f"kernel void f(global int *p) {{ {word}(); }}"
    return recorded(t.kernel(text), t.argument("a"), t.launch(group=(8,)), t.read())


def on_any_device(lines):
    """Without the prelude's second device, and its queue that is out of order."""
    trace = t.trace_of(lines)
    queues = {call.id for call in trace.calls if call.returned == "ooo"}
    asking = next(call for call in trace.calls if call.name == "clGetDeviceIDs")
    return without(trace.with_changes({asking.id: asking.changed(outs=("device",))}), queues)


def word_of(step, name):
    return re.search(rf"{name}\(.*?{{ (\w+)", step.source)[1]


def launched(step):
    """The word in the kernel that the step launches, if it launches one."""
    makers = (call for call in step.trace.calls if call.returned == step.call.object("kernel"))
    return word_of(step, next(makers).text("kernel_name")) if "NDRange" in step.call.name else ""


def refuses_illegal(step):
    return CL.BUILD_PROGRAM_FAILURE * (step.call.name == "clBuildProgram" and "illegal" in step.source)


def guesses(drivers, target, words, best="bad", goal=None):
    runner = drivers.runner.pursuing(goal) if goal else drivers.runner
    screening = Screening(runner, Target(target))
    return screening.guesses(version(best), list(map(version, words.split())), Target(target), Conditions())


@pytest.mark.parametrize(
    ("words", "best", "expected", "runs"),
    [
        ("good good good good", "bad", "....", 2),
        ("good bad other bad good", "bad", ".x.x.", 4),
        ("good bad illegal good", "bad", ".x??", 3),
        ("good good", "good", "??", 2),
        ("good", "bad", "?", 0),
    ],
)
def test_a_crash_is_laid_on_the_version_that_was_running(words, best, expected, runs):
    dies = {"bad": CRASH, "other": OTHER}
    drivers = Drivers(Driver(status=refuses_illegal, dies=lambda step: dies.get(launched(step), False)))
    found = guesses(drivers, CRASH, words, best)
    assert "".join({True: "x", False: ".", None: "?"}[each] for each in found) == expected
    assert drivers.runs[SUSPECT] == runs


def test_each_version_is_held_against_its_own_right_answer():
    def giving(**values):
        return Driver(
            lambda step: values[word_of(step, step.name)], dies=lambda s: launched(s) not in ("", *values)
        )

    drivers = Drivers(giving(bad=7, good=1, five=5, worse=9, fatal=3))
    reference = drivers.add("one", giving(bad=1, good=1, five=5, worse=5))
    best = version("bad")
    goal = DiffersFromReference(reference, WrongData(best.calls[-1].id, Tolerance("int"), 0), best)
    found = guesses(drivers, Failure(FailureKind.MISMATCH), "five worse fatal good bad", goal=goal)
    assert found == [False, True, False, False, True]
    assert (drivers.runs[SUSPECT], drivers.runs["one"]) == (1, 2)


@pytest.mark.parametrize(("simulated", "expected"), [(1, [False, True]), (7, [None, None])])
def test_a_stand_in_spares_the_reference_for_as_long_as_it_shows_the_failure(simulated, expected):
    def giving(**values):
        return Driver(lambda step: values[word_of(step, step.name)])

    drivers, best = Drivers(giving(bad=7, good=1)), version("bad")
    reference = drivers.add("one", giving(bad=1, good=1))
    goal = DiffersFromReference(reference, WrongData(best.calls[-1].id, Tolerance("int"), 0), best)
    goal.stand_in = drivers.add("oclgrind", giving(bad=simulated, good=1))
    assert guesses(drivers, Failure(FailureKind.MISMATCH), "good bad", goal=goal) == expected
    assert not drivers.runs["one"] and bool(goal.stand_in) == (None not in expected)


def test_one_run_of_the_checker_lays_each_error_on_its_version(real_runner, with_oclgrind):
    checker, best = Checker(real_runner), running("p[i] = 1;")
    bodies = ["p[i] = 2;", "p[0] = i;", "p[i + 99] = 1;", "int a[2]; p[i] = a[i & 1];", "p[i] = 1 / p[i];"]
    versions = list(map(running, [*bodies, "p[0] = 1;", "p[i] = i;"]))
    assert not checker.check(best).findings
    guessed = guessed_reports(checker, best, versions, jobs=2)
    assert [bool(each.findings) for each in guessed] == [False, True, True, True, True, True, False]
    assert [set(each.findings) for each in guessed[:5]] == [
        set(checker.check(each).findings) - {SAME_VALUE} for each in versions[:5]
    ]


def test_a_version_that_does_not_compile_has_its_batch_checked_singly(real_runner, with_oclgrind):
    checker, best = Checker(real_runner), running("p[i] = 1;")
    checker.check(best)
    assert guessed_reports(checker, best, [running("p[i] = 2;"), running("p[i] = j;")], 1) == [None, None]


@pytest.mark.parametrize(
    "failure",
    [
        Failure(FailureKind.SIGNAL, "SIGSEGV", call="clBuildProgram"),
        Failure(FailureKind.SIGNAL, "SIGSEGV", call="clCreateKernel"),
        Failure(FailureKind.SIGNAL, "SIGABRT", heap_corruption=True),
        Failure(FailureKind.HANG),
    ],
)
def test_a_failure_that_tells_of_no_version_is_not_screened(failure):
    drivers = Drivers(Driver())
    assert guesses(drivers, failure, "good bad") == [None, None] and not drivers.runs


@pytest.mark.parametrize(
    "lines",
    [
        [t.kernel("#define N 1\nkernel void f(global int *p) {}"), t.argument("a"), t.launch()],
        [t.source(name="second"), t.kernel(), t.argument("a"), t.launch()],
        [t.kernel(), t.argument("a"), t.launch(thread=1)],
        [t.kernel(), t.call("clReleaseProgram", program="program"), t.argument("a"), t.launch()],
    ],
)
def test_only_a_plain_program_is_batched(lines):
    assert can_batch(version("bad")) and not can_batch(t.trace_of(lines))


def test_on_a_real_driver_versions_share_no_name_and_no_buffer(real_runner):
    def adding(number):
        text = f"struct s {{ int n; }}; int add(struct s v) {{ return v.n + {number}; }}"
        text += "kernel void f(global int *p) { struct s v = {p[0]}; p[0] = add(v); }"
        return on_any_device([t.kernel(text), t.argument("a"), t.launch(whole=(1,)), t.read()])

    trace = Batch.of([adding(number) for number in (3, 50, 700)]).starting_at(1)
    data = ask(real_runner, trace, Conditions(mode=ANSWERS)).result().data
    assert is_well_formed(trace)
    assert [struct.unpack_from("i", read[0])[0] for read in data.values()] == [50, 700]


def test_on_a_real_driver_a_marked_program_tells_its_branches_and_values(real_runner):
    body = "uint a = p[0] + 3u * 4u; if (a > 99) p[1] = 1; "
    body += "float b = a * 0.25f + 0.5f + 0.0f; p[2] = (int)b - 9 * (p[0] + 1);"
    search = Search(f"kernel void f(global int *p) {{ {body} }}", ["f"])
    marked = Marked(search.program, with_values=True)
    trace = on_any_device([t.kernel(marked.text), t.argument("a"), t.launch(whole=(1,)), t.read()])
    lines = ask(real_runner, trace, Conditions(mode=ANSWERS)).result().lines
    profile = marked.profile("".join(f"{line}\n" for line in lines))
    assert {"12u", "(-6)", "3.5f"} <= set(profile.values.values())
    assert [search.program.texts(each.removed[0])[0] for each in profile.idle_branches(search.program)] == [
        "if"
    ]
