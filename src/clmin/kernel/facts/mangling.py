"""The name and the parameters of a built-in function, from its symbol. IR's own types have no sign."""

import re
from functools import lru_cache
from typing import NamedTuple

_SCALARS = dict(
    zip(
        "chstijlmfd",
        ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "float", "double"],
        strict=True,
    )
)
_SCALARS |= {"a": "char", "Dh": "half", "v": "void", "b": "bool"}
_SPACES = {"": "private", "0": "private", "1": "global", "2": "constant", "3": "local", "4": "generic"}
_ACCESS = {"_ro": "read_only ", "_wo": "write_only ", "_rw": "read_write "}
_PART = re.compile(
    r"P(?:U3AS(?P<space>\d))?(?P<qualifiers>V?K?)|Dv(?P<lanes>\d+)_|S(?P<earlier>\w?)_|(?P<length>\d+)|Dh|."
)


class Parameter(NamedTuple):
    scalar: str  # as OpenCL C spells it; for a pointer, of what it points to
    lanes: int = 1
    space: str = ""  # empty if it is no pointer

    def __str__(self) -> str:
        value = self.scalar + str(self.lanes) * (self.lanes > 1)
        return f"{self.space} {value} *" if self.space else value


def _opaque_type(name: str) -> str:
    access = _ACCESS.get(name[-3:], "")
    return f"{access}{(name[:-3] if access else name).removeprefix('ocl_')}_t"


class _Reader:
    """Reads as much of the Itanium ABI's grammar as the built-ins need."""

    def __init__(self, text: str) -> None:
        self.rest = text
        self._earlier: list[Parameter] = []

    def parameter(self) -> Parameter:
        part = _PART.match(self.rest)
        assert part
        self.rest = self.rest[part.end() :]
        if part["earlier"] is not None:
            return self._earlier[int(part["earlier"], 36) + 1 if part["earlier"] else 0]
        if part["length"]:
            name, self.rest = self.rest[: int(part["length"])], self.rest[int(part["length"]) :]
            found = Parameter(_opaque_type(name))
        elif part["lanes"]:
            found = self.parameter()._replace(lanes=int(part["lanes"]))
        elif part[0].startswith("P"):
            target = self.parameter()
            self._earlier += [target] * (part[0] != "P")
            found = target._replace(space=_SPACES[part["space"] or ""])
        else:
            return Parameter(_SCALARS[part[0]])
        self._earlier.append(found)
        return found


@lru_cache(maxsize=4096)
def demangled(symbol: str) -> tuple[str, tuple[Parameter, ...]]:
    """A symbol that cannot be read is its own name, and has no parameters."""
    if mangled := re.match(r"@_Z(\d+)", symbol):
        end = mangled.end() + int(mangled[1])
        reader, parameters = _Reader(symbol[end:].removeprefix("v")), []
        try:
            while reader.rest:
                parameters.append(reader.parameter())
            return symbol[mangled.end() : end], tuple(parameters)
        except (LookupError, ValueError, AssertionError):
            pass
    return symbol[1:], ()
