"""What rides with a round's merge."""

import pytest

from clmin.kernel.reduce.change import delete
from clmin.kernel.reduce.cleanup import cleaned_up
from clmin.kernel.reduce.merge import Merger
from clmin.kernel.reduce.odds import Kind, Odds, Record
from clmin.kernel.reduce.rounds import Group
from clmin.kernel.reduce.search import Search
from tests.kernel.host import Host, containing, words


def with_calls(body, before=""):
    """Its calls `gone1()` and `gone2()` are what the winners of a round delete."""
    return Search(f"{before} kernel void k(global int *p) {{ gone1(); gone2(); {body} }}", ["k"])


def deleting(search, name):
    at = search.program.mentions[name][0]
    return delete(range(at, at + len("f();")))


@pytest.mark.parametrize(
    ("before", "body", "left"),
    [
        ("", "int a = 1; { int b = a, c; { p[0] = (2); } }", "p[0] = 2;"),
        ("", "int i = get_global_id(0); p[0] = 2;", "p[0] = 2;"),
        ("", "if (p[1]) { { p[0] = 2; p[2] = 3; } }", "if (p[1]) { p[0] = 2; p[2] = 3; }"),
        ("", "int old = atomic_inc(p);", "int old = atomic_inc(p);"),
        ("void f(int a, int b) {}", "f(p[0]++, 3);", "f(p[0]++);"),
    ],
)
def test_all_that_is_idle_goes_and_nothing_that_acts(before, body, left):
    search = with_calls(body, before)
    text = cleaned_up(search, search.candidate(deleting(search, "gone1")), ()).edit.text
    assert words(text).partition("gone2 ( ) ; ")[2] == words(left + "}")


def merged(search, merger, names=("gone1", "gone2")):
    odds = Odds(search, Record())
    changes = (deleting(search, name) for name in names)
    groups = [Group().add(odds.rough(change, Kind("deletion", 0.9))) for change in changes]
    return merger.merge(groups, {group: search.candidate(group.change) for group in groups})


@pytest.mark.parametrize(("needed", "left", "builds"), [("p[0]", "", 1), ("int idle", "int idle;", 2)])
def test_a_clean_up_costs_a_build_only_if_it_loses_the_failure(needed, left, builds):
    search, host = with_calls("int idle; p[0] = 1;"), Host("", containing(needed))
    adopted, lost = merged(search, Merger(search, host))
    assert words(adopted.edit.text) == words(f"kernel void k(global int *p) {{ {left} p[0] = 1; }}")
    assert (len(host.tried), lost) == (builds, [])


def test_after_a_winner_that_was_not_defined_the_next_are_checked_before_they_are_built():
    search, host = with_calls("p[0] = 1;"), Host("", bool, is_defined=containing("gone1"))
    merger = Merger(search, host)
    assert len(merged(search, merger)[1]) == 1 and len(host.tried) == 2
    merger._search = search = with_calls("p[0] = 2;")
    assert len(merged(search, merger)[1]) == 1 and len(host.tried) == 3


@pytest.mark.parametrize("misfit", range(1, 8))
def test_a_winner_that_does_not_go_with_the_others_is_found_by_halves(misfit):
    names = [f"f{number}" for number in range(8)]
    search = Search(f"kernel void k() {{ {'(); '.join(names)}(); }}", ["k"])
    host = Host("", lambda text: "f0" in text or names[misfit] in text)
    adopted, lost = merged(search, Merger(search, host), names)
    assert words(adopted.edit.text) == words(f"kernel void k() {{ {names[misfit]}(); }}")
    assert len(lost) == 1 and len(host.tried) <= 5
