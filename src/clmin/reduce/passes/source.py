"""Kernel source: lets the kernel package edit each program, and makes the calls follow."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

from clmin.api import host
from clmin.api.model import Effect, Role
from clmin.check.flow import include_files
from clmin.kernel.edit import Edit
from clmin.kernel.layout import tidy
from clmin.kernel.parse.signatures import kernel_signatures
from clmin.kernel.reduce.coverage import executed_part, with_markers
from clmin.kernel.reduce.cvise import reduce_with_cvise
from clmin.kernel.reduce.order import reachable_part, reductions
from clmin.kernel.reduce.search import size_of
from clmin.kernel.scrub.anonymise import neutral_versions, shared_names, with_names
from clmin.kernel.scrub.preprocess import flatter_versions, needs_flattening
from clmin.offers import NEARLY_SURE, Offer, by_halves, converted, first_of
from clmin.reduce.contract import Search, Terms
from clmin.trace.dependencies import without
from clmin.trace.failure import KERNEL_CODE, FailureKind
from clmin.trace.model import Call, Trace, source_text, with_source
from clmin.trace.programs import TracedProgram
from clmin.trace.values import as_bytes

Offers = Iterator[Offer[Callable[[Trace], Trace]]]


class TracedSource(TracedProgram):
    """A program that is made from source. Its offers are edits of whatever trace holds it by then."""

    def __init__(self, trace: Trace, creation_id: int) -> None:
        super().__init__(trace, next(call for call in trace.calls if call.id == creation_id))
        self.id, self.text = creation_id, source_text(self.creation)
        builds = (call for call in trace.calls if call.function.role is Role.BUILD)
        self._builds = [call for call in builds if call.object("program") == self.creation.returned]
        self.options = next((call.text("options") for call in self._builds), "")

    @property
    def kernels(self) -> set[str]:
        if self.has_unnamed_kernels:
            return set(kernel_signatures(self.text))
        names = (call.text("kernel_name") for call in self.kernel_creations)
        return {name for name in names if name and (name in self.text or self.options)}

    def edited(self, edit: Edit) -> Trace:
        changes: dict[int, Call] = {}
        if edit.text != self.text:
            aliases = (*self.creation.aliases, *((new, old) for old, new in edit.renamed))
            changes[self.id] = with_source(self.creation, edit.text).changed(aliases=aliases)
        for call in self._builds:
            if call.text("options") == self.options != edit.options:
                changes[call.id] = call.with_args(options=as_bytes(edit.options))
        return self.with_kernels_changed(changes, dict(edit.renamed), edit.dropped)

    def with_text(self, text: str) -> Trace:
        return self.edited(Edit(text, self.options))

    def following(self, offers: Iterator[Offer[Edit]]) -> Offers:
        return converted(offers, lambda edit: lambda trace: TracedSource(trace, self.id).edited(edit))

    def flatter_versions(self) -> Offers:
        """Includes inlined and the preprocessor resolved. The trace's files have been `relocated`."""
        if not needs_flattening(self.text, self.options):
            return iter(())
        versions = flatter_versions(self.text, self.options, include_files(self.trace))
        return self.following(first_of(versions, NEARLY_SURE))

    def neutral_versions(self) -> Offers:
        taken = {call.text("kernel_name") for call in self.trace.calls_that(Effect.MAKES_KERNELS)}
        versions = neutral_versions(self.text, self.options, self.kernels, taken)
        # Laying each out as well saves the build that doing so afterwards would cost.
        return self.following(converted(versions, lambda edit: replace(edit, text=tidy(edit.text))))

    def reductions(self, is_thorough: bool = True) -> Offers:
        return self.following(reductions(self.text, self.options, self.kernels, is_thorough))


def program_ids(trace: Trace) -> list[int]:
    return [call.id for call in trace.calls if call.does(Effect.TAKES_SOURCE) and source_text(call)]


def _programs(search: Search) -> Iterator[TracedSource]:
    """Each as it stands when its turn comes."""
    return (TracedSource(search.best, program_id) for program_id in program_ids(search.best))


def flatten_source(search: Search) -> None:
    for program in _programs(search):
        search.offer(program.flatter_versions(), Terms.ANY_SIZE)
    search.attempt(without(search.best, {call.id for call in search.best.calls_to(host.FILE)}))


def remove_unreachable_code(search: Search) -> None:
    """What no launch can reach does not run, so its removal needs no check."""
    for program in _programs(search):
        if (text := reachable_part(program.text, program.kernels)) != program.text:
            search.attempt(program.with_text(text), Terms.TWICE)


def may_edit(search: Search, program: TracedProgram) -> bool:
    """Where the failure is in what a kernel does, any undefined behaviour could stand in for it."""
    target = search.target
    in_running_kernel = (
        target.kind is not FailureKind.SIGNAL or target.module == KERNEL_CODE or target.heap_corruption
    )
    in_running_kernel = in_running_kernel or (target.thread == "driver" and target.address == "stack")
    return not in_running_kernel or not program.is_launched or not search.has_unchecked_kernels()


def remove_idle_code(search: Search) -> None:
    """Deletes in one step every branch that the simulator never takes."""
    for program in _programs(search):
        marked = program.is_launched and may_edit(search, program) and with_markers(program.text)
        if marked and (printed := search.printed_in_simulator(program.with_text(marked))) is not None:
            search.attempt(program.with_text(executed_part(program.text, program.kernels, printed)))


def reduce_source(search: Search) -> None:
    for program in _programs(search):
        if (program.text, *sorted(program.kernels)) not in search.settled and may_edit(search, program):
            search.offer(program.reductions(search.options.thorough), Terms.ANY_SIZE)
            reduced = TracedSource(search.best, program.id)
            search.settled.add((reduced.text, *sorted(reduced.kernels)))


def reduce_source_with_cvise(search: Search) -> None:
    def which_fail(program_id: int, texts: Sequence[str]) -> list[bool]:
        program = TracedSource(search.best, program_id)
        probes = (Offer(Edit(text, program.options), None, label=i) for i, text in enumerate(texts))
        answers = search.offer(program.following(probes), Terms.PROBE)
        verdicts = [answers.get(i, False) for i in range(len(texts))]
        # C-Vise also takes steps that lead to a larger source, and those are not adopted.
        smallest = min((program.text, *compress(texts, verdicts)), key=size_of)
        if smallest != program.text:
            search.attempt(program.with_text(smallest), Terms.ANY_SIZE)
        return verdicts

    for program in filter(partial(may_edit, search), _programs(search)):
        reduce_with_cvise(program.text, partial(which_fail, program.id), search.jobs)


def anonymise_source(search: Search) -> None:
    """An empty program has options too."""
    for creation in search.best.calls_that(Effect.TAKES_SOURCE):
        search.offer(TracedSource(search.best, creation.id).neutral_versions(), Terms.ANY_SIZE | Terms.TWICE)


def anonymise_shared_names(search: Search) -> None:
    """A name that programs share by linking, or as a header, can change only in all of them at once."""

    def renamed(pairs: Sequence[tuple[str, str]], trace: Trace) -> Trace:
        for program_id in program_ids(trace):
            program = TracedSource(trace, program_id)
            trace = program.edited(with_names(program.text, program.options, dict(pairs)))
        return trace

    builds = search.best.calls_that(Effect.COMPILES)
    if any(call.objects("input_programs") or call.objects("input_headers") for call in builds):
        names = shared_names([(program.text, program.options) for program in _programs(search)])
        search.offer(by_halves(list(names.items()), lambda _, pairs: partial(renamed, pairs)), Terms.ANY_SIZE)


def tidy_source(search: Search) -> None:
    for program in _programs(search):
        if (text := tidy(program.text)) != program.text:
            search.attempt(program.with_text(text), Terms.ANY_SIZE)
