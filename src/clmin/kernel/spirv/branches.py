"""Control flow: makes a choice always go one way, and removes the blocks that this leaves unreached."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from clmin.kernel.graphs import closure
from clmin.kernel.spirv import opcodes
from clmin.kernel.spirv.liveness import written_variable
from clmin.kernel.spirv.module import Block, Function, Instruction, Module
from clmin.kernel.spirv.opcodes import Op

Edges = Mapping[int, list[int]]


def _edges(module: Module, blocks: Mapping[int, Block]) -> Edges:
    return {
        label: [to for to in module.operands(block[-1]) if to in blocks] for label, block in blocks.items()
    }


def _reversed(edges: Edges) -> Edges:
    sources = {label: list[int]() for label in edges}
    for label, targets in edges.items():
        for target in dict.fromkeys(targets):
            sources[target].append(label)
    return sources


def _never_returning(module: Module, blocks: Mapping[int, Block]) -> set[int]:
    exits = (label for label, block in blocks.items() if block[-1].op in opcodes.RETURNS)
    return blocks.keys() - closure(exits, _reversed(_edges(module, blocks)).__getitem__)


def choices(module: Module) -> list[int]:
    """Returns the labels of the blocks that end in one."""
    blocks = (each for function in module.functions.values() for each in function.blocks.items())
    return [label for label, block in blocks if block[-1].op in opcodes.CHOICES]


def _folded(module: Module, function: Function, labels: Collection[int], way: int) -> dict[int, Block] | None:
    blocks = dict(function.blocks)
    for label, targets in _edges(module, blocks).items():
        if label in labels and targets:
            blocks[label] = (*blocks[label][:-1], Instruction(Op.BRANCH, (targets[way],)))
    reached = closure(list(blocks)[:1], _edges(module, blocks).__getitem__)
    blocks = {label: block for label, block in blocks.items() if label in reached}
    return blocks if _never_returning(module, blocks) <= _never_returning(module, function.blocks) else None


def _joined(module: Module, blocks: Mapping[int, Block], same: dict[int, int]) -> Iterable[Block]:
    """Makes one block of each straight run. Adds to `same` the labels and phis that others now stand for."""
    sources, joined = _reversed(_edges(module, blocks)), dict[int, Block]()
    for label, block in blocks.items():
        body = []
        for each in block:
            if each.op == Op.PHI:
                pairs = zip(each.words[2::2], each.words[3::2], strict=False)
                coming = [word for pair in pairs if pair[1] in sources[label] for word in pair]
                each = each.with_words((*each.words[:2], *coming))
                if len(coming) == 2:
                    same[each.result] = coming[0]
            if each.op not in opcodes.MERGES:  # kernels need none, and they may name lost blocks
                body.append(each)
        before = same.get(sources[label][0], sources[label][0]) if len(sources[label]) == 1 else 0
        if before in joined and joined[before][-1].op == Op.BRANCH:
            joined[before], same[label] = (*joined[before][:-1], *body[1:]), before
        else:
            joined[label] = tuple(body)
    return joined.values()


def with_choices_made(module: Module, labels: Collection[int], way: int) -> Module | None:
    """`way` is an index into a choice's targets. Returns None if a function could then no longer return."""
    changed, same, chosen = {}, dict[int, int](), set(labels)
    for function in module.functions.values():
        if not chosen.isdisjoint(function.blocks):
            if (blocks := _folded(module, function, chosen, way)) is None:
                return None
            changed[function.id] = function.with_blocks(_joined(module, blocks, same))
    return module.with_functions(changed).substituted(same)


def with_blocks_joined(module: Module) -> Module:
    straight = (
        f for f in module.functions.values() if opcodes.MERGES.isdisjoint(i.op for i in f.instructions)
    )
    same: dict[int, int] = {}
    changed = {f.id: f.with_blocks(_joined(module, f.blocks, same)) for f in straight}
    return module.with_functions(changed).substituted(same)


def loop_conditions(module: Module) -> Iterator[int]:
    for function in module.functions.values():
        blocks, labels = function.blocks, list(function.blocks)
        order = {label: place for place, label in enumerate(labels)}
        # Each block of a cycle lies between the two ends of an edge that leads back.
        for label, targets in _edges(module, blocks).items():
            for target in targets:
                ends = (blocks[each][-1] for each in labels[order[target] : order[label] + 1])
                yield from (end.word(0) for end in ends if end.op in opcodes.CHOICES)


def deciding(module: Module, values: Iterable[int]) -> set[int]:
    """Returns those values, and the values and private variables that they are worked out from."""
    stored = defaultdict(list)
    for each in module.having(Op.STORE):
        stored[written_variable(module, each)].append(each.word(1))
    stored.pop(0, None)
    return closure(values, lambda value: [*module.operands(module.definition(value)), *stored[value]])
