"""What both emitters need to know about a whole plan before they write its first line."""

from collections import Counter
from collections.abc import Iterable, Iterator

from clmin.plan import steps as s
from clmin.trace.values import Ref


def flattened(steps: Iterable[s.Step]) -> Iterator[s.Step]:
    for step in steps:
        yield from flattened(step.body) if isinstance(step, s.Repeat) else (step,)


def operands_of(step: s.Step) -> Iterator[s.Operand]:
    if isinstance(step, s.Invoke):
        for operand in step.operands:
            yield from s.operands_in(operand)


def callbacks_in(steps: Iterable[s.Step]) -> Iterator[s.CallbackAddress]:
    return (
        each for step in flattened(steps) for each in operands_of(step) if isinstance(each, s.CallbackAddress)
    )


def variables_made(step: s.Step) -> Iterator[str]:
    if isinstance(step, s.FindPlatform | s.BindObject):
        yield step.variable
    for operand in operands_of(step):
        if isinstance(operand, s.Room):
            yield from filter(None, (*operand.binds, operand.name))
        elif isinstance(operand, s.BinaryRoom):
            yield operand.name
        elif isinstance(operand, s.Block) and operand.memory.name:
            yield operand.memory.name
    if isinstance(step, s.Invoke) and step.result:
        yield step.result


class Survey:
    def __init__(self, plan: s.Plan) -> None:
        self.signatures: dict[str, str] = {}  # callback -> the signature with which it is first registered
        self.lanes = self._reachable(plan)
        self.callback_lanes = {lane.name: lane for lane in self.lanes if lane.kind == "callback"}
        self.steps = [step for lane in self.lanes for step in flattened(lane.steps)]
        self.calls = [step for step in self.steps if isinstance(step, s.Invoke)]
        self.parties = {step.barrier: step.parties for step in self.steps if isinstance(step, s.Meet)}
        operands = (operand for step in self.calls for operand in operands_of(step))
        self.binaries = {room.name: room for room in operands if isinstance(room, s.BinaryRoom)}
        self.sizes_needed: Counter[str] = Counter()  # an answer of binary sizes -> how many are read
        for room in self.binaries.values():
            self.sizes_needed[room.sizes] = max(self.sizes_needed[room.sizes], room.index + 1)
        self.made = Counter(name for step in self.steps for name in variables_made(step))
        self.used = {name for step in self.steps for name in self.variables_read(step)}
        self.unloads = any(isinstance(step, s.Unload) for step in self.steps)
        self.expected_output = next((step for step in self.steps if isinstance(step, s.ExpectOutput)), None)
        self.reach: Counter[str] = Counter()  # named memory -> how far the host writes or reads it
        for step in self.steps:
            if isinstance(step, s.Store | s.Expect):
                for place in filter(None, [step.to] if isinstance(step, s.Store) else [step.at, step.other]):
                    self.reach[place.name] = max(self.reach[place.name], place.offset + step.data.size)

    def variables_read(self, step: s.Step) -> Iterator[str]:
        for operand in operands_of(step):
            if isinstance(operand, Ref):
                yield operand.name
            elif isinstance(operand, s.BinaryRoom):
                yield operand.sizes
            elif isinstance(operand, s.BinaryLength) and operand.name in self.binaries:
                yield self.binaries[operand.name].sizes
        if isinstance(step, s.Invoke) and step.platform:
            yield step.platform
        elif isinstance(step, s.Store):
            yield from (step.to.name, *(ref.name for _, ref in step.data.pointers))
        elif isinstance(step, s.Expect | s.Revoke):
            yield step.at.name
        if isinstance(step, s.Expect) and step.other:
            yield step.other.name

    def _reachable(self, plan: s.Plan) -> list[s.Lane]:
        """A callback that nothing registers never runs, and would be dead code in a repro."""
        lanes = [lane for lane in plan.lanes if lane.kind != "callback"]
        waiting = {lane.name: lane for lane in plan.lanes if lane.kind == "callback"}
        for lane in lanes:  # grows as callbacks are found
            for callback in callbacks_in(lane.steps):
                self.signatures.setdefault(callback.name, callback.signature)
                if callback.name in waiting:
                    lanes.append(waiting.pop(callback.name))
        return lanes
