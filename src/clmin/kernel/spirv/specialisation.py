"""Specialisation constants."""

from collections.abc import Mapping

from clmin.kernel.spirv.module import Instruction, Module
from clmin.kernel.spirv.opcodes import Decoration, Op


def spec_ids(module: Module) -> dict[int, int]:
    """Returns, by its id in the module, the number by which the host sets each."""
    return {
        each.word(0): each.word(2) for each in module.instructions if each.decorates_with(Decoration.SPEC_ID)
    }


def specialised(module: Module, values: Mapping[int, bytes | None]) -> Module:
    """Makes plain constants of those numbers. None stands for the module's default."""
    chosen = {result: values[number] for result, number in spec_ids(module).items() if number in values}

    def frozen(each: Instruction) -> Instruction:
        value = chosen[each.result]
        if each.op in (Op.SPEC_CONSTANT_TRUE, Op.SPEC_CONSTANT_FALSE):
            is_true = each.op == Op.SPEC_CONSTANT_TRUE if value is None else any(value)
            return each._replace(op=Op.CONSTANT_TRUE if is_true else Op.CONSTANT_FALSE)
        if value is not None:
            starts = range(0, 4 * len(each.words[2:]), 4)
            each = each.with_words(
                (*each.words[:2], *(int.from_bytes(value[i : i + 4], "little") for i in starts))
            )
        return each._replace(op=Op.CONSTANT)

    return module.with_instructions(
        frozen(each) if each.result in chosen else each
        for each in module.instructions
        if not (each.decorates_with(Decoration.SPEC_ID) and each.word(0) in chosen)
    )
