"""The sandbox that needs no privilege and no other program. native/executor/confine.c enforces it."""

import shlex
from collections.abc import Callable
from functools import partial

from clmin.api.drivers import WRITE_TO_PROC
from clmin.hosts.sandbox import Sandbox
from clmin.hosts.view import View

_SIGNALS_SINCE = 6  # the version of Landlock in Linux 6.12
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")


def _wrap(executor: str, view: View) -> list[str]:
    # A rule cannot name the part of /proc that belongs to a process yet to come.
    proc = "d" if any(device.startswith(WRITE_TO_PROC) for device in view.devices) else "r"
    rules = [*(f"r{path}" for path in view.readable), *(f"d{path}" for path in (*_DEVICES, *view.devices))]
    return [executor, "confine", *rules, f"{proc}/proc", f"w{view.scratch}", "--"]


def find_landlock(run: Callable[[str], bytes], executor: str) -> Sandbox:
    """`run` gives the output of a script on the executor's machine."""
    answer = run(f"{shlex.quote(executor)} confine 2>&1; :").decode(errors="replace").strip()
    if not answer.isdigit():
        return Sandbox(answer.removeprefix("clmin: ") or "Landlock does not work here")
    signals = "no signals to" if int(answer) >= _SIGNALS_SINCE else "but it can signal"
    summary = f"Landlock: no network, none of your files, {signals} other processes"
    return Sandbox(summary, partial(_wrap, executor))
