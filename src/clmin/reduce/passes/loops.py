"""Loops: rolls repeats into one, searches its count, and loops a failure that comes by chance."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import numpy as np

from clmin.api import host
from clmin.api.model import Role
from clmin.api.table import RELEASES
from clmin.offers import bisection
from clmin.reduce.contract import Edit, Search, Terms
from clmin.reduce.passes.slices import racing_commands, recent_commands, slices
from clmin.reduce.rounds import finishing
from clmin.trace.dependencies import is_well_formed, without
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.limits import LOOP_TIMES
from clmin.trace.model import Call, Loop, Trace, new_call
from clmin.trace.values import Ref

_LONGEST_BODY = 64
_FEWEST_REPEATS = 3
_WORTH_ROLLING = 100  # calls saved
_LEAST_SHARE = 4  # a repeat is rolled when it is at least one call in this many
_MARGIN = 1.5
_MANY = 20
_SETUP_KINDS = ("platform", "device", "context", "queue", "program", "kernel")
_STATE = (host.SET, host.FILE)  # several in a row are no loop
AMPLIFICATIONS = (100, 3000)


def _longest_repeat(calls: Sequence[Call]) -> tuple[int, int, int] | None:
    """(start, period, repeats) of the stretch in which the same functions repeat over the most calls."""
    kinds = [
        -1 - i if call.loop or call.function in _STATE else id(call.function) for i, call in enumerate(calls)
    ]
    if max(Counter(kinds).values(), default=0) < _FEWEST_REPEATS:
        return None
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


def roll_repeats(search: Search) -> None:
    while repeat := _longest_repeat(search.best.calls):
        best, (start, period, repeats) = search.best, repeat
        # Any long trace has short repeats that are no more than coincidence; deleting deals with those.
        if period * repeats * _LEAST_SHARE < len(best.calls):
            return
        rounds = [best.calls[at : at + period] for at in range(start, start + period * repeats, period)]
        # A round in which threads overlapped is the one that can race.
        raciest = max(reversed(rounds), key=lambda calls: sum(call.until > call.id for call in calls))
        choices = [(raciest, False), (rounds[0], False), (rounds[-1], True)]
        if search.first(_rolled(best, start, rounds, body, peel) for body, peel in choices) is None:
            return


def _loops(trace: Trace) -> list[Loop]:
    return list(dict.fromkeys(call.loop for call in trace.calls if call.loop))


def with_times(trace: Trace, loop: Loop, times: int) -> Trace:
    changed = Loop(loop.name, min(times, LOOP_TIMES)) if times > 1 else None
    return trace.with_calls(call.changed(loop=changed) if call.loop == loop else call for call in trace.calls)


def remove_loops(search: Search) -> None:
    if not search.rate.is_flaky:
        for loop in _loops(search.best):
            search.attempt(with_times(search.best, loop, 1))


def _setting_times(loop: Loop, times: int) -> Edit:
    return partial(with_times, loop=loop, times=times)


def _geometric_middle(passes: int, fails: int) -> int | None:
    return max(passes + 1, math.isqrt(passes * fails)) if fails > passes * 1.1 else None


def search_loop_counts(search: Search) -> None:
    """Keeps a margin over the count that fails here: the vendor's stack or memory may be larger."""
    for loop in () if search.rate.is_flaky else _loops(search.best):
        probes = bisection(1, loop.times, partial(_setting_times, loop), _geometric_middle)
        answers = search.offer(probes, Terms.PROBE)
        fails = min(filter(answers.get, answers), default=loop.times)
        passes = max((times for times in answers if times < fails), default=1)
        if not _is_sharp(search, loop, passes, fails):
            search.rate.is_flaky = True
            return
        search.thresholds[loop.name] = fails
        unit = 10 ** max(0, len(str(fails)) - 2)
        with_margin = with_times(search.best, loop, math.ceil(fails * _MARGIN / unit) * unit)
        search.attempt(with_margin, Terms.ANY_SIZE)


def _is_sharp(search: Search, loop: Loop, passes: int, fails: int) -> bool:
    """A true threshold gives the same answer every time on both sides; a chance in each round does not."""

    def failures(times: int) -> float:
        return search.sample(with_times(search.best, loop, times), 6).rate

    return failures(math.ceil(fails * 1.05)) == 1 and failures(max(1, int(passes * 0.95))) == 0


def _is_setup(call: Call) -> bool:
    makes_setup = any(call.kind_of(name) in _SETUP_KINDS for name in call.defines)
    return makes_setup or call.function.role is Role.BUILD or call.function in _STATE


def looped(trace: Trace, new_id: Callable[[], int], times: int) -> Trace:
    """Repeats all that follows the set-up. Each round waits for its commands and frees its buffers."""
    if loops := _loops(trace):
        last = next(call.id for call in trace.calls if call.loop == loops[-1])
        for loop in dict.fromkeys(c.loop for c in trace.calls if c.loop and max(c.id, c.until) >= last):
            trace = with_times(trace, loop, loop.times * max(2, times // 10))
        return trace
    calls = [call for call in trace.calls if call.function not in host.EXIT_MARKS]
    start = max((i + 1 for i, call in enumerate(calls) if _is_setup(call)), default=0)
    made = {name for call in calls[start:] for name in call.defines}
    counting = (Role.RETAIN, Role.RELEASE)
    body = [
        call
        for call in calls[start:]
        if call.function.role not in counting or made.issuperset(call.uses[-1:])
    ]
    body += _round_ending(body, new_id)
    loop = Loop("loop1", times)
    return without(trace.with_calls([*calls[:start], *(call.changed(loop=loop) for call in body)]), ())


def _round_ending(body: Sequence[Call], new_id: Callable[[], int]) -> list[Call]:
    released = {call.uses[-1] for call in body if call.function.role is Role.RELEASE and call.uses}
    buffers = [call.returned for call in body if call.function.creates == "mem" and call.returned]
    leaked = (mem for mem in buffers[::-1] if mem not in released)
    return [
        *finishing(body, new_id),
        *(new_call(new_id(), RELEASES["mem"], memobj=Ref(mem)) for mem in leaked),
    ]


def _side_by_side(trace: Trace, times: int) -> Trace | None:
    """Gives each thread's commands a loop of its own. In one loop they keep step, which hides some races."""
    set_up = [call for call in trace.calls if call.function.role is not Role.ENQUEUE]
    commands = sorted((c for c in trace.calls if c.function.role is Role.ENQUEUE), key=lambda c: c.thread)
    loops = {call.thread: Loop(f"loop{call.thread + 1}", times) for call in commands}
    ids = [call.id for call in trace.calls]
    # The race may also make a call fail, and a check of that would end the run before the crash.
    unchecked = (c if c.defines else c.changed(status=None) for c in commands)
    body = (call.changed(loop=loops[call.thread], in_flight=False) for call in unchecked)
    calls = zip(ids, [*set_up, *body], strict=True)
    result = trace.with_calls(call.changed(id=i, until=ids[-1] if call.loop else i) for i, call in calls)
    return result if is_well_formed(result) else None


def looped_slices(
    trace: Trace, failure: Failure, anchors: Collection[int], new_id: Callable[[], int]
) -> Iterator[Trace]:
    """A failure that strikes one use in hundreds needs the use repeated, not the history before it."""
    for narrow in (
        [recent_commands(trace)] if failure.is_deferred else slices(trace, failure, anchors, depth=2)
    ):
        candidate = looped(narrow, new_id, AMPLIFICATIONS[-1])
        if any(call.loop and call.is_opencl for call in candidate.calls):
            yield candidate
    if racing := racing_commands(trace):
        yield from filter(None, [_side_by_side(racing, AMPLIFICATIONS[-1])])


def loop_slices(search: Search) -> None:
    best, target = search.best, search.target
    if target.kind not in (FailureKind.SIGNAL, FailureKind.ERROR) or target.is_in_build or _loops(best):
        return
    candidates = looped_slices(best, target, search.anchors, search.new_id)
    if search.rate.bound is not None:
        for candidate in candidates:
            # A loop that brings the failure out does so nearly every time, so two runs can rule it out.
            if search.sample(candidate, 2).failures and search.attempt(candidate):
                search.raise_rate(search.sample(search.best, 10))
                return
        return
    uses = Counter(call.function.name for call in best.calls if call.function.role is not Role.QUERY)
    # A trace that fails every time can still owe that to chance, if it makes the call often enough.
    if (uses[target.call] if target.call else max(uses.values(), default=0)) >= _MANY:
        search.first(candidates)


def amplify(search: Search) -> None:
    """Loops a flaky failure, if that makes it clearly likelier. The search then holds on to the new rate."""
    for times in AMPLIFICATIONS:
        if search.rate.bound is None or (search.rate.bound > 0.75 and not search.rate_dropped()):
            return
        if _loops(candidate := looped(search.best, search.new_id, times)):
            search.adopt_if_likelier(candidate)
