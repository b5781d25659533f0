"""Operations whose result may be left open, and that Oclgrind runs without a word."""

from collections.abc import Iterator

from clmin.kernel.spirv import opcodes
from clmin.kernel.spirv.liveness import used_ids
from clmin.kernel.spirv.module import Instruction, Module
from clmin.kernel.spirv.opcodes import Decoration, Op

_SHIFTS = opcodes.span(Op.SHIFT_RIGHT_LOGICAL, Op.SHIFT_LEFT_LOGICAL)
_ATOMICS = opcodes.span(Op.ATOMIC_LOAD, Op.ATOMIC_XOR)
_SUB_GROUP_OPERATIONS = opcodes.span(Op.GROUP_NON_UNIFORM_ELECT, Op.GROUP_NON_UNIFORM_LOGICAL_XOR)
_SUB_GROUP_BUILT_INS = opcodes.span(36, 41)  # SubgroupSize to SubgroupLocalInvocationId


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


def open_results(module: Module) -> Iterator[str]:
    """Yields what completes "A kernel ...". It is read from the module, and need not happen in a run."""
    used = used_ids(module)
    for result, _ in sorted(risky_operands(module)):
        if module.definition(result).op in _SHIFTS:
            yield "shifts by a count that may be too large"
        else:
            yield "divides by an integer that may be 0 or -1"
    for each in module.instructions:
        if each.decorates_with(Decoration.NO_SIGNED_WRAP, Decoration.NO_UNSIGNED_WRAP):
            yield "has arithmetic whose overflow is undefined"
        elif each.op in (Op.CONVERT_F_TO_U, Op.CONVERT_F_TO_S):
            if not module.is_decorated(each.result, Decoration.SATURATED_CONVERSION):
                yield "converts a floating-point value that the integer type may not hold"
        elif each.op == Op.EXT_INST and each.word(3) in opcodes.NATIVE_FUNCTIONS:
            yield "uses a native function, whose accuracy is left to the device"
        elif each.op == Op.EXT_INST and each.word(3) in opcodes.PARTIAL_FUNCTIONS:
            yield "uses a built-in function whose result is undefined for some arguments"
        elif each.decorates_with(Decoration.FP_FAST_MATH_MODE) and each.word(2):
            yield "has fast-math arithmetic, by which a compiler may change results"
        elif each.op in (Op.IMAGE_SAMPLE_EXPLICIT_LOD, Op.IMAGE_READ):
            yield "reads an image, perhaps outside it or with a sampler of no fixed precision"
        elif each.op in _ATOMICS and each.result in used:
            yield "uses what an atomic operation returns, which may depend on the order of the work-items"
        elif each.op in _SUB_GROUP_OPERATIONS or (
            each.decorates_with(Decoration.BUILT_IN) and each.word(2) in _SUB_GROUP_BUILT_INS
        ):
            yield "uses sub-groups, whose size is left to the device"
