"""A trace's programs as clang compiles them for the failing device, with all that needs no run to be seen."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from posixpath import basename

from clmin.api.model import Effect, Role
from clmin.check.flow import Flow, include_files
from clmin.check.il import il_programs
from clmin.kernel.facts import allow_list, compiler, macros
from clmin.kernel.facts.compiler import Dialect, NotCompiled, Unit
from clmin.kernel.facts.findings import KernelFinding, Level, Position
from clmin.kernel.facts.ir import Function, Instruction, Module
from clmin.kernel.facts.operations import is_on_floats
from clmin.kernel.facts.pointers import GAP, STRUCT, PointerAnalysis
from clmin.kernel.parse.options import split_options
from clmin.kernel.spirv import tools
from clmin.oclgrind import images, modules
from clmin.oclgrind.device import Device, Driver
from clmin.oclgrind.instrument import Choices, Setting, Site, instrumented, sites_in
from clmin.trace.model import Call, Trace, source_text
from clmin.trace.values import as_bytes, as_text

ILLEGAL = KernelFinding("is not legal OpenCL C for this device, as clang finds an error", Level.UNLISTED)

# Oclgrind runs no generic pointers. A program that compiles without them means the same with them.
_NEED_GENERIC = ("__opencl_c_generic_address_space", "__opencl_c_pipes", "__opencl_c_device_enqueue")
_ASKS_A_SIZE = re.compile(r"sizeof|[aA]lignof")
_NEEDS_MORE = re.compile(r"ocl_|%opencl\.|sub_group|\[\d{4,} x |\[\d+ x \[")
_parsed = lru_cache(maxsize=8)(Module)


@dataclass(frozen=True)
class CompiledProgram:
    creation: Call
    module: Module
    functions: list[Function]  # that a launch may run
    findings: list[KernelFinding]
    unit: Unit | None = None  # None for SPIR-V
    gaps: frozenset[str] = (
        frozenset()
    )  # GAP or STRUCT: what has bytes with no value, in a buffer that it writes

    def position(self, file: str, line: int, kernel: str = "") -> Position:
        if not self.unit or basename(file) != self.unit.name:
            return Position(kernel, basename(file), line * bool(self.unit))
        return Position(kernel, "", line, "".join(self.unit.text.split("\n")[line - 1 : line]).strip())

    def placed(self, finding: KernelFinding, instruction: Instruction) -> KernelFinding:
        kernels = [function.name[1:] for function in self.functions if function.is_kernel]
        kernel = kernels[0] if len(kernels) == 1 else ""
        return replace(finding, position=self.position(*self.module.place(instruction), kernel))


def units_of(trace: Trace, creation: Call, builds: list[Call]) -> list[Unit]:
    """Returns the source once for each way in which those calls build it."""
    texts = {call.returned: source_text(call) for call in trace.calls_that(Effect.TAKES_SOURCE)}
    units = []
    for build in (build for build in builds if build.object("program") == creation.returned):
        names = build.get("header_include_names")
        headers = zip(
            map(as_text, names if isinstance(names, tuple) else ()),
            build.objects("input_headers"),
            strict=False,
        )
        files = include_files(trace) | {name: as_bytes(texts.get(header, "")) for name, header in headers}
        name = f"program{list(texts).index(creation.returned)}.cl"
        units.append(Unit(source_text(creation), build.text("options"), tuple(files.items()), name))
    return list(dict.fromkeys(units))


def _open(what: str) -> KernelFinding:
    return KernelFinding(what, Level.OPEN_VALUE)


class Programs:
    """`builds` and `launches` are the calls that count. Raises NotCompiled if nothing can be said."""

    def __init__(self, trace: Trace, builds: list[Call], launches: list[Call], driver: Driver) -> None:
        self._trace, self._launches, self._driver, self._flow = trace, launches, driver, Flow(trace)
        self._compiled: list[CompiledProgram] = []
        self._refusals: list[KernelFinding] = []
        sources = [
            (c, units) for c in trace.calls_that(Effect.TAKES_SOURCE) if (units := units_of(trace, c, builds))
        ]
        self.count = len(sources)
        for creation, units in sources:
            if len(units) > 1 and any(call.id < builds[-1].id for call in launches):
                raise NotCompiled("a program is built with several sets of options")
            self._compiled += [program for unit in units if (program := self._from_source(creation, unit))][
                -1:
            ]
        for il in il_programs(trace) if launches else ():
            try:
                text = compiler.disassembled(modules.bitcode_of(il), trace.pointer_width)
            except tools.ToolFailed as failure:
                raise NotCompiled(f"SPIR-V is read with llvm-spirv, and {failure}") from None
            self._compiled.append(self._examined(il.creation, _parsed(text), []))
        self._sites = [
            (program, site)
            for program in self._compiled
            for site in sites_in(program.module, program.functions)
        ]

    @property
    def _device(self) -> Device:
        if not compiler.compiler():
            raise NotCompiled(compiler.NOT_INSTALLED)
        if not (device := self._driver.device(self._trace)):
            raise NotCompiled("the driver does not say what its device has")
        return device

    @property
    def _has_all_launched(self) -> bool:
        known = {program.creation.returned for program in self._compiled}
        launched = (self._flow.launched.get(call.id) for call in self._launches)
        return all(each and known & each.origins for each in launched)

    @property
    def can_run(self) -> bool:
        return self._has_all_launched and not self._refusals

    @property
    def findings(self) -> list[KernelFinding]:
        own = [finding for program in self._compiled for finding in program.findings]
        return [*self._refusals, *own, *(self._about_calls() if self._launches and self._compiled else ())]

    def _from_source(self, creation: Call, unit: Unit) -> CompiledProgram | None:
        device, whole = self._device, "\n".join((unit.text, *(as_text(text) for _, text in unit.files)))
        language = " ".join(word for word in split_options(unit.options) if word.startswith("-cl-"))
        values = self._driver.macros(self._trace, macros.consulted_macros(whole, unit.options), language)
        if values is None:
            raise NotCompiled("the source depends on the driver's macros, and the driver does not tell them")
        dialect = Dialect(device.extensions, device.pointer_bits, macros.prelude(values))
        plain = replace(
            dialect, extensions=tuple(name for name in device.extensions if name not in _NEED_GENERIC)
        )
        blank = CompiledProgram(creation, _parsed(""), [], [], unit)
        for each in dict.fromkeys((plain, dialect)):
            try:
                text, warnings = compiler.to_ir(unit, each)
                break
            except NotCompiled as refusal:
                if not (error := refusal.error):
                    raise
                found = replace(ILLEGAL, position=blank.position(error.file, error.line))
        else:
            self._refusals.append(found)
            return None
        findings = [
            replace(allow_list.about_warning(w), position=blank.position(w.file, w.line))
            for w in warnings
            if w.warning != compiler.PADDED
        ]
        findings += map(_open, macros.left_to_compiler(whole, values))
        if compiler.unknown_options(unit.options):
            findings.append(_open("is built with an option that is the vendor's own"))
        if self._launches and _ASKS_A_SIZE.search(whole + unit.options):
            findings += allow_list.about_sizes(compiler.syntax_tree(unit, each))
        is_packed = "<3 x" not in text and all(each.warning != compiler.PADDED for each in warnings)
        return self._examined(creation, _parsed(text), findings, unit, is_packed)

    def _examined(
        self,
        creation: Call,
        module: Module,
        more: list[KernelFinding],
        unit: Unit | None = None,
        is_packed: bool = False,
    ) -> CompiledProgram:
        """Of a program that never runs, only that it is legal matters."""
        bindings = [self._flow.launched[call.id] for call in self._launches if call.id in self._flow.launched]
        own = [each for each in bindings if creation.returned in each.origins]
        functions = module.reached_from(frozenset(each.kernel for each in own)) if own else []
        pointers = PointerAnalysis(module, functions, any(each.shares_buffers for each in own))
        shapes = pointers.written_shapes()
        gaps = {GAP for shape in shapes if shape.endswith(GAP)} | (set() if is_packed else shapes & {STRUCT})
        program = CompiledProgram(creation, module, functions, more * bool(own), unit, frozenset(gaps))
        found = list(allow_list.recursion(list(module.functions.values())))
        found += allow_list.not_listed(module, functions)
        found += ((_open(what), each) for what, each in pointers.mixed_accesses())
        program.findings.extend(program.placed(*each) for each in found)
        has_floats = any(
            is_on_floats(each) and each.opcode != "store" for f in functions for each in f.instructions
        )
        if has_floats and unit and any(map(compiler.RELAXING_OPTIONS.fullmatch, split_options(unit.options))):
            program.findings.append(_open(allow_list.RELAXED))
        if has_floats and not self._device.is_full_profile:
            program.findings.append(
                _open("computes with floats on an embedded device, whose rounding is looser")
            )
        return program

    @property
    def _functions(self) -> list[Function]:
        return [function for program in self._compiled for function in program.functions]

    def _about_calls(self) -> Iterator[KernelFinding]:
        if not self._device.is_little_endian:
            yield _open("runs on a big-endian device, which the checker does not imitate")
        if not all(each.is_exact for each in images.samplers(self._trace, self._functions)):
            yield _open("has a sampler that filters or normalises, whose precision is left to the device")

    def _setting(self) -> Setting:
        trace = self._trace
        trailers = [(p.module, f.trailer) for p in self._compiled for f in p.functions if f.is_kernel]
        required = {
            "".join(re.findall(r"i32 (\d+)", m.attached(t, "intel_reqd_sub_group_size"))) for m, t in trailers
        }
        arguments = (call for call in trace.calls_that(Effect.SETS_ARGUMENT) if call.get("arg_value") is None)
        builds = (call for call in trace.calls if call.function.role is Role.BUILD)
        return Setting(
            may_flush=not self._device.has_denormals
            or any("denorms-are-zero" in c.text("options") for c in builds),
            has_free_groups=any(map(_leaves_groups_open, self._launches)),
            may_lack_addressing=not all(
                each.has_addressing for each in images.samplers(trace, self._functions)
            ),
            image_step=images.image_step(trace),
            sub_group_size=int(required.pop() or 0) if len(required) == 1 else 0,
            local_bytes=min((call.number("arg_size") for call in arguments), default=0),
        )

    @property
    def rounds(self) -> bool:
        """Whether any operation that may run is allowed an error."""
        return any(site.row.ulps or site.row.absolute for _, site in self._sites)

    def may_be_padding(self, index: int) -> bool:
        """Whether that element of a buffer which the kernels write may have no value."""
        return any(STRUCT in each.gaps or (GAP in each.gaps and index % 4 == 3) for each in self._compiled)

    def position(self, file: str, line: int, kernel: str) -> Position:
        named = (p for p in self._compiled if p.unit and p.unit.name == basename(file))
        program = next(named, None) or self._compiled[0]
        return program.position(file, line, kernel)

    def at_site(self, number: int, what: str = "") -> KernelFinding:
        """Returns what that site reports; with `what`, an open value there."""
        program, site = self._sites[number]
        level = Level.VIOLATION if site.row.forbidden_if and not what else Level.OPEN_VALUE
        return program.placed(KernelFinding(what or site.row.why, level), site.instruction)

    def as_bitcode(self, choices: Choices) -> dict[str, bytes]:
        """Returns each program, by its name in the trace, as Oclgrind is to run it."""
        setting, found = self._setting(), {}
        for program in self._compiled:
            sites: dict[int, Site] = {n: site for n, (of, site) in enumerate(self._sites) if of is program}
            bits = self._device.pointer_bits if program.unit else self._trace.pointer_width
            found[program.creation.returned] = instrumented(program.module, sites, setting, choices, bits)
        return found


def beyond_every_device(trace: Trace) -> Iterator[str]:
    """Yields why a device with only what the specification demands might refuse to build the programs."""
    builds = trace.calls_that(Effect.COMPILES)
    for unit in (
        u for creation in trace.calls_that(Effect.TAKES_SOURCE) for u in units_of(trace, creation, builds)
    ):
        options = [
            *compiler.unknown_options(unit.options),
            *re.findall(r"-cl-std=CL[23]\S*|-Werror|-cl-fp32\S*", unit.options),
        ]
        yield from (f"it has the option {option}" for option in options)
        if asked := macros.consulted_macros(unit.text, unit.options):
            yield f"it depends on the macro {min(asked)}"
        try:
            text, warnings = compiler.to_ir(unit, Dialect())
        except NotCompiled as refusal:
            yield "it needs more than core OpenCL C 1.2" if refusal.error else str(refusal)
            continue
        module = _parsed(text)
        functions = list(module.functions.values())
        found = [
            *(allow_list.about_warning(each) for each in warnings if each.warning != compiler.PADDED),
            *(each for each, _ in allow_list.not_listed(module, functions)),
        ]
        yield from (f"it {each.what}" for each in found if each.level is not Level.OPEN_VALUE)
        if _NEEDS_MORE.search(text):
            yield "it has images, pipes, sub-groups or a large array"


def _leaves_groups_open(launch: Call) -> bool:
    items = launch.get("global_work_size")
    return isinstance(items, tuple) and launch.get("local_work_size") is None and set(items) != {1}
