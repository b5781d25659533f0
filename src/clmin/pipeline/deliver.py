"""The last stage: writes DIR, with the report and result.json."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from msgspec.structs import replace as replace_fields

from clmin.check.il import il_programs
from clmin.explain.regression import History
from clmin.kernel.spirv import tools
from clmin.output.audit import audit
from clmin.output.directory import RESULT, WHOLE, WITHHELD, publish
from clmin.output.gate import listed
from clmin.pipeline.diagnose import for_maintainer, kernel_file
from clmin.pipeline.render import RATE_LINE, Case
from clmin.pipeline.verify import Verification
from clmin.render import privacy
from clmin.render.modules import LISTING_SUFFIX, MODULE_FILE, Listing
from clmin.render.program import ReproSource, assignments
from clmin.render.report import render_report
from clmin.render.result import Result, Runs
from clmin.run.options import ShrinkOptions
from clmin.text import counted
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.writer import trace_files
from clmin.verdict.calls import code_due
from clmin.verdict.certificate import Verdict


def _with_rate(program: ReproSource, runs: Runs, failure: Failure) -> str:
    line = f"Failed this way in {runs.failures} of {counted(runs.runs, 'run')}."
    if not runs.failures:
        line = "DOES NOT REPRODUCE: it was run, and did not fail this way."
    if failure.kind is FailureKind.PASS:
        line = "It was run once."
    return program.text.replace(RATE_LINE, line if runs.runs else "NOT RUN, so not known to reproduce.", 1)


def _conditions(case: Case) -> Iterator[str]:
    if variables := assignments(case.shown_environment):
        yield f"It needs {variables} in its environment; the repro does not set that."
    yield from case.conditions


def _reasons(verified: Verification, verdict: Verdict, history: History) -> Iterator[str]:
    if regression := history.regression:
        yield (
            f"It is a regression: of the versions tried, {regression.last_good} is the last on which repro.c "
            f"passes, and {regression.first_bad} the first on which it fails."
        )
    yield from verdict.reasons
    case = verified.repros.case
    if case.control and case.control.is_simulator and any(il_programs(case.trace)):
        yield "Oclgrind takes no SPIR-V, so it was given what llvm-spirv makes of the module."


def _listing(name: str, module: bytes) -> Listing:
    try:
        text = tools.disassembly(module)
    except tools.ToolFailed as failure:
        return Listing(name, remark=f"There is no disassembly: {failure}.")
    objection = tools.objection_to(module)
    return Listing(name, text, f"It may be invalid: {objection}." if objection else "It passes spirv-val.")


def _accounts(result: Result, files: dict[str, bytes], listings: list[Listing]) -> dict[str, bytes]:
    return {"report.md": render_report(result, files, listings).encode(), RESULT: result.to_json().encode()}


def deliver(
    verified: Verification,
    verdict: Verdict,
    options: ShrinkOptions,
    work: Path,
    summary: Callable[..., Result],
    is_revision: bool = False,
) -> Result:
    """`summary` makes the Result, and adds what only its caller knows. A revision replaces this run's own."""
    repros, case = verified.repros, verified.repros.case
    gate = case.gate
    assert gate
    sent = gate.trace(case.trace)
    # An invalid program may pass anywhere.
    history = History() if verdict.fault == "application" else verified.history
    platform, device = case.driver
    facts = {"Platform": platform.name, "Platform version": platform.version, "Device": device.name}
    facts |= {"Device version": device.version, "Driver version": device.driver_version}
    files = {
        "repro.c": _with_rate(repros.c, verified.c, case.failure).encode(),
        "repro.py": _with_rate(repros.python, verified.python, case.failure).encode(),
        **kernel_file(verified, sent),
        **repros.c.data_files,
        **repros.python.data_files,
        **repros.files,
        **trace_files(sent),
    }
    result = summary(
        calls_after=case.trace.call_count,
        failure=case.failure,
        fault=verdict.fault,
        evidence=verdict.evidence,
        reasons=tuple(_reasons(verified, verdict, history)),
        expected=code_due(case.claim),
        repro_c=verified.c,
        repro_py=verified.python,
        conditions=tuple(_conditions(case)),
        scrubbed=gate.is_scrubbed,
        remaining=(*privacy.remaining(sent), *(f"the variable {name}" for name in case.environment)),
        environment=case.shown_environment,
        lossy=case.trace.lossy,
        observed_with_ptrace=verified.traced,
        system={name: value for name, value in facts.items() if value} | verified.system,
        backtrace=verified.backtrace,
        other_drivers=verified.other_drivers,
        control=verified.control,
        regression=history.regression,
        fixed_in=history.fixed_in,
        mismatch=case.mismatch,
        build_log=case.build_log,
    )
    result = gate.result(for_maintainer(result, verified, verdict))
    withheld = gate.withheld(files, sent, result)
    files = {name: content for name, content in files.items() if name not in withheld}
    listings = [_listing(name, content) for name, content in files.items() if MODULE_FILE.fullmatch(name)]
    files |= {each.module + LISTING_SUFFIX: each.text.encode() for each in listings if each.text}
    result = replace_fields(result, files=(*files, "report.md", RESULT), withheld=listed(withheld))
    # The two accounts are searched as drafts; they then gain only what the audit says.
    audited = audit(gate.private_words, sent, result, files | _accounts(result, files, listings))
    source = privacy.remaining_source(sent, case.scrubbing.has_run and not options.keep_names, audited)
    result = replace_fields(result, audit=audited, remaining=(*source, *result.remaining))
    whole = replace(case.trace, ending=case.failure)
    kept = {f"{WITHHELD}/{name}": content for name, content in withheld.items()}
    kept |= {} if whole == sent else {f"{WHOLE}/{name}": data for name, data in trace_files(whole).items()}
    publish(options.output, work, files | _accounts(result, files, listings), kept, options.zip, is_revision)
    return result
