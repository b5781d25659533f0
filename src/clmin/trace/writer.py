"""Writes a trace with each call and its result on one line."""

import bisect
import json
from collections.abc import Iterator
from typing import Any

import msgspec

from clmin.api.constants import PROPERTY_VALUES, UNKNOWN_ERROR, spell
from clmin.api.model import STRUCTS, Kind, Param, Role
from clmin.trace.blobs import BLOB_BYTES, Blob, content_hash
from clmin.trace.model import FORMAT_VERSION, Call, Trace
from clmin.trace.values import Memory, Ref, Value, Wild

_INLINE_BYTES = 16 << 10
_FLAGS = (Kind.OUT, Kind.OUT_HANDLES, Kind.INFO, Kind.ERRCODE, Kind.USER_DATA)


def property_groups(items: tuple[Value, ...], element_type: str) -> list[str]:
    """For each item of a property list, the group of constants that names it."""
    keys = [item if isinstance(item, int) else 0 for item in items]
    return [PROPERTY_VALUES.get(keys[i - 1], "") if i % 2 else element_type for i in range(len(items))]


class CallEncoder:
    """Turns calls into JSON values, and collects the blobs that they refer to."""

    def __init__(self) -> None:
        self.blobs: dict[str, bytes | Blob] = {}

    def arguments(self, call: Call) -> dict[str, Any]:
        return {
            param.name: self._value(param, value)
            for param, value in zip(call.function.params, call.args, strict=True)
            if param.kind is not Kind.OPAQUE and (param.kind, value) != (Kind.ERRCODE, 1)
            if value or not param.is_optional
        }

    def _value(self, param: Param, value: Value, group: str | None = None) -> Any:
        if isinstance(value, int):
            return (
                True if param.kind in _FLAGS else spell(value, param.of if group is None else group) or value
            )
        if isinstance(value, Ref):
            return str(value)
        if isinstance(value, Wild):
            return {"invalid": value.address}
        if isinstance(value, Memory):
            return self._memory(value)
        if isinstance(value, bytes):
            try:
                return value.decode()
            except UnicodeDecodeError:
                return {"hex": value.hex()}
        if value is None:
            return None
        if param.kind is Kind.STRUCT:
            return {f.name: self._value(f, item) for f, item in zip(STRUCTS[param.of], value, strict=True)}
        groups = property_groups(value, param.of if param.kind is Kind.PROPERTIES else "")
        return [self._value(param, item, group) for item, group in zip(value, groups, strict=True)]

    def _memory(self, memory: Memory) -> dict[str, Any]:
        fields: dict[str, Any] = {"size": memory.size}
        if memory.stored_bytes > _INLINE_BYTES:
            names = {index: self._blob(chunk) for index, chunk in memory.chunks(BLOB_BYTES).items()}
            fields["blobs"] = [names.get(index) for index in range(max(names) + 1)]
        elif len(memory.pieces) == 1 and memory.pieces[0][0] == 0:
            fields["hex"] = memory.content().hex()
        elif memory.pieces:
            fields["bytes"] = {str(at): bytes(piece).hex() for at, piece in memory.pieces}
        if memory.pointers:
            fields["pointers"] = {str(at): str(ref) for at, ref in memory.pointers}
        name = memory.name or None
        optional = {"name": name, "page_offset": memory.page_offset, "readable": memory.readable}
        return fields | {key: value for key, value in optional.items() if value is not None}

    def _blob(self, data: bytes | Blob) -> str | None:
        if isinstance(data, Blob):
            self.blobs[data.name] = data
            return data.name
        if not data.strip(b"\0"):
            return None
        self.blobs[name := content_hash(data)] = data
        return name


def result_fields(call: Call) -> dict[str, Any]:
    function = call.function
    fields: dict[str, Any] = {}
    if call.in_flight:
        return {"in_flight": True}
    if call.status is not None and function.role is not Role.HOST:
        status = spell(call.status, "error") or call.status
        if function.returns == "cl_int":
            fields["ret"] = status
        else:
            fields["ret"] = call.returned or None
            if function.creates and call.status != UNKNOWN_ERROR:
                fields["errcode"] = status
    if call.outs:
        param = next((p.name for p in function.params if p.kind in (Kind.OUT_HANDLES, Kind.INFO)), "object")
        fields["out"] = {param: call.outs[0] if call.event else list(call.outs)}
    if call.expected is not None:
        fields["expected"] = spell(call.expected, "error") or call.expected
    if call.answer is not None:
        fields["answer"] = call.answer
    return fields


def _lines(trace: Trace, encoder: CallEncoder) -> Iterator[dict[str, Any]]:
    for name, description in trace.descriptions.items():
        yield {"describe": name} | msgspec.to_builtins(description)
    for number, thread in trace.threads.items():
        yield {"thread": number, "stack": thread.stack}
    for reason in trace.lossy:
        yield {"lossy": reason}
    ids = [call.id for call in trace.calls]
    for position, call in enumerate(trace.calls):
        context = {
            "thread": call.thread,
            "callback": call.callback,
            "overlaps": max(0, bisect.bisect_right(ids, call.until) - position - 1),
            "pause": call.pause,
            "loop": call.loop and call.loop.name,
            "times": call.loop and call.loop.times,
        }
        given = {key: value for key, value in context.items() if value}
        yield {"call": call.function.name, **given, "args": encoder.arguments(call), **result_fields(call)}
    if trace.ending:
        yield {"end": msgspec.to_builtins(trace.ending)}


def trace_files(trace: Trace, name: str = "trace.jsonl") -> dict[str, bytes]:
    """The trace and its blobs, by relative path."""
    encoder = CallEncoder()
    body = list(_lines(trace, encoder))
    header: dict[str, Any] = {"clmin": FORMAT_VERSION, "pointer_width": trace.pointer_width}
    optional = {"command": trace.command, "env": dict(trace.environment)}
    optional["blobs"] = name + ".blobs" if encoder.blobs else ""
    header |= {key: value for key, value in optional.items() if value}
    text = "".join(json.dumps(line) + "\n" for line in (header, *body))
    blobs = {f"{name}.blobs/{blob}": bytes(data) for blob, data in encoder.blobs.items()}
    return blobs | {name: text.encode()}
