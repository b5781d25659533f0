"""The C of workarounds that comes from the tables: the rules' layout, and the library's entry points."""

from collections.abc import Iterator

from clmin.api.dispatch_order import DISPATCH_PLACES
from clmin.api.model import Effect, Function, Kind, Param
from clmin.api.table import OPENCL
from clmin.api.workarounds import (
    FILE_VARIABLE,
    LARGE_STACK_MEBIBYTES,
    VERBOSE_VARIABLE,
    AnswerRule,
    Key,
    ProgramRule,
    Rules,
    buffer_starts,
    keys_of,
)
from clmin.native.generate import BANNER, IF_PRELOADED, STAND_INS, c_call, plain_type, revision_bit

_TABLES = {"program": ProgramRule, "answer": AnswerRule, "rules": Rules}
_FORMS: dict[object, str] = {bool: "SWITCH", int: "NUMBER", str: "TEXT", tuple[str, ...]: "TEXTS"}
_MEMBERS = {
    "SWITCH": "bool {}",
    "NUMBER": "int64_t {}",
    "TEXT": "const char *{}",
    "TEXTS": "struct list {}",
    "FUNCTION": "unsigned {}",
    "FUNCTION_SET": "bool {}[FUNCTION_COUNT]",
    "TABLE": "struct list {}",
}


def _form(kind: object, key: Key) -> str:
    if key.suits:
        return "FUNCTION" if kind is str else "FUNCTION_SET"
    return _FORMS.get(kind, "TABLE")


def rules_header() -> str:
    lines = [
        "#pragma once",
        '#include "../common/dispatch.h"',
        f'#define FILE_VARIABLE "{FILE_VARIABLE}"',
        f'#define VERBOSE_VARIABLE "{VERBOSE_VARIABLE}"',
        f"enum {{ {', '.join(f'CALL_{function.name}' for function in OPENCL)} }};",
        f"enum {{ {', '.join(f'EFFECT_{effect.name} = 1 << {i}' for i, effect in enumerate(Effect))} }};",
        f"enum {{ LARGE_STACK_BYTES = {LARGE_STACK_MEBIBYTES << 20} }};",
        "struct list { size_t count; void **items; };",
    ]
    for name, table in _TABLES.items():
        members = (_MEMBERS[_form(kind, key)].format(member) for member, kind, key in keys_of(table))
        lines.append(f"struct {name} {{ {'; '.join(members)}; }};")
    return BANNER + "\n".join(lines) + "\n"


def _keys(name: str, table: type) -> Iterator[str]:
    yield f"const struct key {name.upper()}_KEYS[] = {{"
    for member, kind, key in keys_of(table):
        suits = "".join("01"[bool(key.suits(function))] for function in OPENCL) if key.suits else ""
        place, (least, most) = f"offsetof(struct {name}, {member})", key.within
        yield f'    {{"{member}", {_form(kind, key)}, {place}, "{suits}", {least}LL, {most}LL}},'
    yield "    {0}};"


def _facts(function: Function) -> str:
    def name_of(param: Param | None) -> str:
        return f'"{param.name}"' if param else "NULL"

    effects = " | ".join(["0", *sorted(f"EFFECT_{effect.name}" for effect in function.effects)])
    subject = next((param for param in function.params if param.kind is Kind.HANDLE), None)
    callback = next((param.of for param in function.params if param.kind is Kind.CALLBACK), "")
    output = next(
        (
            p
            for p in function.params
            if p.kind is Kind.INFO or (p.kind is Kind.HOST and p.access.name == "WRITE")
        ),
        None,
    )
    starts = "".join(
        f'{{"{buffer.name}", "{start.name}", {int(start.kind is Kind.SIZES)}}}, '
        for buffer, start in buffer_starts(function)
    )
    members = {
        "role": f"ROLE_{function.role.name}",
        "effects": effects,
        "creates": f"KIND_{function.creates.upper() or 'COUNT'}",
        "subject": name_of(subject),
        "subject_kind": f"KIND_{subject.of.upper() if subject else 'COUNT'}",
        "blocking": name_of(function.param(function.blocking) if function.blocking else None),
        "output": name_of(output),
        "callback": f"CALLBACK_{callback.upper()}" if callback else "-1",
        "dispatch_place": DISPATCH_PLACES.get(function.name, -1),
        "starts": f"{{{starts}{{0}}}}",
        "parameters": f"{{{''.join(f'{name_of(param)}, ' for param in function.params)}NULL}}",
    }
    return f"    {{{', '.join(f'.{name} = {value}' for name, value in members.items())}}},"


def workaround_tables() -> str:
    lines = [
        '#include "engine.h"',
        *(line for name, table in _TABLES.items() for line in _keys(name, table)),
        "const struct facts FACTS[FUNCTION_COUNT] = {",
        *map(_facts, OPENCL),
        "};",
    ]
    return BANNER + "\n".join(lines) + "\n"


def _changed(function: Function, target: str, words: list[str]) -> str:
    """Returns a statement that makes the call with the rules in force, and returns its result."""
    arguments = f"(uint64_t[MAX_PARAMETERS]){{{', '.join(words) or 0}}}"
    call = f"intercepted(CALL_{function.name}, {target}, {arguments})"
    return (
        f"{call};"
        if function.returns == "void"
        else f"return ({plain_type(function.returns)})(uintptr_t){call};"
    )


def _entry_points(function: Function) -> Iterator[str]:
    name, returns = function.name, plain_type(function.returns)
    signature = ", ".join(f"{plain_type(param.ctype)} {param.name}" for param in function.params) or "void"
    words = [
        f"({'uintptr_t' if plain_type(p.ctype) == 'void *' else 'uint64_t'}){p.name}" for p in function.params
    ]
    for slot in range(STAND_INS):
        target = f"real_functions[CALL_{name}][{slot}]"
        if not function.addition:
            yield f"static {returns} {name}_{slot}({signature}) {{ {_changed(function, target, words)} }}"
            continue
        # It takes words, as a driver of an earlier revision is called with one parameter less.
        given = [f"a{i}" for i in range(len(function.params))]
        earlier = dict(zip(function.earlier_params, given, strict=False))
        shifted = _changed(function, target, [earlier.get(param, "0") for param in function.params])
        yield f"static {returns} {name}_{slot}({', '.join(f'uintptr_t {word}' for word in given)})"
        yield f"{{ if ({target}.lacks & {revision_bit(function)}) {shifted}"
        yield f"{_changed(function, target, given)} }}"
    # By that export the recorder, like this library, tells a loader or a driver from an application.
    if function.extension or name == "clGetExtensionFunctionAddress":
        return
    missing = {"void": "", "void *": "NULL"}.get(returns, "CL_INVALID_OPERATION")
    forward = c_call(function, "real", lambda param: param.name, "")
    yield f"{IF_PRELOADED}\nEXPORT {returns} {name}({signature})\n{{"
    yield f"    bool from_driver;\n    void *real = exported_target(CALL_{name}, CALLER(), &from_driver);"
    yield f"    if (!real) return {missing};"
    yield f"    if (from_driver || !is_touched(CALL_{name})) {'return ' * (returns != 'void')}{forward};"
    yield f"    else {_changed(function, '(struct target){real, 0}', words)}\n}}\n#endif"


def library_entry_points() -> str:
    slots = (", ".join(f"(void *){function.name}_{slot}" for slot in range(STAND_INS)) for function in OPENCL)
    lines = [
        '#include "library.h"',
        *(line for function in OPENCL for line in _entry_points(function)),
        "void *const STAND_IN_FUNCTIONS[FUNCTION_COUNT][STAND_INS] = {",
        *(f"    {{{row}}}," for row in slots),
        "};",
    ]
    return BANNER + "\n".join(lines) + "\n"
