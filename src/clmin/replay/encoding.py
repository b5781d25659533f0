"""Plan to bytes, as native/executor reads them: little-endian, and free of any pointer width."""

import enum
import struct
from collections.abc import Iterable
from dataclasses import replace
from string import ascii_lowercase

from clmin.api.answers import ELEMENTS
from clmin.api.constants import error_name
from clmin.api.model import CALLBACKS, STRUCTS, Effect, Kind, Role, width_of
from clmin.api.table import OPENCL
from clmin.plan import steps as s
from clmin.trace.blobs import Blob
from clmin.trace.values import Memory, Ref, as_bytes

_MAGIC = 0x314C5043
_FUNCTION_NUMBERS = {function: number for number, function in enumerate(OPENCL)}
_LANE_KINDS = ("main", "thread", "callback", "exit")
_U64 = (1 << 64) - 1
_u32 = struct.Struct("<I").pack


class Mode(enum.IntFlag):
    GUARD_PAGES = 1
    KEEP_GOING = 2  # past errors that the recording does not have
    REPORT_HASHES = 4  # and every call's status
    REPORT_DATA = 8
    REAL_EXIT = 16  # run the driver's exit handlers
    LIST_DEVICES = 32
    PRINT_BUILD_LOGS = 64
    PERTURB_MEMORY = 128  # as MALLOC_PERTURB_ does


def _u64(value: int) -> bytes:
    return (value & _U64).to_bytes(8, "little")


def _section(data: bytes) -> bytes:
    return _u32(len(data)) + data


def _string(text: str) -> bytes:
    return _section(as_bytes(text) + b"\0")


def _opening_length(plan: s.Plan) -> int:
    """Counts the steps as far as the first context, if all before that only ask; or else the settings."""
    main, lanes = plan.lanes[0], {lane.name for lane in plan.lanes}
    for count, step in enumerate(main.steps, start=1):
        if isinstance(step, s.Invoke) and step.function.creates == "context":
            callbacks = (operand.name for operand in step.operands if isinstance(operand, s.CallbackAddress))
            return count if lanes.isdisjoint(callbacks) else main.leading_settings
        is_query = isinstance(step, s.Invoke) and step.function.role is Role.QUERY
        if not (is_query or isinstance(step, s.Setting | s.FindPlatform | s.Observe)):
            break
    return main.leading_settings


class Encoder:
    """Encodes the candidates of one trace. Each step is encoded once; a candidate only joins them."""

    def __init__(self) -> None:
        self._slots: dict[str, bytes] = {"": _u32(0)}
        # Holding the step keeps its id from being reused.
        self._encoded: dict[int, tuple[s.Step, bytes, tuple[Blob, ...]]] = {}
        self._step_blobs: list[Blob] = []
        self._openings: dict[tuple[object, ...], bytes] = {}

    def encode(self, plan: s.Plan, mode: Mode, first_reported: int = 0) -> tuple[bytes, frozenset[Blob]]:
        blobs: set[Blob] = set()
        lanes = b"".join(self._lane(lane, blobs) for lane in plan.lanes)
        error = plan.watched_error or 0
        mode |= Mode.GUARD_PAGES * plan.guard_pages | Mode.PRINT_BUILD_LOGS * plan.prints_build_logs
        parts = [
            struct.pack("<IIii", _MAGIC, mode, first_reported, error),
            _string(error_name(error)),
            struct.pack("<IIII", len(self._slots), plan.semaphores, plan.barriers, len(plan.files)),
            *(_string(path) + _section(content) for path, content in plan.files.items()),
            _u32(len(plan.lanes)),
            lanes,
        ]
        return b"".join(parts), frozenset(blobs)

    def opening(self, plan: s.Plan, mode: Mode, first_reported: int = 0) -> bytes:
        """Returns a plan of its first steps, which is the same for all plans that begin alike."""
        if plan.barriers:
            return b""  # threads that are to race need the processors to themselves
        main = replace(plan.lanes[0], steps=plan.lanes[0].steps[: _opening_length(plan)])
        mode &= ~Mode.REAL_EXIT
        shape = (mode, first_reported, plan.watched_error, plan.guard_pages, plan.prints_build_logs)
        if (key := (self._lane(main, set()), *shape)) not in self._openings:
            alone = replace(plan, lanes=(main,), files={}, semaphores=0)
            self._openings[key] = self.encode(alone, mode, first_reported)[0]
        return self._openings[key]

    def _lane(self, lane: s.Lane, blobs: set[Blob]) -> bytes:
        if lane.kind == "main":
            at = lane.leading_settings
            body = self._steps(lane.steps[:at], blobs) + b"T" + self._steps(lane.steps[at:], blobs)
        else:
            body = self._steps(lane.steps, blobs)
        head = struct.pack("<BBQ", _LANE_KINDS.index(lane.kind), lane.repeats, lane.stack)
        return head + self._slot(lane.name if lane.kind == "callback" else "") + _section(body)

    def _steps(self, steps: Iterable[s.Step], blobs: set[Blob]) -> bytes:
        parts = []
        for step in steps:
            known = self._encoded.get(id(step))
            if known is None and isinstance(step, s.Repeat):
                parts.append(b"L" + _u32(step.times) + _section(self._steps(step.body, blobs)))
                continue
            if known is None:
                known = (step, self._step(step), tuple(self._step_blobs))
                self._step_blobs.clear()
                if not isinstance(step, s.Post | s.Wait | s.Meet):
                    self._encoded[id(step)] = known
            parts.append(known[1])
            if known[2]:
                blobs.update(known[2])
        return b"".join(parts)

    def _slot(self, name: str) -> bytes:
        return self._slots.get(name) or self._slots.setdefault(name, _u32(len(self._slots)))

    def _address(self, ref: Ref) -> bytes:
        return self._slot(ref.name) + _u64(ref.offset)

    def _step(self, step: s.Step) -> bytes:
        match step:
            case s.Invoke():
                return self._invoke(step)
            case s.FindPlatform():
                head = b"F" + _u32(step.call_id) + self._slot(step.variable)
                return head + _u32(step.index) + _string(step.name)
            case s.Store():
                return b"S" + self._address(step.to) + _u64(step.data.size) + self._content(step.data)
            case s.Observe():
                return b"O" + _u32(step.call_id) + self._address(step.at) + _u64(step.size)
            case s.Expect():
                element = ELEMENTS[step.type]
                form = element[0].encode(), int(element.lstrip(ascii_lowercase)) // 8
                how = struct.pack("<QcBdd", step.data.size, *form, step.tolerance, step.slack)
                expected = (
                    b"\1" + self._address(step.other) if step.other else b"\0" + self._content(step.data)
                )
                return b"X" + self._address(step.at) + how + expected
            case s.ExpectOutput():
                return b""
            case s.ExpectSteady():
                return b"Y" + _u32(step.rounds) + _u32(step.milliseconds)
            case s.Setting():
                return b"G" + _string(step.what) + _string(step.name) + _string(step.value)
            case s.Revoke():
                return b"R" + self._address(step.at) + _u64(step.size)
            case s.Sleep():
                return b"Z" + _u32(step.milliseconds)
            case s.Post():
                return b"P" + _u32(step.semaphore)
            case s.Wait():
                return (b"w" if step.bounded else b"W") + _u32(step.semaphore)
            case s.Meet():
                return b"M" + _u32(step.barrier) + _u32(step.parties)
            case s.BindObject():
                return b"B" + self._slot(step.variable)
            case s.Unload():
                return b"U"
        raise AssertionError(step)

    def _invoke(self, step: s.Invoke) -> bytes:
        flags = step.checked | step.polls << 1 | (Effect.COMPILES in step.function.effects) << 2
        flags |= (step.expected is not None) << 3
        head = struct.pack("<cIIB", b"I", step.call_id, _FUNCTION_NUMBERS[step.function], flags)
        parts = [head, b"" if step.expected is None else struct.pack("<i", step.expected)]
        if step.function.extension:
            parts.append(self._slot(step.platform))
        parts.append(self._slot(step.result))
        has_callback = False
        for param, operand in zip(step.function.params, step.operands, strict=True):
            # The executor's callbacks find their lane through the user data.
            parts.append(b"U" if has_callback and param.kind is Kind.USER_DATA else self._operand(operand))
            has_callback = type(operand) is s.CallbackAddress
        return b"".join(parts)

    def _operand(self, operand: s.Operand) -> bytes:
        if operand is None:
            return b"0"
        if isinstance(operand, s.Number):
            return b"N" + _u64(operand.value) if operand.value else b"0"
        if isinstance(operand, Ref):
            return b"R" + self._address(operand) if operand.offset else b"V" + self._slot(operand.name)
        match operand:
            case s.Text():
                return b"T" + _section(operand.data + b"\0")
            case s.Array():
                return self._members([(operand.ctype, item) for item in operand.items])
            case s.Struct():
                return self._members(
                    list(zip((f.ctype for f in STRUCTS[operand.ctype]), operand.fields, strict=True))
                )
            case s.Block():
                return self._block(operand)
            case s.Room():
                width = 1 if operand.ctype == "char" else width_of(operand.ctype)
                binds = b"".join(self._slot(name or "") for name in operand.binds)
                return (
                    b"O" + bytes([width]) + _u32(operand.count) + self._slot(operand.name) + _section(binds)
                )
            case s.BinaryRoom():
                names = (operand.name, operand.name + " length", operand.sizes)
                return b"P" + b"".join(map(self._slot, names)) + _u32(operand.index)
            case s.BinaryLength():
                return b"V" + self._slot(operand.name + " length")
            case s.CallbackAddress():
                return b"C" + bytes([list(CALLBACKS).index(operand.signature)]) + self._slot(operand.name)
            case s.ErrorCode():
                return b"E"

    def _members(self, members: list[tuple[str, s.Operand]]) -> bytes:
        encoded = (bytes([width_of(ctype)]) + self._operand(operand) for ctype, operand in members)
        return b"A" + _u32(len(members)) + b"".join(encoded)

    def _block(self, block: s.Block) -> bytes:
        memory = block.memory
        flags = (
            block.outlives_call | (memory.readable is not None) << 1 | (memory.page_offset is not None) << 2
        )
        kept = self._slot(f"block {len(self._slots)}" if block.outlives_call else "")
        shape = struct.pack("<QQI", memory.length, memory.size - memory.length, memory.page_offset or 0)
        return b"B" + bytes([flags]) + self._slot(memory.name) + kept + shape + self._content(memory)

    def _content(self, memory: Memory) -> bytes:
        parts = [_u32(len(memory.pieces))]
        for offset, piece in memory.pieces:
            parts.append(struct.pack("<QIB", offset, len(piece), isinstance(piece, Blob)))
            if isinstance(piece, Blob):
                self._step_blobs.append(piece)
            parts.append(_string(piece.name) if isinstance(piece, Blob) else piece)
        parts.append(_u32(len(memory.pointers)))
        parts += (_u64(offset) + self._address(target) for offset, target in memory.pointers)
        return b"".join(parts)
