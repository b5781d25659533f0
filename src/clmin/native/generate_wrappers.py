"""The recorder's wrappers, one for each function of the API table."""

from collections.abc import Iterable, Iterator

from clmin.api.constants import BITFIELDS, ENUMS
from clmin.api.drivers import RECORDED_PREFIXES
from clmin.api.model import HANDLE_QUERIES, STRUCTS, Effect, Function, Kind, Param, Role, width_of
from clmin.api.table import OPENCL, UNRECORDED_EXPORTS
from clmin.native.generate import (
    BANNER,
    IF_PRELOADED,
    KINDS,
    STAND_INS,
    UNRECORDED_STAND_INS,
    c_call,
    plain_type,
    revision_bit,
)
from clmin.native.generate_ledger import TAKE_CONTENTS, counting_table, ledger_statements, subject_of

_STAND_INS = range(STAND_INS)
_HEADERS = (
    "wrappers",
    "../model/extents",
    "../model/loans",
    "../model/regions",
    "../model/process",
    "../model/host",
    "../model/lifetimes",
    "../base/tables",
    "sites",
    "results",
    "arguments",
    "command_buffers",
    "includes",
    "calls",
    "callbacks",
    "lookup",
)


def _key(name: str, first: bool) -> str:
    return f'PUT("{"" if first else ","}\\"{name}\\":");'


def _put_number(param: Param, value: str) -> str:
    if param.of in BITFIELDS:
        return f"put_bits({value}, names_{param.of});"
    if param.of in ENUMS:
        return f"put_enum({value}, names_{param.of});"
    return f"put_{'signed' if param.ctype == 'cl_int' else 'unsigned'}({value});"


def _put_struct(param: Param) -> str:
    fields = []
    for i, field in enumerate(STRUCTS[param.of]):
        value = f"((struct {param.of} *){param.name})->{field.name}"
        put = f"put_handle(call, {value});" if field.kind is Kind.HANDLE else _put_number(field, value)
        fields.append(f"{_key(field.name, i == 0)} {put}")
    body = f'PUT("{{"); {" ".join(fields)} PUT("}}");'
    return f"if (begin_struct({param.name}, sizeof(struct {param.of}))) {{ {body} }}"


def _put_argument(function: Function, param: Param) -> str:
    name, count = param.name, param.count
    reach = (
        f"extent_{param.extent.rule}(&has_gaps, {', '.join(param.extent.operands)})" if param.extent else "0"
    )
    if param.kind is Kind.NUMBER:
        return _put_number(param, name)
    if param.kind is Kind.STRUCT:
        return _put_struct(param)
    if param.of == "sync_point":
        is_list = param.kind is Kind.HANDLES
        return f"put_sync_points(command_buffer, {name}, {count});" if is_list else f"put_given({name});"
    keys = f"names_{param.of}" if param.of in ENUMS else "names_none"
    user_data = "&user_data" if "user_data" in function.index else "NULL"
    return {
        Kind.HANDLE: f"put_handle(call, {name});",
        Kind.HANDLES: f"put_handles(call, {name}, {count});",
        Kind.SIZES: f"put_sizes({name}, {count});",
        Kind.LENGTHS: f"put_sizes({name}, {count});",
        Kind.PROPERTIES: f"put_properties({name}, {width_of(param.of) or 'sizeof(void *)'}, {keys});",
        Kind.STRING: f"put_string({name});",
        Kind.STRINGS: (
            f"put_strings({name}, {'lengths' if 'lengths' in function.index else 'NULL'}, {count});"
        ),
        Kind.BINARIES: f"put_binaries({name}, lengths, {count});",
        Kind.HOST: f"{{ bool has_gaps = false; size_t reach = {name} ? {reach} : 0;"
        f" put_host(call, {name}, reach, ACCESS_{param.access.name}, has_gaps); }}",
        Kind.SVM: f"put_svm(call, (void *)(word){name}, {param.extent.operands[0] if param.extent else 0});",
        Kind.SVMS: f"put_svms(call, {name}, {count});",
        Kind.MAPPED: f"put_mapped(call, {param.of or 'NULL'}, {name});",
        Kind.KERNEL_ARG: f"put_kernel_argument(call, {name}, arg_size);",
        Kind.CALLBACK: f"put_callback(CALLBACK_{param.of.upper()}, &{name}, {user_data});",
        Kind.USER_DATA: 'put_text(has_user_data ? "true" : "null");',
        Kind.OUT: f"put_given({name});",
        Kind.OUT_HANDLES: f"put_out_array(call, {name}, {count});",
        Kind.INFO: f"put_info_room(call, {function.params[0].name}, param_name, {name}, {count});",
    }[param.kind]


def _entry(function: Function) -> Iterator[str]:
    if function.blocking:
        yield f"call->may_block = true; call->blocking = {function.blocking};"
    if Effect.RECORDS in function.effects:
        yield "call->is_deferred = true;"
    if Effect.RUNS_RECORDED in function.effects:
        yield "call->kernel = command_buffer;"
    if "host_ptr" in function.index:
        yield "call->keeps_host_memory = flags & CL_MEM_USE_HOST_PTR;"
    if "user_data" in function.index:
        yield "bool has_user_data = user_data;"
    if function.creates == "map":
        yield "call->makes_map = true;"
    if "options" in function.index or function.creates in ("context", "queue"):
        yield "note_changed_state();"
    if function.role is Role.BUILD:
        yield "store_includes(program, options);"
    if "input_headers" in function.index:
        yield "store_header_includes(input_headers, num_input_headers, options);"
    if Effect.TAKES_CODE in function.effects or function.role is Role.BUILD:
        yield "call->takes_code = true;"
    subject = subject_of(function)
    for i, param in enumerate(function.params):
        if param.kind is Kind.ERRCODE:
            yield 'if (!errcode_ret) PUT(",\\"errcode_ret\\":null");'
        elif param is subject:
            put = f"{_key(param.name, i == 0)} {_put_argument(function, param)}"
            yield f"{{ size_t names = mentions->count; {put} take_subject(&call->effects, names); }}"
        elif param.kind is not Kind.OPAQUE:
            yield f"{_key(param.name, i == 0)} {_put_argument(function, param)}"
    # Once the driver has released something, another thread may be handed its address.
    if function.role is Role.RELEASE:
        yield f"{function.note};"


def _result(function: Function) -> Iterator[str]:
    if function.returns == "cl_int":
        yield "put_status(result); bool succeeded = result == CL_SUCCESS;"
    elif function.creates:
        error = "errcode_ret" if "errcode_ret" in function.index else "NULL"
        yield f"put_created(call, KIND_{function.creates.upper()}, result, {error}); bool succeeded = result;"
    else:
        found = "false" if function.returns == "void" else "result"
        yield f'put_text({found} ? ",\\"ret\\":true" : ",\\"ret\\":null"); bool succeeded = true;'
    for p in function.params:
        if p.kind is Kind.OUT_HANDLES and p.of == "sync_point":
            yield f"if (succeeded) put_new_sync_point(command_buffer, {p.name});"
        elif p.kind is Kind.OUT_HANDLES:
            place = f'"{p.name}", KIND_{p.of.upper()}, {p.name}, {p.count}, {p.count_ret or "NULL"}'
            yield f"if (succeeded) put_out_handles(call, {place});"
        elif p.kind is Kind.INFO:
            subject = function.params[0].name
            yield (
                f"if (succeeded) put_answer(call, {subject}, param_name, {p.name}, {p.count}, {p.count_ret});"
            )
    if effects := " ".join(ledger_statements(function)):
        yield f"if (succeeded) {{ {effects} }}"
    if Effect.SETS_KERNEL_INFO in function.effects:
        yield "if (succeeded) note_kernel_info(kernel);"
    if function.note and function.role is not Role.RELEASE:
        yield f"if (succeeded) {{ {function.note}; }}"


def _wrappers(number: int, function: Function) -> Iterator[str]:
    name, returns = function.name, plain_type(function.returns)
    params = [f"{plain_type(param.ctype)} {param.name}" for param in function.params]
    names = [param.name for param in function.params]
    forward = c_call(function, "real", lambda param: param.name, "lacks")
    is_void = returns == "void"

    def finish_with(expression: str) -> str:
        return f"{{ {expression}; return; }}" if is_void else f"return {expression};"

    def record(real: str) -> str:
        return finish_with(f"record_{name}({', '.join([real, *names])})")

    leading = ["void *real", "unsigned lacks"] if function.addition else ["void *real"]

    body = [
        "struct call state, *call = &state;",
        f"if (!begin_call(call, ROLE_{function.role.name}, real)) {finish_with(forward)}",
        f'PUT(",\\"call\\":\\"{name}\\""); begin_arguments(call);',
        *_entry(function),
        "store_entry(call);",
        f"{forward};" if is_void else f"{returns} result = {forward};",
        "begin_result(call);",
        *_result(function),
        "store_result(call, succeeded);",
        "" if is_void else "return result;",
    ]
    signature = ", ".join(params) or "void"
    yield (f"__attribute__((noinline)) static {returns} record_{name}({', '.join([*leading, *params])})\n{{")
    yield from (f"    {line}" for line in body)
    yield "}"
    if function.addition:
        yield from _stand_ins_by_revision(number, function)
        return
    for slot in _STAND_INS:
        yield (
            f"static {returns} {name}_{slot}({signature}) "
            f"{{ NOTE_CALLER(); {record(f'stand_in_targets[{number}][{slot}]')} }}"
        )
    # A driver that hands out a function by its name would get this library's export in place of its own.
    if function.extension and not function.twin_of:
        return
    missing = (
        "return;" if is_void else "return NULL;" if returns == "void *" else "return CL_INVALID_OPERATION;"
    )
    yield f"{IF_PRELOADED}\nEXPORT {returns} {name}({signature})\n{{"
    yield "    NOTE_CALLER();"
    yield f"    bool from_driver;\n    void *real = exported_target({number}, CALLER(), &from_driver);"
    yield f"    if (!real) {missing}\n    if (from_driver) {finish_with(forward)}\n    {record('real')}\n}}"
    yield "#endif"


def _stand_ins_by_revision(number: int, function: Function) -> Iterator[str]:
    """These take words, and learn from the first which parameters the others are."""
    words = [f"a{i}" for i in range(len(function.params))]

    def arguments(params: tuple[Param, ...]) -> str:
        given = dict(zip(params, words, strict=False))
        return ", ".join(f"({plain_type(p.ctype)}){given.get(p, 0)}" for p in function.params)

    for slot in _STAND_INS:
        record = f"return record_{function.name}(stand_in_targets[{number}][{slot}], lacks"
        signature = ", ".join(f"word {word}" for word in words)
        yield f"static {plain_type(function.returns)} {function.name}_{slot}({signature})\n{{"
        yield "    NOTE_CALLER();"
        yield "    unsigned lacks = revisions_lacked_by((void *)a0);"
        yield f"    if (lacks & {revision_bit(function)}) {record}, {arguments(function.earlier_params)});"
        yield f"    {record}, {arguments(function.params)});\n}}"


def _unrecorded() -> Iterator[str]:
    yield IF_PRELOADED
    for number, name in enumerate(UNRECORDED_EXPORTS, start=len(OPENCL)):
        target = f"exported_target({number}, CALLER(), &(bool){{false}})"
        forward = f'call_unrecorded("{name}", {target}, ANY_ARGUMENTS)'
        yield f"EXPORT word {name}(ANY_PARAMETERS) {{ NOTE_CALLER(); return {forward}; }}"
    yield "#endif"
    for slot in range(UNRECORDED_STAND_INS):
        forward = f"call_unrecorded(unrecorded[{slot}].name, unrecorded[{slot}].real, ANY_ARGUMENTS)"
        yield f"static word unrecorded_{slot}(ANY_PARAMETERS) {{ NOTE_CALLER(); return {forward}; }}"


def _stand_in_table() -> Iterator[str]:
    yield "static const struct stand_ins ALL_STAND_INS = {{"
    for function in OPENCL:
        yield f"    {{{', '.join(f'(void *){function.name}_{slot}' for slot in _STAND_INS)}}},"
    yield f"}}, {{{', '.join(f'(void *)unrecorded_{slot}' for slot in range(UNRECORDED_STAND_INS))}}}}};"
    yield "void *stand_in_for(const char *name, void *real)"
    yield "{ return choose_stand_in(&ALL_STAND_INS, name, real); }"


def _strings(name: str, items: tuple[str, ...]) -> str:
    return f"const char *const {name}[] = {{{''.join(f'{chr(34)}{item}{chr(34)}, ' for item in items)}NULL}};"


def _constant_groups() -> dict[str, Iterable[str]]:
    return {**ENUMS, **BITFIELDS, "none": ()}


def _tables() -> Iterator[str]:
    for group, members in _constant_groups().items():
        rows = "".join(f'{{(uint64_t){name}, "{name}"}}, ' for name in members)
        yield f"const struct constant names_{group}[] = {{{rows}{{0, NULL}}}};"
    openings = "".join(f'{{"\\"{kind}", {len(kind) + 1}}}, ' for kind in KINDS)
    yield f"const struct short_text LABEL_OPENINGS[] = {{{openings}}};"
    yield _strings("RECORDED_PREFIXES", RECORDED_PREFIXES)
    yield _strings("EXPORT_NAMES", (*(function.name for function in OPENCL), *UNRECORDED_EXPORTS))
    yield _strings("TAKE_CONTENTS", TAKE_CONTENTS)
    yield counting_table()
    cases = "".join(
        f"    case {query}: return KIND_{kind.upper()};\n" for query, kind in HANDLE_QUERIES.items()
    )
    yield f"enum kind kind_of_answer(uint32_t query)\n{{\n    switch (query) {{\n{cases}"
    yield "    default: return KIND_COUNT;\n    }\n}"


def recorder_tables() -> str:
    return BANNER + "\n".join(['#include "tables.h"', *_tables()]) + "\n"


def recorder_wrappers() -> str:
    lines = [
        *(f'#include "{header}.h"' for header in _HEADERS),
        *(f"extern const struct constant names_{group}[];" for group in _constant_groups()),
        *(line for number, function in enumerate(OPENCL) for line in _wrappers(number, function)),
        *_unrecorded(),
        *_stand_in_table(),
    ]
    return BANNER + "\n".join(lines) + "\n"
