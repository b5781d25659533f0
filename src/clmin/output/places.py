"""Turns the site of a recorded call into a place in the application, or into nothing."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from itertools import takewhile
from pathlib import Path
from typing import Self

from clmin.output.debug_info import (
    INSTALL_SYMBOLIZER,
    ElfFile,
    SourceLine,
    has_symbolizer,
    places_of_debug_info,
)
from clmin.render.notes import Frame, Place
from clmin.trace.model import Trace
from clmin.trace.sites import Module, Site, Sites

_WRAPPER_FILE = re.compile(r"(^|/)(opencl|cl2?)\.hpp$|^/usr/include/|/include/c\+\+/|/boost/compute/")
_WRAPPER_FUNCTION = re.compile(r"(cl|std|__gnu_cxx|boost::compute)::")
# These call OpenCL only for code that left no frame: another language's, or a function that ended in a jump.
_RUNTIME = re.compile(
    r"(ld-.*|lib(c|pthread|stdc\+\+|c\+\+|ffi|jvm|jnidispatch|jocl|gluegen|lwjgl)(?![a-z]).*|_c(types|ffi).*"
    r"|jna.*\.tmp)",
    re.IGNORECASE,
)


def _is_wrapper(frame: Frame) -> bool:
    return bool(_WRAPPER_FILE.search(frame.file) if frame.file else _WRAPPER_FUNCTION.match(frame.function))


class Places:
    """A file is believed only if it is the very one that ran."""

    def __init__(self, recording: Trace) -> None:
        self._sites = Sites(recording.sites)
        self._open = ExitStack()
        self._files: dict[Module, ElfFile | None] = {}
        self._known: dict[int, Place | None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.close()

    def of(self, site: int) -> Place | None:
        if site not in self._known:
            self._known[site] = self._find(self._sites.stack(site))
        return self._known[site]

    def _find(self, stack: list[Site]) -> Place | None:
        if stack and stack[0].file:
            return Place((Frame(stack[0].function, stack[0].file, stack[0].line),))
        stack = list(takewhile(lambda site: not self._is_in_runtime(site), stack))
        # The return address itself may belong to the next line.
        frames = [frame for site in stack for frame in self._frames(site.module, site.offset - 1)]
        if not frames:
            return None
        own = tuple(frame for frame in frames if not _is_wrapper(frame)) or tuple(frames[-1:])
        callee = self._frames(stack[0].module, stack[0].callee)[-1] if stack[0].callee else None
        if callee and callee.function:
            # That function ended in a jump, and so left no frame.
            return Place(own) if _is_wrapper(callee) else Place(own, False, callee.function)
        return Place(own, stack[0].direct or own[0] is not frames[0])

    def _is_in_runtime(self, site: Site) -> bool:
        module = self._sites.modules.get(site.module)
        return module is None or bool(_RUNTIME.fullmatch(os.path.basename(module.path)))

    def _frames(self, number: int, address: int) -> list[Frame]:
        module = self._sites.modules[number]
        if module not in self._files:
            self._files[module] = max(self._matching(module), key=lambda file: file.has_lines, default=None)
        file, name = self._files[module], os.path.basename(module.path)
        if file is None and not has_symbolizer():
            lack = f"Functions and lines need llvm-symbolizer; on Debian or Ubuntu: {INSTALL_SYMBOLIZER}"
        elif file is None:
            lack = f"{name} is gone, or is no longer the file that was recorded, so it gives no lines."
        else:
            cure = "install its debug package, or build it with -g and record again"
            lack = "" if file.has_lines else f"For lines in {name}, {cure}."
        lines = file.lines(address) if file and address > 0 else [SourceLine()]
        return [Frame(each.function, each.file, each.line, f"{name}+{address:#x}", lack) for each in lines]

    def _matching(self, module: Module) -> Iterator[ElfFile]:
        for path in places_of_debug_info(Path(module.path), module.build_id):
            with suppress(OSError, ValueError):
                if path.is_file() and has_symbolizer():
                    file = self._open.enter_context(closing(ElfFile(path)))
                    is_untouched = bool(module.build_id) or path.stat().st_mtime_ns == module.modified
                    if is_untouched and file.build_id == module.build_id:
                        yield file
