"""Host memory, as numpy arrays."""

from clmin.api.answers import ELEMENTS, FLOATS
from clmin.plan import steps as s
from clmin.render import layout
from clmin.render.contents import Contents, DataFile, Part, Values
from clmin.render.patterns import contents_of, expected_contents
from clmin.render.placement import Placement, placement_of
from clmin.render.python import syntax
from clmin.render.python.unit import Style, Unit
from clmin.trace.values import Memory, Ref

_LONGEST_LITERAL = 16  # elements in an array that is written out with its zeros


def block(unit: Unit, operand: s.Block, stem: str = "data") -> str:
    memory = operand.memory
    variable = memory.name if memory.name in unit.survey.used else ""
    is_own_variable = unit.survey.made[variable] == 1
    name = unit.names.of(variable) if is_own_variable else unit.names.fresh(stem)
    unit.run_once(
        _array(unit, name, contents_of(memory, unit.withholding), placement_of(memory, unit.plan.guard_pages))
    )
    if variable and not is_own_variable:
        unit.add(f"{unit.assignee(variable)} = {name}")
    _store_pointers(unit, name, memory)
    return name


def _array(unit: Unit, name: str, contents: Contents, placement: Placement | None) -> list[str]:
    dtype, size = f"np.{contents.element}", contents.count * contents.width
    only = contents.parts[0] if len(contents.parts) == 1 else None
    if placement:
        total = placement.before + size + placement.after
        if placement.guard:
            unit.needs_ctypes("only the C library can make a page unreadable")
        pages = f"allocate_guarded({total}, {placement.guard})" if placement.guard else f"allocate({total})"
        part = "" if total == size else f"[{placement.before}:{placement.before + size}]"
        lines = [f"{name} = {pages}{part}.view({dtype})"]
    elif isinstance(only, Values) and (contents.leaves_no_zeros or contents.count <= _LONGEST_LITERAL):
        values = ["0"] * contents.count
        values[only.start : only.start + len(only.values)] = only.values
        return layout.listed(f"{name} = np.array([", values, f"], {dtype})")
    else:
        lines = [f"{name} = np.zeros({contents.count}, {dtype})"]
    return lines + [line for part in contents.parts for line in _fill(unit, name, contents, part)]


def _fill(unit: Unit, name: str, contents: Contents, part: Part) -> list[str]:
    def place(start: int, count: int) -> str:
        return f"{name}[:]" if count == contents.count else f"{name}[{start}:{start + count}]"

    if isinstance(part, DataFile):
        unit.data_files[part.name] = part.content
        to = place(part.offset // contents.width, len(part.content) // contents.width)
        return [f'{to} = np.fromfile("{part.name}", np.{contents.element})']
    if isinstance(part, Values):
        if len(part.values) == 1:
            return [f"{name}[{part.start}] = {part.values[0]}"]
        return layout.listed(f"{place(part.start, len(part.values))} = [", part.values, "]")
    to = place(part.start, part.count)
    if len(part.values) == 1:
        return [f"{to} = {part.values[0]}"]
    return layout.listed(f"{to} = np.resize(np.array([", part.values, f"], {name}.dtype), {part.count})")


def _store_pointers(unit: Unit, name: str, memory: Memory) -> None:
    for offset, ref in memory.pointers:
        unit.add(f"store_pointer({name}, {offset}, {unit.address(ref)})")


def view(unit: Unit, ref: Ref, size: int | None = None) -> str:
    """The bytes of a variable that is an array."""
    whole = unit.name(ref.name) + ".view(np.uint8)" * (unit.kind(ref.name) == "host")
    end = "" if size is None else ref.offset + size
    return f"{whole}[{ref.offset or ''}:{end}]" if ref.offset or size is not None else whole


def _bytes_at(unit: Unit, ref: Ref, size: int) -> str:
    # An array would clip an overrun that the C repro makes.
    if unit.is_array(ref.name) and unit.style is not Style.CTYPES:
        return view(unit, ref, size)
    unit.needs_ctypes("the memory is not an array")
    return f"memory_at({unit.address(ref)}, {size})"


def store(unit: Unit, step: s.Store) -> None:
    contents = contents_of(step.data, unit.withholding, step.to.offset)
    target = _bytes_at(unit, step.to, step.data.size)
    if not contents.parts and not step.data.pointers:
        unit.add(f"{target}.fill(0)")
        return
    name = unit.names.fresh("contents")
    unit.add(f"{name} = {target}.view(np.{contents.element})")
    if not contents.leaves_no_zeros:
        unit.add(f"{name}[:] = 0")
    unit.add(*(line for part in contents.parts for line in _fill(unit, name, contents, part)))
    _store_pointers(unit, name, step.data)


def expect(unit: Unit, step: s.Expect) -> None:
    contents, first, at = expected_contents(step, unit.withholding)
    name, element = unit.names.fresh("expected"), ELEMENTS[step.type]
    if step.other:
        expected = f"{_bytes_at(unit, step.other, step.data.size)}.view(np.{element})"
    else:
        unit.run_once(_array(unit, name, contents, None))
        expected = name + f".view(np.{element})" * (contents.element != element)
    arguments = [_bytes_at(unit, at, (first + contents.count) * contents.width), str(first), expected]
    if step.spelled and not unit.withholding.is_private_data(step.data):
        unit.add(*syntax.comment(f"Expected: {step.spelled}"))
    if step.type in FLOATS or step.slack:
        unit.add(*syntax.call("expect_close", [*arguments, *map(syntax.real, (step.tolerance, step.slack))]))
    else:
        unit.add(*syntax.call("expect_equal", arguments))
