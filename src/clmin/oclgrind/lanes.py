"""To use some lanes of a vector in memory, clang loads and stores them all. That would look like a race."""

import re
from collections.abc import Iterator

from clmin.kernel.facts.ir import Function, Instruction, Operand, address_space, lanes_of


def _mask(shuffle: Instruction) -> list[int]:
    text = shuffle.operands[-1].value
    return [int(lane) for lane in re.findall(r"i32 (\d+)", text)] if text != "zeroinitializer" else [0]


def _replaced_lanes(merge: Instruction) -> list[str]:
    """Returns none unless it leaves the other lanes where they are."""
    if merge.opcode == "insertelement":
        return [merge.operands[2].value]
    mask = _mask(merge) if merge.opcode == "shufflevector" else []
    moved = {lane: source for lane, source in enumerate(mask) if source != lane}
    return list(map(str, moved)) if all(source >= len(mask) for source in moved.values()) else []


def _read_lanes(user: Instruction) -> list[str]:
    if user.opcode == "extractelement" and user.operands[1].value.isdigit():
        return [user.operands[1].value]
    mask = _mask(user) if user.opcode == "shufflevector" else []
    return [str(lane) for lane in sorted(set(mask)) if lane < lanes_of(user.type)[1]]


def _lane_at(name: str, vector: str, pointer: Operand, lane: str) -> tuple[str, str]:
    """Returns the instruction that points to the lane, and that pointer as an operand."""
    place = f"{lanes_of(vector)[0]} addrspace({address_space(pointer.type)})* {name}.at"
    return f"  {name}.at = getelementptr {vector}, {pointer}, i32 0, i32 {lane}", place


def _loads(load: Instruction, lanes: list[str]) -> Iterator[str]:
    scalar, value = lanes_of(load.type)[0], "zeroinitializer"
    for lane in lanes:
        name = f"%clmin.lane.{load.row}.{lane}"
        pointing, place = _lane_at(name, load.type, load.operands[1], lane)
        yield from (pointing, f"  {name} = load {scalar}, {place}{load.metadata}")
        yield f"  {name}.in = insertelement {load.type} {value}, {scalar} {name}, i32 {lane}"
        value = f"{name}.in"
    yield f"  {load.result} = bitcast {load.type} {value} to {load.type}"


def _stores(store: Instruction, lanes: list[str]) -> Iterator[str]:
    value, pointer = store.operands[:2]
    for lane in lanes:
        name = f"%clmin.lane.{store.row}.{lane.lstrip('%')}"
        pointing, place = _lane_at(name, value.type, pointer, lane)
        yield from (pointing, f"  {name} = extractelement {value}, i32 {lane}")
        yield f"  store {lanes_of(value.type)[0]} {name}, {place}{store.metadata}"


def narrowed_accesses(function: Function) -> Iterator[tuple[int, str]]:
    """Yields rows of the module, each with instructions that touch only the lanes that the source does."""
    for load in (each for each in function.instructions if each.opcode == "load"):
        pointer, users = load.operands[1], function.users[load.result]
        if not address_space(pointer.type) or len(users) != 1 or users[0].operands[0].value != load.result:
            continue
        later = function.users.get(users[0].result, [])
        store = next(
            (each for each in later if each.opcode == "store" and each.operands[1].value == pointer.value),
            None,
        )
        if store and (lanes := _replaced_lanes(users[0])):
            yield from (
                (load.row, "\n".join(_loads(load, []))),
                (store.row, "\n".join(_stores(store, lanes))),
            )
        elif lanes := _read_lanes(users[0]):
            yield load.row, "\n".join(_loads(load, lanes))
