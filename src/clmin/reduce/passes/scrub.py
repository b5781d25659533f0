"""Takes the user's names, unused code and data out in a few replays, so that any stop gives a result."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from clmin.api import host
from clmin.api.constants import CL
from clmin.api.model import Effect, Role
from clmin.api.table import CREATE_KERNEL, KERNEL_INFO
from clmin.check.flow import include_files
from clmin.kernel.edit import Edit
from clmin.kernel.layout import tidy
from clmin.kernel.reduce.order import reachable_part
from clmin.kernel.scrub.anonymise import neutral_versions
from clmin.kernel.scrub.preprocess import flatter_versions, needs_flattening
from clmin.offers import NEARLY_SURE
from clmin.reduce.contract import Search, Terms
from clmin.reduce.passes.source import TracedSource, may_edit, program_ids
from clmin.trace.dependencies import Dependencies, without
from clmin.trace.model import Call, Trace, new_call, source_text
from clmin.trace.values import Memory, Ref

_LONGEST_NAME = 1024


def name_query(call_id: int, kernel: str) -> Call:
    room = Memory(_LONGEST_NAME, name="name")
    query = new_call(call_id, KERNEL_INFO, kernel=Ref(kernel), param_name=CL.KERNEL_FUNCTION_NAME)
    return query.with_args(param_value_size=room.size, param_value=room)


def _made_by_name(trace: Trace, maker: Call, names: dict[str, bytes]) -> Trace:
    """Later calls keep their ids, unless those are needed for the new ones."""
    creation = new_call(maker.id, CREATE_KERNEL, program=maker["program"], errcode_ret=1)
    creations = [
        creation.with_args(kernel_name=name).changed(returned=kernel, thread=maker.thread)
        for kernel, name in names.items()
    ]
    calls: list[Call] = []
    for call in chain.from_iterable(creations if call is maker else [call] for call in trace.calls):
        is_taken = calls and call.id <= calls[-1].id
        calls.append(call.changed(id=calls[-1].id + 1) if is_taken else call)
    return trace.with_calls(calls)


def delete_idle_kernels(search: Search) -> None:
    """Deletes the kernels that are never launched, and the programs that are then left with none."""
    best = search.best
    graph = Dependencies(best)
    roots = [call.id for call in best.calls if call.does(Effect.LAUNCHES) or call.id in search.anchors]
    needed = graph.closure(roots)
    idle = [call for call in best.calls if call.id not in needed]
    kernels = {
        call.id for call in idle if call.function.creates == "kernel" or "kernel" in call.function.index
    }
    programs = {call.id for call in idle if call.function.creates == "program"}
    asked = {call.id for call in idle if call.function.role is Role.QUERY} & kernels
    search.first(without(best, gone) for gone in (kernels | programs, kernels, asked))


def name_kernels(search: Search) -> None:
    """Makes each kernel that is used by its name, and not with all the others, so that those can go."""
    for maker in search.best.calls_that(Effect.MAKES_KERNELS):
        best = search.best
        used = list(dict.fromkeys(name for call in best.calls for name in call.uses if name in maker.outs))
        if not used or maker.loop or maker.callback:
            continue
        queries = [name_query(search.new_id(), kernel) for kernel in used]
        answers = search.read_back(best.with_calls([*Dependencies(best).keeping([maker.id]).calls, *queries]))
        if all(query.id in answers for query in queries):
            names = {query.object("kernel"): answers[query.id].partition(b"\0")[0] for query in queries}
            search.attempt(_made_by_name(best, maker, names), Terms.ANY_SIZE)


def _plainest(trace: Trace, keeps_names: bool) -> Trace:
    """Returns the trace with each program flat, cut to what its kernels reach, renamed and laid out."""
    files, taken = include_files(trace), set[str]()

    def flat(program: TracedSource) -> Iterator[Edit]:
        if needs_flattening(program.text, program.options):
            yield from flatter_versions(program.text, program.options, files)

    def reachable(program: TracedSource) -> Iterator[Edit]:
        yield Edit(tidy(reachable_part(program.text, program.kernels)), program.options)

    def neutral(program: TracedSource) -> Iterator[Edit]:
        for offer in neutral_versions(program.text, program.options, program.kernels, taken):
            yield replace(offer.proposal, text=tidy(offer.proposal.text))

    for program_id in program_ids(trace):
        for step in (flat, reachable) if keeps_names else (flat, reachable, neutral):
            program = TracedSource(trace, program_id)
            if edit := next(step(program), None):
                trace = program.edited(edit)
        taken |= TracedSource(trace, program_id).kernels
    has_includes = any("#" in source_text(call) and "include" in source_text(call) for call in trace.calls)
    return trace if has_includes else without(trace, {call.id for call in trace.calls_to(host.FILE)})


def _emptied(trace: Trace) -> Trace | None:
    """Returns the boldest edit of the only program, which is all that many failures need."""
    programs = [TracedSource(trace, program_id) for program_id in program_ids(trace)]
    offer = next(programs[0].reductions(), None) if len(programs) == 1 else None
    return offer.proposal(trace) if offer else None


def boldest_edit(trace: Trace) -> Trace | None:
    """What `scrub_source` will most likely try first."""
    return _emptied(_plainest(trace, False))


def scrub_source(search: Search) -> None:
    """Offers in one candidate what other passes do one program and one step at a time."""
    best = search.best
    if (plainest := _plainest(best, search.options.keep_names)).calls == best.calls:
        return
    is_free = search.watches_kernels and all(
        may_edit(search, TracedSource(best, i)) for i in program_ids(best)
    )
    emptied = _emptied(plainest) if is_free else None
    search.first(
        filter(None, (emptied, plainest)), Terms.ANY_SIZE | Terms.TWICE, 0.5 if emptied else NEARLY_SURE
    )
