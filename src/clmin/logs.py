"""Log lines go to standard error, so that standard output holds only results, and to a run's event file."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

import structlog

from clmin.text import printable

_VERBOSITY_NEEDED = {"warning": 0, "info": 1, "debug": 2}
_events: ContextVar[IO[bytes] | None] = ContextVar("events", default=None)
verbosity: ContextVar[int] = ContextVar("verbosity", default=0)


def _write_event(logger: object, level: str, event: Any) -> Any:
    if (file := _events.get()) and not file.closed:
        file.write(json.dumps(event, default=str).encode() + b"\n")
    return event


def _say(logger: object, level: str, event: Any) -> Any:
    fields = {key: value for key, value in event.items() if key not in ("event", "level", "time", "stage")}
    # A program that calls the Python API and has set structlog up keeps its own settings.
    if structlog.is_configured():
        getattr(structlog.get_logger(), level)(event["event"], **fields)
    elif verbosity.get() >= _VERBOSITY_NEEDED[level]:
        words = " ".join([event["event"], *(f"{key}={value}" for key, value in fields.items())])
        print(printable(f"clmin: {'warning: ' * (level == 'warning')}{words}"), file=sys.stderr, flush=True)
    raise structlog.DropEvent


_stamps = (structlog.processors.TimeStamper("iso", key="time"), structlog.processors.add_log_level)
log: structlog.typing.FilteringBoundLogger = structlog.wrap_logger(
    structlog.ReturnLogger(),
    [*_stamps, structlog.contextvars.merge_contextvars, _write_event, _say],
    structlog.make_filtering_bound_logger(0),
    cache_logger_on_first_use=True,
)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Names the stage in the events inside it, and records how long it took."""
    started = time.monotonic()
    with structlog.contextvars.bound_contextvars(stage=name):
        try:
            yield
        finally:
            log.debug("stage ended", seconds=round(time.monotonic() - started, 3))


@contextmanager
def events_written_to(path: Path, append: bool) -> Iterator[None]:
    with path.open("ab" if append else "wb", buffering=0) as file:
        token = _events.set(file)
        try:
            yield
        finally:
            _events.reset(token)
