"""The declarations that a repro carries, since a vendor's headers may lack an extension, or differ."""

from collections.abc import Iterator

from clmin.api.constants import EXTENSION_VALUES
from clmin.api.model import EXTENSION_TYPES, Function, Param, c_type
from clmin.render import layout
from clmin.render.c import syntax

TARGET_VERSION = 300  # of the headers


def call_opening(function: Function, platform: str) -> str:
    """Returns all that comes before the call's first argument."""
    if function.addition:
        return f"call_{function.name}({platform}, "
    return f"EXTENSION({platform}, {function.name})("


def definitions(words: set[str]) -> list[str]:
    """Returns the types and constants among those words."""
    types = (syntax.declaration(meaning, name) for name, meaning in EXTENSION_TYPES.items() if name in words)
    values = ((name, value) for name, value in EXTENSION_VALUES.items() if name in words)
    return [
        *(f"typedef {declaration};" for declaration in types),
        *(f"#define {name} {f'({value})' if value < 0 else hex(value)}" for name, value in values),
    ]


def _typedef(name: str, returns: str, params: tuple[Param, ...]) -> list[str]:
    opening = f"typedef {syntax.declaration(returns, f'(CL_API_CALL *{name})')}("
    return layout.listed(opening, list(map(c_type, params)), ");", layout.WIDTH)


def declaration(function: Function, is_weak: bool) -> Iterator[str]:
    name, addition = function.name, function.addition
    if not function.extension:
        opening = "__attribute__((weak)) " * is_weak + f"{function.returns} CL_API_CALL {name}("
        yield "/* Older headers and loaders lack this function. */"
        yield from layout.listed(opening, list(map(c_type, function.params)), ");", layout.WIDTH)
        return
    if not addition:
        yield from _typedef(f"{name}_type", function.returns, function.params)
        return

    def call(kind: str, params: tuple[Param, ...]) -> list[str]:
        return layout.listed(f"return (({kind})function)(", [param.name for param in params], ");", 96)

    params = ["cl_platform_id platform", *(syntax.declaration(c_type(p), p.name) for p in function.params)]
    revision = ", ".join(map(str, addition.revision))
    yield ""
    yield f"/* Revision {revision.replace(', ', '.')} of {function.extension} added `{addition.param}`. */"
    yield from layout.listed(f"static {function.returns} call_{name}(", params, ")", layout.WIDTH)
    yield "{"
    body = [
        *_typedef("earlier", function.returns, function.earlier_params),
        *_typedef("current", function.returns, function.params),
        f'void *function = find_extension(platform, "{name}");',
        f'if (is_before(platform, "{function.extension}", CL_MAKE_VERSION({revision})))',
        *layout.indented(call("earlier", function.earlier_params)),
        *call("current", function.params),
    ]
    yield from layout.indented(body)
    yield "}"
