"""Each case is a trace, its failure, the checker's report, and then the fault and the expected error code."""

from dataclasses import replace
from itertools import product

import pytest
from msgspec.structs import replace as replace_fields

from clmin.errors import OutOfTime
from clmin.failure.mismatch import Mismatch
from clmin.kernel.facts.findings import Freedom, KernelFinding, Level
from clmin.kernel.facts.program import ILLEGAL
from clmin.oclgrind.checker import KernelReport
from clmin.render.result import Evidence, Obligation, Runs, Status
from clmin.run.experiment import Ending
from clmin.trace.failure import Failure, FailureKind
from clmin.verdict.calls import DROPPED, code_due
from clmin.verdict.certificate import Verdict, Violation, fault_of
from clmin.verdict.claim import Claim, may_come_of_values
from tests.check import traces as t
from tests.check.traces import WILD, call
from tests.verdict.fakes import (
    CLEAN,
    ONE_PASSES,
    UNCHECKED,
    FakeModel,
    examiner_of,
    having,
    ints,
    verdict_on,
    witness,
)

CRASH = Failure(FailureKind.SIGNAL, "SIGSEGV", address="other")
ASSERTION = Failure(FailureKind.SIGNAL, "SIGABRT", thread="driver")
OVERFLOW = Failure(FailureKind.SIGNAL, "SIGSEGV", call="clBuildProgram", thread="caller", address="stack")
HANG = Failure(FailureKind.HANG, call="clEnqueueReadBuffer")
REFUSAL = Failure(FailureKind.ERROR, message="CL_INVALID_VALUE", call="clEnqueueReadBuffer")
MISMATCH = Failure(FailureKind.MISMATCH)
WRONG = Mismatch("data", 7, 5, 0, "int", 1, 1, kernel="f")
OVERRUN = KernelFinding("overruns", Level.VIOLATION, exposed_by=Freedom.BEYOND)
UNWRITTEN = KernelFinding("may read what nothing wrote", Level.SUSPICION, exposed_by=Freedom.UNWRITTEN)
REPORTS = {
    "cleared": CLEAN,
    "unchecked": UNCHECKED,
    "faulty": having(OVERRUN),
    "doubtful": having(UNWRITTEN),
    "unlisted": having(KernelFinding("uses something new", Level.UNLISTED)),
    "open": having(KernelFinding("divides by zero", Level.OPEN_VALUE)),
    "remark": having(KernelFinding("writes one value twice", Level.REMARK)),
}

LAUNCH = [t.kernel(), t.argument("a"), t.launch()]
UNFILLED = [t.kernel(), t.empty("c"), t.argument("c"), t.launch()]
STALE_LINK = [
    t.kernel(),
    t.svm("head"),
    t.svm("tail"),
    t.store("head", pointers={"0": "tail"}),
    t.free("tail"),
    call("clSetKernelArgSVMPointer", arg_value="head"),
    t.launch(),
]


def setting(what, name, value):
    return call("host.set", what=what, name=name, value=value)


def build_on(stack):
    return [f'{{"thread": 1, "stack": {stack}}}', t.source(), t.build(thread=1, in_flight=True)]


CASES = {
    "valid": ([t.write()], CRASH, "unchecked", "driver", None),
    "null handle": (
        [t.finish(None, in_flight=True)],
        CRASH,
        "unchecked",
        "driver",
        "CL_INVALID_COMMAND_QUEUE",
    ),
    "bad options": (
        [t.source(), t.build("-I", in_flight=True)],
        CRASH,
        "unchecked",
        "driver",
        "CL_INVALID_BUILD_OPTIONS",
    ),
    "refused, and a crash later": (
        [t.read(offset=1, errcode=-30), t.finish()],
        CRASH,
        "unchecked",
        "driver",
        None,
    ),
    "a launch that must be refused": (
        [t.kernel(), t.launch(in_flight=True)],
        CRASH,
        "unchecked",
        "driver",
        "CL_INVALID_KERNEL_ARGS",
    ),
    "two invalid calls": (
        [t.read(offset=1, errcode=-30), t.finish(None, in_flight=True)],
        CRASH,
        "unchecked",
        "driver",
        "CL_INVALID_COMMAND_QUEUE",
    ),
    "rightly refused": ([t.read(offset=1, errcode=-30)], REFUSAL, "unchecked", "application", None),
    "a valid call refused": ([t.read(errcode=-30)], REFUSAL, "unchecked", "driver", None),
    "wrong data after an invalid call": (
        [t.write(offset=1), t.read()],
        MISMATCH,
        "unchecked",
        "application",
        None,
    ),
    "stale handle": ([t.release("a"), t.read()], CRASH, "unchecked", "application", None),
    "wild handle": ([t.finish(WILD)], CRASH, "unchecked", "application", None),
    "wild handle, lossy": (['{"lossy": "GL"}', t.finish(WILD)], CRASH, "unchecked", "unknown", None),
    "implicitly alive": ([call("clReleaseContext"), t.buffer("c")], CRASH, "unchecked", "unknown", None),
    "invalid and undefined": ([t.write(offset=1, ptr={"size": 8})], CRASH, "unchecked", "application", None),
    "cleared kernel": (LAUNCH, CRASH, "cleared", "driver", None),
    "unchecked kernel": (LAUNCH, CRASH, "unchecked", "unknown", None),
    "a message that is not known": (LAUNCH, CRASH, "doubtful", "unknown", None),
    "an open value may end a loop": (LAUNCH, HANG, "open", "unknown", None),
    "an open value fails no assertion": (LAUNCH, ASSERTION, "open", "driver", None),
    "not on the list": (LAUNCH, ASSERTION, "unlisted", "unknown", None),
    "a remark": (LAUNCH, CRASH, "remark", "driver", None),
    "a violation beside an assertion": (LAUNCH, ASSERTION, "faulty", "unknown", None),
    "faulty kernel": (LAUNCH, CRASH, "faulty", "application", None),
    "wrong result": ([LAUNCH, t.read()], MISMATCH, "cleared", "driver", None),
    "crash on unfilled input": (UNFILLED, CRASH, "cleared", "unknown", None),
    "assertion on unfilled input": (UNFILLED, ASSERTION, "cleared", "driver", None),
    "crash in a copy of unfilled data": (
        [t.empty("c"), t.copy("c", "a")],
        CRASH,
        "unchecked",
        "driver",
        None,
    ),
    "unfilled data comes back": ([t.empty("c"), t.read("c")], MISMATCH, "unchecked", "unknown", None),
    "stale link": (STALE_LINK, CRASH, "unchecked", "application", None),
    "possible race": ([LAUNCH, t.read(q="q2")], CRASH, "cleared", "unknown", None),
    "certain race": ([t.write(), t.read(q="q2")], CRASH, "unchecked", "application", None),
    "event never set": (
        [t.user_event("u"), t.read(wait=["u"], in_flight=True)],
        HANG,
        "unchecked",
        "application",
        None,
    ),
    "event set to an error": (
        [t.user_event("u"), t.set_status("u", -1), t.read(wait=["u"], in_flight=True)],
        HANG,
        "unchecked",
        "driver",
        "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST",
    ),
    "small stack": (build_on(1 << 20), OVERFLOW, "unchecked", "unknown", None),
    "small stack, no supervisor": (
        build_on(1 << 20),
        Failure(FailureKind.SIGNAL, "SIGSEGV"),
        "unchecked",
        "unknown",
        None,
    ),
    "small stack, another fault": (build_on(1 << 20), CRASH, "unchecked", "driver", None),
    "usual stack": (build_on(8 << 20), OVERFLOW, "unchecked", "driver", None),
    "stack limit": (
        [setting("limit", "stack", "65536"), build_on(0)],
        OVERFLOW,
        "unchecked",
        "unknown",
        None,
    ),
    "during exit": ([call("host.exit"), t.finish()], CRASH, "unchecked", "unknown", None),
    "exit under a command": (
        [t.write()],
        Failure(FailureKind.SIGNAL, "SIGSEGV", at_exit=True),
        "unchecked",
        "unknown",
        None,
    ),
    "custom test": ([t.finish()], Failure(FailureKind.CUSTOM), "unchecked", "unknown", None),
    "traps": (
        [setting("fp_traps", "", "invalid"), t.finish()],
        Failure(FailureKind.SIGNAL, "SIGFPE"),
        "unchecked",
        "unknown",
        None,
    ),
}


def judged(
    lines, failure, report=CLEAN, answer=lambda trace, choices: ints(5), fails=lambda trace: True, **fields
):
    trace = t.trace_of(lines)
    fields = {"mismatch": WRONG if failure is MISMATCH else None} | fields
    return verdict_on(trace, failure, examiner_of(trace, failure, report, answer, fails), **fields)


def statuses(verdict):
    return {each.obligation: each.status for each in verdict.evidence if each.status is not Status.PROVED}


@pytest.mark.parametrize("name", CASES)
def test_verdict(name):
    lines, failure, kernels, fault, expected = CASES[name]
    verdict, trace = judged(lines, failure, REPORTS[kernels]), t.trace_of(lines)
    in_flight = tuple(call.id for call in trace.calls if call.in_flight)
    assert verdict.fault == fault and verdict.reasons
    assert fault != "driver" or code_due(Claim(trace, failure, in_flight)) == expected


def test_only_five_proofs_blame_the_driver():
    for chosen in product(Status, repeat=len(Obligation)):
        evidence = [Evidence(*pair, "") for pair in zip(Obligation, chosen, strict=True)]
        assert fault_of(evidence, ()) == ("driver" if set(chosen) == {Status.PROVED} else "unknown")


@pytest.mark.parametrize("untried", Obligation)
def test_what_was_not_tried_is_open(untried):
    verdict = Verdict.of(Evidence(each, Status.PROVED, "Seen.") for each in Obligation if each != untried)
    assert (verdict.fault, statuses(verdict)) == ("unknown", {untried: "open"})
    assert len(verdict.reasons) == 1 and "clmin shrink" in verdict.reasons[0]


@pytest.mark.parametrize(("is_original", "dependence"), [*product((True, False), ("Shown.", ""))])
def test_the_application_is_blamed_for_what_it_does_and_the_failure_needs(is_original, dependence):
    verdict = Verdict.of((), [Violation("It overruns.", OVERRUN, is_original, dependence)])
    is_earned = is_original and dependence
    assert verdict.fault == ("application" if is_earned else "unknown")
    assert (
        verdict.reasons == ("It overruns.", "Shown.") if is_earned else verdict.reasons[-1] == "It overruns."
    )


@pytest.mark.parametrize(
    ("runs", "status"), [(Runs(note="not run: there is no C compiler"), "open"), (Runs(5, 0), "refuted")]
)
def test_a_repro_that_was_not_seen_to_fail_accuses_no_driver(runs, status):
    verdict = judged([t.write()], CRASH, runs=runs)
    assert (verdict.fault, statuses(verdict)) == ("unknown", {"reproduces": status})


def test_the_application_is_told_the_call_and_the_remedy():
    verdict = judged([t.kernel(), t.argument("a"), t.release("a"), t.launch()], CRASH)
    assert "clEnqueueNDRangeKernel" in verdict.reasons[0] and "retain it" in verdict.reasons[0]
    assert statuses(verdict) == {"calls": "refuted"}


def test_where_both_are_wrong_both_are_named():
    accepted = judged([t.write(offset=1), t.finish(in_flight=True)], CRASH)
    said = "The driver is wrong too: clEnqueueWriteBuffer should have returned CL_INVALID_VALUE."
    assert (accepted.fault, accepted.remarks) == ("application", (said,))
    fatal = judged([t.write(offset=1, in_flight=True)], CRASH)
    assert fatal.fault == "driver" and [each[:29] for each in fatal.remarks] == [
        "The application is wrong too."
    ]


def test_an_error_code_that_is_due_is_said_to_be_even_in_a_run_that_was_stopped():
    verdict = judged([t.read(offset=1, errcode=-30)], REFUSAL, is_minimal=False)
    assert (verdict.fault, verdict.reasons[-1]) == (
        "application",
        "The specification demands CL_INVALID_VALUE here.",
    )
    assert statuses(verdict) == {"expectation": "refuted"}


@pytest.mark.parametrize(
    ("lines", "report", "fault"),
    [
        ([t.write()], CLEAN, "driver"),
        ([t.release("a"), t.read()], CLEAN, "unknown"),
        (LAUNCH, having(OVERRUN), "unknown"),
    ],
)
def test_a_run_that_was_stopped_has_the_verdict_that_its_evidence_supports(lines, report, fault):
    assert judged(lines, CRASH, report, is_minimal=False).fault == fault


def test_evidence_for_which_there_is_no_time_stays_open():
    def too_late(trace):
        raise OutOfTime

    assert statuses(judged(LAUNCH, CRASH, too_late)) == {"kernels": "open"}


def test_what_the_compiler_found_is_told_though_there_is_no_time_to_run_the_kernels():
    def too_late(trace, seconds=None):
        raise OutOfTime

    trace, finding = t.trace_of(LAUNCH), KernelFinding("has a sampler that filters", Level.OPEN_VALUE)
    examiner = examiner_of(trace, CRASH, KernelReport((finding,)))
    examiner.checker.check = too_late
    assert verdict_on(trace, CRASH, examiner).reasons == (str(finding),)


def is_small(trace):
    return all(call.number("size") <= 1024 for call in trace.calls)


@pytest.mark.parametrize(
    ("report", "fails", "fault"),
    [
        (having(OVERRUN), is_small, "application"),
        (having(OVERRUN), bool, "unknown"),
        (having(replace(OVERRUN, exposed_by=Freedom.ORDER)), is_small, "unknown"),
        (UNCHECKED, is_small, "unknown"),
    ],
)
def test_padding_shows_that_a_named_overrun_matters_and_names_none_itself(report, fails, fault):
    verdict = judged(LAUNCH, CRASH, report, fails=fails, is_minimal=False)
    assert verdict.fault == fault
    assert any("made larger" in reason for reason in verdict.reasons) == (
        fault == "application" or report is UNCHECKED
    )


@pytest.mark.parametrize(
    ("original", "fails", "fault"),
    [(CLEAN, is_small, "unknown"), (UNCHECKED, bool, "unknown"), (UNCHECKED, is_small, "application")],
)
def test_a_violation_that_the_original_may_lack_is_not_the_applications(original, fails, fault):
    recorded = t.trace_of([t.kernel("kernel void f(global int *p) {}"), *LAUNCH[1:]])
    examiner = examiner_of(
        recorded,
        CRASH,
        lambda trace: original if trace.sources == recorded.sources else having(OVERRUN),
        fails=fails,
    )
    assert verdict_on(t.trace_of(LAUNCH), CRASH, examiner).fault == fault


@pytest.mark.parametrize(("lines", "report"), [(LAUNCH, having(OVERRUN)), (STALE_LINK, UNCHECKED)])
def test_data_that_the_recorder_dropped_may_be_the_whole_mistake(lines, report):
    verdict = judged(['{"lossy": "dropped 9 calls"}', lines], CRASH, report)
    assert verdict.fault == "unknown" and DROPPED in verdict.reasons


@pytest.mark.parametrize(
    ("moves_with", "fault"), [(Freedom.UNWRITTEN, "application"), (Freedom.ORDER, "unknown")]
)
def test_a_suspicion_counts_once_the_wrong_value_moves_with_it(moves_with, fault):
    def answer(trace, choices):
        return ints(5 + choices.seed * (moves_with in choices.freedoms))

    lines = [LAUNCH, t.read()]
    assert judged(lines, MISMATCH, having(UNWRITTEN), answer, is_minimal=False).fault == fault
    trace = t.trace_of(lines)
    examiner = examiner_of(trace, MISMATCH, having(UNWRITTEN), answer)
    assert examiner.leaves_nothing_to_find(Claim(trace, MISMATCH, (), WRONG)) == (fault == "application")


@pytest.mark.parametrize(("matters", "fault"), [(True, "application"), (False, "unknown")])
def test_commands_in_no_order_count_once_the_order_changes_the_value(matters, fault):
    def answer(trace, choices):
        names = [call.name for call in trace.calls if call.name.startswith("clEnqueue")]
        return ints(5 + (matters and names == ["clEnqueueReadBuffer"]))

    assert judged([LAUNCH, t.read(q="q2")], MISMATCH, CLEAN, answer, is_minimal=False).fault == fault


@pytest.mark.parametrize(("value", "is_settled"), [(7, True), (5, False), (6, False)])
def test_a_value_that_this_device_may_give_is_not_shrunk_further(value, is_settled):
    trace = t.trace_of([LAUNCH, t.read()])
    examiner = examiner_of(trace, MISMATCH, CLEAN, lambda trace, choices: ints(value))
    assert examiner.leaves_nothing_to_find(Claim(trace, MISMATCH, (), WRONG)) == is_settled
    assert not examiner.leaves_nothing_to_find(Claim(trace, CRASH))


def test_no_value_is_worked_out_from_kernels_that_were_not_cleared():
    assert statuses(judged([LAUNCH, t.read()], MISMATCH, UNCHECKED)) == {
        "kernels": "open",
        "expectation": "open",
    }


def test_the_checker_is_given_longer_only_if_the_verdict_hangs_on_it():
    for lines, is_patient in ((LAUNCH, True), ([LAUNCH, t.release("a"), t.read()], False)):
        examiner = examiner_of(trace := t.trace_of(lines), CRASH, UNCHECKED)
        verdict_on(trace, CRASH, examiner)
        assert any(seconds for _, seconds in examiner.checker.checked) == is_patient


def test_what_is_found_in_the_users_own_source_is_noted():
    notes, trace = [], t.trace_of(LAUNCH)
    examiner = examiner_of(trace, CRASH, having(OVERRUN), take_note=notes.extend)
    examiner.report(trace.with_sources(str.upper))
    assert notes == []
    examiner.report(trace)
    assert notes == [OVERRUN]


def test_a_leak_is_not_the_kernels_doing():
    assert judged(LAUNCH, Failure(FailureKind.LEAK), UNCHECKED).fault == "driver"


@pytest.mark.parametrize(
    ("fields", "may"),
    [
        ({"module": "compiled kernel"}, True),
        ({"module": "libc.so.6", "site": 5}, True),
        ({"module": "libdriver.so"}, True),
        ({"signal": "SIGABRT", "heap_corruption": True}, True),
        ({"module": "libdriver.so", "site": 5}, False),
        ({"address": "stack"}, False),
        ({"signal": "SIGABRT"}, False),
        ({"signal": "SIGFPE"}, False),
    ],
)
def test_which_crashes_a_value_can_cause(fields, may):
    assert may_come_of_values(Failure(FailureKind.SIGNAL, **{"signal": "SIGSEGV"} | fields)) == may


def test_a_module_that_no_validator_has_accepted_leaves_the_calls_open():
    lines = [t.call("clCreateProgramWithIL", "program", il={"size": 20}, length=20), t.build(in_flight=True)]
    assert statuses(judged(lines, CRASH)) == {"calls": "open"}


def coded(lines, got, expected="CL_SUCCESS", report=CLEAN, **fields):
    failure = Failure(FailureKind.MISMATCH, call=t.trace_of(lines).calls[-1].name)
    return judged(lines, failure, report, mismatch=Mismatch("status", got, expected), **fields)


@pytest.mark.parametrize(
    ("lines", "got", "expected", "endings", "fault"),
    [
        ([t.read(size=4096)], "CL_SUCCESS", "CL_INVALID_VALUE", {}, "driver"),
        ([t.read(size=4096)], "CL_INVALID_EVENT", "CL_INVALID_VALUE", {}, "driver"),
        ([t.read(size=4096)], "CL_SUCCESS", "CL_INVALID_EVENT", ONE_PASSES, "unknown"),
        ([t.read(size=4096)], "CL_INVALID_VALUE", "CL_SUCCESS", ONE_PASSES, "application"),
        ([t.read()], "CL_SUCCESS", "CL_INVALID_VALUE", ONE_PASSES, "unknown"),
        ([t.read()], "CL_INVALID_VALUE", "CL_SUCCESS", ONE_PASSES, "driver"),
        ([t.read()], "CL_INVALID_VALUE", "CL_SUCCESS", {}, "unknown"),
        ([t.read(size=4096), t.read()], "CL_INVALID_VALUE", "CL_SUCCESS", ONE_PASSES, "unknown"),
        ([t.read(size=4096, errcode=-30), t.read()], "CL_INVALID_VALUE", "CL_SUCCESS", ONE_PASSES, "driver"),
        ([t.read()], "CL_OUT_OF_RESOURCES", "CL_SUCCESS", ONE_PASSES, "unknown"),
    ],
)
def test_a_return_code(lines, got, expected, endings, fault):
    assert coded(lines, got, expected, endings=endings).fault == fault


ONE_FAILS = {witness("other"): Ending.FAILS}
HEADER = t.call("host.file", path="/include/h.h", cwd="/", data={"size": 0})
NOT_FOUND, OBJECTION = "error: a.cl:1:10: 'h.h' file not found", "a.cl:1:5: error: expected ';'"


@pytest.mark.usefixtures("with_oclgrind")
@pytest.mark.parametrize(
    ("lines", "log", "fault"),
    [
        ([HEADER, t.source('#include "h.h"'), t.build("-I include")], NOT_FOUND, "driver"),
        ([HEADER, t.source('#include "h.h"'), t.build()], NOT_FOUND, "unknown"),
        ([t.source(""), t.build()], "error: the linker found nothing", "driver"),
        ([t.source(""), t.build()], OBJECTION, "unknown"),
        ([t.source("void f() { double d; }"), t.build()], "", "unknown"),
        ([t.source("kernel void f() { local int a[99999]; a[0] = 1; }"), t.build()], "", "unknown"),
        ([t.source("int f(int x) { return __builtin_clz(x); }"), t.build()], "", "unknown"),
        ([t.source("#ifdef VENDOR\n#error\n#endif"), t.build()], "", "unknown"),
        ([t.source(""), t.build("-cl-std=CL2.0")], "", "unknown"),
        ([t.source(""), t.build("-cl-vendors-own")], "", "unknown"),
    ],
)
def test_a_build_that_others_accept(lines, log, fault):
    verdict = coded(lines, "CL_BUILD_PROGRAM_FAILURE", build_log=log)
    assert verdict.fault == fault, verdict.reasons


@pytest.mark.usefixtures("with_oclgrind")
@pytest.mark.parametrize(("source", "fault"), [("", "driver"), ("void f() { double d; }", "unknown")])
def test_an_invalid_option_is_owed_its_own_code_unless_the_build_may_fail_too(source, fault):
    lines = [t.source(source), t.build("--no--")]
    assert coded(lines, "CL_BUILD_PROGRAM_FAILURE", "CL_INVALID_BUILD_OPTIONS", build_log="").fault == fault


@pytest.mark.parametrize(
    ("log", "endings", "fault"),
    [
        (OBJECTION, ONE_FAILS, "application"),
        (OBJECTION, ONE_FAILS | ONE_PASSES, "unknown"),
        (OBJECTION, {}, "unknown"),
        (OBJECTION, {witness("own", True): Ending.FAILS}, "unknown"),
        ("", ONE_FAILS, "unknown"),
    ],
)
def test_a_build_that_clang_refuses_too(log, endings, fault):
    lines, refused = [t.source("int x"), t.build()], KernelReport((ILLEGAL,))
    verdict = coded(
        lines, "CL_BUILD_PROGRAM_FAILURE", report=lambda trace: refused, build_log=log, endings=endings
    )
    assert verdict.fault == fault


PASSES, FAILS, OTHER = Ending
A, B, C, RELATIVE = witness("a"), witness("b"), witness("c"), witness("own", True)
UNOPTIMISED, OCLGRIND = witness("own", True, build_option="-O0"), witness("Oclgrind", wrapper=("oclgrind",))


@pytest.mark.parametrize(
    ("failure", "endings", "control", "status"),
    [
        (CRASH, {}, None, None),
        (CRASH, {A: FAILS}, None, "refuted"),
        (CRASH, {A: FAILS, UNOPTIMISED: PASSES}, None, "refuted"),
        (CRASH, {A: OTHER, RELATIVE: FAILS}, None, None),
        (CRASH, {A: FAILS, B: FAILS, C: PASSES}, C, None),
        (CRASH, {A: OTHER, B: PASSES}, A, "refuted"),
        (REFUSAL, {}, None, "open"),
        (REFUSAL, {UNOPTIMISED: PASSES}, UNOPTIMISED, "open"),
        (REFUSAL, {RELATIVE: PASSES}, RELATIVE, None),
        (REFUSAL, {A: PASSES, B: FAILS}, A, "open"),
        (REFUSAL, {A: PASSES, B: FAILS, OCLGRIND: PASSES}, A, None),
        (MISMATCH, {}, None, None),
        (MISMATCH, {A: PASSES, B: FAILS}, A, None),
        (MISMATCH, {OCLGRIND: PASSES, B: FAILS}, OCLGRIND, "open"),
        (MISMATCH, {A: PASSES, B: FAILS, C: FAILS}, A, "open"),
    ],
)
def test_witnesses(failure, endings, control, status):
    verdict = judged([LAUNCH, t.read()], failure, endings=endings, control=control)
    assert statuses(verdict) == ({"witness": status} if status else {})


@pytest.mark.parametrize(
    ("wrong", "endings", "lacking"),
    [
        (replace_fields(WRONG, kernel=None), ONE_PASSES, {}),
        (replace_fields(WRONG, kernel=None), {}, {"witness": "open"}),
        (replace_fields(WRONG, kernel=None, type="half"), ONE_PASSES, {"expectation": "open"}),
        (replace_fields(WRONG, kernel=None, query="CL_MEM_SIZE"), ONE_PASSES, {}),
    ],
)
def test_data_that_no_kernel_computed(wrong, endings, lacking):
    assert statuses(judged([t.read()], MISMATCH, mismatch=wrong, endings=endings)) == lacking


def test_a_violation_that_shrinking_took_away_is_still_named():
    recorded = t.trace_of([t.kernel("kernel void f(global int *p) {}"), *LAUNCH[1:]])
    examiner = examiner_of(
        recorded, CRASH, lambda trace: having(OVERRUN) if trace.sources == recorded.sources else CLEAN
    )
    verdict = verdict_on(t.trace_of(LAUNCH), CRASH, examiner)
    assert (verdict.fault, verdict.reasons[-1]) == (
        "driver",
        "The application is wrong too: a kernel of its overruns.",
    )


@pytest.mark.parametrize(
    ("failure", "distance", "lacking"), [(HANG, 1, {"kernels": "open"}), (HANG, 99, {}), (ASSERTION, 1, {})]
)
def test_a_hang_may_come_of_a_legal_error(failure, distance, lacking):
    examiner = examiner_of(trace := t.trace_of(LAUNCH), failure)
    model = FakeModel(lambda choices: ints(edges=((0, distance + choices.seed % 2),)), rounds=True)
    examiner.checker.model = lambda trace: model
    assert statuses(verdict_on(trace, failure, examiner)) == lacking
