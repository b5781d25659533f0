"""What is made and never released."""

from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec

from clmin.api.model import Effect, Kind, Role
from clmin.check.model.state import State
from clmin.trace.model import Call, Trace

LEAK, PILES_UP = "leak", "piles-up"
_OWNED = {
    "device": "sub-device",
    "mem": "memory object",
    "svm": "allocation",
    "command_buffer": "command buffer",
    **{kind: kind for kind in ("context", "queue", "sampler", "program", "kernel", "event", "map")},
}


def given_up(call: Call) -> list[str]:
    """Returns the objects, allocations and maps that the call releases, frees or unmaps."""
    function = call.function
    if call.failed:
        return []
    if function.role is Role.RELEASE:
        return list(call.uses[-1:])
    if call.does(Effect.UNMAPS):
        return call.objects(mapped) if function.param(mapped := function.param_of(Kind.MAPPED)).of else []
    frees = function.role is Role.ENQUEUE and function.param_of(Kind.CALLBACK)
    return call.objects(function.param_of(Kind.SVMS)) if frees else []


def never_released(calls: Iterable[Call]) -> dict[str, Call]:
    """Returns by name the call that made each."""
    makers: dict[str, Call] = {}
    references: Counter[str] = Counter()
    for call in calls:
        role = call.function.role
        if role is Role.RETAIN and not call.failed:
            references.update(name for name in call.uses if name in makers)
        elif role in (Role.CREATE, Role.ENQUEUE):
            for name in (name for name in call.defines if call.kind_of(name) in _OWNED):
                makers[name], references[name] = call, 1
        for name in given_up(call):
            references[name] -= 1
            if references[name] <= 0:
                del references[name]
                makers.pop(name, None)
    return makers


class Unreleased(msgspec.Struct, frozen=True):
    call: str
    kind: str
    count: int  # a loop's rounds included
    line: int  # of the last


def count_unreleased(trace: Trace) -> list[Unreleased]:
    """The most numerous come first."""
    counts: Counter[tuple[str, str]] = Counter()
    lines = {}
    for name, call in never_released(trace.calls).items():
        key = (call.function.name, _OWNED[call.kind_of(name)])
        counts[key] += call.loop.times if call.loop else 1
        lines[key] = call.line
    return [Unreleased(*key, count, lines[key]) for key, count in counts.most_common()]


def report_growth(state: State, body: Sequence[Call]) -> None:
    """Reports each way in which the loop's body is itself to blame for memory that grows."""
    made = {name for call in body for name in call.defines}
    for name, call in never_released(body).items():
        kind = _OWNED[call.kind_of(name)]
        verb = {"map": "unmap", "allocation": "free"}.get(kind, "release")
        message = f"Each round makes another {kind}, and the application does not {verb} it."
        state.caution(LEAK, call, name, message, f"{verb.title()} it once it has been used.")
    for call in body:
        adds = call.does(Effect.RECORDS) or call.function.param_of(Kind.CALLBACK)
        if adds and call.function.role is Role.CHANGE and call.uses and call.uses[0] not in made:
            message = "Each round adds to an object that outlives the loop."
            state.caution(LEAK, call, call.uses[0], message, "Make this call once, before the loop.")
    for timeline in (each for each in state.timelines if each.is_unfinished):
        message = f"A round does not wait for the commands of {timeline.name}, so they may pile up."
        state.caution(
            PILES_UP,
            next(c for c in body if c.is_opencl),
            timeline.name,
            message,
            "Call clFinish in each round.",
        )
