"""Measures `clmin run`, beside another commit and beside other reducers, all in one run on an idle machine.

    python -m benchmarks [ROW…] [--before COMMIT] [--drivers DIR] [--python PYTHON] [--clsmith CHECKOUT]
    python -m benchmarks PART [--help]

DIR holds conda prefixes pocl5, pocl6 and pocl7, with those versions of PoCL. PYTHON has the packages that
benchmarks/programs names. A row that lacks what it needs says so. With no ROW, all are measured.
"""

import argparse
import importlib
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks import peers, rivals, table
from benchmarks.measure import Measured, Subject, Version
from benchmarks.rows import GROUPS, ROWS, Lacking, Needs

# They do one thing each, and have options of their own.
PARTS = (
    "clsmith",
    "recorder",
    "workaround",
    "forks",
    "replays",
    "flaky",
    "growth",
    "scale",
    "flight",
    "cluster",
    "plot",
)
_COLUMNS = ("seconds", "to the repros", "cold runs", "replays", "calls", "tokens", "end")


def _arguments() -> argparse.Namespace:
    known = f"rows: {', '.join(ROWS)}\ngroups: {', '.join(GROUPS)}\nparts: {', '.join(PARTS)}"
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=known,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("rows", nargs="*", metavar="ROW")
    parser.add_argument("--before", nargs="+", default=[], metavar="COMMIT", help="other versions of clmin")
    parser.add_argument("--drivers", type=Path, metavar="DIR")
    parser.add_argument("--python", default=sys.executable, help="for the applications")
    parser.add_argument("--clsmith", type=Path, metavar="CHECKOUT", help="of ChrisLidbury/CLSmith")
    parser.add_argument("--also-jobs", type=int, nargs="+", default=[], metavar="N", help="again with -jN")
    parser.add_argument("--no-explain", action="store_true", help="leave out the search for workarounds")
    parser.add_argument("--curves", type=Path, metavar="FILE", help="write size against time there, as CSV")
    peers.add_options(parser)
    options = parser.parse_args()
    if unknown := set(options.rows) - {*ROWS, *GROUPS}:
        parser.error(f"no such row: {', '.join(unknown)}")
    return options


def _measure(
    name: str, subject: Subject, versions: list[Version], options: argparse.Namespace
) -> dict[str, Measured]:
    found, cold = dict[str, Measured](), subject.cold_run()

    def note(tool: str, measured: Measured) -> None:
        found[tool] = measured
        table.row(name, tool, *measured.cells(cold))
        if options.curves:
            with options.curves.open("a") as file:
                file.writelines(f"{name},{tool},{seconds:.2f},{size}\n" for seconds, size in measured.curve)

    jobs = subject.row.jobs or options.jobs
    more = ["--no-explain"] * options.no_explain
    for version in versions:
        note(version.name, subject.run(version, jobs, *filter(version.takes, more)))
    for other in options.also_jobs:
        note(f"clmin -j{other}", subject.run(versions[0], other, *more))
    if subject.row.peers_reduce and options.peers and found["clmin"].output:
        for peer, measured in rivals.race(subject, versions[0], found["clmin"], jobs, options):
            note(peer, measured)
    return found


def _ratios(found: dict[str, Measured]) -> dict[str, float]:
    """Returns how many times as long each other tool takes. A peer that lost the bug does not count."""
    ours = found.pop("clmin")
    rivals = [found.pop(peer) for peer in peers.PEERS if peer in found]
    others = {name: each.seconds_to_repros for name, each in found.items() if each.output}
    if times := [each.seconds for each in rivals if each.has_kept_bug]:
        others["the fastest peer"] = min(times)
    return {name: seconds / ours.seconds_to_repros for name, seconds in others.items()} if ours.output else {}


def main() -> None:
    options = _arguments()
    options.peers = peers.installed(options)
    ratios = defaultdict[str, list[float]](list)
    with tempfile.TemporaryDirectory(prefix="clmin-benchmark-", ignore_cleanup_errors=True) as directory:
        versions = [Version.here(), *(Version.at(commit, Path(directory)) for commit in options.before)]
        needs = Needs(options.drivers, options.python, options.clsmith)
        table.heading("row", "tool", *_COLUMNS)
        for name in (row for asked in options.rows or ROWS for row in GROUPS.get(asked, [asked])):
            try:
                subject = Subject(ROWS[name], needs, Path(directory, name))
            except Lacking as lack:
                table.row(name, *[""] * len(_COLUMNS), f"needs {lack}")
                continue
            for tool, ratio in _ratios(_measure(name, subject, versions, options)).items():
                ratios[tool].append(ratio)
    print("\nTime until the repros are on disk, as a multiple of clmin's (geometric mean):" * bool(ratios))
    for tool, each in ratios.items():
        print(f"- {tool}: {statistics.geometric_mean(each):.2f}, over {len(each)} rows")


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in PARTS:
        sys.exit(importlib.import_module(f"benchmarks.{sys.argv.pop(1)}").main())
    main()
