"""How a trace fails, in the form in which the failures of different programs are compared."""

import msgspec

from clmin.failure import messages
from clmin.failure.mismatch import Mismatch
from clmin.failure.target import Target
from clmin.replay.devices import needed_objects
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Trace

# What a kernel computes or prints differs from program to program, so only the kind of answer is kept.
_COMPUTED = {"data": "wrong data", "output": "wrong output"}


class Signature(msgspec.Struct, frozen=True):
    failure: Failure
    driver: tuple[str, ...] = ()  # the recorded platforms and devices, with their versions
    answer: str = ""  # of a mismatch: what is wrong

    def matches(self, other: "Signature") -> bool:
        """Whether each, as the target of a shrink, would accept the other."""
        pairs = ((self.failure, other.failure), (other.failure, self.failure))
        is_same = all(Target(wanted).in_another_program().matches(seen) for wanted, seen in pairs)
        return is_same and (self.driver, self.answer) == (other.driver, other.answer)

    @property
    def names_a_place(self) -> bool:
        """Whether it points into the driver: at an instruction, or at an assertion."""
        failure = self.failure
        is_assertion = messages.explicit_message(failure.message or "") is not None
        return not failure.heap_corruption and (failure.site is not None or is_assertion)

    @property
    def is_vague(self) -> bool:
        """Whether it says only that the process died or hung, as any kernel can make it do."""
        return self.failure.stops_the_process and not self.names_a_place

    @property
    def is_computed(self) -> bool:
        """Whether a kernel gave a wrong result, which looks the same whatever the cause."""
        return self.answer in _COMPUTED.values()

    def detail(self) -> str:
        """Returns what tells it from other failures with the same headline."""
        failure = self.failure
        message = failure.message if failure.kind is not FailureKind.ERROR else None
        return "; ".join(filter(None, (self.answer, failure.place, message, failure.diagnostic)))


def signature_of(failure: Failure, mismatch: Mismatch | None, driver: tuple[str, ...]) -> Signature:
    if failure.kind not in (FailureKind.SIGNAL, FailureKind.EXIT, FailureKind.ERROR):
        # Any other message is not the driver's, and quotes one program's values.
        failure = failure.forgetting("message")
    return Signature(failure, driver, _answer(mismatch) if mismatch else "")


def driver_of(trace: Trace) -> tuple[str, ...]:
    described = (trace.descriptions[name] for name in needed_objects(trace))
    facts = ((about.name, about.version, about.driver_version) for about in described)
    return tuple(sorted({" ".join(filter(None, each)) for each in facts}))


def _answer(mismatch: Mismatch) -> str:
    if mismatch.of == "status":
        return f"{mismatch.got} where {mismatch.expected} is expected"
    return f"a wrong answer to {mismatch.query}" if mismatch.query else _COMPUTED[mismatch.of]
