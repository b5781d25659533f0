"""Reads a trace file. Whatever is wrong with it is reported with its line."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, Raw
from msgspec.structs import force_setattr

from clmin.api import host
from clmin.api.answers import ELEMENTS
from clmin.api.constants import UNKNOWN_ERROR
from clmin.api.model import Effect, Function, Kind, Role
from clmin.api.table import FUNCTIONS
from clmin.errors import BadInput
from clmin.logs import log
from clmin.text import one_line
from clmin.trace import decode, limits, settings
from clmin.trace.blobs import BlobDirectory
from clmin.trace.collector import collector_paused
from clmin.trace.failure import Failure
from clmin.trace.lines import Damage, Line, lines_in, read_blocks
from clmin.trace.model import (
    FORMAT_VERSION,
    Call,
    Description,
    Loop,
    Thread,
    Trace,
    names_in_arguments,
    names_used,
    new_setting,
    out_kind,
)
from clmin.trace.sites import CALL_SITES
from clmin.trace.values import Memory, Ref, Value, as_text

_HOST = Role.HOST  # looking up an enum's member is slow, for a loop over a million calls
_NO_ARGS = Raw(b"{}")
_LONGEST_MESSAGE = 400
_REMEMBERED_ARGUMENTS = 50_000
_ANSWERING = (Kind.OUT_HANDLES, Kind.INFO)
_HOST_MEMORY = ("map", "svm", "host", "binary")


class _Header(msgspec.Struct):
    clmin: int
    pointer_width: int = 64
    command: list[str] = []
    blobs: str | None = None
    env: dict[str, str] = {}
    locale: str = "C"
    ignored_signals: list[str] = []
    limits: dict[str, int] = {}
    fp_traps: str = ""


class _Line(msgspec.Struct, gc=False):
    seq: int | None = None
    call: str | None = None
    args: Raw = _NO_ARGS
    ret: Any = UNSET
    errcode: Any = UNSET
    out: dict[str, Any] | None = None
    answer: int | str | None = None
    thread: int = 0
    callback: str = ""
    overlaps: int = 0
    pause: int = 0
    site: int = 0
    loop: str | None = None
    times: int | None = None
    in_flight: bool = False
    expected: Any = None
    describe: str | None = None
    stack: int | None = None
    lossy: str | None = None
    end: Failure | None = None


_decode_line = msgspec.json.Decoder(_Line).decode
_decode_json = msgspec.json.Decoder().decode
_Arguments = tuple[Function, tuple[Value, ...], tuple[str, ...], tuple[str, ...]]


class _Reader:
    """Builds calls in place: a result arrives on a later line than its call."""

    def __init__(self, path: Path, header: _Header) -> None:
        self.path, self.header = path, header
        self.arguments = decode.ArgumentDecoder(
            BlobDirectory(path, header.blobs or path.name + ".blobs"), header.pointer_width // 8
        )
        self.decoded: dict[tuple[str, bytes], _Arguments] = {}
        self.calls: list[Call] = []
        self.waiting: dict[int, Call] = {}
        self.kinds: dict[str, str] = {}
        self.loops: dict[str, Loop] = {}
        self.descriptions: dict[str, Description] = {}
        self.threads: dict[int, Thread] = {}
        self.lossy: list[str] = []
        self.cut_short = ""
        self.sites: list[bytes] = []
        self.ending: Failure | None = None
        self._add_header_settings()

    def _add_header_settings(self) -> None:
        header = self.header
        wanted = [
            *(("env", name, value) for name, value in header.env.items()),
            *(("limit", name, str(value)) for name, value in header.limits.items()),
            *(("ignore_signal", name, "") for name in header.ignored_signals),
            *([("locale", "", header.locale)] if header.locale not in ("C", "POSIX") else []),
            *([("fp_traps", "", header.fp_traps)] if header.fp_traps else []),
        ]
        allowed = [setting for setting in wanted if settings.is_allowed(*setting)]
        self.calls += (new_setting(i, *setting) for i, setting in enumerate(allowed))

    def add(self, number: int, text: bytes, line: _Line) -> None:
        if line.call is not None:
            self._add_call(number, line.call, line)
        elif line.seq is not None:
            call = self.waiting.pop(line.seq, None)
            if call is None:
                raise ValueError(f"a result for seq {line.seq}, but no such call is waiting for one")
            force_setattr(call, "in_flight", False)
            force_setattr(call, "until", len(self.calls) - 1)
            if line.ret == "CL_SUCCESS" and text.count(b",") == 1 and not call.function.creates:
                force_setattr(call, "status", 0)  # nearly every result, and there is nothing else on its line
            else:
                self._add_result(call, line)
        elif line.describe == CALL_SITES:
            self.sites.append(text)
        elif line.describe is not None:
            self.descriptions[line.describe] = msgspec.json.decode(text, type=Description)
        elif line.stack is not None:
            stack = decode.bounded(line.stack, limits.STACK_BYTES, "the stack size")
            if line.thread:  # the main thread's line only gives its id
                self.threads[decode.bounded(line.thread, limits.THREADS, "the thread")] = Thread(stack)
        elif line.lossy is not None:
            self.lossy.append(line.lossy)
            self.cut_short = line.lossy.partition("cut short: ")[2] or self.cut_short
        elif line.end is not None:
            self.ending = line.end
        elif b'"clmin"' in text:
            raise ValueError("a second header: two traces cannot be joined")
        else:
            raise ValueError('expected one of the keys "call", "seq", "describe", "stack", "lossy" or "end"')

    def _add_call(self, number: int, name: str, line: _Line) -> None:
        key = (name, bytes(line.args))
        function, args, uses, defines = self.decoded.get(key) or self._decode_arguments(key)
        kinds = self.kinds
        for used in uses:
            if used not in kinds:
                raise ValueError(f"{name} uses {used}, which no earlier call created")
        call_id = len(self.calls)
        if call_id >= limits.CALLS:
            raise ValueError(f"more than the limit of {limits.CALLS:,} calls")
        call = Call(call_id, function, args, uses, defines, until=call_id, line=number, site=line.site)
        is_host = function.role is _HOST
        self.calls.append(call)
        if uses and (is_host or Effect.RETURNS_CODE in function.effects):
            self._check_addresses(call)
        for made in defines:
            self._define(made, call.kind_of(made))
        if line.thread or line.callback or line.overlaps or line.loop or line.pause:
            self._add_context(call, line)
        if line.expected is not None:
            force_setattr(call, "expected", _status(decode.number(line.expected)))
        if line.ret is not UNSET or line.errcode is not UNSET or line.out or line.answer is not None:
            self._add_result(call, line)
        elif is_host and function is not host.UNRECORDED:
            force_setattr(call, "status", 0)
        elif line.seq is not None or line.in_flight:
            force_setattr(call, "in_flight", True)
            if line.seq is not None:
                self.waiting[line.seq] = call

    def _check_addresses(self, call: Call) -> None:
        """The executor follows these itself, so a wrong one would pass for a crash of the driver."""
        for param, kinds in (("to", _HOST_MEMORY), ("from", _HOST_MEMORY), ("param_value", ("sizes",))):
            if isinstance(call.get(param), Ref) and self.kinds[name := call.object(param)] not in kinds:
                raise ValueError(f"{call.name}: argument {param} cannot be {name}, a {self.kinds[name]}")

    def _decode_arguments(self, key: tuple[str, bytes]) -> _Arguments:
        name, text = key
        function = FUNCTIONS.get(name)
        if function is None:
            raise ValueError(f"unknown function {name[:60]!r}{decode.suggestion(name, FUNCTIONS)}")
        try:
            args = self.arguments.decode(function, json.loads(as_text(text)))
            if function.role is Role.HOST:
                _check_host_call(Call(0, function, args))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        if len(self.decoded) > _REMEMBERED_ARGUMENTS:
            self.decoded.clear()
        self.decoded[key] = (function, args, names_used(function, args), names_in_arguments(function, args))
        return self.decoded[key]

    def _add_context(self, call: Call, line: _Line) -> None:
        force_setattr(call, "thread", decode.bounded(line.thread, limits.THREADS, "the thread"))
        force_setattr(call, "until", call.id + decode.bounded(line.overlaps, limits.CALLS, "overlaps"))
        force_setattr(call, "pause", max(0, min(line.pause, limits.SLEEP_MILLISECONDS)))
        if line.callback:
            if self.kinds.get(line.callback) != "callback" or line.callback in call.defines:
                raise ValueError(f"the call is inside {line.callback[:60]}, which no earlier call registered")
            force_setattr(call, "callback", line.callback)
        if line.loop:
            force_setattr(call, "loop", self._loop(decode.name(line.loop), line.times))

    def _loop(self, name: str, times: int | None) -> Loop:
        if name not in self.loops:
            if not times:
                raise ValueError(f'the first call of {name} must say how many "times" it runs')
            self.loops[name] = Loop(name, decode.bounded(times, limits.LOOP_TIMES, "times"))
        elif self.calls[-2].loop is not self.loops[name]:
            raise ValueError(f"the calls of {name} must follow one another")
        return self.loops[name]

    def _add_result(self, call: Call, line: _Line) -> None:
        function = call.function
        if line.errcode is not UNSET:
            status = decode.number(line.errcode)
        elif function.returns == "cl_int" and line.ret is not UNSET:
            status = 0 if line.ret == "CL_SUCCESS" else decode.number(line.ret)
        else:
            status = UNKNOWN_ERROR if function.creates and not line.ret else 0
        force_setattr(call, "status", _status(status))
        if line.answer is not None:
            force_setattr(call, "answer", line.answer)
        if function.creates and line.ret:
            returned = decode.name(line.ret)
            self._define(returned, function.creates)
            force_setattr(call, "returned", returned)
            force_setattr(call, "defines", (returned, *call.defines))
        if line.out:
            self._add_outs(call, function, line.out)

    def _add_outs(self, call: Call, function: Function, out: dict[str, Any]) -> None:
        kind = "event" if function.role is Role.ENQUEUE else out_kind(function, call.number("param_name"))
        (param, raw), *others = out.items()
        is_given = isinstance(call.get(param), int | Ref) and function.param(param).kind in _ANSWERING
        if not kind or others or (call.is_opencl and not is_given):
            raise ValueError(f"{function.name} returns no object through {', '.join(out)[:60]}")
        names = tuple(item and decode.name(item) for item in (raw if isinstance(raw, list) else [raw]))
        outs = tuple(name or None for name in names)
        count = function.param(param).count if call.is_opencl else 1
        if len(outs) > (count if isinstance(count, int) else call.number(count)):
            raise ValueError(f"{function.name} has no room for {len(outs)} objects in {param}")
        # A query that names an object which the trace has created adds nothing that a replay needs.
        is_source = function.role is not Role.QUERY or kind in ("platform", "device", "sizes", "binary")
        defined = tuple(name for name in outs if name and (is_source or name not in self.kinds))
        for name in defined:
            self._define(name, kind)
        force_setattr(call, "outs", outs)
        force_setattr(call, "defines", call.defines + defined)

    def _define(self, name: str, kind: str) -> None:
        if self.kinds.setdefault(name, kind) != kind:
            raise ValueError(f"{name} names a {kind} here, and a {self.kinds[name]} earlier")

    def finish(self) -> Trace:
        for call in self.waiting.values():
            force_setattr(call, "until", len(self.calls) - 1)
        header = self.header
        unapplied = {
            name: value for name, value in header.env.items() if not settings.is_allowed("env", name, value)
        }
        return Trace(
            tuple(self.calls),
            header.pointer_width,
            tuple(header.command),
            unapplied,
            self.descriptions,
            self.threads,
            tuple(dict.fromkeys(self.lossy)),
            self.ending,
            sites=tuple(self.sites),
            cut_short=self.cut_short,
            file=self.path.absolute(),
        )


def _status(number: int) -> int:
    if not -(1 << 31) <= number < 1 << 31:
        raise ValueError(f"{number} is not an error code")
    return number


def _check_host_call(call: Call) -> None:
    for param in ("to", "from"):
        if param in call.function.index and not isinstance(call[param], Ref):
            raise ValueError(f"argument {param} must name mapped, shared or host memory")
    if "data" in call.function.index and not isinstance(call["data"], Memory):
        raise ValueError("argument data must hold the bytes")
    what, name, value = map(call.text, ("what", "name", "value"))
    if call.function is host.SET and not settings.is_allowed(what, name, value):
        raise ValueError(f"a trace may not set {what[:20]} {name[:60]} to that value")
    if call.function is host.UNRECORDED and not re.fullmatch(r"[ -~]{1,95}", call.text("function")):
        raise ValueError("argument function must be the name of one")
    if call.function is host.FILE:
        _check_file(call)
    if call.function in (host.SLEEP, host.EXPECT_STEADY):
        decode.bounded(call["milliseconds"], limits.SLEEP_MILLISECONDS, "milliseconds")
    if call.function is host.READ:
        decode.bounded(call["size"], limits.HOST_BYTES, "size")
    if call.function is host.EXPECT:
        _check_expectation(call)
    if call.function is host.EXPECT_OUTPUT:
        try:
            re.compile(call.text("pattern"))
        except (re.error, OverflowError) as error:
            raise ValueError(f"pattern: {error}") from None


def _check_expectation(call: Call) -> None:
    numbers = (call.text("tolerance"), call.text("slack") or "0")
    if not all(re.fullmatch(r"\d{1,9}(\.\d{1,20})?(e-\d{1,3})?", number, re.ASCII) for number in numbers):
        raise ValueError("tolerance and slack must be numbers in quotes")
    if call.text("type") not in ELEMENTS:
        raise ValueError(f"type must be one of {', '.join(ELEMENTS)}")


def _check_file(call: Call) -> None:
    for param in ("path", "cwd"):
        path = call[param]
        if not isinstance(path, bytes) or not re.fullmatch(rb"/[^\0]*", path):
            raise ValueError("path and cwd must be absolute")
        decode.bounded(len(path), limits.PATH_BYTES, f"the length of {param}")
        longest = max(map(len, path.split(b"/")))
        decode.bounded(longest, limits.PATH_PART_BYTES, f"the length of a name in {param}")
    if isinstance(data := call["data"], Memory):
        decode.bounded(data.size, limits.INCLUDE_BYTES, "the size of the file")


def _read_header(text: bytes) -> _Header:
    try:
        fields = _decode_json(text.decode(errors="replace"))
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(b"{") and b'"clmin"' in text[:4096]:
            raise ValueError(f"the header must be one JSON object, alone on its line: {error}") from None
        fields = None
    if not isinstance(fields, dict) or "clmin" not in fields:
        raise ValueError('not a clmin trace: it must start with a header such as {"clmin": 1}')
    version = fields["clmin"]
    if type(version) is not int or version < 1:
        raise decode.wrong("a format version such as 1", version)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"format version {version} is newer than this clmin reads ({FORMAT_VERSION}); upgrade it"
        )
    header = msgspec.convert(fields, _Header)
    if header.pointer_width not in (32, 64):
        raise decode.wrong("a pointer_width of 32 or 64", header.pointer_width)
    return header


def _is_cut_off(text: bytes, error: ValueError) -> bool:
    return "truncated" in str(error) or not text.rstrip().endswith(b"}")


def read_trace(path: Path) -> Trace:
    trace = decode_trace(path, lines_in(read_blocks(path)))
    if trace.cut_short:
        log.warning(f"{path} was cut short: {one_line(trace.cut_short)}")
    return trace


def is_trace(path: Path) -> bool:
    """Whether it starts as one."""
    with suppress(BadInput, ValueError, StopIteration):
        _read_header(next(lines_in(read_blocks(path)))[1])
        return True
    return False


@collector_paused()
def decode_trace(path: Path, lines: Iterable[Line]) -> Trace:
    reader = None
    number = 0
    try:
        for number, text, damage in lines:
            if reader is None:
                reader = _Reader(path, _read_header(text))
                continue
            try:
                line = _decode_line(text)
            except ValueError as error:
                # A slip in a last line that an editor left without a newline is not a line cut off.
                if damage is Damage.NO_END and _is_cut_off(text, error):
                    reader.cut_short = f"the file ends in the middle of line {number}"
                elif damage is not Damage.ZEROS:
                    raise
                continue
            reader.add(number, text, line)
    except RecursionError:
        raise BadInput(f"{path}:{number}: the JSON is nested too deeply") from None
    except ValueError as error:
        raise BadInput(f"{path}:{number}: {one_line(str(error))[:_LONGEST_MESSAGE]}") from None
    if reader is None:
        raise BadInput(f"{path}: the file is empty, so it is not a clmin trace")
    return reader.finish()
