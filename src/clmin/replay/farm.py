"""Chooses, among several targets or cluster workers, those that show the same failure."""

import time
from collections.abc import Callable
from typing import TypeVar

from clmin.errors import DidNotFail, MachineLacks
from clmin.logs import log
from clmin.replay.devices import Listing, listing_job, needed_objects, parse_listing
from clmin.replay.job import Farm
from clmin.trace.model import Trace

Found = TypeVar("Found")
# A flaky failure gets many chances on each member, and a slow one at least a few.
_LEAST_ROUNDS, _MOST_ROUNDS, _SECONDS = 10, 60, 10.0
_PASSES = "the original does not fail there"


def leave_out(member: str, reason: object) -> None:
    log.warning(f"{member} is left out: {reason}")


def listings(farm: Farm) -> dict[str, Listing]:
    """Of the members that answer."""
    members, tickets, found = farm.members, {}, {}
    for member in members:
        farm.use([member])
        tickets[member] = farm.submit(listing_job())
    for member, ticket in tickets.items():
        try:
            found[member] = parse_listing(ticket.result())
        except MachineLacks as error:
            if member == members[-1] and not found:
                raise
            leave_out(member, error)
    farm.use(list(found))
    return found


def _driver(trace: Trace) -> str:
    names = sorted(needed_objects(trace) or trace.descriptions, reverse=True)
    described = [trace.descriptions[name] for name in names]
    return ", ".join(word for d in described for word in (d.name, d.version, d.driver_version) if word)


def keep_same_driver(farm: Farm, trace: Trace, fit: Callable[[Listing], Trace]) -> None:
    """Keeps the members that have the recorded driver, or if none has, the first one's that will do."""
    drivers: dict[str, str] = {}
    lacks: dict[str, MachineLacks] = {}
    for member, listing in listings(farm).items():
        try:
            drivers[member] = _driver(fit(listing))
        except MachineLacks as lack:
            lacks[member] = lack
    if not drivers:
        raise next(iter(lacks.values()))
    wanted = _driver(trace) if _driver(trace) in drivers.values() else next(iter(drivers.values()))
    for member in farm.members:
        if drivers.get(member) != wanted:
            leave_out(member, f"its driver differs ({drivers.get(member, 'it lacks the recorded device')})")
    farm.use([member for member, driver in drivers.items() if driver == wanted])


def keep_failing(
    farm: Farm, find: Callable[[], Found], start: Callable[[Found], Callable[[], bool]]
) -> Found:
    """Finds the failure on one member, and keeps those that show it too.

    `start` begins a run of what was found, and returns a function that says whether it failed that way.
    """
    members = list(farm.members)
    while True:
        farm.use(members[:1])
        try:
            found = find()
            break
        except (DidNotFail, MachineLacks) as error:
            if len(members) == 1:
                raise
            leave_out(members.pop(0), _PASSES if isinstance(error, DidNotFail) else error)
    doubtful, deadline = members[1:], time.monotonic() + _SECONDS
    for rounds in range(_MOST_ROUNDS):
        if rounds >= _LEAST_ROUNDS and time.monotonic() > deadline:
            break
        runs = {}
        for member in doubtful:
            farm.use([member])
            runs[member] = start(found)
        for member, has_failed in runs.items():
            # A spoiled run is made again, and that has to be on the same member.
            farm.use([member])
            try:
                if has_failed():
                    doubtful.remove(member)
            except MachineLacks as error:
                leave_out(member, error)
                doubtful.remove(member)
                members.remove(member)
    for member in doubtful:
        leave_out(member, _PASSES)
    farm.use([member for member in members if member not in doubtful])
    return found
