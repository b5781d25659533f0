"""A trace's programs, as clang compiles them for the failing device."""

import re
from collections.abc import Iterator
from dataclasses import replace
from posixpath import basename

from clmin.api.model import Effect, Role
from clmin.check.flow import Flow, include_files
from clmin.check.il import il_programs
from clmin.kernel.facts import compiler, macros
from clmin.kernel.facts.allow_list import RELAXED
from clmin.kernel.facts.compiler import Dialect, NotCompiled, Unit
from clmin.kernel.facts.findings import KernelFinding, Level, Position, open_value
from clmin.kernel.facts.pointers import TWO_TYPES, shares_as_two_types
from clmin.kernel.facts.program import ILLEGAL, CompiledProgram, position_in
from clmin.kernel.parse.options import split_options
from clmin.kernel.spirv import tools
from clmin.oclgrind import images, modules
from clmin.oclgrind.device import Device, Driver
from clmin.oclgrind.instrument import Choices, Setting, instrumented, sites_in
from clmin.trace.model import Call, Trace, source_text
from clmin.trace.values import as_bytes, as_text


def units_of(trace: Trace, builds: list[Call]) -> Iterator[tuple[str, Unit]]:
    """Yields the name and the source of the program that each of those calls compiles, if it has source."""
    texts = {call.returned: source_text(call) for call in trace.calls_that(Effect.TAKES_SOURCE)}
    for build in builds:
        if (program := build.object("program")) in texts:
            names = given if isinstance(given := build.get("header_include_names"), tuple) else ()
            headers = zip(map(as_text, names), build.objects("input_headers"), strict=False)
            files = include_files(trace) | {name: as_bytes(texts.get(each, "")) for name, each in headers}
            name = f"program{list(texts).index(program)}.cl"
            yield program, Unit(texts[program], build.text("options"), tuple(files.items()), name)


def _leaves_groups_open(launch: Call) -> bool:
    items = launch.get("global_work_size")
    return isinstance(items, tuple) and launch.get("local_work_size") is None and set(items) != {1}


class Programs:
    """`builds` are those that count. Raises NotCompiled if nothing can be said."""

    def __init__(self, trace: Trace, builds: list[Call], driver: Driver) -> None:
        self._trace, self._driver, self._flow = trace, driver, Flow(trace)
        self._launches = trace.calls_that(Effect.LAUNCHES)
        self._compiled: dict[str, CompiledProgram] = {}
        self.findings: list[KernelFinding] = []
        units = dict.fromkeys(units_of(trace, builds))
        self.count = len({name for name, _ in units})
        if self.count < len(units) and any(call.id < builds[-1].id for call in self._launches):
            raise NotCompiled("a program is built with several sets of options")
        for name, unit in units:
            self._add_source(name, unit)
        for each in il_programs(trace) if self._launches else ():
            try:
                ir = compiler.disassembled(modules.bitcode_of(each), trace.pointer_width)
            except tools.ToolFailed as failure:
                raise NotCompiled(f"SPIR-V is read with llvm-spirv, and {failure}") from None
            self._add(each.creation.returned, CompiledProgram(ir, dialect=Dialect((), trace.pointer_width)))
        self._functions = [function for each in self._compiled.values() for function in each.functions]
        self._sites = [(p, site) for p in self._compiled.values() for site in sites_in(p.module, p.functions)]
        self.findings += self._about_all() if self._functions else ()

    @property
    def _device(self) -> Device:
        if not compiler.compiler():
            raise NotCompiled(compiler.NOT_INSTALLED)
        if not (device := self._driver.device(self._trace)):
            raise NotCompiled("the driver does not say what its device has")
        return device

    def _add_source(self, name: str, unit: Unit) -> None:
        device, names = self._device, macros.consulted_macros(unit.whole_text, unit.options)
        language = " ".join(word for word in split_options(unit.options) if word.startswith("-cl-"))
        if (values := self._driver.macros(self._trace, names, language)) is None:
            raise NotCompiled("the source depends on the driver's macros, and the driver does not tell them")
        try:
            program = CompiledProgram.of(
                unit, Dialect(device.extensions, device.pointer_bits, macros.prelude(values))
            )
        except NotCompiled as refusal:
            if not (error := refusal.error):
                raise
            self.findings.append(replace(ILLEGAL, position=position_in(unit, error.file, error.line)))
            return
        if self._add(name, program).launched and macros.is_left_to_compiler(unit.whole_text, values):
            self.findings.append(open_value("uses a macro whose value is each compiler's own"))

    def _add(self, name: str, program: CompiledProgram) -> CompiledProgram:
        own = [each for each in self._flow.launched.values() if name in each.origins]
        bindings = frozenset((each.kernel, *pair) for each in own for pair in each.buffers)
        program = replace(program, launched=frozenset(each.kernel for each in own), bindings=bindings)
        self._compiled[name] = program
        self.findings += program.findings()
        return program

    def _about_all(self) -> Iterator[KernelFinding]:
        options = [call.text("options") for call in self._trace.calls if call.function.role is Role.BUILD]
        has_floats = any(each.has_floats for each in self._compiled.values())
        if any(map(compiler.unknown_options, options)):
            yield open_value("is built with an option that is the vendor's own")
        if has_floats and any(map(compiler.RELAXING_OPTIONS.search, options)):
            yield open_value(RELAXED)
        if has_floats and not self._device.is_full_profile:
            yield open_value("computes with floats on an embedded device, whose rounding is looser")
        if not self._device.is_little_endian:
            yield open_value("runs on a big-endian device, which the checker does not imitate")
        if shares_as_two_types(each.pointers for each in self._compiled.values()):
            yield open_value(TWO_TYPES)
        if not all(each.is_exact for each in images.samplers(self._trace, self._functions)):
            yield open_value("has a sampler that filters or normalises, which the device does as it likes")

    @property
    def can_run(self) -> bool:
        launched = (self._flow.launched.get(call.id) for call in self._launches)
        has_all = all(each and not each.origins.isdisjoint(self._compiled) for each in launched)
        return has_all and ILLEGAL not in self.findings

    @property
    def rounds(self) -> bool:
        """Whether any operation that may run is allowed an error."""
        return any(site.row.ulps or site.row.absolute for _, site in self._sites)

    def may_be_padding(self, index: int) -> bool:
        return any(each.may_be_padding(index) for each in self._compiled.values())

    def position(self, file: str, line: int, kernel: str) -> Position:
        units = [each.unit for each in self._compiled.values() if each.unit]
        named = (unit for unit in units if unit.name == basename(file))
        return position_in(next(named, units[0] if units else None), file, line, kernel)

    def at_site(self, number: int, what: str = "") -> KernelFinding:
        """Returns what that site reports; with `what`, an open value there."""
        program, site = self._sites[number]
        level = Level.VIOLATION if site.row.forbidden_if and not what else Level.OPEN_VALUE
        return program.placed(KernelFinding(what or site.row.why, level), site.instruction)

    def _sub_group_size(self) -> int:
        """Returns the size that every kernel requires, or 0."""
        attributes = {
            program.module.attached(function.trailer, "intel_reqd_sub_group_size")
            for program in self._compiled.values()
            for function in program.functions
            if function.is_kernel
        }
        size = re.search(r"i32 (\d+)", attributes.pop()) if len(attributes) == 1 else None
        return int(size[1]) if size else 0

    def _setting(self) -> Setting:
        trace, samplers = self._trace, images.samplers(self._trace, self._functions)
        local = (call for call in trace.calls_that(Effect.SETS_ARGUMENT) if call.get("arg_value") is None)
        is_told_to_flush = any("-cl-denorms-are-zero" in call.text("options") for call in trace.calls)
        return Setting(
            may_flush=is_told_to_flush or not self._device.has_denormals,
            has_free_groups=any(map(_leaves_groups_open, self._launches)),
            may_lack_addressing=not all(each.has_addressing for each in samplers),
            image_step=images.image_step(trace),
            sub_group_size=self._sub_group_size(),
            local_bytes=min((call.number("arg_size") for call in local), default=0),
        )

    def as_bitcode(self, choices: Choices) -> dict[str, bytes]:
        """Returns each program, by its name in the trace, as Oclgrind is to run it."""
        setting, found = self._setting(), {}
        for name, program in self._compiled.items():
            sites = {number: site for number, (of, site) in enumerate(self._sites) if of is program}
            found[name] = instrumented(program.module, sites, setting, choices, program.dialect.pointer_bits)
        return found
