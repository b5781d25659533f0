"""What is to be judged."""

from dataclasses import dataclass
from functools import cached_property

from clmin.api.constants import CL, error_name
from clmin.api.model import Effect
from clmin.check.checker import check_trace
from clmin.check.finding import Finding
from clmin.failure.faults import C_LIBRARY
from clmin.failure.mismatch import Mismatch
from clmin.oclgrind.checker import valid_launches
from clmin.trace.failure import KERNEL_CODE, Failure, FailureKind
from clmin.trace.model import Call, Trace

SUCCESS = error_name(CL.SUCCESS)


def may_come_of_values(failure: Failure) -> bool:
    """Whether a value that a kernel computes can bring the failure about, as an index or a loop's end can."""
    if failure.kind is not FailureKind.SIGNAL or failure.heap_corruption:
        return failure.kind not in (FailureKind.EXIT, FailureKind.LEAK)
    module = failure.module or KERNEL_CODE
    is_in_driver = module != KERNEL_CODE and not C_LIBRARY.match(module) and failure.site is not None
    # No division may trap.
    return not (is_in_driver or failure.address == "stack" or failure.signal in ("SIGABRT", "SIGFPE"))


@dataclass(frozen=True)
class Claim:
    """That this trace shows this failure."""

    trace: Trace
    failure: Failure
    call_ids: tuple[int, ...] = ()  # in flight at the failure, the failing one first
    mismatch: Mismatch | None = None
    build_log: str | None = None
    is_minimal: bool = False  # the search tried to take each part away, so what is left bears on the failure

    @cached_property
    def findings(self) -> list[Finding]:
        return check_trace(self.trace)

    @cached_property
    def calls(self) -> dict[int, Call]:
        return {call.id: call for call in self.trace.calls}

    @cached_property
    def runs_kernels(self) -> bool:
        """Whatever a kernel does wrong, it cannot allocate."""
        return self.failure.kind is not FailureKind.LEAK and bool(valid_launches(self.trace))

    @property
    def code(self) -> str | None:
        """The status that the failing call returns, if that is the failure."""
        if self.mismatch and self.mismatch.of == "status":
            return str(self.mismatch.got)
        return self.failure.message if self.failure.kind is FailureKind.ERROR else None

    @property
    def is_about_value(self) -> bool:
        return self.failure.kind is FailureKind.MISMATCH and self.code is None

    @cached_property
    def failing(self) -> Call | None:
        """The call that gives the wrong answer, or does not return as it did in the recording."""
        named = [call for call in map(self.calls.get, self.call_ids) if call]
        if self.failure.thread == "driver":
            return next((call for call in named if call.in_flight), None)
        return next(iter(named), None)

    @property
    def is_refused_build(self) -> bool:
        codes = map(
            error_name, (CL.BUILD_PROGRAM_FAILURE, CL.COMPILE_PROGRAM_FAILURE, CL.LINK_PROGRAM_FAILURE)
        )
        return self.code in list(codes) and self.failing is not None and self.failing.does(Effect.COMPILES)

    def describe(self, finding: Finding) -> str:
        call = self.calls.get(finding.call_id)
        return (
            f"{call.name}: {finding.message}"
            if call and call.name not in finding.message
            else finding.message
        )
