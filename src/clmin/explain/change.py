"""What a workaround is. docs/extending.md says how to add one."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from clmin.api.model import Function
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Call, Trace


@dataclass(frozen=True)
class Scene:
    shrunk: Trace
    recording: Trace  # of a long one, its end
    failure: Failure
    platform: str

    @property
    def is_overflow(self) -> bool:
        return self.failure.address == "stack"

    @property
    def is_wrong_answer(self) -> bool:
        return self.failure.kind is FailureKind.MISMATCH


@dataclass(frozen=True)
class Change:
    """Keeps a program's meaning. It goes by functions and arguments, and so suits the whole recording too."""

    advice: str  # a thing to do, which is sent; so it quotes nothing but the shrunk trace
    apply: Callable[[Trace], Trace]  # the calls that it keeps must keep their `line`
    is_likely: bool = False  # the failure points at it, so it is tried early
    environment: Mapping[str, str | None] = field(default_factory=dict)
    kind: str = ""  # once a change holds, the later ones of its kind have nothing to add


Remedy: TypeAlias = Callable[[Scene], Iterator[Change]]


def each_call(change: Callable[[Call], Call]) -> Callable[[Trace], Trace]:
    """A call that the driver refused stays as it is."""
    return lambda trace: trace.with_calls(call if call.failed else change(call) for call in trace.calls)


def functions_of(calls: Iterable[Call]) -> list[Function]:
    """Returns those of the calls that were not refused, the nearest to the end first."""
    return list(dict.fromkeys(call.function for call in reversed(list(calls)) if not call.failed))
