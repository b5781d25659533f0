"""One OpenCL call, with the declarations that its arguments need."""

from clmin.api.constants import error_name
from clmin.api.model import STRUCTS, Effect, Kind, Param
from clmin.plan import steps as s
from clmin.render import layout
from clmin.render.c import extensions, memory, syntax
from clmin.render.c.memory import Argument
from clmin.render.c.routines import Scope
from clmin.render.c.unit import Unit, is_checked_by_result
from clmin.trace.values import Ref

_STEMS = {
    "arg_value": "value",
    "buffer_create_info": "sub_region",
    "dst_ptr": "destination",
    "event_list": "events",
    "event_wait_list": "wait_list",
    "global_work_offset": "global_offset",
    "global_work_size": "global_size",
    "host_ptr": "data",
    "local_work_size": "local_size",
    "param_value": "info",
    "param_value_size_ret": "info_size",
    "ptr": "data",
    "src_ptr": "data",
    "strings": "sources",
}
_LARGEST_ON_STACK = 32  # elements; the thread's stack may be the very thing under test
_POINTER_BYTES = 8


def remark(unit: Unit, call_id: int) -> list[str]:
    note = unit.subject.notes.get(call_id)
    return syntax.comment([note]) if note else []


class Invocation:
    def __init__(self, unit: Unit, step: s.Invoke) -> None:
        self.unit = unit
        self.step = step
        self.function = step.function
        self.afterwards: list[tuple[str, str]] = []  # (variable, the element that it takes)
        self.status = ""  # what a poll of the status reads

    def write(self) -> None:
        unit, step = self.unit, self.step
        opening = self._opening()
        arguments = self._arguments()
        closing, check = ")", ""
        if self.function.returns == "cl_int":
            before, after = self._around_status(arguments[0] if arguments else "")
            opening, closing = before + opening, closing + after
            if self.status:
                opening, closing = f"while ({opening}", f"{closing} == CL_SUCCESS &&"
            elif step.polls:
                opening, closing = f"while ({opening}", f"{closing} =="
        else:
            result = unit.names.of(step.result) if step.result in unit.shown else ""
            if result:
                opening = f"{unit.assignee(step.result)} = {opening}"
            elif self._prints_log:
                opening = f"cl_program {(result := unit.names.fresh('linked'))} = {opening}"
            if s.ErrorCode() in step.operands and any(self._around_status(result)):
                check = "err".join(self._around_status(result)) + ";"
            elif result and is_checked_by_result(step):
                check = f'require({result} != NULL, "{self.function.name}");'
        lines = layout.listed(opening, arguments, closing if step.polls else closing + ";")
        if step.polls:
            test = f"{self.status} > CL_COMPLETE" if self.status else "CL_PROFILING_INFO_NOT_AVAILABLE"
            lines += [f"       {test})", layout.INDENT + "continue;"]
        if self.status and unit.plan.watched_error is not None:
            check = f'watch("{self.function.name}", {self.status});'
        unit.add(*layout.with_remark(lines, remark(unit, step.call_id)), *filter(None, [check]))
        for variable, element in self.afterwards:
            if unit.survey.made[variable] > 1:
                unit.add(f"if ({element}) {unit.declared(variable)} = {element};")
            else:
                unit.add(f"{unit.assignee(variable)} = {element};")

    @property
    def _prints_log(self) -> bool:
        is_build = Effect.COMPILES in self.function.effects
        return self.unit.plan.prints_build_logs and is_build and self.step.has_status

    def _around_status(self, program: str) -> tuple[str, str]:
        calls = ["CHECK("] if self.step.checked and not self.step.polls else []
        if self.step.expected is not None and not self.status:
            calls = [f"EXPECT({error_name(self.step.expected)}, "]
        if self.unit.plan.watched_error is not None:
            calls.append(f'watch("{self.function.name}", ')
        if self._prints_log:
            calls.append(f"with_log({program}, ")
        return "".join(calls), ")" * len(calls)

    def _opening(self) -> str:
        unit, function = self.unit, self.function
        if function.extension or function.version > extensions.TARGET_VERSION:
            unit.extensions[function] = None
        if not function.extension:
            if function in unit.extensions and unit.dialect.has_weak_symbols and not unit.survey.unloads:
                unit.add(f'require({function.name} != NULL, "{function.name}");')
            return f"CL({function.name})(" if unit.survey.unloads else f"{function.name}("
        platform = unit.reference(Ref(self.step.platform)) if self.step.platform else "NULL"
        return extensions.call_opening(function, platform)

    def _arguments(self) -> list[str]:
        pairs = list(zip(self.function.params, self.step.operands, strict=True))
        arguments = [self._argument(param, operand) for param, operand in pairs]
        texts = [argument.text for argument in arguments]
        for (param, _), argument in zip(pairs, arguments, strict=True):
            index = self.function.index.get(_size_parameter(param))
            given = None if index is None else self.step.operands[index]
            if index is not None and argument.size and isinstance(given, s.Number):
                size, spelled = argument.size
                # A trace from a 32-bit process has pointers of half the size.
                is_narrow = self.step.checked and spelled.startswith("sizeof(") and given.value * 2 == size
                if given.value == size or is_narrow:
                    texts[index] = spelled
        return texts

    def _argument(self, param: Param, operand: s.Operand) -> Argument:
        stem = _STEMS.get(param.name, param.name)
        if isinstance(operand, s.Array):
            return self._array(param, operand, stem)
        if isinstance(operand, s.Room):
            return self._room(param, operand, stem)
        if isinstance(operand, s.Block):
            is_value = param.kind is Kind.KERNEL_ARG or param.name in ("pattern", "spec_value")
            return memory.block(self.unit, operand, stem, is_value)
        if isinstance(operand, s.Struct):
            return Argument(self._struct(operand, stem))
        if isinstance(operand, s.ErrorCode):
            self.unit.declare_error_code("cl_int err = CL_SUCCESS;")
            return Argument("&err")
        if isinstance(operand, s.CallbackAddress):
            return Argument(self._callback(operand))
        return Argument(self._item(operand, param.ctype, stem))

    def _item(self, operand: s.Operand, ctype: str, stem: str) -> str:
        unit = self.unit
        if isinstance(operand, s.Number):
            return syntax.number(operand)
        if isinstance(operand, Ref):
            return unit.reference(operand, ctype)
        if isinstance(operand, s.Text):
            is_source = stem == "sources"
            return unit.text(operand.data, "source" if is_source else stem, always_named=is_source)
        if isinstance(operand, s.Block):
            return f"({ctype}){memory.block(unit, operand, 'data', as_scalar=False).text}"
        if isinstance(operand, s.BinaryLength) and operand.name in unit.survey.binaries:
            return self._binary_size(unit.survey.binaries[operand.name])
        if isinstance(operand, s.BinaryRoom):
            allocation = f"allocate({self._binary_size(operand)})"
            if operand.name not in unit.shown:
                return allocation
            unit.add(f"{unit.assignee(operand.name)} = {allocation};")
            return unit.names.of(operand.name)
        return "NULL" if syntax.is_pointer(ctype) else "0"

    def _binary_size(self, room: s.BinaryRoom) -> str:
        sizes = self.unit.reference(Ref(room.sizes), "size_t *")
        return f"{sizes if sizes.isidentifier() else f'({sizes})'}[{room.index}]"

    def _array(self, param: Param, array: s.Array, stem: str) -> Argument:
        unit, ctype = self.unit, array.ctype
        items = [self._item(item, ctype, stem) for item in array.items]
        if param.kind is Kind.LENGTHS:
            self._measure_sources(param, array, items)
        only = array.items[0] if len(items) == 1 else None
        size = None
        if param.kind is Kind.KERNEL_ARG and isinstance(only, Ref):
            ctype = "void *" if only.offset or only.name in unit.arrays else unit.type_of(only.name)
        if param.kind in (Kind.KERNEL_ARG, Kind.INFO):
            size = _POINTER_BYTES * len(items), f"sizeof({ctype})" + f" * {len(items)}" * (len(items) != 1)
        if len(items) == 1 and _has_address(unit, only, items[0], ctype):
            return Argument(f"&{items[0]}", size)
        is_constant = all(isinstance(item, s.Number) for item in array.items)
        key = (stem, ctype, *items)
        name = unit.body.arrays.get(key) if is_constant else None
        is_scalar = len(items) == 1 and param.kind in (Kind.SIZES, Kind.LENGTHS)
        if name is None:
            name = unit.body.arrays[key] = unit.names.fresh(stem.removesuffix("s") if is_scalar else stem)
            declaration = syntax.declaration(ctype, name)
            if is_scalar:
                unit.add(f"{declaration} = {items[0]};")
            else:
                unit.add(*layout.listed(declaration + "[] = {", items or ["0"], "};"))
        return Argument(f"&{name}" if is_scalar else name, size)

    def _measure_sources(self, param: Param, lengths: s.Array, items: list[str]) -> None:
        """With strlen, the reader can edit a kernel and need not count its bytes."""
        sources = self.step.operands[self.function.index[param.of]]
        pairs = zip(lengths.items, sources.items if isinstance(sources, s.Array) else (), strict=False)
        for i, (length, source) in enumerate(pairs):
            is_text = isinstance(source, s.Text) and 0 not in source.data
            if is_text and isinstance(source, s.Text) and length == s.Number(len(source.data), "size_t"):
                items[i] = f"strlen({self._item(source, 'const char *', 'sources')})"

    def _struct(self, struct: s.Struct, stem: str) -> str:
        fields = [
            f".{field.name} = {self._item(value, field.ctype, stem)}"
            for field, value in zip(STRUCTS[struct.ctype], struct.fields, strict=True)
            if struct.ctype != "cl_image_desc" or (value and value != s.Number(0, field.ctype))
        ]
        name = self.unit.names.fresh(stem)
        self.unit.add(*layout.listed(f"{struct.ctype} {name} = {{", fields or ["0"], "};"))
        return f"&{name}"

    def _room(self, param: Param, room: s.Room, stem: str) -> Argument:
        unit = self.unit
        binds = [(i, name) for i, name in enumerate(room.binds[: room.count]) if name and name in unit.shown]
        if room.count == 1 and binds and unit.type_of(binds[0][1]) == room.ctype:
            return Argument(f"&{unit.declared(binds[0][1])}")
        if room.name in unit.shown:
            return Argument(self._named_room(room))
        ctype, count = room.ctype, max(room.count, 1)
        if ctype == "char" and count in (4, 8):
            ctype, count = ("cl_uint" if count == 4 else "cl_ulong"), 1
        is_status = self.step.polls_status and param.kind is Kind.INFO
        name = unit.names.fresh("event_status" if is_status else stem)
        # The answer to a query can be of any type.
        declaration = "_Alignas(8) " * (ctype == "char") + syntax.declaration(ctype, name)
        if count == 1:
            zero = "NULL" if syntax.is_pointer(ctype) else "{0}" if ctype in STRUCTS else "0"
            unit.add(f"{declaration} = {zero};")
        elif count <= _LARGEST_ON_STACK:
            unit.add(f"{declaration}[{count}] = {{0}};")
        elif memory.fits_static(unit, count * (1 if ctype == "char" else _POINTER_BYTES)):
            unit.add(f"static {declaration}[{count}];")
        else:
            unit.largest_allocation = max(unit.largest_allocation, count * _POINTER_BYTES)
            unit.add(f"{ctype} *{name} = allocate({count} * sizeof({ctype}));")
        self.afterwards += ((variable, name if count == 1 else f"{name}[{i}]") for i, variable in binds)
        if is_status:
            self.status = name if count == 1 else f"{name}[0]"
        known_size = {"cl_uint": 4, "cl_int": 4, "cl_ulong": 8, "char": 1}.get(ctype, 0) * count
        size = (known_size, f"sizeof {name}") if 0 < known_size <= 4096 else None
        return Argument(f"&{name}" if count == 1 else name, size)

    def _named_room(self, room: s.Room) -> str:
        unit = self.unit
        count = max(room.count, unit.survey.sizes_needed[room.name], 1)
        is_own_variable = unit.survey.made[room.name] == 1 and not unit.is_declared(room.name)
        name = unit.names.of(room.name) if is_own_variable else unit.names.fresh("info")
        is_shared = is_own_variable and unit.scopes[room.name] is Scope.FILE
        unit.declare_once([f"static {room.ctype} {name}[{count}];"], is_shared)
        if is_own_variable:
            unit.adopt(room.name, room.ctype, is_array=True)
        else:
            unit.add(f"{unit.assignee(room.name)} = {name};")
        return name

    def _callback(self, address: s.CallbackAddress) -> str:
        unit = self.unit
        if address.name in unit.callbacks:
            cast = "" if unit.survey.signatures[address.name] == address.signature else "(void *)"
            return cast + unit.callbacks[address.name].name
        return unit.idle_callbacks.setdefault(address.signature, f"ignore_{address.signature}")


def _size_parameter(param: Param) -> str:
    """The parameter that gives this one's size in bytes, if there is one."""
    if param.kind is Kind.INFO:
        return str(param.count)
    return param.extent.operands[0] if param.extent and param.extent.rule == "bytes" else ""


def _has_address(unit: Unit, item: s.Operand, text: str, ctype: str) -> bool:
    """Whether `&text` will do for an array of this one item."""
    if isinstance(item, Ref | s.BinaryRoom):
        return text.isidentifier() and item.name not in unit.arrays and unit.type_of(item.name) == ctype
    return (isinstance(item, s.BinaryLength) and text != "0") or (
        isinstance(item, s.Text) and text.isidentifier()
    )
