"""What other drivers say of a wrong answer, and what that proves."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from clmin.api.answers import BUILD_ERRORS, LIMIT_ERRORS
from clmin.api.constants import error_name
from clmin.api.drivers import MISSING_HEADER, SOURCE_POSITION
from clmin.api.model import Effect
from clmin.check.samplers import may_be_inexact
from clmin.kernel.macros import consulted_macros
from clmin.kernel.parse.options import split_options
from clmin.kernel.parse.tokens import flat_tokens
from clmin.trace.model import Trace

# Words of what a device need not have.
_OPTIONAL = re.compile(
    r"(?:double|half)\d*|image\w+_t|sampler_t|pipe|generic|queue_t|asm|__asm\w*|EXTENSION"
    r"|(?:cl|atom|atomic|intel|amd|arm|sub_group|get_sub_group|work_group|__builtin)_\w+"
)
_STANDARD_OPTION = re.compile(
    r"-[DI].*|-w|-cl-std=CL1\.[012]|-cl-(?:opt-disable|mad-enable|no-signed-zeros|unsafe-math-optimizations"
    r"|finite-math-only|fast-relaxed-math|single-precision-constant|denorms-are-zero|kernel-arg-info)"
    r"|-create-library|-enable-link-options",
    re.DOTALL,
)
_LEFT_TO_THE_DEVICE = re.compile(r"native_\w+|\w*sub_group\w*|get_enqueued_local_size|FP_ILOGB\w+|nan")


@dataclass(frozen=True)
class Testimony:
    call_id: int | None = None  # the call whose status is the failure
    got: int = 0
    expected: int = 0
    may_be_rounding: bool = False  # integers or untyped data that come out of floating-point arithmetic
    may_be_padding: bool = False
    liberties: tuple[str, ...] = ()  # what a compiler may do, and without which the failure goes
    build_log: str | None = None
    passing: tuple[str, ...] = ()  # the drivers on which the repro's calls pass, and those where they fail
    failing: tuple[str, ...] = ()
    passing_weight: float = 0
    failing_weight: float = 0

    @property
    def is_disputed(self) -> bool:
        return bool(self.failing) and self.failing_weight >= self.passing_weight

    def reasons(self) -> Iterator[str]:
        if self.passing:
            yield f"The same calls pass on {', '.join(self.passing)}."
        if self.failing:
            yield f"They fail on {', '.join(self.failing)} too."


def _words(trace: Trace) -> set[str]:
    return {token.text for source in trace.sources for token in flat_tokens(source)}


def doubts_about_values(trace: Trace, testimony: Testimony) -> Iterator[str]:
    if testimony.is_disputed:
        yield "The other drivers do not agree on the right answer."
    if testimony.may_be_rounding:
        yield "The value is compared exactly, though it comes of floating-point arithmetic, which may round."
    elif testimony.may_be_padding:
        yield "The type of the data is not known, so the byte may be padding."
    yield from testimony.liberties
    if left := sorted(filter(_LEFT_TO_THE_DEVICE.fullmatch, _words(trace))):
        yield f"A kernel uses {left[0]}, whose result the specification leaves to the device."
    if trace.launches_kernels and may_be_inexact(trace):
        yield "A sampler filters or has normalised coordinates, whose precision is left to the device."
    options = " ".join(call.text("options") for call in trace.calls_that(Effect.COMPILES))
    if asked := sorted(name for text in trace.sources for name in consulted_macros(text, options)):
        yield f"The source depends on {asked[0]}, which drivers may define differently."


def doubts_about_status(trace: Trace, testimony: Testimony, has_headers: bool) -> Iterator[str]:
    """For a call that breaks no rule known to clmin."""
    got = error_name(testimony.got)
    if testimony.expected:
        yield f"clmin knows no rule by which the call must return {error_name(testimony.expected)}."
    elif testimony.got in LIMIT_ERRORS or not testimony.passing:
        yield f"A driver may return {got} for reasons that clmin does not check, such as a device's limits."
    elif testimony.got in BUILD_ERRORS:
        yield from _doubts_about_build(trace, testimony.build_log or "", has_headers)
        if testimony.is_disputed:
            yield "The other drivers do not agree on whether the program builds."
    elif testimony.failing or testimony.passing_weight <= 1:
        yield f"The call may be invalid in a way that clmin does not check, and {got} the right answer."


def _errors_in_source(log: str) -> list[str]:
    return [line for line in log.splitlines() if "error" in line.lower() and SOURCE_POSITION.search(line)]


def is_rightly_refused(testimony: Testimony) -> bool:
    """Whether a compiler objects to the source, two others refuse it too, and none accepts it."""
    is_unanimous = len(testimony.failing) > 1 and not testimony.passing
    return (
        testimony.got in BUILD_ERRORS and is_unanimous and bool(_errors_in_source(testimony.build_log or ""))
    )


def _doubts_about_build(trace: Trace, log: str, has_headers: bool) -> Iterator[str]:
    if not all(has_headers and MISSING_HEADER.search(line) for line in _errors_in_source(log)):
        yield "The compiler objects to the source itself. It may use a feature that is optional."
    if optional := sorted(filter(_OPTIONAL.fullmatch, _words(trace))):
        yield f"The source uses {optional[0]}, which a device need not support."
    options = (option for call in trace.calls for option in split_options(call.text("options")))
    if unusual := [option for option in options if not _STANDARD_OPTION.fullmatch(option)]:
        yield f"The build has the option {unusual[0]}, which a device need not support."
    if trace.calls_that(Effect.TAKES_CODE):
        yield "The program comes from a binary or IL, which a device need not support."
