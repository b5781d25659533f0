"""Where a block lies among its pages."""

from dataclasses import dataclass

from clmin.trace.values import Memory

_PAGE = 4096
_LARGEST_GUARD = 64 << 20


@dataclass(frozen=True)
class Placement:
    """The block is padded on both sides. With a guard the whole ends at a page; without, it starts at one."""

    before: int = 0
    after: int = 0
    guard: int = 0  # unreadable bytes that follow


def placement_of(memory: Memory, guard_pages: bool) -> Placement | None:
    """None when any address will do."""
    if memory.readable is not None:
        # All that the call claims is unreadable, since a copy may start from the far end.
        return Placement(guard=min(max(memory.size - memory.readable, _PAGE), _LARGEST_GUARD))
    if memory.page_offset is None:
        return Placement(guard=_PAGE) if guard_pages else None
    if guard_pages:
        return Placement(after=-(memory.page_offset + memory.size) % _PAGE, guard=_PAGE)
    return Placement(before=memory.page_offset)
