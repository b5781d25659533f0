"""The few opcodes that clmin must know, and which of their words are not ids."""

from enum import IntEnum


class Op(IntEnum):
    UNDEF = 1
    SOURCE_CONTINUED = 2
    SOURCE = 3
    SOURCE_EXTENSION = 4
    NAME = 5
    MEMBER_NAME = 6
    STRING = 7
    LINE = 8
    EXTENSION = 10
    EXT_INST_IMPORT = 11
    EXT_INST = 12
    MEMORY_MODEL = 14
    ENTRY_POINT = 15
    EXECUTION_MODE = 16
    CAPABILITY = 17
    TYPE_VOID = 19
    TYPE_BOOL = 20
    TYPE_INT = 21
    TYPE_FLOAT = 22
    TYPE_VECTOR = 23
    TYPE_IMAGE = 25
    TYPE_ARRAY = 28
    TYPE_STRUCT = 30
    TYPE_OPAQUE = 31
    TYPE_POINTER = 32
    TYPE_FUNCTION = 33
    TYPE_PIPE = 38
    TYPE_FORWARD_POINTER = 39
    CONSTANT_TRUE = 41
    CONSTANT_FALSE = 42
    CONSTANT = 43
    CONSTANT_COMPOSITE = 44
    CONSTANT_SAMPLER = 45
    CONSTANT_NULL = 46
    SPEC_CONSTANT_TRUE = 48
    SPEC_CONSTANT_FALSE = 49
    SPEC_CONSTANT = 50
    SPEC_CONSTANT_OP = 52
    FUNCTION = 54
    FUNCTION_PARAMETER = 55
    FUNCTION_END = 56
    FUNCTION_CALL = 57
    VARIABLE = 59
    LOAD = 61
    STORE = 62
    COPY_MEMORY = 63
    COPY_MEMORY_SIZED = 64
    ACCESS_CHAIN = 65
    IN_BOUNDS_PTR_ACCESS_CHAIN = 70
    DECORATE = 71
    MEMBER_DECORATE = 72
    GROUP_DECORATE = 74
    GROUP_MEMBER_DECORATE = 75
    VECTOR_EXTRACT_DYNAMIC = 77
    VECTOR_SHUFFLE = 79
    COMPOSITE_EXTRACT = 81
    COMPOSITE_INSERT = 82
    IMAGE_SAMPLE_EXPLICIT_LOD = 88
    IMAGE_READ = 98
    IMAGE_WRITE = 99
    GENERIC_CAST_TO_PTR_EXPLICIT = 123
    BITCAST = 124
    U_DIV = 134
    S_DIV = 135
    U_MOD = 137
    S_REM = 138
    S_MOD = 139
    SHIFT_RIGHT_LOGICAL = 194
    SHIFT_LEFT_LOGICAL = 196
    BITWISE_AND = 199
    BIT_COUNT = 205
    PHI = 245
    LOOP_MERGE = 246
    SELECTION_MERGE = 247
    LABEL = 248
    BRANCH = 249
    BRANCH_CONDITIONAL = 250
    SWITCH = 251
    RETURN = 253
    RETURN_VALUE = 254
    UNREACHABLE = 255
    LIFETIME_START = 256
    LIFETIME_STOP = 257
    GROUP_I_ADD = 264
    GROUP_S_MAX = 271
    NO_LINE = 317
    CONSTANT_PIPE_STORAGE = 323
    MODULE_PROCESSED = 330
    EXECUTION_MODE_ID = 331
    DECORATE_ID = 332
    GROUP_NON_UNIFORM_BALLOT_BIT_COUNT = 342
    GROUP_NON_UNIFORM_I_ADD = 349
    GROUP_NON_UNIFORM_LOGICAL_XOR = 364
    ASM_TARGET = 5609
    ASM = 5610
    DECORATE_STRING = 5632
    MEMBER_DECORATE_STRING = 5633
    LOOP_CONTROL = 5887
    TYPE_STRUCT_CONTINUED = 6090
    SPEC_CONSTANT_COMPOSITE_CONTINUED = 6092


class Decoration(IntEnum):
    SPEC_ID = 1
    FUNC_PARAM_ATTR = 38
    LINKAGE_ATTRIBUTES = 41
    ALIGNMENT = 44
    MAX_BYTE_OFFSET = 45
    NO_SIGNED_WRAP = 4469
    NO_UNSIGNED_WRAP = 4470
    USER_SEMANTIC = 5635
    USER_TYPE = 5636
    ALIAS_SCOPE = 5914
    NO_ALIAS = 5915


def span(first: int, last: int) -> frozenset[int]:
    return frozenset(range(first, last + 1))


IMPORT = 1  # the last word of LinkageAttributes
CONSTANT_STORAGE, WORKGROUP_STORAGE, FUNCTION_STORAGE = 0, 4, 7
BY_VALUE, NO_WRITE = 2, 6  # attributes of a parameter
ALIGNED = 2  # in a memory access's mask

# Instructions of OpenCL.std.
INEXACT_FUNCTIONS = span(67, 94)  # half_cos to native_tan
ENDS_IN_A_LITERAL = frozenset({171, 174, 176, 178, 179, 181})  # vloadn, vstore_half_r and their like
PRINTF = 184

TYPES = span(Op.TYPE_VOID, Op.TYPE_PIPE)
CONTINUATIONS = span(Op.TYPE_STRUCT_CONTINUED, Op.SPEC_CONSTANT_COMPOSITE_CONTINUED)
MERGES = frozenset({Op.LOOP_MERGE, Op.SELECTION_MERGE, Op.LOOP_CONTROL})
LIFETIMES = frozenset({Op.LIFETIME_START, Op.LIFETIME_STOP})
CHOICES = frozenset({Op.BRANCH_CONDITIONAL, Op.SWITCH})
RETURNS = frozenset({Op.RETURN, Op.RETURN_VALUE})
DIVISIONS = frozenset({Op.U_DIV, Op.S_DIV, Op.U_MOD, Op.S_REM, Op.S_MOD})
# These do nothing but give a result.
PURE = (
    span(Op.ACCESS_CHAIN, Op.IN_BOUNDS_PTR_ACCESS_CHAIN)
    | span(Op.VECTOR_EXTRACT_DYNAMIC, Op.BIT_COUNT) - {Op.IMAGE_WRITE}
    | {Op.UNDEF, Op.VARIABLE, Op.LOAD, Op.PHI}
)
# These say something about the id in their first word, and go when it does.
ANNOTATIONS = frozenset({
    Op.NAME, Op.MEMBER_NAME, Op.DECORATE, Op.MEMBER_DECORATE, Op.DECORATE_ID, Op.DECORATE_STRING,
    Op.MEMBER_DECORATE_STRING, Op.EXECUTION_MODE, Op.EXECUTION_MODE_ID, Op.TYPE_FORWARD_POINTER,
})  # fmt: skip
_ONLY_LITERALS = frozenset({
    Op.SOURCE_CONTINUED, Op.SOURCE_EXTENSION, Op.EXTENSION, Op.MEMORY_MODEL, Op.CAPABILITY,
    Op.MODULE_PROCESSED, Op.LOOP_CONTROL,
})  # fmt: skip
# Those with no result whose first word could be taken for a result, or for a result's type.
NO_RESULT = ANNOTATIONS | CONTINUATIONS | _ONLY_LITERALS | {
    Op.SOURCE, Op.LINE, Op.NO_LINE, Op.ENTRY_POINT, Op.GROUP_DECORATE, Op.GROUP_MEMBER_DECORATE,
}  # fmt: skip

# Places count from the word after the opcode. Any word that these tables leave out is taken for an id, so
# that an instruction of an unknown extension keeps alive whatever it may refer to.
LITERALS_FROM: dict[int, int] = {
    **dict.fromkeys(_ONLY_LITERALS, 0),
    **dict.fromkeys(ANNOTATIONS - {Op.DECORATE_ID, Op.EXECUTION_MODE_ID} | LIFETIMES, 1),
    **dict.fromkeys((Op.STRING, Op.LINE, Op.EXT_INST_IMPORT, Op.SELECTION_MERGE, Op.ASM_TARGET), 1),
    **dict.fromkeys((Op.TYPE_INT, Op.TYPE_FLOAT, Op.TYPE_OPAQUE, Op.TYPE_PIPE), 1),
    **dict.fromkeys((Op.TYPE_VECTOR, Op.TYPE_IMAGE, Op.LOOP_MERGE), 2),
    **dict.fromkeys((Op.CONSTANT, Op.SPEC_CONSTANT, Op.CONSTANT_SAMPLER, Op.CONSTANT_PIPE_STORAGE), 2),
    **dict.fromkeys((Op.COMPOSITE_EXTRACT, Op.GENERIC_CAST_TO_PTR_EXPLICIT, Op.BRANCH_CONDITIONAL), 3),
    **dict.fromkeys((Op.VECTOR_SHUFFLE, Op.COMPOSITE_INSERT, Op.ASM), 4),
}
LITERAL_AT: dict[int, int] = {
    **dict.fromkeys((Op.TYPE_POINTER, Op.DECORATE_ID, Op.EXECUTION_MODE_ID), 1),
    **dict.fromkeys((Op.FUNCTION, Op.VARIABLE, Op.SPEC_CONSTANT_OP), 2),
    **dict.fromkeys((Op.EXT_INST, Op.IMAGE_WRITE, Op.GROUP_NON_UNIFORM_BALLOT_BIT_COUNT), 3),
    **dict.fromkeys(span(Op.GROUP_I_ADD, Op.GROUP_S_MAX), 3),
    **dict.fromkeys(span(Op.GROUP_NON_UNIFORM_I_ADD, Op.GROUP_NON_UNIFORM_LOGICAL_XOR), 3),
    **dict.fromkeys((Op.IMAGE_SAMPLE_EXPLICIT_LOD, Op.IMAGE_READ), 4),
}
ACCESS_MASK_AT: dict[int, int] = {Op.STORE: 2, Op.COPY_MEMORY: 2, Op.LOAD: 3, Op.COPY_MEMORY_SIZED: 3}
TEXT_AT: dict[int, int] = {
    **dict.fromkeys((Op.SOURCE_CONTINUED, Op.SOURCE_EXTENSION, Op.EXTENSION, Op.MODULE_PROCESSED), 0),
    **dict.fromkeys((Op.NAME, Op.STRING, Op.EXT_INST_IMPORT, Op.TYPE_OPAQUE), 1),
    **dict.fromkeys((Op.MEMBER_NAME, Op.ENTRY_POINT, Op.DECORATE_STRING), 2),
    **dict.fromkeys((Op.SOURCE, Op.MEMBER_DECORATE_STRING), 3),
}
