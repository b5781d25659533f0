"""Chooses, among several targets or cluster workers, those that have the same driver."""

from collections.abc import Callable

from clmin.errors import MachineLacks
from clmin.logs import log
from clmin.replay.devices import Listing, listing_job, needed_objects, parse_listing
from clmin.replay.pool import Workers
from clmin.trace.model import Trace


def leave_out(host: str, reason: object) -> None:
    log.warning(f"{host} is left out: {reason}")


def _driver(trace: Trace) -> str:
    names = sorted(needed_objects(trace) or trace.descriptions, reverse=True)
    described = [trace.descriptions[name] for name in names]
    return ", ".join(word for d in described for word in (d.name, d.version, d.driver_version) if word)


def with_same_driver(workers: Workers, trace: Trace, fit: Callable[[Listing], Trace]) -> Workers:
    """Returns the hosts that have the recorded driver, or if none has, the first one's that will do."""
    drivers: dict[str, str] = {}
    lacks: dict[str, MachineLacks] = {}
    for host, pending in {host: workers.on(host).submit(listing_job()) for host in workers.hosts}.items():
        try:
            drivers[host] = _driver(fit(parse_listing(pending.result())))
        except MachineLacks as lack:
            lacks[host] = lack
    if not drivers:
        raise next(iter(lacks.values()))
    wanted = _driver(trace) if _driver(trace) in drivers.values() else next(iter(drivers.values()))
    for host in workers.hosts:
        if host in workers.pool.gone:
            leave_out(host, lacks[host])
        elif drivers.get(host) != wanted:
            leave_out(host, f"its driver differs ({drivers.get(host, 'it lacks the recorded device')})")
    return workers.on(*(host for host, driver in drivers.items() if driver == wanted))
