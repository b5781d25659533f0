"""What the report, the terminal and triage's page all say of a result."""

from collections.abc import Iterator, Sequence

from clmin.render.result import Result, Runs
from clmin.text import counted

NOT_SCRUBBED = "Not scrubbed: this may hold the application's own source, names and data."
_FEW_NAMES = 5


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


def title(result: Result) -> str:
    driver = " ".join(filter(None, (result.system.get("Platform"), result.system.get("Driver version"))))
    since = f", a regression since {result.regression.last_good}" if result.regression else ""
    what, wrong = result.failure.headline(), result.mismatch
    if wrong and wrong.of == "status":
        what = f"{result.failure.call} returns {wrong.got}" + f", not {wrong.expected}" * (
            result.fault == "driver"
        )
    return (f"{driver}: " if driver else "") + what + since


def warnings(result: Result) -> Iterator[str]:
    """Yields what casts doubt on the repro."""
    if result.repro_c.unbuilt and result.is_reproduced:
        yield f"repro.c was not built, for lack of tools; repro.py {rate_in_words(result.repro_py)}."
    if not (result.is_reproduced or result.failure.is_pass):
        yield f"repro.c was not seen to reproduce the failure: {rate_in_words(result.repro_c)}."
    if result.control and not result.control.passes:
        yield f"repro.c does not pass on {result.control.driver}, though the original does."
    if result.lossy:
        yield f"The recording was incomplete: {'; '.join(result.lossy)}."


def reasons(result: Result) -> Sequence[str]:
    """Leaves out the first where it tells of a regression, which the title does too."""
    return result.reasons[bool(result.regression) :]


def remarks(result: Result) -> list[str]:
    """Returns the reasons that are no obligation's evidence."""
    return [reason for reason in reasons(result) if all(reason != each.why for each in result.evidence)]


def left_of_application(result: Result, most_words: int) -> str:
    left = [counted(result.calls_after, "OpenCL call"), *result.remaining]
    if result.audit and result.audit.found:
        left.append(f"the words {some_of(result.audit.names, result.audit.found, most_words)}")
    return "; ".join(left)
