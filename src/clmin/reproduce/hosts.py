"""Gets a trace to fail in a replay on one host, and finds the other hosts on which it does."""

from clmin.errors import DidNotFail, MachineLacks
from clmin.hosts.farm import leave_out
from clmin.reproduce.attempts import Recorded
from clmin.reproduce.reproducer import OtherFailure, Reproducer
from clmin.run.baseline import Baseline
from clmin.run.budget import Budget
from clmin.run.experiment import again_and_again
from clmin.run.runner import Runner
from clmin.trace.model import Trace

_LEAST_TRIES = 10  # on each further host, however slow a run is
_PASSES_THERE = "the original does not fail there"


def reproduce_on_hosts(
    trace: Trace, runner: Runner, timeout: float | None, met: OtherFailure, budget: Budget | None = None
) -> tuple[Baseline, Runner]:
    """Finds the failure on one host. Returns it with a runner for the hosts that show it too."""
    hosts = list(runner.workers.hosts)
    while True:
        first = hosts.pop(0)
        reproducer = Reproducer(Recorded(trace, runner.goal.kind), runner.on(first), timeout, met)
        try:
            baseline = reproducer.find(budget or Budget())
            return baseline, runner.on(first, *_failing_too(baseline, runner, hosts))
        except (DidNotFail, MachineLacks) as error:
            if not hosts:
                raise
            leave_out(first, _PASSES_THERE if isinstance(error, DidNotFail) else error)


def _failing_too(baseline: Baseline, runner: Runner, hosts: list[str]) -> list[str]:
    unwanted: dict[str, object] = dict.fromkeys(hosts, _PASSES_THERE)  # with the reason
    for trace in again_and_again(baseline.trace, _LEAST_TRIES):
        doubtful = (host for host, reason in unwanted.items() if reason is _PASSES_THERE)
        for host, run in {h: runner.on(h).test(trace, baseline.conditions) for h in doubtful}.items():
            try:
                if baseline.target.matches(run.result().failure):
                    del unwanted[host]
            except MachineLacks as error:
                unwanted[host] = error
    for host, reason in unwanted.items():
        leave_out(host, reason)
    return [host for host in hosts if host not in unwanted]
