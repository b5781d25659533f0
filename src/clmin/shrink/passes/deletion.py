"""Deletes calls without guessing which matter."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

from clmin.api.model import Role
from clmin.shrink.passes.loops import amplify
from clmin.shrink.passes.slices import SURROUNDINGS, is_deferred
from clmin.shrink.shrinker import Shrinker
from clmin.trace.dependencies import Dependencies, without
from clmin.trace.model import Trace

# Below this many undecided calls, deleting them one by one costs no more.
_FEW = 6
_NEARBY = 16  # calls


def bisect_calls(shrinker: Shrinker) -> None:
    """Finds the last needed call by binary search, keeps it with all that it needs, and repeats.

    That takes about log2(n) replays for each call that nothing else explains, and fewer for an unusual one.
    Only the end of the undecided calls is ever cut, so what remains has the history that it had.
    """
    graph = Dependencies(shrinker.best)
    anchors = () if is_deferred(shrinker.target) else graph.needs.keys() & set(shrinker.anchors)
    needed = graph.closure([*anchors, *(call.id for call in graph.trace.calls if call.name in SURROUNDINGS)])
    while len(rest := [call.id for call in graph.trace.calls if call.id not in needed]) > _FEW:
        count = _shortest_prefix(shrinker, graph, needed, rest)
        if not count:
            return
        _revive(shrinker)
        graph = Dependencies(shrinker.best)
        # Mending may have put back a wait beyond the prefix; that is needed too.
        later = [call_id for call_id in graph.needs if call_id >= rest[count - 1]]
        needed = graph.closure([*(needed & graph.needs.keys()), *later])


def _revive(shrinker: Shrinker) -> None:
    """Where each repeat adds to the chance, deletion stops at a trace that only just fails often enough.

    Nothing more can be cut from that one, needed or not, until a loop makes the failure likely again.
    """
    if shrinker.judge.has_faded(shrinker.best):
        amplify(shrinker)


def _shortest_prefix(shrinker: Shrinker, graph: Dependencies, needed: set[int], rest: list[int]) -> int:
    if shrinker.attempt(graph.keeping(needed)):
        return 0
    passes, fails = 0, len(rest)
    # An object made just before the last cause was probably prepared in between, so look there first.
    if len(rest) > 4 * _NEARBY and (made := [i for i in needed if rest[-_NEARBY] < i < rest[-1]]):
        count = bisect_left(rest, min(made))
        if shrinker.attempt(graph.keeping([*needed, *rest[:count]])):
            fails = count
        else:
            passes = count
    suspicion = _suspicion(graph.trace, rest)
    while fails - passes > 1:
        # The probes that a binary search would make next if each in turn were refused.
        probes = [_middle(suspicion, passes, fails)]
        while len(probes) < shrinker.oracle.jobs and fails - probes[-1] > 1:
            probes.append(_middle(suspicion, probes[-1], fails))
        found = shrinker.first(
            (graph.keeping([*needed, *rest[:n]]) for n in probes), speculate=shrinker.replays_are_slow
        )
        if found is None:
            passes = probes[-1]
        else:
            passes, fails = probes[found - 1] if found else passes, probes[found]
    return fails


def _suspicion(trace: Trace, ids: Sequence[int]) -> list[float]:
    """Running totals of how likely each call is to be a cause; rare functions and sizes count more.

    Half is spread evenly, which limits the cost of a wrong guess to one replay.
    """
    calls = {call.id: call for call in trace.calls}
    functions = [calls[call_id].function for call_id in ids]
    shapes = [(calls[i].function, *(value for value in calls[i].args if type(value) is int)) for i in ids]
    by_function, by_shape = Counter(functions), Counter(shapes)
    shares = (
        2 / len(ids) + 1 / (len(by_function) * by_function[function]) + 1 / (len(by_shape) * by_shape[shape])
        for function, shape in zip(functions, shapes, strict=True)
    )
    return list(accumulate(shares, initial=0.0))


def _middle(totals: Sequence[float], low: int, high: int) -> int:
    """Strictly between the two, with as near half of their difference on each side as can be."""
    half = (totals[low] + totals[high]) / 2
    above = bisect_left(totals, half, low + 1, high - 1)
    return min(above, max(above - 1, low + 1), key=lambda index: abs(totals[index] - half))


def delete_objects(shrinker: Shrinker) -> None:
    """Deletes an object with all its users, and with the calls that were there only for those."""

    def candidates(best: Trace, below: int) -> Iterator[tuple[int, Trace]]:
        graph = Dependencies(best)
        for call in reversed(best.calls):
            if call.defines and call.id < below:
                rest = without(best, {call.id})
                kept = {other.id for other in rest.calls}
                orphans = graph.closure(graph.needs.keys() - kept) - graph.closure(
                    kept & set(shrinker.anchors)
                )
                if len(kept) < len(best.calls) - 1 and _keeps_anchors(shrinker, rest):
                    yield call.id, without(rest, orphans - graph.closure(kept - orphans))

    below = shrinker.best.calls[-1].id + 1 if shrinker.best.calls else 0
    while offers := list(candidates(shrinker.best, below)):
        found = shrinker.first(candidate for _, candidate in offers)
        if found is None:
            return
        below = offers[found][0]


def delete_reference_pairs(shrinker: Shrinker) -> None:
    """A retain with the release that undoes it: either alone changes when the object dies."""
    best = shrinker.best
    retains = {call.id for call in best.calls if call.function.role is Role.RETAIN}
    needs = Dependencies(best).needs if retains else {}
    pairs = [{call_id, other} for call_id, others in needs.items() for other in retains.intersection(others)]
    shrinker.apply_all([partial(without, deleted=pair) for pair in pairs])


def _keeps_anchors(shrinker: Shrinker, candidate: Trace) -> bool:
    """A failure inside a call cannot happen without a call of that function."""
    wanted = shrinker.target.call
    return not wanted or any(call.function.name == wanted for call in candidate.calls)


def _delete_chunks(shrinker: Shrinker, size: int, for_good: bool) -> None:
    below = shrinker.best.calls[-1].id + 1 if shrinker.best.calls else 0
    while ids := [call.id for call in shrinker.best.calls if call.id < below]:
        chunks = [ids[max(0, end - size) : end] for end in range(len(ids), 0, -size)]
        best = shrinker.best
        smaller = (without(best, set(chunk)) for chunk in chunks)
        offers = (rest if rest.call_count and _keeps_anchors(shrinker, rest) else best for rest in smaller)
        found = shrinker.first(offers, for_good=for_good)
        if found is None:
            return
        below = chunks[found][0]


def delete_chunks(shrinker: Shrinker) -> None:
    """Delta debugging, for what is left where deleting more does not simply fail less."""
    size = len(shrinker.best.calls) // 2
    while size > 1 and len(shrinker.best.calls) > 4 * _FEW:
        _delete_chunks(shrinker, size, for_good=False)
        size //= 2


def delete_single_calls(shrinker: Shrinker) -> None:
    """When this changes nothing, the trace is 1-minimal."""
    # Bisection took a certain failure on trust, one run at a time, so it saw nothing fade.
    if shrinker.judge.is_certain:
        _revive(shrinker)
    _delete_chunks(shrinker, 1, for_good=True)


def drop_surroundings(shrinker: Shrinker) -> None:
    """Process state and the exit phase, which mostly do not matter, in as few replays as possible."""
    ids = [call.id for call in shrinker.best.calls if call.name in SURROUNDINGS]
    shrinker.apply_all([partial(without, deleted={call_id}) for call_id in ids])
