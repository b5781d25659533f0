"""Rough types of expressions: enough to tell that a replacement plainly would not compile.

A type is "int", "float", "void", "struct NAME" or a built-in name such as "float4", with a star for each
pointer or array level. The empty string is an unknown type.
"""

from collections import defaultdict

from clmin.kernel.parse.source import ParsedSource
from clmin.kernel.parse.symbols import declarator_chain, declarators
from clmin.kernel.parse.syntax import Node
from clmin.kernel.parse.vocabulary import INTEGER_TYPES, is_builtin_type, numeric_type

SCALARS = ("int", "float")
_COMPARISONS = ("<", ">", "<=", ">=", "==", "!=", "&&", "||", "!")
_IMAGE_RESULTS = {
    "get_image_dim": "int2",
    "read_imagef": "float4",
    "read_imagei": "int4",
    "read_imageui": "uint4",
}


def is_vector(value_type: str) -> bool:
    return (numeric_type(value_type) or ("", 1))[1] > 1


class ValueTypes:
    def __init__(self, program: ParsedSource) -> None:
        self._program = program
        self._declared: dict[int, str] = {}
        self._named: dict[str, str] = {}
        self._fields: dict[str, dict[str, int]] = defaultdict(dict)  # by structure: where each is declared
        self._spellings: dict[str, str] = {}
        self.initialisers: dict[int, list[Node]] = defaultdict(list)  # by field, the elements that set it
        self._types: dict[Node, str] = defaultdict(str)
        for node in program.nodes:
            if node.kind.endswith(("declaration", "definition")):
                self._declare(node)
        for node in reversed(program.nodes):
            if node.is_expression:
                self._types[node] = self._infer(node)
        for node in program.nodes:
            if node.kind == "initializer_list":
                self._follow_list(node)

    def is_struct(self, value_type: str) -> bool:
        return value_type in self._fields

    def spelling(self, struct: str) -> str:
        """Returns "" for a structure without a name."""
        return self._spellings.get(struct, "" if struct.split()[-1].isdigit() else struct)

    def field_at(self, access: Node) -> int | None:
        """Returns where the member is declared."""
        struct = self._types[access.children[0]].removesuffix("*")
        return self._fields.get(struct, {}).get(self._program.text_at(access.stop - 1))

    def _follow_list(self, elements: Node) -> None:
        """Gives it and the lists within it their types."""
        parent = elements.parent
        if parent.kind == "init_declarator":
            self._types[elements] = self.declared_at(declarator_chain(parent)[-1].start)
        elif parent.kind == "compound_literal_expression":
            self._types[elements] = self._types[parent]
        whole, lists = self._types[elements], [n for n in elements.children if n.kind == "initializer_list"]
        if whole.endswith("*"):
            self._types.update(dict.fromkeys(lists, whole[:-1]))
        elif all(element.kind != "initializer_pair" for element in elements.children):
            for at, element in zip(self._fields.get(whole, {}).values(), elements.children, strict=False):
                self.initialisers[at].append(element)
                if element in lists:
                    self._types[element] = self.declared_at(at)

    def of(self, node: Node | None) -> str:
        return self._types[node] if node else ""

    def declared_at(self, index: int) -> str:
        return self._declared.get(index, "")

    def _declare(self, declaration: Node) -> None:
        base = self._specified(declaration.child("type"))
        for declarator in declarators(declaration):
            chain = declarator_chain(declarator)
            stars = sum(node.kind in ("pointer_declarator", "array_declarator") for node in chain)
            at, full = chain[-1].start, base and base + "*" * stars
            self._declared[at] = full
            if declaration.kind == "field_declaration":
                self._fields[self._specified(declaration.parent.parent)][self._program.text_at(at)] = at
            elif declaration.kind == "type_definition" or declaration.parent.kind == "root":
                self._named[self._program.text_at(at)] = full
            if declaration.kind == "type_definition":
                self._spellings.setdefault(full, self._program.text_at(at))

    def _specified(self, specifier: Node | None) -> str:
        if specifier is None:
            return ""
        word = self._program.text_at(specifier.start)
        if word in ("struct", "union"):
            tag = specifier.child("name")
            return f"{word} {self._program.text_at(tag.start) if tag else specifier.start}"
        return "int" if word == "enum" else self._named_type(word)

    def _named_type(self, word: str) -> str:
        if word in INTEGER_TYPES:
            return "int"
        if word in ("half", "float", "double"):
            return "float"
        return word if is_builtin_type(word) else self._named.get(word, "")

    def _infer(self, node: Node) -> str:
        program = self._program
        operands = [self._types[child] for child in node.children if child.is_expression] or [""]
        match node.kind:
            case "identifier":
                word, symbols = program.text_at(node.start), program.used_at.get(node.start)
                if symbols and symbols[0].declarator:
                    return self.declared_at(symbols[0].at)
                return "int" if word.startswith("CLK_") else self._named.get(word, "")
            case "number_literal":
                return "float" if "." in program.text_at(node.start) else "int"
            case "string_literal":
                return "int*"
            case "sizeof_expression":
                return "int"
            case "cast_expression" | "compound_literal_expression":
                descriptor = node.children[0]
                base = self._specified(descriptor.child("type"))
                return base and base + "*" * sum(program.text_at(index) == "*" for index in descriptor.span)
            case "pointer_expression" if program.operator(node) == "&":
                return operands[0] and operands[0] + "*"
            case "pointer_expression" | "subscript_expression":
                return operands[0][:-1] if operands[0].endswith("*") else ""
            case "field_expression":
                if (at := self.field_at(node)) is not None:
                    return self.declared_at(at)
                return self._component(operands[0], program.text_at(node.stop - 1))
            case "parenthesized_expression" if node.block:
                last = [part for statement in node.block.children[-1:] for part in statement.children[:1]]
                return self._types[last[0]] if last else ""
            case "call_expression":
                return self._returned(node)
            case "binary_expression" | "unary_expression":
                combined = _combined(operands)
                is_test = program.operator(node) in _COMPARISONS
                return ("" if is_vector(combined) or "" in operands[:1] else "int") if is_test else combined
            case "conditional_expression":
                return _combined(operands[1:])
            case "comma_expression":
                return operands[-1]
        return operands[0]

    def _component(self, whole: str, name: str) -> str:
        vector = numeric_type(whole)
        if vector is None or whole in SCALARS:
            return ""
        element, width = vector
        count = (width + 1) // 2 if name in ("lo", "hi", "even", "odd") else len(name.lstrip("sS"))
        return self._named_type(element) if count == 1 else f"{element}{count}"

    def _returned(self, call: Node) -> str:
        name = self._program.text_at(call.start)
        arguments = [self._types[argument] for argument in call.children[-1].children]
        if known := self._named.get(name) or _IMAGE_RESULTS.get(name):
            return known
        if name.startswith(("convert_", "as_")):
            return self._named_type(name.split("_")[1])
        if name in ("any", "all") or name.startswith(("get_", "atom")):
            return "int"
        if name.removeprefix("fast_") in ("dot", "length", "distance"):
            return "float"
        is_arithmetic = all(argument in SCALARS or is_vector(argument) for argument in arguments)
        if name.startswith(("vload", "shuffle")) or not is_arithmetic:
            return ""
        combined = _combined(arguments)
        # These give a vector of another element type.
        return (
            "" if is_vector(combined) and name.startswith(("abs", "upsample", "is", "signbit")) else combined
        )


def _combined(operands: list[str]) -> str:
    wide = next((operand for operand in operands if operand and operand not in SCALARS), None)
    return wide or ("" if "" in operands else "float" if "float" in operands else "int")
