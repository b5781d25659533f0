"""What a finding of each rule can bear on. A rule that says nothing here may cause any failure."""

from collections.abc import Callable
from dataclasses import dataclass

from clmin.api.model import Effect
from clmin.api.table import has_effect
from clmin.trace.failure import Failure, FailureKind


def _never(failure: Failure, runs_kernel: bool = False) -> bool:
    return False


def _always(failure: Failure, runs_kernel: bool) -> bool:
    return True


def _through_data(failure: Failure, runs_kernel: bool) -> bool:
    # An assertion, or a stack that overflows, is not what bad data does to a kernel.
    is_assertion = failure.signal == "SIGABRT" and not failure.heap_corruption
    is_compiler_like = is_assertion or failure.address == "stack"
    return failure.kind is FailureKind.MISMATCH or (runs_kernel and not is_compiler_like)


def _through_kernel(failure: Failure, runs_kernel: bool) -> bool:
    return runs_kernel and _through_data(failure, runs_kernel)


def _at_exit(failure: Failure, runs_kernel: bool) -> bool:
    return bool(failure.at_exit)


def _is_about_answer(failure: Failure, runs_kernel: bool) -> bool:
    return failure.kind in (FailureKind.ERROR, FailureKind.MISMATCH, FailureKind.CUSTOM)


def _refused_build(failure: Failure, runs_kernel: bool) -> bool:
    is_build = failure.call is None or has_effect(failure.call, Effect.COMPILES)
    return is_build and _is_about_answer(failure, runs_kernel)


def _is_memory_fault(failure: Failure) -> bool:
    return failure.signal in ("SIGSEGV", "SIGBUS") and failure.address != "stack"


@dataclass(frozen=True)
class Traits:
    may_cause: Callable[[Failure, bool], bool] = _always  # as a caution; the flag says that a kernel runs
    explains: Callable[[Failure], bool] = _never
    # A call that is not in the trace may have made, retained, set, built, mapped or ordered what it misses.
    may_come_from_gap: bool = False
    depends_on_data: bool = False
    is_about_module: bool = False
    is_race: bool = False  # between its call and the related one


def _each(rules: str, traits: Traits) -> dict[str, Traits]:
    return dict.fromkeys(rules.split(), traits)


TRAITS: dict[str, Traits] = {
    **_each("failed-event callback-never-runs empty-transfer", Traits(_never)),
    "uninitialised": Traits(_through_data),
    **_each("misaligned-host-memory undeclared-svm aliased-arguments image-access", Traits(_through_kernel)),
    **_each(
        """wild-handle wild-pointer use-after-release over-release released-argument bad-free unset-argument
        not-built bad-unmap not-mapped never-completes released-in-use released-too-early
        freed-host-memory""",
        Traits(may_come_from_gap=True),
    ),
    "unordered": Traits(may_come_from_gap=True, is_race=True),
    "unfinished": Traits(_at_exit),
    "no-argument-info": Traits(_is_about_answer),
    "missing-header": Traits(_refused_build),
    "unflushed": Traits(_never, lambda failure: failure.kind is FailureKind.HANG, may_come_from_gap=True),
    "leak": Traits(explains=lambda failure: failure.kind is FailureKind.LEAK),
    "freed-svm": Traits(explains=_is_memory_fault, depends_on_data=True),
    "unchecked-binary": Traits(is_about_module=True),
}
