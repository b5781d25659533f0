"""The bytes behind a buffer, an image, an SVM block or host memory, shared by all their views."""

from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass

from msgspec import Struct

from clmin.check.model.order import Command


class Span(Struct, frozen=True, gc=False):
    start: int
    end: int
    solid: bool = True  # False for a rectangle with gaps between its rows


class Use(Struct, frozen=True):
    """An access by a command that is not known to be complete."""

    command: Command
    start: int
    end: int
    writes: bool
    solid: bool
    certain: bool  # a kernel, for one, only may touch its arguments
    is_named: bool = True  # the command was given the memory, and not just a way to it


@dataclass(slots=True, eq=False)
class Mapping:
    owner: str
    reach: Span  # all of the owner, which counts as mapped whatever the span
    storage: "Storage"
    span: Span
    writable: bool
    command: Command
    active: bool = True
    written: bool = False


class Storage:
    __slots__ = ("_edges", "freed_by", "links", "mappings", "name", "size", "targets", "uses")

    def __init__(self, name: str, size: int, filled: bool = False) -> None:
        self.name = name
        self.size = size
        self.freed_by: int | None = None
        self.uses: list[Use] = []
        self.mappings: dict[Mapping, None] = {}  # the active ones, oldest first
        self.links: dict[int, Storage] = {}  # the SVM pointers stored here, by offset
        self.targets: Counter[Storage] | None = None  # the values of `links`
        self._edges = [0, size] if filled else []  # start, end, start, end... of the filled ranges

    def is_filled(self, start: int, end: int) -> bool:
        index = bisect_right(self._edges, start)
        return start >= end or (index % 2 == 1 and end <= self._edges[index])

    def fill(self, start: int, end: int) -> None:
        edges = self._edges
        if start < end and not (edges and edges[0] <= start and end <= edges[1]):
            first, last = bisect_left(edges, start), bisect_right(edges, end)
            edges[first:last] = [start] * (1 - first % 2) + [end] * (1 - last % 2)

    def unfill(self, start: int, end: int) -> None:
        edges = self._edges
        if start < end:
            first, last = bisect_left(edges, start), bisect_right(edges, end)
            edges[first:last] = [start] * (first % 2) + [end] * (last % 2)

    def link(self, offset: int, target: "Storage") -> None:
        self.unlink(offset, offset + 1)
        if self.targets is None:
            self.targets = Counter()
        self.links[offset] = target
        self.targets[target] += 1

    def unlink(self, start: int, end: int) -> None:
        """Forgets the pointers that a write replaces."""
        links, targets = self.links, self.targets
        if not targets:
            return
        offsets = range(start, end) if end - start < len(links) else list(links)
        for offset in offsets:
            if start <= offset < end and offset in links:
                target = links.pop(offset)
                targets[target] -= 1
                if not targets[target]:
                    del targets[target]
