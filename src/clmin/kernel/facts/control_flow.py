"""Control flow that OpenCL C does not promise to run, or leaves in no order."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

from clmin.kernel.facts.ir import Function, Instruction, is_pointer

_CHANGES_MEMORY = re.compile(r"@(?:_Z\d+(?:atom|vstore|write_image)|printf)")


def recursive_call(functions: Sequence[Function]) -> Instruction | None:
    calls = {function.name: {each.callee: each for each in function.instructions} for function in functions}
    try:
        TopologicalSorter(calls).prepare()
    except CycleError as cycle:
        callee, caller = cycle.args[1][:2]
        return calls[caller][callee]
    return None


def is_reducible(function: Function) -> bool:
    """Whether each loop has one entry, so that merging blocks into their only predecessors leaves one."""
    reached, predecessors = [""], defaultdict[str, set[str]](set)
    for block in reached:
        for successor in function.successors.get(block, ()):
            reached += [successor] * (successor not in predecessors)
            predecessors[successor].add(block)
    merged: dict[str, str] = {}

    def holder(block: str) -> str:
        while block in merged:
            block = merged[block]
        return block

    left = reached[1:]
    while left:
        for block in left:
            if len(entries := set(map(holder, predecessors[block])) - {block}) == 1:
                merged[block] = entries.pop()
        if merged.keys().isdisjoint(left):
            return False
        left = [block for block in left if block not in merged]
    return True


def _is_own_variable(function: Function, pointer: str) -> bool:
    while (made := function.definitions.get(pointer)) and made.opcode in ("getelementptr", "bitcast"):
        pointer = next((each.value for each in made.operands if is_pointer(each.type)), "")
    return bool(made and made.opcode == "alloca")


def _with_effects(functions: Sequence[Function]) -> set[str]:
    """Returns the functions that may change what their caller can see."""

    def has_effect(function: Function, each: Instruction) -> bool:
        if each.opcode == "store":
            return not _is_own_variable(function, each.operands[1].value)
        return each.callee in found or bool(_CHANGES_MEMORY.match(each.callee))

    found: set[str] = set()
    while new := {f.name for f in functions if any(has_effect(f, each) for each in f.instructions)} - found:
        found |= new
    return found


def unordered_effects(functions: Sequence[Function]) -> Iterator[Instruction]:
    """Unoptimised, a value lives within one expression, so an instruction's operands are unordered."""
    impure = _with_effects(functions)
    for function in functions:
        effects = defaultdict[str, frozenset[int]](frozenset)  # that computing each value takes
        loaded_from: dict[str, str] = {}
        for number, each in enumerate(function.instructions):
            given = {found for operand in each.operands if (found := effects[operand.value])}
            if each.opcode not in ("phi", "store") and any(a.isdisjoint(b) for a in given for b in given):
                yield each
            if each.opcode == "load":
                loaded_from[each.operands[1].value] = each.result
            if each.opcode != "store":
                has_own = each.callee in impure or _CHANGES_MEMORY.match(each.callee)
                effects[each.result] = frozenset([number] * bool(has_own)).union(*given)
            elif not _is_own_variable(function, pointer := each.operands[1].value):
                # `++*p` goes on with the value that it stored, and `(*p)++` with the one that it loaded.
                for value in {
                    each.operands[0].value,
                    loaded_from.get(pointer, ""),
                } & function.definitions.keys():
                    effects[value] |= {number}
