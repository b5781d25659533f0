import itertools
from dataclasses import replace

import pytest
from msgspec.structs import replace as changed

from clmin.errors import DidNotFail, MachineLacks
from clmin.replay.pool import HostGone
from clmin.reproduce.hosts import reproduce_on_hosts
from clmin.trace.failure import PASS, Failure, FailureKind
from clmin.trace.model import Thread
from clmin.trace.values import Wild
from tests.check import traces as t
from tests.pipeline.fakes import CRASH, FakeRunner, crashed_trace

TRACE = crashed_trace(t.write(), t.finish(), t.read("b"))
OVERRUN = Failure(
    FailureKind.SIGNAL, "SIGSEGV", call="clEnqueueReadBuffer", code="SEGV_ACCERR", address="other"
)
ABORT = Failure(FailureKind.SIGNAL, "SIGABRT", thread="driver", message="dlopen failed")
FOREIGN = {"invalid": 1 << 46}


def reproduced(replays, trace=TRACE, hosts=("here",), met=lambda trace, failure: None):
    return reproduce_on_hosts(trace, FakeRunner(replays, hosts=hosts), None, met)


def test_a_slice_that_fails_alike_spares_the_rest():
    baseline, runner = reproduced(lambda *_: CRASH)
    assert (baseline.trace.call_count, runner.executions.total(), baseline.rate.is_flaky) == (5, 1, False)


@pytest.mark.parametrize(
    "needs",
    [
        lambda trace, conditions: conditions.fresh,
        lambda trace, conditions: conditions.cold,
        lambda trace, conditions: trace.setting("recorded_pauses"),
        lambda trace, conditions: trace.threads[1].stack < 1 << 20,
        lambda trace, conditions: trace.setting("malloc_checks"),
    ],
    ids=["a new process", "a cold cache", "pauses", "a smaller stack", "malloc checks"],
)
def test_it_tries_harder_and_keeps_what_worked(needs):
    crash = changed(CRASH, address="stack")
    trace = replace(crashed_trace(t.finish(), ending=crash), threads={1: Thread(1 << 20)})
    trace = trace.with_calls(call.changed(pause=30) for call in trace.calls)
    baseline, _ = reproduced(lambda trace, conditions, _: crash if needs(trace, conditions) else None, trace)
    assert needs(baseline.trace, baseline.conditions)


def test_a_failure_that_comes_late_is_known_to_be_flaky():
    runs = itertools.count()
    assert reproduced(lambda *_: CRASH if next(runs) == 20 else None)[0].rate.is_flaky


def test_a_guard_page_may_show_the_crash_where_it_begins():
    baseline, _ = reproduced(lambda trace, *_: OVERRUN if trace.setting("guard_pages") else None)
    assert baseline.target.failure == OVERRUN


@pytest.mark.parametrize("switch", [None, "guard_pages", "malloc_checks"])
def test_no_attempt_accepts_just_any_signal(switch):
    met = []
    with pytest.raises(DidNotFail, match=r"ended otherwise \(SIGABRT on a driver's thread\): dlopen failed"):
        reproduced(
            lambda trace, *_: ABORT if not switch or trace.setting(switch) else None,
            met=lambda trace, failure: met.append(failure),
        )
    assert set(met) == {ABORT}


def test_with_no_ending_a_crash_in_a_call_that_returned_is_not_followed():
    trace = replace(TRACE, ending=None)
    assert reproduced(lambda *_: CRASH, trace)[0].target.failure == CRASH
    with pytest.raises(DidNotFail):
        reproduced(lambda *_: changed(CRASH, call="clFinish"), trace)


def test_an_application_that_passed_is_not_put_under_pressure():
    with pytest.raises(DidNotFail, match=r"Tried: 40 more runs\.\nThe application did not crash"):
        reproduced(lambda *_: None, replace(TRACE, ending=PASS))


def test_a_variable_that_only_the_application_had_is_named():
    with pytest.raises(DidNotFail, match="ran with POCL_DEVICES=basic"):
        reproduced(lambda *_: None, replace(TRACE, environment={"POCL_DEVICES": "basic"}))


def crashes_on_made_up_handles(trace, *_):
    values = (item for call in trace.calls for v in call.args for item in (v if type(v) is tuple else [v]))
    return changed(CRASH, module="libOpenCL.so", site=99) if Wild in map(type, values) else None


@pytest.mark.parametrize("lossy", [[], ['{"lossy": "clCreateFromGLBuffer"}']], ids=["unmarked", "lossy"])
def test_a_made_up_handle_is_never_the_cause(lossy):
    lines = [*lossy, t.call("clFlush", command_queue=FOREIGN, in_flight=True)]
    with pytest.raises(DidNotFail):
        reproduced(crashes_on_made_up_handles, replace(t.trace_of(lines), ending=CRASH))


def test_a_crash_after_calls_on_unknown_objects_is_found_without_them():
    trace = crashed_trace(
        t.finish(FOREIGN), t.marker(wait=[FOREIGN]), ending=changed(CRASH, site=None, address=None)
    )
    baseline, _ = reproduced(lambda trace, *_: crashes_on_made_up_handles(trace) or CRASH, trace)
    assert baseline.target.failure == CRASH
    assert [call.name for call in baseline.trace.calls[-2:]] == ["clEnqueueMarkerWithWaitList", "clFlush"]


def test_a_thread_that_only_waits_for_the_stuck_one_is_not_the_hang():
    lines = [t.user_event("u"), t.wait_for("u", thread=1, in_flight=True)]
    trace = crashed_trace(*lines, ending=Failure(FailureKind.HANG, call="clWaitForEvents"))

    def replays(trace, *_):
        stuck = [call.name for call in trace.calls if call.in_flight]
        return Failure(FailureKind.HANG, call=stuck[0], calls=tuple(stuck)) if stuck else None

    assert reproduced(replays, trace)[0].target.failure.call == "clFlush"


def on_hosts(trace, conditions, host):
    if host == "lost":
        raise HostGone("lost it")
    return CRASH if host.startswith("failing") else None


def test_hosts_that_pass_or_are_lost_are_left_out(capsys):
    for hosts in itertools.permutations(["lost", "passing", "failing", "failing too"]):
        assert sorted(reproduced(on_hosts, hosts=hosts)[1].workers.hosts) == ["failing", "failing too"]
        said = capsys.readouterr().err
        assert "lost is left out: lost it" in said and "passing is left out: the original does not" in said


def test_the_only_host_is_lost():
    with pytest.raises(MachineLacks, match="lost it"):
        reproduced(on_hosts, hosts=("lost",))


def test_a_slice_may_fault_on_other_garbage_at_the_same_instruction():
    baseline, _ = reproduced(lambda *_: changed(CRASH, address="other"))
    assert baseline.trace.call_count == 5
    assert baseline.target.matches(CRASH) and not baseline.target.matches(changed(CRASH, site=32))


@pytest.mark.parametrize("place", [{"site": 32}, {"module": "libc.so.6"}])
def test_another_address_elsewhere_is_another_failure(place):
    crash = changed(CRASH, module=place.get("module", CRASH.module))
    with pytest.raises(DidNotFail):
        reproduced(lambda *_: changed(CRASH, address="other", **place), replace(TRACE, ending=crash))
