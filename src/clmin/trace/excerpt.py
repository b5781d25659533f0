"""Picks from a long trace, reading from its end, the newest calls and the older ones that they need.

Old lines are only glanced at. Their arguments are decoded if the call makes a needed object, or is of a
kind that changes one.
"""

import enum
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from clmin.api import host
from clmin.api.model import Access, Effect, Function, Kind, Role
from clmin.api.table import FUNCTIONS
from clmin.trace.lines import Damage, Line


class _Glance(msgspec.Struct, gc=False):
    seq: int | None = None
    call: str | None = None
    args: msgspec.Raw = msgspec.Raw(b"{}")
    ret: Any = None
    out: dict[str, Any] | None = None
    callback: str = ""
    overlaps: int = 0
    in_flight: bool = False


_glance = msgspec.json.Decoder(_Glance).decode
_arguments = msgspec.json.Decoder(dict[str, Any]).decode


class _Keep(enum.Enum):
    """Which of a function's old calls matter, once their subject is needed."""

    NONE = enum.auto()
    ALL = enum.auto()
    LATEST = enum.auto()
    RETAINS = enum.auto()  # those that no old release undoes
    RELEASES = enum.auto()  # those that undo no old retain
    CLOSING = enum.auto()  # those that finish what the subject's maker began
    OPEN_MAP = enum.auto()  # a map of SVM that no unmap follows


class _Rule(NamedTuple):
    keep: _Keep
    subject: str  # a parameter; without one, the call concerns the whole process
    is_opencl: bool
    callback: str  # the parameter that names one
    only_finds: bool  # what it returns is mostly known already


def _keep_and_subject(function: Function) -> tuple[_Keep, str]:
    params, effects = function.params, function.effects
    written = next((p.name for p in params if p.of == "mem" and p.access & Access.WRITE), "")
    if function in (host.SET, host.FILE, *host.EXIT_MARKS):
        return _Keep.ALL, ""
    if function.role in (Role.RETAIN, Role.RELEASE):
        return _Keep.RETAINS if function.role is Role.RETAIN else _Keep.RELEASES, params[-1].name
    if Effect.COMPLETES in effects:
        return _Keep.CLOSING, params[0].name
    if Effect.UNMAPS in effects:
        mapped = function.param(function.param_of(Kind.MAPPED))
        return _Keep.CLOSING if mapped.of else _Keep.OPEN_MAP, mapped.name
    if Effect.MAPS in effects and function.param_of(Kind.SVM):
        return _Keep.OPEN_MAP, function.param_of(Kind.SVM)
    if function.role is Role.ENQUEUE and written and function.param_of(Kind.HOST):
        return _Keep.LATEST, written
    if function.role is Role.WAIT and params[0].kind is Kind.HANDLE:
        return _Keep.LATEST, params[0].name
    if not effects.isdisjoint((Effect.SETS_ARGUMENT, Effect.SETS_KERNEL_INFO)):
        return _Keep.LATEST, params[0].name
    if function.role in (Role.CHANGE, Role.BUILD) and params and Effect.FLUSHES not in effects:
        return _Keep.ALL, params[0].name
    return _Keep.NONE, ""


def _rule(function: Function) -> _Rule:
    is_source = function.effects & {Effect.FINDS_PLATFORMS, Effect.FINDS_DEVICES, Effect.RETURNS_CODE}
    role, callback = function.role, function.param_of(Kind.CALLBACK)
    return _Rule(
        *_keep_and_subject(function), role is not Role.HOST, callback, role is Role.QUERY and not is_source
    )


_RULES = {name: _rule(function) for name, function in FUNCTIONS.items()}


def _names(value: Any) -> Iterator[str]:
    """Yields whatever may be a name. Constants and text do no harm, as no call makes them."""
    if isinstance(value, str):
        yield value.partition("+")[0]
    elif isinstance(value, list | dict):
        for item in value if isinstance(value, list) else value.values():
            yield from _names(item)


class Picker:
    """Raises ValueError at anything unusual, which the reader of the whole trace can then explain."""

    def __init__(self, newest: int) -> None:
        self.calls = 0  # OpenCL calls that were seen
        self._newest = newest
        self._kept: list[Line] = []
        self._needed: set[str] = set()
        self._settled: dict[str, set[object]] = defaultdict(set)  # subject -> what a later call has set
        self._releases: dict[str, list[list[Line]]] = defaultdict(list)
        self._closing: dict[str, list[Line]] = {}
        self._finders: dict[str, list[Line]] = {}  # the earliest query that gave a name with no maker yet

    def pick(self, backwards: Iterable[Line]) -> list[Line]:
        """Takes the lines from the last to the first, and returns those kept in the file's order."""
        results: dict[int, tuple[Line, _Glance]] = {}
        for line in backwards:
            try:
                seen = _glance(line[1])
            except ValueError:
                if line[2] is Damage.NONE:
                    raise
                self._kept.append(line)
                continue
            if seen.call is not None:
                self._meet(line, seen, *results.pop(seen.seq, (None, seen)) if seen.seq else (None, seen))
            elif seen.seq is not None:
                results[seen.seq] = line, seen
            else:
                self._kept.append(line)
        if results:
            raise ValueError("a result has no call")
        while found := self._needed & self._finders.keys():
            for name in found:
                self._keep(self._finders.pop(name))
        return sorted(set(self._kept), key=lambda line: line[0])

    def _meet(self, line: Line, call: _Glance, result_line: Line | None, result: _Glance) -> None:
        if (rule := _RULES.get(call.call or "")) is None:
            raise ValueError("an unknown function")
        self.calls += rule.is_opencl
        lines = [line, result_line] if result_line else [line]
        made = [*_names(result.out)] if result.out else []
        if type(result.ret) is str and result.ret != "CL_SUCCESS":
            made.append(result.ret)
        if rule.callback or b'"name"' in line[1]:
            args = _arguments(call.args)
            blocks = (value.get("name") for value in args.values() if isinstance(value, dict))
            made += _names([args.get(rule.callback), *blocks])
        if rule.only_finds:
            self._finders.update(dict.fromkeys(made, lines))
            made = []
        never_returned = call.in_flight or (call.seq and not result_line and call.ret is None)
        is_needed = (
            self.calls <= self._newest
            or (never_returned and rule.is_opencl)
            or not self._needed.isdisjoint(made)
            or (call.callback in self._needed and call.call == host.CALLBACK.name)
        )
        if is_needed:
            self._keep(lines)
        elif rule.keep is not _Keep.NONE:
            self._weigh(lines, rule, call)
        for name in made:
            self._finders.pop(name, None)
            closing, releases = self._closing.pop(name, []), self._releases.pop(name, ())
            for later in (closing, *releases) if is_needed else ():
                self._keep(later)

    def _weigh(self, lines: list[Line], rule: _Rule, call: _Glance) -> None:
        keep, args = rule.keep, _arguments(call.args)
        given = args.get(rule.subject)
        subject = given.partition("+")[0] if isinstance(given, str) else ""
        if keep is _Keep.CLOSING:
            self._closing[subject] = lines
        elif rule.subject and subject not in self._needed:
            return
        elif keep is _Keep.RELEASES:
            self._releases[subject].append(lines)
        elif keep is _Keep.RETAINS and self._releases[subject]:
            self._releases[subject].pop()
        elif keep in (_Keep.ALL, _Keep.RETAINS):
            self._keep(lines)
        else:
            aspect = (keep, str(args.get("arg_index", args.get("param_name"))))
            is_unmap = Effect.UNMAPS in FUNCTIONS[call.call or ""].effects
            if aspect not in self._settled[subject] and not is_unmap:
                self._keep(lines)
            self._settled[subject].add(aspect)

    def _keep(self, lines: list[Line]) -> None:
        self._kept += lines
        for call in (_glance(text) for _, text, _ in lines[:1]):
            if call.overlaps and self.calls > self._newest:
                raise ValueError("a count of calls that may be left out")
            args = _arguments(call.args)
            self._needed.update(_names([args, call.callback or None]))
            # An older launch needs the arguments of its own time.
            if FUNCTIONS[call.call or ""].effects & {Effect.LAUNCHES, Effect.COPIES_ARGUMENTS}:
                for name in _names(args):
                    self._settled.pop(name, None)
