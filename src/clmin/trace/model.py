"""A trace in memory. Calls are immutable, so candidates share all that they do not change."""

import functools
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as replace_fields
from itertools import accumulate
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from clmin.api import host
from clmin.api.constants import CL
from clmin.api.model import HANDLE_QUERIES, Effect, Function, Kind, Role
from clmin.trace.failure import Failure
from clmin.trace.settings import WORKAROUND
from clmin.trace.values import Memory, Ref, Value, as_bytes, as_text, refs_in, rename_in

FORMAT_VERSION = 1
USUAL_STACK = 8 << 20
_KEY_FIELDS = attrgetter(
    "id", "function.name", "args", "outs", "status", "expected", "thread", "callback", "until", "loop"
)


class Loop(msgspec.Struct, frozen=True, gc=False):
    """Consecutive calls that share a Loop are its body."""

    name: str
    times: int


class Call(msgspec.Struct, frozen=True, eq=False, gc=False):
    id: int  # rises along a trace, and stays with the call through shrinking
    function: Function
    args: tuple[Value, ...]
    uses: tuple[str, ...] = ()  # the names in `args`
    defines: tuple[str, ...] = ()  # the names that later calls owe to this one
    status: int | None = None  # None: the call did not return, or the trace does not say
    returned: str = ""
    outs: tuple[str | None, ...] = ()  # names of what came back through the out parameter
    answer: int | str | None = None  # an event's status as queried, or the hash of data read back
    in_flight: bool = False
    thread: int = 0
    callback: str = ""  # the callback inside which the call was made
    until: int = 0  # calls up to this id began before this one returned
    loop: Loop | None = None
    pause: int = 0  # milliseconds for which the application made no call before this one
    line: int = 0
    expected: int | None = None  # the status that a repro demands of it
    site: int = 0  # where the application made it: a number from the trace's `sites`
    aliases: tuple[tuple[str, str], ...] = ()  # of a source: each new name, with the one that it replaced

    @property
    def name(self) -> str:
        """The function's name; an extension twin answers with its core function's."""
        return self.function.core_name

    @property
    def called(self) -> str:
        """The function that the application called, which the table may lack."""
        return self.text("function") if self.function is host.UNRECORDED else self.function.name

    @property
    def is_opencl(self) -> bool:
        return self.function.role is not Role.HOST

    @property
    def failed(self) -> bool:
        return bool(self.status)

    @property
    def error(self) -> int:
        """The call's error code, or else that of the command whose status it asked for; 0 if none."""
        return self.status or (self.answer if isinstance(self.answer, int) and self.answer < 0 else 0)

    @property
    def blocks(self) -> bool:
        """Whether the call waits for the command that it enqueues."""
        return bool(self.function.blocking and self[self.function.blocking])

    @property
    def event(self) -> str | None:
        """The event that an enqueue returned."""
        return self.outs[0] if self.outs and self.function.role is Role.ENQUEUE else None

    def does(self, effect: Effect) -> bool:
        return effect in self.function.effects

    def __getitem__(self, param: str) -> Value:
        return self.args[self.function.index[param]]

    def get(self, param: str) -> Value:
        index = self.function.index.get(param)
        return None if index is None else self.args[index]

    def number(self, param: str) -> int:
        value = self.get(param)
        return value if isinstance(value, int) else 0

    def text(self, param: str) -> str:
        return as_text(self.get(param))

    def object(self, param: str) -> str:
        """The name of the object or memory that the argument refers to, or ""."""
        value = self.get(param)
        return value.name if isinstance(value, Ref | Memory) else ""

    def objects(self, param: str) -> list[str]:
        return [ref.name for ref in refs_in(self.get(param))]

    def changed(self, **fields: Any) -> "Call":
        """A copy with other fields, and with `uses` and `defines` to match."""
        call = replace(self, **fields)
        kept = [name for name in call.outs if name and (name in self.defines or name not in self.outs)]
        return replace(call, uses=names_used(call.function, call.args), defines=names_made(call, kept))

    def with_args(self, **values: Value) -> "Call":
        params = self.function.params
        return self.changed(
            args=tuple(values.get(p.name, old) for p, old in zip(params, self.args, strict=True))
        )

    def renamed(self, new_name: Callable[[str], str]) -> "Call":
        return replace(
            self,
            args=tuple(rename_in(value, new_name) for value in self.args),
            uses=tuple(dict.fromkeys(map(new_name, self.uses))),
            defines=tuple(map(new_name, self.defines)),
            returned=self.returned and new_name(self.returned),
            outs=tuple(name and new_name(name) for name in self.outs),
            callback=self.callback and new_name(self.callback),
        )

    def kind_of(self, name: str) -> str:
        """What kind of thing this call defines under that name."""
        if name == self.returned:
            return self.function.creates
        if name not in self.outs:
            return "host" if any(isinstance(v, Memory) and v.name == name for v in self.args) else "callback"
        return out_kind(self.function, self.number("param_name"))


def is_status_poll(call: Call) -> bool:
    """Whether the application saw a command end here, whether complete or in an error."""
    is_query = call.does(Effect.TELLS_STATUS) and call["param_name"] == CL.EVENT_COMMAND_EXECUTION_STATUS
    has_room = call.get("param_value") == 1 and call.number("param_value_size") >= 4
    return is_query and has_room and isinstance(call.answer, int) and call.answer <= CL.COMPLETE


def is_poll(call: Call) -> bool:
    """Whether the call is a query that showed a command to have ended. A replay repeats it until it does."""
    if call.does(Effect.TELLS_TIMES):
        return call.status == 0 and call.expected is None and not call.in_flight
    return is_status_poll(call)


def source_text(call: Call) -> str:
    strings = call.get("strings")
    return "".join(map(as_text, strings)) if isinstance(strings, tuple) else ""


def with_source(creation: Call, text: str) -> Call:
    return creation.with_args(count=1, strings=(as_bytes(text),), lengths=None)


def out_kind(function: Function, query: int) -> str:
    """The kind of thing that comes back through the function's out parameter, or ""."""
    for param in function.params:
        if param.kind is Kind.OUT_HANDLES:
            return param.of
        if param.kind is Kind.INFO:
            binaries = {CL.PROGRAM_BINARY_SIZES: "sizes", CL.PROGRAM_BINARIES: "binary"}
            return binaries.get(query) or HANDLE_QUERIES.get(query, "")
    # clLinkProgram's callback can run before the call has returned its program.
    return "program" if function is host.CALLBACK else ""


@functools.cache
def _places(function: Function) -> tuple[list[int], list[int]]:
    """Of the parameters that can name something: those that take a callback, and the rest."""
    kinds = [(index, param.kind) for index, param in enumerate(function.params)]
    callbacks = [index for index, kind in kinds if kind is Kind.CALLBACK]
    return callbacks, [index for index, kind in kinds if kind not in (Kind.CALLBACK, Kind.NUMBER)]


def names_used(function: Function, args: tuple[Value, ...]) -> tuple[str, ...]:
    names: dict[str, None] = {}
    for index in _places(function)[1]:
        if type(value := args[index]) is Ref:
            names[value.name] = None
        elif type(value) is tuple or (type(value) is Memory and value.pointers):
            names.update((ref.name, None) for ref in refs_in(value))
    return tuple(names)


def names_in_arguments(function: Function, args: tuple[Value, ...]) -> tuple[str, ...]:
    """Host blocks and callbacks, which get their names where they are first passed."""
    callbacks = _places(function)[0]
    if not callbacks and Memory not in map(type, args):
        return ()
    return tuple(
        value.name
        for index, value in enumerate(args)
        if (type(value) is Memory and value.name) or (type(value) is Ref and index in callbacks)
    )


def names_made(call: Call, outs: Iterable[str]) -> tuple[str, ...]:
    return (*filter(None, [call.returned]), *outs, *names_in_arguments(call.function, call.args))


def new_call(call_id: int, function: Function, /, **values: Value) -> Call:
    """A successful call that no application made; arguments not given are null or 0."""
    args = tuple(values.get(p.name, 0 if p.kind is Kind.NUMBER else None) for p in function.params)
    return Call(call_id, function, args, status=0).changed()


def as_call_to(function: Function, call: Call, /, **values: Value) -> Call:
    """Returns the call as one of another function. Arguments not given are its own of the same name."""
    own = {param.name: value for param, value in zip(call.function.params, call.args, strict=True)}
    return call.changed(function=function, args=new_call(call.id, function, **own | values).args)


def new_setting(call_id: int, what: str, name: str = "", value: str = "") -> Call:
    return new_call(call_id, host.SET, what=as_bytes(what), name=as_bytes(name), value=as_bytes(value))


class Description(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the recorder learned about a platform or a device."""

    name: str | None = None
    version: str | None = None
    driver_version: str | None = None
    platform: str | None = None
    type: int | None = None
    base_align: int | None = None  # in bits
    max_work_group_size: int | None = None


class Thread(msgspec.Struct, frozen=True):
    stack: int = 0  # bytes; 0 is the default


@dataclass(frozen=True)
class Trace:
    calls: tuple[Call, ...]
    pointer_width: int = 64
    command: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)  # kept for the reader, never applied
    descriptions: Mapping[str, Description] = field(default_factory=dict)
    threads: Mapping[int, Thread] = field(default_factory=dict)
    lossy: tuple[str, ...] = ()  # what the recording lacks, and why
    ending: Failure | None = None
    unread: int = 0  # in an excerpt: the recording's OpenCL calls that it leaves out
    sites: tuple[bytes, ...] = ()  # lines for `trace/sites.py`; no trace that clmin writes has them
    cut_short: str = field(default="", compare=False)  # why its end is missing, if it is known to be
    file: Path | None = field(default=None, compare=False)  # that it was read from

    @property
    def has_dropped(self) -> bool:
        """Whether the recorder let go of old calls or data, so that memory may not hold what it held."""
        return any(reason.startswith("dropped ") for reason in self.lossy)

    @functools.cached_property
    def key(self) -> int:
        """Equal for traces that make the same calls. Like any hash, it holds within one process."""
        return hash((*map(_KEY_FIELDS, self.calls), *self.threads.items()))

    @functools.cached_property
    def build_key(self) -> int:
        """Equal for traces that give a driver's compiler the same work."""
        calls = (c for c in self.calls if c.function.creates == "program" or c.does(Effect.COMPILES))
        return hash(tuple((call.get("strings"), call.get("il"), call.get("options")) for call in calls))

    def with_calls(self, calls: Iterable[Call]) -> "Trace":
        return replace_fields(self, calls=tuple(calls))

    def with_changes(self, changes: Mapping[int, Call | None]) -> "Trace":
        """Replaces calls by id; None deletes."""
        return self.with_calls(new for call in self.calls if (new := changes.get(call.id, call)))

    @property
    def sources(self) -> list[str]:
        return list(map(source_text, self.calls_that(Effect.TAKES_SOURCE)))

    def with_sources(self, change: Callable[[str], str]) -> "Trace":
        """A program whose text stays as it is keeps its strings, so the driver need not build it again."""
        texts = ((call, source_text(call)) for call in self.calls_that(Effect.TAKES_SOURCE))
        return self.with_changes(
            {
                call.id: with_source(call, new)
                for call, text in texts
                if text and (new := change(text)) != text
            }
        )

    def with_loop_times(self, new_times: Callable[[int], int]) -> "Trace":
        # A loop's calls are recognised by sharing one Loop object.
        loops = {c.loop: Loop(c.loop.name, new_times(c.loop.times)) for c in self.calls if c.loop}
        return self.with_calls(c.changed(loop=loops[c.loop]) if c.loop else c for c in self.calls)

    @property
    def call_count(self) -> int:
        """OpenCL calls, a loop's body counted once."""
        return sum(call.function.role is not Role.HOST for call in self.calls)

    def calls_to(self, *functions: Function) -> list[Call]:
        return [call for call in self.calls if call.function in functions]

    def calls_that(self, effect: Effect) -> list[Call]:
        return [call for call in self.calls if effect in call.function.effects]

    @property
    def launches_kernels(self) -> bool:
        return not all(call.failed for call in self.calls_that(Effect.LAUNCHES))

    def setting(self, what: str) -> Call | None:
        return next((call for call in self.calls_to(host.SET) if call.text("what") == what), None)

    def with_switch(self, what: str) -> "Trace":
        """Returns the trace with a setting turned on. Its id is negative, as no recorded call's is."""
        # -1 stands for the whole trace in findings.
        first = min([-1, *(call.id for call in self.calls[:1])])
        return self if self.setting(what) else self.with_calls([new_setting(first - 1, what), *self.calls])

    def with_workaround(self, text: str) -> "Trace":
        """Returns the trace with that workaround file in force."""
        return self.with_calls([new_setting(self.calls[0].id - 1, WORKAROUND, "", text), *self.calls])

    def without_expectations(self) -> "Trace":
        calls = (call for call in self.calls if call.function not in host.EXPECTATIONS)
        return self.with_calls(
            call if call.expected is None else call.changed(expected=None) for call in calls
        )

    def with_additions(self, added: Mapping[int, Sequence[Call]]) -> "Trace":
        """Puts those calls, on the same thread, in the place of the one with that id. All get new ids."""
        old_ids, calls = list[int](), list[Call]()
        for call in self.calls:
            place = {"thread": call.thread, "callback": call.callback, "loop": call.loop, "until": call.until}
            new = [replace(each, **place) for each in added[call.id]] if call.id in added else [call]
            calls += new
            old_ids += [call.id] * len(new)
        ends = (bisect_right(old_ids, call.until) - 1 for call in calls)
        return self.with_calls(
            replace(call, id=i, until=max(i, end))
            for i, (call, end) in enumerate(zip(calls, ends, strict=True))
        )

    def with_replacements(self, added: Mapping[int, Sequence[Call]]) -> "Trace":
        """Does as `with_additions`, but each call keeps its id unless an earlier one has reached that."""
        wanted = (each.id for call in self.calls for each in added.get(call.id, [call]))
        ids = list(accumulate(wanted, lambda previous, own: max(previous + 1, own)))
        calls = self.with_additions(added).calls
        return self.with_calls(replace(call, id=ids[call.id], until=ids[call.until]) for call in calls)

    def in_a_row(self, calls: Iterable[Call]) -> "Trace":
        """Returns a trace of those calls, made once each and in turn on the main thread."""
        return self.with_calls(
            call.changed(id=i, until=i, thread=0, callback="", loop=None) for i, call in enumerate(calls)
        )

    def kinds(self) -> dict[str, str]:
        return {name: call.kind_of(name) for call in self.calls for name in call.defines}
