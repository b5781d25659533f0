"""Loops: rolls repeats into one, searches its count, and loops a failure that comes by chance."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from clmin.api.model import Role
from clmin.interrupts import interrupts_postponed
from clmin.shrink.guard import EXIT_MARKS, Guard
from clmin.shrink.passes.slices import is_deferred, recent_commands, slices
from clmin.shrink.shrinker import Shrinker
from clmin.trace.dependencies import without
from clmin.trace.failure import Failure
from clmin.trace.limits import LOOP_TIMES
from clmin.trace.model import Call, Loop, Trace, new_call
from clmin.trace.values import Ref

_LONGEST_BODY = 64
_FEWEST_REPEATS = 3
_WORTH_ROLLING = 100  # calls saved
_LEAST_SHARE = 4  # a repeat is rolled when it is at least one call in this many
_MARGIN = 1.5
_MANY = 20
_SLOW = ("clBuildProgram", "clCompileProgram", "clLinkProgram")
_SETUP_KINDS = ("platform", "device", "context", "queue", "program", "kernel")
_STATE = ("host.set", "host.file")  # several in a row are no loop
AMPLIFICATIONS = (100, 3000)


def _longest_repeat(calls: Sequence[Call]) -> tuple[int, int, int] | None:
    """(start, period, repeats) of the stretch in which the same functions repeat over the most calls."""
    kinds = [
        -1 - i if call.loop or call.name in _STATE else id(call.function) for i, call in enumerate(calls)
    ]
    if max(Counter(kinds).values(), default=0) < _FEWEST_REPEATS:
        return None
    with interrupts_postponed():
        import numpy as np

    shapes = np.array(kinds)
    # A long trace has hundreds of short repeats by accident, and deletion removes those more cheaply.
    found, most = None, min(len(calls) // 10, _WORTH_ROLLING)
    for period in range(1, min(_LONGEST_BODY, len(calls) // _FEWEST_REPEATS) + 1):
        breaks = np.flatnonzero(np.concatenate(([True], shapes[period:] != shapes[:-period], [True])))
        longest = int(np.argmax(np.diff(breaks)))
        repeats = int(breaks[longest + 1] - breaks[longest] - 1) // period + 1
        if repeats >= _FEWEST_REPEATS and (saved := (repeats - 1) * period) > most:
            found, most = (int(breaks[longest]), period, repeats), saved
    return found


def _rolled(
    trace: Trace, start: int, rounds: Sequence[Sequence[Call]], body: Sequence[Call], peel: bool
) -> Trace:
    """Every round's objects take the body's names. A peeled first round makes those that it inherits."""
    names = {
        old: new
        for other in rounds
        for call, model in zip(other, body, strict=True)
        if len(call.defines) == len(model.defines)
        for old, new in zip(call.defines, model.defines, strict=True)
        if call.kind_of(old) == model.kind_of(new)
    }
    loop = Loop(f"loop{body[0].id}", len(rounds))
    looped = [call.changed(loop=loop, until=min(call.until, body[-1].id)) for call in body]
    changed = [*(rounds[0] if peel else ()), *looped, *trace.calls[start + len(rounds) * len(body) :]]
    calls = [*trace.calls[:start], *(call.renamed(lambda name: names.get(name, name)) for call in changed)]
    return without(trace.with_calls(calls), ())


def roll_repeats(shrinker: Shrinker) -> None:
    while repeat := _longest_repeat(shrinker.best.calls):
        best, (start, period, repeats) = shrinker.best, repeat
        # Any long trace has short repeats that are no more than coincidence; deleting deals with those.
        if period * repeats * _LEAST_SHARE < len(best.calls):
            return
        rounds = [best.calls[at : at + period] for at in range(start, start + period * repeats, period)]
        # A round in which threads overlapped is the one that can race.
        raciest = max(reversed(rounds), key=lambda calls: sum(call.until > call.id for call in calls))
        choices = [(raciest, False), (rounds[0], False), (rounds[-1], True)]
        if shrinker.first(_rolled(best, start, rounds, body, peel) for body, peel in choices) is None:
            return


def _loops(trace: Trace) -> list[Loop]:
    return list(dict.fromkeys(call.loop for call in trace.calls if call.loop))


def _with_times(trace: Trace, loop: Loop, times: int) -> Trace:
    changed = Loop(loop.name, min(times, LOOP_TIMES)) if times > 1 else None
    return trace.with_calls(call.changed(loop=changed) if call.loop == loop else call for call in trace.calls)


def remove_loops(shrinker: Shrinker) -> None:
    if not shrinker.is_chancy:
        for loop in _loops(shrinker.best):
            shrinker.attempt(_with_times(shrinker.best, loop, 1))


def search_loop_counts(shrinker: Shrinker) -> None:
    """Keeps a margin over the count that fails here: the vendor's stack or memory may be larger."""
    for loop in () if shrinker.is_chancy else _loops(shrinker.best):
        passes, fails = 1, loop.times
        while fails > max(passes + 1, passes * 1.1):
            middle = max(passes + 1, math.isqrt(passes * fails))
            passes, fails = (
                (passes, middle)
                if shrinker.would_fail(_with_times(shrinker.best, loop, middle))
                else (middle, fails)
            )
        if not _is_sharp(shrinker, loop, passes, fails):
            shrinker.is_chancy = True
            return
        shrinker.evidence.thresholds[loop.name] = fails
        unit = 10 ** max(0, len(str(fails)) - 2)
        with_margin = _with_times(shrinker.best, loop, math.ceil(fails * _MARGIN / unit) * unit)
        shrinker.attempt(with_margin, simpler=False)


def _is_sharp(shrinker: Shrinker, loop: Loop, passes: int, fails: int) -> bool:
    """A true threshold gives the same answer every time on both sides; a chance in each round does not."""

    def failures(times: int) -> float:
        return shrinker.judge.sample(_with_times(shrinker.best, loop, times), lambda t: t.runs >= 6).rate

    return failures(math.ceil(fails * 1.05)) == 1 and failures(max(1, int(passes * 0.95))) == 0


def _is_setup(call: Call) -> bool:
    makes_setup = any(call.kind_of(name) in _SETUP_KINDS for name in call.defines)
    return makes_setup or call.function.role is Role.BUILD or call.name in ("host.set", "host.file")


def looped(trace: Trace, guard: Guard, times: int) -> Trace:
    """Repeats all that follows the set-up. Each round waits for its commands and frees its buffers."""
    if loops := _loops(trace):
        return _with_times(trace, loops[-1], loops[-1].times * max(2, times // 10))
    calls = [call for call in trace.calls if call.name not in EXIT_MARKS]
    start = max((i + 1 for i, call in enumerate(calls) if _is_setup(call)), default=0)
    made = {name for call in calls[start:] for name in call.defines}
    counting = (Role.RETAIN, Role.RELEASE)
    body = [
        call
        for call in calls[start:]
        if call.function.role not in counting or made.issuperset(call.uses[-1:])
    ]
    body += _round_ending(body, guard)
    loop = Loop("loop1", times)
    return without(trace.with_calls([*calls[:start], *(call.changed(loop=loop) for call in body)]), ())


def _round_ending(body: Sequence[Call], guard: Guard) -> list[Call]:
    released = {call.uses[-1] for call in body if call.function.role is Role.RELEASE and call.uses}
    queues = dict.fromkeys(
        call.object("command_queue") for call in body if call.function.role is Role.ENQUEUE
    )
    buffers = [call.returned for call in body if call.function.creates == "mem" and call.returned]
    return [
        *(new_call(guard.new_id(), "clFinish", command_queue=Ref(queue)) for queue in queues if queue),
        *(
            new_call(guard.new_id(), "clReleaseMemObject", memobj=Ref(mem))
            for mem in buffers[::-1]
            if mem not in released
        ),
    ]


def looped_slices(trace: Trace, failure: Failure, anchors: Collection[int], guard: Guard) -> Iterator[Trace]:
    """A failure that strikes one use in hundreds needs the use repeated, not the history before it."""
    for narrow in (
        [recent_commands(trace)] if is_deferred(failure) else slices(trace, failure, anchors, depth=2)
    ):
        candidate = looped(narrow, guard, AMPLIFICATIONS[-1])
        if any(call.loop and call.is_opencl for call in candidate.calls):
            yield candidate


def loop_slices(shrinker: Shrinker) -> None:
    best, target, judge = shrinker.best, shrinker.target, shrinker.judge
    if target.kind not in ("signal", "error") or target.call in _SLOW or _loops(best):
        return
    candidates = looped_slices(best, target, shrinker.anchors, shrinker.guard)
    if judge.rate is not None:
        for candidate in filter(None, (shrinker.guard.admit(candidate, best) for candidate in candidates)):
            # A loop that brings the failure out does so nearly every time, so two runs can rule it out.
            if judge.sample(candidate, lambda t: t.runs >= 2).failures and shrinker.attempt(candidate):
                judge.rate = max(judge.rate, judge.sample(candidate, lambda t: t.runs >= 10).lower_bound)
                return
        return
    uses = Counter(call.function.name for call in best.calls if call.function.role is not Role.QUERY)
    # A trace that fails every time can still owe that to chance, if it makes the call often enough.
    if (uses[target.call] if target.call else max(uses.values(), default=0)) >= _MANY:
        shrinker.first(candidates)


def amplify(shrinker: Shrinker) -> None:
    """Loops a flaky failure, if that makes it clearly likelier. The search then holds on to the new rate."""
    judge = shrinker.judge
    for times in AMPLIFICATIONS:
        if judge.rate is None or (judge.rate > 0.75 and not judge.has_faded(shrinker.best)):
            return
        candidate = shrinker.guard.admit(looped(shrinker.best, shrinker.guard, times), shrinker.best)
        if candidate is None or not any(call.loop for call in candidate.calls):
            return
        if judge.raise_rate(candidate, shrinker.best):
            shrinker.is_chancy = True
            shrinker.adopt(candidate)
