"""One program as a compiler sees it, with all that can be found in it without a run."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from posixpath import basename

from clmin.kernel.facts import allow_list, compiler
from clmin.kernel.facts.compiler import Diagnostic, Dialect, NotCompiled, Unit
from clmin.kernel.facts.findings import KernelFinding, Level, Position, open_value
from clmin.kernel.facts.ir import Function, Instruction, Module
from clmin.kernel.facts.operations import is_on_floats
from clmin.kernel.facts.pointers import GAP, STRUCT, Binding, PointerAnalysis

ILLEGAL = KernelFinding("is not legal OpenCL C for this device, as clang finds an error", Level.UNLISTED)

# Oclgrind runs no generic pointers. A program that compiles without them means the same with them.
_NEED_GENERIC = ("__opencl_c_generic_address_space", "__opencl_c_pipes", "__opencl_c_device_enqueue")
# clang's quick table of built-ins lacks some, such as vload_half on a device without cl_khr_fp16.
_WHOLE_HEADER = ("-cl-no-stdinc", "-Xclang", "-finclude-default-header")
_ASKS_A_SIZE = re.compile(r"sizeof|[aA]lignof")
_parsed = lru_cache(maxsize=8)(Module)


def _dialects(unit: Unit, device: Dialect) -> list[Dialect]:
    """Returns ways to compile for the device, the one that is quickest and that Oclgrind can run first."""
    extensions = tuple(name for name in device.extensions if name not in _NEED_GENERIC)
    plain = replace(
        device, extensions=extensions, arguments=("-cl-std=CL3.0",) * ("-cl-std=CL2" in unit.options)
    )
    ways = [plain, replace(plain, arguments=(*plain.arguments, *_WHOLE_HEADER))]
    return ways + [replace(device, arguments=_WHOLE_HEADER)] * bool(re.search("-cl-std=CL[23]", unit.options))


def position_in(unit: Unit | None, file: str, line: int, kernel: str = "") -> Position:
    if not unit or basename(file) != unit.name:
        return Position(kernel, basename(file), line if unit else 0)
    return Position(kernel, "", line, "".join(unit.text.split("\n")[line - 1 : line]).strip())


@dataclass(frozen=True, eq=False)
class CompiledProgram:
    ir: str
    warnings: tuple[Diagnostic, ...] = ()
    unit: Unit | None = None  # None for SPIR-V
    dialect: Dialect = Dialect()  # noqa: RUF009
    launched: frozenset[str] = frozenset()  # the names of its kernels; "" stands for any
    bindings: frozenset[Binding] = frozenset()

    @classmethod
    def of(cls, unit: Unit, dialect: Dialect) -> "CompiledProgram":
        """Raises NotCompiled."""
        *others, last = _dialects(unit, dialect)
        for each in others:
            with suppress(NotCompiled):
                return cls(*compiler.to_ir(unit, each), unit, each)
        return cls(*compiler.to_ir(unit, last), unit, last)

    @property
    def module(self) -> Module:
        return _parsed(self.ir)

    @cached_property
    def functions(self) -> list[Function]:
        """Those that a launch may run."""
        return self.module.reached_from(self.launched) if self.launched else []

    @cached_property
    def pointers(self) -> PointerAnalysis:
        return PointerAnalysis(self.module, self.functions, self.bindings)

    @property
    def has_floats(self) -> bool:
        instructions = (each for function in self.functions for each in function.instructions)
        return any(is_on_floats(each) and each.opcode != "store" for each in instructions)

    def placed(self, finding: KernelFinding, instruction: Instruction) -> KernelFinding:
        kernels = [function.name[1:] for function in self.functions if function.is_kernel]
        kernel = kernels[0] if len(kernels) == 1 else ""
        return replace(finding, position=position_in(self.unit, *self.module.place(instruction), kernel))

    def findings(self) -> Iterator[KernelFinding]:
        """Of a program that never runs, only that it is legal matters."""
        yield from (self.placed(*each) for each in allow_list.recursion(list(self.module.functions.values())))
        if self.unit and self.launched:
            yield from self._about_source(self.unit)
        yield from (self.placed(*each) for each in allow_list.not_listed(self.module, self.functions))
        yield from (self.placed(open_value(what), each) for what, each in self.pointers.mixed_accesses())

    def _about_source(self, unit: Unit) -> Iterator[KernelFinding]:
        """Yields what does not show in the IR."""
        for warning in (each for each in self.warnings if each.warning != compiler.PADDED):
            position = position_in(unit, warning.file, warning.line)
            yield replace(allow_list.about_warning(warning), position=position)
        if _ASKS_A_SIZE.search(unit.whole_text + unit.options):
            yield from allow_list.about_sizes(compiler.syntax_tree(unit, self.dialect))

    def may_be_padding(self, index: int) -> bool:
        """Whether that element of a buffer which its kernels write may have no value."""
        shapes = self.pointers.written_shapes()
        is_padded = (
            not self.unit or "<3 x" in self.ir or any(w.warning == compiler.PADDED for w in self.warnings)
        )
        return (is_padded and STRUCT in shapes) or (
            index % 4 == 3 and any(each.endswith(GAP) for each in shapes)
        )
