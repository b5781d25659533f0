"""Supervisor reports and real dying words, and the failures that they amount to."""

import json
import re
from pathlib import Path

import msgspec
import pytest

from clmin.failure.classify import classify
from clmin.failure.messages import explicit_message, last_words
from clmin.failure.target import Target
from clmin.replay.outcome import parse_report
from clmin.trace.failure import Failure, FailureKind

POCL = "/usr/lib/libpocl.so.2"
STACK = 0x7FFD00000000
GOLDEN = Path(__file__).parent / "golden"  # what the supervisor saw of real programs, and what they printed


def matches(target, failure):
    return Target(target).matches(failure)


def seen(*lines, output=""):
    """Thread 10 is the main one and is inside call 5; thread 11 is the driver's."""
    outcome = parse_report("\n".join(["process 10", *lines, "main 10", "traced 1", "thread 10 5 1"]))
    outcome.output = output
    return classify(outcome, {5: "clFinish"}.get)


def fault(thread=10, signal=11, code=1, address=8, site=100, module=POCL, jumped=0):
    return f"fault {thread} {signal} {code} {address} {STACK} {site} {jumped} {module}"


NULL_READ = seen("signal 11", fault()).failure


@pytest.mark.parametrize(
    "other",
    [
        fault(code=128, address=0),
        fault(address=1 << 40),
        fault(site=200),
        fault(thread=11),
        fault(module="/lib/libc.so.6"),
    ],
    ids=["si_code", "address", "site", "thread", "module"],
)
def test_another_segfault_is_not_the_same(other):
    assert matches(NULL_READ, seen("signal 11", fault(address=24)).failure)
    assert not matches(NULL_READ, seen("signal 11", other).failure)


def test_the_call_in_flight_is_not_blamed_for_a_drivers_thread():
    failure = seen("signal 11", fault(thread=11)).failure
    assert (failure.thread, failure.call, failure.headline()) == (
        "driver",
        None,
        "SIGSEGV on a driver's thread",
    )


def test_a_stack_overflow_is_the_same_wherever_the_stack_ran_out():
    first = seen("signal 11", fault(address=STACK - 8)).failure
    assert first == seen("signal 11", fault(address=STACK - 900, code=2, module="/lib/libLLVM.so")).failure
    assert first.address == "stack"


def test_an_abort_from_a_fault_handler_is_the_fault():
    assert seen("signal 6", fault(), fault(signal=6, code=-6, module="/lib/libc.so.6")).failure == NULL_READ


def test_a_compiled_kernel_has_no_name_of_its_own():
    module = "/var/x/AB/" + "C" * 37 + "/secret_name/0-0-0/secret_name.so"
    failure = seen("signal 11", fault(module=module)).failure
    assert (failure.module, failure.site) == ("compiled kernel", None)


@pytest.mark.parametrize(
    ("lines", "output"),
    [
        (["signal 9"], ""),
        (["signal 9", "stopped memory"], ""),
        (["signal 6"], "No space left on device"),
        (["signal 6"], "k.so: failed to map segment from shared object"),
    ],
)
def test_the_machines_troubles_are_no_failure(lines, output):
    observation = seen(*lines, output=output)
    assert observation.trouble and not observation.failed


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (
            "app: ./lib/CL/pocl_cache.c:78: program_device_dir: Assertion `pocl_hash' failed.\n",
            "pocl_cache.c:78: program_device_dir: Assertion `pocl_hash' failed.",
        ),
        (
            "\x1b[31mLLVM ERROR: Cannot select: 0x55d1c0ffee00: i64\x1b[0m\n",
            "LLVM ERROR: Cannot select: 0x…: i64",
        ),
        ("frame 1 done\nfree(): invalid pointer\n", "free(): invalid pointer"),
        ("frame 1 done\n", None),
    ],
)
def test_messages_lose_what_varies(output, message):
    assert explicit_message(output) == message


def test_a_repros_own_line_is_not_the_drivers_last_words():
    assert last_words("platform: Portable Computing Language\n") is None


def abort(message):
    return seen("signal 6", fault(signal=6, code=-6), output=message).failure


def test_a_race_may_hit_the_assertions_seen_but_no_other():
    first, second, third = (abort(f"a.c:{line}: f: Assertion `x' failed.") for line in (1, 2, 3))
    target = Target(first).widened(second).failure
    assert [matches(target, failure) for failure in (first, second, third, abort(""))] == [
        True,
        True,
        False,
        False,
    ]


def test_heap_corruption_is_one_family():
    target = abort("free(): invalid next size (fast)")
    assert matches(target, abort("corrupted size vs. prev_size"))
    assert matches(target, seen("signal 11", fault(address=1 << 40, module="/lib/libc.so.6")).failure)
    assert not matches(target, NULL_READ)
    assert not matches(target, Failure(FailureKind.HANG))


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*.txt")), ids=lambda path: path.stem)
def test_real_dying_words(path):
    _, report, output, expected = re.split(r"(?m)^--- \w+\n", path.read_text())
    outcome = parse_report(report)
    outcome.output = output
    facts = classify(outcome).failure.facts()
    assert {name: value for name, value in facts.items() if value is not None} == json.loads(expected)


@pytest.mark.parametrize(
    "trailer",
    [
        "note: try again",
        "  Hint: see the manual",
        "Stack dump:\n0.\tRunning pass",
        "#0 0x7f0012345678",
        "Aborting.",
    ],
)
def test_the_error_is_quoted_and_not_what_trails_it(trailer):
    assert last_words(f"starting\nno room for 12 kernels\n{trailer}\n") == "no room for N kernels"


PROBE = fault(signal=4, site=7, jumped=1)


@pytest.mark.parametrize(
    "lines",
    [
        ["exit 70", fault()],
        ["exit 0", fault()],
        ["exit 1", PROBE, fault(jumped=1)],
        ["signal 6", fault(jumped=1), fault(signal=6, code=-6)],
        ["signal 11", PROBE, fault()],
        ["signal 11", fault(), fault(code=-6, module="/lib/libc.so.6")],
        ["signal 11", fault(), fault(thread=11, code=0, module="/lib/libc.so.6")],
        ["signal 11", fault(), fault(site=999, module="/srv/app")],
        ["signal 11", fault(thread=11, module="[anonymous]"), fault()],
        ["signal 9", fault(), "stopped timeout"],
    ],
    ids=["exits", "exits with 0", "jumps", "jumps and aborts", "after a probe", "raises", "kills", "faults",
         "while another thread handles one", "hangs"],
)  # fmt: skip
def test_the_first_fault_that_led_to_the_end_is_the_failure(lines):
    assert seen(*lines).failure == NULL_READ


def test_a_probe_is_not_blamed_for_an_assertion_or_a_hang():
    asserted = seen("signal 6", PROBE, fault(signal=6, code=-6), output="a.c:1: f: Assertion `x' failed.")
    assert asserted.failure.signal == "SIGABRT"
    assert seen("signal 9", PROBE, "stopped timeout").failure.kind == "hang"


def test_what_does_not_apply_differs_from_what_was_not_observed():
    sent, untraced = seen("signal 11", fault(code=-6)).failure, seen("signal 11").failure
    assert sent.module is untraced.module is None
    assert not matches(NULL_READ, sent) and not matches(sent, NULL_READ)
    assert matches(NULL_READ, untraced) and matches(untraced, sent)
    assert msgspec.json.decode(msgspec.json.encode(sent), type=Failure) == sent


def test_a_silent_abort_is_not_an_assertion():
    assert matches(abort(""), abort("1 warning generated."))
    assert not matches(abort(""), abort("a.c:1: f: Assertion `x' failed."))


def test_a_hang_is_the_set_of_calls_in_flight():
    def hang(*calls):
        threads = (f"thread {11 + call} {call} 1" for call in calls)
        outcome = parse_report("\n".join(["process 10", "signal 9", "main 10", "stopped deadlock", *threads]))
        return classify(outcome, ["clFinish", "clEnqueueReadBuffer", "clGetDeviceInfo"].__getitem__).failure

    assert (hang(2, 1).call, hang(2, 1).calls) == (
        "clEnqueueReadBuffer",
        ("clEnqueueReadBuffer", "clGetDeviceInfo"),
    )
    assert [matches(hang(1, 2), other) for other in (hang(1), hang(0, 1), hang(0), hang(2))] == [1, 1, 0, 0]


def test_another_build_may_move_an_assertion_but_not_change_it():
    recorded = Target(abort("a.c:1: f: Assertion `x' failed.")).on_another_build()
    assert recorded.matches(abort("a.c:9: f: Assertion `x' failed."))
    assert not recorded.matches(abort("a.c:1: f: Assertion `y' failed."))
    assert not recorded.matches(abort("dlopen failed"))
