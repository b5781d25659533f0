"""The C that comes from the API table: shared constants, and the executor's dispatch."""

from clmin.api.constants import VALUES
from clmin.api.model import CALLBACKS, HANDLE_TYPES, STRUCTS, Function, Role, width_of
from clmin.api.table import OPENCL, UNRECORDED_EXPORTS

BANNER = "/* Generated from clmin's API table. */\n"
KINDS = (*HANDLE_TYPES, "map", "svm", "host", "binary", "sizes", "callback")
UNRECORDED_STAND_INS = 128
CANNOT_RECORD = "clmin: cannot record to "  # how the recorder tells the launcher that it has no file


def plain_type(ctype: str) -> str:
    """A type with the same calling convention, so that the C parts build without OpenCL's headers."""
    if ctype in ("void", "size_t"):
        return ctype
    if ctype == "cl_int":
        return "int32_t"
    return {0: "void *", 4: "uint32_t", 8: "uint64_t"}[width_of(ctype)]


def pointer_type(function: Function) -> str:
    params = ", ".join(plain_type(param.ctype) for param in function.params) or "void"
    return f"{plain_type(function.returns)} (*)({params})"


def _enum(name: str, members: list[str]) -> str:
    return f"enum {name} {{ {', '.join(members)} }};"


def api_header() -> str:
    lines = [
        "#include <stddef.h>",
        "#include <stdint.h>",
        f'#define CANNOT_RECORD "{CANNOT_RECORD}"',
        *(f"#define {name} ({value})" for name, value in VALUES.items()),
        f"enum {{ FUNCTION_COUNT = {len(OPENCL)}, EXPORT_COUNT = {len(OPENCL) + len(UNRECORDED_EXPORTS)} }};",
        f"enum {{ UNRECORDED_COUNT = {UNRECORDED_STAND_INS} }};",
        f"enum {{ MAX_PARAMETERS = {max(len(function.params) for function in OPENCL)} }};",
        _enum("role", [f"ROLE_{role.name}" for role in Role]),
        _enum("kind", [*(f"KIND_{kind.upper()}" for kind in KINDS), "KIND_COUNT"]),
        _enum("callback_kind", [f"CALLBACK_{signature.upper()}" for signature in CALLBACKS]),
    ]
    for name, fields in STRUCTS.items():
        lines.append(f"struct {name} {{ {' '.join(f'{plain_type(f.ctype)} {f.name};' for f in fields)} }};")
    return BANNER + "\n".join(lines) + "\n"


def _dispatch_case(number: int, function: Function) -> str:
    def argument(index: int, ctype: str) -> str:
        return f"(void *)(uintptr_t)a[{index}]" if ctype == "void *" else f"({ctype})a[{index}]"

    arguments = ", ".join(argument(i, plain_type(param.ctype)) for i, param in enumerate(function.params))
    call = f"(({pointer_type(function)})target)({arguments})"
    if function.returns == "void":
        return f"    case {number}: {call}; return 0;"
    return f"    case {number}: return ({'uint64_t' if function.returns == 'cl_int' else 'uintptr_t'}){call};"


def _executor_entry(function: Function) -> str:
    returns = "RETURNS_STATUS" if function.returns == "cl_int" else "RETURNS_OTHER"
    if function.creates:
        returns = "RETURNS_OBJECT"
    return f'    {{"{function.name}", {len(function.params)}, {returns}, {int(bool(function.extension))}}},'


def executor_dispatch() -> str:
    lines = [
        '#include "executor.h"',
        "const struct function FUNCTIONS[FUNCTION_COUNT] = {",
        *map(_executor_entry, OPENCL),
        "};",
        "uint64_t dispatch(unsigned function, void *target, const uint64_t *a)",
        "{",
        "    switch (function) {",
        *(_dispatch_case(number, function) for number, function in enumerate(OPENCL)),
        "    default: return 0;",
        "    }",
        "}",
    ]
    return BANNER + "\n".join(lines) + "\n"
