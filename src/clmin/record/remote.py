"""Records an application on a target, and brings its traces back."""

import contextlib
import shlex
import signal
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from clmin.errors import MachineLacks
from clmin.hosts.options import SiteOptions
from clmin.hosts.provision import binaries_for, choose_driver, send_program
from clmin.hosts.target import RemoteMachine
from clmin.hosts.transport import READY, Unreachable, last_words
from clmin.record.options import RecordOptions
from clmin.record.supervision import (
    Supervise,
    preload_variables,
    recorder_variables,
    relay_errors,
    time_limit,
)
from clmin.replay.outcome import Outcome, Stop, parse_report

_TRIES = 5


@contextlib.contextmanager
def target_supervisor(
    target: RemoteMachine, command: Sequence[str], options: RecordOptions, site: SiteOptions
) -> Iterator[Supervise]:
    try:
        yield _Recorder(target, command, options, site).supervise
    except Unreachable as error:
        raise MachineLacks(f"lost {target.name}: {error}") from None


class _Recorder:
    def __init__(
        self, target: RemoteMachine, command: Sequence[str], options: RecordOptions, site: SiteOptions
    ) -> None:
        self._target, self._command, self._options = target, command, options
        native = binaries_for(target, site.cc)
        self._executor = send_program(target, native.executor)
        self._recorder = send_program(target, native.recorder)
        self._driver = choose_driver(target, replace(site, library=None))

    def supervise(self, trace: Path) -> Outcome:
        self._target.run("rm -rf recording report pid && mkdir recording" + " && sync" * self._options.sync)
        status, output = self._run_application(trace.name)
        rebooted = False
        for _ in range(_TRIES):
            with contextlib.suppress(Unreachable):
                rebooted |= bool(status) and self._target.wait_until_back()
                outcome = Outcome(stopped=Stop.REBOOTED) if rebooted else parse_report(self._report(output))
                self._fetch(trace.parent)
                if rebooted and not any(trace.parent.glob("*")):
                    raise MachineLacks(f"{self._target.name} rebooted and lost the trace; record with --sync")
                return replace(outcome, output=output)
            status = 255
        raise Unreachable("the connection keeps breaking")

    def _run_application(self, name: str) -> tuple[int, str]:
        target, options, place = self._target, self._options, self._target.directory
        preloaded = {"LD_PRELOAD": target.facts.preload}
        variables = preload_variables(self._recorder, preloaded)
        variables += recorder_variables(f"{place}/recording/{name}", options)
        limit = time_limit(options)
        watch = [self._executor, "watch", f"{place}/report", limit, *variables, "--", *self._command]
        script = f"{self._driver}; echo $$ > {shlex.quote(place)}/pid; exec {shlex.join(watch)}"
        client = subprocess.Popen(
            target.transport.command(script),
            stdout=sys.stderr.fileno() if options.stdout_to_stderr else None,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        output = relay_errors(client, self._interrupt)
        return client.returncode, output

    def _interrupt(self, *details: object) -> None:
        """Ctrl-C goes to the application's process group, as a terminal would send it."""
        with contextlib.suppress(Unreachable, MachineLacks):
            self._target.run(f"kill -{int(signal.SIGINT)} -$(cat pid)")

    def _report(self, output: str) -> str:
        """After a broken connection the application may still be running."""
        script = "alive=$(kill -0 $(cat pid) && echo running); cat report || echo $alive"
        while (report := self._target.run(script).decode(errors="replace")).strip() == "running":
            time.sleep(1)
        if not report.strip():
            raise MachineLacks(f"the supervisor on {self._target.name} died: {output[-300:]}")
        return report

    def _fetch(self, directory: Path) -> None:
        place = shlex.quote(f"{self._target.directory}/recording")
        with self._target.transport.start(f"echo {READY}; ! cd {place} || exec tar -cf - .") as sender:
            assert sender.stdout and sender.stderr
            with (
                contextlib.suppress(tarfile.ReadError),
                tarfile.open(fileobj=sender.stdout, mode="r|") as files,
            ):
                for entry in files:
                    _extract(files, entry, directory)
            errors = sender.communicate()[1]
        if sender.returncode:
            raise Unreachable(last_words(errors))


def _extract(files: tarfile.TarFile, entry: tarfile.TarInfo, directory: Path) -> None:
    """Only plain files, and only below the directory, whatever the target sends."""
    name = PurePosixPath(entry.name)
    if entry.isfile() and not name.is_absolute() and ".." not in name.parts:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        files.makefile(entry, str(directory / name))
        (directory / name).chmod(0o600)
