"""Puts several versions of one program into one source, since a small build costs much the same for all."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from clmin.api import host
from clmin.api.model import Effect, Role
from clmin.kernel.facts.findings import Position
from clmin.kernel.parse.source import parse
from clmin.kernel.parse.tokens import rewritten
from clmin.run.priming import can_prime
from clmin.trace.dependencies import Dependencies
from clmin.trace.model import Call, Trace, source_text, with_source
from clmin.trace.values import as_bytes


def _shared(trace: Trace) -> set[int]:
    """Returns the ids of the calls up to the build, which a batch makes once."""
    settings = trace.calls_to(host.SET)
    return Dependencies(trace).closure(call.id for call in (*trace.calls_that(Effect.COMPILES), *settings))


def can_batch(trace: Trace) -> bool:
    """Whether it is one plain program, whose kernels can run after those of another version."""
    programs = [call for call in trace.calls if call.function.creates == "program"]
    makers, source = trace.calls_that(Effect.MAKES_KERNELS), parse("".join(trace.sources))
    shared = _shared(trace)
    lasting = {name for call in trace.calls if call.id in shared for name in call.defines}
    return (
        len(programs) == len(trace.sources) == len(trace.calls_that(Effect.COMPILES)) == 1
        and all(directive.name == "pragma" for directive in source.directives.values())
        and bool(makers)
        and all(call.text("kernel_name") for call in makers)
        and not any(call.thread or call.callback or call.loop for call in trace.calls)
        and not any(call.function.role is Role.RELEASE and lasting & {*call.uses} for call in trace.calls)
        and can_prime(trace)
    )


def _own(name: str, number: int) -> str:
    return f"{name}_{number}"


def _renamed_source(text: str, number: int) -> str:
    source = parse(text)
    names = {source.text_at(index) for item in source.items for index in item.names}
    return rewritten(
        text, ((token, _own(token.text, number)) for token in source.tokens if token.text in names)
    )


@dataclass(frozen=True)
class Batch:
    """The versions must differ only in their source, and in the arguments of their kernels."""

    opening: Trace  # up to the build of all
    parts: tuple[dict[int, Call], ...]  # the further calls of each version, by the ids that they had
    first_lines: tuple[int, ...]  # of each version in the source

    @classmethod
    def of(cls, versions: Sequence[Trace]) -> "Batch":
        texts = [_renamed_source(each.sources[0], number) for number, each in enumerate(versions)]
        text = "\n".join(texts)
        shared = _shared(versions[0])
        calls = [call for call in versions[0].calls if call.id in shared]
        lasting = {name for call in calls for name in call.defines}
        stride = 1 + max(each.calls[-1].id for each in versions)

        def own(call: Call, number: int) -> Call:
            if name := call.text("kernel_name"):
                call = call.with_args(kernel_name=as_bytes(_own(name, number)))
            call = call.renamed(lambda name: name if name in lasting else _own(name, number))
            return call.changed(id=call.id + stride * (number + 1), until=0)

        return cls(
            versions[0].with_calls(with_source(call, text) if source_text(call) else call for call in calls),
            tuple(
                {call.id: own(call, number) for call in each.calls if call.id not in shared}
                for number, each in enumerate(versions)
            ),
            tuple(accumulate((each.count("\n") + 1 for each in texts[:-1]), initial=1)),
        )

    def version_at(self, place: Position) -> int | None:
        return bisect_right(self.first_lines, place.line) - 1 if place.line and not place.header else None

    def starting_at(self, first: int) -> Trace:
        """The source is the same wherever it starts, so the driver's cache has the build."""
        later = (call for part in self.parts[first:] for call in part.values())
        return self.opening.with_calls([*self.opening.calls, *later])
