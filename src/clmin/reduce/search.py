"""The order of the passes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from clmin.reduce.contract import Pass
from clmin.reduce.drift import Drifted
from clmin.reduce.passes import (
    arguments,
    conditions,
    data,
    deletion,
    extensions,
    headers,
    il,
    loops,
    scrub,
    sizes,
    slices,
    source,
    structure,
)
from clmin.reduce.reducer import Reducer
from clmin.trace.failure import FailureKind

# Some passes offer a candidate for each call or object, which pays only once few are left.
FEW_CALLS = 200
_TOO_LONG_TO_SEND = 2000


@dataclass(frozen=True)
class Phase:
    passes: Sequence[Callable[[Reducer], None]]
    when: Callable[[Reducer], object] = lambda reducer: True
    repeats: bool = False  # until no pass changes anything, and the result is confirmed
    changes_kernels: bool = False  # or their data or sizes, so that each win is checked by the simulator
    if_few_calls: Sequence[Pass] = ()  # of its passes, those that are otherwise left out


_DETAILED = (
    deletion.delete_reference_pairs,
    deletion.delete_objects,
    structure.merge_objects,
    arguments.simplify_arguments,
    sizes.shrink_sizes,
)
# The boldest and cheapest ways to lose calls; most of a trace goes here.
_BOLD = (
    Phase([Reducer.check_for_flakiness]),
    Phase([loops.loop_slices], when=lambda reducer: reducer.rate.bound is not None),
    Phase([slices.slice_to_failure, loops.roll_repeats, slices.cut_after_failure]),
    Phase([deletion.drop_surroundings, data.snapshot_buffers, loops.loop_slices, loops.remove_loops]),
    Phase([deletion.bisect_calls, deletion.delete_chunks]),
)
# Where `scrub_source` was accepted these find nothing to try.
_SCRUBBING = (
    Phase([source.remove_unreachable_code, il.scrub_modules]),
    Phase(
        [
            source.anonymise_shared_names,
            source.anonymise_source,
            scrub.anonymise_missing_kernels,
            headers.anonymise_headers,
        ],
        lambda reducer: not reducer.options.keep_names,
    ),
)
# All that a search does once it has been stopped.
AFTER_A_STOP = (
    Phase([deletion.drop_surroundings, scrub.delete_idle_kernels, scrub.name_kernels]),
    Phase([scrub.scrub_source, source.flatten_source], changes_kernels=True),
    *_SCRUBBING,
    Phase([data.zero_most_data, data.make_up_data], changes_kernels=True),
)
# What follows that, for as long as there is time.
TO_A_FEW_BYTES = (Phase([data.prove_data, data.shrink_private_data, data.prove_data], changes_kernels=True),)
# Replaying, writing and compiling a long trace whole takes longer than these do.
TO_A_SENDABLE_LENGTH = [
    Phase([each], lambda reducer: reducer.best.call_count > _TOO_LONG_TO_SEND)
    for each in (slices.slice_to_failure, loops.roll_repeats, deletion.bisect_calls)
]
# Shows which calls a failure needs, and builds no program that the trace did not.
DELETION_ALONE = (*_BOLD, Phase([deletion.delete_single_calls], repeats=True))
PHASES = (
    Phase([extensions.prefer_plain_enqueues]),
    *_BOLD,
    Phase([structure.remove_threads, loops.amplify, deletion.delete_single_calls]),
    Phase(
        [deletion.delete_single_calls, loops.roll_repeats],
        when=lambda reducer: reducer.best.call_count > FEW_CALLS,
        repeats=True,
    ),
    Phase([extensions.prefer_plain_enqueues, extensions.prefer_plain_memory]),
    Phase([scrub.name_kernels]),
    Phase([sizes.make_kernels_checkable, scrub.scrub_source, source.flatten_source], changes_kernels=True),
    *_SCRUBBING,
    Phase([data.zero_most_data, data.make_up_data, Reducer.note_scrubbed], changes_kernels=True),
    # While many work-items run, a kernel cannot lose the indices that keep them from racing.
    Phase([data.prove_data, sizes.launch_few_items], changes_kernels=True),
    Phase(
        [
            *(
                source.reduce_source,
                il.reduce_modules,
                headers.empty_headers,
                data.shrink_data,
                sizes.make_kernels_checkable,
                *_DETAILED,
            ),
            *(structure.remove_threads, loops.roll_repeats, loops.remove_loops, deletion.delete_single_calls),
        ],
        repeats=True,
        changes_kernels=True,
        if_few_calls=_DETAILED,
    ),
    Phase([loops.amplify], changes_kernels=True),
    Phase([source.reduce_source_with_cvise], lambda reducer: reducer.options.use_cvise, changes_kernels=True),
    Phase([structure.use_default_stacks]),
    Phase([loops.search_loop_counts], lambda reducer: reducer.target.kind is not FailureKind.LEAK),
    Phase([deletion.delete_single_calls], when=lambda reducer: reducer.thresholds),
    *_SCRUBBING,
    Phase([data.prove_data], changes_kernels=True),
    Phase([source.tidy_source, Reducer.check_soundness, conditions.find_conditions]),
)
# Their replays are the result's `call_replays`.
DELETING_PASSES: tuple[Pass, ...] = (
    *(slices.cut_after_failure, slices.slice_to_failure, data.snapshot_buffers, structure.merge_objects),
    *(deletion.drop_surroundings, deletion.bisect_calls, deletion.delete_objects, deletion.delete_chunks),
    *(deletion.delete_reference_pairs, deletion.delete_single_calls, loops.roll_repeats, loops.loop_slices),
)


def search(reducer: Reducer, phases: Sequence[Phase] = PHASES) -> None:
    """After a drift it starts again, which is cheap: the verdicts so far are remembered."""
    while True:
        with suppress(Drifted):
            return _run_phases(reducer, phases)


def _run_phases(reducer: Reducer, phases: Sequence[Phase]) -> None:
    for phase in phases:
        if not phase.when(reducer):
            continue
        reducer.watches_kernels = phase.changes_kernels
        left_out = phase.if_few_calls if reducer.best.call_count > FEW_CALLS else ()
        passes = [each for each in phase.passes if each not in left_out]
        while True:
            has_changed = sum(map(reducer.run, passes))
            if not phase.repeats or (not has_changed and _is_confirmed(reducer)):
                break


def _is_confirmed(reducer: Reducer) -> bool:
    key = reducer.best.key
    if key not in reducer.confirmed:
        reducer.run(Reducer.confirm_best)
    return key in reducer.confirmed
