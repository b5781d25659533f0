"""Host memory: its storage, its contents, and the checks on it."""

from dataclasses import dataclass, replace

from clmin.api.answers import FLOATS
from clmin.plan import steps as s
from clmin.render import layout
from clmin.render.c import syntax
from clmin.render.c.routines import Scope
from clmin.render.c.unit import Unit
from clmin.render.contents import Contents, DataFile, Pattern, Values
from clmin.render.patterns import contents_of, expected_contents, scalar_of
from clmin.render.placement import Placement, placement_of
from clmin.trace.values import Memory, Ref

_LARGEST_STATIC = 16 << 20
_ALL_STATIC = 256 << 20  # well within what a linker can address
_LARGEST_INITIALISED = 64 << 10  # an initialiser puts the whole array in the executable
_MOST_ASSIGNMENTS = 3


@dataclass(frozen=True)
class Argument:
    text: str
    size: tuple[int, str] | None = None  # the bytes behind it, and a way to say that with sizeof


def block(unit: Unit, operand: s.Block, stem: str, as_scalar: bool) -> Argument:
    memory = operand.memory
    variable = memory.name if memory.name in unit.shown else ""
    placement = placement_of(memory, unit.plan.guard_pages)
    scalar = (
        scalar_of(memory, unit.withholding)
        if as_scalar and not (variable or placement or operand.outlives_call)
        else None
    )
    if scalar:
        ctype, name = syntax.ELEMENT_TYPES[scalar[0]], unit.names.fresh(stem)
        unit.add(f"{ctype} {name} = {scalar[1]};")
        return Argument(f"&{name}", (memory.size, f"sizeof {name}"))
    is_own_variable = unit.survey.made[variable] == 1 and not unit.is_declared(variable)
    if variable and unit.survey.reach[variable] > memory.length:
        placement = placement or Placement()  # a compiler refuses an overrun that it can see
    name = unit.names.of(variable) if is_own_variable else unit.names.fresh(stem)
    contents = contents_of(memory, unit.withholding)
    is_shared = is_own_variable and unit.scopes[variable] is Scope.FILE
    is_array = _storage(unit, name, contents, placement, is_shared)
    if is_own_variable:
        unit.adopt(variable, syntax.ELEMENT_TYPES[contents.element], is_array)
    elif variable:
        unit.add(f"{unit.assignee(variable)} = (void *){name};")
    _store_pointers(unit, name, memory)
    return Argument(name, (memory.length, f"sizeof {name}") if is_array and memory.length else None)


def fits_static(unit: Unit, size: int) -> bool:
    if size > _LARGEST_STATIC or (size > 4096 and unit.static_bytes + size > _ALL_STATIC):
        return False
    unit.static_bytes += size
    return True


def _storage(unit: Unit, name: str, contents: Contents, placement: Placement | None, is_shared: bool) -> bool:
    """Declares and fills a block; says whether it became an array."""
    ctype, parts = syntax.ELEMENT_TYPES[contents.element], contents.parts
    size = contents.count * contents.width
    is_array = not placement and fits_static(unit, size)
    if is_array:
        declaration = f"static {ctype} {name}[{contents.count or 1}]"
        first = parts[0] if parts else None
        if isinstance(first, Values) and first.start <= 4 and size <= _LARGEST_INITIALISED:
            values = ["0"] * first.start + list(first.values)
            unit.declare_once(layout.listed(declaration + " = {", values, "};"), is_shared)
            parts = parts[1:]
        else:
            unit.declare_once([declaration + ";"], is_shared)
    elif is_shared or unit.body.repeats:
        unit.file_scope.append(f"static {ctype} *{name};")
        unit.run_once([f"{name} = {_allocation(unit, size, placement)};"])
    else:
        unit.run_once([f"{ctype} *{name} = {_allocation(unit, size, placement)};"])
    unit.run_once([line for part in parts for line in _fill(unit, name, ctype, part)])
    return is_array


def _allocation(unit: Unit, size: int, placement: Placement | None) -> str:
    placement = placement or Placement()
    unit.largest_allocation = max(unit.largest_allocation, size)
    total = syntax.size(placement.before + size + placement.after)
    pages = f"allocate_guarded({total}, {placement.guard})" if placement.guard else f"allocate({total})"
    return f"(void *)((char *){pages} + {placement.before})" if placement.before else pages


def _fill(unit: Unit, name: str, ctype: str, part: Values | Pattern | DataFile) -> list[str]:
    if isinstance(part, DataFile):
        unit.data_files[part.name] = part.content
        return [f'load_file({_at(name, part.offset)}, {len(part.content)}, "{part.name}");']
    if isinstance(part, Values) and len(part.values) <= _MOST_ASSIGNMENTS:
        return [f"{name}[{part.start + i}] = {value};" for i, value in enumerate(part.values)]
    if isinstance(part, Values):
        source = unit.names.fresh("values")
        to = f"&{name}[{part.start}]" if part.start else name
        copy = f"memcpy({to}, {source}, sizeof {source});"
        return [*layout.listed(f"static const {ctype} {source}[] = {{", part.values, "};"), copy]
    lines, value = [], part.values[0]
    if len(part.values) > 1:
        source = unit.names.fresh("pattern")
        lines = layout.listed(f"static const {ctype} {source}[] = {{", part.values, "};")
        value = f"{source}[i % {len(part.values)}]"
    index = f"{part.start} + i" if part.start else "i"
    return [*lines, f"for (size_t i = 0; i < {syntax.size(part.count)}; i++) {name}[{index}] = {value};"]


def _at(name: str, offset: int) -> str:
    return f"(char *){name} + {syntax.size(offset)}" if offset else name


def _store_pointers(unit: Unit, name: str, memory: Memory) -> None:
    for offset, ref in memory.pointers:
        address = unit.reference(ref)
        source = f"&(void *){{{address}}}" if ref.offset or ref.name in unit.arrays else f"&{address}"
        # A 32-bit trace can end a block with a pointer that would not fit here.
        size = "sizeof(void *)" if offset + 8 <= memory.length else "4"
        unit.add(*layout.listed("memcpy(", [_at(name, offset), source, size], ");"))


def store(unit: Unit, step: s.Store) -> None:
    if not step.data.size:
        unit.add(f"(void){unit.reference(Ref(step.to.name))};")
        return
    contents = contents_of(step.data, unit.withholding, step.to.offset)
    ctype, name = syntax.ELEMENT_TYPES[contents.element], unit.reference(step.to)
    if contents.parts or step.data.pointers:
        address, name = name, unit.names.fresh("contents")
        unit.add(f"{ctype} *{name} = (void *){f'({address})' if step.to.offset else address};")
    if not contents.leaves_no_zeros:
        unit.add(f"memset({name}, 0, {syntax.size(step.data.size)});")
    unit.add(*(line for part in contents.parts for line in _fill(unit, name, ctype, part)))
    _store_pointers(unit, name, step.data)


def expect(unit: Unit, step: s.Expect) -> None:
    contents, first, at = expected_contents(step, unit.withholding)
    if step.spelled and not unit.withholding.is_private_data(step.data):
        contents = replace(contents, parts=(Values(0, (step.spelled.replace("|", " | "),)),))
    if step.other:
        name = unit.reference(step.other, f"const cl_{step.type.replace('byte', 'uchar')} *")
    else:
        _storage(unit, name := unit.names.fresh("expected"), contents, None, is_shared=False)
    is_near = step.type in FLOATS or step.slack > 0
    arguments = [unit.reference(at), syntax.size(first), name, syntax.size(contents.count)]
    arguments += map(syntax.real, (step.tolerance, step.slack) if is_near else ())
    unit.add(*layout.listed(f"expect_{step.type}s{'_near' * is_near}(", arguments, ");"))
