"""Kernel source: lets the kernel package edit each program, and makes the calls follow."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

from clmin.api import host
from clmin.api.model import Effect, Role
from clmin.check.flow import include_files
from clmin.kernel.edit import Edit
from clmin.kernel.layout import tidy
from clmin.kernel.parse.signatures import kernel_signatures
from clmin.kernel.reduce import reduction
from clmin.kernel.reduce.cvise import reduce_with_cvise
from clmin.kernel.reduce.reduction import Choices, reachable_part
from clmin.kernel.reduce.search import size_of
from clmin.kernel.scrub.anonymise import neutral_versions, shared_names, with_names
from clmin.kernel.scrub.preprocess import flatter_versions, needs_flattening
from clmin.offers import NEARLY_SURE, Offer, by_halves, converted, first_of
from clmin.reduce.contract import Search, Terms
from clmin.reduce.passes.data import has_private_data
from clmin.trace.dependencies import without
from clmin.trace.failure import KERNEL_CODE, Failure, FailureKind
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

    @property
    def state(self) -> object:
        """What decides how far it can be reduced. With a single work-item, nothing can race."""
        items = (call.get("global_work_size") for call in self.trace.calls_that(Effect.LAUNCHES))
        return (
            self.text,
            *sorted(self.kernels),
            any(isinstance(each, tuple) and {*each} != {1} for each in items),
        )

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


def is_in_running_kernel(target: Failure) -> bool:
    """Whether the failure may be in what a kernel does, so that undefined behaviour could stand in for it."""
    is_crash = target.kind is FailureKind.SIGNAL and not target.heap_corruption
    return (
        not is_crash or target.module == KERNEL_CODE or (target.thread, target.address) == ("driver", "stack")
    )


def may_edit(search: Search, program: TracedProgram) -> bool:
    return not (
        is_in_running_kernel(search.target) and program.is_launched and search.has_unchecked_kernels()
    )


@dataclass(frozen=True)
class _Judge:
    search: Search
    program: TracedSource

    def screen(self, edits: Sequence[Edit]) -> list[bool]:
        return self.search.screen(list(map(self.program.edited, edits)))

    def are_defined(self, edits: Sequence[Edit]) -> list[bool]:
        return self.search.are_defined(list(map(self.program.edited, edits)))

    def adopt(self, edit: Edit) -> bool:
        return self.search.attempt(self.program.edited(edit), Terms.ANY_SIZE | Terms.LIKELY)

    def printed(self, edit: Edit) -> str | None:
        is_of_use = self.program.is_launched and is_in_running_kernel(self.search.target)
        return self.search.printed_in_simulator(self.program.edited(edit)) if is_of_use else None


def reduce_source(search: Search) -> None:
    target = search.target
    keeps_margins = target.address == "stack" or target.kind is FailureKind.HANG
    choices = Choices(search.options.thorough, keeps_margins, quotes_values=not has_private_data(search))
    for program in _programs(search):
        if program.state not in search.settled and may_edit(search, program):
            judge = _Judge(search, program)
            reduction.reduce_source(program.text, program.options, program.kernels, judge, choices)
            search.settled.add(TracedSource(search.best, program.id).state)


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
