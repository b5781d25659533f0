"""Log lines go to standard error, so that standard output holds only results."""

import logging
import sys
from typing import Any

import structlog

from clmin.text import printable


def configure_logging(verbosity: int) -> None:
    def render(logger: object, level: str, event: Any) -> str:
        words = [event.pop("event"), *(f"{key}={value}" for key, value in event.items())]
        return printable(f"clmin: {'warning: ' if level == 'warning' else ''}{' '.join(words)}")

    structlog.configure(
        processors=[render],
        wrapper_class=structlog.make_filtering_bound_logger(
            max(logging.DEBUG, logging.WARNING - 10 * verbosity)
        ),
        logger_factory=lambda: structlog.PrintLogger(sys.stderr),
    )


def configure_logging_once() -> None:
    """For the Python API: a program that has set structlog up keeps its own settings."""
    if not structlog.is_configured():
        configure_logging(0)
