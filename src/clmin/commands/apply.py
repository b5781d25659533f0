"""Runs a command with a workaround in force."""

import os
import shutil
import signal
import subprocess
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from clmin.api.workarounds import VERBOSE_VARIABLE
from clmin.errors import BadInput
from clmin.native.build import binaries
from clmin.rerun.rules import preloading


def apply(file: Path, command: Sequence[str], is_verbose: bool) -> NoReturn:
    """Becomes the command, and so ends as that does."""
    # The library's own reader is asked, as a program that ignores LD_PRELOAD would start without it.
    checked = subprocess.run(
        [binaries().executor, "rules", file], capture_output=True, text=True, errors="replace"
    )
    if checked.returncode:
        raise BadInput(checked.stdout.strip())
    if not file.is_file():
        raise BadInput(f"{file}: each of the application's processes reads it, so it must be a plain file")
    if not command or not shutil.which(command[0]):
        raise BadInput(f"{command[0] if command else 'no command'}: not found, or not executable")
    try:
        rules = tomllib.loads(file.read_text(encoding="utf-8-sig", errors="replace"))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{file}: {error}") from None
    environment = os.environ | preloading(file, "program" in rules, os.environ)
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(command[0], list(command), environment | ({VERBOSE_VARIABLE: "1"} if is_verbose else {}))
