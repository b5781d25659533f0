"""The two shapes of control flow that OpenCL C does not promise to run."""

from collections import defaultdict
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from clmin.kernel.facts.ir import Function, Instruction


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
