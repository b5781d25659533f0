"""Moves a function that is called once to where it is called. spirv-opt inlines only in shaders."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import count

from clmin.kernel.spirv import opcodes
from clmin.kernel.spirv.branches import with_blocks_joined
from clmin.kernel.spirv.liveness import without_remains
from clmin.kernel.spirv.module import Block, Function, Instruction, Module
from clmin.kernel.spirv.opcodes import Decoration, Op


def is_copied(module: Module, parameter: int) -> bool:
    return module.is_decorated(parameter, Decoration.FUNC_PARAM_ATTR, opcodes.BY_VALUE)


def _movable(module: Module, needed: Collection[str]) -> dict[int, Function]:
    real = (each for each in module.instructions if each.op not in opcodes.ANNOTATIONS)
    uses, exports = Counter(to for each in real for to in module.operands(each)), module.linked_names(False)

    def is_movable(call: Instruction, callee: Function) -> bool:
        # A copy can be left out where the caller only passes on its own, as a kernel's wrapper does.
        passed = zip(callee.parameters, call.words[3:], strict=False)
        copied = [argument for parameter, argument in passed if is_copied(module, parameter.result)]
        return (
            uses[callee.id] == 1
            and exports.get(callee.id) not in needed
            and all(is_copied(module, argument) and uses[argument] == 1 for argument in copied)
            and any(block[-1].op in opcodes.RETURNS for block in callee.blocks.values())
        )

    calls = ((call, module.functions.get(call.word(2))) for call in module.having(Op.FUNCTION_CALL))
    return {callee.id: callee for call, callee in calls if callee and is_movable(call, callee)}


class _Inliner:
    def __init__(self, module: Module, movable: dict[int, Function]) -> None:
        self._movable, self._ids = movable, count(module.bound)
        self.moved: set[int] = set()
        self.arguments: dict[int, int] = {}  # by parameter

    def _expanded(self, block: Block, place: int, variables: list[Instruction]) -> Iterator[Block]:
        """Yields the block up to the call, the callee's blocks, and the rest."""
        call, after = block[place], next(self._ids)
        callee = self._movable[call.word(2)]
        self.moved.add(callee.id)
        self.arguments.update(zip((each.result for each in callee.parameters), call.words[3:], strict=False))
        yield (*block[:place], Instruction(Op.BRANCH, (next(iter(callee.blocks)),)))
        returned: list[int] = []
        for label, inner in callee.blocks.items():
            body = []
            for each in inner:
                if each.op == Op.VARIABLE:
                    variables.append(each.with_words(each.words[:3]))
                    body += [Instruction(Op.STORE, (each.result, value)) for value in each.words[3:]]
                else:
                    returned += (each.word(0), label) if each.op == Op.RETURN_VALUE else ()
                    body.append(Instruction(Op.BRANCH, (after,)) if each.op in opcodes.RETURNS else each)
            yield tuple(body)
        phi = [call._replace(op=Op.PHI, words=(*call.words[:2], *returned))] if returned else []
        yield (Instruction(Op.LABEL, (after,), after), *phi, *block[place + 1 :])

    def flattened(self, function: Function) -> list[Instruction]:
        done, variables, exits = list[Block](), list[Instruction](), dict[int, int]()
        # A block that is split leaves through its last part, which a phi must then name.
        pending = [(label, block) for label, block in reversed(function.blocks.items())]
        while pending:
            label, block = pending.pop()
            calls = (i for i, each in enumerate(block) if each.op == Op.FUNCTION_CALL)
            place = next((i for i in calls if block[i].word(2) in self._movable), None)
            if place is None:
                done.append(block)
                exits[label] = block[0].result
            else:
                *first, rest = self._expanded(block, place, variables)
                pending += [(label, rest), *((each[0].result, each) for each in reversed(first))]

        def following(each: Instruction) -> Instruction:
            words = (exits.get(word, word) if i % 2 else word for i, word in enumerate(each.words))
            return each.with_words(words) if each.op == Op.PHI else each

        done[:1] = [(entry[0], *variables, *entry[1:]) for entry in done[:1]]
        return function.with_blocks(tuple(map(following, block)) for block in done)


def inlined(module: Module, needed: Collection[str]) -> Module:
    """`needed` are the exports that must stay."""
    if not (movable := _movable(module, needed)):
        return module
    inliner = _Inliner(module, movable)
    changed = {each: inliner.flattened(f) for each, f in module.functions.items() if each not in movable}
    edited = module.with_functions(changed | {each: [] for each in inliner.moved}).substituted(
        inliner.arguments
    )
    return without_remains(module, with_blocks_joined(edited))
