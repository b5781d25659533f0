"""Trace to Plan."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from clmin.api import host
from clmin.api.answers import BUILD_ERRORS
from clmin.api.model import Effect
from clmin.plan.includes import Includes
from clmin.plan.lanes import EXIT, MAIN, Schedule, schedule
from clmin.plan.operands import lower_call
from clmin.plan.steps import Lane, Plan, Repeat, Revoke, Sleep, Step
from clmin.trace.model import Call, Thread, Trace
from clmin.trace.values import Memory, Ref


class Lowering:
    """Lowers candidates of one trace. They share most calls, so each call is lowered once."""

    def __init__(self, watched_error: int | None = None) -> None:
        self._watched_error = watched_error
        self._steps: dict[Call | tuple[Call, str], tuple[Step, ...]] = {}

    def lower(self, trace: Trace) -> Plan:
        calls: Sequence[Call] = trace.calls
        host_calls = [call for call in calls if not call.is_opencl]
        files = {}
        if any(call.function is host.FILE for call in host_calls):
            includes = Includes(calls)
            files, calls = includes.files(), [includes.redirect(call) for call in calls]
        if any(call.function is host.UNLOAD for call in host_calls):
            calls = _without_early_unloads(calls)
        order = schedule(calls)
        steps = self._steps_by_lane(trace, calls, order)
        looped = {call.callback for call in calls if call.callback and call.loop}
        threads = {
            lane: call.thread for lane, call in zip(order.lanes, calls, strict=True) if not call.callback
        }
        lanes = [Lane("main", MAIN, tuple(steps.pop(MAIN, ())))]
        for name, body in steps.items():
            if name == EXIT:
                lanes.append(Lane("exit", name, tuple(body)))
            elif name in threads:
                stack = trace.threads.get(threads[name], Thread()).stack
                lanes.append(Lane("thread", name, tuple(body), stack))
            else:
                lanes.append(Lane("callback", name, tuple(body), repeats=name in looped))
        switches = {call.text("what") for call in host_calls if call.function is host.SET}
        return Plan(
            tuple(lane for lane in lanes if lane.steps or lane.kind == "main"),
            files,
            order.semaphores,
            order.barriers,
            guard_pages="guard_pages" in switches,
            malloc_checks="malloc_checks" in switches,
            cold_cache="cold_cache" in switches,
            watched_error=self._watched_error,
            prints_build_logs=self._watched_error in BUILD_ERRORS
            or any(call.expected is not None and call.does(Effect.COMPILES) for call in calls[-1:]),
        )

    def _steps_by_lane(self, trace: Trace, calls: Sequence[Call], order: Schedule) -> dict[str, list[Step]]:
        lanes: dict[str, list[Step]] = defaultdict(list)
        pauses = trace.setting("recorded_pauses") is not None
        revocations = _revocations(calls) if trace.setting("guard_pages") else {}
        platforms = _platforms_for_extensions(trace)
        is_ordered = bool(order.semaphores or order.barriers)
        for loop, group in groupby(range(len(calls)), key=lambda i: calls[i].loop):
            positions = list(group)
            bodies: dict[str, list[Step]] = defaultdict(list) if loop else lanes
            for position in positions:
                call, lane = calls[position], order.lanes[position]
                platform = platforms.get(call.id, "")
                steps = self._steps.get(key := (call, platform) if platform else call)
                if steps is None:
                    steps = self._steps[key] = lower_call(call, trace, platform)
                steps = revocations.get(call.id, steps)
                if pauses and call.pause:
                    steps = (Sleep(call.pause), *steps)
                if is_ordered:
                    lanes[lane] += order.before_loop.get(position, ())
                    after_loop = () if loop else order.after_loop.get(position, ())
                    after = (*order.after.get(position, ()), *after_loop)
                    steps = (*order.before.get(position, ()), *steps, *after)
                bodies[lane] += steps
            if loop:
                callbacks = {calls[position].callback for position in positions}
                for lane, body in bodies.items():
                    body += filter(None, [order.round_ends.get((positions[0], lane))])
                    lanes[lane] += body if lane in callbacks else [Repeat(loop.times, tuple(body))]
                for position in positions:
                    lanes[order.lanes[position]] += order.after_loop.get(position, ())
        return lanes


def _platforms_for_extensions(trace: Trace) -> dict[int, str]:
    """Returns by id the platform that each extension call's objects come from, or else the first."""
    if not any(call.function.extension for call in trace.calls):
        return {}
    owners: dict[str, str] = {}
    found, first = {}, ""
    for call in trace.calls:
        if call.does(Effect.FINDS_PLATFORMS):
            owners |= {name: name for name in call.defines}
            first = first or next(iter(call.defines), "")
        elif call.defines or call.function.extension:
            owner = next((owners[name] for name in call.uses if name in owners), "")
            owners |= dict.fromkeys(call.defines if owner else (), owner)
            if call.function.extension:
                found[call.id] = owner or first
    return found


def _revocations(calls: Sequence[Call]) -> dict[int, tuple[Step, ...]]:
    """Returns the steps that take freed blocks away, by call id. A loop needs its blocks again."""
    blocks = (call.get("host_ptr") for call in calls)
    sizes = {b.name: b.length for b in blocks if isinstance(b, Memory) and b.page_offset is not None}
    freed = (
        (call.id, call.object("memory")) for call in calls if call.function is host.FREE and not call.loop
    )
    return {call_id: (Revoke(Ref(name), sizes[name]),) for call_id, name in freed if name and sizes.get(name)}


def _without_early_unloads(calls: Sequence[Call]) -> list[Call]:
    """A dlclose that OpenCL calls follow dropped only one of several references to the library."""
    last = max((call.id for call in calls if call.is_opencl), default=-1)
    final = next((call for call in calls if call.function is host.UNLOAD and call.id > last), None)
    return [call for call in calls if call.function is not host.UNLOAD or call is final]


def lower(trace: Trace, watched_error: int | None = None) -> Plan:
    return Lowering(watched_error).lower(trace)
