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
    memory.padding,
    programs.local_sizes,
    programs.no_optimisation,
    process.driver_switches,
)


def changes_for(scene: Scene) -> list[Change]:
    """Returns those that make a difference to the shrunk trace, each another."""
    seen, found = {scene.shrunk.key}, []
    for change in (change for remedy in REMEDIES for change in remedy(scene)):
        if (changed := change.apply(scene.shrunk).key) not in seen:
            seen.add(changed)
            found.append(change)
    return found
