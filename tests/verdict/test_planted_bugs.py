"""One known bug is planted in each of many valid programs. The driver is never blamed."""

import random
from functools import cache

import pytest

from clmin.oclgrind.checker import Checker
from clmin.trace.failure import Failure, FailureKind
from tests.check import traces as t
from tests.oclgrind.kernels import launch, runnable
from tests.verdict.fakes import examiner_of, verdict_on

IN_KERNEL = (
    *("overrun", "underrun", "overread", "local overrun", "private overrun", "race", "missing barrier"),
    *("divergent barrier", "late overrun", "assumed group", "unset variable", "recursion"),
)
ON_HOST = (
    "stale handle",
    "double release",
    "missing wait",
    "short memory",
    "unset event",
    "still mapped",
    "unfilled",
)
PROGRAMS_FOR_EACH = 11
FAILURES = (
    Failure(FailureKind.SIGNAL, "SIGSEGV", thread="driver", address="other"),
    Failure(FailureKind.SIGNAL, "SIGABRT", heap_corruption=True),
    Failure(FailureKind.HANG, call="clFinish"),
    Failure(FailureKind.MISMATCH, call="clEnqueueReadBuffer"),
)


def source(chance, bug, items, group):
    reach = chance.choice([1, 2, 100, 1 << 20])
    value = chance.choice(["in[i]", "in[i] + 1", "max(in[i], i)", "in[i] < 0 ? -in[i] : in[i]"])
    statements = [
        f"int i = get_global_id(0), l = get_local_id(0), x{'' if bug == 'unset variable' else ' = 0'};",
        f"local int shared[{group - (bug == 'local overrun')}]; int own[4] = {{0}};",
        f"own[{'l + 4' if bug == 'private overrun' else 'l & 3'}] = {value};",
        "shared[l] = own[l & 3];",
        {"missing barrier": "", "divergent barrier": "if (l) barrier(CLK_LOCAL_MEM_FENCE);"}.get(
            bug, "barrier(CLK_LOCAL_MEM_FENCE);"
        ),
        "x += shared[(l + 1) % get_local_size(0)];",
        {
            "overrun": f"out[i + {reach}] = x;",
            "underrun": f"out[i - {reach}] = x;",
            "overread": f"out[i] = x + in[i + {reach}];",
            "race": "out[i / 2] = i;",
            "late overrun": f"out[++out[i] > {chance.randrange(4, 9)} ? {items} + i : i] += x;",
            "recursion": "out[i] = depth(x + 2);",
        }.get(bug, "out[i] = x;"),
    ]
    helper = "int depth(int n) { return n < 1 ? 0 : 1 + depth(n - 1); }\n" * (bug == "recursion")
    return helper + "kernel void f(global const int *in, global int *out) {\n" + "\n".join(statements) + "\n}"


def program(seed, bug):
    chance = random.Random(seed)
    group = chance.choice([2, 4, 8])
    items = group * chance.choice([2, 3, 4])
    size, elsewhere = 4 * items, bug == "missing wait" or chance.random() < 0.5
    rounds = {"loop": "rounds", "times": 10} if bug == "late overrun" or chance.random() < 0.2 else {}
    fill = t.write("a", size=size, blocking=1, ptr={"size": size // 2 if bug == "short memory" else size})
    lines = [
        t.queue("q2"),
        t.kernel(source(chance, bug, items, group)),
        t.empty("a", size=size),
        t.buffer("b", size),
        [] if bug == "unfilled" else fill,
        [t.argument("a"), t.argument("b", 1)],
        t.map_buffer("view", mem="b", size=size),
        [] if bug == "still mapped" else t.unmap("view", "b"),
        t.user_event("gate"),
        t.marker(wait=["gate"]),
        [] if bug == "unset event" else t.set_status("gate"),
        [t.release("a")] * (bug == "stale handle"),
        launch((items,), None if bug == "assumed group" else (group,), **rounds),
        [t.finish()] * (elsewhere and bug != "missing wait"),
        t.read("b", "q2" if elsewhere else "q", size=size),
        [t.release("b")] * (1 + (bug == "double release")),
    ]
    return runnable(lines), chance.choice(FAILURES)


checker_on = cache(Checker)


def verdict(runner, seed, bug):
    trace, failure = program(seed, bug)
    examiner = examiner_of(trace, failure)
    # A wait that never ends would only use up Oclgrind's time, and the rules decide first.
    if bug != "unset event":
        examiner.checker = checker_on(runner)
    return verdict_on(trace, failure, examiner)


@pytest.mark.usefixtures("with_oclgrind")
@pytest.mark.parametrize("bug", IN_KERNEL + ON_HOST)
def test_a_planted_bug_is_never_the_drivers(bug, real_runner):
    verdicts = [verdict(real_runner, f"{bug} {number}", bug) for number in range(PROGRAMS_FOR_EACH)]
    for each in verdicts:
        assert any(e.status != "proved" for e in each.evidence if e.obligation in ("calls", "kernels"))
    faults = {each.fault for each in verdicts}
    is_uncertain = bug in ("unset variable", "unfilled", "missing wait", "still mapped")
    assert faults <= {"application", "unknown"} if is_uncertain else faults == {"application"}


@pytest.mark.usefixtures("with_oclgrind")
def test_without_the_bug_the_calls_and_the_kernels_are_cleared(real_runner):
    evidence = (each for seed in range(20) for each in verdict(real_runner, seed, None).evidence)
    assert {each.status for each in evidence if each.obligation in ("calls", "kernels")} == {"proved"}
