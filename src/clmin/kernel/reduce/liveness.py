"""Finds the assignments whose value can reach no memory, condition or call."""

from typing import TypeAlias

from clmin.kernel.parse.symbols import Symbol
from clmin.kernel.parse.syntax import Node
from clmin.kernel.parse.vocabulary import is_builtin
from clmin.kernel.reduce.variant import Variant

_Part: TypeAlias = tuple[Symbol, str]  # a variable, and one of its members or "" for all of it
_DEEPEST = 100  # statements within statements
_WITH_EFFECTS = (
    "atom",
    "vstore",
    "write_",
    "async_",
    "barrier",
    "printf",
    "work_group",
    "sub_group",
    "enqueue",
)


class _Liveness:
    """Works backwards through one function. In a loop or near a jump, a write does not end a value's life."""

    def __init__(self, program: Variant) -> None:
        self._program = program
        self._is_plain: dict[Symbol, bool] = {}
        self.dead: dict[Node, bool] = {}

    def _variable(self, index: int) -> Symbol | None:
        """Returns the local variable named there, if nothing can point to it."""
        program = self._program
        meant = program.used_at.get(index, ())
        if len(meant) != 1 or (symbol := meant[0]).kind != "local" or symbol.declarator is None:
            return None
        if symbol not in self._is_plain:
            declaration = symbol.declarator.parent
            words = {program.text_at(i).strip("_") for i in range(declaration.start, symbol.at)}
            writers = filter(None, map(program.writer, symbol.uses))
            is_seen = all(use in program.identifiers for use in symbol.uses)
            is_shared = words & {"volatile", "local", "static", "union"} or symbol.is_array
            self._is_plain[symbol] = (
                is_seen and not is_shared and all(program.operator(w) != "&" for w in writers)
            )
        return symbol if self._is_plain[symbol] else None

    def _part(self, index: int) -> _Part | None:
        symbol, text_at = self._variable(index), self._program.text_at
        # Only x, y, z and w are sure to name members that do not overlap.
        is_member = text_at(index + 1) == "." and text_at(index + 2) in tuple("xyzw")
        return (symbol, text_at(index + 2) * is_member) if symbol else None

    def _read_in(self, span: range) -> set[_Part]:
        return {part for index in span if (part := self._part(index))}

    def _has_effects(self, node: Node) -> bool:
        called = self._program.text_at(node.start)
        is_impure = node.kind == "call_expression" and (
            not is_builtin(called) or called.startswith(_WITH_EFFECTS)
        )
        return is_impure or node.kind in ("assignment_expression", "update_expression", "pointer_expression")

    def _assignment(self, statement: Node, live: set[_Part], is_straight: bool) -> set[_Part] | None:
        if statement.kind != "expression_statement" or statement.has_error or not statement.children:
            return None
        assignment = statement.children[0]
        target, value = assignment.child("left"), assignment.child("right")
        if assignment.kind != "assignment_expression" or not target or not value:
            return None
        part = self._part(target.start)
        if not part or len(target.span) != 1 + 2 * bool(part[1]) or any(map(self._has_effects, value.walk())):
            return None
        symbol, member = part
        is_live = any(other is symbol and (not member or name in ("", member)) for other, name in live)
        self.dead[statement] = not is_live
        if not is_live:
            return live
        if self._program.operator(assignment) != "=":
            return live | self._read_in(statement.span)
        ended = (
            {each for each in live if each[0] is symbol and member in ("", each[1])} if is_straight else set()
        )
        return live - ended | self._read_in(value.span)

    def before(self, node: Node, live: set[_Part], is_straight: bool, depth: int = 0) -> set[_Part]:
        if (assigned := self._assignment(node, live, is_straight)) is not None:
            return assigned
        inner = [child for child in node.children if child.is_statement or child.kind == "else_clause"]
        if not inner or depth > _DEEPEST or node.has_error:
            return live | self._read_in(node.span)
        if node.kind in ("compound_statement", "else_clause"):
            for child in reversed(node.children):
                live = self.before(child, live, is_straight, depth + 1)
            return live
        live = live.union(*(self._read_in(child.span) for child in node.children if child not in inner))
        if node.kind == "if_statement":
            return live.union(*(self.before(child, live, is_straight, depth + 1) for child in inner))
        while (more := live.union(*(self.before(child, live, False, depth + 1) for child in inner))) != live:
            live = more
        return live


def dead_assignments(program: Variant) -> list[Node]:
    liveness = _Liveness(program)
    for tree in program.trees:
        has_goto = any(program.text_at(index) == "goto" for index in tree.span)
        for function in () if has_goto else tree.children:
            if function.kind == "function_definition" and (body := function.child("body")):
                liveness.before(body, set(), True)
    return [statement for statement, is_dead in liveness.dead.items() if is_dead]
