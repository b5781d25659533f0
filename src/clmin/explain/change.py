"""What a workaround is. CONTRIBUTING.md says how to add one."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from clmin.api.drivers import Switch
from clmin.api.model import Effect, Function
from clmin.api.workarounds import Rules
from clmin.kernel.parse.source import parse
from clmin.rerun.rules import as_toml
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import USUAL_STACK, Call, Thread, Trace, source_text
from clmin.trace.values import as_text


@dataclass(frozen=True)
class Scene:
    shrunk: Trace
    recording: Trace  # of a long one, its end
    failure: Failure
    platform: str
    ruled_out: Collection[Switch] = ()  # repro.c is known to fail with these

    @property
    def is_overflow(self) -> bool:
        """A large frame jumps past the end of a stack, and then ends like any other bad address."""
        sizes = (self.shrunk.threads.get(call.thread, Thread()).stack for call in self.shrunk.calls)
        is_cramped = self.failure.kind is FailureKind.SIGNAL and any(0 < size < USUAL_STACK for size in sizes)
        return self.failure.address == "stack" or is_cramped

    @property
    def is_wrong_answer(self) -> bool:
        return self.failure.kind is FailureKind.MISMATCH

    @property
    def has_damaged_heap(self) -> bool:
        """A change to where memory lies, or to whether it is freed, would then only hide the damage."""
        return (
            bool(self.failure.heap_corruption or self.shrunk.setting("malloc_checks"))
            and not self.is_overflow
        )

    @cached_property
    def own_sources(self) -> list[str]:
        """Those of the shrunk trace's programs, as the application gave them."""
        lines = {call.line for call in self.shrunk.calls_that(Effect.TAKES_SOURCE)}
        recorded = self.recording.calls_that(Effect.TAKES_SOURCE)
        return list(dict.fromkeys(source_text(call) for call in recorded if call.line in lines))

    @cached_property
    def own_kernels(self) -> list[str]:
        """The application's names for the kernels that the shrunk trace makes."""
        lines = {call.line for call in self.shrunk.calls_that(Effect.MAKES_KERNELS)}
        made = (call for call in self.recording.calls_that(Effect.MAKES_KERNELS) if call.line in lines)
        return list(filter(None, dict.fromkeys(call.text("kernel_name") for call in made)))

    def mark_of(self, source: str) -> str:
        """Returns a kernel's name by which that program is told from the application's others, or ""."""
        names = (*self.own_kernels, *(each.name for each in parse(source).functions if each.is_kernel))
        others = [text for text in self.recording.sources if text not in self.own_sources]
        return next((n for n in names if n in source and not all(n in text for text in others)), "")


@dataclass(frozen=True)
class Change:
    """Keeps a program's meaning. It goes by functions and arguments, and so suits the whole recording too."""

    advice: str  # a thing to do, which is sent; so it quotes nothing but the shrunk trace
    # Rules where it can be made from outside. The calls that an edit keeps must keep their `line`.
    how: Rules | Callable[[Trace], Trace]
    is_likely: bool = False  # the failure points at it, so it is tried early
    kind: str = ""  # once a change holds, the later ones of its kind have nothing to add
    details: tuple[str, ...] = ()  # for the user alone, as they may quote the application

    @property
    def rules(self) -> Rules | None:
        return self.how if isinstance(self.how, Rules) else None

    @property
    def is_broad(self) -> bool:
        """Whether it changes how whole programs are compiled."""
        return bool(
            self.rules and (self.rules.environment or any(each.add_options for each in self.rules.program))
        )

    @property
    def needs_new_process(self) -> bool:
        rules = self.rules or Rules()
        return bool(rules.environment or rules.unset or rules.stack_mebibytes)

    def for_any_program(self) -> "Change":
        """Shrinking has taken the application's names away."""
        if not self.rules:
            return self
        programs = tuple(replace(each, containing="") for each in self.rules.program)
        return replace(self, how=replace(self.rules, program=programs))

    def apply(self, trace: Trace) -> Trace:
        if not isinstance(self.how, Rules):
            return self.how(trace)
        return trace.with_workaround(as_text(as_toml(self.how)))


Remedy: TypeAlias = Callable[[Scene], Iterator[Change]]


def each_call(change: Callable[[Call], Call]) -> Callable[[Trace], Trace]:
    """A call that the driver refused stays as it is."""
    return lambda trace: trace.with_calls(call if call.failed else change(call) for call in trace.calls)


def functions_of(calls: Iterable[Call]) -> list[Function]:
    """Returns those of the calls that were not refused, the nearest to the end first."""
    return list(dict.fromkeys(call.function for call in reversed(list(calls)) if not call.failed))
