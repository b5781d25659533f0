"""Operations whose result may be left open, and that Oclgrind runs without a word."""

from collections.abc import Iterator

from clmin.kernel.spirv import opcodes
from clmin.kernel.spirv.divisors import risky_operands
from clmin.kernel.spirv.liveness import used_ids
from clmin.kernel.spirv.module import Module
from clmin.kernel.spirv.opcodes import Decoration, Op

_ATOMICS = opcodes.span(Op.ATOMIC_LOAD, Op.ATOMIC_XOR)
_SUB_GROUP_OPERATIONS = opcodes.span(Op.GROUP_NON_UNIFORM_ELECT, Op.GROUP_NON_UNIFORM_LOGICAL_XOR)
_SUB_GROUP_BUILT_INS = opcodes.span(36, 41)  # SubgroupSize to SubgroupLocalInvocationId


def open_results(module: Module) -> Iterator[str]:
    """Yields what completes "A kernel ...". It is read from the module, and need not happen in a run."""
    used = used_ids(module)
    for result, _ in sorted(risky_operands(module)):
        if module.definition(result).op not in opcodes.DIVISIONS:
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
