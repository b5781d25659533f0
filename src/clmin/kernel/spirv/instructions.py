"""Edits inside functions. What goes is replaced by zero or by an operand, and never left undefined."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from clmin.kernel.spirv import opcodes
from clmin.kernel.spirv.branches import deciding, loop_conditions
from clmin.kernel.spirv.divisors import risky_operands
from clmin.kernel.spirv.liveness import is_pure, orphans, swept, used_ids, without_remains, written_variable
from clmin.kernel.spirv.module import Declarations, Instruction, Module
from clmin.kernel.spirv.opcodes import Op

_NUMBERS = (Op.TYPE_BOOL, Op.TYPE_INT, Op.TYPE_FLOAT, Op.TYPE_VECTOR)
_FRAME = opcodes.span(Op.LABEL, Op.UNREACHABLE) | opcodes.span(Op.FUNCTION, Op.FUNCTION_END)


def _is_number(module: Module, result: int) -> bool:
    return module.type_of(result).op in _NUMBERS


def _steering(module: Module) -> set[int]:
    """Returns what must keep its value, lest a loop never end or a divisor become zero."""
    return deciding(module, [*loop_conditions(module), *(operand for _, operand in risky_operands(module))])


def removable_places(module: Module) -> list[int]:
    """Returns where the stores, calls, barriers and the like are, and whatever is never used."""
    unused, used, steering = orphans(module), used_ids(module), _steering(module)

    def is_effect(each: Instruction) -> bool:
        if each.op in _FRAME or each.op in opcodes.LIFETIMES or is_pure(module, each):
            return False
        if variable := written_variable(module, each):
            return variable not in steering and module.type_of(each.word(1)).op != Op.TYPE_POINTER
        return each.result not in used or (_is_number(module, each.result) and each.result not in steering)

    return [
        place
        for place, each in enumerate(module.instructions)
        if each.result in unused or (place >= module.globals_end and is_effect(each))
    ]


def without_places(module: Module, places: Collection[int]) -> Module:
    unused, used, declarations = orphans(module), used_ids(module), Declarations(module)
    chosen = {place: module.instructions[place] for place in places}
    zeros = {each.result: declarations.zero(each.type) for each in chosen.values() if each.result in used}
    effects = {place for place, each in chosen.items() if each.result not in unused}
    edited = module.with_instructions(each for i, each in enumerate(module.instructions) if i not in effects)
    kept = unused - {each.result for each in chosen.values()}
    return swept(declarations.added_to(edited).substituted(zeros), kept)


def with_variables_set(before: Module, edited: Module) -> Module:
    """Starts at zero each private number that the edit may have left to be read before it is written."""
    declarations, unset = Declarations(edited), set[int]()
    for function in edited.functions.values():
        if function.id in before.functions and function.blocks != before.functions[function.id].blocks:
            first_uses = dict[int, Instruction]()
            for each in reversed(next(iter(function.blocks.values()), ())):
                if each.op not in opcodes.LIFETIMES:
                    first_uses |= dict.fromkeys(edited.operands(each), each)
            written = {used for used, each in first_uses.items() if written_variable(edited, each) == used}
            unset |= {each.result for each in function.instructions if each.op == Op.VARIABLE} - written

    def initialised(each: Instruction) -> Instruction:
        content = edited.definition(edited.definition(each.type).word(2))
        if each.result not in unset or len(each.words) != 3 or content.op not in _NUMBERS:
            return each
        return each.with_words((*each.words, declarations.zero(content.result)))

    return declarations.added_to(edited.with_instructions(map(initialised, edited.instructions)))


class Shortcut(NamedTuple):
    value: int
    other: int  # an earlier value that takes its place, or 0 for zero


def shortcuts(module: Module) -> Iterator[tuple[int, Shortcut]]:
    """Yields each with about how many instructions it would save."""
    body, steering = module.instructions[module.globals_end :], _steering(module)
    uses = Counter(used for each in body for used in module.operands(each))
    weights, depths, earlier = Counter[int](), Counter[int](), dict[int, int]()
    for each in body:
        if each.op == Op.FUNCTION_PARAMETER:
            weights[each.result] = 2  # with the argument or the call that sets it
        if each.op == Op.VARIABLE or not is_pure(module, each):
            continue
        value, operands = each.result, module.operands(each)
        weights[value] = 1 + sum(weights[used] for used in operands if uses[used] == 1)
        depths[value] = 1 + max((depths[used] for used in operands), default=0)
        alike = [used for used in operands if module.definition(used).type == each.type]
        # A phi's operands are not at hand on every path.
        if alike and each.op != Op.PHI and value not in steering:
            earlier[value] = max(alike, key=depths.__getitem__)
        if uses[value] and _is_number(module, value) and value not in steering:
            yield weights[value], Shortcut(value, 0)
    # One step up a chain of values, then two, four and so on, so that a long chain goes in a few builds.
    for doubling in range(len(earlier).bit_length()):
        for value, other in earlier.items():
            if uses[value]:
                yield max(1 << doubling, weights[value] - weights[other]), Shortcut(value, other)
        earlier = {value: earlier[other] for value, other in earlier.items() if other in earlier}


def with_shortcut(module: Module, shortcut: Shortcut) -> Module:
    declarations = Declarations(module)
    other = shortcut.other or declarations.zero(module.definition(shortcut.value).type)
    return without_remains(module, declarations.added_to(module).substituted({shortcut.value: other}))
