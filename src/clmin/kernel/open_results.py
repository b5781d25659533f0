"""Makes a program print each operation that it runs whose result OpenCL C leaves open.

The output is for clang alone. Its sanitizer watches the casts, and macros watch what that cannot: built-in
functions, division of vectors, and signed overflow, for which it needs instructions that Oclgrind lacks.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from clmin.kernel import image_reads
from clmin.kernel.parse.source import ParsedSource, parse
from clmin.kernel.parse.syntax import Node
from clmin.kernel.parse.tokens import flat_tokens

_SANITIZER = "float-cast-overflow"
OPTIONS = f"-fsanitize={_SANITIZER} -fsanitize-recover={_SANITIZER} -fsanitize-minimal-runtime"
_KINDS = (
    "converts a floating-point value to an integer type that cannot hold it, which is implementation-defined",
    "overflows a signed integer, which is undefined",
    "divides an integer by zero, or beyond its range, whose result is unspecified",
    "gives a built-in function arguments for which its result is undefined or implementation-defined",
    "reads outside an image with no addressing mode, which is undefined",
)
_CONVERTS, _OVERFLOWS, _DIVIDES, _LEAVES_DOMAIN, _LEAVES_IMAGE = range(5)
_BEYOND_24_BITS = ("a_ << 8 >> 8 != a_", "b_ << 8 >> 8 != b_")
_NOT_FINITE = ("a_ - a_ != 0", "b_ - b_ != 0")
# Each built-in's number of arguments, and the cases that it is not defined for.
_DOMAINS = {
    "mul24": (2, _BEYOND_24_BITS),
    "mad24": (3, _BEYOND_24_BITS),
    "min": (2, _NOT_FINITE),
    "max": (2, _NOT_FINITE),
    "clamp": (3, ("b_ > c_",)),
    "mix": (3, ("!(c_ >= 0)", "!(c_ <= 1)")),
    "smoothstep": (3, ("!(a_ < b_)", "c_ != c_")),
    **dict.fromkeys(("half_sin", "half_cos", "half_tan"), (1, ("fabs(a_) > 65536",))),
}
_PRINTED = re.compile(r"clmin-open (\d) (\d+) (\d+)\n")
_CONVERSION = re.compile(r"convert_(u?(?:char|short|int|long))(\d*)(?:_rt[eznp])?")
_NAMES = {"+": "ADD", "-": "SUBTRACT", "*": "MULTIPLY", "/": "DIVIDE", "%": "REMAINDER"}
_INTEGERS = [
    f"{sign}{base}{width}"
    for base in ("char", "short", "int", "long")
    for sign in ("", "u")
    for width in ("", "2", "3", "4", "8", "16")
]
_OPERATIONS = ("binary_expression", "assignment_expression", "unary_expression", "update_expression")
_SIDE_EFFECT = re.compile(r"\+\+|--|(?:[-+*/%&|^]|<<|>>)?=$|atom")
_LASTING = frozenset({"constant", "__constant", "static", "enum", "sampler_t"})


def _watcher(operator: str, check: str, kind: int) -> str:
    return (
        f"#define CLMIN_{_NAMES[operator]}(line, a, b) ({{ __auto_type a_ = (a); __auto_type b_ = (b); "
        f"if ({check}) clmin_say({kind}, line); a_ {operator} b_; }})\n"
    )


def _domain_watcher(function: str) -> str:
    count, cases = _DOMAINS[function]
    names = "abc"[:count]
    declared = "".join(f"__auto_type {name}_ = ({name}); " for name in names)
    check = " || ".join(f"CLMIN_ANY({case})" for case in cases)
    return (
        f"#define {function}({', '.join(names)}) ({{ {declared}if ({check}) clmin_say({_LEAVES_DOMAIN}, 0); "
        f"{function}({', '.join(f'{name}_' for name in names)}); }})\n"
    )


def _prelude(text: str, number: int, may_lack_addressing: bool) -> Iterator[str]:
    says = f'printf("clmin-open %d {number} %d\\n", kind, line);'
    yield f"static void clmin_say(int kind, int line) {{ {says} }}\n"
    handler = "__ubsan_handle_float_cast_overflow_minimal"
    yield f"__attribute__((weak)) void {handler}(void) {{ clmin_say({_CONVERTS}, 0); }}\n"
    # _Generic picks an operand where the operation is of that type, and a harmless number elsewhere.
    yield "#define CLMIN_AS(type, op, x) ((type)_Generic(a_ op b_, type: x, default: 1))\n"
    for operator, exact in (("+", "add_sat"), ("-", "sub_sat"), ("*", "clmin_mul_sat")):
        operands = (f"CLMIN_AS({t}, {operator}, a_), CLMIN_AS({t}, {operator}, b_)" for t in ("int", "long"))
        wrapped = (
            f"CLMIN_AS({t}, {operator}, a_) {operator} CLMIN_AS({t}, {operator}, b_)" for t in ("int", "long")
        )
        check = " || ".join(
            f"{exact}({pair}) != {result}" for pair, result in zip(operands, wrapped, strict=True)
        )
        yield _watcher(operator, check, _OVERFLOWS)
    yield "#define clmin_mul_sat(a, b) (mul_hi(a, b) == -((a) * (b) < 0) ? (a) * (b) : ~((a) * (b)))\n"
    divisor = f"_Generic(a_ / b_, {', '.join(f'{name}: b_' for name in _INTEGERS)}, default: 1)"
    beyond = (
        f"(CLMIN_AS({t}, /, a_) == {t.upper()}_MIN && CLMIN_AS({t}, /, b_) == -1)" for t in ("int", "long")
    )
    # A true scalar is 1 and a true lane -1, and `any` looks at the sign.
    yield "#define CLMIN_ANY(holds) any((holds) | -(holds))\n"
    check = f"CLMIN_ANY({divisor} == 0) || {' || '.join(beyond)}"
    yield from (_watcher(operator, check, _DIVIDES) for operator in "/%")
    words = {token.text for token in flat_tokens(text)}
    yield from image_reads.watchers(words, f"clmin_say({_LEAVES_IMAGE}, 0)", may_lack_addressing)
    for word in sorted(words):
        if found := _CONVERSION.fullmatch(word):
            lanes = [f"v_.s{lane:x}" for lane in range(int(found[2]))] if found[2] else ["v_"]
            casts = "".join(f"t_ = {lane}; " for lane in lanes)
            declared = f"__auto_type v_ = (v); volatile {found[1]} t_;"
            yield f"#define {word}(v) ({{ {declared} {casts}{word}(v_); }})\n"
        elif word in _DOMAINS:
            yield _domain_watcher(word)


def _is_worked_out_at_run_time(program: ParsedSource, node: Node) -> bool:
    inner = node
    for outer in node.ancestors():
        is_lasting = outer.kind == "declaration" and any(
            program.text_at(index) in _LASTING for index in range(outer.start, outer.children[-1].start)
        )
        is_label = outer.kind == "case_statement" and inner.role == "value"
        if is_lasting or is_label or outer.kind.endswith(("array_declarator", "_specifier", "_designator")):
            return False
        if outer.kind == "function_definition":
            return not outer.has_error and inner.role == "body"
        inner = outer
    return False


def _repeatable(program: ParsedSource, node: Node) -> str | None:
    """Returns its text, unless working it out once more would change something."""
    words = [program.text_at(i) for i in range(node.start, node.stop)]
    return None if any(map(_SIDE_EFFECT.match, words)) else " ".join(words)


def watched(text: str, number: int, may_lack_addressing: bool) -> str:
    """Returns the program with its watchers. `number` tells its lines from another program's."""
    program = parse(text)
    before: dict[int, str] = defaultdict(str)
    after: dict[int, str] = defaultdict(str)
    instead: dict[int, str] = {}
    for node in program.nodes:
        at = next(node.own_tokens(), -1) if node.kind in _OPERATIONS else -1
        operator = program.text_at(at)[:1]
        if operator not in _NAMES or not _is_worked_out_at_run_time(program, node):
            continue
        line = text.count("\n", 0, program.tokens[at].start) + 1
        call = f" CLMIN_{_NAMES[operator]}({line}, "
        if node.kind == "binary_expression":
            before[node.start] += call
            instead[at] = ","
        elif node.kind == "unary_expression":
            if operator != "-" or node.children[0].kind == "number_literal":
                continue
            instead[at] = f"{call}(char)0, "
        elif (target := _repeatable(program, node.children[0])) is None:
            continue
        elif node.kind == "assignment_expression":
            instead[at] = f"={call}{target}, "
        else:
            before[node.start] += f" ({call}{target}, (char)1), "
        after[node.stop - 1] += ")"
    words = (before[i] + instead.get(i, token.text) + after[i] for i, token in enumerate(program.tokens))
    return "".join(_prelude(text, number, may_lack_addressing)) + "\n".join(words) + "\n"


def reported(printed: str) -> Iterator[tuple[str, int, int]]:
    """Yields the first of each kind: what it does, its program's number, and its line or 0."""
    found = {
        int(kind): (int(number), int(line)) for kind, number, line in reversed(_PRINTED.findall(printed))
    }
    return ((_KINDS[kind], *place) for kind, place in sorted(found.items()) if kind < len(_KINDS))
