"""Runs a command with a workaround in force."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tomllib
from collections.abc import Mapping, Sequence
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
        [binaries().executor, "rules", file], capture_output=True, encoding="utf-8", errors="replace"
    )
    if checked.returncode:
        raise BadInput(checked.stdout.strip())
    if not file.is_file():
        raise BadInput(f"{file}: each of the application's processes reads it, so it must be a plain file")
    if not command or not (program := shutil.which(command[0])):
        raise BadInput(f"{command[0] if command else 'no command'}: not found, or not executable")
    try:
        rules = tomllib.loads(file.read_text(encoding="utf-8-sig", errors="replace"))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{file}: {error}") from None
    variables = preloading(file, "program" in rules, os.environ) | (
        {VERBOSE_VARIABLE: "1"} if is_verbose else {}
    )
    if sys.platform == "win32":
        _stand_in_for([os.path.abspath(program), *command[1:]], variables)
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(command[0], list(command), os.environ | variables)


def _stand_in_for(command: Sequence[str], variables: Mapping[str, str]) -> NoReturn:
    """A process cannot become another on Windows. The console sends Ctrl-C to the command itself."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    settings = (f"{name}={value}" for name, value in variables.items())
    status = subprocess.call([binaries().executor, "start", *settings, "--", *command])
    sys.exit(ctypes.c_int32(status).value)
