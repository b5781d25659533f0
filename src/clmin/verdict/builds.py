"""Why a driver may be right to refuse a build that breaks no rule."""

import re
from collections.abc import Iterator
from dataclasses import replace

from clmin.api.drivers import MISSING_HEADER, SOURCE_POSITION
from clmin.api.model import Effect
from clmin.check.duties import codes_due
from clmin.kernel.facts import compiler, macros
from clmin.kernel.facts.compiler import Dialect, NotCompiled, Unit
from clmin.kernel.facts.findings import Level
from clmin.kernel.facts.program import CompiledProgram
from clmin.oclgrind.programs import units_of
from clmin.plan.includes import relocated
from clmin.verdict.claim import Claim

_OPTIONAL_OPTIONS = re.compile(r"-cl-std=CL[23]|-Werror|-cl-fp32")
# In IR: an image or a pipe, a sub-group, or an array that may not fit.
_NEEDS_MORE = re.compile(r"ocl_|%opencl\.|sub_group|\[\d{4,} x |\[\d+ x \[")


def errors_in_source(build_log: str | None) -> list[str]:
    """Returns the lines in which the driver's compiler objects to the program's own text."""
    lines = (line for line in (build_log or "").splitlines() if "error" in line.lower())
    return [line for line in lines if SOURCE_POSITION.search(line) and not MISSING_HEADER.search(line)]


def _beyond_every_device(unit: Unit, is_valid_call: bool) -> Iterator[str]:
    # An option that is no option at all has a code of its own, and is no reason for another.
    if (is_valid_call and compiler.unknown_options(unit.options)) or _OPTIONAL_OPTIONS.search(unit.options):
        yield "it has an option that a device need not support"
    if macros.consulted_macros(unit.whole_text, unit.options):
        yield "it tests a macro that the driver may define"
    try:
        program = replace(CompiledProgram.of(unit, Dialect()), launched=frozenset({""}))
    except NotCompiled as refusal:
        yield "it needs more than core OpenCL C 1.2" if refusal.error else str(refusal)
        return
    yield from (f"it {each.what}" for each in program.findings() if each.level is not Level.OPEN_VALUE)
    if _NEEDS_MORE.search(program.ir):
        yield "it has images, pipes, sub-groups or a large array"


def doubts_about_build(claim: Claim) -> Iterator[str]:
    if errors_in_source(claim.build_log):
        yield "The compiler objects to the source itself. It may use a feature that is optional."
    if claim.trace.calls_that(Effect.TAKES_CODE):
        yield "The program comes from a binary or IL, which a device need not support."
    trace = relocated(claim.trace)
    is_valid_call = not claim.failing or codes_due(claim.trace, claim.failing.id).may_succeed
    for _, unit in units_of(trace, trace.calls_that(Effect.COMPILES)):
        for why in _beyond_every_device(unit, is_valid_call):
            yield f"A device may refuse the program: {why}."
