"""One OpenCL call through ctypes, from the API table alone."""

from clmin.api.constants import VALUES, spell
from clmin.api.model import CALLBACKS, HANDLE_TYPES, STRUCTS, Function, Kind, width_of
from clmin.plan import steps as s
from clmin.render import layout
from clmin.render.python import memory, syntax
from clmin.render.python.arguments import CLASSES
from clmin.render.python.unit import Style, Unit
from clmin.trace.values import Ref

_SIMPLE_TYPES = {"void": "None", "char": "c_char", "cl_int": "c_int", "const char *": "c_char_p"}


def type_of(ctype: str) -> str:
    if ctype in _SIMPLE_TYPES:
        return _SIMPLE_TYPES[ctype]
    if "*" in ctype or ctype in HANDLE_TYPES.values():
        return "c_void_p"
    return {0: "c_size_t", 4: "c_uint", 8: "c_uint64"}[width_of(ctype)]


def callback_type(signature: str) -> str:
    types = ("c_void_p" if "*" in param else type_of(param.split()[0]) for param in CALLBACKS[signature])
    return f"CFUNCTYPE(None, {', '.join(types)})"


def wrapped(unit: Unit, variable: str, handle: str, retain: bool = False) -> str:
    """The handle as the rest of the file wants it."""
    kind = unit.kind(variable)
    if unit.style is Style.CTYPES or kind not in CLASSES:
        return handle
    wrapper = f"cl.{CLASSES[kind]}.from_int_ptr({handle}, retain={retain})"
    return f"keep({wrapper})" if unit.would_be_collected(variable) else wrapper


def invoke(unit: Unit, step: s.Invoke, remark: list[str]) -> None:
    if step.call_id in unit.direct:
        unit.add(*syntax.comment(f"ctypes, because {unit.direct[step.call_id]}."))
    _Call(unit, step).write(remark)


def declare(unit: Unit, function: Function) -> str:
    if function.name not in unit.declarations:
        types = [type_of(function.returns), *(type_of(param.ctype) for param in function.params)]
        declarer = "declare_extension" if function.extension else "declare"
        arguments = [f'"{function.name}"', *types]
        if addition := function.addition:
            declarer = "declare_revised"
            arguments[:0] = [
                f'"{function.extension}"',
                str(addition.revision),
                str(function.index[addition.param]),
            ]
        opening = f"{function.name} = {declarer}("
        unit.declarations[function.name] = layout.listed(opening, arguments, ")", layout.WIDTH)
    return function.name


class _Call:
    def __init__(self, unit: Unit, step: s.Invoke) -> None:
        self.unit = unit
        self.step = step
        self.afterwards: list[str] = []
        self.status = ""  # what a poll reads

    def write(self, remark: list[str]) -> None:
        unit, step, function = self.unit, self.step, self.step.function
        pairs = zip(function.params, step.operands, strict=True)
        arguments = [self._operand(operand, param.ctype, param.name) for param, operand in pairs]
        opening, closing, check = declare(unit, function), ")", []
        if function.extension:
            opening += f"({unit.address(Ref(step.platform)) if step.platform else None})"
        opening += "("
        before, after = self._around_status()
        if function.returns == "cl_int":
            opening, closing = before + opening, closing + after
        elif s.ErrorCode() in step.operands:
            check = [f"{before}error.value{after}"] if before else []
        elif step.checked and function.creates:
            opening, closing = f'require("{function.name}", {opening}', "))"
        if step.result in unit.survey.used:
            is_wrapped = wrapped(unit, step.result, "handle") != "handle"
            opening = f"{'handle' if is_wrapped else unit.assignee(step.result)} = {opening}"
            if is_wrapped:
                check.append(f"{unit.assignee(step.result)} = {wrapped(unit, step.result, 'handle')}")
        if self.status:
            opening = f"while not {opening}"
            closing += f" and {self.status} > {self._constant('CL_COMPLETE')}:"
        elif step.polls:
            opening = f"while {opening}"
            closing += f" == {self._constant('CL_PROFILING_INFO_NOT_AVAILABLE')}:"
        if step.polls:
            check = [layout.INDENT + "pass"]
        if self.status and unit.plan.watched_error is not None:
            check.append(f'watch("{step.function.name}", {self.status})')
        lines = layout.with_remark(layout.listed(opening, arguments, closing), remark, "  ")
        unit.add(*lines, *check, *self.afterwards)

    def _around_status(self) -> tuple[str, str]:
        before = "check(" if self.step.checked and not self.step.polls else ""
        if self.step.expected is not None and not self.status:
            name = spell(self.step.expected, "error")
            before = f"expect_status({self._constant(name) if name else self.step.expected}, "
        if self.unit.plan.watched_error is not None:
            before += f'watch("{self.step.function.name}", '
        return before, ")" * before.count("(")

    def _constant(self, name: str) -> str:
        value = VALUES[name]
        self.unit.constants[name] = str(value) if value < 10 else hex(value)
        return name

    def _operand(self, operand: s.Operand, ctype: str, stem: str) -> str:
        unit = self.unit
        match operand:
            case s.Number(spelled=str(spelled)):
                return " | ".join(map(self._constant, spelled.split("|")))
            case s.Number():
                return layout.integer(operand.value, ctype == "size_t")
            case Ref():
                return unit.address(operand)
            case s.Text():
                return unit.text(operand.data, "source" if stem == "strings" else stem, is_bytes=True)
            case s.Array():
                items = [self._operand(item, operand.ctype, stem) for item in operand.items]
                return self._value(stem, "array", [type_of(operand.ctype), *items])
            case s.Struct():
                return f"byref({self._struct(operand, stem)})"
            case s.Block():
                return f"address({memory.block(unit, operand, 'value' if stem == 'arg_value' else 'data')})"
            case s.Room():
                return self._room(operand, stem)
            case s.BinaryRoom():
                size = f"{unit.name(operand.sizes)}[{operand.index}]"
                unit.add(f"{unit.assignee(operand.name)} = create_string_buffer({size})")
                return f"addressof({unit.name(operand.name)})"
            case s.BinaryLength():
                return f"len({unit.name(operand.name)})" if operand.name in unit.survey.binaries else "0"
            case s.CallbackAddress():
                return unit.callback(operand)
            case s.ErrorCode():
                unit.declare_error_code("error = c_int()")
                return "byref(error)"
        return "None" if type_of(ctype).endswith("_p") else "0"

    def _value(self, stem: str, maker: str, arguments: list[str]) -> str:
        """Inline if it is short, else a variable."""
        text = f"{maker}({', '.join(arguments)})"
        if len(text) <= 40:
            return text
        name = self.unit.names.fresh(stem)
        self.unit.add(*syntax.call(f"{name} = {maker}", arguments))
        return name

    def _struct(self, struct: s.Struct, stem: str) -> str:
        fields = STRUCTS[struct.ctype]
        name = struct.ctype.removeprefix("cl_").title().replace("_", "")
        described = [f'("{field.name}", {type_of(field.ctype)})' for field in fields]
        body = layout.indented(layout.listed("_fields_ = [", described, "]"))
        self.unit.declarations[name] = ["", "", f"class {name}(Structure):", *body, "", ""]
        values = [
            f"{field.name}={text}"
            for field, value in zip(fields, struct.fields, strict=True)
            if (text := self._operand(value, field.ctype, stem)) not in ("0", "None")
        ]
        return self._value(stem, name, values)

    def _room(self, room: s.Room, stem: str) -> str:
        unit = self.unit
        binds = [(i, name) for i, name in enumerate(room.binds[: room.count]) if name in unit.survey.used]
        maker = f"({type_of(room.ctype)} * {max(room.count, unit.survey.sizes_needed[room.name], 1)})()"
        is_status = self.step.polls_status and self.step.function.param(stem).kind is Kind.INFO
        if not (binds or room.name or is_status):
            return maker
        name = (
            unit.assignee(room.name) if room.name else unit.names.fresh("status" if is_status else "returned")
        )
        unit.add(f"{name} = {maker}")
        self.status = f"{name}[0]" if is_status else self.status
        is_borrowed = self.step.function.param(stem).kind is Kind.INFO  # a query hands over no reference
        for i, variable in binds:
            assert variable
            binding = f"{unit.assignee(variable)} = {wrapped(unit, variable, f'{name}[{i}]', is_borrowed)}"
            is_remade = unit.survey.made[variable] > 1 and not self.step.checked
            self.afterwards += [f"if {name}[{i}]:", layout.INDENT + binding] if is_remade else [binding]
        return name
