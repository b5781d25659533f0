"""`clmin demo`: takes a program that meets a real bug through the commands that a user would type."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from clmin.errors import MachineLacks
from clmin.files import write_files
from clmin.output.directory import check_destination
from clmin.output.work_directory import WorkDirectory
from clmin.output.workaround import FILE

_SOURCE = Path(__file__).with_name("demo.c")
_WRONG_ANSWER = 1  # the program's exit status
_NEEDS = (
    "The demo needs a C compiler, PoCL 3.1 to 6.0, Oclgrind and clang. On Debian 12 or Ubuntu 24.04: "
    "apt-get install build-essential ocl-icd-opencl-dev pocl-opencl-icd oclgrind clang llvm"
)


def demo(directory: Path, say: Callable[[str], None]) -> int:
    """Returns the status of the first command that goes wrong, or else 0."""

    def run(*words: str) -> int:
        say(f"\n$ {shlex.join(words)}")
        own = (sys.executable, "-m", "clmin", *words[1:])
        with subprocess.Popen(own if words[0] == "clmin" else words) as process:
            try:
                return process.wait()
            finally:
                process.wait()  # it has had the Ctrl-C too, and writes its result first

    for tool in ("cc", "oclgrind"):
        if not shutil.which(tool):
            raise MachineLacks(f"{tool} is not installed. {_NEEDS}")
    with WorkDirectory(directory) as work:
        check_destination(directory, work.path, None)
        write_files(work.path, {"app.c": _SOURCE.read_bytes()})
    source, app, workaround = (os.path.relpath(work.path / name) for name in ("app.c", "app", FILE))
    say(f"{source} is a valid OpenCL program that PoCL gets wrong. This takes about a minute.")
    if run("cc", "-g", source, "-o", app, "-lOpenCL"):
        raise MachineLacks(f"the program did not build. {_NEEDS}")
    if run(app) != _WRONG_ANSWER:
        raise MachineLacks(f"the program does not meet the bug on this machine. {_NEEDS}")
    # With Oclgrind alone as the other driver, the output is the same on every machine.
    status = run(
        "clmin", "run", "-o", str(directory), "--reference", "oclgrind", "--no-other-drivers", "--", app
    )
    if not (status or os.path.exists(workaround)):
        raise MachineLacks("no workaround was found on this machine, so there is nothing to apply")
    return status or run("clmin", "apply", workaround, "--", app)
