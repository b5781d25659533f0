"""Decides whether a Failure is the one being shrunk."""

from dataclasses import dataclass

from clmin.failure import messages
from clmin.failure.faults import C_LIBRARY
from clmin.trace.failure import KERNEL_CODE, Failure, FailureKind

_MOST_MESSAGES = 5


def _in_heap_family(failure: Failure) -> bool:
    in_allocator = failure.signal == "SIGSEGV" and bool(C_LIBRARY.match(failure.module or ""))
    return bool(failure.heap_corruption) or (in_allocator and failure.address != "null")


@dataclass(frozen=True)
class Target:
    """A failure, less what varies between its runs. Fields count where both sides have observed them."""

    failure: Failure
    is_any_build: bool = False

    def matches(self, seen: Failure) -> bool:
        wanted = self.failure
        if wanted.kind != seen.kind:
            return False
        if wanted.heap_corruption or (self.is_any_build and seen.heap_corruption):
            # A damaged heap is noticed anywhere, and in another process may as well lead to a bad address.
            both = (wanted, seen)
            return all(_in_heap_family(f) or (self.is_any_build and f.signal == "SIGSEGV") for f in both)
        facts, got = wanted.facts(), seen.facts()
        # Some drivers run work-groups on whichever thread is free, the waiting caller's included.
        varying = {"call", "thread"} if wanted.module == seen.module == KERNEL_CODE else set()
        for name in facts.keys() & got.keys() - {"calls"} - varying:
            if name == "message":
                is_same = self._has_message(seen.message)
            else:
                # Other threads may be stuck behind the call that hangs, or may just have been busy.
                is_same = facts[name] == got[name] or (name == "call" and wanted.call in seen.calls)
            if not is_same:
                return False
        return True

    def _has_message(self, said: str | None) -> bool:
        if self.failure.message is None or said is None:
            # Whatever a driver happened to print earlier does not tell a silent abort from another.
            return self.failure.message is None and not messages.explicit_message(said or "")
        plain = messages.without_numbers if self.is_any_build else str
        return plain(said) in plain(self.failure.message).split("\n")

    def in_another_program(self) -> "Target":
        """Returns what holds in another process image, where a bad address can land in another mapping."""
        return Target(self.failure.forgetting("code")) if self.failure.address == "other" else self

    def on_another_build(self) -> "Target":
        """Returns what holds if the driver was built differently, as the recorded one may have been."""
        return Target(self.failure.forgetting("code", "module", "site"), is_any_build=True)

    def is_variation(self, seen: Failure) -> bool:
        """Whether the very same trace, ending so, is still taken to show this failure."""
        wanted = self.failure
        in_same_place = (wanted.call, wanted.thread) == (seen.call, seen.thread)
        is_heap = wanted.heap_corruption or seen.heap_corruption
        is_same_code = wanted.kind == seen.kind is FailureKind.ERROR and in_same_place
        return is_same_code or (
            wanted.kind == seen.kind is FailureKind.SIGNAL and bool(in_same_place or is_heap)
        )

    def is_at_another_address(self, seen: Failure) -> bool:
        """Whether the driver's very same instruction faulted, on a pointer that held other garbage.

        The C library's instructions serve many callers, and a kernel's move with each edit.
        """
        wanted = self.failure
        is_drivers = wanted.module not in (None, KERNEL_CODE) and not C_LIBRARY.match(wanted.module or "")
        is_placed = is_drivers and wanted.site is not None and wanted.site == seen.site
        has_pointer = "stack" not in (wanted.address, seen.address)
        return is_placed and has_pointer and Target(wanted.forgetting("code", "address")).matches(seen)

    def widened(self, seen: Failure) -> "Target":
        """Returns the target without the fields in which `seen` differs."""
        wanted = self.failure
        if wanted.heap_corruption or seen.heap_corruption:
            return Target(Failure(FailureKind.SIGNAL, wanted.signal, heap_corruption=True))
        got = seen.facts()
        facts = {name: value for name, value in wanted.facts().items() if got.get(name, value) == value}
        # One race can hit several assertions, but that is no reason to accept any other.
        said = dict.fromkeys(f"{wanted.message or ''}\n{seen.message or ''}".strip().splitlines())
        if wanted.signal == seen.signal and 0 < len(said) <= _MOST_MESSAGES:
            facts["message"] = "\n".join(said)
        return Target(Failure.seen(**facts))
