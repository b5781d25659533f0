"""Where the data that a trace reads back comes from, and of what type it is."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from clmin.api import host
from clmin.api.answers import channel_element
from clmin.api.constants import CL
from clmin.api.model import Access, Effect, Role
from clmin.api.table import WRITE_BUFFER
from clmin.check.il import module_of
from clmin.kernel.elements import Content, Element, content_in_source
from clmin.kernel.scrub.preprocess import flatter_versions, needs_flattening
from clmin.kernel.spirv.elements import content_in_module
from clmin.kernel.spirv.module import Module
from clmin.trace.dependencies import Dependencies
from clmin.trace.model import Call, Trace, source_text
from clmin.trace.values import Memory, refs_in

_Files = tuple[tuple[str, bytes], ...]


@dataclass(frozen=True)
class _Binding:
    program: str
    kernel: str
    index: int


@dataclass(frozen=True)
class Launch:
    kernel: str  # empty if it was made with all the others
    origins: frozenset[str]  # its program, and those that this was linked or loaded from
    buffers: tuple[tuple[int, str], ...]  # the memory behind each argument, by its index


@lru_cache(maxsize=32)
def _flattened(text: str, options: str, files: _Files) -> str:
    versions = flatter_versions(text, options, dict(files)) if needs_flattening(text, options) else iter(())
    return next((edit.text for edit in versions), text)


class Flow:
    """Views of one piece of memory (sub-buffers, maps, host blocks) go by the name of its first."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.reads: dict[int, set[str]] = {}
        self.writes: dict[int, set[str]] = {}
        self.launched: dict[int, Launch] = {}
        self._parts: dict[str, frozenset[str]] = {}
        self._roots: dict[str, str] = {}
        self._recorded: dict[str, list[int]] = defaultdict(list)
        self._read_only: set[str] = set()
        self._formats: dict[str, int] = {}
        self._sizes = {call.returned: call["size"] for call in trace.calls_that(Effect.TAKES_INITIAL_DATA)}
        self._sources: dict[str, str] = {}
        self._modules: dict[str, list[Module]] = defaultdict(list)
        self._options: dict[str, str] = defaultdict(str)
        self._kernels: dict[str, tuple[str, str, dict[int, str]]] = {}  # program, name and arguments
        self._bindings: dict[str, dict[_Binding, None]] = defaultdict(dict)  # the latest last
        self._origins: dict[int, tuple[str, tuple[_Binding, ...]]] = {}
        self._files = tuple(include_files(trace).items())
        for call in trace.calls:
            if not call.failed:
                self._follow_programs(call)
                self._follow_memory(call)

    def root(self, name: str) -> str:
        return self._roots.get(name, name)

    def _origins_of(self, name: str) -> frozenset[str]:
        return self._parts.get(name, frozenset()) | {name}

    def _follow_programs(self, call: Call) -> None:
        program, kernel = call.object("program"), call.object("kernel")
        if call.does(Effect.TAKES_SOURCE):
            self._sources[call.returned] = source_text(call)
        elif module := module_of(call):
            self._modules[call.returned] = [module]
        elif call.function.role is Role.BUILD:
            self._options[program] = call.text("options")
        elif call.function.creates == "program" or call.does(Effect.RETURNS_CODE):
            # A linked program, or one loaded from a binary that the trace made, has its parts' source.
            for name in call.defines:
                self._parts[name] = frozenset().union(*map(self._origins_of, call.uses))
                self._sources[name] = "\n".join(self._sources.get(used, "") for used in call.uses)
                self._modules[name] = [module for used in call.uses for module in self._modules[used]]
                self._options[name] = " ".join(self._options[used] for used in call.uses)
        elif call.does(Effect.MAKES_KERNELS):
            self._kernels |= {name: (program, call.text("kernel_name"), {}) for name in call.defines}
        elif call.does(Effect.COPIES_ARGUMENTS) and (original := self._kernels.get("".join(call.uses))):
            self._kernels[call.returned] = (*original[:2], dict(original[2]))
        elif call.does(Effect.SETS_ARGUMENT) and kernel in self._kernels:
            self._kernels[kernel][2][call.number("arg_index")] = call.object("arg_value")

    def _follow_memory(self, call: Call) -> None:
        if call.function.creates in ("mem", "map"):
            shared = call.object("host_ptr") if call.number("flags") & CL.MEM_USE_HOST_PTR else ""
            parents = (call.object("buffer"), call.object("image"), *call.objects("image_desc"), shared)
            self._roots[call.returned] = self.root(next(filter(None, parents), call.returned))
            if call.number("flags") & CL.MEM_READ_ONLY:
                self._read_only.add(call.returned)
            if isinstance(form := call.get("image_format"), tuple) and isinstance(form[1], int):
                self._formats[self.root(call.returned)] = form[1]
        named = [(p.access, self.root(call.object(p.name))) for p in call.function.params if p.access]
        reads = {root for access, root in named if root and access is Access.READ}
        writes = {root for access, root in named if root and access is Access.WRITE}
        if len(reads) == 1:
            (source,) = reads
            self._origins[call.id] = (source, tuple(self._bindings[source]))
            for target in writes - reads:
                self._bindings[target] = dict(self._bindings[source] or self._bindings[target])
                if source in self._formats and target not in self._roots:
                    self._formats[target] = self._formats[source]
        if call.does(Effect.LAUNCHES) and (launched := self._kernels.get(call.object("kernel"))):
            buffers = tuple((index, self.root(name)) for index, name in launched[2].items() if name)
            self.launched[call.id] = Launch(launched[1], self._origins_of(launched[0]), buffers)
            for index, name in launched[2].items():
                if name:
                    reads.add(root := self.root(name))
                    writes |= set() if name in self._read_only else {root}
                    self._bindings[root].pop(binding := _Binding(*launched[:2], index), None)
                    self._bindings[root][binding] = None
        if call.does(Effect.RECORDS):
            self._recorded[call.object("command_buffer")].append(call.id)
        for recorded in self._recorded[call.object("command_buffer")] * call.does(Effect.RUNS_RECORDED):
            reads, writes = reads | self.reads[recorded], writes | self.writes[recorded]
        if call.get("param_name") == CL.MEM_DEVICE_ADDRESS_EXT:
            self._roots |= dict.fromkeys(call.defines, self.root(call.object("memobj")))
        self.reads[call.id], self.writes[call.id] = reads, writes

    def _declared(self, binding: _Binding) -> Content:
        options, kernel, index = self._options[binding.program], binding.kernel, binding.index
        for module in self._modules[binding.program]:
            if kernel in module.kernels:
                return content_in_module(module, options, kernel, index)
        text = _flattened(self._sources.get(binding.program, ""), options, self._files)
        return content_in_source(text, options, kernel, index)

    def _content(self, root: str, bindings: tuple[_Binding, ...]) -> Content:
        found = Content()
        for binding in reversed(bindings):
            found = self._declared(binding)
            # A kernel that was made with all the others has no name here, and may write anything.
            if found.kernel or not binding.kernel:
                break
        if root in self._formats:
            kind, is_rounded = channel_element(self._formats[root])
            return Content(Element(kind), found.kernel, found.arithmetic, is_rounded)
        return found

    def read_by(self, call_id: int) -> Content:
        return self._content(*self._origins.get(call_id, ("", ())))

    def argument_behind(self, call_id: int) -> tuple[str, int, str] | None:
        """Returns the kernel that last wrote what the call reads, with the argument's index and memory."""
        for binding in reversed(self._origins.get(call_id, ("", ()))[1]):
            launches = (each for at, each in reversed(self.launched.items()) if at < call_id)
            launch = next((each for each in launches if each.kernel == binding.kernel), None)
            if launch and (self._declared(binding).kernel or not binding.kernel):
                return binding.kernel, binding.index, dict(launch.buffers).get(binding.index, "")
        return None

    def inputs(self) -> Iterator[tuple[Call, str, Memory, str]]:
        """Yields the data that the host gives to memory which kernels use: call, parameter, data and type."""
        for call in self._trace.calls:
            root = next(iter(self.writes.get(call.id) or [self.root(call.returned)]))
            for param, value in zip(call.function.params, call.args, strict=True):
                if isinstance(value, Memory) and value.pieces and self._bindings.get(root):
                    yield (
                        call,
                        param.name,
                        value,
                        self._content(root, tuple(self._bindings[root])).element.type,
                    )

    def slice_for(self, *call_ids: int) -> Trace:
        """Returns those calls with all that can have written what they read, and what those need."""
        live, kept = set[str](), set(call_ids)
        for call in reversed(self._trace.calls):
            if call.id in kept:
                live |= self.reads.get(call.id, set())
            elif not live.isdisjoint(self.writes.get(call.id, ())):
                kept.add(call.id)
                if call.function is WRITE_BUFFER and self._sizes.get(call.object("buffer")) == call["size"]:
                    live.discard(call.object("buffer"))
                live |= self.reads[call.id]
                live.update(self.root(ref.name) for ref in refs_in(call.get("data")))
        settings = (call.id for call in self._trace.calls_to(host.SET))
        return Dependencies(self._trace).keeping([*kept, *settings])


def include_files(trace: Trace) -> dict[str, bytes]:
    """Returns them by relative path. The trace has been `relocated`."""
    stored = ((call.text("path"), call["data"]) for call in trace.calls_to(host.FILE))
    return {path.lstrip("/"): data.content() for path, data in stored if isinstance(data, Memory)}
