"""Variable names for a repro. None comes from the trace, whose names are untrusted text."""

from collections import Counter
from collections.abc import Collection

from clmin.plan import steps as s
from clmin.render.program import Subject
from clmin.render.survey import flattened
from clmin.trace.blobs import content_hash

_STEMS = {"map": "mapped", "host": "host_data", "sizes": "binary_sizes"}


def data_file_name(content: bytes) -> str:
    """Both repros share a file that holds the same data."""
    return f"data-{content_hash(content)[:8]}.bin"


class Names:
    """`buffer` when a repro shows one buffer; `buffer1`, `buffer2` when it shows more."""

    def __init__(self, subject: Subject, shown: Collection[str]) -> None:
        stems = {name: _STEMS.get(kind, kind) for name, kind in subject.kinds.items() if name in shown}
        for step in flattened(step for lane in subject.plan.lanes for step in lane.steps):
            if isinstance(step, s.Invoke) and step.function.creates == "mem" and step.result in stems:
                stems[step.result] = "image" if "Image" in step.function.name else "buffer"
        totals = Counter(stems.values())
        self._counts: Counter[str] = Counter()
        self._given = {name: self._next(stem, totals[stem] > 1) for name, stem in stems.items()}

    def of(self, variable: str) -> str:
        if variable not in self._given:
            self._given[variable] = self.fresh("output")
        return self._given[variable]

    def fresh(self, stem: str) -> str:
        """A name for a helper value, such as `source` or `region`."""
        return self._next(stem, self._counts[stem] > 0)

    def _next(self, stem: str, numbered: bool) -> str:
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem]}" if numbered else stem
