"""Which row of the table of built-ins an instruction falls under."""

import re
from collections.abc import Sequence

from clmin.api.builtins import COMMUTING_ATOMICS, Operation, operation
from clmin.kernel.facts.ir import Function, Instruction, lanes_of
from clmin.kernel.facts.mangling import demangled

FLOAT_TYPES = ("float", "double")

_ATOMIC = re.compile(r"atom(?:ic)?_(\w+)")


def name_of(instruction: Instruction) -> str:
    return demangled(instruction.callee)[0] if instruction.callee else instruction.opcode


def is_on_floats(instruction: Instruction) -> bool:
    return bool(instruction.operands) and lanes_of(instruction.operands[0].type)[0] in FLOAT_TYPES


def atomics_commute(functions: Sequence[Function]) -> bool:
    """Whether their totals are the same in any order, and nothing looks at what they return."""
    kinds = set()
    for function in functions:
        for each in function.instructions:
            if atomic := _ATOMIC.fullmatch(name_of(each)):
                kinds.add("a result" if function.users.get(each.result) else atomic[1])
    return any(kinds <= commuting for commuting in COMMUTING_ATOMICS)


def row_of(instruction: Instruction, do_atomics_commute: bool = False) -> Operation | None:
    """Returns None for a built-in that is not listed, and for an instruction that needs no row."""
    name = name_of(instruction)
    if name in ("add", "sub", "mul") and "nsw" not in instruction.flags:
        return None
    if instruction.opcode == "trunc" and instruction.type != "i1":
        return None
    if instruction.opcode == "bitcast" and lanes_of(instruction.type) == lanes_of(
        instruction.operands[0].type
    ):
        return None
    found = operation(name, is_on_floats(instruction))
    return Operation() if found and do_atomics_commute and _ATOMIC.fullmatch(name) else found
