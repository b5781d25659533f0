"""Finds out which circumstances the failure needs. One is claimed only if a run without it passed."""

from collections.abc import Iterator
from dataclasses import replace

from clmin.api import host
from clmin.offers import Offer
from clmin.reduce.contract import Search, Terms, becoming
from clmin.reduce.passes.structure import in_turn
from clmin.trace import settings
from clmin.trace.dependencies import without
from clmin.trace.model import USUAL_STACK, Thread, Trace
from clmin.trace.races import has_races

_MARKS = {
    host.TEARDOWN: "the calls to be made in an exit handler that runs after the driver's own",
    host.UNLOAD: "the OpenCL library to be unloaded",
}


def _size_in_words(size: int) -> str:
    return f"{size >> 20} MiB" if size % (1 << 20) == 0 else f"{size >> 10} KiB"


def _claims(trace: Trace) -> Iterator[tuple[str, Trace]]:
    """Yields each claim with the trace that must pass for it to hold."""
    for call in trace.calls_to(host.SET):
        setting = settings.describe(*map(call.text, ("what", "name", "value")))
        yield f"It needs {setting}; the repro arranges that.", without(trace, {call.id})
    for call in trace.calls_to(*_MARKS):
        yield f"It needs {_MARKS[call.function]}.", without(trace, {call.id})
    for number in sorted({call.thread for call in trace.calls if not call.callback} - {0}):
        if (size := trace.threads.get(number, Thread()).stack) not in (0, USUAL_STACK):
            claim = f"It needs a thread with a {_size_in_words(size)} stack; it passes with an 8 MiB stack."
            yield claim, replace(trace, threads={**trace.threads, number: Thread()})
    if has_races(trace):
        yield "It needs calls from two threads at the same moment.", in_turn(trace)


def find_conditions(search: Search) -> None:
    claims = list(_claims(search.best))
    probes = (Offer(becoming(lacking), None, label=i) for i, (_, lacking) in enumerate(claims))
    still_fails = search.offer(probes, Terms.PROBE | Terms.FINAL)
    search.conditions = [claim for i, (claim, _) in enumerate(claims) if still_fails.get(i) is False]
    loops = {(search.thresholds.get(c.loop.name), c.loop.times): c.loop for c in search.best.calls if c.loop}
    for loop in loops.values():
        if threshold := search.thresholds.get(loop.name):
            margin = f"the repro makes {loop.times:,}, as a margin"
            search.conditions.append(f"It needs about {threshold:,} rounds of the loop here; {margin}.")
        elif search.rate.is_flaky:
            search.conditions.append(
                f"It comes by chance, so the repro makes {loop.times:,} rounds to bring it out."
            )
