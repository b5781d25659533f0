"""Moves the files that a build includes into the working directory, and points the build at them."""

import posixpath
import re
from collections.abc import Sequence

from clmin.api import host
from clmin.api.model import Effect, Role
from clmin.trace.model import Call, Trace, new_call
from clmin.trace.values import Memory, Value, as_bytes, as_text, memory_of

DIRECTORY = "include"
# A directory after -I, or a path as the value of a macro.
_PATH_OPTION = re.compile(
    r"""(?<!\S)(-I\s*|-D\s*\w+=(?=["']?(?:\.{0,2}/|\w:[/\\])))(["']?)((?<=["'])[^"']*|[^\s"']+)\2"""
)
_ABSOLUTE_INCLUDE = re.compile(r'(#\s*include\s*["<])((?:/|\w:[/\\])[^">\n]*)')
_DRIVE = re.compile(r"/?(\w):(?=[/\\]|$)")  # a trace from Windows has /C:/ for C:\ in its paths


def _normal(path: str) -> str:
    if drive := _DRIVE.match(path):
        path = drive[1].upper() + path[drive.end() :].replace("\\", "/")
    return posixpath.normpath("/" + path.lstrip("/"))


def _parents(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:end]) or "/" for end in range(1, len(parts))]


class Includes:
    """Whatever path a trace gives, the file lands below DIRECTORY."""

    def __init__(self, calls: Sequence[Call]) -> None:
        file_calls = [call for call in calls if call.function is host.FILE]
        self._cwd = _normal(file_calls[-1].text("cwd"))
        self._is_from_windows = bool(_DRIVE.match(file_calls[-1].text("cwd")))
        self._contents = {_normal(call.text("path")): call["data"] for call in file_calls}
        self._directories = {parent for path in self._contents for parent in _parents(path)}
        options = (found for call in calls for found in _PATH_OPTION.finditer(call.text("options")))
        named = {self._absolute(option[3]) for option in options}
        named &= self._directories
        # Builds also search the working directory; that matters only for files that no option leads to.
        unreached = [path for path in self._contents if named.isdisjoint(_parents(path))]
        self._searches_cwd = any(self._cwd in _parents(path) for path in unreached)
        holders = [*named, *map(posixpath.dirname, self._contents), *([self._cwd] * self._searches_cwd)]
        self._root = posixpath.commonpath(holders)

    def files(self) -> dict[str, bytes]:
        return {
            self._moved(path): data.content().ljust(min(data.length, data.stored_bytes + 4096), b"\0")
            for path, data in self._contents.items()
            if isinstance(data, Memory) and path not in self._directories and path != "/"
        }

    def redirect(self, call: Call) -> Call:
        if call.function.role is Role.BUILD:
            options = _PATH_OPTION.sub(self._redirect_option, call.text("options"))
            if self._searches_cwd:
                options = f"-I {self._moved(self._cwd)} {options}"
            return call.with_args(options=as_bytes(options)) if options else call
        if call.does(Effect.TAKES_SOURCE) and isinstance(strings := call["strings"], tuple):
            return call.with_args(strings=tuple(map(self._redirect_source, strings)))
        return call

    def _redirect_source(self, source: Value) -> Value:
        def moved(found: re.Match[str]) -> str:
            path = _normal(found[2])
            return found[1] + self._moved(path) if path in self._contents else found[0]

        return (
            as_bytes(_ABSOLUTE_INCLUDE.sub(moved, as_text(source))) if isinstance(source, bytes) else source
        )

    def _redirect_option(self, found: re.Match[str]) -> str:
        path = self._absolute(found[3])
        if path not in self._directories and path not in self._contents:
            return found[0]
        return f"{found[1]}{found[2]}{self._moved(path)}{found[2]}"

    def _absolute(self, path: str) -> str:
        path = path.replace("\\", "/") if self._is_from_windows else path
        return _normal(path if _DRIVE.match(path) else posixpath.join(self._cwd, path))

    def _moved(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(DIRECTORY, posixpath.relpath(path, self._root)))


def relocated(trace: Trace) -> Trace:
    """The trace with its include files moved below /include for good.

    The user's own paths are then gone, and a build that loses a file cannot find it on this machine instead.
    """
    file_ids = [call.id for call in trace.calls if call.function is host.FILE]
    if not file_ids:
        return trace
    includes = Includes(trace.calls)
    changes: dict[int, Call | None] = dict.fromkeys(file_ids)
    for call_id, (path, content) in zip(file_ids, includes.files().items(), strict=False):
        changes[call_id] = new_call(
            call_id, host.FILE, path=as_bytes("/" + path), cwd=b"/", data=memory_of(content)
        )
    return trace.with_calls(map(includes.redirect, trace.calls)).with_changes(changes)
