"""Gives a backtrace of repro.c its functions and lines, and its libraries their packages."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from clmin.failure.faults import C_LIBRARY
from clmin.output.debug_info import ElfFile, has_symbolizer, places_of_debug_info
from clmin.output.packages import Package, answer_of, packages_of
from clmin.render.blame import under_the_call
from clmin.render.result import Library
from clmin.replay.outcome import Frame
from clmin.run.budget import Budget
from clmin.trace.failure import KERNEL_CODE


def _from_server(build_id: str, budget: Budget) -> Iterator[Path]:
    """Only a server that the user has named is asked, and it learns only the library's build id."""
    if build_id and os.environ.get("DEBUGINFOD_URLS", "").strip() and budget.left > 0:
        yield from map(Path, answer_of("debuginfod-find", "debuginfo", build_id, seconds=budget.left))


class _Files:
    """A file is believed only if it has the build id of the one that ran, which may have been elsewhere."""

    def __init__(self, opened: ExitStack) -> None:
        self._opened, self._known = opened, dict[Path, ElfFile]()

    def matching(self, path: Path, build_id: str) -> ElfFile | None:
        if path not in self._known and os.path.isfile(path):
            self._known[path] = self._opened.enter_context(closing(ElfFile(path)))
        return file if (file := self._known.get(path)) and file.build_id == build_id else None

    def with_lines(self, paths: Iterator[Path], build_id: str) -> ElfFile | None:
        files = (self.matching(path, build_id) for path in paths)
        return next((file for file in files if file and file.has_lines), None)


def _with_lines(frame: Frame, is_return_address: bool, file: ElfFile | None) -> list[Frame]:
    """Returns one for each function inlined there. A directory could be the user's, so none stays."""
    lines = file.lines(frame.offset - is_return_address) if file else []
    found = [
        replace(frame, symbol=each.function or frame.symbol, source=f"{Path(each.file).name}:{each.line}")
        for each in lines
        if each.file
    ]
    return found or [frame]


def symbolised(
    frames: Sequence[Frame], paths: Mapping[str, str], budget: Budget, is_here: bool = False
) -> tuple[tuple[Frame, ...], tuple[Library, ...]]:
    """`paths` has the file of each module. One with no build id is believed only if the run was here."""
    # A compiled kernel's symbols are the user's names.
    known = (f for f in under_the_call(frames) if f.module != KERNEL_CODE and (f.build_id or is_here))
    builds = {frame.module: frame.build_id for frame in known}
    if not (builds and has_symbolizer()):
        return tuple(frames), ()
    # The C library matters only where it faults, and not where it aborts or starts a thread.
    drivers = [module for module in builds if not C_LIBRARY.match(module)]
    wanted = drivers if any(frame.symbol == "abort" for frame in frames) else [frames[0].module, *drivers]
    with ExitStack() as opened:
        files = _Files(opened)
        here = [paths[module] for module in builds if files.matching(Path(paths[module]), builds[module])]
        packages = packages_of(here)
        debug = {
            module: files.with_lines(places_of_debug_info(Path(paths[module]), build_id), build_id)
            or files.with_lines(_from_server(build_id, budget), build_id)
            for module, build_id in builds.items()
            if module in wanted and budget.left > 0
        }
        lined = [each for i, f in enumerate(frames) for each in _with_lines(f, i > 0, debug.get(f.module))]

    def library(module: str, package: Package) -> Library:
        lacks_lines = module in drivers and module in debug and not debug[module]
        return Library(module, package.name, package.version, package.debug_package * lacks_lines)

    return tuple(lined), tuple(library(m, packages[paths[m]]) for m in builds if paths[m] in packages)
