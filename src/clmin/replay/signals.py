"""The ways in which a process is ended: Linux's signals, and Windows's exceptions as the nearest of them."""

import enum


class Signal(enum.IntEnum):
    """Reports use Linux's numbers, whichever system made them or reads them."""

    SIGHUP = 1
    SIGINT = 2
    SIGQUIT = 3
    SIGILL = 4
    SIGTRAP = 5
    SIGABRT = 6
    SIGBUS = 7
    SIGFPE = 8
    SIGKILL = 9
    SIGUSR1 = 10
    SIGSEGV = 11
    SIGUSR2 = 12
    SIGPIPE = 13
    SIGALRM = 14
    SIGTERM = 15
    SIGSTKFLT = 16
    SIGXCPU = 24
    SIGXFSZ = 25
    SIGVTALRM = 26
    SIGPROF = 27
    SIGIO = 29
    SIGPWR = 30
    SIGSYS = 31


HEAP_CORRUPTION = "STATUS_HEAP_CORRUPTION"
_ABORT, _FAIL_FAST, _FAIL_FAST_FOR_ABORT = 0x40000015, 0xC0000409, 7
_FLOAT_FAULTS = (
    "DENORMAL_OPERAND DIVIDE_BY_ZERO INEXACT_RESULT INVALID_OPERATION OVERFLOW STACK_CHECK UNDERFLOW"
)
EXCEPTIONS = {
    0x80000001: ("EXCEPTION_GUARD_PAGE", Signal.SIGSEGV),
    0x80000002: ("EXCEPTION_DATATYPE_MISALIGNMENT", Signal.SIGBUS),
    0x80000003: ("EXCEPTION_BREAKPOINT", Signal.SIGTRAP),
    0xC0000005: ("EXCEPTION_ACCESS_VIOLATION", Signal.SIGSEGV),
    0xC0000006: ("EXCEPTION_IN_PAGE_ERROR", Signal.SIGBUS),
    0xC000001D: ("EXCEPTION_ILLEGAL_INSTRUCTION", Signal.SIGILL),
    **{
        0xC000008D + i: (f"EXCEPTION_FLT_{name}", Signal.SIGFPE)
        for i, name in enumerate(_FLOAT_FAULTS.split())
    },
    0xC0000094: ("EXCEPTION_INT_DIVIDE_BY_ZERO", Signal.SIGFPE),
    0xC0000095: ("EXCEPTION_INT_OVERFLOW", Signal.SIGFPE),
    0xC0000096: ("EXCEPTION_PRIV_INSTRUCTION", Signal.SIGILL),
    0xC00000FD: ("EXCEPTION_STACK_OVERFLOW", Signal.SIGSEGV),
    0xC000013A: ("STATUS_CONTROL_C_EXIT", Signal.SIGINT),
    0xC00002B4: ("STATUS_FLOAT_MULTIPLE_FAULTS", Signal.SIGFPE),
    0xC00002B5: ("STATUS_FLOAT_MULTIPLE_TRAPS", Signal.SIGFPE),
    0xC0000374: (HEAP_CORRUPTION, Signal.SIGABRT),
    0xC0000417: ("STATUS_INVALID_CRUNTIME_PARAMETER", Signal.SIGABRT),
    0xC0000420: ("STATUS_ASSERTION_FAILURE", Signal.SIGABRT),
    0xC0000602: ("STATUS_FAIL_FAST_EXCEPTION", Signal.SIGABRT),
    _FAIL_FAST: ("STATUS_STACK_BUFFER_OVERRUN (fail-fast)", Signal.SIGABRT),
    _ABORT: ("abort()", Signal.SIGABRT),
    0xE06D7363: ("an uncaught C++ exception", Signal.SIGABRT),
    0x20474343: ("an uncaught C++ exception", Signal.SIGABRT),  # GCC's
}


def signal_name(number: int) -> str:
    return Signal(number).name if number in set(Signal) else f"signal {number}"


def exception_of(code: int, detail: int) -> tuple[str, Signal]:
    """Returns its name, and the signal that Linux gives for the same. `detail` is its first parameter."""
    code = _ABORT if (code, detail) == (_FAIL_FAST, _FAIL_FAST_FOR_ABORT) else code
    return EXCEPTIONS.get(code, (f"exception 0x{code:08X}", Signal.SIGABRT))
