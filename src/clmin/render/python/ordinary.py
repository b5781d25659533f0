"""One OpenCL call as ordinary pyopencl, keeping alive what pyopencl would release too soon."""

from clmin.api.constants import CL, EXTENSION_VALUES
from clmin.api.model import HANDLE_QUERIES, Kind, Role
from clmin.plan import steps as s
from clmin.render import layout
from clmin.render.python.arguments import Arguments, Expression
from clmin.render.python.commands import COMMANDS, svm_map_name
from clmin.render.python.objects import OBJECTS, retain
from clmin.render.python.references import is_counting
from clmin.render.python.unit import Inexpressible, Unit
from clmin.render.survey import operands_of

_TRANSLATIONS = OBJECTS | COMMANDS
_LIST_QUERIES = (CL.CONTEXT_DEVICES, CL.PROGRAM_DEVICES, CL.PROGRAM_BINARIES)


def invoke(unit: Unit, step: s.Invoke, remark: list[str]) -> None:
    call = Arguments(unit, step)
    _refuse_odd_operands(call)
    if is_counting(step) and not step.function.extension:
        lines, afterwards = _count(call), list[str]()
    elif step.function.name in _TRANSLATIONS:
        lines, afterwards = _statement(call, _TRANSLATIONS[step.function.name](call))
    else:
        raise Inexpressible(f"pyopencl has no plain way to call {step.function.name}")
    lines = layout.with_remark(lines, remark, "  ") + afterwards
    if unit.plan.watched_error is not None:
        may_fail = "" if step.checked else ", may_fail=True"
        lines = [f'with watching("{step.function.name}"{may_fail}):', *layout.indented(lines)]
    elif not step.checked and step.function.returns != "void" and not is_counting(step):
        lines = ["with contextlib.suppress(cl.Error):", *layout.indented(lines)]
    unit.add(*lines)


def _refuse_odd_operands(call: Arguments) -> None:
    is_checked_query = call.function.role is Role.QUERY and any(
        isinstance(operand, s.Block) and operand.memory.name for operand in call.step.operands
    )
    if call.step.expected is not None or is_checked_query:
        raise Inexpressible("it is the driver's own answer that is checked, and not pyopencl's")
    if any(
        isinstance(item, s.Number) and item.spelled in EXTENSION_VALUES for item in operands_of(call.step)
    ):
        raise Inexpressible("pyopencl may lack the extension")
    for param, operand in zip(call.function.params, call.step.operands, strict=True):
        if isinstance(operand, s.Number) and param.kind not in (Kind.NUMBER, Kind.USER_DATA, Kind.OPAQUE):
            raise call.refusal(param.name)
        if isinstance(operand, s.CallbackAddress) and operand.signature != "event":
            # A context's error callback that does nothing can be left out.
            is_idle = operand.signature == "error" and operand.name not in call.unit.survey.callback_lanes
            if not is_idle:
                raise call.refusal("callback")


def _count(call: Arguments) -> list[str]:
    unit, step, references = call.unit, call.step, call.unit.references
    param = step.function.params[0]
    name = call.handle(param.name)
    if step.function.role is Role.RETAIN:
        if step.call_id not in references.undone:
            return _lines(retain(call), "", keeps=True)
        return _lines(retain(call), unit.assigned(unit.reference_name(step.call_id)) + " = ", keeps=False)
    if step.call_id in references.retain_of:
        if references.retain_of[step.call_id] in unit.direct:
            raise Inexpressible("pyopencl does not hold this reference")
        name = unit.reference_name(references.retain_of[step.call_id])
    elif step.call_id in references.too_early:
        raise Inexpressible("pyopencl cannot use an object after its release")
    return [f"{name}.release()" if param.of == "mem" else f"del {unit.assigned(name)}"]


def _lines(expression: Expression, target: str, keeps: bool, suffix: str = "") -> list[str]:
    opening, closing = f"{expression.function}(", ")" + suffix
    if keeps:
        opening, closing = "keep(" + opening, closing + ")"
    return layout.listed(target + opening, expression.arguments, closing, layout.STATEMENT_WIDTH - 4)


def _statement(call: Arguments, expression: Expression) -> tuple[list[str], list[str]]:
    """The call, and the lines that take its result apart."""
    unit, step, function = call.unit, call.step, call.function
    if step.polls:
        status = f"{call.handle('event')}.command_execution_status"
        watch = [f'watch("{function.name}", {status})'] * (unit.plan.watched_error is not None)
        return [f"while {status} > cl.command_execution_status.COMPLETE:"], [layout.INDENT + "pass", *watch]
    made = _made(step)
    event = next((name for _, name in made), "") if function.role is Role.ENQUEUE else ""
    if function.name == "clEnqueueSVMMap":
        name = unit.assigned(svm_map_name(call))
        return _lines(expression, f"{name} = ", True), [
            f"{unit.assignee(event)} = {name}.event"
        ] if event else []
    if function.creates == "map":
        targets = [unit.assignee(name) if name else "_" for name in (step.result, event)]
        targets += ["_", "_"] * (function.name == "clEnqueueMapImage")
        return _lines(
            expression, ", ".join(targets) + " = ", not step.result or _must_keep(unit, step.result, event)
        ), []
    is_list = function.role is not Role.ENQUEUE and (
        "param_name" not in function.index or call.value("param_name") in _LIST_QUERIES
    )
    if made and is_list and not function.creates:
        keeps = function.role is Role.CREATE and (len(made) > 1 or _must_keep(unit, made[0][1]))
        if len(made) == 1:
            return _lines(expression, f"{unit.assignee(made[0][1])} = ", keeps, f"[{made[0][0]}]"), []
        found = unit.names.fresh("found")
        return _lines(expression, f"{found} = ", keeps), [
            f"{unit.assignee(name)} = {found}[{i}]" for i, name in made
        ]
    is_query = made and function.role is Role.QUERY
    if is_query and call.value("param_name") not in (*HANDLE_QUERIES, CL.PROGRAM_BINARY_SIZES):
        raise call.refusal("query")
    variable = step.result or next((name for _, name in made), "")
    keeps = expression.waits_when_dropped or _must_keep(unit, variable)
    return _lines(expression, f"{unit.assignee(variable)} = " if variable else "", keeps), []


def _must_keep(unit: Unit, *variables: str) -> bool:
    return any(variable and unit.would_be_collected(variable) for variable in variables)


def _made(step: s.Invoke) -> list[tuple[int, str]]:
    """What comes back through pointers, with the index of each."""
    made = []
    for operand in operands_of(step):
        if isinstance(operand, s.Room):
            made += [(i, name) for i, name in enumerate(operand.binds or [operand.name]) if name]
        elif isinstance(operand, s.BinaryRoom):
            made.append((operand.index, operand.name))
    return made
