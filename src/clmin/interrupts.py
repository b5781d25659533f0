"""Keeps Ctrl-C and SIGTERM out of steps that must not stop half way."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interrupts_ignored() -> Iterator[list[int]]:
    """Yields the signals that have come meanwhile."""
    came: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    handlers = {number: signal.signal(number, lambda got, _: came.append(got)) for number in numbers}
    try:
        yield came
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)


@contextmanager
def interrupts_postponed() -> Iterator[None]:
    """For importing numpy late: once interrupted it can never be imported again, and the repros need it."""
    with interrupts_ignored() as came:
        yield
    for number in came[:1]:
        signal.raise_signal(number)
