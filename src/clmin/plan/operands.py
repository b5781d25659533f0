"""Lowers one call to its steps."""

from msgspec.structs import replace

from clmin.api import host
from clmin.api.answers import FLOATS
from clmin.api.constants import CL, spell
from clmin.api.model import OBJECT_TYPES, STRUCTS, Access, Effect, Kind, Param, Role
from clmin.plan import steps as s
from clmin.trace.model import Call, Trace, is_poll, is_status_poll, out_kind
from clmin.trace.settings import SWITCHES
from clmin.trace.values import Memory, Ref, Value, Wild
from clmin.trace.writer import property_groups

# A size that the application only claimed (to provoke an error, say) must not exhaust memory.
_LARGEST_ROOM = 1 << 24
# For addresses of the recorded process, which in a replay could hit anything.
_WILD_ADDRESS = 0xDEAD0000
_READ_AT_ONCE = ("pattern", "fill_color")
# These can return an object and an error, so an application that asked for no error code may have missed one.
_OBJECT_DESPITE_ERROR = ("clCreateContextFromType", "clLinkProgram")


def data_read_back(call: Call) -> tuple[Ref, int] | None:
    """Where a call leaves device data for the host, once it has returned."""
    if call.function is host.READ:
        source = call["from"]
        return (source, call.number("size")) if isinstance(source, Ref) else None
    if call.function.role is Role.QUERY and isinstance(room := call.get("param_value"), Memory):
        return (Ref(room.name), room.length) if room.name else None
    if not call.blocks or call.status != 0:
        return None
    if call.name == "clEnqueueMapBuffer" and call.returned and call.number("map_flags") == CL.MAP_READ:
        return Ref(call.returned), call.number("size")
    for param, value in zip(call.function.params, call.args, strict=True):
        if param.kind is Kind.HOST and param.access is Access.WRITE and isinstance(value, Memory):
            return Ref(value.name or read_back_name(call)), value.length
    return None


def read_back_name(call: Call) -> str:
    return f"read_{call.id}"


def lower_call(call: Call, trace: Trace, platform: str = "") -> tuple[s.Step, ...]:
    if not call.is_opencl:
        return _host_steps(call)
    if call.does(Effect.FINDS_PLATFORMS) and call.defines:
        return tuple(_find_platform(call, trace, name, i) for i, name in enumerate(call.outs) if name)
    function = call.function
    operands = tuple(
        _operand(call, param, value) for param, value in zip(function.params, call.args, strict=True)
    )
    # A query's error is harmless unless later calls need the objects that it returns.
    matters = function.role is not Role.QUERY or bool(call.defines)
    matters = matters or isinstance(call.get("param_value"), Memory)
    checked = call.status == 0 and matters and function.returns != "void" and call.expected is None
    invoke = s.Invoke(
        call.id, function, operands, call.returned, checked, is_poll(call), call.expected, platform
    )
    read = data_read_back(call)
    return (invoke, s.Observe(call.id, *read)) if read else (invoke,)


def _find_platform(call: Call, trace: Trace, variable: str, index: int) -> s.FindPlatform:
    description = trace.descriptions.get(variable)
    return s.FindPlatform(call.id, variable, (description and description.name) or "", index)


def _host_steps(call: Call) -> tuple[s.Step, ...]:
    place, data = call.get("to") or call.get("from"), call.get("data")
    if call.function is host.WRITE and isinstance(place, Ref) and isinstance(data, Memory):
        return (s.Store(place, data.resized(data.length)),)
    if call.function is host.EXPECT and isinstance(place, Ref) and isinstance(data, Memory):
        return (_expectation(call, place, data.resized(data.length)),)
    if call.function is host.EXPECT_OUTPUT:
        return (s.ExpectOutput(call.text("line"), call.text("pattern")),)
    if call.function is host.EXPECT_STEADY and call.loop:
        return (s.ExpectSteady(call.loop.times, call.number("milliseconds")),)
    if call.function is host.READ and isinstance(place, Ref):
        return (s.Observe(call.id, place, call.number("size")),)
    if call.function is host.SET and call.text("what") not in SWITCHES:
        return (s.Setting(call.text("what"), call.text("name"), call.text("value")),)
    if call.function is host.SLEEP:
        return (s.Sleep(call.number("milliseconds")),)
    if call.function is host.UNLOAD:
        return (s.Unload(),)
    return tuple(s.BindObject(name) for name in call.defines if call.function is host.CALLBACK)


def _expectation(call: Call, place: Ref, data: Memory) -> s.Expect:
    kind = call.text("type")
    tolerance = float(call.text("tolerance")) if kind in FLOATS else 0.0
    spelled = None
    if data.size in (4, 8):
        value = int.from_bytes(data.content().ljust(data.size, b"\0"), "little", signed=kind == "int")
        spelled = spell(value, call.text("constants"))
    other = given if isinstance(given := call["other"], Ref) else None
    return s.Expect(place, data, kind, tolerance, float(call.text("slack") or tolerance), spelled, other)


def _operand(call: Call, param: Param, value: Value) -> s.Operand:
    kind = param.kind
    may_ask = value or call.expected is not None or call.name not in _OBJECT_DESPITE_ERROR
    if kind is Kind.ERRCODE and call.status is not None and may_ask:
        return s.ErrorCode()
    if kind is Kind.OPAQUE:
        return None if "*" in param.ctype else s.Number(0, param.ctype)
    if kind is Kind.LENGTHS and not isinstance(value, Wild):
        return _lengths(call, param, value)
    if value is None or isinstance(value, Wild):
        return _item(value, param.ctype)
    if isinstance(value, int):
        return _from_number(call, param, value)
    if isinstance(value, Memory):
        return _block(call, param, value)
    if isinstance(value, tuple):
        return _from_tuple(param, value)
    if isinstance(value, Ref) and kind is Kind.CALLBACK:
        return s.CallbackAddress(param.of, value.name)
    if isinstance(value, Ref) and kind is Kind.KERNEL_ARG:
        return s.Array("void *", (value,))
    if isinstance(value, Ref) and kind is Kind.INFO:
        rooms = (
            s.BinaryRoom(name or f"binary_{call.id}_{i}", value.name, i)
            for i, name in enumerate(call.outs or [None])
        )
        return s.Array("unsigned char *", tuple(rooms))
    return _item(value, param.ctype)


def _item(value: Value, ctype: str, group: str = "") -> s.Operand:
    if isinstance(value, Wild):
        return s.Number(_WILD_ADDRESS if value.is_made_up else value.address, ctype)
    if isinstance(value, int):
        return s.Number(value, ctype, spell(value, group))
    if isinstance(value, bytes):
        return s.Text(value)
    if isinstance(value, Memory):
        return s.Block(value, outlives_call=True)
    return value if isinstance(value, Ref) else None


def _from_number(call: Call, param: Param, value: int) -> s.Operand:
    if param.kind is Kind.NUMBER:
        return _item(value, param.ctype, param.of)
    if param.kind is Kind.ERRCODE:
        return s.ErrorCode()
    if param.kind is Kind.USER_DATA:
        return s.Number(1, "void *")
    count = min(param.count if isinstance(param.count, int) else call.number(param.count), _LARGEST_ROOM)
    binds = tuple(name if name in call.defines else None for name in call.outs)
    if param.kind is Kind.OUT:
        return s.Room(param.of, count)
    if param.kind is Kind.OUT_HANDLES:
        return s.Room(OBJECT_TYPES[param.of], count, binds)
    answer = out_kind(call.function, call.number("param_name"))
    if answer == "sizes" and call.defines:
        return s.Room("size_t", -(-count // 4), name=call.defines[0])
    if answer in OBJECT_TYPES and any(binds):
        return s.Room(OBJECT_TYPES[answer], max(len(binds), -(-count // 4)), binds)
    return s.Room(
        "cl_int" if is_status_poll(call) else "char", -(-count // 4) if is_status_poll(call) else count
    )


def _block(call: Call, param: Param, memory: Memory) -> s.Block:
    is_command = call.function.role is Role.ENQUEUE or call.does(Effect.RECORDS)
    deferred = is_command and not call.blocks and param.name not in _READ_AT_ONCE
    outlives_call = deferred or bool(memory.name) or param.kind is Kind.SVM
    if param.access is Access.WRITE and not memory.name and data_read_back(call):
        memory = replace(memory, name=read_back_name(call))
    return s.Block(memory, outlives_call or bool(call.number("flags") & CL.MEM_USE_HOST_PTR))


def _from_tuple(param: Param, items: tuple[Value, ...]) -> s.Operand:
    if param.kind is Kind.STRUCT:
        fields = zip(STRUCTS[param.of], items, strict=True)
        return s.Struct(param.of, tuple(_item(item, field.ctype, field.of) for field, item in fields))
    if param.kind is Kind.PROPERTIES:
        grouped = zip(items, property_groups(items, param.of), strict=True)
        return s.Array(param.of, tuple(_item(item, param.of, group) for item, group in grouped))
    pointer_types = {Kind.STRINGS: "const char *", Kind.BINARIES: "const unsigned char *"}
    ctype = pointer_types.get(param.kind) or OBJECT_TYPES.get(param.of) or param.of or param.ctype[:-1]
    return s.Array(ctype, tuple(_item(item, ctype) for item in items))


def _lengths(call: Call, param: Param, recorded: Value) -> s.Operand:
    """Lengths follow the data, so that an edited source or a fresh binary needs no second edit."""
    items = call[param.of]
    if not isinstance(items, tuple):
        if not isinstance(recorded, tuple):
            return None
        return s.Array("size_t", tuple(_item(length, "size_t") for length in recorded))
    needed = param.of == "binaries" and call.status == 0
    has_zeros = any(isinstance(item, bytes) and 0 in item for item in items)
    if not (isinstance(recorded, tuple) or needed or has_zeros):
        return None
    lengths: list[s.Operand] = []
    for i, item in enumerate(items):
        given = recorded[i] if isinstance(recorded, tuple) else 1
        if given and isinstance(item, Ref):
            lengths.append(s.BinaryLength(item.name))
        else:
            actual = (
                len(item) if isinstance(item, bytes) else item.size if isinstance(item, Memory) else given
            )
            lengths.append(_item(given and actual, "size_t"))
    return s.Array("size_t", tuple(lengths))
