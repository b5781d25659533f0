"""What a module's entry points and exports reach, and the removal of the rest."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from clmin.kernel.graphs import closure
from clmin.kernel.spirv import opcodes
from clmin.kernel.spirv.module import Instruction, Module
from clmin.kernel.spirv.opcodes import Decoration, Op

_LINKAGE_CAPABILITY = Instruction(Op.CAPABILITY, (5,))


def is_pure(module: Module, instruction: Instruction) -> bool:
    if instruction.op != Op.EXT_INST:
        return instruction.op in opcodes.PURE and bool(instruction.result)
    types = (module.type_of(each).op for each in (instruction.result, *module.operands(instruction)))
    return {Op.TYPE_POINTER, Op.TYPE_VOID}.isdisjoint(types)


def written_variable(module: Module, instruction: Instruction) -> int:
    """Returns the private variable that it sets as a whole, or 0."""
    if instruction.op != Op.STORE and instruction.op not in opcodes.LIFETIMES:
        return 0
    target = module.definition(instruction.word(0))
    return target.result if target.op == Op.VARIABLE and target.word(2) == opcodes.FUNCTION_STORAGE else 0


def used_ids(module: Module) -> set[int]:
    used = set(module.linked_names(imported=False))
    for each in module.instructions:
        is_about_first = each.op in opcodes.ANNOTATIONS or bool(written_variable(module, each))
        used.update(module.operands(each)[:1] if each.op == Op.GROUP_DECORATE else ())
        used.update(module.operands(each)[is_about_first:] if each.op != Op.GROUP_DECORATE else ())
    return used


def orphans(module: Module) -> set[int]:
    """Returns what is declared or computed and never used. A compiler can fail on that too."""
    unused = (module.definitions[each] for each in module.definitions.keys() - used_ids(module))
    declared = {each.result for each in module.instructions[: module.globals_end]} | module.functions.keys()
    return {each.result for each in unused if each.result in declared or is_pure(module, each)}


def _dependants(module: Module) -> dict[int, list[int]]:
    """Returns by id the places of the instructions that stay if it does; under 0, those that always do."""
    found, function = defaultdict[int, list[int]](list), 0
    for place, each in enumerate(module.instructions):
        function = each.result if each.op == Op.FUNCTION else function
        if each.result:
            found[each.result].append(place)
        if each.op in opcodes.ANNOTATIONS:
            is_export = each.decorates_with(Decoration.LINKAGE_ATTRIBUTES) and each.word(-1) != opcodes.IMPORT
            if each.word(0) in module.definitions:
                found[0 if is_export else each.word(0)].append(place)
        elif each.op == Op.GROUP_DECORATE:
            for target in filter(None, each.words[1:]):
                found[target].append(place)
        elif each.op in opcodes.CONTINUATIONS:
            found[0] += (place - 1, place)
        elif variable := written_variable(module, each):
            found[variable].append(place)
        elif not (is_pure(module, each) if function else each.result):
            found[function].append(place)
        function = 0 if each.op == Op.FUNCTION_END else function
    return found


def swept(module: Module, kept: Collection[int] = ()) -> Module:
    """Returns the module without what nothing needs. Those of `kept` in a function stay only if it does."""
    dependants = _dependants(module)
    inner = {each.result: f.id for f in module.functions.values() for each in f.instructions[1:]}
    kept_with = defaultdict(list)
    for each in kept:
        kept_with[inner.get(each, 0)].append(each)

    def needed_by(reached: int) -> Iterator[int]:
        yield from kept_with[reached]
        for each in map(module.instructions.__getitem__, dependants[reached]):
            yield each.result
            yield from module.operands(each)[: 1 if each.op == Op.GROUP_DECORATE else None]

    live = closure([0], needed_by)
    places = {place for each in live for place in dependants[each]}

    def pruned(each: Instruction) -> Instruction:
        if each.op not in (Op.ENTRY_POINT, Op.GROUP_DECORATE):
            return each
        start = each.text_places.stop if each.op == Op.ENTRY_POINT else 1
        return each.with_words((*each.words[:start], *(word for word in each.words[start:] if word in live)))

    return module.with_instructions(pruned(module.instructions[place]) for place in sorted(places))


def without_remains(before: Module, edited: Module) -> Module:
    """Removes only what the edit left unused."""
    return swept(edited, orphans(before))


def root_names(module: Module) -> list[str]:
    return list(dict.fromkeys([*module.kernels, *module.linked_names(imported=False).values()]))


def without_roots(module: Module, names: Collection[str]) -> Module:
    """Returns the module without those entry points and exports, and what only they reach."""
    gone = set(names).intersection(root_names(module))
    rest = [each for each in module.instructions if not (each.is_linked and each.text in gone)]
    entries = {each.word(1) for each in rest if each.op == Op.ENTRY_POINT}
    modes = (Op.EXECUTION_MODE, Op.EXECUTION_MODE_ID)
    rest = [each for each in rest if each.op not in modes or each.word(0) in entries]
    if not entries and _LINKAGE_CAPABILITY not in rest:  # only a library may lack entry points
        rest.insert(0, _LINKAGE_CAPABILITY)
    return without_remains(module, module.with_instructions(rest)) if gone else module
