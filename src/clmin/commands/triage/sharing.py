"""Shares the machine among the steps that run at once."""

from dataclasses import replace

from clmin.commands.triage.cases import Overview
from clmin.hosts.options import MachineOptions
from clmin.hosts.site import memory_for
from clmin.system import memory_bytes, processors


class Sharing:
    """There are `slots` replays at once, over all steps."""

    def __init__(self, options: MachineOptions) -> None:
        self._options = options
        self.slots = options.jobs or processors()

    def must_run_alone(self, trace: Overview) -> bool:
        """One replay's fault can reset a GPU, or reboot a target, under another. Races need the cores."""
        options = self._options
        is_elsewhere = bool(options.site.targets or options.cluster)
        return is_elsewhere or not trace.runs_on_cpu or (trace.has_races and options.jobs is None)

    def share(self, alone: bool, taken: int, waiting: int) -> int:
        """Returns the slots for the next of so many waiting steps, or 0 if it must wait."""
        if alone:
            return 0 if taken else self.slots
        free = self.slots - taken
        return free and max(1, free // waiting)

    def options_for(self, slots: int) -> MachineOptions:
        options = self._options
        # A step that has the machine to itself goes by the rules of `clmin shrink`.
        if slots == self.slots:
            return options
        limit = memory_for(options.site.memory_bytes, memory_bytes(), self.slots)
        return replace(options, jobs=slots, site=replace(options.site, memory_bytes=limit))
