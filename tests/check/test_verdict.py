"""Each case is a trace, its failure, Oclgrind's opinion, and then the fault and the expected error code."""

import pytest

from clmin.check.checker import check_trace
from clmin.check.evidence import Evidence, KernelError, Simulation, Weight
from clmin.check.verdict import judge
from clmin.trace.failure import Failure, FailureKind
from tests.check import traces as t
from tests.check.traces import WILD, call

CRASH = Failure(FailureKind.SIGNAL, "SIGSEGV", address="other")
ASSERTION = Failure(FailureKind.SIGNAL, "SIGABRT", thread="driver")
OVERFLOW = Failure(FailureKind.SIGNAL, "SIGSEGV", call="clBuildProgram", thread="caller", address="stack")
HANG = Failure(FailureKind.HANG, call="clEnqueueReadBuffer")
REFUSAL = Failure(FailureKind.ERROR, status=-30, call="clEnqueueReadBuffer")
MISMATCH = Failure(FailureKind.MISMATCH)
SIMULATIONS = {
    "cleared": Simulation(),
    "unchecked": Simulation(obstacle="it is not installed"),
    "faulty": Simulation((KernelError("Invalid write", Weight.ERROR, "line 1"),)),
    "doubtful": Simulation((KernelError("Something new", Weight.DOUBT),)),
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
        "unknown",
        None,
    ),
    "rightly refused": ([t.read(offset=1, errcode=-30)], REFUSAL, "unchecked", "application", None),
    "refused for another reason": ([t.read(errcode=-30)], REFUSAL, "unchecked", "unknown", None),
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
    "a kernel that may wait for another": (
        [t.kernel("kernel void f() { volatile int x; }"), t.launch()],
        HANG,
        "cleared",
        "unknown",
        None,
    ),
    "faulty kernel": (LAUNCH, CRASH, "faulty", "application", None),
    "wrong result": ([LAUNCH, t.read()], MISMATCH, "cleared", "driver", None),
    "goto": ([t.kernel("kernel void f() { x: goto x; }"), t.launch()], ASSERTION, "cleared", "unknown", None),
    "goto in a comment": (
        [t.kernel("kernel void f() {} // goto"), t.launch()],
        ASSERTION,
        "cleared",
        "driver",
        None,
    ),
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


def verdict_on(lines, failure, kernels):
    trace = t.trace_of(lines)
    return judge(trace, check_trace(trace), failure, Evidence(True, SIMULATIONS[kernels]))


@pytest.mark.parametrize("name", CASES)
def test_verdict(name):
    lines, failure, kernels, fault, expected = CASES[name]
    verdict = verdict_on(lines, failure, kernels)
    assert (verdict.fault, verdict.expected) == (fault, expected)
    assert verdict.reasons


def test_the_application_is_told_the_call_and_the_remedy():
    lines = [t.kernel(), t.argument("a"), t.release("a"), t.launch()]
    verdict = verdict_on(lines, CRASH, "unchecked")
    assert verdict.call_id == t.trace_of(lines).calls[-1].id
    assert "clEnqueueNDRangeKernel" in verdict.reasons[0]
    assert "retain it" in verdict.reasons[0]


def test_an_invalid_call_that_the_driver_accepted_is_the_fault_of_both():
    verdict = verdict_on([t.write(offset=1), t.finish(in_flight=True)], CRASH, "unchecked")
    assert verdict.fault == "application"
    assert (
        verdict.reasons[-1]
        == "The driver is wrong too: clEnqueueWriteBuffer should have returned CL_INVALID_VALUE."
    )


def test_an_error_code_that_is_due_is_said_to_be():
    refusal = Failure(FailureKind.ERROR, call="clEnqueueReadBuffer", message="CL_INVALID_VALUE")
    verdict = verdict_on([t.read(offset=1, errcode=-30)], refusal, "unchecked")
    assert (verdict.fault, verdict.reasons[-1]) == (
        "application",
        "The specification demands CL_INVALID_VALUE here.",
    )


@pytest.mark.parametrize(
    ("evidence", "fault"),
    [
        (Evidence(False, Simulation()), "unknown"),
        (Evidence(True, SIMULATIONS["faulty"], is_inherited=False), "unknown"),
        (Evidence(True, SIMULATIONS["unchecked"], overrun="a buffer grows"), "application"),
        (Evidence(True, Simulation(), open_results=("It divides by zero.",)), "unknown"),
    ],
)
def test_no_verdict_without_its_premise(evidence, fault):
    trace = t.trace_of(LAUNCH)
    assert judge(trace, check_trace(trace), CRASH, evidence).fault == fault


@pytest.mark.parametrize(("is_valid", "fault"), [(True, "driver"), (False, "unknown")])
def test_a_module_counts_once_the_validator_has_accepted_it(is_valid, fault):
    trace = t.trace_of(
        [t.call("clCreateProgramWithIL", "program", il={"size": 20}, length=20), t.build(in_flight=True)]
    )
    evidence = Evidence(True, valid_modules=frozenset([trace.calls[-2].id] * is_valid))
    assert judge(trace, check_trace(trace), CRASH, evidence).fault == fault


@pytest.mark.parametrize(
    ("before", "body", "doubt"),
    [
        ("#define CALL(n) g##n\nint g1(int x) { return CALL(1)(x); }", "*p = g1(1);", "calls itself"),
        ("#define CALL(n) g##n\nint g1(int x) { return CALL(2)(x); }", "*p = g1(1);", None),
        ("constant int c = 1;", "*(global int *)(size_t)&c = 2;", "constant memory"),
        ("constant int c = 1;", "*(global char *)p = c;", None),
        ("#define LEAVE goto", "LEAVE end; end:;", "goto"),
    ],
)
def test_what_only_the_text_shows(before, body, doubt):
    text = f"{before}\nkernel void f(global int *p) {{ {body} }}"
    trace = t.trace_of([t.kernel(text), t.argument("a"), t.launch()])
    fault = Failure(FailureKind.SIGNAL, "SIGSEGV", module="compiled kernel")
    verdict = judge(trace, check_trace(trace), fault, Evidence(True, Simulation()))
    assert verdict.fault == ("unknown" if doubt else "driver") and (doubt or "") in verdict.reasons[0]


@pytest.mark.parametrize(
    ("before", "made", "doubt"),
    [
        ("constant sampler_t s = CLK_FILTER_NEAREST;", [], None),
        ("constant sampler_t s = CLK_FILTER_LINEAR;", [], "precision"),
        ("constant sampler_t s = 0;", [], "no filter mode"),
        (
            "",
            [
                call(
                    "clCreateSampler",
                    "s",
                    addressing_mode="CL_ADDRESS_CLAMP",
                    filter_mode="CL_FILTER_NEAREST",
                )
            ],
            None,
        ),
        ("", [call("clCreateSamplerWithProperties", "s")], "precision"),
        ("constant int version = __OPENCL_VERSION__;", [], "__OPENCL_VERSION__"),
        ("uint bits(void) { return as_uint(nan(5u)); }", [], "uses nan"),
    ],
)
def test_values_on_which_drivers_may_differ(before, made, doubt):
    text = f"{before}\nkernel void f(global int *p) {{ *p = 1; }}"
    trace = t.trace_of([t.kernel(text), made, t.argument("a"), t.launch()])
    verdict = judge(trace, check_trace(trace), MISMATCH, Evidence(True, Simulation()))
    assert verdict.fault == ("unknown" if doubt else "driver") and (doubt or "") in verdict.reasons[0]
