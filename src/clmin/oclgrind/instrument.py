"""The one way to instrument a kernel: its IR calls a wrapper in place of each operation that needs one.

A wrapper reports operands for which the result is not defined. With a seed it also makes any error that is
allowed, and reports how near its operands are to a jump in the result.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

from clmin.api.builtins import Operation
from clmin.kernel.facts import compiler
from clmin.kernel.facts.findings import Freedom
from clmin.kernel.facts.ir import Function, Instruction, Module, address_space, is_pointer, lanes_of, linked
from clmin.kernel.facts.operations import atomics_commute, is_on_floats, row_of
from clmin.oclgrind.lanes import narrowed_accesses
from clmin.oclgrind.wrappers import Wrapper

_RUNTIME = files("clmin.oclgrind").joinpath("runtime.cl").read_text()
_MARK = re.compile("\x01clmin(\\d+)(?: ([^\x02]*))?\x02")
_LANE_OPERATION = re.compile(r"= (?:shufflevector|insertelement) .*")
_LOCAL = 3  # its address space
_LOCAL_VARIABLE = re.compile(r".*addrspace\(3\) global (.*) (?:undef|poison),.*")
# As any type, the second is a large positive number, and neither an infinity nor a NaN.
FILLS = (0x00, 0x4B)


@dataclass(frozen=True)
class Choices:
    """How one run uses the freedoms that it is given."""

    freedoms: Freedom = Freedom.NONE
    seed: int = 0  # from 1

    @property
    def fill(self) -> int:
        return FILLS[self.seed % 2]


class Setting(NamedTuple):
    """What the table needs to know of the device and the calls. Each is a macro there."""

    may_flush: bool  # denormals to zero
    has_free_groups: bool  # a launch leaves the size of its groups to the driver
    may_lack_addressing: bool  # a sampler may
    image_step: float  # how far a float that went through an image may be off
    sub_group_size: int  # that every kernel requires, or 0
    local_bytes: int  # that every argument in local memory has, at least


class Site(NamedTuple):
    instruction: Instruction
    function: Function
    row: Operation


def marks_in(printed: str) -> tuple[list[tuple[int, float | None]], str]:
    """Returns each site that reported, with its distance from a jump if it gave one; and all other output."""
    marks = [(int(site), float(distance) if distance else None) for site, distance in _MARK.findall(printed)]
    return marks, _MARK.sub("", printed)


def sites_in(module: Module, functions: Sequence[Function]) -> list[Site]:
    do_commute = atomics_commute(functions)
    rows = (
        (each, function, row_of(each, do_commute))
        for function in functions
        for each in function.instructions
        if each.callee not in module.functions
    )
    return [Site(each, f, row) for each, f, row in rows if row and (row != Operation() or _may_flush(each))]


def _may_flush(instruction: Instruction) -> bool:
    return is_on_floats(instruction) and instruction.type != "void"


def _size_of(ir_type: str) -> str:
    return f"ptrtoint ({ir_type}* getelementptr ({ir_type}, {ir_type}* null, i32 1) to i64)"


def _call(symbol: str, kind: str, arguments: Sequence[tuple[str, str]]) -> str:
    return f"call spir_func {kind} @{symbol}({', '.join(map(' '.join, arguments))})"


class _Rewriter:
    def __init__(self, module: Module, choices: Choices) -> None:
        self._module, self._choices = module, choices
        self.rows = list(module.rows)
        self.wrappers: dict[Wrapper, str] = {}

    def wrap(self, number: int, site: Site) -> None:
        each, freedoms = site.instruction, self._choices.freedoms
        seed = self._choices.seed * (Freedom.ROUNDING in freedoms)
        is_own_built_in = each.callee.startswith("@_Z") and site.row.value
        if not (seed or site.row.has_conditions or is_own_built_in):
            return
        symbol = self.wrappers.setdefault(Wrapper.of(each, site.row), f"clmin_{len(self.wrappers)}")
        is_mirrored = Freedom.ORDER in freedoms and self._choices.seed % 2
        arguments = [(x.type, x.value) for x in each.operands] + [
            ("i32", str(int(n))) for n in (number, seed, is_mirrored)
        ]
        place = "".join(re.findall(r", !dbg !\d+", each.metadata))
        if each.opcode != "fcmp" and each.type != "i1":
            self.rows[each.row] = (
                f"  {each.result and f'{each.result} = '}{_call(symbol, each.type, arguments)}{place}"
            )
            return
        # OpenCL C has no type of one bit.
        wide = f"<{lanes} x i8>" if (lanes := lanes_of(each.type)[1]) > 1 else "i8"
        self.rows[each.row] = (
            f"  %clmin.{number} = {_call(symbol, wide, arguments)}{place}\n"
            f"  {each.result} = icmp ne {wide} %clmin.{number}, zeroinitializer{place}"
        )

    def _fill(self, space: str, row: int, pointer: tuple[str, str], size: str) -> None:
        bytes_type = "i8 addrspace(3)*" if space == "local" else "i8*"
        name = f"%clmin.fill.{row}.{len(self.rows[row])}"
        call = _call(
            f"clmin_fill_{space}",
            "void",
            [(bytes_type, name), ("i64", size), ("i32", str(self._choices.fill))],
        )
        self.rows[row] += f"\n  {name} = bitcast {' '.join(pointer)} to {bytes_type}\n  {call}"

    def fill_unwritten(self, function: Function, local_bytes: int) -> None:
        for each in function.instructions:
            if each.opcode == "alloca":
                self._fill("private", each.row, (f"{each.type}*", each.result), _size_of(each.type))
        start = function.instructions[0].row - 1
        for name, definition in self._module.definitions.items() if function.is_kernel else ():
            if name.startswith(f"{function.name}.") and (variable := _LOCAL_VARIABLE.fullmatch(definition)):
                self._fill("local", start, (f"{variable[1]} addrspace(3)*", name), _size_of(variable[1]))
        for parameter in function.parameters if function.is_kernel else ():
            if is_pointer(parameter.type) and address_space(parameter.type) == _LOCAL:
                self._fill("local", start, parameter[:2], str(local_bytes))


def _without_undefined_lanes(row: re.Match[str]) -> str:
    """They crash Oclgrind's tracking of unwritten values. The allow-list has found any that is used."""
    return re.sub(r"\b(?:undef|poison)\b", "zeroinitializer", row[0])


def instrumented(
    module: Module, sites: dict[int, Site], setting: Setting, choices: Choices, pointer_bits: int
) -> bytes:
    """Returns bitcode. `sites` has the number by which each reports. Raises NotCompiled."""
    rewriter = _Rewriter(module, choices)
    for number, site in sites.items():
        try:
            rewriter.wrap(number, site)
        except KeyError as lack:
            raise compiler.NotCompiled(f"clmin cannot watch {site.instruction.opcode} with {lack}") from None
    for function in module.functions.values():
        for row, text in narrowed_accesses(function):
            rewriter.rows[row] = text
        if Freedom.UNWRITTEN in choices.freedoms:
            rewriter.fill_unwritten(function, setting.local_bytes)
    macros = (f"#define {name.upper()} {value + 0}" for name, value in setting._asdict().items())
    wrappers = (wrapper.source(symbol) for wrapper, symbol in rewriter.wrappers.items())
    library = compiler.library_ir("\n".join((*macros, _RUNTIME, *wrappers)), pointer_bits)
    text = _LANE_OPERATION.sub(_without_undefined_lanes, linked(rewriter.rows, library))
    return compiler.assembled(text, pointer_bits)
