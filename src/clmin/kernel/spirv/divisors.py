"""Divisions and shifts that an edit could make undefined."""

from clmin.kernel.spirv import opcodes
from clmin.kernel.spirv.module import Instruction, Module
from clmin.kernel.spirv.opcodes import Op

_SHIFTS = opcodes.span(Op.SHIFT_RIGHT_LOGICAL, Op.SHIFT_LEFT_LOGICAL)


def _constants(module: Module, value: int) -> list[int] | None:
    """Returns the value of a constant, or of each of its components."""
    made = module.definition(value)
    parts = list(map(module.definition, made.words[2:])) if made.op == Op.CONSTANT_COMPOSITE else [made]
    if any(part.op not in (Op.CONSTANT, Op.CONSTANT_NULL) for part in parts):
        return None
    return [part.word(2) | part.word(3) << 32 for part in parts]


def _width(module: Module, each: Instruction) -> int:
    kind = module.definition(each.type)
    return min(64, (module.definition(kind.word(1)) if kind.op == Op.TYPE_VECTOR else kind).word(1))


def _may_divide_badly(module: Module, division: Instruction) -> bool:
    divisors = _constants(module, division.word(3))
    minus_one = (1 << _width(module, division)) - 1 if division.op not in (Op.U_DIV, Op.U_MOD) else 0
    return divisors is None or 0 in divisors or minus_one in divisors


def _may_shift_too_far(module: Module, shift: Instruction) -> bool:
    count = module.definition(shift.word(3))
    limits = count.words[2:] if count.op == Op.BITWISE_AND else (count.result,)
    known = filter(None, (_constants(module, limit) for limit in limits))
    return not any(max(values) < _width(module, shift) for values in known)


def risky_operands(module: Module) -> set[tuple[int, int]]:
    """Returns each division and shift that some operand could make undefined, with the one that it has."""
    return {
        (each.result, each.word(3))
        for each in module.instructions
        if (each.op in opcodes.DIVISIONS and _may_divide_badly(module, each))
        or (each.op in _SHIFTS and _may_shift_too_far(module, each))
    }
