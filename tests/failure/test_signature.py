"""Supervisor reports and real dying words, and the failures that they amount to."""

import struct

import pytest

from clmin.failure.classify import classify
from clmin.failure.comparison import mismatch_type
from clmin.failure.messages import explicit_message, last_words
from clmin.failure.target import common, matches
from clmin.replay.outcome import parse_report
from clmin.trace.failure import Failure

POCL = "/usr/lib/libpocl.so.2"
STACK = 0x7FFD00000000


def seen(*lines, output=""):
    """Thread 10 is the main one and is inside call 5; thread 11 is the driver's."""
    outcome = parse_report("\n".join(["process 10", *lines, "main 10", "traced 1", "thread 10 5 1"]))
    outcome.output = output
    return classify(outcome, {5: "clFinish"}.get)


def fault(thread=10, signal=11, code=1, address=8, site=100, module=POCL):
    return f"fault {thread} {signal} {code} {address} {STACK} {site} {module}"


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
    assert seen("signal 6", fault(signal=6, code=-6, module="/lib/libc.so.6"), fault()).failure == NULL_READ


def test_a_compiled_kernel_has_no_name_of_its_own():
    module = "/var/x/AB/" + "C" * 37 + "/secret_name/0-0-0/secret_name.so"
    failure = seen("signal 11", fault(module=module)).failure
    assert (failure.module, failure.site) == ("compiled kernel", None)


@pytest.mark.parametrize(
    ("lines", "output"),
    [(["signal 9"], ""), (["signal 9", "stopped memory"], ""), (["signal 6"], "No space left on device")],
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
    target = common([first, second])
    assert [matches(target, failure) for failure in (first, second, third, abort(""))] == [
        True,
        True,
        False,
        False,
    ]


def test_heap_corruption_is_one_family():
    target = common([abort("free(): invalid next size (fast)")])
    assert matches(target, abort("corrupted size vs. prev_size"))
    assert matches(target, seen("signal 11", fault(address=1 << 40, module="/lib/libc.so.6")).failure)
    assert not matches(target, NULL_READ)
    assert not matches(target, Failure("hang"))


@pytest.mark.parametrize(
    ("form", "got", "expected", "verdict"),
    [
        ("<2f", (1.0, 2.0), (1.0, 2.00001), None),
        ("<2f", (1.0, 2.0), (1.0, 2.1), "float"),
        ("<f", (float("nan"),), (1.0,), "float"),
        ("<2d", (1 / 3, 2.0), (1 / 3 + 1e-12, 2.0), None),
        ("<2i", (1, 1), (1, 3), "int"),
        ("<i", (-1,), (-2,), "int"),
        ("<3B", (1, 2, 3), (1, 2, 4), "byte"),
    ],
)
def test_only_floats_get_a_tolerance(form, got, expected, verdict):
    assert mismatch_type(struct.pack(form, *got), struct.pack(form, *expected), 1e-4) == verdict
