"""The order of the passes."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from clmin.shrink.passes import arguments, data, deletion, loops, sizes, slices, source, structure
from clmin.shrink.shrinker import Shrinker, WentBack

_RUNS_TO_START, _RUNS_TO_FINISH = 3, 20
# These offer a candidate for each call or object, which pays only once few are left.
_FEW_CALLS = 200

Pass = Callable[[Shrinker], None]
DELETING_PASSES: tuple[Pass, ...] = (
    slices.cut_after_failure,
    slices.slice_to_failure,
    deletion.drop_surroundings,
    deletion.bisect_calls,
    deletion.delete_objects,
    deletion.delete_reference_pairs,
    deletion.delete_chunks,
    deletion.delete_single_calls,
    data.snapshot_buffers,
    loops.roll_repeats,
    loops.loop_slices,
    structure.merge_objects,
)


@dataclass(frozen=True)
class SearchOptions:
    keep_names: bool = False
    use_cvise: bool = False
    thorough: bool = False


def check_for_flakiness(shrinker: Shrinker) -> None:
    # Whether damage to the heap is noticed depends on its layout, so one failing run proves little.
    if shrinker.target.heap_corruption and not shrinker.guard.keeps_malloc_checks:
        shrinker.become_flaky()
    if shrinker.judge.rate is None:
        with contextlib.suppress(WentBack):
            shrinker.audit(_RUNS_TO_START)


def confirm_best(shrinker: Shrinker) -> None:
    with contextlib.suppress(WentBack), shrinker.hooks.confirming():
        shrinker.audit(_RUNS_TO_FINISH)
        shrinker.settled.add(("confirmed", shrinker.judge.key(shrinker.best)))


def _until_settled(shrinker: Shrinker, *passes: Pass) -> None:
    """Repeats the passes until none changes anything and the result still fails."""
    while True:
        while sum(shrinker.run(shrink_pass) for shrink_pass in passes):
            pass
        confirmed = ("confirmed", shrinker.judge.key(shrinker.best))
        if confirmed not in shrinker.settled:
            shrinker.run(confirm_best)
        if confirmed in shrinker.settled:
            return


def delete_calls(shrinker: Shrinker) -> None:
    """The boldest and cheapest ways to lose calls; most of a trace goes here."""
    shrinker.run(check_for_flakiness)
    if shrinker.judge.rate is not None:
        shrinker.run(loops.loop_slices)
    for shrink_pass in (
        slices.slice_to_failure,
        loops.roll_repeats,
        slices.cut_after_failure,
        deletion.drop_surroundings,
        data.snapshot_buffers,
        loops.loop_slices,
        loops.remove_loops,
        deletion.bisect_calls,
        deletion.delete_chunks,
    ):
        shrinker.run(shrink_pass)


def minimise_calls(shrinker: Shrinker) -> None:
    """Deletion alone, to a 1-minimal trace."""
    delete_calls(shrinker)
    _until_settled(shrinker, deletion.delete_single_calls)


def search(shrinker: Shrinker, options: SearchOptions) -> None:
    shrinker.is_thorough = options.thorough
    delete_calls(shrinker)
    for shrink_pass in (structure.remove_threads, loops.amplify, deletion.delete_single_calls):
        shrinker.run(shrink_pass)
    if shrinker.best.call_count > _FEW_CALLS:
        _until_settled(shrinker, deletion.delete_single_calls, loops.roll_repeats)
    shrinker.watches_kernels = True
    shrinker.run(sizes.make_kernels_checkable)
    shrinker.run(source.flatten_source)
    detailed = (
        deletion.delete_reference_pairs,
        deletion.delete_objects,
        structure.merge_objects,
        arguments.simplify_arguments,
        sizes.shrink_sizes,
    )
    _until_settled(
        shrinker,
        source.reduce_source,
        data.shrink_data,
        sizes.make_kernels_checkable,
        *(detailed if shrinker.best.call_count <= _FEW_CALLS else ()),
        structure.remove_threads,
        loops.roll_repeats,
        loops.remove_loops,
        deletion.delete_single_calls,
    )
    shrinker.run(loops.amplify)
    if options.use_cvise:
        shrinker.run(source.reduce_source_with_cvise)
    # What follows changes names, layout and counts, and nothing that a kernel does.
    shrinker.watches_kernels = False
    shrinker.run(structure.use_default_stacks)
    if shrinker.run(loops.search_loop_counts):
        shrinker.run(deletion.delete_single_calls)
    if not options.keep_names:
        shrinker.run(source.anonymise_source)
    shrinker.run(source.tidy_source)
    shrinker.evidence.scrubbed = True
