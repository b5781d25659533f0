"""Accesses to storage: against other commands, against maps, and against what has been filled."""

from itertools import islice

from msgspec.structs import replace

from clmin.api.model import Effect
from clmin.check.finding import Finding, Severity
from clmin.check.model.objects import View
from clmin.check.model.order import Command
from clmin.check.model.state import State
from clmin.check.model.storage import Storage, Use
from clmin.trace.model import Call

# An access is compared with this many outstanding ones, and this many maps, at most.
_USES_KEPT = 16
MAPS_COMPARED = 16
# Of several races, the newest of the highest rank is reported.
_HELD_BACK, _POSSIBLE, _CERTAIN = range(3)
_ORDER_THEM = "Order the two with an event, a barrier or clFinish."


def record_use(state: State, storage: Storage, new: Use) -> None:
    """Reports the outstanding access that `new` races with, and keeps those that it does not stand for."""
    command, start, end, writes, certain = new.command, new.start, new.end, new.writes, new.certain
    kept = [new]  # newest first
    rival, rank = command, -1
    for old in storage.uses:
        earlier = old.command
        if earlier.done:
            continue
        if old.start < end and start < old.end:
            if earlier.lane is command.lane or command.follows(earlier):
                covers = start <= old.start and old.end <= end and new.solid
                if covers and writes >= old.writes and certain >= old.certain:
                    continue
            elif rank < _CERTAIN and (writes or old.writes):
                sure = certain and not command.vague and _surely_overlap(old, start, new.solid)
                this_rank = _HELD_BACK if earlier.blockers else _CERTAIN if sure else _POSSIBLE
                if this_rank > rank:
                    rival, rank = earlier, this_rank
        kept.append(old)
    if rival is not command:
        _settle(state, rival, command, _race(command.call, storage.name, rival.call, rank == _CERTAIN))
    if len(kept) > _USES_KEPT:
        _fold_oldest(kept)
    storage.uses = kept


def _fold_oldest(uses: list[Use]) -> None:
    """A later access in the same lane can stand for the oldest one, at the price of certainty."""
    oldest = uses.pop()
    for index in range(len(uses) - 1, -1, -1):
        use = uses[index]
        if use.command.lane is oldest.command.lane and use.writes == oldest.writes:
            start, end = min(use.start, oldest.start), max(use.end, oldest.end)
            uses[index] = Use(use.command, start, end, use.writes, False, False, use.is_named)
            return


def _surely_overlap(old: Use, start: int, solid: bool) -> bool:
    return old.certain and ((old.solid and solid) or old.start == start)


def _race(call: Call, name: str, earlier: Call, certain: bool) -> Finding:
    verb = "uses" if certain else "may use"
    message = f"{call.name} {verb} {name} while an earlier {earlier.name} may still be at work on it."
    severity = Severity.UNDEFINED if certain else Severity.CAUTION
    return Finding("unordered", call.id, name, severity, message, (), _ORDER_THEM, earlier.id)


def _settle(state: State, one: Command, other: Command, race: Finding) -> None:
    """The host may yet order the two, by seeing one complete before it sets the other's user event."""
    if one.blockers:
        state.possible_races.setdefault(one, []).append((other, race))
    elif other.blockers:
        state.possible_races.setdefault(other, []).append((one, race))
    else:
        state.report(race)


def settle_races(state: State, started: Command) -> None:
    for other, race in state.possible_races.pop(started, ()):
        if not other.done:
            # Which of two threads saw what is not modelled, so this is never certain.
            _settle(state, started, other, replace(race, severity=Severity.CAUTION))


def check_host_use(
    state: State, call: Call, storage: Storage, start: int, end: int, writes: bool, certain: bool
) -> None:
    storage.uses = [use for use in storage.uses if not use.command.done]
    for use in storage.uses:
        # A command that a user event holds back has not begun, so the host comes first.
        if use.start < end and start < use.end and (writes or use.writes) and not use.command.blockers:
            # A host write is noticed later than it is made, perhaps after the command that reads it.
            sure = certain and _surely_overlap(use, start, True) and (use.writes or call.is_opencl)
            state.report(_race(call, storage.name, use.command.call, sure))


def report_early_host_use(state: State, call: Call, name: str, map_command: Command, certain: bool) -> None:
    state.report(_race(call, name, map_command.call, certain))


def check_not_mapped(state: State, view: View, use: Use) -> None:
    storage = view.storage
    for mapping in islice(reversed(storage.mappings), MAPS_COMPARED):
        reach = mapping.reach
        overlaps = reach.start < view.start + view.size and view.start < reach.end
        if overlaps and (use.writes or mapping.writable):
            message = f"{storage.name} is still mapped for {'writing' if mapping.writable else 'reading'}."
            user, by, is_sure = (
                use.command.call,
                mapping.command.call.id,
                use.certain and not use.command.blockers,
            )
            remedy = "Unmap it before this command."
            state.undefined(
                "used-while-mapped", user, storage.name, message, remedy, is_sure=is_sure, related=by
            )


def check_filled(state: State, call: Call, storage: Storage, start: int, end: int) -> None:
    if not storage.is_filled(start, end):
        message = f"{call.name} may read bytes of {storage.name} that nothing has written."
        remedy = f"Fill {storage.name} first."
        finding = Finding("uninitialised", call.id, storage.name, Severity.CAUTION, message, remedy=remedy)
        state.report(replace(finding, reaches_kernel=call.does(Effect.LAUNCHES)))
