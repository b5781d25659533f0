"""Runs a command under the recorder and the supervisor, and puts its traces in place."""

import contextlib
import os
import select
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from clmin.errors import BadInput, DidNotFail, MachineLacks
from clmin.native.build import binaries
from clmin.record.ending import RecordedFile
from clmin.replay.outcome import EXECUTOR_GAVE_UP, REBOOTED, Outcome, parse_report
from clmin.replay.scratch import Scratch
from clmin.replay.site import SiteOptions, emulator, icd_environment
from clmin.trace.failure import Failure

# With these caches on, an application loads binaries, and its kernels' source never reaches the trace.
NO_PROGRAM_CACHES = {"PYOPENCL_NO_CACHE": "1", "OPENCV_OPENCL_CACHE_ENABLE": "0"}
_KEPT_OUTPUT = 64 << 10
Supervise = Callable[[Path], Outcome]  # runs the command once, with its trace going to that path


@dataclass(frozen=True)
class RecordOptions:
    app_timeout: float | None = None
    sync: bool = False
    keep_caches: bool = False
    attempts: int = 1  # how often to run the command, at most, for it to fail
    stdout_to_stderr: bool = False


@dataclass(frozen=True)
class Recording:
    path: Path
    calls: int
    ending: Failure | None
    cut_short: bool = False
    others: tuple[Path, ...] = ()  # the traces of the command's other processes

    @property
    def failed(self) -> bool:
        return self.ending is not None and self.ending.kind != "pass"


def record(command: Sequence[str], output: Path, options: RecordOptions, site: SiteOptions) -> Recording:
    if not command or not (site.targets or shutil.which(command[0])):
        raise BadInput(f"{command[0] if command else 'no command'}: not found, or not executable")
    if output.is_dir() or not os.access(output.absolute().parent, os.W_OK):
        raise BadInput(f"{output}: cannot write a trace there")
    if site.targets:
        from clmin.record.remote import target_supervisor

        with target_supervisor(command, options, site) as supervise:
            return _record_until_failure(supervise, output, options)
    with Scratch() as scratch:
        return _record_until_failure(
            lambda trace: _supervise(command, trace, options, site, scratch.path), output, options
        )


def _record_until_failure(supervise: Supervise, output: Path, options: RecordOptions) -> Recording:
    for attempt in range(1, options.attempts + 1):
        with staging_for(output) as staged:
            outcome = supervise(staged)
            recording = finish_recording(staged, output, outcome, keep_passing=attempt == options.attempts)
        if recording:
            return recording
    raise AssertionError("the last attempt is always kept")


@contextlib.contextmanager
def staging_for(output: Path) -> Iterator[Path]:
    """Where to record, so that an earlier trace survives a run that records nothing.

    It is beside the output and in plain sight, because after a power cut it holds the only copy.
    """
    directory = output.absolute().with_name(f"{output.name}.recording-{os.getpid()}")
    directory.mkdir(exist_ok=True)
    try:
        yield directory / output.name
    except (BadInput, DidNotFail, MachineLacks):
        shutil.rmtree(directory, ignore_errors=True)
        raise
    shutil.rmtree(directory, ignore_errors=True)


def recorder_variables(
    recorder: str, trace: str, options: RecordOptions, environment: Mapping[str, str]
) -> list[str]:
    variables = {
        "LD_PRELOAD": " ".join(filter(None, [recorder, environment.get("LD_PRELOAD")])),
        "CLMIN_TRACE": trace,
        "CLMIN_SESSION": os.urandom(8).hex(),
        "CLMIN_SYNC": str(int(options.sync)),
        **({} if options.keep_caches else NO_PROGRAM_CACHES),
    }
    return [f"{name}={value}" for name, value in variables.items()]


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
    variables = recorder_variables(str(recorder), str(trace), options, environment)
    if runner:
        command, environment["CLMIN_NO_PTRACE"] = [*runner, shutil.which(command[0]) or "", *command[1:]], "1"
        # The recorder is for the guest; qemu's own dynamic linker would complain about it.
        if Path(runner[0]).name.startswith("qemu-"):
            variables[0] = f"QEMU_SET_ENV={variables[0]}"
    report, milliseconds = scratch / "report", int((options.app_timeout or 0) * 1000)
    report.unlink(missing_ok=True)
    supervisor = subprocess.Popen(
        [native.executor, "watch", report, str(milliseconds), *variables, "--", *command],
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
            if select.select([process.stderr], [], [], 0 if has_ended else 0.2)[0]:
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
    return kept.decode(errors="replace")


def _rank(file: RecordedFile, ending: Failure | None) -> tuple[bool, bool, bool, int]:
    kind = ending.kind if ending else "pass"
    return kind == "signal", bool(file.in_flight), kind != "pass", file.calls


def finish_recording(
    staged: Path, output: Path, outcome: Outcome, keep_passing: bool = True
) -> Recording | None:
    """Gives the name `output` to the process that failed. The others get their process ids added."""
    files = []
    for path in sorted(staged.parent.iterdir()):
        with contextlib.suppress(ValueError, IsADirectoryError):
            files.append(RecordedFile(path))
    if not files:
        if outcome.end.exit_status == EXECUTOR_GAVE_UP:
            raise BadInput(outcome.output.rpartition("clmin-executor: ")[2].strip())
        raise DidNotFail("the command made no OpenCL call, so no trace was written")
    endings = {}
    for file in files:
        pid = file.header["pid"]
        # After exec, one process has several traces, and only the last saw it end.
        is_last = file is max(
            (f for f in files if f.header["pid"] == pid), key=lambda f: (f.path != staged, f.path)
        )
        end = outcome.processes.get(pid) if is_last else None
        timed_out = bool(outcome.stopped) and is_last and (end is None or end.signal == signal.SIGKILL)
        endings[file] = file.ending(end, timed_out, outcome.output)
        if outcome.stopped == REBOOTED and is_last:
            endings[file] = Failure("signal", REBOOTED, call=next(iter(file.in_flight.values()), None))
    chosen = max(files, key=lambda file: _rank(file, endings[file]))
    ending = endings[chosen]
    if not keep_passing and (ending is None or ending.kind == "pass"):
        return None
    _move_blobs(staged.with_name(staged.name + ".blobs"), output.with_name(output.name + ".blobs"))
    others = []
    for number, file in enumerate(files, start=1):
        file.close(endings[file])
        if file is not chosen:
            others.append(output.with_name(f"{output.stem}.{file.header['pid']}-{number}{output.suffix}"))
        file.path.replace(output if file is chosen else others[-1])
    return Recording(output, chosen.calls, ending, chosen.cut_short, tuple(others))


def _move_blobs(source: Path, destination: Path) -> None:
    """Blobs that are already there stay: a renamed copy of an earlier trace may need them."""
    if source.is_dir() and not destination.exists():
        source.rename(destination)
    for blob in source.glob("*"):
        blob.replace(destination / blob.name)
