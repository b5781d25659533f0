"""Runs a command under the recorder and the supervisor, on this machine."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from clmin.api.drivers import MAKE_NODES, PROGRAM_CACHES_OFF
from clmin.errors import MachineLacks
from clmin.hosts.files_there import run_here
from clmin.hosts.local import emulator, icd_environment
from clmin.hosts.options import SiteOptions
from clmin.hosts.scratch import Scratch
from clmin.native.build import binaries
from clmin.record.options import RecordOptions
from clmin.replay.outcome import Outcome, parse_report
from clmin.system import wait_for_pipes

_KEPT_OUTPUT = 64 << 10
# A process can have only one tracer.
_TRACERS = ("gdb", "gdbserver", "lldb", "strace", "ltrace", "rr")
# AddressSanitizer refuses to start behind another preloaded library, and its leak check needs ptrace.
_SANITIZER_OPTIONS = "verify_asan_link_order=0:detect_leaks=0"
Supervise = Callable[[Path], Outcome]  # runs the command once, with its trace going to that path


def time_limit(options: RecordOptions) -> str:
    """As the supervisor takes it: in milliseconds, and 0 for none."""
    return str(int((options.app_timeout or 0) * 1000))


def recorder_variables(trace: str, options: RecordOptions) -> list[str]:
    variables = {
        "CLMIN_TRACE": trace,
        "CLMIN_SESSION": os.urandom(8).hex(),
        "CLMIN_SYNC": str(int(options.sync)),
        "CLMIN_MAX_SIZE": str(options.max_size or ""),
        **({} if options.keep_caches else PROGRAM_CACHES_OFF),
    }
    return [f"{name}={value}" for name, value in variables.items()]


def preload_variables(recorder: str, environment: Mapping[str, str]) -> list[str]:
    return [
        "LD_PRELOAD=" + " ".join(filter(None, [recorder, environment.get("LD_PRELOAD")])),
        "ASAN_OPTIONS=" + ":".join(filter(None, [environment.get("ASAN_OPTIONS"), _SANITIZER_OPTIONS])),
    ]


@contextlib.contextmanager
def local_supervisor(
    command: Sequence[str], options: RecordOptions, site: SiteOptions
) -> Iterator[Supervise]:
    run_here(MAKE_NODES)
    with Scratch() as scratch:
        yield lambda trace: _supervise(command, trace, options, site, scratch.path)


def _supervise(
    command: Sequence[str], trace: Path, options: RecordOptions, site: SiteOptions, scratch: Path
) -> Outcome:
    native = binaries()
    runner = emulator(site)
    recorder = (binaries(site.cc) if runner else native).recorder
    # LD_PRELOAD has no way to quote.
    if set(str(recorder)) & set(" :,"):
        recorder = Path(shutil.copy(recorder, scratch))
    changes = icd_environment(site.icd, scratch / "vendors") if site.icd else {}
    environment = {name: value for name, value in {**os.environ, **changes}.items() if value is not None}
    variables = [*preload_variables(str(recorder), environment), *recorder_variables(str(trace), options)]
    if runner or Path(command[0]).name in _TRACERS:
        environment["CLMIN_NO_PTRACE"] = "1"
    if runner:
        command = [*runner, shutil.which(command[0]) or "", *command[1:]]
        # The recorder is for the guest; qemu's own dynamic linker would complain about it.
        if Path(runner[0]).name.startswith("qemu-"):
            variables[0] = f"QEMU_SET_ENV={variables[0]}"
    report, milliseconds = scratch / "report", time_limit(options)
    report.unlink(missing_ok=True)
    supervisor = subprocess.Popen(
        [native.executor, "watch", report, milliseconds, *variables, "--", *command],
        env=environment,
        stdout=sys.stderr.fileno() if options.stdout_to_stderr else None,
        stderr=subprocess.PIPE,
        close_fds=False,
    )
    output = relay_errors(supervisor)
    if not report.exists():
        raise MachineLacks(f"the supervisor died: {output[-300:]}")
    outcome = parse_report(report.read_text(errors="replace"))
    outcome.output = output
    return outcome


def relay_errors(process: "subprocess.Popen[bytes]", interrupt: Callable[..., None] | None = None) -> str:
    """Passes the application's stderr on, and keeps its end, where an assertion's text is."""
    assert process.stderr
    kept = b""
    # Ctrl-C reaches the application; what it then does is part of the recording.
    previous = signal.signal(signal.SIGINT, interrupt or signal.SIG_IGN)
    try:
        while True:
            # A child that the application left behind may keep the pipe open.
            has_ended = process.poll() is not None
            if wait_for_pipes([process.stderr.fileno()], 0 if has_ended else 0.2):
                if not (block := os.read(process.stderr.fileno(), 1 << 16)):
                    break
                kept = (kept + block)[-_KEPT_OUTPUT:]
                with contextlib.suppress(OSError), open(2, "wb", closefd=False) as errors:
                    errors.write(block)
            elif has_ended:
                break
        process.wait()
    finally:
        signal.signal(signal.SIGINT, previous)
        process.stderr.close()
    return kept.decode(errors="replace").replace("\r\n", "\n")
