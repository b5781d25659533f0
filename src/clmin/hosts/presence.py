"""Waits for a machine that has stopped answering."""

import threading
import time
from collections.abc import Callable

from clmin import timeouts
from clmin.hosts.transport import Unreachable
from clmin.logs import log
from clmin.replay.pool import HostGone


class Presence:
    """`ask` puts a question to the machine, and raises Unreachable while that is away."""

    def __init__(self, name: str, reconnect_seconds: float, ask: Callable[[], str]) -> None:
        self._name, self._reconnect_seconds, self._ask = name, reconnect_seconds, ask
        self.closing = threading.Event()
        self._farewell = "it is closed"

    def wait_until_back(self) -> str:
        """Returns its answer, or raises HostGone."""
        deadline, pause = time.monotonic() + self._reconnect_seconds, 0.0
        while not self.closing.wait(pause):
            try:
                return self._ask()
            except Unreachable as error:
                if time.monotonic() > deadline:
                    # Its other workers need not wait all over again.
                    self._farewell = f"it was away for over {self._reconnect_seconds:g} s ({error})"
                    self.closing.set()
                    break
                if not pause:
                    log.warning(f"lost {self._name}; waiting up to {self._reconnect_seconds:g} s for it")
                pause = min(2 * pause + timeouts.POLL, timeouts.EXIT)
        raise HostGone(f"lost {self._name}: {self._farewell}")
