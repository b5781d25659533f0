"""Notices a miscompiled kernel that gives the right answer, and yet writes outside its buffers."""

from dataclasses import replace

from clmin.api.constants import CL
from clmin.api.model import Effect
from clmin.api.table import CREATE_BUFFER, CREATE_SUB_BUFFER, FINISH, READ_BUFFER
from clmin.check.flow import Flow
from clmin.compare.answers import ask
from clmin.compare.reference import ANSWERS
from clmin.replay.encoding import Mode
from clmin.run.runner import Conditions, Runner
from clmin.trace.model import Call, Trace, new_call
from clmin.trace.values import Memory, Ref, memory_of

_MARGIN = b"\xa5" * 4096  # a sub-buffer's start is then aligned for any device
_LARGEST = 64 << 20
_ACCESS = CL.MEM_READ_ONLY | CL.MEM_WRITE_ONLY


def _whole_of(buffer: str) -> str:
    return f"{buffer}_with_margins"


def _with_margins(creation: Call) -> list[Call]:
    size, given, name = creation.number("size"), creation["host_ptr"], _whole_of(creation.returned)
    own = (given.content() if isinstance(given, Memory) else b"").ljust(size, b"\0")[:size]
    content = memory_of(_MARGIN + own + _MARGIN)
    whole = creation.with_args(flags=CL.MEM_COPY_HOST_PTR, size=content.size, host_ptr=content)
    part = new_call(0, CREATE_SUB_BUFFER, buffer=Ref(name), flags=creation.number("flags") & _ACCESS)
    part = part.with_args(
        buffer_create_type=CL.BUFFER_CREATE_TYPE_REGION, buffer_create_info=(len(_MARGIN), size)
    )
    return [whole.changed(returned=name), part.changed(returned=creation.returned)]


def with_margins(trace: Trace) -> Trace:
    """Puts the kernels' buffers inside larger ones, whose margins are read after the last launch."""
    launches = [call for call in trace.calls_that(Effect.LAUNCHES) if call.object("command_queue")]
    if not launches:
        return trace
    last = launches[-1]
    used = {name for launch in Flow(trace).launched.values() for _, name in launch.buffers}
    used -= {call.object("buffer") for call in trace.calls_to(CREATE_SUB_BUFFER)}
    creations = [
        call
        for call in trace.calls_to(CREATE_BUFFER)
        if call.returned in used and call.id < last.id and call.number("size") <= _LARGEST
        if not (call.loop or call.number("flags") & CL.MEM_USE_HOST_PTR or call.object("host_ptr"))
    ]
    queue, width = last["command_queue"], len(_MARGIN)
    reads = (
        new_call(
            0, READ_BUFFER, command_queue=queue, blocking_read=1, size=width, ptr=Memory(width)
        ).with_args(buffer=Ref(_whole_of(creation.returned)), offset=offset)
        for creation in creations
        for offset in (0, width + creation.number("size"))
    )
    added = {call.id: _with_margins(call) for call in creations}
    ended = trace.with_calls(call for call in trace.calls if call.id <= last.id)
    return ended.with_additions(added | {last.id: [last, new_call(0, FINISH, command_queue=queue), *reads]})


def damages_margins(trace: Trace, runner: Runner, conditions: Conditions) -> bool:
    """The trace is one that `with_margins` has made."""
    data = ask(runner, trace, replace(conditions, mode=ANSWERS | Mode.KEEP_GOING)).result().data
    margins = (call for call in trace.calls_to(READ_BUFFER) if call.object("buffer").endswith(_whole_of("")))
    return any(found != _MARGIN for call in margins for found in data.get(call.id, ()))
