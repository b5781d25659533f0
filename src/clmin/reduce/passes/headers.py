"""Include files that the failure needs as files, though perhaps not for what they hold or are called."""

import posixpath
import re
from functools import partial

from clmin.api import host
from clmin.api.model import Effect, Role
from clmin.reduce.contract import Search, Terms
from clmin.reduce.passes.arguments import edit_call
from clmin.trace.model import Call, source_text, with_source
from clmin.trace.values import Memory, as_bytes

_NOT_A_NAME = re.compile(r"include|\.{0,2}|[hd]\d+(\.h)?")


def empty_headers(search: Search) -> None:
    emptied = partial(Call.with_args, data=Memory(0))
    search.apply_all([edit_call(call.id, emptied) for call in search.best.calls_to(host.FILE)])


def anonymise_headers(search: Search) -> None:
    paths = [call.text("path") for call in search.best.calls_to(host.FILE)]
    parts = dict.fromkeys(
        part for path in paths for part in path.split("/") if not _NOT_A_NAME.fullmatch(part)
    )
    files = set(map(posixpath.basename, paths))
    names = {part: f"h{i}.h" if part in files else f"d{i}" for i, part in enumerate(parts, 1)}
    if not names:
        return
    old = re.compile(rf"""(?:(?<=[/"'<\s])|(?<=-I))(?:{"|".join(map(re.escape, names))})(?![^/"'>\s])""")
    rename = partial(old.sub, lambda found: names[found[0]])

    def renamed(call: Call) -> Call:
        if call.function is host.FILE:
            return call.with_args(path=as_bytes(rename(call.text("path"))))
        if call.function.role is Role.BUILD and call["options"]:
            return call.with_args(options=as_bytes(rename(call.text("options"))))
        if call.does(Effect.TAKES_SOURCE):
            text = re.sub(r"#\s*include.*", lambda line: rename(line[0]), source_text(call))
            return with_source(call, text)
        return call

    search.attempt(search.best.with_calls(map(renamed, search.best.calls)), Terms.ANY_SIZE)
