"""Every kind of workaround, in the order of trying: the narrowest change first."""

from clmin.explain import memory, order, process, programs
from clmin.explain.change import Change, Remedy, Scene

REMEDIES: tuple[Remedy, ...] = (
    process.stacks,
    process.settings,
    process.exits,
    programs.build_options,
    memory.parent_buffers,
    order.later_releases,
    memory.host_memory,
    programs.source_for_binary,
    order.waits,
    order.in_order_queues,
    order.threads,
    memory.copies_for_maps,
    programs.local_sizes,
    process.driver_switches,
    programs.no_optimisation,
)


def changes_for(scene: Scene) -> list[Change]:
    """Returns those that make a difference to the shrunk trace, the likely ones first."""
    changes = (change for remedy in REMEDIES for change in remedy(scene))
    found = (change for change in changes if change.apply(scene.shrunk).key != scene.shrunk.key)
    return sorted(found, key=lambda change: not change.is_likely)
