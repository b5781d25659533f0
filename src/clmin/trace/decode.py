"""JSON to argument values. Every function here raises ValueError with the cause."""

import difflib
import functools
import itertools
import json
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from clmin.api import constants
from clmin.api.model import STRUCTS, Function, Kind, Param, width_of
from clmin.trace import limits
from clmin.trace.blobs import BLOB_BYTES, Blob, BlobDirectory
from clmin.trace.values import Memory, Ref, Value, Wild, as_bytes

Decoder = Callable[[Any], Value]
_REF = re.compile(r"([A-Za-z_]\w{0,63})(?:\+(\d{1,19}))?", re.ASCII)
_DATA_KEYS = {"hex", "text", "bytes", "blobs"}
_MEMORY_KEYS = {*_DATA_KEYS, "size", "pointers", "name", "page_offset", "readable"}
_COUNTED = (Kind.HANDLES, Kind.SIZES, Kind.STRINGS, Kind.BINARIES, Kind.LENGTHS, Kind.SVMS)
_MAY_BE_LEFT_OUT = {Kind.ERRCODE: 1, Kind.USER_DATA: None, Kind.OPAQUE: None, Kind.LENGTHS: None}


def suggestion(word: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word[:80], known, n=1, cutoff=0.5)
    return f" (did you mean {nearest[0]}?)" if nearest else ""


def wrong(expected: str, got: Any) -> ValueError:
    return ValueError(f"expected {expected}, got {json.dumps(got)[:60]}")


def number(raw: Any) -> int:
    if type(raw) is int and -(1 << 63) <= raw < 1 << 64:
        return raw
    if isinstance(raw, str) and len(raw) < 1000:
        try:
            return number(constants.parse(raw))
        except KeyError as error:
            word = error.args[0]
            raise ValueError(f"unknown constant {word[:60]!r}{suggestion(word, constants.VALUES)}") from None
    if isinstance(raw, bool) or (isinstance(raw, float) and raw.is_integer() and abs(raw) < 1 << 53):
        return int(raw)
    raise wrong("a number or a constant", raw)


def bounded(raw: Any, limit: int, what: str) -> int:
    value = number(raw)
    if not 0 <= value <= limit:
        raise ValueError(f"{what} is {value}; the limit is {limit}")
    return value


@functools.lru_cache(maxsize=1 << 14)
def _ref(text: str) -> Ref:
    match = _REF.fullmatch(text)
    if not match:
        raise wrong("the name of an object", text)
    return Ref(match[1], int(match[2] or 0))


def name(raw: Any) -> str:
    if not isinstance(raw, str) or (ref := _ref(raw)).offset:
        raise wrong("the name of an object", raw)
    return ref.name


def _handle(raw: Any) -> Value:
    if isinstance(raw, str):
        return _ref(raw)
    if raw is None:
        return None
    if isinstance(raw, dict) and raw.keys() == {"invalid"}:
        return Wild(bounded(raw["invalid"], (1 << 64) - 1, "an address"))
    raise wrong('the name of an object, null or {"invalid": address}', raw)


def _hex(raw: Any) -> bytes:
    try:
        return bytes.fromhex(raw)
    except (TypeError, ValueError):
        raise wrong("pairs of hex digits", raw) from None


def _string(raw: Any) -> Value:
    if isinstance(raw, str):
        return raw.encode(errors="surrogateescape")
    if isinstance(raw, dict) and raw.keys() == {"hex"}:
        return _hex(raw["hex"])
    if raw is None or isinstance(raw, dict):
        return _handle(raw)
    raise wrong("a string", raw)


def _given(raw: Any) -> Value:
    if raw is None or raw is False:
        return None
    if raw is True:
        return 1
    if isinstance(raw, dict):
        return _handle(raw)
    raise wrong("true or null", raw)


def _array(item: Decoder) -> Decoder:
    def decode(raw: Any) -> Value:
        if isinstance(raw, list):
            bounded(len(raw), limits.ARRAY_ITEMS, "the number of items")
            return tuple(map(item, raw))
        if raw is None or isinstance(raw, dict):
            return _handle(raw)
        raise wrong("a list or null", raw)

    return decode


def _number_or_name(raw: Any) -> Value:
    if isinstance(raw, dict) or (isinstance(raw, str) and raw[:1].isalpha() and not raw.startswith("CL_")):
        return _handle(raw)
    return number(raw)


def _properties(raw: Any) -> Value:
    items = _array(_number_or_name)(raw)
    if isinstance(items, tuple) and items[-1:] != (0,):
        raise ValueError("a property list must end in 0")
    return items


def _typed_number(ctype: str) -> Decoder:
    low, high = (-(1 << 31), 1 << 31) if ctype == "cl_int" else (0, 1 << 8 * (width_of(ctype) or 8))

    def decode(raw: Any) -> Value:
        value = raw if type(raw) is int else number(raw)
        if not low <= value < high:
            raise ValueError(f"{value} does not fit in a {ctype}")
        return value

    return decode


class ArgumentDecoder:
    """Decodes the arguments of one trace's calls."""

    def __init__(self, blobs: BlobDirectory, pointer_bytes: int) -> None:
        self._pointer_bytes = pointer_bytes
        self._blobs = blobs
        self._signatures: dict[Function, tuple[_Fields, list[int]]] = {}

    def decode(self, function: Function, raw: Any) -> tuple[Value, ...]:
        if function not in self._signatures:
            counted = [index for index, param in enumerate(function.params) if param.kind in _COUNTED]
            self._signatures[function] = (self._fields(function.params, "argument"), counted)
        fields, counted = self._signatures[function]
        args = fields.decode(raw)
        for index in counted:
            if type(value := args[index]) is tuple:
                _check_length(function, args, function.params[index], len(value))
        return args

    def _fields(self, params: Sequence[Param], noun: str) -> "_Fields":
        return _Fields(params, [self._decoder(param) for param in params], noun)

    def _decoder(self, param: Param) -> Decoder:
        if param.kind is Kind.NUMBER:
            return _typed_number(param.ctype)
        if param.kind is Kind.STRUCT:
            fields = self._fields(STRUCTS[param.of], "field")
            return lambda raw: _handle(raw) if _is_pointer_only(raw) else fields.decode(raw)
        return {
            **dict.fromkeys((Kind.HANDLE, Kind.CALLBACK), _handle),
            **dict.fromkeys((Kind.SIZES, Kind.LENGTHS), _array(_typed_number("size_t"))),
            **dict.fromkeys((Kind.HOST, Kind.SVM, Kind.MAPPED, Kind.KERNEL_ARG), self._pointer),
            **dict.fromkeys((Kind.BINARIES, Kind.SVMS), _array(self._pointer)),
            Kind.HANDLES: _array(_handle),
            Kind.PROPERTIES: _properties,
            Kind.STRING: _string,
            Kind.STRINGS: _array(_string),
            Kind.INFO: self._answer,
            Kind.OPAQUE: lambda raw: None,
        }.get(param.kind, _given)

    def _answer(self, raw: Any) -> Value:
        """Room for binaries names the query that gave their sizes. An answer that is checked is memory."""
        return self._pointer(raw) if isinstance(raw, str | dict) else _given(raw)

    def _pointer(self, raw: Any) -> Value:
        if isinstance(raw, dict) and "invalid" not in raw:
            return self._memory(raw)
        if raw is None or isinstance(raw, str | dict):
            return _handle(raw)
        raise wrong('memory such as {"size": 4, "hex": "01"}, a name or null', raw)

    def _memory(self, raw: dict[str, Any]) -> Memory:
        for key in raw.keys() - _MEMORY_KEYS:
            raise ValueError(f"unknown key {key[:40]!r}{suggestion(key, _MEMORY_KEYS)}")
        if len(forms := sorted(raw.keys() & _DATA_KEYS)) > 1:
            raise ValueError(f"the data is given both as {forms[0]} and as {forms[1]}")
        pieces = self._pieces(raw)
        end = max((offset + len(piece) for offset, piece in pieces), default=0)
        size = bounded(raw.get("size", end), (1 << 64) - 1, "size")
        readable = bounded(raw["readable"], size, "readable") if "readable" in raw else None
        length = bounded(size if readable is None else readable, limits.HOST_BYTES, "the size of host memory")
        pointers = _pointers(raw) if "pointers" in raw else ()
        if end > length or any(not 0 <= at <= length - self._pointer_bytes for at, _ in pointers):
            raise ValueError(f"the data does not fit in {length} bytes")
        page_offset = bounded(raw["page_offset"], 4095, "page_offset") if "page_offset" in raw else None
        memory = Memory(
            size, pieces, pointers, name(raw["name"]) if "name" in raw else "", page_offset, readable
        )
        return memory.without_addresses(self._pointer_bytes) if pointers else memory

    def _pieces(self, raw: dict[str, Any]) -> tuple[tuple[int, bytes | Blob], ...]:
        if "hex" in raw:
            return ((0, data),) if (data := _hex(raw["hex"])) else ()
        if "text" in raw:
            return ((0, data),) if (data := as_bytes(_text(raw["text"]))) else ()
        if "blobs" in raw:
            if not isinstance(raw["blobs"], list):
                raise wrong("a list of blob names", raw["blobs"])
            bounded(len(raw["blobs"]), limits.HOST_BYTES // BLOB_BYTES, "the number of blobs")
            names = enumerate(raw["blobs"])
            return tuple((i * BLOB_BYTES, self._blobs.find(_text(blob))) for i, blob in names if blob)
        return _runs(_mapping(raw, "bytes")) if "bytes" in raw else ()


def _pointers(raw: dict[str, Any]) -> tuple[tuple[int, Ref], ...]:
    targets = {number(at): _ref(_text(to)) for at, to in _mapping(raw, "pointers").items()}
    return tuple(sorted(targets.items()))


def _runs(raw: dict[str, Any]) -> tuple[tuple[int, bytes], ...]:
    runs = sorted((bounded(at, limits.HOST_BYTES, "an offset"), _hex(data)) for at, data in raw.items())
    for (at, data), (following, _) in itertools.pairwise(runs):
        if at + len(data) > following:
            raise ValueError(f"the bytes at {at} overlap those at {following}")
    return tuple(run for run in runs if run[1])


def _text(raw: Any) -> str:
    if not isinstance(raw, str):
        raise wrong("a string", raw)
    return raw


def _mapping(raw: dict[str, Any], key: str) -> dict[str, Any]:
    value = raw.get(key, {})
    if not isinstance(value, dict):
        raise wrong(f'an object for "{key}"', value)
    return value


def _is_pointer_only(raw: Any) -> bool:
    return raw is None or (isinstance(raw, dict) and "invalid" in raw)


class _Fields:
    """The arguments of a function, or the fields of a struct."""

    def __init__(self, params: Sequence[Param], decoders: Sequence[Decoder], noun: str) -> None:
        self._params, self._decoders, self._noun = params, decoders, noun
        self._names = [param.name for param in params]

    def decode(self, raw: Any) -> tuple[Value, ...]:
        # As recorded, they are all there and in order.
        if type(raw) is dict and list(raw) == self._names:
            try:
                return tuple(map(operator.call, self._decoders, raw.values()))
            except ValueError:
                pass  # the search by name says which one it was
        if not isinstance(raw, dict):
            raise wrong(f"an object with named {self._noun}s", raw)
        values: list[Value] = []
        for param, decode in zip(self._params, self._decoders, strict=True):
            if param.name in raw:
                try:
                    values.append(decode(raw[param.name]))
                except ValueError as error:
                    raise ValueError(f"{self._noun} {param.name}: {error}") from None
            elif param.kind in _MAY_BE_LEFT_OUT:
                values.append(_MAY_BE_LEFT_OUT[param.kind])
            elif param.is_optional:
                values.append(None)
            else:
                strangers = raw.keys() - set(self._names)
                misspelt = difflib.get_close_matches(param.name, [key[:80] for key in strangers][:50], n=1)
                hint = f" (is {misspelt[0]!r} meant to be it?)" if misspelt else ""
                raise ValueError(f"{self._noun} {param.name} is missing{hint}")
        for extra in sorted(raw.keys() - self._names):
            raise ValueError(f"unknown {self._noun} {extra[:40]!r}{suggestion(extra, self._names)}")
        return tuple(values)


def _check_length(function: Function, args: tuple[Value, ...], param: Param, length: int) -> None:
    wanted = param.count if isinstance(param.count, int) else args[function.index[param.count]]
    if length != wanted:
        source = f"{param.count} is {wanted!r}" if isinstance(param.count, str) else f"it needs {wanted!r}"
        raise ValueError(f"argument {param.name} has {length} items, but {source}")
