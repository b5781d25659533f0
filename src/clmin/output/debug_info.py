"""Looks up an address in a program's symbols and debug information, with elfutils' libdw.

Not addr2line: that of binutils 2.40 gives some lines of a header to the file that includes it, and in a
stripped library it names whichever function is nearest.
"""

import ctypes
import functools
import os
import re
from collections.abc import Iterator
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_size_t, c_ssize_t, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path

_Die = c_void_p * 4
_Attribute = c_void_p * 4
_Symbol = c_uint64 * 3  # the last is its size
_VISITOR = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)
_INLINED_SUBROUTINE, _CALL_FILE, _CALL_LINE, _NAME, _LINKAGE_NAME, _DIRECTORY = (
    0x1D,
    0x58,
    0x59,
    3,
    0x6E,
    0x1B,
)
_DISCARDED = (0, 1)  # where linkers say that code starts which they left out
_P, _ADDRESS, _OUT = c_void_p, c_uint64, POINTER(c_uint64)
_SIGNATURES: dict[str, tuple[type | None, list[type]]] = {
    "dwfl_begin": (_P, [_P]),
    "dwfl_end": (None, [_P]),
    "dwfl_report_elf": (_P, [_P, c_char_p, c_char_p, c_int, _ADDRESS, c_bool]),
    "dwfl_report_end": (c_int, [_P, _P, _P]),
    "dwfl_module_getelf": (_P, [_P, _OUT]),
    "dwfl_module_build_id": (c_int, [_P, _P, _OUT]),
    "dwfl_module_addrinfo": (c_char_p, [_P, _ADDRESS, _OUT, _P, _P, _P, _P]),
    "dwfl_module_nextcu": (_P, [_P, _P, _OUT]),
    "dwarf_ranges": (c_ssize_t, [_P, c_ssize_t, _OUT, _OUT, _OUT]),
    "dwarf_haspc": (c_int, [_P, _ADDRESS]),
    "dwarf_getfuncs": (c_ssize_t, [_P, _VISITOR, _P, c_ssize_t]),
    "dwarf_child": (c_int, [_P, _P]),
    "dwarf_siblingof": (c_int, [_P, _P]),
    "dwarf_tag": (c_int, [_P]),
    "dwarf_attr_integrate": (_P, [_P, c_int, _P]),
    "dwarf_formstring": (c_char_p, [_P]),
    "dwarf_formudata": (c_int, [_P, _OUT]),
    "dwarf_getsrc_die": (_P, [_P, _ADDRESS]),
    "dwarf_lineno": (c_int, [_P, _P]),
    "dwarf_linesrc": (c_char_p, [_P, _P, _P]),
    "dwarf_getsrcfiles": (c_int, [_P, _P, _P]),
    "dwarf_filesrc": (c_char_p, [_P, c_size_t, _P, _P]),
}
# The standard search for a debug file can go to a debuginfod server.
_FIND_NOTHING = ctypes.CFUNCTYPE(c_int)(lambda: -1)
_CALLBACKS = (c_void_p * 4)(*[ctypes.cast(_FIND_NOTHING, c_void_p)] * 2)
_BRACKETS = re.compile(r"<[^<>]*>|(?<!operator)\([^()]*\)|\[abi:\w+\]")


@dataclass(frozen=True)
class SourceLine:
    """Whatever is not known is empty."""

    function: str = ""
    file: str = ""
    line: int = 0


@functools.cache
def libdw() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libdw.so.1")
        for name, (result, parameters) in _SIGNATURES.items():
            getattr(library, name).restype, getattr(library, name).argtypes = result, parameters
    except (OSError, AttributeError):
        return None
    return library


def _demangled(symbol: bytes) -> str:
    try:
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except OSError:
        return os.fsdecode(symbol)
    demangle.restype = c_void_p
    text = c_void_p(demangle(symbol, None, None, byref(c_int())))
    name = ctypes.string_at(text) if text else symbol
    ctypes.CDLL(None).free(text)
    return os.fsdecode(name)


@functools.lru_cache(maxsize=4096)
def _plain_name(symbol: bytes) -> str:
    """Returns a function's name without types, or the suffix of a compiler's copy of it."""
    symbol = symbol.partition(b".")[0].partition(b"@")[0]
    if not symbol.startswith(b"_Z"):
        return os.fsdecode(symbol)
    name, count = _demangled(symbol).replace("(anonymous namespace)::", ""), 1
    while count:
        name, count = _BRACKETS.subn("", name)
    name = re.sub(r"( const| volatile| &&?)+(?=::|$)", "", name)
    scope, operator, rest = name.partition("operator")
    return scope.split(" ")[-1] + operator + rest


class ElfFile:
    """Addresses are those in the file. One that is not ELF has no build id and knows no address."""

    def __init__(self, library: ctypes.CDLL, path: Path) -> None:
        self._dw = library
        self._session = library.dwfl_begin(_CALLBACKS)
        self._module = library.dwfl_report_elf(self._session, b"", bytes(path), -1, 0, True)
        library.dwfl_report_end(self._session, None, None)
        self._functions: dict[int, list[tuple[range, ctypes.Array[c_void_p]]]] = {}

    def close(self) -> None:
        self._dw.dwfl_end(self._session)
        self._session = self._module = None

    @property
    def build_id(self) -> str:
        bits, address = c_void_p(), c_uint64()
        self._dw.dwfl_module_getelf(self._module, address)
        size = self._dw.dwfl_module_build_id(self._module, byref(bits), address)
        return ctypes.string_at(bits, size).hex() if size > 0 else ""

    @property
    def has_lines(self) -> bool:
        return bool(self._units)

    def symbol(self, address: int) -> str:
        """Returns the function that holds the address, and never one that is merely near."""
        offset, symbol = c_uint64(), _Symbol()
        name = self._dw.dwfl_module_addrinfo(self._module, address, offset, symbol, None, None, None)
        return _plain_name(name) if name and offset.value < symbol[2] else ""

    def lines(self, address: int) -> list[SourceLine]:
        """Returns its line, then the call of each function that was inlined around it. Never empty."""
        holders = [(span, unit) for span, unit in self._units if address in span]
        unit = next((unit for span, unit in holders if span.start not in _DISCARDED), None)
        # The lines of discarded code are mixed with those of the code that is really there.
        is_mixed = any(span.start in _DISCARDED for span, other in holders if other == unit)
        if unit is None or is_mixed:
            return [SourceLine(self.symbol(address))]
        row, number = self._dw.dwarf_getsrc_die(unit, address), c_int()
        self._dw.dwarf_lineno(row, byref(number))
        file, line = self._dw.dwarf_linesrc(row, None, None), number.value
        outermost, *inlined = list(self._scopes(unit, address)) or [None]
        found = []
        for scope in reversed(inlined):
            found.append(self._source_line(unit, self._name(scope), file, line))
            file, line = self._call_file(unit, scope), self._number(scope, _CALL_LINE) or 0
        return [*found, self._source_line(unit, self.symbol(address) or self._name(outermost), file, line)]

    def _source_line(self, unit: int, function: str, file: bytes | None, line: int) -> SourceLine:
        if not file or line <= 0:
            return SourceLine(function)
        path = os.path.join(self._string(unit, _DIRECTORY), file)
        return SourceLine(function, os.fsdecode(os.path.normpath(path)), line)

    @functools.cached_property
    def _units(self) -> list[tuple[range, int]]:
        """By their own ranges: Clang writes no index of addresses."""
        units, unit = [], None
        while unit := self._dw.dwfl_module_nextcu(self._module, unit, c_uint64()):
            units += [(span, unit) for span in self._ranges(unit)]
        return units

    def _ranges(self, die: object) -> Iterator[range]:
        base, start, end, position = c_uint64(), c_uint64(), c_uint64(), 0
        while (position := self._dw.dwarf_ranges(die, position, base, start, end)) > 0:
            yield range(start.value, end.value)

    def _scopes(self, unit: int, address: int) -> Iterator[object]:
        """Yields the function at the address, then those inlined there, each within the one before."""

        def note_function(die: int, _: object) -> int:
            for span in self._ranges(die):
                if span.start not in _DISCARDED:
                    self._functions[unit].append((span, _Die.from_buffer_copy(_Die.from_address(die))))
            return 0

        if unit not in self._functions:
            self._functions[unit] = []
            self._dw.dwarf_getfuncs(unit, _VISITOR(note_function), None, 0)
        scope = next((die for span, die in self._functions[unit] if address in span), None)
        if scope is not None:
            yield scope
        while scope is not None and (scope := self._child_at(scope, address)) is not None:
            if self._dw.dwarf_tag(scope) == _INLINED_SUBROUTINE:
                yield scope

    def _child_at(self, parent: object, address: int) -> ctypes.Array[c_void_p] | None:
        child = _Die()
        is_over = self._dw.dwarf_child(parent, child)
        while not is_over and self._dw.dwarf_haspc(child, address) <= 0:
            is_over = self._dw.dwarf_siblingof(child, child)
        return None if is_over else child

    def _name(self, die: object) -> str:
        return _plain_name(self._string(die, _LINKAGE_NAME) or self._string(die, _NAME))

    def _string(self, die: object, key: int) -> bytes:
        attribute = _Attribute()
        return self._dw.dwarf_formstring(self._dw.dwarf_attr_integrate(die, key, attribute)) or b""

    def _number(self, die: object, key: int) -> int | None:
        attribute, value = _Attribute(), c_uint64()
        is_absent = self._dw.dwarf_formudata(self._dw.dwarf_attr_integrate(die, key, attribute), value)
        return None if is_absent else value.value

    def _call_file(self, unit: int, scope: object) -> bytes | None:
        files, index = c_void_p(), self._number(scope, _CALL_FILE)
        if index is None or self._dw.dwarf_getsrcfiles(unit, byref(files), None):
            return None
        path: bytes | None = self._dw.dwarf_filesrc(files, index, None, None)
        return path
