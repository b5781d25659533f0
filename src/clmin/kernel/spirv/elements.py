"""What the memory behind a kernel's parameters holds, and how exact its arithmetic is."""

from clmin.kernel.elements import Element
from clmin.kernel.spirv import opcodes
from clmin.kernel.spirv.liveness import root_names, without_roots
from clmin.kernel.spirv.module import NOTHING, Instruction, Module
from clmin.kernel.spirv.opcodes import Decoration, Op

# A kernel's integers have no sign. The names are those of OpenCL C.
_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long"}
_FLOATS = {16: "half", 32: "float", 64: "double"}
_DEEPEST_TYPE = 8
_READ_ONLY_IMAGE = 0


def _element(module: Module, type_id: int, depth: int = 0) -> Element:
    """A struct has a type if all its fields have the same."""
    kind = module.definition(type_id)
    if kind.op in (Op.TYPE_INT, Op.TYPE_FLOAT):
        return Element((_INTEGERS if kind.op == Op.TYPE_INT else _FLOATS).get(kind.word(1), "byte"))
    if depth > _DEEPEST_TYPE:
        return Element()
    if kind.op in (Op.TYPE_VECTOR, Op.TYPE_ARRAY):
        inner = _element(module, kind.word(1), depth + 1)
        return inner._replace(is_padded=kind.word(2) == 3) if kind.op == Op.TYPE_VECTOR else inner
    fields = set(kind.words[1:]) if kind.op == Op.TYPE_STRUCT else set()
    return _element(module, fields.pop(), depth + 1) if len(fields) == 1 else Element()


def _parameter(module: Module, kernel: str, index: int) -> Instruction:
    parameters = module.kernels[kernel].parameters if kernel in module.kernels else []
    return parameters[index] if index < len(parameters) else NOTHING


def element_behind(module: Module, kernel: str, index: int) -> Element:
    """A pointer to bytes that is cast to one other type holds that, as LLVM's untyped pointers do."""
    parameter = _parameter(module, kernel, index)
    if (pointer := module.definition(parameter.type)).op != Op.TYPE_POINTER:
        return Element()
    if (declared := _element(module, pointer.word(2))).type not in ("byte", "char"):
        return declared
    aliases, casts = {parameter.result}, set[Element]()
    passed = [call for call in module.having(Op.FUNCTION_CALL) if call.word(2) in module.functions]
    for call in passed:
        given = zip(call.words[3:], module.functions[call.word(2)].parameters, strict=False)
        aliases.update(each.result for argument, each in given if argument in aliases)
    for each in module.instructions[module.globals_end :]:
        kind = module.definition(each.type)
        if kind.op == Op.TYPE_POINTER and each.op in opcodes.PURE and each.word(2) in aliases:
            aliases.add(each.result)
            casts |= {_element(module, kind.word(2))} - {declared} if each.op == Op.BITCAST else set()
    return declared if not casts else casts.pop() if len(casts) == 1 else Element()


def only_reads(module: Module, kernel: str, index: int) -> bool:
    parameter = _parameter(module, kernel, index)
    kind = module.definition(parameter.type)
    return (
        (kind.op == Op.TYPE_POINTER and kind.word(1) == opcodes.CONSTANT_STORAGE)
        or (kind.op == Op.TYPE_IMAGE and kind.words[8:] == (_READ_ONLY_IMAGE,))
        or module.is_decorated(parameter.result, Decoration.FUNC_PARAM_ATTR, opcodes.NO_WRITE)
    )


def coarsest_arithmetic(module: Module, kernel: str, is_loose: bool) -> str:
    """Returns the least exact floating-point type that the kernel computes in, or "" if it has none.

    Functions that give up accuracy count as half, as does everything under `is_loose` build options.
    """
    own = without_roots(module, set(root_names(module)) - {kernel})
    types = {_element(own, each).type for each in {each.type for each in own.instructions[own.globals_end :]}}
    coarsest = next((name for name in _FLOATS.values() if name in types), "")
    is_loose = is_loose or any(each.word(3) in opcodes.INEXACT_FUNCTIONS for each in own.having(Op.EXT_INST))
    return "half" if coarsest and is_loose else coarsest
