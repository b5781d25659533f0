"""Where the specification says what the verdict rests on."""

import re

from clmin.api.model import Effect
from clmin.check.finding import Finding
from clmin.render.result import Citation
from clmin.verdict.certificate import Verdict
from clmin.verdict.claim import Claim

_SPECIFICATIONS = "https://registry.khronos.org/OpenCL/specs/3.0-unified/html"
_LANGUAGE = Citation("the OpenCL C specification", f"{_SPECIFICATIONS}/OpenCL_C.html")
_PRINTF = Citation(f"printf, in {_LANGUAGE.section}", f"{_LANGUAGE.url}#printf")
_KHRONOS_FUNCTION = re.compile(r"cl\w*([a-z]|IL|\dD|KHR)")  # a vendor's is in a document of its own


def _of_function(name: str | None) -> Citation | None:
    if not (name and _KHRONOS_FUNCTION.fullmatch(name)):
        return None
    return Citation(f"{name}, in the OpenCL API specification", f"{_SPECIFICATIONS}/OpenCL_API.html#{name}")


def citation(claim: Claim, verdict: Verdict) -> Citation | None:
    for violation in verdict.blamed:
        if not isinstance(violation.finding, Finding):
            return _LANGUAGE
        if call := claim.calls.get(violation.finding.call_id):
            return _of_function(call.name)
    if (wrong := claim.mismatch) and claim.is_about_value and claim.runs_kernels and not wrong.query:
        return _PRINTF if wrong.of == "output" else _LANGUAGE
    if claim.failure.thread == "driver":
        return next((_of_function(call.name) for call in claim.trace.calls_that(Effect.LAUNCHES)), None)
    return _of_function(claim.failing.name if claim.failing else None)
