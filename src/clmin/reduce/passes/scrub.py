"""Takes the user's names, unused code and data out in a few replays, so that any stop gives a result."""

from collections.abc import Iterator
from itertools import count

from clmin.api import host
from clmin.api.constants import CL
from clmin.api.model import Effect, Role
from clmin.api.table import CREATE_KERNEL, KERNEL_INFO
from clmin.check.il import il_programs
from clmin.kernel.layout import tidy
from clmin.kernel.parse.source import parse
from clmin.kernel.reduce import reduction
from clmin.kernel.reduce.reduction import reachable_part
from clmin.kernel.scrub.anonymise import without_error_text
from clmin.offers import NEARLY_SURE
from clmin.reduce.contract import Search, Terms
from clmin.reduce.passes.data import without_any_text
from clmin.reduce.passes.source import Offers, TracedSource, may_edit, program_ids
from clmin.trace.dependencies import Dependencies, without
from clmin.trace.model import Call, Trace, new_call
from clmin.trace.values import Memory, Ref, as_bytes, as_text, memory_of

_LONGEST_NAME = 1024


def without_error_texts(trace: Trace) -> Trace:
    """A build's first error identifies its failure. So the author's text goes before that is seen."""
    files = ((call, call["data"]) for call in trace.calls_to(host.FILE))
    texts = ((call, as_text(data.content())) for call, data in files if isinstance(data, Memory))
    headers = {
        call.id: call.with_args(data=memory_of(as_bytes(new)))
        for call, text in texts
        if (new := without_error_text(text)) != text
    }
    return trace.with_changes(headers).with_sources(without_error_text)


def name_query(call_id: int, kernel: str) -> Call:
    room = Memory(_LONGEST_NAME, name="name")
    query = new_call(call_id, KERNEL_INFO, kernel=Ref(kernel), param_name=CL.KERNEL_FUNCTION_NAME)
    return query.with_args(param_value_size=room.size, param_value=room)


def _made_by_name(trace: Trace, maker: Call, names: dict[str, bytes]) -> Trace:
    creation = new_call(maker.id, CREATE_KERNEL, program=maker["program"], errcode_ret=1)
    creations = [
        creation.with_args(kernel_name=name).changed(returned=kernel) for kernel, name in names.items()
    ]
    return trace.with_replacements({maker.id: creations})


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


def anonymise_missing_kernels(search: Search) -> None:
    """Renames the kernels that are asked for, and that no program is seen to have."""
    best = search.best
    known = {name for program in il_programs(best) for name in program.module.kernels}
    known.update(*(parse(text).words for text in best.sources))
    blank = next("x" * length for length in count(1) if "x" * length not in known)
    asking = (call for call in best.calls_that(Effect.MAKES_KERNELS) if call.text("kernel_name").strip("x"))
    missing = (call for call in asking if call.text("kernel_name") not in known)
    renamed = {call.id: call.with_args(kernel_name=blank.encode()) for call in missing}
    if renamed:
        search.attempt(best.with_changes(renamed), Terms.ANY_SIZE)


def _boldest(offers: Offers, trace: Trace) -> Trace:
    return next((offer.proposal(trace) for offer in offers), trace)


def _plainest(trace: Trace, keeps_names: bool) -> Trace:
    """Returns the trace with each program flat, cut to what its kernels reach, renamed and laid out."""
    for program_id in program_ids(trace):
        flat = TracedSource(_boldest(TracedSource(trace, program_id).flatter_versions(), trace), program_id)
        trace = flat.with_text(text := reachable_part(flat.text, flat.kernels))
        neutral = iter(()) if keeps_names else TracedSource(trace, program_id).neutral_versions()
        renamed = _boldest(neutral, trace)  # which is laid out too
        trace = flat.with_text(tidy(text)) if renamed is trace else renamed
    has_includes = any("include" in parse(text).words for text in trace.sources)
    return trace if has_includes else without(trace, {call.id for call in trace.calls_to(host.FILE)})


def _emptied(trace: Trace) -> Trace | None:
    """Returns the boldest edit of the only program, which is all that many failures need."""
    programs = [TracedSource(trace, program_id) for program_id in program_ids(trace)]
    if len(programs) != 1:
        return None
    edit = reduction.boldest_edit(programs[0].text, programs[0].options, programs[0].kernels)
    return programs[0].edited(edit) if edit else None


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

    def candidates() -> Iterator[Trace]:
        yield from filter(None, (emptied, plainest))
        # A kernel may compare its data with a string literal.
        if plainest.launches_kernels and (blank := without_any_text(plainest)) is not plainest:
            yield blank

    search.first(candidates(), Terms.ANY_SIZE | Terms.TWICE | Terms.LIKELY, 0.5 if emptied else NEARLY_SURE)
