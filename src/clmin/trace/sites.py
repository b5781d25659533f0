"""What the recorder says about the places from which calls were made. README.md has the keys."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated

import msgspec

CALL_SITES = "call sites"  # what these lines describe
_Number = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]


class Module(msgspec.Struct, frozen=True):
    module: _Number
    path: str
    build_id: str = ""
    modified: int | None = None  # nanoseconds; for a file that has no build id


class Site(msgspec.Struct, frozen=True):
    """A return address in a module, or a line of a script."""

    site: _Number
    module: _Number = 0
    offset: _Number = 0
    inner: _Number = 0  # the site in the function that is called here
    callee: _Number = 0  # the offset that the instruction names
    direct: bool = False  # it was seen to call OpenCL, or the inner site's function, and nothing between
    file: str = ""
    line: _Number = 0
    function: str = ""


class Sites:
    """A line that makes no sense is left out: that costs a place, and no more."""

    def __init__(self, lines: Iterable[bytes]) -> None:
        self.modules: dict[int, Module] = {}
        self._sites: dict[int, Site] = {}
        for line in lines:
            with suppress(ValueError):
                site = msgspec.json.decode(line, type=Site)
                self._sites[site.site] = site
            with suppress(ValueError):
                module = msgspec.json.decode(line, type=Module)
                self.modules[module.module] = module

    def stack(self, number: int) -> list[Site]:
        """Returns that site and those within it, the innermost first; none unless all are described."""
        found = []
        while number:
            site = self._sites.get(number)
            if site is None or site.inner >= number or not (site.file or site.module in self.modules):
                return []
            found.append(site)
            number = site.inner
        return found[::-1]
