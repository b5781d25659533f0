"""What a compiler is free to do to a value. If the failure goes without that, the driver may be right."""

from collections.abc import Iterator
from typing import NamedTuple

from clmin.api.model import Effect
from clmin.check.flow import Flow
from clmin.kernel.aliasing import aliasing_freely, may_change_pointer_type
from clmin.kernel.elements import coarsest_arithmetic
from clmin.kernel.parse.options import split_options
from clmin.kernel.parse.signatures import kernel_signatures
from clmin.trace.model import Call, Trace
from clmin.trace.values import as_bytes

_RELAXING_OPTIONS = (
    "-cl-fast-relaxed-math",
    "-cl-unsafe-math-optimizations",
    "-cl-finite-math-only",
    "-cl-no-signed-zeros",
    "-cl-mad-enable",
    "-cl-denorms-are-zero",
)
_UNFUSED = "#pragma OPENCL FP_CONTRACT OFF\n"


class Liberty(NamedTuple):
    doubt: str  # for the verdict
    withdrawn: Trace


def _without_relaxing(call: Call) -> Call:
    kept = (option for option in split_options(call.text("options")) if option not in _RELAXING_OPTIONS)
    return call.with_args(options=as_bytes(" ".join(kept)))


def _about_floats(trace: Trace) -> Iterator[Liberty]:
    if trace.calls_that(Effect.TAKES_SOURCE):
        doubt = "The failure goes with FP_CONTRACT OFF, and a compiler may fuse operations that round."
        yield Liberty(doubt, trace.with_sources(lambda text: _UNFUSED + text))
    builds = {call.id: call for call in trace.calls_that(Effect.COMPILES)}
    given = {option for call in builds.values() for option in split_options(call.text("options"))}
    if relaxing := " and ".join(option for option in _RELAXING_OPTIONS if option in given):
        doubt = f"The failure goes without {relaxing}, by which a compiler may change results."
        yield Liberty(doubt, trace.with_changes({i: _without_relaxing(call) for i, call in builds.items()}))


def _about_types(trace: Trace, flow: Flow) -> Iterator[Liberty]:
    given = [flow.root(call.object("arg_value")) for call in trace.calls_that(Effect.SETS_ARGUMENT)]
    is_given_twice = any(root and given.count(root) > 1 for root in given)
    if any(is_given_twice or may_change_pointer_type(text) for text in trace.sources):
        doubt = (
            "The failure goes if all types may alias, so a kernel may access the same memory through "
            "two types, which is undefined."
        )
        yield Liberty(doubt, trace.with_sources(aliasing_freely))


def _has_floats(trace: Trace) -> bool:
    return any(
        coarsest_arithmetic(text, "", kernel) for text in trace.sources for kernel in kernel_signatures(text)
    )


def liberties(trace: Trace, read_id: int | None = None) -> Iterator[Liberty]:
    """`read_id` is the call that gives a wrong value to the host, if that is the failure."""
    flow = Flow(trace)
    if _has_floats(trace) if read_id is None else flow.read_by(read_id).arithmetic:
        yield from _about_floats(trace)
    yield from _about_types(trace, flow)
