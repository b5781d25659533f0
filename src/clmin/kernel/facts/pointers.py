"""Finds memory that is used as two types, whose content then depends on the compiler or the device.

Pointers that may ever be the same fall into one class (Steensgaard's analysis), so it errs towards finding.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from clmin.kernel.facts.ir import (
    NAMES,
    Function,
    Instruction,
    Module,
    address_space,
    is_pointer,
    lanes_of,
)
from clmin.kernel.facts.mangling import demangled

IR_TYPES = {"char": "i8", "short": "i16", "int": "i32", "long": "i64"} | {
    name: name for name in ("half", "float", "double")
}
STRUCT, GAP = "a struct", " and a gap"

TWO_TYPES = "uses the same memory as two types, which is undefined or shows what the device chooses"
_UNRELATED = "compares or subtracts pointers into different objects, which is undefined"
_RESTRICTED = "may reach the same memory through a `restrict` pointer and another"
_DECLARED = re.compile(r"u?(short|int|long|half|float|double)(?:(\d+)| __attribute__\D*(\d+)\)+)?\*")

_BYTES = re.compile(r"(?:void|u?char(?:\d*| __attribute__.*))\*|")
_BUFFER_SPACES = (1, 2)

Binding = tuple[str, int, str]  # a kernel's name or "", an argument's index, and the memory that it is given
_Node = tuple[object, ...]


def _clash(shapes: set[str]) -> bool:
    """The bytes of an integer are known, and may be read as such."""
    return len(shapes) > 1 and not (
        len(shapes) == 2 and "i8" in shapes and shapes <= {"i8", "i16", "i32", "i64"}
    )


def _shape(scalar: str, lanes: int) -> str:
    """A vector of three has a fourth lane, which holds anything."""
    return f"pointer {address_space(scalar)}" if is_pointer(scalar) else scalar + GAP * (lanes == 3)


class _Classes:
    def __init__(self) -> None:
        self._parents: dict[_Node, _Node] = {}
        self._contents: dict[_Node, _Node] = {}

    def find(self, node: _Node) -> _Node:
        while node in self._parents:
            node = self._parents[node]
        return node

    def content(self, node: _Node) -> _Node:
        """Returns the class of the pointers that are stored there."""
        return self._contents.setdefault(self.find(node), ("content", node))

    def join(self, one: _Node, other: _Node) -> None:
        if (one := self.find(one)) != (other := self.find(other)):
            self._parents[one] = other
            if inner := self._contents.pop(one, None):
                self.join(inner, self._contents.setdefault(other, inner))


class PointerAnalysis:
    def __init__(self, module: Module, functions: Sequence[Function], bindings: Collection[Binding]) -> None:
        self._module, self._functions, self._bindings = module, functions, bindings
        self._classes = _Classes()
        self._accesses: list[tuple[_Node, str, Instruction]] = []
        self._ordered: list[tuple[_Node, _Node, Instruction]] = []  # pointers that must be into one object
        self._outputs: list[_Node] = []
        self._declared_structs: list[_Node] = []
        for function in functions:
            for each in function.instructions:
                self._follow(function, each)
            if function.is_kernel:
                self._declare(function)

    def _node(self, function: Function, value: str) -> _Node:
        """A constant expression goes with the global in it, unless it is a field of that."""
        if value.startswith("getelementptr") and "%struct" in value and "bitcast" not in value:
            return (value,)
        name = next((name for name in NAMES.findall(value) if name.startswith("@")), None)
        return (name,) if name else (function, value) if value.startswith("%") else (object(),)

    def _follow(self, function: Function, each: Instruction) -> None:
        pointers = [
            self._node(function, operand.value) for operand in each.operands if is_pointer(operand.type)
        ]
        result, join = (function, each.result), self._classes.join
        if each.opcode in ("load", "store"):
            place = pointers[-1]
            self._accesses.append((place, _shape(*lanes_of(each.type)), each))
            if is_pointer(each.type):
                join(pointers[0] if each.opcode == "store" else result, self._classes.content(place))
        elif each.opcode == "getelementptr" and each.type.startswith("%") and len(each.operands) > 3:
            # A field is memory of its own, which only that struct leads to.
            self._accesses.append((pointers[0], each.type, each))
            join(result, (each.type, each.operands[3].value))
        elif callee := self._module.functions.get(each.callee):
            for argument, parameter in zip(each.operands, callee.parameters, strict=False):
                if is_pointer(argument.type):
                    join(self._node(function, argument.value), (callee, parameter.value))
            join(result, (callee, "result"))
        elif each.opcode == "call" and not each.callee.startswith("@llvm.mem"):
            for argument, declared in zip(each.operands, demangled(each.callee)[1], strict=False):
                if declared.space and (scalar := IR_TYPES.get(declared.scalar.removeprefix("u"))):
                    shape = _shape(scalar, declared.lanes)
                    self._accesses.append((self._node(function, argument.value), shape, each))
        elif each.opcode == "phi":
            for name in each.uses if is_pointer(each.type) else ():
                join(self._node(function, name), result)
        elif each.opcode == "icmp" and pointers and each.predicate not in ("eq", "ne"):
            self._ordered.append((pointers[0], pointers[1], each))
        elif each.opcode == "sub" and all(
            sides := [function.definitions.get(x.value) for x in each.operands]
        ):
            if len(ends := [x.operands[0].value for x in sides if x and x.opcode == "ptrtoint"]) == len(
                sides
            ):
                self._ordered.append((self._node(function, ends[0]), self._node(function, ends[1]), each))
        else:
            own = (function, "result") if each.opcode == "ret" else (function, each.result or each.row)
            for pointer in pointers if each.opcode not in ("icmp", "ptrtoint") else ():
                join(pointer, own)

    def _declare(self, kernel: Function) -> None:
        """The host reads a buffer as the type that the kernel declares."""
        types, qualifiers = (
            re.findall(r'!"([^"]*)"', self._module.attached(kernel.trailer, f"kernel_arg_{kind}"))
            for kind in ("base_type", "type_qual")
        )
        for index, parameter in enumerate(kernel.parameters):
            declared, qualifier = ("".join(each[index : index + 1]) for each in (types, qualifiers))
            if not (is_pointer(parameter.type) and address_space(parameter.type) in _BUFFER_SPACES):
                continue
            node = (kernel, parameter.value)
            if number := _DECLARED.fullmatch(declared):
                shape = _shape(IR_TYPES[number[1]], int(number[2] or number[3] or 1))
                self._accesses.append((node, shape, kernel.instructions[0]))
            self._outputs += [node] * ("const" not in qualifier)
            self._declared_structs += [node] * (not number and not _BYTES.fullmatch(declared))
            for name, place, buffer in self._bindings:
                if place == index and name in ("", kernel.name[1:]):
                    self._classes.join(node, ("buffer", buffer))

    def mixed_accesses(self) -> Iterator[tuple[str, Instruction]]:
        shapes: dict[_Node, set[str]] = defaultdict(set)
        for node, shape, each in self._accesses:
            (seen := shapes[self._classes.find(node)]).add(shape)
            if _clash(seen):
                yield TWO_TYPES, each
        find = self._classes.find
        yield from ((_UNRELATED, each) for one, other, each in self._ordered if find(one) != find(other))
        for function in (function for function in self._functions if not function.is_kernel):
            pointers = [p for p in function.parameters if is_pointer(p.type) and "sret" not in p.attributes]
            roots = [self._classes.find((function, each.value)) for each in pointers]
            if any(
                "noalias" in p.attributes and roots.count(r) > 1 for p, r in zip(pointers, roots, strict=True)
            ):
                yield _RESTRICTED, function.instructions[-1]

    def written_shapes(self) -> set[str]:
        """Returns the types that the buffers hold which a kernel may write. Any struct is `STRUCT`."""
        outputs = set(map(self._classes.find, self._outputs))
        held = [(node, shape) for node, shape, _ in self._accesses] + [
            (n, STRUCT) for n in self._declared_structs
        ]
        return {
            STRUCT if shape[0] == "%" else shape
            for node, shape in held
            if self._classes.find(node) in outputs
        }

    def buffer_shapes(self) -> Iterator[tuple[str, str]]:
        """Yields each buffer with each type that it is used as."""
        buffers = {self._classes.find(("buffer", name)): name for _, _, name in self._bindings}
        held = ((self._classes.find(node), shape) for node, shape, _ in self._accesses)
        return ((buffers[root], shape) for root, shape in held if root in buffers)


def shares_as_two_types(programs: Iterable[PointerAnalysis]) -> bool:
    shapes: dict[str, set[str]] = defaultdict(set)
    for buffer, shape in (pair for program in programs for pair in program.buffer_shapes()):
        shapes[buffer].add(shape)
    return any(map(_clash, shapes.values()))
