"""Turns the memory of extensions into SVM, and any memory behind pointers into plain buffers."""

from collections.abc import Iterator
from typing import NamedTuple

from clmin.api import host
from clmin.api.constants import CL, EXTENSION_VALUES, INDIRECT_ACCESS, POINTER_LISTS
from clmin.api.model import Effect, Function, Kind, Role
from clmin.api.table import (
    COPY_BUFFER,
    CREATE_BUFFER,
    CREATE_SUB_BUFFER,
    FILL_BUFFER,
    FINISH,
    FUNCTIONS,
    MARKER,
    READ_BUFFER,
    RELEASES,
    SET_ARGUMENT,
    SVM_COPY,
    SVM_FILL,
    WRITE_BUFFER,
)
from clmin.trace.dependencies import without
from clmin.trace.model import Call, Trace, as_call_to, new_call
from clmin.trace.values import Memory, Ref, Value, memory_of, refs_in


def has_extension_memory(trace: Trace) -> bool:
    return any(
        call.function.extension and (call.function.creates == "svm" or call.does(Effect.SETS_ARGUMENT))
        for call in trace.calls
    )


def _as_marker(call: Call) -> list[Call]:
    """Returns what is left of a call that moves no data: its place among the events, and its wait."""
    calls = [as_call_to(MARKER, call)] if call.event or call.get("event_wait_list") else []
    return calls + [new_call(call.id, FINISH, command_queue=call["command_queue"])] * call.blocks


def _as_svm(call: Call) -> list[Call]:
    function, setting = call.function, call.get("param_name")
    if call.does(Effect.SETS_KERNEL_INFO) and setting in EXTENSION_VALUES.values():
        is_list = setting == CL.KERNEL_EXEC_INFO_USM_PTRS_INTEL
        return [call.with_args(param_name=CL.KERNEL_EXEC_INFO_SVM_PTRS)] if is_list else []
    if not function.extension or function.twin_of or call.does(Effect.RECORDS):
        return [call]
    if not function.counterpart:
        is_hint = function.param_of(Kind.SVM) and not call.does(Effect.SETS_ARGUMENT)
        return _as_marker(call) if is_hint else [call]
    core = FUNCTIONS[function.counterpart]
    values: dict[str, Value] = {
        "flags": CL.MEM_READ_WRITE | CL.MEM_SVM_FINE_GRAIN_BUFFER * call.does(Effect.SHARES_WITH_HOST),
        core.blocking: int(call.blocks),
        core.param_of(Kind.SVM): call.get(function.param_of(Kind.SVM)),
    }
    if "value" in function.index:
        values |= {"pattern": memory_of(bytes([call.number("value") % 256])), "pattern_size": 1}
    return [as_call_to(core, call, **values)]


def with_svm(trace: Trace) -> Trace:
    return without(trace.with_replacements({call.id: _as_svm(call) for call in trace.calls}), ())


class _Untranslatable(Exception):
    pass


class _Block(NamedTuple):
    buffer: Ref
    size: int
    context: str


class _Translation:
    def __init__(self, pointer_bytes: int) -> None:
        self._pointer_bytes = pointer_bytes
        self._blocks: dict[str, _Block] = {}
        self._sizes: dict[str, int] = {}  # of buffers
        self._queues: dict[str, Ref] = {}  # by context, the one that was used last
        self._contexts: dict[str, str] = {}  # by queue

    def of(self, call: Call) -> list[Call]:
        self._follow(call)
        if call.function.creates == "svm":
            return self._allocate(call)
        if call.get("param_name") == CL.MEM_DEVICE_ADDRESS_EXT:
            buffer = call.object("memobj")
            self._blocks |= dict.fromkeys(call.defines, _Block(Ref(buffer), self._sizes.get(buffer, 0), ""))
            return []
        if call.does(Effect.TAKES_INITIAL_DATA) and self._blocks.keys().isdisjoint(call.uses):
            properties = call.get("properties")
            has_address = isinstance(properties, tuple) and CL.MEM_DEVICE_PRIVATE_ADDRESS_EXT in properties
            return [as_call_to(CREATE_BUFFER, call) if has_address else call]
        if call.does(Effect.SETS_KERNEL_INFO) and call["param_name"] in (*POINTER_LISTS, *INDIRECT_ACCESS):
            return []
        if not (_takes_pointers(call.function) or not self._blocks.keys().isdisjoint(call.uses)):
            return [call]
        if any(isinstance(value, Memory) and value.pointers for value in call.args):
            raise _Untranslatable
        return [] if call.failed else list(self._use(call))

    def _follow(self, call: Call) -> None:
        if call.function.creates == "queue" and call.returned:
            self._contexts[call.returned] = call.object("context")
        elif call.function.creates == "mem":
            region = call.get("buffer_create_info")
            size = region[1] if isinstance(region, tuple) else call.get("size")
            self._sizes[call.returned] = size if isinstance(size, int) else 0
        queue = call.returned if call.function.creates == "queue" else call.object("command_queue")
        if queue in self._contexts and call.function.role in (Role.CREATE, Role.ENQUEUE):
            self._queues[self._contexts[queue]] = Ref(queue)

    def _allocate(self, call: Call) -> list[Call]:
        if not call.returned:
            return []
        self._blocks[call.returned] = _Block(Ref(call.returned), call.number("size"), call.object("context"))
        return [as_call_to(CREATE_BUFFER, call, flags=CL.MEM_READ_WRITE, errcode_ret=1)]

    def _place(self, pointer: Value) -> tuple[_Block, int]:
        if not isinstance(pointer, Ref) or pointer.name not in self._blocks:
            raise _Untranslatable
        return self._blocks[pointer.name], pointer.offset

    def _use(self, call: Call) -> Iterator[Call]:
        function = call.function
        if call.does(Effect.SETS_ARGUMENT) and function.param_of(Kind.SVM):
            yield from self._set_argument(call)
        elif function is SVM_COPY:
            yield from self._copy(call)
        elif function is SVM_FILL:
            block, offset = self._place(call["svm_ptr"])
            yield as_call_to(FILL_BUFFER, call, buffer=block.buffer, offset=offset)
        elif function is host.WRITE:
            yield from self._write(call)
        elif function.role is Role.RELEASE:
            for pointer in refs_in(call[function.param_of(Kind.SVM)]):
                yield as_call_to(RELEASES["mem"], call, memobj=self._place(pointer)[0].buffer)
        elif function.role is Role.ENQUEUE and _takes_pointers(function):
            yield from _as_marker(call)
        elif function is not host.READ:
            raise _Untranslatable

    def _set_argument(self, call: Call) -> Iterator[Call]:
        buffer = None
        if call["arg_value"] is not None:
            block, offset = self._place(call["arg_value"])
            buffer = block.buffer
            if offset:
                part = new_call(
                    call.id,
                    CREATE_SUB_BUFFER,
                    buffer=buffer,
                    buffer_create_type=CL.BUFFER_CREATE_TYPE_REGION,
                    buffer_create_info=(offset, max(block.size - offset, 0)),
                    errcode_ret=1,
                )
                buffer = Ref(f"part_{call.id}")
                yield part.changed(returned=buffer.name)
        yield as_call_to(SET_ARGUMENT, call, arg_size=self._pointer_bytes, arg_value=buffer)

    def _copy(self, call: Call) -> Iterator[Call]:
        source, target = call["src_ptr"], call["dst_ptr"]
        if call.object("src_ptr") not in self._blocks:
            block, offset = self._place(target)
            where: dict[str, Value] = {"buffer": block.buffer, "offset": offset}
            yield as_call_to(WRITE_BUFFER, call, **where, ptr=source, blocking_write=int(call.blocks))
            return
        block, offset = self._place(source)
        if call.object("dst_ptr") not in self._blocks:
            where = {"buffer": block.buffer, "offset": offset}
            yield as_call_to(READ_BUFFER, call, **where, ptr=target, blocking_read=int(call.blocks))
            return
        other, other_offset = self._place(target)
        where = {"src_offset": offset, "dst_offset": other_offset}
        yield as_call_to(COPY_BUFFER, call, **where, src_buffer=block.buffer, dst_buffer=other.buffer)
        if call.blocks:
            yield new_call(call.id, FINISH, command_queue=call["command_queue"])

    def _write(self, call: Call) -> Iterator[Call]:
        (block, offset), data = self._place(call["to"]), call["data"]
        if block.context not in self._queues or not isinstance(data, Memory):
            raise _Untranslatable
        where: dict[str, Value] = {"buffer": block.buffer, "offset": offset, "size": data.size}
        queue = self._queues[block.context]
        yield as_call_to(WRITE_BUFFER, call, **where, command_queue=queue, blocking_write=1, ptr=data)


def _takes_pointers(function: Function) -> bool:
    """Whether the function is one of those that exist for SVM."""
    kinds = (Kind.SVM, Kind.SVMS)
    has_pointer = any(p.kind in kinds or (p.kind is Kind.MAPPED and not p.of) for p in function.params)
    return function is SVM_COPY or (has_pointer and function.role is not Role.HOST)


def with_buffers(trace: Trace) -> Trace | None:
    """Returns None if buffers cannot say the same, as when a pointer is stored in memory."""
    addresses = (call.get("param_name") == CL.MEM_DEVICE_ADDRESS_EXT for call in trace.calls)
    if not (any(call.function.creates == "svm" for call in trace.calls) or any(addresses)):
        return trace
    trace, translation = with_svm(trace), _Translation(trace.pointer_width // 8)
    try:
        return without(trace.with_replacements({call.id: translation.of(call) for call in trace.calls}), ())
    except _Untranslatable:
        return None
