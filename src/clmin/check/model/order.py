"""Which commands are known to come before which, which are complete, and which cannot start yet."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from clmin.trace.model import Call

# Beyond this many lanes a clock forgets the oldest, which keeps the cost of a command bounded.
_CLOCK_LANES = 48


class Lane:
    """Commands that run one after another: an in-order queue, or a chain in an out-of-order one."""

    __slots__ = ("flushed", "last")

    def __init__(self) -> None:
        self.last = 0  # the position of the newest command
        self.flushed = 0  # of a queue: the position of the newest that has been issued


Clock = dict[Lane, int]
_EMPTY: Clock = {}


@dataclass(slots=True, eq=False, repr=False)
class Command:
    """A command or a user event. Clocks are shared between commands, and never changed once set."""

    call: Call
    queue: Lane
    lane: Lane
    position: int
    after: Clock  # in each lane, the last position that this command follows
    vague: bool = False  # whether `after` has forgotten something
    needs: Sequence["Command"] = ()
    done: bool = False  # the host knows that it is complete
    blockers: int = 0  # how many of `needs` still hang on a user event that has not been set
    followers: list["Command"] | None = None  # the commands whose blocker this is

    def follows(self, earlier: "Command") -> bool:
        after = self.after
        return (
            earlier.lane is self.lane
            or after.get(earlier.lane, 0) >= earlier.position
            or after.get(earlier.queue, 0) >= earlier.position
        )

    def complete(self) -> list[tuple["Command", "Command"]]:
        """The host has seen this command complete, and so all that it waited for.

        Returns those that have not been flushed, each with the command of another queue that waited for it.
        """
        pending, unflushed = [self], []
        while pending:
            command = pending.pop()
            command.done = True
            for need in command.needs:
                if not need.done:
                    pending.append(need)
                    if need.queue is not command.queue and need.position > need.queue.flushed:
                        unflushed.append((need, command))
            command.needs = ()
        return unflushed

    def unblock(self) -> Iterator["Command"]:
        """Sets a user event. Yields it, and every command that nothing holds back any longer."""
        self.blockers = 0
        pending = [self]
        while pending:
            command = pending.pop()
            for follower in command.followers or ():
                follower.blockers -= 1
                if not follower.blockers:
                    pending.append(follower)
            command.followers = None
            yield command


def user_event(call: Call) -> Command:
    lane = Lane()
    return Command(call, lane, lane, 0, _EMPTY, blockers=1)


class Timeline(Lane):
    """The commands of one queue. As a key of a clock, it stands for all of them up to a position."""

    __slots__ = ("barrier", "in_order", "last_transfer", "name", "open", "since_finish")

    def __init__(self, name: str, in_order: bool) -> None:
        super().__init__()
        self.last_transfer: Command | None = None  # the newest non-blocking one that uses host memory
        self.name = name
        self.in_order = in_order
        self.barrier: Command | None = None  # what each new command waits for
        self.open: list[Command] = []  # out of order: the commands since the last one that waited for all
        self.since_finish: list[Command] = []

    def add(self, call: Call, waits: list[Command], waits_for_all: bool, is_barrier: bool) -> Command:
        self.last += 1
        command = Command(call, self, self, self.last, _EMPTY)
        self.since_finish.append(command)
        if self.barrier is not None:
            waits.append(self.barrier)
        if self.in_order:
            self.barrier = command
            _link(command, waits, self)
            return command
        if waits_for_all:
            _link(command, waits + self.open, self)
            self.open = []
        else:
            command.lane = self._chain_to_extend(waits)
            command.lane.last = command.position
            _link(command, waits, None)
        self.open.append(command)
        if is_barrier:
            self.barrier = command
        return command

    def _chain_to_extend(self, waits: Iterable[Command]) -> Lane:
        for earlier in waits:
            lane = earlier.lane
            if earlier.queue is self and lane is not self and lane.last == earlier.position:
                return lane
        return Lane()

    def drain(self) -> list[Command]:
        """The commands that a clFinish waits for directly."""
        commands, self.open, self.since_finish = self.open, [], []
        return [*commands, self.barrier] if self.barrier else commands

    @property
    def is_unfinished(self) -> bool:
        return any(not (command.done or command.blockers) for command in self.since_finish)


def _link(command: Command, waits: list[Command], covered: Lane | None) -> None:
    """Puts `command` after `waits`. Its own lane already says that it follows all of the queue `covered`."""
    command.needs = waits
    clock, owned = _EMPTY, False
    for earlier in waits:
        if earlier.blockers:
            command.blockers += 1
            if earlier.followers is None:
                earlier.followers = []
            earlier.followers.append(command)
        if earlier.done or not earlier.position:
            continue
        command.vague |= earlier.vague
        implied = earlier.lane is command.lane or earlier.queue is covered
        if clock is _EMPTY:
            clock = earlier.after
        if implied and (earlier.after is clock or not earlier.after):
            continue
        if not owned:
            clock, owned = dict(clock), True
        for lane, position in earlier.after.items():
            if clock.get(lane, 0) < position:
                clock[lane] = position
        if not implied and clock.get(earlier.lane, 0) < earlier.position:
            clock[earlier.lane] = earlier.position
    if len(clock) > _CLOCK_LANES:
        clock = dict(list(clock.items())[-_CLOCK_LANES // 2 :])
        command.vague = True
    command.after = clock
