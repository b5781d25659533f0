"""The one kind of future: a run that has been started, as seen from any layer."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Generic, TypeVar

T = TypeVar("T", covariant=True)
U = TypeVar("U")
V = TypeVar("V")


@dataclass(frozen=True)
class Pending(Generic[T]):
    result: Callable[[], T]  # waits for it
    cancel: Callable[[], object] = lambda: None

    def then(self, convert: Callable[[T], U]) -> "Pending[U]":
        """Returns the same run with its result converted, once, by the thread that waits for it."""
        return Pending(cache(lambda: convert(self.result())), self.cancel)


def all_of(runs: Sequence[Pending[U]]) -> list[U]:
    """If the wait is cut short, they are cancelled, and do not keep their workers."""
    try:
        return [run.result() for run in runs]
    except BaseException:
        for run in runs:
            run.cancel()
        raise


def started_ahead(starting: Iterator[U], count: int) -> Iterator[U]:
    """Yields runs in order, keeping that many under way. Drawing from `starting` starts one."""
    window = deque(islice(starting, count))
    while window:
        yield window.popleft()
        window.extend(islice(starting, 1))


def in_threads(work: Callable[[U], V], items: Sequence[U], jobs: int) -> list[V]:
    """For work that waits on several processes in turn. An interrupt does not wait for it."""
    threads = ThreadPoolExecutor(jobs)
    try:
        started = [threads.submit(copy_context().run, work, item) for item in items]
        return [each.result() for each in started]
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
