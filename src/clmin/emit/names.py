"""Variable names for a repro. None comes from the trace, whose names are untrusted text."""

from collections import Counter
from collections.abc import Iterator

from clmin.emit.program import Subject
from clmin.plan import steps as s
from clmin.trace.blobs import content_hash
from clmin.trace.values import Ref

_STEMS = {"map": "mapped", "host": "host_data", "sizes": "binary_sizes"}


def data_file_name(content: bytes) -> str:
    """Both repros share a file that holds the same data."""
    return f"data-{content_hash(content)[:8]}.bin"


def variables_read(step: s.Step) -> Iterator[str]:
    if isinstance(step, s.Invoke):
        for operand in (part for whole in step.operands for part in s.operands_in(whole)):
            if isinstance(operand, Ref | s.BinaryLength):
                yield operand.name
            elif isinstance(operand, s.BinaryRoom):
                yield operand.sizes
    elif isinstance(step, s.Store):
        yield from (step.to.name, *(ref.name for _, ref in step.data.pointers))
    elif isinstance(step, s.Expect):
        yield step.at.name


class Names:
    """`buffer` when a repro has one buffer; `buffer1`, `buffer2` when it has more."""

    def __init__(self, subject: Subject) -> None:
        self.kinds = subject.kinds
        self.used = {name for step in subject.plan.steps() for name in variables_read(step)}
        self._stems = {name: _STEMS.get(kind, kind) for name, kind in subject.kinds.items()}
        for step in subject.plan.steps():
            if isinstance(step, s.Invoke) and step.function.creates == "mem":
                self._stems[step.result] = "image" if "Image" in step.function.name else "buffer"
        self._totals = Counter(self._stems.values())
        self._counts: Counter[str] = Counter()
        self._given = {name: self._next(stem, self._totals[stem] > 1) for name, stem in self._stems.items()}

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
