"""Kernel source: lets the kernel package edit each program, and makes the calls follow."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, islice

from clmin.api.model import Role
from clmin.kernel.edit import Edit
from clmin.kernel.signatures import kernel_signatures
from clmin.kernel.tokens import count_tokens
from clmin.offers import Offer, at_most, converted
from clmin.oracle.signature import KERNEL_CODE
from clmin.shrink.shrinker import Shrinker
from clmin.trace.dependencies import without
from clmin.trace.model import Call, Trace, source_text
from clmin.trace.values import Memory, as_bytes

# A vendor reads a dozen lines at a glance, and rewriting an expression costs a cold build for a few tokens.
_SHORT_TOKENS = 100
# Under heap corruption any edit moves the heap, and most are refused for that alone.
_EDITS_UNDER_HEAP_CORRUPTION = 2


class _Program:
    """One program made from source, as it stands in a trace."""

    def __init__(self, trace: Trace, creation_id: int) -> None:
        self._trace = trace
        self._creation = next(call for call in trace.calls if call.id == creation_id)
        self.id, self.text = creation_id, source_text(self._creation)
        self._builds = [
            call
            for call in trace.calls
            if call.function.role is Role.BUILD and call.object("program") == self._creation.returned
        ]
        self.options = next((call.text("options") for call in self._builds), "")

    def _kernel_creations(self) -> list[Call]:
        """Kernels of a linked or reloaded program may come from this source too."""
        calls = self._trace.calls
        others = {c.returned for c in calls if c.name == "clCreateProgramWithSource" and c.id != self.id}
        makers = (call for call in calls if call.name in ("clCreateKernel", "clCreateKernelsInProgram"))
        return [call for call in makers if call.object("program") not in others]

    @property
    def kernels(self) -> set[str]:
        creations = self._kernel_creations()
        if any(call.name == "clCreateKernelsInProgram" and call.defines for call in creations):
            return set(kernel_signatures(self.text))
        return {
            name
            for call in creations
            if (name := call.text("kernel_name")) and (name in self.text or self.options)
        }

    def edited(self, edit: Edit) -> Trace:
        changes: dict[int, Call | None] = {
            self.id: self._creation.with_args(count=1, strings=(as_bytes(edit.text),), lengths=None)
        }
        for call in self._builds:
            if call.text("options") == self.options != edit.options:
                changes[call.id] = call.with_args(options=as_bytes(edit.options))
        for creation in self._kernel_creations():
            name = creation.text("kernel_name")
            if new_name := dict(edit.renamed).get(name):
                changes[creation.id] = creation.with_args(kernel_name=as_bytes(new_name))
            dropped = [index for kernel, index in edit.dropped if kernel == name]
            for call in self._trace.calls if dropped else ():
                if call.name.startswith("clSetKernelArg") and call.object("kernel") == creation.returned:
                    index = call.number("arg_index")
                    moved = call.with_args(arg_index=index - sum(gone < index for gone in dropped))
                    changes[call.id] = None if index in dropped else moved
        return self._trace.with_changes(changes)

    def reductions(self, rewrites: bool = True) -> Iterator[Offer[Callable[[Trace], Trace]]]:
        from clmin.kernel.reduce import reductions

        def making(edit: Edit) -> Callable[[Trace], Trace]:
            return lambda trace: _Program(trace, self.id).edited(edit)

        return converted(reductions(self.text, self.options, self.kernels, rewrites), making)


def _program_ids(trace: Trace) -> list[int]:
    return [call.id for call in trace.calls if call.name == "clCreateProgramWithSource" and source_text(call)]


def _programs(shrinker: Shrinker) -> Iterator[_Program]:
    """Each as it stands when its turn comes."""
    return (_Program(shrinker.best, program_id) for program_id in _program_ids(shrinker.best))


def _first_accepted(shrinker: Shrinker, program_id: int, edits: Iterable[Edit]) -> Edit | None:
    """For edits that nearly always work, so the first runs alone and has the machine to itself."""
    program, drawn = _Program(shrinker.best, program_id), list[Edit]()

    def candidates() -> Iterator[Trace]:
        for edit in edits:
            drawn.append(edit)
            yield program.edited(edit)

    rest = candidates()
    if shrinker.first(islice(rest, 1), simpler=False) is not None:
        return drawn[0]
    found = shrinker.first(rest, simpler=False)
    return None if found is None else drawn[found + 1]


def _first_tidied(shrinker: Shrinker, program_id: int, edits: Iterable[Edit]) -> Edit | None:
    """Lays each edit out as well, which saves the build that doing so afterwards would cost."""
    from clmin.kernel.layout import tidy

    plain: dict[Edit, Edit] = {}

    def tidied() -> Iterable[Edit]:
        for edit in edits:
            laid_out = replace(edit, text=tidy(edit.text))
            plain[laid_out] = edit
            yield laid_out

    accepted = _first_accepted(shrinker, program_id, tidied())
    return plain[accepted] if accepted else None


def boldest_edit(trace: Trace) -> Trace | None:
    """What `reduce_source` will try first, where that is known already."""
    for program in (_Program(trace, program_id) for program_id in _program_ids(trace)[:1]):
        if not _needs_flattening(program) and (offer := next(program.reductions(), None)):
            return offer.proposal(trace)
    return None


def _needs_flattening(program: _Program) -> bool:
    return "#" in program.text or "-D" in program.options


def flatten_source(shrinker: Shrinker) -> None:
    """Inlines includes and resolves the preprocessor. The trace's files have been `relocated`."""
    stored = ((call.text("path"), call["data"]) for call in shrinker.best.calls if call.name == "host.file")
    files = {path.lstrip("/"): data.content() for path, data in stored if isinstance(data, Memory)}
    for program in _programs(shrinker):
        if _needs_flattening(program):
            from clmin.kernel.preprocess import flatten

            flatten(program.text, program.options, files, partial(_first_accepted, shrinker, program.id))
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
            offers = program.reductions(shrinker.is_thorough or count_tokens(program.text) > _SHORT_TOKENS)
            if shrinker.target.heap_corruption and not shrinker.is_thorough:
                offers = at_most(_EDITS_UNDER_HEAP_CORRUPTION, offers)
            shrinker.follow(offers)
            reduced = _Program(shrinker.best, program.id)
            shrinker.settled.add((reduced.text, *sorted(reduced.kernels)))


def reduce_source_with_cvise(shrinker: Shrinker) -> None:
    from clmin.kernel.cvise import reduce_with_cvise
    from clmin.kernel.search import size_of

    def which_fail(program_id: int, texts: Sequence[str]) -> list[bool]:
        program = _Program(shrinker.best, program_id)
        verdicts = shrinker.would_each_fail([program.edited(Edit(text, program.options)) for text in texts])
        # C-Vise also takes steps that lead to a larger source, and those are not adopted.
        smallest = min((program.text, *compress(texts, verdicts)), key=size_of)
        if smallest != program.text:
            shrinker.attempt(program.edited(Edit(smallest, program.options)), simpler=False)
        return list(map(bool, verdicts))

    for program in _programs(shrinker) if _may_edit_kernels(shrinker) else ():
        reduce_with_cvise(program.text, partial(which_fail, program.id), shrinker.oracle.jobs)


def anonymise_source(shrinker: Shrinker) -> None:
    taken: set[str] = set()
    for program in _programs(shrinker):
        from clmin.kernel.anonymise import anonymise

        anonymise(
            program.text,
            program.options,
            program.kernels,
            partial(_first_tidied, shrinker, program.id),
            taken,
        )
        taken |= _Program(shrinker.best, program.id).kernels


def tidy_source(shrinker: Shrinker) -> None:
    for program in _programs(shrinker):
        from clmin.kernel.layout import tidy

        if (text := tidy(program.text)) != program.text:
            _first_accepted(shrinker, program.id, [Edit(text, program.options)])
