"""The text in a module: debug information, names and string literals, and how each is taken out."""

import re
from collections.abc import Iterator, Mapping

from clmin.kernel.parse.vocabulary import CONVERSION, is_builtin
from clmin.kernel.spirv.liveness import without_remains
from clmin.kernel.spirv.module import Declarations, Instruction, Module
from clmin.kernel.spirv.opcodes import Op

NEUTRAL = re.compile(r"[fk]\d+|x+")
_STANDARD = re.compile(
    r"OpenCL\.std|SPV_[A-Z]+_\w+|__spirv_BuiltIn[A-Za-z]+|llvm\.[a-z]+(\.\w+)*|(opencl|spirv)\.\w+(\._\w+)?"
)
_DEBUG_SET = re.compile(r"OpenCL\.DebugInfo\.100|DebugInfo|SPIRV\.debug|NonSemantic\..*")
_MANGLED = re.compile(r"_Z(\d{1,3})(\w+)")
_LITERAL = re.compile(rb"[\t\n\r -~\x80-\xff]*+\0+")
_REMARKS = (Op.SOURCE_CONTINUED, Op.SOURCE_EXTENSION, Op.MODULE_PROCESSED)
_LABELS = (Op.NAME, Op.MEMBER_NAME)
_FIXED = (Op.EXTENSION, Op.EXT_INST_IMPORT)


def is_standard(name: str) -> bool:
    """Whether Khronos or LLVM defines it: an extension, a set of instructions, a built-in or its symbol."""
    if mangled := _MANGLED.fullmatch(name):
        function = mangled[2][: int(mangled[1])]
        return is_builtin(function) or function.startswith("__spirv_")
    return is_builtin(name) or bool(_STANDARD.fullmatch(name) or _DEBUG_SET.fullmatch(name))


def without_debug_information(module: Module, keeps_names: bool = False) -> Module:
    """Kernel-argument metadata goes too, as it is held in strings."""
    sets = {each.result for each in module.having(Op.EXT_INST_IMPORT) if _DEBUG_SET.fullmatch(each.text)}
    gone = {*_REMARKS, Op.STRING, Op.LINE, Op.NO_LINE, *(() if keeps_names else _LABELS)}

    def is_debug(each: Instruction) -> bool:
        return each.op in gone or each.result in sets or (each.op == Op.EXT_INST and each.word(2) in sets)

    rest = (each for each in module.instructions if not is_debug(each))
    plain = (each.with_words(each.words[:2]) if each.op == Op.SOURCE else each for each in rest)
    return without_remains(module, module.with_instructions(plain))


def with_blank_text(module: Module) -> Module:
    """Replaces all text that neither the host nor a linker refers to, and keeps its instructions."""
    linked = {each.text for each in module.instructions if each.is_linked}

    def blank(each: Instruction) -> Instruction:
        if not (text := each.text) or each.op in _FIXED or each.is_linked or NEUTRAL.fullmatch(text):
            return each
        # LLVM's reader gives a function this name, so it must stay that of its entry point.
        is_needed = each.op == Op.NAME and text in linked and each.word(0) in module.functions
        return each if is_needed or is_standard(text) else each.with_text("x")

    return module.with_instructions(map(blank, module.instructions))


def renamed(module: Module, new_names: Mapping[str, str]) -> Module:
    """Replaces the names of entry points, exports and imports."""

    def changed(each: Instruction) -> Instruction:
        is_name = each.op == Op.NAME or each.is_linked
        return each.with_text(new_names[each.text]) if is_name and each.text in new_names else each

    return module.with_instructions(map(changed, module.instructions))


def string_literals(module: Module) -> Iterator[tuple[Instruction, bytes]]:
    """Yields the constant arrays of bytes that hold a C string, such as printf's formats."""
    for each in module.having(Op.CONSTANT_COMPOSITE):
        array = module.definition(each.type)
        element = module.definition(array.word(1))
        if array.op == Op.TYPE_ARRAY and (element.op, element.word(1)) == (Op.TYPE_INT, 8):
            data = bytes(module.definition(part).word(2) & 0xFF for part in each.words[2:])
            if _LITERAL.fullmatch(data):
                yield each, data


def _blanked(literal: bytes) -> bytes:
    parts = re.compile(rf"({CONVERSION.pattern})|[\w\x80-\xff]", CONVERSION.flags)
    return parts.sub(lambda part: part[1] or "x", literal.decode("latin-1")).encode("latin-1")


def with_blank_literals(module: Module) -> Module:
    """Each keeps its length, and its conversions."""
    blanks = {each.result: new for each, data in string_literals(module) if (new := _blanked(data)) != data}
    # A literal's parts must be declared before it, so none of the module's own constants is used.
    declarations, instructions = Declarations(module.with_instructions(())), list[Instruction]()
    for each in module.instructions:
        if each.result in blanks:
            byte, known = module.definition(each.type).word(1), len(declarations.new)
            parts = [declarations.id_of(Op.CONSTANT, byte, value) for value in blanks[each.result]]
            instructions += (*declarations.new[known:], each.with_words((*each.words[:2], *parts)))
        else:
            instructions.append(each)
    return without_remains(module, module.with_instructions(instructions)) if blanks else module


def texts_in(module: Module) -> list[str]:
    """Returns its names, strings and string literals, other than the standard ones."""
    literals = (data.rstrip(b"\0").decode(errors="surrogateescape") for _, data in string_literals(module))
    texts = [*(each.text for each in module.instructions), *(CONVERSION.sub(" ", text) for text in literals)]
    return [text for text in dict.fromkeys(texts) if text and not is_standard(text)]
