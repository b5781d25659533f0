"""Asks the failing driver's own compiler which macros it defines."""

from collections.abc import Collection, Mapping

from clmin.api.constants import CL
from clmin.api.model import Effect, Role
from clmin.api.table import (
    BUILD,
    CREATE_BUFFER,
    CREATE_KERNEL,
    FINISH,
    FROM_SOURCE,
    LAUNCH,
    READ_BUFFER,
    SET_ARGUMENT,
)
from clmin.check.flow import include_files
from clmin.kernel import macros
from clmin.kernel.parse.options import split_options
from clmin.replay.encoding import Mode
from clmin.run.runner import Conditions, Runner
from clmin.trace.dependencies import Dependencies
from clmin.trace.model import Trace, new_call
from clmin.trace.values import Memory, Ref, as_bytes, as_text

_SECONDS = 60.0


def _probe(trace: Trace, names: Collection[str], options: str) -> Trace:
    """Returns a trace that asks on the device of the last launch."""
    queue = trace.calls_that(Effect.LAUNCHES)[-1].object("command_queue")
    graph = Dependencies(trace)
    opening = graph.keeping([graph.makers[queue]]).calls
    context = Ref(next(call.returned for call in reversed(opening) if call.function.creates == "context"))
    program, kernel, out = (Ref(f"probe_{kind}") for kind in ("program", "kernel", "out"))
    size, source = macros.ANSWER_BYTES, (as_bytes(macros.probe(names)),)
    asking = [
        new_call(0, FROM_SOURCE, context=context, count=1, strings=source).changed(returned=program.name),
        new_call(0, BUILD, program=program, options=as_bytes(options)),
        new_call(0, CREATE_KERNEL, program=program, kernel_name=b"k").changed(returned=kernel.name),
        new_call(0, CREATE_BUFFER, context=context, flags=CL.MEM_READ_WRITE, size=size).changed(
            returned=out.name
        ),
        new_call(0, SET_ARGUMENT, kernel=kernel, arg_size=trace.pointer_width // 8, arg_value=out),
        new_call(0, LAUNCH, command_queue=Ref(queue), kernel=kernel, work_dim=1, global_work_size=(1,)),
        new_call(0, FINISH, command_queue=Ref(queue)),  # the queue may be out of order
        new_call(
            0, READ_BUFFER, command_queue=Ref(queue), buffer=out, blocking_read=1, size=size, ptr=Memory(size)
        ),
    ]
    return trace.in_a_row([*opening, *asking])


class DriverMacros:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._known: dict[str, dict[str, str | None]] = {}  # by the build options that can change them
        self._cannot_ask = False

    def consulted_by(self, trace: Trace) -> Mapping[str, str | None] | None:
        """Returns the value of each that the trace's programs ask about; None if the driver will not say."""
        options = " ".join(call.text("options") for call in trace.calls if call.function.role is Role.BUILD)
        texts = [
            *trace.sources,
            *map(as_text, include_files(trace).values()),
        ]
        names = macros.consulted_macros("\n".join(texts), options)
        language = " ".join(dict.fromkeys(word for word in split_options(options) if word.startswith("-cl-")))
        known = self._known.setdefault(language, {})
        if (missing := names - known.keys()) and not self._cannot_ask:
            conditions = Conditions(mode=Mode.REPORT_DATA, total_seconds=_SECONDS, primed=True)
            seen = self._runner.replay(_probe(trace, missing, language), conditions).result()
            self._cannot_ask = not seen.passed
            for _, answer in seen.outcome.reported("D") if seen.passed else ():
                known |= macros.read_answer(missing, answer)
        return {name: known[name] for name in names} if names <= known.keys() else None
