"""Log lines go to standard error, so that standard output holds only results."""

import sys
from typing import Any

from clmin.text import printable

_VERBOSITY_NEEDED = {"warning": 0, "info": 1, "debug": 2}


def _render(logger: object, level: str, event: Any) -> str:
    words = [event.pop("event"), *(f"{key}={value}" for key, value in event.items())]
    return printable(f"clmin: {'warning: ' if level == 'warning' else ''}{' '.join(words)}")


class _Log:
    """structlog takes a fifth of clmin's start-up to import, so it waits until there is something to say."""

    verbosity = 0

    def _say(self, level: str, event: str, fields: dict[str, object]) -> None:
        if "structlog" not in sys.modules and self.verbosity < _VERBOSITY_NEEDED[level]:
            return
        import structlog

        # A program that calls the Python API and has set structlog up keeps its own settings.
        if structlog.is_configured():
            getattr(structlog.get_logger(), level)(event, **fields)
        elif self.verbosity >= _VERBOSITY_NEEDED[level]:
            getattr(structlog.wrap_logger(structlog.PrintLogger(sys.stderr), [_render]), level)(
                event, **fields
            )

    def debug(self, event: str, **fields: object) -> None:
        self._say("debug", event, fields)

    def info(self, event: str, **fields: object) -> None:
        self._say("info", event, fields)

    def warning(self, event: str, **fields: object) -> None:
        self._say("warning", event, fields)


log = _Log()
