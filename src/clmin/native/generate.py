"""The C that comes from the API table: shared constants, and calls by number."""

from collections.abc import Callable

from clmin.api.constants import VALUES
from clmin.api.model import CALLBACKS, OBJECT_TYPES, STRUCTS, Function, Param, Role, width_of
from clmin.api.table import OPENCL, UNRECORDED_EXPORTS

BANNER = "/* Generated from clmin's API table. */\n"
IF_PRELOADED = "#ifdef __ELF__"  # elsewhere an export takes the place of no other library's
KINDS = (*OBJECT_TYPES, "map", "svm", "host", "binary", "sizes", "callback", "foreign")
# The revisions at which signatures changed. The C parts know each by its place here.
REVISIONS = tuple(dict.fromkeys((f.extension, f.addition.version) for f in OPENCL if f.addition))
STAND_INS = 3  # one process can reach a function in this many libraries
UNRECORDED_STAND_INS = 128
CANNOT_RECORD = "clmin: cannot record to "  # how the recorder tells the launcher that it has no file
DROPPED = "dropped "  # begins each `lossy` line about what did not fit
COPY_SUFFIX = ".part"  # of the shorter copy that is about to replace a trace
SMALLEST_MAX_SIZE = 1 << 20


def plain_type(ctype: str) -> str:
    """A type with the same calling convention, so that the C parts build without OpenCL's headers."""
    if ctype in ("void", "size_t"):
        return ctype
    if ctype == "cl_int":
        return "int32_t"
    return {0: "void *", 4: "uint32_t", 8: "uint64_t"}[width_of(ctype)]


def c_call(function: Function, target: str, argument: Callable[[Param], str], lacks: str) -> str:
    """Returns a call of that address. `lacks` has a bit for each of REVISIONS that the driver is before."""

    def call_with(params: tuple[Param, ...]) -> str:
        types = ", ".join(plain_type(param.ctype) for param in params) or "void"
        return f"(({plain_type(function.returns)} (*)({types})){target})({', '.join(map(argument, params))})"

    if not function.addition:
        return call_with(function.params)
    earlier, current = call_with(function.earlier_params), call_with(function.params)
    return f"({lacks} & {revision_bit(function)} ? {earlier} : {current})"


def revision_bit(function: Function) -> int:
    return 1 << REVISIONS.index((function.extension, function.addition.version)) if function.addition else 0


def _enum(name: str, members: list[str]) -> str:
    return f"enum {name} {{ {', '.join(members)} }};"


def api_header() -> str:
    lines = [
        "#pragma once",
        "#include <stddef.h>",
        "#include <stdint.h>",
        f'#define CANNOT_RECORD "{CANNOT_RECORD}"',
        f'#define DROPPED "{DROPPED}"',
        f'#define COPY_SUFFIX "{COPY_SUFFIX}"',
        f"enum {{ SMALLEST_MAX_SIZE = {SMALLEST_MAX_SIZE} }};",
        *(f"#define {name} ({value})" for name, value in VALUES.items()),
        f"enum {{ FUNCTION_COUNT = {len(OPENCL)}, EXPORT_COUNT = {len(OPENCL) + len(UNRECORDED_EXPORTS)} }};",
        f"enum {{ STAND_INS = {STAND_INS}, UNRECORDED_COUNT = {UNRECORDED_STAND_INS} }};",
        f"enum {{ MAX_PARAMETERS = {max(len(function.params) for function in OPENCL)} }};",
        "#define REVISIONS " + ", ".join(f'{{"{name}", {version}}}' for name, version in REVISIONS),
        _enum("role", [f"ROLE_{role.name}" for role in Role]),
        _enum("kind", [*(f"KIND_{kind.upper()}" for kind in KINDS), "KIND_COUNT"]),
        _enum("callback_kind", [f"CALLBACK_{signature.upper()}" for signature in CALLBACKS]),
    ]
    for name, fields in STRUCTS.items():
        lines.append(f"struct {name} {{ {' '.join(f'{plain_type(f.ctype)} {f.name};' for f in fields)} }};")
    return BANNER + "\n".join(lines) + "\n"


def _dispatch_case(number: int, function: Function) -> str:
    def argument(param: Param) -> str:
        index, ctype = function.index[param.name], plain_type(param.ctype)
        return f"(void *)(uintptr_t)a[{index}]" if ctype == "void *" else f"({ctype})a[{index}]"

    call = c_call(function, "target.address", argument, "target.lacks")
    if function.returns == "void":
        return f"    case {number}: {call}; return 0;"
    return f"    case {number}: return ({'uint64_t' if function.returns == 'cl_int' else 'uintptr_t'}){call};"


def _function_entry(function: Function) -> str:
    returns = "RETURNS_STATUS" if function.returns == "cl_int" else "RETURNS_OTHER"
    if function.creates:
        returns = "RETURNS_OBJECT"
    flags = f"{int(bool(function.extension))}, {int(bool(function.addition))}"
    return f'    {{"{function.name}", {len(function.params)}, {returns}, {flags}}},'


def dispatch_source() -> str:
    lines = [
        '#include "dispatch.h"',
        "const struct function FUNCTIONS[FUNCTION_COUNT] = {",
        *map(_function_entry, OPENCL),
        "};",
        "uint64_t dispatch(unsigned function, struct target target, const uint64_t *a)",
        "{",
        "    switch (function) {",
        *(_dispatch_case(number, function) for number, function in enumerate(OPENCL)),
        "    default: return 0;",
        "    }",
        "}",
    ]
    return BANNER + "\n".join(lines) + "\n"
