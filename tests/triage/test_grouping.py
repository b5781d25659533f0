"""Which traces end in one group, and which is shrunk next, for given findings and repros."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from clmin.commands.triage.cases import Case, Finding, Needs, Overview, Repro, Setback
from clmin.commands.triage.contents import Ingredients
from clmin.commands.triage.grouping import MOST_TRIES, group
from clmin.commands.triage.signature import Signature, signature_of
from clmin.failure.mismatch import Mismatch
from clmin.render.result import Result, Runs, Workaround
from clmin.trace.failure import Failure, FailureKind

CRASH = Signature(
    Failure(FailureKind.SIGNAL, "SIGSEGV", call="clBuildProgram", module="libdriver.so", site=0x10)
)
HANG = Signature(Failure(FailureKind.HANG, call="clFinish"))
DIED = Setback("died", "it was killed")


def abort(condition):
    return Signature(
        Failure(FailureKind.SIGNAL, "SIGABRT", message=f"a.c:1: f: Assertion `{condition}' failed.")
    )


def wrong(of, got=1, expected=2, **details):
    mismatch = Mismatch(of, got, expected, **details)
    return signature_of(Failure(FailureKind.MISMATCH, call="clAny", message=str(mismatch)), mismatch, ())


def using(words):
    calls = frozenset(word for word in words.split() if word.startswith("cl"))
    return Ingredients(calls, frozenset(words.split()) - calls)


def case(name, signature=CRASH, has="", computation=""):
    """The longer its name, the longer the trace."""
    return Case(
        [Path(name)], Overview(name, len(name)), Finding(signature, using(has), computation), key=name
    )


def shrunk(of, needs="", *, signature=None, failures=5, stopped=None, outline="", program=None, **fields):
    signature = signature or of.finding.signature
    result = Result(
        calls_before=of.calls,
        calls_after=len(needs.split()),
        replays=1,
        seconds=1,
        failure=signature.failure,
        repro_c=Runs(5, failures),
        repro_py=Runs(),
        stopped_early=stopped,
        **{"fault": "unknown"} | fields,
    )
    of.repro = Repro(result, signature, using(needs), outline, program or str(of.path))
    return of


def shown(*cases):
    """Each group as its names, with ! after the one whose repro it has and ? after the next to shrink."""
    groups = group(cases)
    assert [g.members for g in group(reversed(cases))] == [g.members for g in groups]
    return [
        " ".join(f"{c.path}{'!' * (c is g.shrunk)}{'?' * (c is g.to_shrink)}" for c in g.members)
        for g in groups
    ]


def test_the_shortest_of_each_signature_is_shrunk_and_the_largest_group_comes_first():
    assert shown(case("h", HANG), case("bbb"), case("aa")) == ["aa? bbb", "h?"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (CRASH, replace(CRASH, failure=replace(CRASH.failure, site=0x20))),
        (CRASH, replace(CRASH, driver=("another device",))),
        (abort("x"), abort("y")),
        (
            wrong("status", "CL_SUCCESS", "CL_INVALID_VALUE"),
            wrong("status", "CL_SUCCESS", "CL_INVALID_EVENT"),
        ),
        (wrong("data", query="CL_MEM_TYPE"), wrong("data", query="CL_MEM_SIZE")),
        (
            Signature(Failure(FailureKind.ERROR, diagnostic="no body")),
            Signature(Failure(FailureKind.ERROR, diagnostic="no type")),
        ),
    ],
)
def test_signatures_that_differ(one, other):
    assert shown(case("a", one), case("b", other)) == ["a?", "b?"]


def test_a_wrong_answer_to_one_query_is_one_failure_whatever_its_value():
    one, other = (wrong("data", got, query="CL_MEM_SIZE") for got in (3, 4))
    assert shown(case("a", one), case("b", other)) == ["a? b"]


def test_a_trace_that_did_not_fail_is_in_no_group():
    assert shown(case("a"), Case([Path("b")], Overview("b", 1), Setback("not_reproduced", ""))) == ["a?"]


def test_the_next_is_shrunk_if_the_shortest_gives_no_repro():
    dead, unfaithful = case("a"), shrunk(case("bb"), failures=0)
    dead.repro = DIED
    assert shown(dead, case("ccc")) == ["a ccc?"]
    assert shown(dead, unfaithful, case("ccc")) == ["a bb! ccc?"]
    assert shown(dead, unfaithful, shrunk(case("ccc"))) == ["a bb ccc!"]
    assert shown(dead, unfaithful) == ["a bb!"]


def test_a_group_is_given_up_after_a_few_tries():
    cases = [case("a" * length) for length in range(1, MOST_TRIES + 2)]
    for each in cases[:-1]:
        each.repro = DIED
    [only] = group(cases)
    assert (only.members, only.shrunk, only.to_shrink) == (cases, None, None)


@pytest.mark.parametrize(
    ("signature", "has", "groups"),
    [
        (HANG, "clCopy clMap barrier int", ["a! bb"]),
        (HANG, "clMap barrier", ["a!", "bb?"]),
        (HANG, "clCopy", ["a!", "bb?"]),
        (CRASH, "clCopy", ["a! bb"]),
        (abort("x"), "clCopy", ["a! bb"]),
        (CRASH, "clMap barrier", ["a!", "bb?"]),
    ],
)
def test_a_trace_that_lacks_what_the_repro_needs_is_shrunk_too(signature, has, groups):
    first = shrunk(case("a", signature, "clCopy clFill barrier"), "clCopy barrier clAddedByTheShrink")
    assert shown(first, case("bb", signature, has)) == groups


def test_what_a_stopped_shrink_left_does_not_split_a_crash_in_one_place():
    assert shown(shrunk(case("a", has="clFill"), "clFill", stopped="budget"), case("bb")) == ["a! bb"]


def test_a_repro_that_fails_otherwise_stands_for_no_other_trace():
    assert shown(shrunk(case("a"), signature=HANG), case("bb")) == ["a!", "bb?"]


def test_two_signatures_merge_if_they_shrink_to_one_program():
    one, other = shrunk(case("a", abort("x")), program="same"), shrunk(case("bb", abort("y")), program="same")
    assert shown(one, other, case("ccc", abort("y"))) == ["a! bb ccc"]
    assert group([one, other])[0].merged == [other]


def test_the_smaller_repro_of_a_crash_in_one_place_takes_in_the_larger():
    larger = shrunk(case("a", has="clCopy clFill"), "clCopy clFill")
    assert shown(larger, shrunk(case("bb", has="clCopy"), "clCopy")) == ["a bb!"]


def test_hangs_with_different_repros_stay_apart():
    larger = shrunk(case("a", HANG, "clCopy clFill"), "clCopy clFill")
    assert shown(larger, shrunk(case("bb", HANG, "clCopy"), "clCopy")) == ["a!", "bb!"]


def test_wrong_results_of_different_kernels_are_one_only_if_their_repros_are():
    a, b, c = (case(name, wrong("data"), computation=code) for name, code in zip("abc", "xyx", strict=True))
    assert shown(a, b, c) == ["a? c", "b?"]
    assert shown(shrunk(a, outline="sum"), shrunk(b, outline="shift"), c) == ["a! c", "b!"]
    assert shown(a, shrunk(b, outline="sum"), c) == ["a! b c"]


def needing(of, calls, outlasts=False):
    of.needs = Needs(None if calls is None else frozenset(calls.split()), {"a": outlasts})
    return of


@pytest.mark.parametrize(
    ("signature", "needs", "groups"),
    [
        (HANG, "clCopy clBuild", ["a! bb"]),
        (HANG, "clMap clBuild", ["a!", "bb?"]),
        (HANG, "clCopy clMap clBuild", ["a!", "bb?"]),
        (HANG, None, ["a! bb"]),
        (CRASH, "clCopy clMap", ["a! bb"]),
        (CRASH, "clMap clBuild", ["a!", "bb?"]),
    ],
)
def test_a_trace_that_has_what_the_repro_needs_but_needs_other_calls_is_shrunk_too(signature, needs, groups):
    first, member = (case(name, signature, "clCopy clMap clBuild") for name in ("a", "bb"))
    [unchecked] = group([shrunk(first, "clCopy"), member])
    assert unchecked.to_check == [(first, first), (member, first)]
    assert shown(needing(first, "clCopy clBuild"), needing(member, needs)) == groups
    assert [each.to_check for each in group([first, member])] == [[]] * len(groups)


def test_a_trace_that_fails_despite_the_workaround_is_shrunk_and_the_rest_are_checked_against_it():
    first, second, third = needing(shrunk(case("a")), ""), needing(case("bb"), "", True), case("ccc")
    assert shown(first, second, needing(third, "", True)) == ["bb? ccc", "a!"]
    shrunk(second, **curing("stack")).needs.outlasts["bb"] = False
    shrunk(first, **curing("option"))
    assert [each.to_check for each in group([first, second, third])] == [[(third, second)], []]


def test_a_lone_trace_and_the_group_of_a_stopped_shrink_are_not_checked():
    assert group([shrunk(case("a"))])[0].to_check == []
    assert group([shrunk(case("a"), stopped="budget"), case("bb")])[0].to_check == []


@pytest.mark.parametrize(
    ("signature", "repro", "groups"),
    [
        (HANG, "clLaunch int", ["a!", "bb?"]),
        (HANG, "clLaunch", ["a! bb"]),
        (CRASH, "clLaunch int", ["a! bb"]),
    ],
)
def test_a_vague_failure_that_needs_a_kernel_stands_for_no_other_kernel(signature, repro, groups):
    one, other = (case(name, signature, "clLaunch int", computation=name) for name in ("a", "bb"))
    assert shown(shrunk(one, repro), other) == groups


def curing(*changes):
    return {"workarounds": tuple(Workaround(change, True) for change in changes)}


@pytest.mark.parametrize(
    ("one", "other", "groups"),
    [
        (curing("stack", "option"), curing("option"), ["a! bb"]),
        (curing("stack"), {}, ["a! bb"]),
        (curing("stack"), curing("option"), ["a!", "bb!"]),
        ({"fault": "application"}, {}, ["a!", "bb!"]),
    ],
)
def test_results_that_look_alike_stay_apart_if_their_causes_differ(one, other, groups):
    a, b = (case(name, HANG, "int", computation=name) for name in ("a", "bb"))
    assert shown(shrunk(a, "int", **one), shrunk(b, "int", **other)) == groups
