"""The entry point. It imports next to nothing before it can handle Ctrl-C."""

import gc
import io
import os
import signal
import sys
import time

from clmin.errors import INTERRUPTED, ClminError, explained
from clmin.text import printable

STARTED = time.monotonic()
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_SECONDS_BETWEEN_THREAD_SWITCHES = 0.0002
_AS_BY_SIGPIPE = 141


def main() -> None:
    # Modules and traces are millions of long-lived objects, which the collector would scan again and again.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # A thread that talks to a process waits this long after each system call, while another computes.
    sys.setswitchinterval(_SECONDS_BETWEEN_THREAD_SWITCHES)
    # JSON is UTF-8 whatever the locale, which may not have a trace's characters at all.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    # Raised inside another package's import, KeyboardInterrupt can come out as any error.
    usual = signal.getsignal(signal.SIGINT)
    if usual is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda number, frame: os._exit(INTERRUPTED))
    try:
        from clmin.cli.commands import application

        command = application()
        signal.signal(signal.SIGINT, usual)
        command()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        os._exit(_AS_BY_SIGPIPE)
    except (ClminError, OSError, MemoryError) as error:
        print(printable(f"clmin: {explained(error)}"), file=sys.stderr)
        sys.exit(explained(error).exit_code)
    finally:
        gc.freeze()
