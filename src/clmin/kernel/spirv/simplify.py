"""Edits that leave a kernel's results as they are, and so need no check for undefined behaviour."""

from clmin.kernel.spirv import opcodes, tools
from clmin.kernel.spirv.branches import with_blocks_joined
from clmin.kernel.spirv.inlining import is_copied
from clmin.kernel.spirv.liveness import used_ids, without_remains
from clmin.kernel.spirv.module import Declarations, Instruction, Module, read_module
from clmin.kernel.spirv.opcodes import Decoration, Op

_PROMISES = (
    *(Decoration.NO_SIGNED_WRAP, Decoration.NO_UNSIGNED_WRAP, Decoration.MAX_BYTE_OFFSET),
    *(Decoration.ALIAS_SCOPE, Decoration.NO_ALIAS),
)


def without_promises(module: Module) -> Module:
    """Removes what only allows a compiler to assume more."""

    def is_promise(each: Instruction) -> bool:
        if each.decorates_with(Decoration.ALIGNMENT):
            is_parameter = module.definition(each.word(0)).op == Op.FUNCTION_PARAMETER
            return is_parameter and not is_copied(module, each.word(0))
        return each.op in opcodes.LIFETIMES or each.decorates_with(*_PROMISES)

    rest = (each for each in module.instructions if not is_promise(each))
    return without_remains(module, module.with_instructions(rest))


def with_variables_as_values(module: Module) -> Module:
    # The optimiser rewrites nothing in a module that has groups of decorations.
    if not (result := read_module(tools.optimised(module.data, "--flatten-decorations", "--ssa-rewrite"))):
        return module
    # The optimiser writes OpUndef for a variable that is not set on every path.
    made = {each.result for each in result.having(Op.UNDEF)} - module.definitions.keys()
    defined = (
        each._replace(op=Op.CONSTANT_NULL) if each.result in made else each for each in result.instructions
    )
    return without_remains(module, with_blocks_joined(result.with_instructions(defined)))


def without_unused_parameters(module: Module, also_of_kernels: bool) -> Module:
    """A parameter that is only passed on goes once the callee's has."""
    while True:
        used, fixed = used_ids(module), {*module.linked_names(imported=False)}
        for each in module.instructions:
            if each.op not in (*opcodes.ANNOTATIONS, Op.FUNCTION_CALL, *[Op.ENTRY_POINT] * also_of_kernels):
                fixed.update(module.operands(each))
        unused = {
            function.id: places
            for function in module.functions.values()
            if function.blocks and function.id not in fixed
            if (places := {i for i, each in enumerate(function.parameters) if each.result not in used})
        }
        if not unused:
            return module
        module = _without_parameters(module, unused)


def _without_parameters(module: Module, unused: dict[int, set[int]]) -> Module:
    declarations = Declarations(module)
    gone = {module.functions[each].parameters[i] for each, places in unused.items() for i in places}

    def changed(each: Instruction) -> Instruction:
        if each.op == Op.FUNCTION and each.result in unused:
            types = (p.type for p in module.functions[each.result].parameters if p not in gone)
            return each.with_words(
                (*each.words[:3], declarations.id_of(Op.TYPE_FUNCTION, 0, each.type, *types))
            )
        if each.op == Op.FUNCTION_CALL and each.word(2) in unused:
            return each.with_words(w for i, w in enumerate(each.words, -3) if i not in unused[each.word(2)])
        return each

    edited = module.with_instructions(changed(each) for each in module.instructions if each not in gone)
    return without_remains(module, declarations.added_to(edited))


def without_needless_features(module: Module) -> Module:
    """Removes each capability and extension that the validator does not miss."""
    if tools.objection_to(module.data):
        return module
    for feature in list(module.having(Op.CAPABILITY, Op.EXTENSION))[::-1]:
        plainer = module.with_instructions(each for each in module.instructions if each != feature)
        module = module if tools.objection_to(plainer.data) else plainer
    return module
