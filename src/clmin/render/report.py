"""report.md: what vendors' bug forms ask for, ready to paste."""

from collections.abc import Iterator, Sequence

from msgspec.structs import astuple

from clmin.failure.mismatch import Mismatch
from clmin.render.markdown import bullets, fenced, plain, table
from clmin.render.modules import LISTING_SUFFIX, Listing
from clmin.render.program import build_line
from clmin.render.result import Audit, Result, Runs
from clmin.render.system import System
from clmin.text import counted
from clmin.trace.failure import FailureKind

_INLINE_LINES, _INLINE_MODULE_LINES = 150, 400
_NAMES_IN_WARNING, _FEW_NAMES = 20, 5
NOT_SCRUBBED = "Not scrubbed: this may hold the application's own source, names and data."
_VERDICTS = {
    "driver": "The driver's fault",
    "application": "The application's fault",
    "unknown": "Fault not established",
}


def rate_in_words(runs: Runs) -> str:
    if not runs.runs:
        return runs.note or "not run"
    low, high = runs.interval
    interval = f" (95% interval: {low:.0%} to {high:.0%})" if 0 < runs.failures < runs.runs else ""
    return f"fails in {runs.failures} of {counted(runs.runs, 'run')}{interval}{runs.note and '; '}{runs.note}"


def some_of(names: Sequence[str], count: int, most: int = _FEW_NAMES) -> str:
    """`names` are the first of so many."""
    more = count - len(shown := names[:most])
    return ", ".join(shown) + f" and {more:,} more" * (more > 0)


def audit_in_words(audit: Audit, most_names: int) -> str:
    searched = f"the recording's own words ({audit.searched:,} searched for)"
    if not audit.found:
        return f"A search of every file found none of {searched}."
    names = some_of(audit.names, audit.found, most_names)
    return f"The files still hold {audit.found:,} of {searched}: {names}."


def warnings(result: Result, for_vendor: bool = True) -> Iterator[str]:
    """What a reader must know first."""
    for name, runs in (("repro.c", result.repro_c), ("repro.py", result.repro_py)):
        if not runs.failures:
            yield f"{name} was not seen to reproduce the failure: {rate_in_words(runs)}."
    if result.control and not result.control.passes:
        yield f"repro.c does not pass on {result.control.driver}, though the original does."
    if (withheld := some_of(result.withheld, len(result.withheld))) and for_vendor:
        yield (
            f"Incomplete: the repros cannot run without {withheld}. That is the application's own code or "
            "data, and was withheld; ask the reporter for it. Every run that is reported here had it."
        )
    if not (result.scrubbed or withheld):
        yield NOT_SCRUBBED
    if result.audit and result.audit.found:
        yield audit_in_words(result.audit, _NAMES_IN_WARNING)
    if result.stopped_early:
        yield f"Shrinking stopped early ({result.stopped_early}), so a smaller repro or more proof may exist."
    if result.lossy:
        yield f"The recording was incomplete: {'; '.join(result.lossy)}."


def title(result: Result) -> str:
    driver = " ".join(filter(None, (result.system.get("Platform"), result.system.get("Driver version"))))
    since = f", a regression since {result.regression.last_good}" if result.regression else ""
    what, wrong = result.failure.headline(), result.mismatch
    if wrong and wrong.of == "status":
        what = f"{result.failure.call} returns {wrong.got}, not {wrong.expected}"
    return (f"{driver}: " if driver else "") + what + since


def _verdict(result: Result) -> Iterator[str]:
    yield f"## {_VERDICTS[result.fault]}"
    if others := [reason for reason in result.reasons if all(reason != each.why for each in result.evidence)]:
        yield bullets(others)
    yield table(("obligation", "status", "evidence"), map(astuple, result.evidence))


def _ways_round(result: Result) -> Iterator[str]:
    if result.fixed_in or result.workarounds:
        yield "## Workarounds"
    if result.fixed_in:
        yield plain(f"Upgrade the driver: repro.c passes on {result.fixed_in}.")
    if result.workarounds:
        yield bullets(f"{each.change}. {each.note}" for each in result.workarounds)
    if result.edges:
        yield from ("## Values that matter", bullets(f"{edge.call}: {edge}." for edge in result.edges))


def _expected(result: Result) -> str:
    if result.mismatch and result.mismatch.both_ways:
        return "the value is the same with and without optimisation; the program then exits with status 0."
    if mismatch := result.mismatch:
        what = {"status": "the call returns", "output": "the kernel prints"}.get(mismatch.of, "the value is")
        return (
            f"{what} {mismatch.expected}, as on {mismatch.reference}; the program then exits with status 0."
        )
    if result.expected:
        return f"the call returns {result.expected}."
    return {
        "hang": "the call returns.",
        "mismatch": "the values that the repro holds; it then exits with status 0.",
        "error": "every call succeeds.",
        "leak": "memory stops growing; the program then exits with status 0.",
    }.get(result.failure.kind, "the program runs to its end and exits with status 0.")


def _actual(result: Result) -> Iterator[str]:
    failure = result.failure
    place = failure.place
    details = ", ".join(
        filter(None, (failure.code, "null pointer" * (failure.address == "null"), place and f"in {place}"))
    )
    yield f"**Actual:** {plain(failure.headline() + (f' ({details})' if details else ''))}."
    if failure.message and failure.kind is not FailureKind.ERROR:
        yield fenced(failure.message)
    if result.mismatch and result.mismatch.of == "data":
        yield table(("item", "value"), _about_data(result.mismatch))
    if result.build_log is not None:
        yield from ("The build log:", fenced(result.build_log or "(empty)"))


def _about_data(mismatch: Mismatch) -> Iterator[tuple[str, str]]:
    if source := mismatch.query or mismatch.kernel:
        yield "query" if mismatch.query else "kernel", source
    yield "element", f"{mismatch.index}, of type {mismatch.type}"
    yield "got", str(mismatch.got)
    yield (
        "compared with" if mismatch.both_ways else "expected",
        f"{mismatch.expected}, from {mismatch.reference}",
    )
    yield "wrong values", f"{mismatch.differing:,} of the {mismatch.compared:,} that are read"
    limits = [f"{mismatch.tolerance:g} of the expected value"] if mismatch.tolerance else []
    limits += [f"an absolute {mismatch.slack:g}"] if mismatch.slack else []
    yield "tolerance", " or ".join(limits) or "none"


def control_in_words(result: Result) -> str:
    if result.control is None:
        return "There is no control: no other driver was seen to pass both the original and repro.c."
    outcome = "passes there too" if result.control.passes else "does not pass there"
    return f"The control is {result.control.driver}: the original passes there, and repro.c {outcome}."


def _backtrace(result: Result) -> str:
    return "\n".join(
        f"#{number:<2} {frame.module}+{frame.offset:#x}  {frame.symbol}".rstrip()
        for number, frame in enumerate(result.backtrace)
    )


def _module(listing: Listing) -> Iterator[str]:
    yield f"## {plain(listing.module)}"
    yield plain(f"The repros load this SPIR-V module from the directory in which they run. {listing.remark}")
    if listing.text:
        lines = listing.text.splitlines()
        yield fenced("\n".join(lines[:_INLINE_MODULE_LINES]))
        if len(lines) > _INLINE_MODULE_LINES:
            yield plain(f"{listing.module}{LISTING_SUFFIX} has all {len(lines):,} lines.")


def _sections(result: Result, repro_c: str, listings: Sequence[Listing]) -> Iterator[str]:
    yield f"# {plain(title(result))}"
    yield from (f"> **{plain(warning)}**" for warning in warnings(result))
    yield f"**Expected:** {plain(_expected(result))}"
    yield from _actual(result)
    yield from (
        "## To reproduce",
        fenced(build_line(result.environment, System.described_by(result.system)), "sh"),
    )
    rates = [("repro.c", result.repro_c), ("repro.py (needs pyopencl and numpy)", result.repro_py)]
    rates += [("before shrinking", result.original_rate)] if result.original_rate else []
    yield table(("program", "result"), ((name, rate_in_words(runs)) for name, runs in rates))
    yield "Each program's first run had an empty kernel cache, and the later ones a warm cache."
    yield plain(control_in_words(result)) if result.failure.kind is not FailureKind.PASS else ""
    is_short = repro_c.count("\n") <= _INLINE_LINES
    if repro_c:
        yield fenced(repro_c, "c") if is_short else f"repro.c is attached ({repro_c.count(chr(10)):,} lines)."
    for listing in listings:
        yield from _module(listing)
    if result.conditions:
        yield from ("## Conditions that matter", bullets(result.conditions))
    yield from _verdict(result)
    yield from _ways_round(result)
    yield from ("## System", table(("item", "value"), result.system.items()))
    if result.backtrace:
        builds = dict.fromkeys((frame.module, frame.build_id) for frame in result.backtrace if frame.build_id)
        yield from ("## Backtrace of repro.c", fenced(_backtrace(result)))
        yield table(("module", "build id"), builds)
    if not result.observed_with_ptrace:
        compared = "status, output and the call in flight"
        yield f"ptrace was not available, so failures were compared only by {compared}."
    if result.other_drivers:
        rows = map(astuple, result.other_drivers)
        yield "## Other drivers"
        yield table(("platform", "device", "driver version", "repro.c, one run"), rows)
    yield "## What is left of the application"
    calls = f"{result.calls_after:,} of its {counted(result.calls_before, 'OpenCL call')}"
    if (added := result.calls_after - result.calls_before) > 0:
        calls = f"its {counted(result.calls_before, 'OpenCL call')}, and {added} that clmin added"
    yield bullets([calls, *result.remaining])
    if result.audit:
        yield plain(audit_in_words(result.audit, len(result.audit.names)))


def render_report(result: Result, repro_c: str, listings: Sequence[Listing] = ()) -> str:
    return "\n\n".join(filter(None, _sections(result, repro_c, listings))) + "\n"
