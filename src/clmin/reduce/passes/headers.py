"""Include files that the failure needs as files, though perhaps not for what they hold or are called."""

import posixpath
import re
from functools import partial
from itertools import count

from clmin.api import host
from clmin.api.model import Effect, Role
from clmin.kernel.parse.source import parse
from clmin.kernel.parse.tokens import rewritten
from clmin.kernel.scrub.anonymise import NEUTRAL_PATH_PART
from clmin.reduce.contract import Search, Terms
from clmin.reduce.passes.arguments import edit_call
from clmin.trace.model import Call, source_text, with_source
from clmin.trace.values import Memory, as_bytes, as_text, memory_of


def empty_headers(search: Search) -> None:
    emptied = partial(Call.with_args, data=Memory(0))
    search.apply_all([edit_call(call.id, emptied) for call in search.best.calls_to(host.FILE)])


def _embedded_names(call: Call) -> list[str]:
    """Returns the names under which a compile is given other programs as headers."""
    names = call.get("header_include_names")
    return list(map(as_text, names)) if isinstance(names, tuple) else []


def anonymise_headers(search: Search) -> None:
    paths = [call.text("path") for call in search.best.calls_to(host.FILE)]
    paths += [name for call in search.best.calls for name in _embedded_names(call)]
    parts = dict.fromkeys(part for path in paths for part in path.split("/"))
    files = set(map(posixpath.basename, paths))
    numbers = (i for i in count(1) if f"h{i}.h" not in parts and f"d{i}" not in parts)
    private = (part for part in parts if not NEUTRAL_PATH_PART.fullmatch(part))
    names = {part: f"h{i}.h" if part in files else f"d{i}" for part, i in zip(private, numbers, strict=False)}
    if not names:
        return
    # In options, a path may also be a macro's value.
    old = re.compile(rf"""(?:(?<![^/"'<=\s])|(?<=-I))(?:{"|".join(map(re.escape, names))})(?![^/"'>\s])""")
    rename = partial(old.sub, lambda found: names[found[0]])

    def rename_includes(text: str) -> str:
        return rewritten(text, ((path, rename(path.text)) for path in parse(text).includes))

    def renamed(call: Call) -> Call:
        if call.function is host.FILE:
            data = call["data"]
            if isinstance(data, Memory) and parse(text := as_text(data.content())).includes:
                data = memory_of(as_bytes(rename_includes(text)))
            return call.with_args(path=as_bytes(rename(call.text("path"))), data=data)
        if embedded := _embedded_names(call):
            call = call.with_args(header_include_names=tuple(as_bytes(rename(name)) for name in embedded))
        if call.function.role is Role.BUILD and call["options"]:
            return call.with_args(options=as_bytes(rename(call.text("options"))))
        if call.does(Effect.TAKES_SOURCE):
            return with_source(call, rename_includes(source_text(call)))
        return call

    search.attempt(search.best.with_calls(map(renamed, search.best.calls)), Terms.ANY_SIZE)
