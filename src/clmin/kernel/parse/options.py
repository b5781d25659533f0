"""The option string of clBuildProgram."""

import re

from clmin.kernel.parse.source import ParsedSource
from clmin.kernel.parse.tokens import tokenise

_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\\.|\S)+""")
_TAKES_VALUE = frozenset(
    {"-D", "-U", "-I", "-include", "-isystem", "-iquote", "-x", "-s", "-mllvm", "-Xclang"}
)


def split_options(options: str) -> list[str]:
    """The options one by one, each with its value, so that `" ".join` of any subset is a fair candidate.

    A last option that lacks its value keeps the space after it: drivers fail on exactly that.
    """
    found = []
    words = _WORD.finditer(options)
    for word in words:
        end = word.end()
        if word.group() in _TAKES_VALUE:
            value = next(words, None)
            end = value.end() if value else len(options)
        found.append(options[word.start() : end])
    return found


def option_value(option: str, flag: str) -> str | None:
    """What follows `flag` in one of `split_options`' items, unquoted; None for other options."""
    if not option.startswith(flag):
        return None
    return _unquoted(option[len(flag) :].strip()) or None


def macro_definition(option: str) -> tuple[str, str] | None:
    """The name (with any parameters) and the body that a -D option gives."""
    value = option_value(option, "-D")
    if value is None:
        return None
    name, equals, body = value.partition("=")
    return name, _unquoted(body).replace('\\"', '"') if equals else "1"


def option_macros(options: str) -> dict[str, set[str]]:
    """Like a source's `macros`, for those that -D defines."""
    definitions = filter(None, map(macro_definition, split_options(options)))
    return ParsedSource(tokenise("".join(f"#define {name} {body}\n" for name, body in definitions))).macros


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] == '"' else value
