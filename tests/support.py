"""Runs clmin and the C compiler as a user would."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PROGRAMS = ROOT / "tests" / "programs"
POCL = os.environ.get("CLMIN_TEST_POCL", "/etc/OpenCL/vendors/pocl.icd")
_SECONDS = 600


def clmin(*args, cwd=None, env=None):
    """`env` is added to the environment. A traceback fails the test, whatever else that expects."""
    done = subprocess.run(
        [sys.executable, "-m", "clmin", *map(str, args)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_SECONDS,
    )
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    return done


def compile_c(source, directory, *flags):
    """`source` is a path, or the text of a program."""
    if isinstance(source, str):
        path = Path(directory, f"app{len(list(Path(directory).glob('app*.c')))}.c")
        path.write_text(source)
        source = path
    program = Path(directory, source.stem)
    libraries = ["-Wl,--as-needed", "-lOpenCL", "-lpthread", "-lm", "-ldl"]
    subprocess.run(["cc", source, "-o", program, *map(str, flags), *libraries], check=True)
    return program


def shrink_command(directory, *command, options=(), env=None):
    """`clmin run`, which must succeed; returns result.json."""
    brief = [] if "--explain-for" in options else ["--no-explain"]
    done = clmin(
        "run", "--json", "--no-other-drivers", *brief, *options, "--", *command, cwd=directory, env=env
    )
    assert done.returncode == 0, done.stderr + done.stdout
    return json.loads(done.stdout)
