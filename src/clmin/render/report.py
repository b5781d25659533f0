"""report.md: what a driver's maintainer needs, in the form of their tracker."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import astuple

from clmin.api.projects import PROJECTS, Part, project_of_library
from clmin.failure.mismatch import Mismatch
from clmin.render.blame import failing_module, under_the_call
from clmin.render.markdown import bullets, fenced, plain, table
from clmin.render.modules import LISTING_SUFFIX, Listing
from clmin.render.phrases import (
    NOT_SCRUBBED,
    left_of_application,
    rate_in_words,
    reasons,
    remarks,
    some_of,
    title,
    warnings,
)
from clmin.render.program import assignments, build_line
from clmin.render.result import KERNEL_FILE, KernelRun, Obligation, Result, Status
from clmin.render.system import System
from clmin.text import counted, listed
from clmin.trace.failure import KERNEL_CODE, FailureKind
from clmin.trace.values import as_text

_INLINE_LINES, _INLINE_MODULE_LINES = 150, 400
_MOST_WORDS = 20


def notices(result: Result) -> Iterator[str]:
    """What a reader must know first."""
    if result.fault == "application":
        yield "The application is at fault. Mend it before you write to the driver's maintainers."
    yield from warnings(result)
    if withheld := some_of(result.withheld, len(result.withheld)):
        yield (
            f"Incomplete: the repros cannot run without {withheld}. That is the application's own code or "
            "data, and was withheld; ask the reporter for it. Every run that is reported here had it."
        )
    elif not result.scrubbed:
        yield NOT_SCRUBBED


def _expected(result: Result) -> str:
    """What another driver does is called expected only once it is proved to be due."""
    is_due = any((e.obligation, e.status) == (Obligation.EXPECTATION, Status.PROVED) for e in result.evidence)
    if not (wrong := result.mismatch):
        what = {
            FailureKind.HANG: "the call returns",
            FailureKind.MISMATCH: "the values that the repro holds",
            FailureKind.ERROR: "every call succeeds",
            FailureKind.LEAK: "memory stops growing",
        }.get(result.failure.kind, "the program runs to its end")
        what = f"the call returns {result.expected}" if result.expected else what
        return "" if result.fault == "application" else f"**Expected:** {plain(what)}."
    if wrong.both_ways:
        return "**Expected:** the value is the same with and without optimisation."
    what = {"status": "the call returns", "output": "the kernel prints"}.get(wrong.of, "the value is")
    if is_due and result.fault != "application":
        return "**Expected:** " + plain(f"{what} {wrong.expected}, as on {wrong.reference}.")
    return "**For comparison:** " + plain(f"on {wrong.reference}, {what} {wrong.expected}.")


def _about_data(mismatch: Mismatch) -> Iterator[tuple[str, str]]:
    if source := mismatch.query or mismatch.kernel:
        yield "query" if mismatch.query else "kernel", source
    yield "element", f"{mismatch.index}, of type {mismatch.type}"
    yield "got", str(mismatch.got)
    yield "compared with", f"{mismatch.expected}, from {mismatch.reference}"
    yield "wrong values", f"{mismatch.differing:,} of {mismatch.compared:,}"
    limits = [f"{mismatch.tolerance:g} of the expected value"] if mismatch.tolerance else []
    limits += [f"an absolute {mismatch.slack:g}"] if mismatch.slack else []
    if limits:
        yield "tolerance", " or ".join(limits)


def _rule(result: Result) -> str:
    if not (rule := result.rule):
        return ""
    proofs = (
        e.why for e in result.evidence if (e.obligation, e.status) == (Obligation.EXPECTATION, Status.PROVED)
    )
    said = (
        result.reasons[:1]
        if result.fault == "application"
        else ()
        if result.mismatch and result.mismatch.of != "status"
        else proofs
    )
    return f"**Specification:** {plain(' '.join([*said, f'See {rule.section}:']))} {rule.url}"


def _owner(result: Result) -> Iterator[str]:
    module = failing_module(result.backtrace)
    if (project := project_of_library(module)) and result.fault != "application":
        caller = f" {result.system.get('Platform', 'The driver')} calls it." * (not project.platforms)
        yield "**Where:** " + plain(f"in {module}, which is part of {project.name}.{caller}")
    if result.culprit_evidence:
        yield f"**Narrowed down:** {plain(result.culprit_evidence)}"
    if result.tracker:
        yield f"**Tracker:** {plain(result.tracker.project)}, {result.tracker.url}"


def _failure(result: Result) -> Iterator[str]:
    failure, wrong = result.failure, result.mismatch
    place = failure.place and f"in {failure.place}"
    code = None if failure.exception else failure.code
    details = ", ".join(filter(None, (code, "null pointer" * (failure.address == "null"), place)))
    yield f"**Actual:** {plain(failure.headline() + (f' ({details})' if details else ''))}."
    if wrong and wrong.of == "data":
        yield table(("item", "value"), _about_data(wrong))
    elif failure.message and failure.kind is not FailureKind.ERROR:
        yield fenced(failure.message)
    if result.build_log is not None:
        yield from ("The build log:", fenced(result.build_log or "(empty)"))
    yield from (_expected(result), _rule(result), *_owner(result))


def _code(name: str, files: Mapping[str, bytes]) -> str:
    text = as_text(files.get(name, b""))
    lines = text.count("\n")
    return text and (
        fenced(text, "c") if lines <= _INLINE_LINES else f"{name} is attached ({lines:,} lines)."
    )


def _kernel_run(run: KernelRun, environment: Mapping[str, str]) -> Iterator[str]:
    if run.project != "piglit":
        yield f"This was run, and crashes the same way with {KERNEL_FILE} alone:"
        yield fenced(run.command, "sh")
        return
    passes = f" It passes on {run.passes_on}." if run.passes_on else ""
    yield plain(f"{KERNEL_FILE} is a piglit test as it stands. This was run, and shows the failure.{passes}")
    yield fenced(f"{assignments(environment)} {run.command}".strip(), "sh")


def _module(listing: Listing) -> Iterator[str]:
    yield plain(f"The repros load {listing.module}, a SPIR-V module, from their directory. {listing.remark}")
    if listing.text:
        lines = listing.text.splitlines()
        yield fenced("\n".join(lines[:_INLINE_MODULE_LINES]))
        if len(lines) > _INLINE_MODULE_LINES:
            yield plain(f"{listing.module}{LISTING_SUFFIX} has all {len(lines):,} lines.")


def _repro(result: Result, files: Mapping[str, bytes], listings: Sequence[Listing]) -> Iterator[str]:
    if KERNEL_FILE in files:
        yield from (f"The kernel, {KERNEL_FILE}:", _code(KERNEL_FILE, files))
        for run in result.kernel_runs:
            yield from _kernel_run(run, result.environment)
    yield "The whole program, repro.c, exits with status 0 on a driver that does not have the failure:"
    yield fenced(build_line(result.environment, System.described_by(result.system)), "sh")
    rates = [("repro.c", result.repro_c), ("repro.py (needs pyopencl and numpy)", result.repro_py)]
    rates += [("before shrinking", result.original_rate)] if result.original_rate else []
    yield table(("program", "result"), ((name, rate_in_words(runs)) for name, runs in rates))
    yield bullets([*result.conditions, *(f"{edge.call}: {edge}." for edge in result.edges)])
    yield _code("repro.c", files)
    for listing in listings:
        yield from _module(listing)


def _verdict(result: Result) -> Iterator[str]:
    if result.fault == "application":
        yield from ("The application's.", bullets(result.reasons))
    elif result.fault == "driver":
        yield "The driver's, by these checks:"
        yield bullets([*(each.why for each in result.evidence), *remarks(result)])
    elif not result.failure.is_pass:
        yield from ("Not established. What stands in the way:", bullets(reasons(result)))
        if proved := [each.why for each in result.evidence if each.status is Status.PROVED]:
            yield from ("What was shown:", bullets(proved))


def _backtrace(result: Result) -> Iterator[str]:
    if not result.observed_with_ptrace:
        yield "ptrace was not available, so failures were compared only by status, output and call."
    if not (frames := under_the_call(result.backtrace)):
        return
    lines = [
        f"#{number:<2} {frame.module}+{frame.offset:#x}  {frame.symbol}"
        + f" at {frame.source}" * bool(frame.source)
        for number, frame in enumerate(frames)
    ]
    if result.failure.thread == "driver":
        lines.append(
            "    on a thread of the driver's" + f", while repro.c is in {result.during}" * bool(result.during)
        )
    elif result.failure.call:
        lines.append(f"    under {result.failure.call}, called by repro.c")
    yield fenced("\n".join(map(str.rstrip, lines)))
    packages = {each.module: f"{each.package} {each.version}" for each in result.libraries}
    builds = {frame.module: frame.build_id for frame in frames if frame.module != KERNEL_CODE}
    yield table(("library", "package", "build id"), ((m, packages.get(m, ""), b) for m, b in builds.items()))
    if lacking := result.debug_packages:
        yield plain(f"Functions and lines are missing for want of {listed(lacking)}.")


def _elsewhere(result: Result) -> Iterator[str]:
    if regression := result.regression:
        yield plain(f"It passes on version {regression.last_good}, and fails from {regression.first_bad}.")
    if result.fixed_in:
        yield plain(f"It passes on the later version {result.fixed_in}.")
    if result.other_drivers:
        yield table(("platform", "device", "version", "repro.c, one run"), map(astuple, result.other_drivers))
    if result.control and result.control.passes:
        yield plain(f"Both the application's own calls and repro.c pass on {result.control.driver}.")
    elif not (result.control or result.failure.is_pass):
        yield "No other driver was seen to pass both the application's own calls and repro.c."


def _origin(result: Result) -> Iterator[str]:
    made = f"clmin made it from a recording of {counted(result.calls_before, 'OpenCL call')}."
    yield plain(f"{made} Left of the application: {left_of_application(result, _MOST_WORDS)}.")
    if result.stopped_early:
        yield "Shrinking was stopped early, so a smaller repro may exist."


def _in_form(parts: Mapping[Part, list[str]], form: Mapping[str, Sequence[Part]]) -> Iterator[str]:
    sections = {heading: list(given) for heading, given in form.items()} or {part: [part] for part in Part}
    named = {part for given in sections.values() for part in given}
    for heading, given in sections.items():
        rest = [part for part in Part if part not in named] if heading == [*sections][-1] else []
        filled = [part for part in (*given, *rest) if parts[part]]
        yield f"## {heading}" * bool(filled)
        for part in filled:
            yield from (f"### {part}" * (part not in given[:1]), *parts[part])


def render_report(result: Result, files: Mapping[str, bytes], listings: Sequence[Listing] = ()) -> str:
    """`files` are the others that are sent."""
    parts = {
        Part.FAILURE: _failure(result),
        Part.REPRO: _repro(result, files, listings),
        Part.VERDICT: _verdict(result),
        Part.BACKTRACE: _backtrace(result),
        Part.ELSEWHERE: _elsewhere(result),
        Part.WORKAROUNDS: [bullets(f"{each.change}. {each.note}" for each in result.workarounds)],
        Part.SYSTEM: [table(("item", "value"), result.system.items())],
        Part.ORIGIN: _origin(result),
    }
    form = next(
        (each.form for each in PROJECTS if result.tracker and each.name == result.tracker.project), {}
    )
    paragraphs = [
        f"# {plain(title(result))}",
        *(f"> **{plain(notice)}**" for notice in notices(result)),
        *_in_form({part: list(filter(None, texts)) for part, texts in parts.items()}, form),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"
