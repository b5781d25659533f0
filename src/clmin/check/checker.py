"""One pass over a trace that applies every rule. README.md lists them."""

import weakref
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby
from operator import attrgetter

from clmin.api.error_lists import OWN_DEVICE, conditions_of
from clmin.api.model import Function, Kind
from clmin.check import leaks
from clmin.check.finding import Finding, Severity
from clmin.check.model.objects import Region
from clmin.check.model.state import Check, State
from clmin.check.rulebook import rule_for
from clmin.check.rules import callbacks, conditions, contexts, events, handles, lifetimes, maps
from clmin.check.rules.flushes import report_unflushed
from clmin.check.rules.threads import check_overlaps
from clmin.check.rules.versions import check_version, doubtful_functions
from clmin.trace.failure import FailureKind
from clmin.trace.model import Call, Loop, Trace
from clmin.trace.values import Memory

_findings: dict[int, list[Finding]] = {}  # by the id() of a trace, for as long as that lives


@cache
def _checks_for(function: Function) -> tuple[tuple[Check, ...], tuple[Check, ...], Check | None]:
    """Returns those for every call, those for a call that gives something a name, and its own rule."""
    kinds = {param.kind for param in function.params}
    takes_memory = not kinds.isdisjoint((Kind.HOST, Kind.SVM, Kind.MAPPED, Kind.KERNEL_ARG, Kind.INFO))
    of_arguments = (
        *handles.rules_for(function),
        conditions.rule_for(function),
        contexts.check_devices if OWN_DEVICE in (conditions_of(function) or ()) else None,
    )
    of_names = (
        _name_host_memory if takes_memory else None,
        callbacks.register_callback if Kind.CALLBACK in kinds else None,
    )
    return tuple(filter(None, of_arguments)), tuple(filter(None, of_names)), rule_for(function)


def check_trace(trace: Trace) -> list[Finding]:
    """Every finding, once for each key, in the order of the calls; those about the whole trace come last."""
    if id(trace) not in _findings:
        found = final_state(trace).findings.values()
        _findings[id(trace)] = sorted(found, key=lambda finding: (finding.call_id < 0, finding.call_id))
        weakref.finalize(trace, _findings.pop, id(trace), None)
    return list(_findings[id(trace)])


def final_state(trace: Trace) -> State:
    state = State(trace)
    for loop, calls in groupby(trace.calls, attrgetter("loop")):
        if loop is None:
            _run(state, calls)
        else:
            _run_loop(state, loop, list(calls))
    events.report_stalled_waits(state)
    report_unflushed(state)
    for timeline in state.timelines:
        if timeline.is_unfinished:
            message = f"Commands of {timeline.name} may still be running when the trace ends."
            _report_on_whole(
                state, "unfinished", timeline.name, message, f"Call clFinish on {timeline.name}."
            )
    return state


def commands_not_before(trace: Trace, later: Call) -> set[int]:
    """Returns the ids of the earlier commands that nothing makes that one wait for."""
    state = final_state(trace.with_calls(call for call in trace.calls if call.id <= later.id))
    commands = [command for timeline in state.timelines for command in timeline.since_finish]
    for command in commands:
        if command.call.id == later.id:
            command.complete()
    return {command.call.id for command in commands if not command.done}


def _run(state: State, calls: Iterable[Call]) -> None:
    objects, doubtful = state.objects, doubtful_functions(state.trace)
    for call in calls:
        of_arguments, of_names, rule = _checks_for(call.function)
        if call.callback:
            callbacks.enter_callback(state, call)
        if state.running or call.until > call.id:
            check_overlaps(state, call)
        if call.function in doubtful:
            check_version(state, call)
        if state.exiting and call.is_opencl:
            state.exiting = False
            message = "OpenCL is used while the process exits, when the driver may be partly destroyed."
            _report_on_whole(state, "use-during-exit", "", message, "Finish with OpenCL before exit begins.")
        for check in of_arguments:
            check(state, call)
        if not call.defines:
            if rule:
                rule(state, call)
            continue
        before = list(map(objects.get, call.defines))
        for check in of_names:
            check(state, call)
        if rule:
            rule(state, call)
        for name, old in zip(call.defines, before, strict=True):
            if objects.get(name) is old:
                lifetimes.adopt(state, call, name)


def _name_host_memory(state: State, call: Call) -> None:
    for value in call.args:
        if type(value) is Memory and value.name:
            state.add(Region(value.name, "host", value.length))


def _run_loop(state: State, loop: Loop, body: Sequence[Call]) -> None:
    """The second round meets what the first left behind; later rounds only repeat that."""
    _run(state, body)
    if loop.times < 2:
        return
    _run(state, body)
    if state.trace.ending and state.trace.ending.kind is FailureKind.LEAK:
        leaks.report_growth(state, body)
    lifetimes.extrapolate_loop(state, body, loop.times - 2)
    for call in body:
        name = call.object("svm_ptr") if call.name == "clEnqueueSVMMap" else call.returned
        made = state.objects.get(name)
        if name == call.returned:
            leaked = maps.is_leaked(made)
        else:
            leaked = isinstance(made, Region) and any(m.command.call is call for m in made.storage.mappings)
        if leaked:
            message = f"Each round of {loop.name} leaves another {name} allocated or mapped."
            state.caution("leak-in-loop", call, name, message, "Release or unmap it inside the loop.")


def _report_on_whole(state: State, rule: str, name: str, message: str, remedy: str) -> None:
    state.report(Finding(rule, -1, name, Severity.CAUTION, message, remedy=remedy))
