"""How well the search copes with failures that come by chance. Seeded fake oracles; no driver.

    python -m benchmarks flaky

Exits 1 if a target is missed: exactly the needed calls in 95% of seeds, the bug kept in 99%, and with no
false hits a cost of at most 6/p times the deterministic replays.
"""

import argparse
import statistics

from benchmarks import table
from tests.reduce.fakes import plain_trace
from tests.reduce.flaky import DETERMINISTIC, SCENARIOS, shrink


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--calls", type=int, default=1000)
    parser.add_argument("--causes", type=int, default=3, help="needed calls that no slice finds")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    traces = {seed: plain_trace(options.calls, seed) for seed in seeds}

    table.heading(
        *("rate", "false hits", "repeats", "exact", "bug kept", "mean replays", "cost"),
        *("result's rate: median, lowest", "targets"),
    )
    baseline, missed = 0.0, False
    for scenario in (DETERMINISTIC, *SCENARIOS):
        outcomes = [shrink(scenario, traces[seed], options.causes, seed, options.jobs) for seed in seeds]
        exact, kept = sum(o.is_exact for o in outcomes), sum(o.rate > 0 for o in outcomes)
        replays = statistics.mean(o.replays for o in outcomes)
        baseline = baseline or replays
        cost = replays / baseline * scenario.rate
        is_cheap = cost <= 6 or scenario.false_hits > 0
        met = exact >= 0.95 * len(seeds) and kept >= 0.99 * len(seeds) and is_cheap
        missed |= not met
        table.row(
            *(scenario.rate, f"{scenario.false_hits:.0%}", scenario.repeats or "", exact, kept),
            *(f"{replays:.0f}", f"{cost:.1f}/p", _spread([o.rate for o in outcomes])),
            "met" if met else "missed",
        )
    return int(missed)


def _spread(rates: list[float]) -> str:
    return f"{statistics.median(rates):.2f}, {min(rates):.2f}"


if __name__ == "__main__":
    raise SystemExit(main())
