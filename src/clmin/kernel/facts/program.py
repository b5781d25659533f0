"""One program as a compiler sees it, with all that can be found in it without a run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from posixpath import basename

from clmin.kernel.facts import allow_list, compiler
from clmin.kernel.facts.compiler import Diagnostic, Dialect, NotCompiled, Unit
from clmin.kernel.facts.findings import KernelFinding, Level, Position, open_value
from clmin.kernel.facts.ir import Function, Instruction, Module
from clmin.kernel.facts.operations import is_on_floats
from clmin.kernel.facts.pointers import GAP, STRUCT, PointerAnalysis
from clmin.kernel.parse.options import split_options

ILLEGAL = KernelFinding("is not legal OpenCL C for this device, as clang finds an error", Level.UNLISTED)

# Oclgrind runs no generic pointers. A program that compiles without them means the same with them.
_NEED_GENERIC = ("__opencl_c_generic_address_space", "__opencl_c_pipes", "__opencl_c_device_enqueue")
_ASKS_A_SIZE = re.compile(r"sizeof|[aA]lignof")
_parsed = lru_cache(maxsize=8)(Module)


def position_in(unit: Unit | None, file: str, line: int, kernel: str = "") -> Position:
    if not unit or basename(file) != unit.name:
        return Position(kernel, basename(file), line if unit else 0)
    return Position(kernel, "", line, "".join(unit.text.split("\n")[line - 1 : line]).strip())


@dataclass(frozen=True, eq=False)
class CompiledProgram:
    ir: str
    unit: Unit | None = None  # None for SPIR-V
    dialect: Dialect = Dialect()  # noqa: RUF009
    warnings: tuple[Diagnostic, ...] = ()
    launched: frozenset[str] = frozenset()  # the names of its kernels; "" stands for any
    shares_buffers: bool = False  # a launch gets the same memory twice

    @classmethod
    def of(cls, unit: Unit, dialect: Dialect) -> "CompiledProgram":
        """Raises NotCompiled."""
        plain = replace(dialect, extensions=tuple(e for e in dialect.extensions if e not in _NEED_GENERIC))
        try:
            ir, warnings = compiler.to_ir(unit, plain)
        except NotCompiled:
            if plain == dialect:
                raise
            ir, warnings = compiler.to_ir(unit, plain := dialect)
        return cls(ir, unit, plain, warnings)

    @property
    def module(self) -> Module:
        return _parsed(self.ir)

    @cached_property
    def functions(self) -> list[Function]:
        """Those that a launch may run."""
        return self.module.reached_from(self.launched) if self.launched else []

    @cached_property
    def _pointers(self) -> PointerAnalysis:
        return PointerAnalysis(self.module, self.functions, self.shares_buffers)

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
        yield from (self.placed(open_value(what), each) for what, each in self._pointers.mixed_accesses())

    def _about_source(self, unit: Unit) -> Iterator[KernelFinding]:
        """Yields what does not show in the IR."""
        for warning in (each for each in self.warnings if each.warning != compiler.PADDED):
            position = position_in(unit, warning.file, warning.line)
            yield replace(allow_list.about_warning(warning), position=position)
        if compiler.unknown_options(unit.options):
            yield open_value("is built with an option that is the vendor's own")
        if any(map(compiler.RELAXING_OPTIONS.fullmatch, split_options(unit.options))) and self.has_floats:
            yield open_value(allow_list.RELAXED)
        if _ASKS_A_SIZE.search(unit.whole_text + unit.options):
            yield from allow_list.about_sizes(compiler.syntax_tree(unit, self.dialect))

    def may_be_padding(self, index: int) -> bool:
        """Whether that element of a buffer which its kernels write may have no value."""
        shapes = self._pointers.written_shapes()
        is_padded = (
            not self.unit or "<3 x" in self.ir or any(w.warning == compiler.PADDED for w in self.warnings)
        )
        return (is_padded and STRUCT in shapes) or (
            index % 4 == 3 and any(each.endswith(GAP) for each in shapes)
        )
