"""Which of a process's faults led to its end, and what about it stays the same from run to run."""

import re
from typing import Any

from clmin.replay.outcome import Fault, Outcome
from clmin.replay.signals import Signal
from clmin.trace.failure import KERNEL_CODE

NO_CODE = "memory that holds no code"
C_LIBRARY = re.compile(r"libc[.-]|ld-|(?i:(?:ntdll|ucrtbase|msvcr\w+|vcruntime\w+|kernelbase|kernel32)\.dll)")
_CODES = {
    Signal.SIGSEGV: ["SEGV_MAPERR", "SEGV_ACCERR"],
    Signal.SIGBUS: ["BUS_ADRALN", "BUS_ADRERR", "BUS_OBJERR"],
    Signal.SIGFPE: [
        f"FPE_{code}" for code in ["INTDIV", "INTOVF", "FLTDIV", "FLTOVF", "FLTUND", "FLTRES", "FLTINV"]
    ],
}
_SEGV_ACCERR, _SI_KERNEL = 2, 128
_NULL_PAGES = 1 << 16
_NEAR_STACK_POINTER = range(-(64 << 10), 32 << 10)
_GENERATED_CODE = re.compile(
    r"\[anon|cache|/[A-Za-z0-9]{32,}/|/memfd:|\(deleted\)|/clmin-[0-9a-f]{16}/worker|^/dev/"
)


def module_name(path: str) -> str:
    name = path.rpartition("/")[2]
    return KERNEL_CODE if _GENERATED_CODE.search(path) and not name.startswith("lib") else name


def first_fault(outcome: Outcome, has_last_words: bool) -> Fault | None:
    """Returns the fault that led to the end, whatever handlers then raised, aborted or exited with.

    The supervisor leaves out those whose handlers returned, as a JVM's do all the time.
    """
    end = outcome.end
    in_call = {thread for thread, progress in outcome.threads.items() if progress.call_id is not None}
    unhandled = [fault for fault in end.faults if not fault.jumped_out]
    # Of two threads that fault at once, the one that the fatal signal reached comes first.
    fatal = next((fault.thread for fault in reversed(unhandled) if fault.signal == end.signal), None)
    if any(fault.code > 0 and fault.thread == fatal for fault in unhandled):
        unhandled = [fault for fault in unhandled if fault.thread == fatal]
    # Libraries jump out of faults to probe the processor. Out of an OpenCL call, that leaves it in flight.
    abandoned = [fault for fault in end.faults if fault.jumped_out and fault.thread in in_call]
    if abandoned and not (outcome.stopped or has_last_words or any(fault.code > 0 for fault in unhandled)):
        return abandoned[-1]
    return next(iter(unhandled), None)


def place_of(fault: Fault) -> dict[str, Any]:
    """Returns the fields of a Failure that say where it was; None where one does not apply."""
    place = dict.fromkeys(("code", "address", "module", "site"))
    is_access = fault.signal in (Signal.SIGSEGV, Signal.SIGBUS)
    module = module_name(fault.module)
    if fault.code <= 0:
        return place
    if is_access and fault.address - fault.stack_pointer in _NEAR_STACK_POINTER:
        # Where a stack runs out depends on how deep it started.
        return place | {"address": "stack"}
    is_fetch = fault.code == _SEGV_ACCERR and (fault.address - fault.offset) % 4096 == 0
    if (is_fetch and module == KERNEL_CODE) or module == "[unmapped]":
        # A jump to where code used to be; what is there now differs from process to process.
        return place | {"module": NO_CODE}
    codes = dict(enumerate(_CODES.get(Signal(fault.signal), ()), start=1)) | {_SI_KERNEL: "SI_KERNEL"}
    is_stable = module != KERNEL_CODE and not C_LIBRARY.match(module) and not module.startswith("[")
    is_null = fault.address < _NULL_PAGES and fault.code != _SI_KERNEL
    return {
        "code": None if fault.exception and not is_access else codes.get(fault.code, str(fault.code)),
        "address": ("null" if is_null else "other") if is_access else None,
        "module": module,
        "site": fault.offset if is_stable else None,
    }
