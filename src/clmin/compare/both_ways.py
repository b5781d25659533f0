"""A repro for a driver that only disagrees with itself: it does the work both ways, and compares."""

from collections.abc import Iterator

from clmin.compare.witnesses import Witness
from clmin.trace.dependencies import SHARED_KINDS
from clmin.trace.model import Call, Loop, Trace
from clmin.trace.values import Ref

_SUFFIX = "_again"


def _repeated(work: Trace, own: set[str], first_id: int) -> Iterator[Call]:
    needed = (c for c in work.calls if c.object("command_queue") or not own.isdisjoint((*c.uses, *c.defines)))
    for place, call in enumerate(needed, first_id):
        loop = call.loop and Loop(call.loop.name + _SUFFIX, call.loop.times)
        renamed = call.renamed(lambda name: name + _SUFFIX * (name in own))
        yield renamed.changed(id=place, until=place, loop=loop, line=0)


def both_ways(trace: Trace, unoptimised: Witness) -> Iterator[Trace]:
    """Yields both orders, as what one way leaves behind can mend the other. The trace ends in its check."""
    *calls, check = trace.calls
    own = {name for name, kind in trace.kinds().items() if kind not in SHARED_KINDS}
    usual, early = trace.with_calls(calls), check["from"]
    assert isinstance(early, Ref)
    plain, late = unoptimised.fitted(usual), Ref(early.name + _SUFFIX, early.offset)
    for first, second, places in ((usual, plain, (early, late)), (plain, usual, (late, early))):
        again = list(_repeated(second, own, check.id))
        compared = check.with_args(**dict(zip(("from", "other"), places, strict=True)))
        last = check.id + len(again)
        yield trace.with_calls([*first.calls, *again, compared.changed(id=last, until=last, loop=None)])
