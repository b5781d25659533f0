"""Keeps Ctrl-C and SIGTERM out of steps that must not stop half way."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

INTERRUPTS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def interrupts_handled(
    handler: Callable[[int, FrameType | None], object] | signal.Handlers,
) -> Iterator[None]:
    """A signal that is being ignored stays so."""
    numbers = INTERRUPTS if threading.current_thread() is threading.main_thread() else ()
    heeded = (number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN)
    previous = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier or signal.SIG_DFL)


def interrupts_ignored() -> AbstractContextManager[None]:
    return interrupts_handled(signal.SIG_IGN)
