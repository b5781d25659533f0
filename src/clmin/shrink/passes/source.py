"""Kernel source: lets the kernel package edit each program, and makes the calls follow."""

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from clmin.api.model import Role
from clmin.kernel.edit import Edit
from clmin.kernel.signatures import kernel_signatures
from clmin.kernel.tokens import count_tokens
from clmin.oracle.signature import KERNEL_CODE
from clmin.shrink.order import source_text
from clmin.shrink.shrinker import Shrinker
from clmin.trace.dependencies import without
from clmin.trace.model import Call, Trace
from clmin.trace.values import Memory, as_bytes

# A vendor reads a dozen lines at a glance, and every edit costs a cold build. So such a source gets
# only the boldest edits, unless the user asks for more.
_SHORT_SOURCE_TOKENS, _EDITS_FOR_SHORT_SOURCE = 100, 2


class _EnoughEdits(Exception):
    pass


class _Program:
    """One program made from source, as it stands in the best trace."""

    def __init__(self, shrinker: Shrinker, creation: Call) -> None:
        self._shrinker, self._id, self._name = shrinker, creation.id, creation.returned
        self.edits_left: int | None = None

    @property
    def text(self) -> str:
        return next(source_text(call) for call in self._shrinker.best.calls if call.id == self._id)

    def _builds(self) -> list[Call]:
        calls = self._shrinker.best.calls
        return [
            call
            for call in calls
            if call.function.role is Role.BUILD and call.object("program") == self._name
        ]

    @property
    def options(self) -> str:
        return next((call.text("options") for call in self._builds()), "")

    def _kernel_creations(self) -> list[Call]:
        """Kernels of a linked or reloaded program may come from this source too."""
        calls = self._shrinker.best.calls
        others = {call.returned for call in calls if call.name == "clCreateProgramWithSource"} - {self._name}
        makers = (call for call in calls if call.name in ("clCreateKernel", "clCreateKernelsInProgram"))
        return [call for call in makers if call.object("program") not in others]

    @property
    def kernels(self) -> set[str]:
        creations, text = self._kernel_creations(), self.text
        if any(call.name == "clCreateKernelsInProgram" and call.defines for call in creations):
            return set(kernel_signatures(text))
        return {
            name
            for call in creations
            if (name := call.text("kernel_name")) and (name in text or self.options)
        }

    def edited(self, edit: Edit) -> Trace:
        best, options = self._shrinker.best, self.options
        changes: dict[int, Call | None] = {}
        for call in best.calls:
            if call.id == self._id:
                changes[call.id] = call.with_args(count=1, strings=(as_bytes(edit.text),), lengths=None)
        for call in self._builds():
            if call.text("options") == options != edit.options:
                changes[call.id] = call.with_args(options=as_bytes(edit.options))
        for creation in self._kernel_creations():
            name = creation.text("kernel_name")
            if new_name := dict(edit.renamed).get(name):
                changes[creation.id] = creation.with_args(kernel_name=as_bytes(new_name))
            dropped = [index for kernel, index in edit.dropped if kernel == name]
            for call in best.calls if dropped else ():
                if call.name.startswith("clSetKernelArg") and call.object("kernel") == creation.returned:
                    index = call.number("arg_index")
                    moved = call.with_args(arg_index=index - sum(gone < index for gone in dropped))
                    changes[call.id] = None if index in dropped else moved
        return best.with_changes(changes)

    def _first(self, edits: Iterable[Edit], must_shrink: bool) -> Edit | None:
        drawn: list[Edit] = []
        size = (count_tokens(self.text), len(self.text))

        def candidates() -> Iterable[Trace]:
            for edit in edits:
                if not must_shrink or (count_tokens(edit.text), len(edit.text)) < size:
                    drawn.append(edit)
                    yield self.edited(edit)

        found = self._shrinker.first(candidates(), simpler=False)
        return None if found is None else drawn[found]

    def first_smaller(self, edits: Iterable[Edit]) -> Edit | None:
        if self.edits_left is None:
            return self._first(edits, must_shrink=True)
        allowed = list(islice(edits, self.edits_left))
        self.edits_left -= len(allowed)
        accepted = self._first(allowed, must_shrink=True)
        if not self.edits_left:
            raise _EnoughEdits
        return accepted

    def first_tidied(self, edits: Iterable[Edit]) -> Edit | None:
        """Lays each edit out as well, which saves the build that doing so afterwards would cost."""
        from clmin.kernel.layout import tidy

        plain: dict[Edit, Edit] = {}

        def tidied() -> Iterable[Edit]:
            for edit in edits:
                laid_out = replace(edit, text=tidy(edit.text))
                plain[laid_out] = edit
                yield laid_out

        accepted = self.first_accepted(tidied())
        return plain[accepted] if accepted else None

    def first_accepted(self, edits: Iterable[Edit]) -> Edit | None:
        return self._first(edits, must_shrink=False)


def _programs(shrinker: Shrinker) -> list[_Program]:
    creations = (call for call in shrinker.best.calls if call.name == "clCreateProgramWithSource")
    return [_Program(shrinker, call) for call in creations if source_text(call)]


def flatten_source(shrinker: Shrinker) -> None:
    """Inlines includes and resolves the preprocessor. The trace's files have been `relocated`."""
    stored = ((call.text("path"), call["data"]) for call in shrinker.best.calls if call.name == "host.file")
    files = {path.lstrip("/"): data.content() for path, data in stored if isinstance(data, Memory)}
    for program in _programs(shrinker):
        if "#" in program.text or "-D" in program.options:
            from clmin.kernel.preprocess import flatten

            flatten(program.text, program.options, files, program.first_accepted)
    shrinker.attempt(
        without(shrinker.best, {call.id for call in shrinker.best.calls if call.name == "host.file"})
    )


def _may_edit_kernels(shrinker: Shrinker) -> bool:
    """Where the failure is in what a kernel does, any undefined behaviour could stand in for it."""
    target = shrinker.target
    in_running_kernel = target.kind != "signal" or target.module == KERNEL_CODE or target.heap_corruption
    in_running_kernel = in_running_kernel or (target.thread == "driver" and target.address == "stack")
    return not in_running_kernel or not shrinker.has_unchecked_kernels


def reduce_source(shrinker: Shrinker) -> None:
    for program in _programs(shrinker) if _may_edit_kernels(shrinker) else ():
        if (program.text, *sorted(program.kernels)) not in shrinker.settled:
            from clmin.kernel import reduce

            # Under heap corruption any edit moves the heap, and most are refused for that alone.
            is_short = count_tokens(program.text) <= _SHORT_SOURCE_TOKENS
            if (is_short or shrinker.target.heap_corruption) and not shrinker.is_thorough:
                program.edits_left = _EDITS_FOR_SHORT_SOURCE
            with contextlib.suppress(_EnoughEdits):
                reduce.reduce_source(program.text, program.options, program.kernels, program.first_smaller)
            shrinker.settled.add((program.text, *sorted(program.kernels)))


def reduce_source_with_cvise(shrinker: Shrinker) -> None:
    from clmin.kernel.cvise import reduce_with_cvise

    for program in _programs(shrinker) if _may_edit_kernels(shrinker) else ():
        edit = Edit(program.text, program.options)

        def keeps_failure(text: str, program: _Program = program, edit: Edit = edit) -> bool:
            return bool(shrinker.would_fail(program.edited(replace(edit, text=text))))

        # One at a time: the shrinker answers from a single thread.
        program.first_smaller([replace(edit, text=reduce_with_cvise(edit.text, keeps_failure, 1, None))])


def anonymise_source(shrinker: Shrinker) -> None:
    taken: set[str] = set()
    for program in _programs(shrinker):
        from clmin.kernel.anonymise import anonymise

        anonymise(program.text, program.options, program.kernels, program.first_tidied, taken)
        taken |= program.kernels


def tidy_source(shrinker: Shrinker) -> None:
    for program in _programs(shrinker):
        from clmin.kernel.layout import tidy

        if (text := tidy(program.text)) != program.text:
            program.first_accepted([Edit(text, program.options)])
