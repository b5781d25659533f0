"""SPIR-V: lets the kernel package scrub and reduce each module, and makes the calls follow."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import count

from clmin.api.model import Effect
from clmin.check.il import IlProgram, il_programs
from clmin.kernel.parse.source import parse
from clmin.kernel.spirv import names, tools
from clmin.kernel.spirv.liveness import root_names, swept, without_roots
from clmin.kernel.spirv.module import Module
from clmin.kernel.spirv.reduce import Demands, Offers, dropping_roots, reductions
from clmin.offers import Offer, at_most, by_halves, converted
from clmin.reduce.contract import Edit, Search, Terms
from clmin.reduce.passes.source import may_edit
from clmin.trace.model import Trace, source_text

# Scrubbing also runs after a stop, so none of its searches may take long.
_FEW_OFFERS = 12


def _program(trace: Trace, creation_id: int) -> IlProgram | None:
    return next((each for each in il_programs(trace) if each.creation.id == creation_id), None)


def _programs(search: Search) -> Iterator[IlProgram]:
    """Each as it stands when its turn comes."""
    ids = [program.creation.id for program in il_programs(search.best)]
    return filter(None, (_program(search.best, creation_id) for creation_id in ids))


def _words_of_linked_sources(program: IlProgram) -> set[str]:
    calls = program.trace.calls
    links = (
        c for c in calls if c.function.creates == "program" and not program.descendants.isdisjoint(c.uses)
    )
    partners = {name for link in links for name in link.uses}
    sources = (
        source_text(c) for c in program.trace.calls_that(Effect.TAKES_SOURCE) if c.returned in partners
    )
    return {word for text in sources for word in parse(text).words}


def _demands(program: IlProgram) -> Demands:
    named = {call.text("kernel_name") for call in program.kernel_creations}
    imported = {
        name for each in il_programs(program.trace) for name in each.module.linked_names(True).values()
    }
    return Demands(
        frozenset(name for name in program.module.kernels if program.has_unnamed_kernels or name in named),
        frozenset(imported | _words_of_linked_sources(program)).intersection(root_names(program.module)),
        frozenset(call.number("spec_id") for call in program.specialisations),
        program.has_unnamed_kernels,
    )


def _following(program: IlProgram, offers: Offers, search: Search, most: int | None = None) -> None:
    def edit(module: Module, trace: Trace) -> Trace:
        current = _program(trace, program.creation.id)
        return current.edited(module) if current else trace

    edits: Iterator[Offer[Edit]] = converted(offers, lambda module: partial(edit, module))
    search.offer(edits if most is None else at_most(most, edits), Terms.ANY_SIZE)


def _in_every_module(
    change: Callable[[IlProgram], Module], new_names: Mapping[str, str] | None = None
) -> Edit:
    def edit(trace: Trace) -> Trace:
        for creation_id in [program.creation.id for program in il_programs(trace)]:
            if program := _program(trace, creation_id):
                module = change(program)
                if module != program.module and tools.is_as_valid(module.data, program.module.data):
                    trace = program.edited(module, new_names)
        return trace

    return edit


def _reached_part(program: IlProgram) -> Module:
    """Where no kernel is made, the failure is in the build, and any of them may be needed."""
    demands = _demands(program)
    needed = demands.kernels | demands.symbols
    return swept(without_roots(program.module, set(root_names(program.module)) - needed if needed else ()))


def _private_names(trace: Trace) -> dict[str, str]:
    """Returns the entry points and exports whose names can go, each with the first letter of its new one."""
    found: dict[str, str] = {}
    for program in il_programs(trace):
        shared = _words_of_linked_sources(program)
        for name in root_names(program.module):
            if not names.NEUTRAL.fullmatch(name) and name not in shared:
                found.setdefault(name, "k" if name in program.module.kernels else "f")
    return found


def _renaming(new_names: Mapping[str, str]) -> Edit:
    """All modules change together, as one may import what another exports."""
    return _in_every_module(lambda program: names.renamed(program.module, new_names), new_names)


def _with_neutral_names(trace: Trace, only: Sequence[str] = ()) -> Trace:
    taken = {name for program in il_programs(trace) for name in root_names(program.module)}
    taken.update(call.text("kernel_name") for call in trace.calls_that(Effect.MAKES_KERNELS))
    fresh = {
        letter: filter(lambda name: name not in taken, map(f"{letter}{{}}".format, count(1)))
        for letter in "kf"
    }
    chosen = ((name, letter) for name, letter in _private_names(trace).items() if not only or name in only)
    return _renaming({name: next(fresh[letter]) for name, letter in chosen})(trace)


def _apply_most(search: Search, edits: Sequence[Edit]) -> None:
    def applying(group: Sequence[Edit], trace: Trace) -> Trace:
        return reduce(lambda edited, edit: edit(edited), group, trace)

    useful = [edit for edit in edits if edit(search.best) is not search.best]
    offers: Iterator[Offer[Edit]] = by_halves(useful, lambda done, group: partial(applying, group))
    search.offer(at_most(_FEW_OFFERS, offers), Terms.ANY_SIZE | Terms.TWICE)


def _hide_remaining_names(search: Search) -> None:
    """The failure needs one of them, or its length."""
    left = list(_private_names(search.best))
    if len(left) > 1:
        offers: Iterator[Offer[Edit]] = by_halves(
            left, lambda done, group: partial(_with_neutral_names, only=group)
        )
        search.offer(at_most(_FEW_OFFERS, offers), Terms.ANY_SIZE)
    taken = {name for program in il_programs(search.best) for name in root_names(program.module)}
    by_length = {"x" * len(name): name for name in _private_names(search.best)}
    if blanks := {name: blank for blank, name in by_length.items() if blank not in taken}:
        search.attempt(_renaming(blanks)(search.best), Terms.ANY_SIZE)


def scrub_modules(search: Search) -> None:
    """Takes out debug information, code that no kernel reaches, and names; usually in one build."""
    keeps_names = search.options.keep_names
    edits = [
        _in_every_module(lambda program: names.without_debug_information(program.module, keeps_names)),
        _in_every_module(_reached_part),
    ]
    if not keeps_names:
        edits += [
            _in_every_module(lambda program: names.with_blank_text(program.module)),
            _in_every_module(lambda program: names.with_blank_literals(program.module)),
            _with_neutral_names,
        ]
    _apply_most(search, edits)
    for program in _programs(search):
        _following(program, dropping_roots(_demands(program), program.module), search, _FEW_OFFERS)
    if not keeps_names:
        _hide_remaining_names(search)


def reduce_modules(search: Search) -> None:
    for program in _programs(search):
        creation_id, demands = program.creation.id, _demands(program)
        is_free = may_edit(search, program)
        if (program.module.data, demands, is_free) not in search.settled:
            _following(program, reductions(program.module, demands, is_free, search.options.thorough), search)
            if reduced := _program(search.best, creation_id):
                search.settled.add((reduced.module.data, _demands(reduced), is_free))
