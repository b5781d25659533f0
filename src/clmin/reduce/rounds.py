"""Finds what a trace keeps doing, and makes a loop of one round of it.

No exact period is needed. A kind of call recurs if each third of a stretch has one; a round is the run of
calls in which every such kind comes twice. Whatever a round makes gets the very releases that the application
gave it, wherever those were, so the loop leaks only what the application did.
"""

import enum
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from clmin.api import host
from clmin.api.model import Effect, Function, Kind, Role
from clmin.api.table import FINISH
from clmin.check.leaks import given_up, never_released
from clmin.trace.dependencies import Dependencies, without
from clmin.trace.model import Call, Loop, Trace, new_call
from clmin.trace.values import Ref, refs_in

_SHARES = (2, 1, 8, 32)  # the stretches that are tried: the last half, and so on
_THIRDS = 3
_LONGEST_RUN = 1000  # beyond this many calls, a round gains only kinds that it lacks
_TIDYING = (Role.RELEASE, Role.QUERY, Role.WAIT, Role.HOST)
_SET_UP = (host.SET, host.FILE)
LOOP = Loop("loop1", 2)  # enough for the rules; whoever measures growth sets the count


class _Fate(enum.Enum):
    """What becomes of that which a call makes."""

    RELEASED = enum.auto()  # or it makes nothing
    LEAKED = enum.auto()
    PENDING = enum.auto()  # the recording ends before others of its kind would have been released


class _Shape(NamedTuple):
    function: Function
    fate: _Fate
    kernel: str  # if it is older than the stretch
    argument: int


Fates = dict[int, _Fate]


class LoopedRound(NamedTuple):
    trace: Trace
    leaker: Call | None  # the call that the loop was built around, which makes what is never released


def _in_one_thread(trace: Trace) -> list[Call]:
    """Leaves out what a loop cannot repeat, and the limits under which the application ran out of memory."""
    unwanted = (
        host.CALLBACK,
        host.UNRECORDED,
        host.SLEEP,
        host.FREE,
        host.FREE_IN_TRANSFER,
        *host.EXIT_MARKS,
    )
    calls = (c for c in trace.calls if not (c.failed or c.in_flight or c.function in unwanted))
    kept = (c for c in calls if not (c.function is host.SET and c.text("what") == "limit"))
    plain = (
        c.changed(thread=0, callback="", loop=None) if c.thread or c.callback or c.loop else c for c in kept
    )
    return list(without(trace.with_calls(plain), ()).calls)


def _without_waits_for(call: Call, old: Collection[str]) -> Call | None:
    for param in call.function.params:
        if param.kind is Kind.HANDLES and param.of == "event" and isinstance(param.count, str):
            rest = tuple(ref for ref in refs_in(call[param.name]) if ref.name not in old)
            if len(rest) < call.number(param.count):
                if not rest and param.count != "num_events_in_wait_list":
                    return None
                call = call.with_args(**{param.name: rest or None, param.count: len(rest)})
    return call


class _Stretch:
    def __init__(self, trace: Trace, calls: Sequence[Call], fates: Fates, start: int, end: int) -> None:
        self._trace, self._calls, self._fates = trace, calls, fates
        self._old_kernels = {
            name for call in calls[:start] if call.does(Effect.MAKES_KERNELS) for name in call.defines
        }
        cuts = [start + (end - start) * third // _THIRDS for third in range(_THIRDS + 1)]
        thirds = [set(map(self._shape, calls[a:b])) for a, b in pairwise(cuts)]
        # A replay allocates room for each binary that it fetches, and would seem to leak that.
        self.shapes = frozenset(
            shape
            for shape in set.intersection(*thirds)
            if Effect.RETURNS_CODE not in shape.function.effects
            and shape.function not in _SET_UP
            and shape.fate is not _Fate.PENDING
        )
        self._start, self._end = cuts[1], end
        self._first_id = calls[(start + cuts[1]) // 2].id if self.shapes else 0

    def _shape(self, call: Call) -> _Shape:
        kernel = call.object("kernel")
        kernel = kernel if kernel in self._old_kernels else ""
        return _Shape(
            call.function, self._fates.get(call.id, _Fate.RELEASED), kernel, call.number("arg_index")
        )

    def _recurs(self, call: Call) -> bool:
        return self._shape(call) in self.shapes

    def _run(self) -> list[Call]:
        seen, run = Counter[_Shape](), list[Call]()
        lacking = len(self.shapes) * 2
        for call in filter(self._recurs, self._calls[self._start : self._end]):
            seen[shape := self._shape(call)] += 1
            if seen[shape] <= 2 or len(run) < _LONGEST_RUN:
                run.append(call)
            if not (lacking := lacking - (seen[shape] <= 2)):
                break
        return run

    def leakers(self) -> list[Call]:
        """One call of each kind that keeps leaking, the kind that takes most memory first."""
        weights, firsts = Counter[_Shape](), dict[_Shape, Call]()
        for call in self._calls[self._start : self._end]:
            if self._fates.get(call.id) is _Fate.LEAKED and self._recurs(call):
                weights[shape := self._shape(call)] += max(
                    1, call.number("size") * bool(call.function.creates)
                )
                firsts.setdefault(shape, call)
        return [firsts[shape] for shape, _ in weights.most_common()]

    def loop(self, only: Call | None = None) -> Trace:
        """Returns the set-up, then a loop of one round, or of as much of one as that call needs."""
        run = self._run()
        # What the round before left behind is made anew in the loop; what is older is made once.
        floor = max(2 * run[0].id - run[-1].id, self._first_id)
        old = {call.event or call.returned for call in self._calls if call.id < floor and _is_passing(call)}
        edited = (_without_waits_for(call, old) if call.id >= floor else call for call in self._calls)
        graph = Dependencies(self._trace.with_calls(filter(None, edited)))
        calls = {call.id: call for call in graph.trace.calls}
        wanted = [calls[call.id] for call in ([only] if only else run) if call.id in calls]
        seeds = [c.id for c in wanted if old.isdisjoint(c.uses) and not _counts_references(c)]
        needed = graph.closure([*seeds, *(call.id for call in graph.trace.calls_to(*_SET_UP))])
        once = (i for i in needed if i < floor or not self._recurs(calls[i]))
        set_up = graph.closure(i for i in once if not _closes(calls[i]))
        made = {name for i in needed - set_up for name in calls[i].defines}
        ends = (c.id for c in calls.values() if not made.isdisjoint(given_up(c) or _retained(c)))
        body = [calls[i] for i in sorted(graph.closure(ends, needed) - set_up)]
        return self._looped([calls[i] for i in sorted(set_up)], body)

    def _looped(self, set_up: list[Call], body: list[Call]) -> Trace:
        set_up = [*set_up, *finishing(set_up)]
        calls = self._trace.in_a_row([*set_up, *body, *finishing(body)]).calls
        return self._trace.with_calls(c if c.id < len(set_up) else c.changed(loop=LOOP) for c in calls)


def _is_passing(call: Call) -> bool:
    """Whether it makes an event or a map, which belong to their own round."""
    return bool(call.event) or call.function.creates in ("event", "map")


def _retained(call: Call) -> Sequence[str]:
    return call.uses if call.function.role is Role.RETAIN else ()


def _counts_references(call: Call) -> bool:
    return bool(given_up(call) or _retained(call))


def _closes(call: Call) -> bool:
    """Whether it belongs wherever the call is that began what it ends."""
    return call.does(Effect.UNMAPS) or call.does(Effect.COMPLETES)


def finishing(calls: Sequence[Call], new_id: Callable[[], int] = int) -> list[Call]:
    """Returns a wait for each queue that those calls use, and do not release."""
    used = (call.object("command_queue") for call in calls if call.function.role is Role.ENQUEUE)
    gone = {name for call in calls for name in given_up(call)}
    queues = (queue for queue in dict.fromkeys(used) if queue and queue not in gone)
    return [new_call(new_id(), FINISH, command_queue=Ref(queue)) for queue in queues]


def _fates(trace: Trace, last_work: int) -> Fates:
    """Returns those of the calls that make what is never released, by id."""
    makers = {name: call for call in trace.calls for name in call.defines}
    unreleased = never_released(trace.calls)
    last_releases = {name: call.id for call in trace.calls for name in given_up(call)}
    lifetimes: dict[Function, list[int]] = defaultdict(list)
    for name, end in last_releases.items():
        if end <= last_work and name in makers and name not in unreleased:
            lifetimes[makers[name].function].append(end - makers[name].id)
    usual = {function: median(times) for function, times in lifetimes.items() if len(times) >= _THIRDS}
    return {
        call.id: _Fate.PENDING if last_work - call.id < 2 * usual.get(call.function, 0) else _Fate.LEAKED
        for call in unreleased.values()
    }


def _stretches(trace: Trace) -> Iterator[_Stretch]:
    calls = _in_one_thread(trace)
    last_work = max((i + 1 for i, call in enumerate(calls) if call.function.role not in _TIDYING), default=0)
    fates = _fates(trace, calls[last_work - 1].id) if calls else {}
    bounds = [
        *((last_work - last_work // share, last_work) for share in _SHARES),
        (len(calls) // 2, len(calls)),
    ]
    tried = set[frozenset[tuple[Function, _Fate]]]()
    for start, end in bounds:
        stretch = _Stretch(trace, calls, fates, start, end)
        kinds = frozenset((shape.function, shape.fate) for shape in stretch.shapes)
        if any(function.role is not Role.HOST for function, _ in kinds) and kinds not in tried:
            tried.add(kinds)
            yield stretch


def recurring_leaks(trace: Trace) -> list[Call]:
    """Returns one call of each kind that keeps making what is never released."""
    return next(filter(None, map(_Stretch.leakers, _stretches(trace))), [])


def rounds_of(trace: Trace) -> Iterator[LoopedRound]:
    """Yields loops that may grow: first what the application leaks, alone, then its whole round."""
    for stretch in _stretches(trace):
        yield from (LoopedRound(stretch.loop(leaker), leaker) for leaker in stretch.leakers())
        yield LoopedRound(stretch.loop(), None)
