"""The macros that a program takes from its driver, and how to give another compiler the same."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from clmin.kernel.parse.options import macro_definition, split_options
from clmin.kernel.parse.source import parse
from clmin.kernel.parse.tokens import flat_tokens

ANSWER_BYTES = 1 << 16
_CONDITIONS = ("if", "ifdef", "ifndef", "elif")
_PREDEFINED = re.compile(
    r"__(?!(?:attribute|asm|typeof|alignof|inline|volatile|restrict|extension|func)__)\w+__|FP_\w+"
)
_OF_THE_MOMENT = re.compile(r"__(?:FILE|DATE|TIME)__|__has_\w+")
_PREPROCESSORS_OWN = re.compile(r"defined|true|false|__(?:LINE|FILE|VA_ARGS|COUNTER|DATE|TIME)__|__has_\w+")
_NUMBER = re.compile(r"\(?-?\d\w*\)?|")


@lru_cache(maxsize=64)
def consulted_macros(text: str, options: str) -> frozenset[str]:
    """Returns the names whose definition by the driver, or its lack, can change what is compiled."""
    if "#" not in text and "__" not in text + options:
        return frozenset()
    directives = parse(text).directives.values()
    tested = {
        t.text
        for name, operands, _ in directives
        if name in _CONDITIONS
        for t in operands
        if t.kind == "word"
    }
    given = {found[0] for found in map(macro_definition, split_options(options)) if found}
    predefined = {t.text for t in flat_tokens(f"{text}\n{options}") if _PREDEFINED.fullmatch(t.text)}
    names = (tested | predefined) - given
    return frozenset(name for name in names if not _PREPROCESSORS_OWN.fullmatch(name))


def probe(names: Collection[str]) -> str:
    """Returns a kernel `k` that writes a line "NAME=value" for each name that is defined."""
    lines = "".join(f'#ifdef {name}\n"{name}=" CLMIN_VALUE({name}) "\\n"\n#endif\n' for name in sorted(names))
    return (
        "#define CLMIN_TEXT(x) #x\n#define CLMIN_VALUE(x) CLMIN_TEXT(x)\n"
        f'constant char text[] =\n{lines}"";\n'
        "kernel void k(global char *out) {\n"
        f"    for (int i = 0; i < (int)sizeof text && i < {ANSWER_BYTES}; i++) out[i] = text[i];\n}}\n"
    )


def read_answer(names: Collection[str], answer: bytes) -> dict[str, str | None]:
    lines = answer.partition(b"\0")[0].decode(errors="replace").splitlines()
    defined = dict(line.partition("=")[::2] for line in lines)
    return {name: defined.get(name) for name in names}


def is_left_to_compiler(text: str, macros: Mapping[str, str | None]) -> bool:
    """Whether the program uses a macro whose value cannot be carried over."""
    values = (value for name, value in macros.items() if value and _PREDEFINED.fullmatch(name))
    return not all(map(_NUMBER.fullmatch, values)) or bool(_OF_THE_MOMENT.search(text))


def prelude(macros: Mapping[str, str | None]) -> str:
    """Only numbers carry over: any other value may name something that is the driver's alone."""

    def lines(name: str, value: str | None) -> str:
        if value is None:
            return f"#undef {name}\n"
        if _NUMBER.fullmatch(value):
            return f"#undef {name}\n#define {name} {value}\n"
        return f"#ifndef {name}\n#define {name} {name}\n#endif\n"

    return "".join(lines(name, macros[name]) for name in sorted(macros))
