"""Deletes calls without guessing which matter."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

from clmin.api.model import Role
from clmin.offers import bisection
from clmin.reduce.contract import Search, Terms, becoming
from clmin.reduce.passes.loops import amplify
from clmin.reduce.passes.slices import SURROUNDINGS
from clmin.trace.dependencies import Dependencies, without
from clmin.trace.model import Trace

# Below this many undecided calls, deleting them one by one costs no more.
_FEW = 6
_NEARBY = 16  # calls


def bisect_calls(search: Search) -> None:
    """Finds the last needed call by binary search, keeps it with all that it needs, and repeats.

    That takes about log2(n) replays for each call that nothing else explains, and fewer for an unusual one.
    Only the end of the undecided calls is ever cut, so what remains has the history that it had.
    """
    graph = Dependencies(search.best)
    anchors = () if search.target.is_deferred else graph.needs.keys() & set(search.anchors)
    needed = graph.closure(
        [*anchors, *(call.id for call in graph.trace.calls if call.function in SURROUNDINGS)]
    )
    while len(rest := [call.id for call in graph.trace.calls if call.id not in needed]) > _FEW:
        count = _shortest_prefix(search, graph, needed, rest)
        if not count:
            return
        _revive(search)
        graph = Dependencies(search.best)
        # Mending may have put back a wait beyond the prefix; that is needed too.
        later = [call_id for call_id in graph.needs if call_id >= rest[count - 1]]
        needed = graph.closure([*(needed & graph.needs.keys()), *later])


def _revive(search: Search) -> None:
    """Where each repeat adds to the chance, deletion stops at a trace that only just fails often enough.

    Nothing more can be cut from that one, needed or not, until a loop makes the failure likely again.
    """
    if search.rate_dropped():
        amplify(search)


def _shortest_prefix(search: Search, graph: Dependencies, needed: set[int], rest: list[int]) -> int:
    if search.attempt(graph.keeping(needed)):
        return 0
    passes, fails = 0, len(rest)
    # An object made just before the last cause was probably prepared in between, so look there first.
    if len(rest) > 4 * _NEARBY and (made := [i for i in needed if rest[-_NEARBY] < i < rest[-1]]):
        count = bisect_left(rest, min(made))
        if search.attempt(graph.keeping([*needed, *rest[:count]])):
            fails = count
        else:
            passes = count
    middle = partial(_middle, _suspicion(graph.trace, rest))
    answers = search.offer(
        bisection(passes, fails, lambda n: becoming(graph.keeping([*needed, *rest[:n]])), middle)
    )
    return min(filter(answers.get, answers), default=fails)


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


def delete_objects(search: Search) -> None:
    """Deletes an object with all its users, and with the calls that were there only for those."""

    def candidates(best: Trace, below: int) -> Iterator[tuple[int, Trace]]:
        graph = Dependencies(best)
        for call in reversed(best.calls):
            if call.defines and call.id < below:
                rest = without(best, {call.id})
                kept = {other.id for other in rest.calls}
                orphans = graph.closure(graph.needs.keys() - kept) - graph.closure(kept & set(search.anchors))
                if len(kept) < len(best.calls) - 1 and _keeps_anchors(search, rest):
                    yield call.id, without(rest, orphans - graph.closure(kept - orphans))

    below = search.best.calls[-1].id + 1 if search.best.calls else 0
    while offers := list(candidates(search.best, below)):
        found = search.first(candidate for _, candidate in offers)
        if found is None:
            return
        below = offers[found][0]


def delete_reference_pairs(search: Search) -> None:
    """A retain with the release that undoes it: either alone changes when the object dies."""
    best = search.best
    retains = {call.id for call in best.calls if call.function.role is Role.RETAIN}
    needs = Dependencies(best).needs if retains else {}
    pairs = [{call_id, other} for call_id, others in needs.items() for other in retains.intersection(others)]
    search.apply_all([partial(without, deleted=pair) for pair in pairs])


def _keeps_anchors(search: Search, candidate: Trace) -> bool:
    """A failure inside a call cannot happen without a call of that function."""
    wanted = search.target.call
    return not wanted or any(call.function.name == wanted for call in candidate.calls)


def _delete_chunks(search: Search, size: int, terms: Terms) -> None:
    below = search.best.calls[-1].id + 1 if search.best.calls else 0
    while ids := [call.id for call in search.best.calls if call.id < below]:
        chunks = [ids[max(0, end - size) : end] for end in range(len(ids), 0, -size)]
        best = search.best
        smaller = (without(best, set(chunk)) for chunk in chunks)
        offers = (rest if rest.call_count and _keeps_anchors(search, rest) else best for rest in smaller)
        found = search.first(offers, terms)
        if found is None:
            return
        below = chunks[found][0]


def delete_chunks(search: Search) -> None:
    """Delta debugging, for what is left where deleting more does not simply fail less."""
    size = len(search.best.calls) // 2
    while size > 1 and len(search.best.calls) > 4 * _FEW:
        _delete_chunks(search, size, Terms.USUAL)
        size //= 2


def delete_single_calls(search: Search) -> None:
    """When this changes nothing, the trace is 1-minimal."""
    # Bisection took a certain failure on trust, one run at a time, so it saw nothing fade.
    if search.rate.is_certain:
        _revive(search)
    _delete_chunks(search, 1, Terms.FINAL)


def drop_surroundings(search: Search) -> None:
    """Process state and the exit phase, which mostly do not matter, in as few replays as possible."""
    ids = [call.id for call in search.best.calls if call.function in SURROUNDINGS]
    search.apply_all([partial(without, deleted={call_id}) for call_id in ids])
