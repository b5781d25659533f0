"""A workaround as a file, and as the environment of a command."""

import json
import os
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from clmin.api.drivers import PROGRAM_CACHES_OFF
from clmin.api.workarounds import FILE_VARIABLE, Rules, keys_of
from clmin.native.build import binaries
from clmin.native.systems import WINDOWS
from clmin.system import IS_WINDOWS
from clmin.text import one_line

_WIDTH = 100
_TABLES = ("environment", "program", "answer")


def _value(value: object) -> str:
    """JSON's texts, numbers, truth values and lists are TOML's too, but for one character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(one_line(text), _WIDTH, break_long_words=False)]


def _pairs(table: Any, is_explained: bool) -> Iterator[str]:
    defaults = {each.name: each.default for each in fields(table)}
    for name, _, key in keys_of(type(table)):
        value = getattr(table, name)
        if name not in _TABLES and (value != defaults[name] or name in ("platform", "versions")):
            yield from _comment(key.meaning) if is_explained else ()
            yield f"{name} = {_value(value)}"


def as_toml(rules: Rules, remarks: Sequence[str] = ()) -> bytes:
    """With remarks, which go at its top, it is for people, and says what each rule does."""
    lines = [*(line for remark in remarks for line in _comment(remark)), "", *_pairs(rules, bool(remarks))]
    if rules.environment:
        lines += ["", "[environment]", *(f"{name} = {_value(value)}" for name, value in rules.environment)]
    for name, tables in (("program", rules.program), ("answer", rules.answer)):
        for number, table in enumerate(tables):
            lines += ["", f"[[{name}]]", *_pairs(table, bool(remarks) and not number)]
    return "\n".join([*lines, ""]).encode(errors="surrogateescape")


def preloading(file: Path, changes_programs: bool, environment: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that put the file in force."""

    def before(name: str, value: str) -> dict[str, str]:
        return {name: ":".join(filter(None, [value, environment.get(name)]))}

    library = binaries().workaround
    # A binary from such a cache was built without the change.
    variables = {FILE_VARIABLE: os.path.abspath(file), **(PROGRAM_CACHES_OFF if changes_programs else {})}
    if IS_WINDOWS:
        return variables | {WINDOWS.preload_variable: str(library)}
    # LD_PRELOAD has no way to quote a space.
    by_name = before("LD_LIBRARY_PATH", str(library.parent)) if " " in str(library) else {}
    return {
        **variables,
        **by_name,
        **before("LD_PRELOAD", library.name if by_name else str(library)),
        # AddressSanitizer refuses to start behind another preloaded library.
        **before("ASAN_OPTIONS", "verify_asan_link_order=0"),
    }
