"""Reads LLVM's textual IR, as LLVM prints it: one instruction a line, each operand with its type."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import NamedTuple

_DEEPEST = 8  # of brackets within one operand; what is deeper is not read, and so not on any list
_BRACKETED = reduce(
    lambda inner, _: rf'[(\[{{<](?:[^()\[\]{{}}<>"]++|"[^"]*"|{inner})*+[)\]}}>]', range(_DEEPEST), "(?!)"
)
_NAME = r'[%@](?:"[^"]*"|[-\w.$]+)'
_TYPE = rf"(?:{_NAME}|\w+|{_BRACKETED})(?: addrspace\(\d+\)|\*)*"
_ITEM = re.compile(rf'(?:[^,()\[\]{{}}<>"]++|"[^"]*"|{_BRACKETED})+')
_ATTRIBUTE = (
    r"(?:noundef|signext|zeroext|noalias|nocapture|nonnull|immarg|readonly|writeonly|align \d+"
    rf"|(?:byval|sret|dereferenceable){_BRACKETED})"
)
_OPERAND = re.compile(rf" ?({_TYPE})((?: {_ATTRIBUTE})*)(?: (.*))?")
_FLAG = "nsw|nuw|nneg|exact|disjoint|inbounds|volatile|atomic|fast|reassoc|nnan|ninf|nsz|arcp|contract|afn"
_INSTRUCTION = re.compile(
    rf"  (?:({_NAME}) = )?(?:tail )?(\w+)((?: (?:{_FLAG}))*) ?(.*?)"
    r"(?: #\d+)?(?:, align \d+)?((?:, ![\w.]+ !\d+)*)"
)
_CALL = re.compile(rf"(?:spir_\w+ |{_ATTRIBUTE} )*({_TYPE}) (?:{_BRACKETED} )?({_NAME})\((.*)\)")
_CAST = re.compile(rf"(.*) to ({_TYPE})")
_DEFINITION = re.compile(rf"define (.*?)({_NAME})({_BRACKETED})(.*) \{{")
_VECTOR = re.compile(r"<(\d+) x (\w+)>")
_LABEL = re.compile(r'("[^"]*"|[-\w.$]+):.*')
NAMES = re.compile(_NAME)


class Operand(NamedTuple):
    type: str
    value: str
    attributes: str = ""

    def __str__(self) -> str:
        return f"{self.type} {self.value}"


def lanes_of(ir_type: str) -> tuple[str, int]:
    """Returns the scalar type and the number of lanes, which is 1 for what is no vector."""
    vector = _VECTOR.fullmatch(ir_type)
    return (vector[2], int(vector[1])) if vector else (ir_type, 1)


def is_pointer(ir_type: str) -> bool:
    return ir_type.endswith("*") or ir_type.startswith("ptr")


def address_space(pointer_type: str) -> int:
    found = re.search(r"addrspace\((\d+)\)\*?$", pointer_type)
    return int(found[1]) if found else 0


def _operands(text: str) -> Iterator[Operand]:
    """Where an operand has no type of its own, as the second of `add`, it has that of the one before."""
    before = ""
    for item in _ITEM.findall(text):
        if (found := _OPERAND.fullmatch(item)) and (found[3] or not before):
            before = found[1]
            yield Operand(before, found[3] or "", found[2])
        else:
            yield Operand(before, item.strip())


@dataclass(frozen=True)
class Instruction:
    row: int  # in the module's text
    result: str
    opcode: str
    flags: tuple[str, ...] = ()
    operands: tuple[Operand, ...] = ()  # of a call, its arguments
    type: str = ""  # of the result, for a call, a cast or a load; else that of the first operand
    callee: str = ""
    predicate: str = ""
    metadata: str = ""

    @cached_property
    def uses(self) -> list[str]:
        return [name for operand in self.operands for name in NAMES.findall(operand.value)]


def _instruction(row: int, line: str) -> Instruction:
    if not (found := _INSTRUCTION.fullmatch(line)):
        return Instruction(row, "", line.strip())
    result, opcode, flags, rest, metadata = found.groups("")
    kind = callee = predicate = ""
    if opcode == "call" and (call := _CALL.fullmatch(rest)):
        kind, callee, rest = call.groups()
    elif cast := _CAST.fullmatch(rest):
        rest, kind = cast.groups()
    elif opcode in ("icmp", "fcmp"):
        predicate, _, rest = rest.partition(" ")
    operands = tuple(_operands(rest))
    kind = kind or (operands[0].type if operands else "")
    return Instruction(row, result, opcode, tuple(flags.split()), operands, kind, callee, predicate, metadata)


@dataclass(eq=False)
class Function:
    row: int
    name: str
    is_kernel: bool
    parameters: tuple[Operand, ...]
    trailer: str  # its attributes and metadata
    instructions: list[Instruction] = field(default_factory=list)
    successors: dict[str, list[str]] = field(default_factory=dict)  # by block; the entry is ""

    @cached_property
    def definitions(self) -> dict[str, Instruction]:
        return {each.result: each for each in self.instructions if each.result}

    @cached_property
    def users(self) -> dict[str, list[Instruction]]:
        users: dict[str, list[Instruction]] = {name: [] for name in self.definitions}
        for each in self.instructions:
            for name in each.uses:
                users.setdefault(name, []).append(each)
        return users


class Module:
    def __init__(self, text: str) -> None:
        self.rows = text.split("\n")
        self.functions: dict[str, Function] = {}
        self.definitions: dict[str, str] = {}  # of globals, types, metadata and groups of attributes
        function, block = None, ""
        for row, line in enumerate(self.rows):
            if header := _DEFINITION.fullmatch(line):
                parameters = tuple(_operands(header[3][1:-1]))
                function = Function(row, header[2], "spir_kernel" in header[1], parameters, header[4])
                self.functions[function.name], block = function, ""
            elif function is None or line == "}":
                name, _, definition = line.removeprefix("attributes ").partition(" = ")
                self.definitions[name], function = definition, None
            elif label := _LABEL.fullmatch(line):
                block = f"%{label[1]}" if function.instructions else ""
            elif line:
                function.successors.setdefault(block, []).extend(re.findall(f"label ({_NAME})", line))
                # The cases of a switch have lines of their own.
                if not line.startswith(("    ", "  ]")):
                    function.instructions.append(_instruction(row, line.removesuffix(" [")))

    def reached_from(self, kernels: frozenset[str]) -> list[Function]:
        """Returns those kernels with all that they call. A name that is not known stands for any function."""
        named = [self.functions.get(f"@{name}") for name in sorted(kernels)]
        reached = list(filter(None, named)) if all(named) else list(self.functions.values())
        for function in reached:
            callees = dict.fromkeys(self.functions.get(each.callee) for each in function.instructions)
            reached += (callee for callee in callees if callee and callee not in reached)
        return reached

    def attached(self, text: str, kind: str) -> str:
        """Returns the metadata of that kind which a function's trailer or an instruction names, or ""."""
        found = re.search(rf"!{kind} (!\d+)", text)
        return self.definitions[found[1]] if found else ""

    def place(self, instruction: Instruction) -> tuple[str, int]:
        """Returns its file and line in the source, if those are known."""
        node = self.attached(instruction.metadata, "dbg")
        line = re.search(r"line: (\d+)", node)
        while step := re.search(r"file: (!\d+)", node) or re.search(r"scope: (!\d+)", node):
            node = self.definitions[step[1]]
        file = re.search(r'filename: "([^"]*)"', node)
        return (file[1], int(line[1])) if file and line else ("", 0)


def linked(rows: list[str], library: str) -> str:
    """Returns the module with the library's functions as its own. clang does not link IR."""
    own = set(map(_declared, rows)) - {""}
    # Its attributes and metadata are only hints, and their numbers would clash.
    bare = re.sub(r" #\d+|,? ![\w.]+ !\d+", "", library).replace("@.str", "@clmin.str")
    added = (
        row.replace("define dso_local", "define internal")
        for row in bare.split("\n")
        if not row.startswith(("!", "attributes", "target", "source_filename")) and _declared(row) not in own
    )
    return "\n".join((*rows, *added))


def _declared(row: str) -> str:
    """Returns the function or the type that the row declares or defines, or ""."""
    found = re.match(r"de(?:clare|fine) [^@]*(@[^(]+)|(%\S+) = type", row)
    return found[1] or found[2] if found else ""
