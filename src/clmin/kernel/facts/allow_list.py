"""Holds a program against the list of what is known to be defined. What is not on it is a finding.

This is the part that needs no run. What depends on operands is left to the checker, by api/builtins.py.
"""

import re
from collections.abc import Iterator, Sequence

from clmin.kernel.facts.compiler import Diagnostic
from clmin.kernel.facts.control_flow import is_reducible, recursive_call, unordered_effects
from clmin.kernel.facts.findings import Freedom, KernelFinding, Level, open_value
from clmin.kernel.facts.ir import Function, Instruction, Module, address_space, is_pointer, lanes_of
from clmin.kernel.facts.operations import name_of, row_of

RELAXED = "is built with an option that relaxes arithmetic"

_OPCODES = re.compile(
    "alloca|load|store|getelementptr|bitcast|addrspacecast|br|switch|ret|unreachable|phi|select|call"
    "|add|sub|mul|[su]div|[su]rem|shl|[al]shr|and|or|xor|icmp|trunc|[sz]ext|ptrtoint"
    "|fadd|fsub|fmul|fdiv|fneg|fcmp|fpext|fptrunc|fpto[su]i|[su]itofp|(extract|insert)element|shufflevector"
)
_FLAGS = frozenset({"nsw", "nneg", "exact", "disjoint", "inbounds", "volatile", "contract"})
_ATTRIBUTES = re.compile(
    r'convergent|norecurse|nounwind|noinline|alwaysinline|inlinehint|optnone|"[^"]*"(="[^"]*")?|[{}]|#\d+|!\d+'
    r"|!(dbg|kernel_arg_\w+|reqd_work_group_size|work_group_size_hint|vec_type_hint|intel_reqd_sub_group_size)"
)
_MOVES = ("load", "store", "getelementptr", "bitcast", "alloca")
_UNDEFINED = ("undef", "poison")
_PLAIN_FORMAT = re.compile(r'.* c"(?:[^%]|%%|%[-+ #\d.]*(?:v\d+)?[hl]*[diouxXfFeEgGcs])*\\0A\\00".*')
_PLAIN_TYPE = re.compile(
    r"(?:(?:__\w+|const|volatile|unsigned|signed) )*(?:u?(?:char|short|int|long)|half|float|double|struct .*)"
    r"(?: ?__attribute__\(\(ext_vector_type\(\d+\)\)\)| const| __\w+| ?\[\d+\])*"
)
_SIZE_OF = re.compile(
    r"UnaryExprOrTypeTraitExpr .* (?:sizeof|_*[aA]lignof)(?: .*'([^']*)'$|\n.*?(?:'[^']*':)?'([^']*)')", re.M
)
_FIELD = re.compile(r"FieldDecl .*'([^']*)'$", re.MULTILINE)
# A warning may be about code that never runs, so it is no more than a suspicion.
_BY_WARNING = {
    "uninitialized": "reads a variable that has no initial value",
    "unsequenced": "changes a variable twice with no order between, which is undefined",
    "integer-overflow": "overflows a signed constant, which is undefined",
}

Found = tuple[KernelFinding, Instruction]


def _unlisted(what: str) -> KernelFinding:
    return KernelFinding(f"uses {what}, which clmin does not know to be defined", Level.UNLISTED)


def about_warning(warning: Diagnostic) -> KernelFinding:
    what = _BY_WARNING.get(warning.warning, f"draws the warning -W{warning.warning} from clang")
    freedom = Freedom.UNWRITTEN if warning.warning == "uninitialized" else Freedom.NONE
    return KernelFinding(what, Level.SUSPICION, exposed_by=freedom)


def about_sizes(syntax_tree: str) -> Iterator[KernelFinding]:
    """The IR has only the number that this compiler gives for a size."""
    asked = [type_ or of_value for type_, of_value in _SIZE_OF.findall(syntax_tree)]
    fields = _FIELD.findall(syntax_tree) if any("struct" in each for each in asked) else []
    if not all(map(_PLAIN_TYPE.fullmatch, (*asked, *fields))):
        yield open_value("takes the size of a type that the device lays out as it likes")


def _about_call(module: Module, each: Instruction) -> Iterator[KernelFinding]:
    name = name_of(each)
    if not row_of(each):
        is_built_in = each.callee.startswith(("@_Z", "@llvm."))
        yield _unlisted(name if is_built_in else "assembly, or a function from outside its program")
    elif name == "printf":
        formats = (module.definitions.get(used, "") for used in each.uses[:2] if used.startswith("@"))
        if not _PLAIN_FORMAT.fullmatch(next(formats, "")):
            yield open_value("prints part of a line, or in a format that the device chooses")


def _is_masked(function: Function, amount: str, bits: int) -> bool:
    """OpenCL C takes the amount of a shift modulo the width. In SPIR-V, that is up to the program."""
    masking = function.definitions.get(amount)
    limit = masking.operands[1].value if masking and masking.opcode == "and" else amount
    return "%" not in limit and all(0 <= int(n) < bits for n in re.findall(r"(?<![\w-])-?\d+", limit))


def _about_instruction(module: Module, function: Function, each: Instruction) -> Iterator[KernelFinding]:
    scalar = lanes_of(each.type)[0]
    if not _OPCODES.fullmatch(each.opcode):
        yield _unlisted(f"the instruction {each.opcode.split()[0]}")
    elif each.opcode == "call" and each.callee not in module.functions:
        yield from _about_call(module, each)
    elif each.opcode in ("shl", "lshr", "ashr") and not _is_masked(
        function, each.operands[1].value, int(scalar[1:])
    ):
        yield open_value("shifts by an amount that may be the width or more")
    if "half" in (scalar, *(lanes_of(x.type)[0] for x in each.operands)) and each.opcode not in _MOVES:
        yield _unlisted("arithmetic on half")
    if "nuw" in each.flags or ("nsw" in each.flags and not row_of(each)):
        yield open_value("promises that an operation does not wrap, which clmin does not watch")
    elif not _FLAGS.issuperset(each.flags):
        yield open_value(RELAXED)
    if any("inttoptr" in operand.value for operand in each.operands):
        yield _unlisted("the instruction inttoptr")
    if _depends_on_address(function, each):
        yield open_value("depends on an address, which the device chooses")


def _depends_on_address(function: Function, each: Instruction) -> bool:
    """The distance between two pointers does not, and nor does whether they are equal."""

    def is_address(name: str) -> bool:
        return name in function.definitions and function.definitions[name].opcode == "ptrtoint"

    if each.opcode == "sub" and all(is_address(operand.value) for operand in each.operands):
        return False
    return any(is_address(operand.value) or "ptrtoint" in operand.value for operand in each.operands)


def _undefined_lanes(function: Function) -> Iterator[Instruction]:
    """Yields what uses a value that the compiler gave up on, or a lane that a vector does not have."""
    undefined: dict[str, set[int]] = {}

    def lanes(value: str, count: int) -> set[int]:
        items = value.split(",") if value.startswith("<") else [value] * count
        return undefined.get(value) or {
            i for i, item in enumerate(items) if item.strip("> ").endswith(_UNDEFINED)
        }

    for each in function.instructions:
        given = [lanes(operand.value, lanes_of(operand.type)[1]) for operand in each.operands]
        if not any(given):
            continue
        last, width = each.operands[-1], lanes_of(each.type)[1]
        if each.opcode == "insertelement" and last.value.isdigit() and not given[1]:
            undefined[each.result] = given[0] - {int(last.value)}
        elif each.opcode == "shufflevector":
            bad = given[0] | {lane + width for lane in given[1]}
            mask = re.findall(r"i32 (\w+)", last.value) or ["0"] * lanes_of(last.type)[1]
            undefined[each.result] = {
                i for i, lane in enumerate(mask) if not lane.isdigit() or int(lane) in bad
            }
        elif not (
            each.opcode == "extractelement" and last.value.isdigit() and int(last.value) not in given[0]
        ):
            yield each


def _about_function(module: Module, function: Function) -> Iterator[Found]:
    last = function.instructions[-1]
    groups = (module.definitions[name] for name in re.findall(r"#\d+", function.trailer))
    for word in re.findall(r'(?:"[^"]*"|\S)+', " ".join((function.trailer, *groups))):
        if not _ATTRIBUTES.fullmatch(word):
            yield _unlisted(f"the attribute {word.lstrip('!')}"), last
    if not is_reducible(function):
        yield KernelFinding("jumps into a loop, which is implementation-defined", Level.UNLISTED), last
    for each in function.instructions:
        yield from ((finding, each) for finding in _about_instruction(module, function, each))
        if each.opcode in ("extractelement", "insertelement") and not each.operands[-1].value.isdigit():
            yield _unlisted("a vector as an array"), each
        if (
            each.opcode in ("load", "store")
            and is_pointer(each.type)
            and address_space(each.operands[1].type) == 1
        ):
            yield _unlisted("a pointer that is stored in a buffer"), each
    for each in _undefined_lanes(function):
        yield open_value("uses a value that is not defined, such as the fourth lane of a 3-vector"), each


def recursion(functions: Sequence[Function]) -> Iterator[Found]:
    if call := recursive_call(functions):
        yield KernelFinding("is recursive, which OpenCL C forbids", Level.VIOLATION), call


def not_listed(module: Module, functions: Sequence[Function]) -> Iterator[Found]:
    for function in functions:
        yield from _about_function(module, function)
    for each in unordered_effects(functions):
        yield open_value("has two side effects in one expression, whose order is not specified"), each
