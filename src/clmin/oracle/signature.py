"""Turns an outcome into a Failure, and compares Failures."""

import re
import signal
from collections.abc import Sequence

from msgspec.structs import replace

from clmin.oracle import messages
from clmin.replay.outcome import Fault, ProcessEnd
from clmin.trace.failure import Failure

PASS = Failure("pass")
KERNEL_CODE, NO_CODE = "compiled kernel", "memory that holds no code"
_CODES = {
    signal.SIGSEGV: ("SEGV_MAPERR", "SEGV_ACCERR"),
    signal.SIGBUS: ("BUS_ADRALN", "BUS_ADRERR", "BUS_OBJERR"),
    signal.SIGFPE: (
        "FPE_INTDIV",
        "FPE_INTOVF",
        "FPE_FLTDIV",
        "FPE_FLTOVF",
        "FPE_FLTUND",
        "FPE_FLTRES",
        "FPE_FLTINV",
    ),
}
_SEGV_ACCERR, _SI_KERNEL = 2, 128
_MOST_MESSAGES = 5
_NULL_PAGES = 1 << 16
_NEAR_STACK_POINTER = range(-(64 << 10), 32 << 10)
_GENERATED_CODE = re.compile(
    r"\[anon|cache|/[A-Za-z0-9]{32,}/|/memfd:|\(deleted\)|/clmin-[0-9a-f]{16}/worker|^/dev/"
)
_C_LIBRARY = re.compile(r"libc[.-]|ld-")


def module_name(path: str) -> str:
    return (
        KERNEL_CODE
        if _GENERATED_CODE.search(path) and "/lib" not in path[path.rfind("/") :]
        else path.rpartition("/")[2]
    )


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def _fault_behind_abort(raised: Sequence[Fault]) -> list[Fault]:
    """A JVM faults on purpose: in its generated code as it runs, and in itself as it reports a crash."""
    memory = [fault for fault in raised if fault.signal in (signal.SIGSEGV, signal.SIGBUS)]
    outside = [fault for fault in memory if "libjvm" not in fault.module]
    in_libraries = [fault for fault in outside if not fault.module.startswith("[")]
    was_reported = len(outside) < len(memory)
    return (in_libraries or (outside if was_reported or len(outside) == 1 else []))[:1]


def cause_of_death(end: ProcessEnd, output: str) -> Fault | None:
    """Handlers re-raise a fault, and a JVM turns one into abort(); the fault is what counts."""
    raised = [fault for fault in end.faults if fault.code > 0]
    if end.signal == signal.SIGABRT and not messages.explicit_message(output):
        same = _fault_behind_abort(raised)
    else:
        same = [fault for fault in raised if fault.signal == end.signal]
    # With no stack left for a handler, the kernel sends a second signal that has no address.
    if len(same) > 1 and same[0].code == _SI_KERNEL and same[0].stack_pointer == same[1].stack_pointer:
        return same[1]
    return next(iter(same or end.faults), None)


def signal_failure(end: ProcessEnd, output: str, message: str | None) -> Failure:
    """All but the thread and the call, which only the caller can know."""
    fault = cause_of_death(end, output)
    number = fault.signal if fault else end.signal or 0
    failure = Failure("signal", signal_name(number))
    if number == signal.SIGABRT:
        return replace(
            failure, message=message, heap_corruption=messages.reports_heap_corruption(output) or None
        )
    if not fault or fault.code <= 0:
        return failure
    is_access = number in (signal.SIGSEGV, signal.SIGBUS)
    if is_access and fault.address - fault.stack_pointer in _NEAR_STACK_POINTER:
        # Where a stack runs out depends on how deep it started.
        return replace(failure, address="stack")
    module = module_name(fault.module)
    is_fetch = (
        module == KERNEL_CODE and fault.code == _SEGV_ACCERR and (fault.address - fault.offset) % 4096 == 0
    )
    if is_fetch or module == "[unmapped]":
        # A jump to where code used to be; what is there now differs from process to process.
        return replace(failure, module=NO_CODE)
    codes = dict(enumerate(_CODES.get(signal.Signals(number), ()), start=1)) | {_SI_KERNEL: "SI_KERNEL"}
    is_stable = module != KERNEL_CODE and not _C_LIBRARY.match(module) and not module.startswith("[")
    is_null = fault.address < _NULL_PAGES and fault.code != _SI_KERNEL
    return replace(
        failure,
        code=codes.get(fault.code, str(fault.code)),
        address=("null" if is_null else "other") if is_access else None,
        module=module,
        site=fault.offset if is_stable else None,
    )


def _in_heap_family(failure: Failure) -> bool:
    in_allocator = failure.signal == "SIGSEGV" and bool(_C_LIBRARY.match(failure.module or ""))
    return bool(failure.heap_corruption) or (in_allocator and failure.address != "null")


def matches(target: Failure, seen: Failure) -> bool:
    if target.heap_corruption:
        return seen.kind == "signal" and _in_heap_family(seen)
    # The message is all that tells two aborts apart, so one without it is not the same.
    has_words = seen.kind != "signal" or seen.signal == "SIGABRT"
    if target.message and has_words and seen.message not in target.message.split("\n"):
        return False
    pairs = ((getattr(target, n), getattr(seen, n)) for n in Failure.__struct_fields__ if n != "message")
    return all(wanted is None or got is None or wanted == got for wanted, got in pairs)


def across_programs(target: Failure) -> Failure:
    """What still holds in another process image, where a bad address can land in another mapping."""
    return replace(target, code=None) if target.address == "other" else target


def resembles(application: Failure, seen: Failure) -> bool:
    """Whether a replay of the whole trace may stand for the application's failure.

    The trace may come from another build of the driver, and a damaged heap is noticed anywhere.
    """
    if application.kind == seen.kind == "signal" and (application.heap_corruption or seen.heap_corruption):
        return True
    return matches(replace(application, code=None, module=None, site=None, message=None), seen)


def common(failures: Sequence[Failure]) -> Failure:
    """The fields on which all agree. Corruption of the heap is one family, wherever it is noticed."""
    first = failures[0]
    if any(failure.heap_corruption for failure in failures):
        return Failure("signal", first.signal, heap_corruption=True)
    varying = [
        n for n in Failure.__struct_fields__ if any(getattr(f, n) != getattr(first, n) for f in failures)
    ]
    # One race can hit several assertions, but that is no reason to accept any other.
    said = dict.fromkeys(line for failure in failures for line in (failure.message or "").splitlines())
    message = "\n".join(said) if 0 < len(said) <= _MOST_MESSAGES else None
    return replace(first, **dict.fromkeys(varying) | {"message": message})
