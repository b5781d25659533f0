"""Writes the OpenCL C function that stands in for one operation, and does what its row of the table says."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from clmin.api.builtins import Operation
from clmin.kernel.facts.ir import Instruction, lanes_of
from clmin.kernel.facts.mangling import Parameter, demangled
from clmin.kernel.facts.operations import FLOAT_TYPES, name_of
from clmin.kernel.facts.pointers import IR_TYPES

_C_TYPES = {ir_type: name for name, ir_type in IR_TYPES.items()} | {"i1": "char", "void": "void"}
_UNSIGNED_RESULT = re.compile(r"udiv|urem|fptoui|convert_u.*")
_COMPARISONS = {"oeq": "==", "une": "!=", "ogt": ">", "oge": ">=", "olt": "<", "ole": "<="}
_BITS = {"char": 8, "short": 16, "int": 32, "long": 64}


def _from_ir(ir_type: str, is_unsigned: bool) -> Parameter:
    scalar, lanes = lanes_of(ir_type)
    return Parameter("u" * is_unsigned + _C_TYPES[scalar], lanes)


def _lane(name: str, of: Parameter, lane: int) -> str:
    return f"{name}.s{min(lane, of.lanes - 1):x}" if of.lanes > 1 and not of.space else name


@dataclass(frozen=True)
class Wrapper:
    name: str
    row: Operation
    result: Parameter
    parameters: tuple[Parameter, ...]
    predicate: str = ""

    @classmethod
    def of(cls, instruction: Instruction, row: Operation) -> "Wrapper":
        """Raises KeyError for an operation on types that OpenCL C lacks."""
        name = name_of(instruction)
        is_unsigned = bool(_UNSIGNED_RESULT.fullmatch(name))
        own = (_from_ir(each.type, name in ("udiv", "urem")) for each in instruction.operands)
        result = _from_ir(instruction.type, is_unsigned)
        result = result._replace(scalar="char") if instruction.predicate else result
        parameters = demangled(instruction.callee)[1] or tuple(own)
        predicate = instruction.predicate and _COMPARISONS[instruction.predicate]
        return cls(name, row, result, parameters, predicate)

    def _macros(self) -> dict[str, str]:
        """Returns those that the table uses, and that depend on the types."""
        result = self.result
        bits = _BITS.get(result.scalar.removeprefix("u"), 0)
        is_unsigned = result.scalar.startswith("u")
        least, end = (0, 2.0**bits) if is_unsigned else (-(2.0 ** (bits - 1)), 2.0 ** (bits - 1))
        return {
            "EPSILON": "DBL_EPSILON" if result.scalar == "double" else "FLT_EPSILON",
            "IS_DOUBLE": str(int(result.scalar == "double")),
            "LEAST": f"({result.scalar})(1UL << {bits - 1})",
            "CONVERTED(x)": f"convert_{result}(x)",
            "REINTERPRETED(x)": f"as_{result}(x)",
            "COMPARED(x, y)": f"convert_{result}((x) {self.predicate} (y))",
            "FITS(x)": f"(trunc((double)(x)) >= {least} && (double)(x) < {end})",
            "IS_OUTSIDE": self._is_outside(),
        }

    def _is_outside(self) -> str:
        """Only a sampler has an addressing mode. A read clamps an array's index, and a write does not."""
        if not (self.parameters and (image := re.search(r"image(\d)d(_array)?", self.parameters[0].scalar))):
            return "0"
        has_sampler = self.parameters[1].scalar == "sampler_t"
        name, of = self._values()[0]
        extents = ["width", "height", "depth"][: int(image[1])]
        extents += ["array_size"] * bool(image[2] and self.result.scalar == "void")
        places = {extent: _lane(f"{name}_", of, lane) for lane, extent in enumerate(extents)}
        inside = " && ".join(f"{x} >= 0 && {x} < get_image_{extent}(a_)" for extent, x in places.items())
        return f"({'MAY_LACK_ADDRESSING' if has_sampler else 1} && !({inside}))"

    def _values(self) -> list[tuple[str, Parameter]]:
        pairs = zip("abcd", self.parameters, strict=False)
        return [(name, of) for name, of in pairs if not of.space and not of.scalar.endswith("_t")]

    def _for_lane(self, lane: int) -> Iterator[str]:
        row, result = self.row, _lane("r_", self.result, lane)
        for name, of in (*self._values(), *[("r", self.result)] * (self.result.scalar != "void")):
            yield f"{of.scalar} {name} = {_lane(f'{name}_', of, lane)};"
        if row.has_conditions:
            yield f"if ({row.open_if or row.forbidden_if}) report(site);"
        if row.edge:
            yield f"if (seed) report_edge(site, {row.edge});"
        if self.result.scalar in FLOAT_TYPES and lane < self.result.lanes and self.name != "bitcast":
            choice = f"(Choice){{seed, site * 16 + {lane}}}"
            yield f"if (seed) {result} = rounded(r, {row.ulps}, {row.absolute}, {choice});"

    def _body(self) -> Iterator[str]:
        names = "abcd"[: len(self.parameters)]
        floats = [
            _lane(f"{name}_", of, lane)
            for name, of in self._values()
            if of.scalar in FLOAT_TYPES
            for lane in range(of.lanes)
        ]
        yield "Choice choice = {seed, site * 16}; double largest = 0;"
        for value in floats:
            yield f"if (seed) {value} = flushed({value}, choice);"
            yield f"largest = fmax(largest, (double)fabs({value}));"
        yield from (f"#define {name} {name}_" for name in names)
        value = self.row.value or f"{self.name}({', '.join(names)})"
        # IR does not say whether a result is signed, so the built-in's own type is taken.
        kind = self.result if self.row.value else "__auto_type"
        yield f"{value};" if self.result.scalar == "void" else f"{kind} r_ = {value};"
        yield from (f"#undef {name}" for name in names)
        # An operation that joins or splits lanes has its conditions on those of its operands.
        widths = [of.lanes for _, of in self._values()] + [self.result.lanes] * (self.name != "bitcast")
        for lane in range(max(widths)):
            yield f"{{ {' '.join(self._for_lane(lane))} }}"
        yield "" if self.result.scalar == "void" else f"return as_{self.result}(r_);"

    def source(self, symbol: str) -> str:
        macros = self._macros()
        parameters = [f"{of} {name}_" for name, of in zip("abcd", self.parameters, strict=False)]
        parameters.append("int site, uint seed, int is_mirrored")
        return "\n".join(
            (
                *(f"#define {name} {text}" for name, text in macros.items()),
                f"{self.result} {symbol}({', '.join(parameters)}) {{",
                *self._body(),
                "}",
                *(f"#undef {name.partition('(')[0]}" for name in macros),
            )
        )
