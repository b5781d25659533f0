"""Turns a trace into one that two drivers can both run, and that means the same to both."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from clmin.api.constants import error_name
from clmin.api.model import Effect, Role
from clmin.api.table import CREATE_KERNEL
from clmin.check.duties import fixed_answer
from clmin.check.flow import Flow
from clmin.check.gaps import without_gaps
from clmin.check.il import modules_print
from clmin.compare.answers import Answers
from clmin.compare.stand_ins import Ask, with_stand_ins
from clmin.compare.tolerances import numeric_answer, query_tolerance
from clmin.failure.messages import build_logs, first_error, neutral
from clmin.kernel.parse.reachability import only_kernels
from clmin.plan.operands import read_back_name
from clmin.reduce.guard import Guard
from clmin.reduce.passes.scrub import name_query
from clmin.replay.outcome import Stop
from clmin.trace.dependencies import SHARED_KINDS, Dependencies
from clmin.trace.model import Call, Trace, new_call, source_text, with_source
from clmin.trace.values import Memory

_ROUNDS = 8
_MOST_KERNELS_TRIED = 32
_LONGEST_NAME = 1024
_BINARY_CURE = (
    " A binary runs only on the driver that made it. Clear or turn off the application's cache of programs,"
    " and record it again."
)


def _observed(call: Call, trace: Trace, every_number: bool) -> Call:
    """Gives a query room that is reported, if the specification fixes its answer."""
    answer = numeric_answer(call) if every_number else fixed_answer(trace, call)
    size = call.number("param_value_size")
    if not answer or call.function.role is not Role.QUERY or call.get("param_value") != 1 or call.status != 0:
        return call
    width = query_tolerance(call, trace).values(b"").itemsize
    size = min(size, width * answer.length or _LONGEST_NAME)
    return call.with_args(param_value_size=size, param_value=Memory(size, name=read_back_name(call)))


def _with_named_kernels(trace: Trace, ask: Ask) -> Trace:
    """A driver returns a program's kernels in an order of its own, so each is made by its name."""
    makers = [c for c in trace.calls_that(Effect.MAKES_KERNELS) if not c.returned and len(c.defines) > 1]
    if not makers:
        return trace
    probe = Dependencies(trace).keeping(call.id for call in makers)
    probe = probe.with_additions(
        {call.id: [call, *(name_query(0, k) for k in call.defines)] for call in makers}
    )
    data = ask(probe).data
    names = {c.object("kernel"): data[c.id][0].partition(b"\0")[0] for c in probe.calls if data.get(c.id)}

    def creations(call: Call) -> Iterator[Call]:
        for made in call.defines:
            creation = new_call(
                0, CREATE_KERNEL, program=call["program"], kernel_name=names[made], errcode_ret=1
            )
            yield creation.changed(returned=made)

    return trace.with_additions({c.id: list(creations(c)) for c in makers if names.keys() >= set(c.defines)})


def may_print(trace: Trace) -> bool:
    return modules_print(trace) or any("printf" in source_text(call) for call in trace.calls)


def observable(trace: Trace, ask: Ask, every_number: bool = False) -> Trace:
    """Returns the trace with every answer in view. `ask` runs it on the driver in doubt.

    With `every_number`, that includes those to queries that the specification leaves to the driver.
    """
    trace = _with_named_kernels(without_gaps(trace.without_expectations()), ask)
    # Where a mapped image's later rows lie is each driver's choice.
    maps = {
        c.returned
        for c in trace.calls_that(Effect.MAPS)
        if isinstance(box := c.get("region"), tuple) and box[1:] != (1, 1)
    }
    trace = trace.with_calls(c for c in trace.calls if c.is_opencl or maps.isdisjoint(c.uses))
    trace = trace.with_calls(
        _observed(call, trace, every_number) for call in trace.calls if not call.in_flight
    )
    return Guard(trace, True).all_finished(trace) if may_print(trace) else trace


@dataclass(frozen=True)
class Round:
    """A trace with what both drivers answered. The refusals are those that no earlier one explains."""

    trace: Trace
    got: Answers
    expected: Answers
    refusals: tuple[Call, ...] = ()
    notes: tuple[str, ...] = ()  # what stopped the reference

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.trace)


def _matters(call: Call) -> bool:
    return call.function.role is not Role.QUERY or bool(call.outs)


def _spoils(call: Call, got: Answers, expected: Answers) -> bool:
    """Whether what follows a disputed call is lost. It is not where the application too went on without."""
    return _matters(call) and not (got.statuses[call.id] and expected.statuses[call.id] and call.failed)


def _disputed(trace: Trace, got: Answers, expected: Answers) -> Iterator[Call]:
    """Yields the calls on whose status the drivers differ, or that the recording needs and both refuse."""
    kinds, spoiled = trace.kinds(), set[str]()
    for call in trace.calls:
        if call.id not in got.statuses or call.id not in expected.statuses:
            continue
        mine, theirs = got.statuses[call.id], expected.statuses[call.id]
        if not spoiled.isdisjoint(call.uses):
            spoiled.update(call.defines)
        elif mine != theirs or (mine and call.status == 0 and _matters(call)):
            yield call
            if _spoils(call, got, expected):
                spoiled.update(call.defines, (name for name in call.uses if kinds[name] not in SHARED_KINDS))


def _died_in(trace: Trace, answers: Answers) -> Call | None:
    """Returns the call that ended the reference. A wait stands for the last launch before it."""
    if not answers.seen.failed or answers.seen.outcome.stopped is Stop.TIMEOUT:
        return None
    begun = [c for c in trace.calls if c.id in answers.statuses or c.id in answers.seen.call_ids]
    if not begun or not (
        begun[-1].blocks or begun[-1].function.role is Role.WAIT or answers.seen.failure.is_deferred
    ):
        return begun[-1] if begun else None
    return next((call for call in reversed(begun) if call.does(Effect.LAUNCHES)), begun[-1])


def _buildable_part(trace: Trace, build: Call, ask: Ask) -> Trace | None:
    """Returns the trace with only those kernels of the program that the reference can build."""
    program = build.object("program")
    creation = next((c for c in trace.calls_that(Effect.TAKES_SOURCE) if c.returned == program), None)
    makers = [call for call in trace.calls_that(Effect.MAKES_KERNELS) if call.object("program") == program]
    if creation is None or source_text(creation).count("kernel") < 2:
        return None

    def with_kernels(whole: Trace, names: Collection[str]) -> Trace:
        text = only_kernels(source_text(creation), names)
        return whole.with_changes({creation.id: with_source(creation, text)})

    alone = Dependencies(trace).keeping([build.id])
    used = list(dict.fromkeys(call.text("kernel_name") for call in makers))[:_MOST_KERNELS_TRIED]
    good = [name for name in used if ask(with_kernels(alone, [name])).statuses.get(build.id) == 0]
    return with_kernels(trace, good) if good else None


def _why(trace: Trace, call: Call, expected: Answers, reference: str) -> str:
    status = expected.statuses.get(call.id)
    what = (
        f"returned {error_name(status)} from {call.function.name}"
        if status
        else f"ended with {expected.seen}"
    )
    # Each build prints a log, and the start of a long output is lost.
    builds = [build.id for build in trace.calls_that(Effect.COMPILES) if build.id in expected.statuses]
    logs = dict(zip(builds[::-1], build_logs(expected.seen.outcome.output)[::-1], strict=False))
    said = f": {neutral(first_error(logs[call.id]))}" if logs.get(call.id) else ""
    place = f" (line {call.line} of the trace)" * bool(call.line)
    cure = _BINARY_CURE * call.does(Effect.TAKES_CODE)
    return f"{reference} {what}{place}{said}. What needs that call was not compared.{cure}"


def rounds(trace: Trace, suspect: Ask, reference: Ask, name: str) -> Iterator[Round]:
    """Runs both, takes out what either cannot do, and runs both again. The last round is the cleanest."""
    for left in reversed(range(_ROUNDS)):
        got, expected = suspect(trace), reference(trace)
        disputed = tuple(_disputed(trace, got, expected))
        gone = [call for call in disputed if _spoils(call, got, expected)]
        if not gone and (fatal := _died_in(trace, expected)):
            gone = [fatal]
        lacks = [call for call in gone if not got.statuses.get(call.id)]
        notes = [_why(trace, call, expected, name) for call in lacks]
        if not gone and not expected.is_complete:
            is_slow = expected.seen.outcome.stopped is Stop.TIMEOUT
            notes.append(f"{name} did not get to the end: {'it is too slow' if is_slow else expected.seen}.")
        if gone and not left:
            # What follows a refusal says nothing.
            trace = trace.with_calls(call for call in trace.calls if call.id <= gone[0].id)
            notes.append(f"{name} cannot run many of the calls, so the rest of the trace was not compared.")
        yield Round(
            trace, got, expected, tuple(c for c in disputed if c.id <= trace.calls[-1].id), tuple(notes)
        )
        if not gone or not left:
            return
        trace = _without(trace, gone, lacks, suspect, reference)


def _without(trace: Trace, gone: list[Call], lacks: list[Call], suspect: Ask, reference: Ask) -> Trace:
    ids, edited = {call.id for call in gone}, trace
    builds = [call for call in lacks if call.function.role is Role.BUILD]
    if builds:
        # A run seldom survives a refused build, so the later ones are tried on their own.
        later = [
            c for c in trace.calls if c.function.role is Role.BUILD and c.id > builds[-1].id and not c.failed
        ]
        statuses = reference(Dependencies(trace).keeping(call.id for call in later)).statuses if later else {}
        builds += (call for call in later if statuses.get(call.id))
        ids |= {call.id for call in builds}
    for build in builds:
        if part := _buildable_part(edited, build, reference):
            edited, ids = part, ids - {build.id}
    if edited is not trace:
        made = reference(Dependencies(edited).keeping(c.id for c in edited.calls_that(Effect.MAKES_KERNELS)))
        ids |= {
            c.id for c in edited.calls_that(Effect.MAKES_KERNELS) if made.statuses.get(c.id) and not c.failed
        }
    kept = Dependencies(edited).lacking(ids)
    return with_stand_ins(trace, kept, suspect)
