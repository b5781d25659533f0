"""What the memory behind a module's kernel parameters holds, and how exact their arithmetic is."""

from functools import lru_cache

from clmin.kernel.elements import BYTES, Content, Element, after_casts, coarsest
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


def _element_behind(module: Module, parameter: Instruction) -> Element:
    """A pointer to bytes that is cast to one other type holds that, as LLVM's untyped pointers do."""
    if (pointer := module.definition(parameter.type)).op != Op.TYPE_POINTER:
        return Element()
    if (declared := _element(module, pointer.word(2))).type not in BYTES:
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
    return after_casts(declared, casts)


def _only_reads(module: Module, parameter: Instruction) -> bool:
    kind = module.definition(parameter.type)
    return (
        (kind.op == Op.TYPE_POINTER and kind.word(1) == opcodes.CONSTANT_STORAGE)
        or (kind.op == Op.TYPE_IMAGE and kind.words[8:] == (_READ_ONLY_IMAGE,))
        or module.is_decorated(parameter.result, Decoration.FUNC_PARAM_ATTR, opcodes.NO_WRITE)
    )


def _arithmetic(module: Module, options: str, kernel: str) -> str:
    own = without_roots(module, set(root_names(module)) - {kernel})
    types = {_element(own, each).type for each in {each.type for each in own.instructions[own.globals_end :]}}
    is_inexact = any(each.word(3) in opcodes.INEXACT_FUNCTIONS for each in own.having(Op.EXT_INST))
    return coarsest(types, is_inexact, options)


@lru_cache(maxsize=64)
def content_in_module(module: Module, options: str, kernel: str, index: int) -> Content:
    """The content names the kernel only if that may write the memory."""
    parameter = next(iter(module.kernels[kernel].parameters[index:]), NOTHING)
    element = _element_behind(module, parameter)
    if _only_reads(module, parameter):
        return Content(element)
    return Content(element, kernel, _arithmetic(module, options, kernel))
