"""Tries to show the failure with repro.cl and a standard tool, in place of a host program."""

import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from glob import glob

from clmin.api import host
from clmin.api.model import Effect
from clmin.api.projects import project_of_library
from clmin.api.table import CREATE_BUFFER, READ_BUFFER
from clmin.compare.answers import ask
from clmin.compare.reference import ANSWERS, DiffersFromReference
from clmin.compare.witnesses import Witness
from clmin.failure.classify import Observation
from clmin.failure.mismatch import Mismatch
from clmin.failure.target import Target
from clmin.oclgrind.simulator import simulate
from clmin.pending import Pending
from clmin.render.piglit import Answer, Inexpressible, build_options, only_source, piglit_header
from clmin.render.result import KERNEL_FILE, KernelRun
from clmin.replay.job import NO_CACHE, Job
from clmin.run.runner import Conditions, Runner
from clmin.trace.model import Trace, new_call
from clmin.trace.values import Memory, Ref, as_bytes

_TESTER = "cl-program-tester"
_TESTER_PLACES = ("/usr/lib*/piglit/bin/", "/usr/lib/*/piglit/bin/", "/usr/local/lib*/piglit/bin/")
_PASSED, _WRONG_VALUE = '{"result": "pass"', "Error at "


def find_tester() -> str | None:
    return shutil.which(_TESTER) or next((path for at in _TESTER_PLACES for path in glob(at + _TESTER)), None)


@dataclass(frozen=True)
class KernelAlone:
    """`job` is that of repro.c, for its environment and its limits."""

    trace: Trace
    target: Target
    runner: Runner
    job: Job

    def _start(
        self, text: str, command: Sequence[str], setup: Sequence[str] = (), witness: Witness | None = None
    ) -> Pending[Observation]:
        job = replace(
            self.job,
            command=tuple(command),
            setup=tuple(setup),
            files={KERNEL_FILE: as_bytes(text)},
            environment={**self.job.environment, **(witness.how.environment if witness else {})},
            cache=NO_CACHE,
        )
        return self.runner.run(job)

    def _crashes(self, run: Pending[Observation]) -> bool:
        return (seen := run.result()).failed and self.target.matches(seen.failure)

    def _compilers(self, modules: Sequence[str]) -> Iterator[tuple[str, str]]:
        options = build_options(self.trace)
        for module in modules:
            if (project := project_of_library(module)) and project.compiler:
                version = re.sub(r"^\D*(\d*).*", r"\1", module)
                given = {"n": version, "options": options, "options_as_one": shlex.quote(options)}
                yield project.name, project.compiler.format(**given)

    def offline(self, modules: Sequence[str]) -> KernelRun | None:
        """Tries the compilers of the backtrace's modules, the innermost first."""
        with suppress(Inexpressible):
            for project, way in dict.fromkeys(self._compilers(modules)):
                *setup, command = steps = [shlex.split(step) for step in way.split(" && ")]
                if not all(shutil.which(step[0]) for step in steps):
                    continue
                if self._crashes(self._start(only_source(self.trace), command, next(iter(setup), ()))):
                    return KernelRun(project, " && ".join(map(shlex.join, steps)))
        return None

    def _answer(self, wrong: Mismatch, reference: Witness) -> Answer:
        """The tester compares the whole buffer, where repro.c has one value of it."""
        trace = self.trace
        blocks = {call.object("from") for call in trace.calls_to(host.EXPECT)}
        read = {call.object("buffer") for call in trace.calls_to(READ_BUFFER) if call.object("ptr") in blocks}
        made = [call for call in trace.calls_to(CREATE_BUFFER) if call.returned in read]
        launches = trace.calls_that(Effect.LAUNCHES)
        if not (wrong.type and len(made) == len(launches) == 1):
            raise Inexpressible
        buffer, size, launch = made[0].returned, made[0].number("size"), launches[0]
        whole = new_call(launch.id + 1, READ_BUFFER, blocking_read=1, size=size, ptr=Memory(size))
        whole = whole.with_args(command_queue=launch.get("command_queue"), buffer=Ref(buffer))
        probe = trace.with_calls([*(call for call in trace.calls if call.id <= launch.id), whole])
        data = ask(self.runner, probe, Conditions(mode=ANSWERS), reference).result().data.get(whole.id)
        if not data or len(data[0]) != size:
            raise Inexpressible
        return Answer(buffer, wrong.type, data[0], wrong.tolerance or 0)

    def _passes_on(self, witness: Witness, tester: str, text: str) -> bool:
        def start(wrapper: tuple[str, ...]) -> Pending[Observation]:
            return self._start(text, (*wrapper, tester, *_arguments(witness.platform.name)), witness=witness)

        run = simulate(self.trace, witness.how.wrapper, start) if witness.is_simulator else start(())
        return _PASSED in run.result().outcome.output

    def with_piglit(self, platform: str, wrong: Mismatch | None) -> tuple[str, KernelRun] | None:
        """Returns the header, if the tester shows the failure with it."""
        goal, tester = self.runner.goal, find_tester()
        reference = goal.reference if wrong and isinstance(goal, DiffersFromReference) else None
        if not tester or (wrong and (not reference or reference.how.build_option)):
            return None
        try:
            header = piglit_header(
                self.trace, self._answer(wrong, reference) if wrong and reference else None
            )
        except Inexpressible:
            return None
        text, arguments = header + only_source(self.trace), _arguments(platform)
        run = self._start(text, (tester, *arguments))
        if reference:
            is_shown = _WRONG_VALUE in run.result().outcome.output and self._passes_on(
                reference, tester, text
            )
        else:
            is_shown = self._crashes(run)
        found = KernelRun("piglit", shlex.join((_TESTER, *arguments)), reference.name if reference else None)
        return (header, found) if is_shown else None


def _arguments(platform: str) -> tuple[str, ...]:
    return KERNEL_FILE, "-platform", platform
