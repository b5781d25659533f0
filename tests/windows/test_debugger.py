"""What the supervisor makes of each way in which a Windows process ends."""

import os
from contextlib import closing
from threading import Event
from unittest import mock

import pytest

from clmin.failure.classify import classify
from clmin.hosts.options import SiteOptions
from clmin.hosts.windows.machine import Wine
from clmin.hosts.windows.site import WindowsSite
from clmin.replay.job import Job
from clmin.replay.outcome import Stop
from tests.windows.wine import PROGRAMS, compile_for_windows

VIOLATION = "EXCEPTION_ACCESS_VIOLATION"


@pytest.fixture(scope="module")
def run(prefix, tmp_path_factory):
    program = compile_for_windows(tmp_path_factory.mktemp("endings") / "endings.exe", PROGRAMS / "endings.c")
    files = {"endings.exe": program.read_bytes()}
    with mock.patch.dict(os.environ, prefix.env):
        site = WindowsSite(Wine(), SiteOptions(memory_bytes=100 << 20), 1, on_cpu=True)
    with closing(site), closing(site.slots[0]) as slot:

        def ending(*words, **limits):
            job = Job(command=("./endings", *words), files=files, **{"total_seconds": 120, **limits})
            return classify(slot.run(job, Event()))

        yield ending


@pytest.mark.parametrize(
    ("way", "headline", "signal"),
    [
        ("null", VIOLATION, "SIGSEGV"),
        ("stack", "EXCEPTION_STACK_OVERFLOW", "SIGSEGV"),
        ("divide", "EXCEPTION_INT_DIVIDE_BY_ZERO", "SIGFPE"),
        ("heap", "heap corruption", "SIGABRT"),
        ("fail_fast", "STATUS_STACK_BUFFER_OVERRUN (fail-fast)", "SIGABRT"),
        ("fast_abort", "abort()", "SIGABRT"),
        ("abort", "abort()", "SIGABRT"),
        ("three", "exit(3)", None),
        ("recovers", "no failure", None),
        ("recovers_and_fails", "exit(1)", None),
        ("recovers_and_divides", "EXCEPTION_INT_DIVIDE_BY_ZERO", "SIGFPE"),
        ("leaves_a_child", "no failure", None),
    ],
)
def test_an_ending_has_its_windows_name(run, way, headline, signal):
    seen = run(way)
    assert (str(seen), seen.failure.signal) == (headline, signal)


@pytest.mark.parametrize(
    "way",
    ["handler_exits", "handler_aborts", "handler_faults", "handler_probes", "handler_recurses", "launcher"],
)
def test_the_first_fault_counts_and_not_what_came_of_it(run, way):
    assert run(way).failure == run("null").failure


def test_a_fault_has_its_place_its_thread_and_its_frames(run):
    seen, on_thread = run("null", backtrace=True), run("thread")
    failure = seen.failure
    assert (failure.address, failure.module, failure.thread) == ("null", "endings.exe", "caller")
    assert (on_thread.failure.site, on_thread.failure.thread) == (failure.site, None)
    assert seen.fault.address == 8 and seen.fault.frames[0].offset == failure.site
    assert seen.fault.frames[-1].module.endswith("/ntdll.dll")
    assert run("stack").failure.address == "stack"


def test_a_fault_that_was_unwound_is_known_as_that(run):
    seen = run("unwinds")
    assert (str(seen), [fault.jumped_out for fault in seen.outcome.end.faults]) == ("exit(1)", [True])


def test_an_assertion_keeps_its_text_and_loses_its_directories(run):
    failure = run("assert").failure
    assert failure.exception == "abort()" and "count == 99" in failure.message and "/" not in failure.message


def test_limits_stop_a_run(run):
    assert run("sleeps", total_seconds=0.3).failure.kind == "hang"
    assert run("sleeps", spin_seconds=0.3).outcome.stopped is Stop.STALL
    assert run("grows").outcome.stopped is Stop.MEMORY


def test_words_arrive_as_they_were_given(run):
    words = ["", "a b", 'say "x"', "C:\\dir with space\\", 'back\\"quote', "plain\\"]
    assert run("words", *words).outcome.output == "".join(f"[{word}]\n" for word in words)
