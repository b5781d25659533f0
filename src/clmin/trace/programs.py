"""A program as it stands in a trace: the calls that depend on its code, and how they follow an edit."""

from collections.abc import Collection, Mapping
from functools import cached_property

from clmin.api.model import Effect
from clmin.trace.dependencies import without
from clmin.trace.model import Call, Trace
from clmin.trace.values import as_bytes


class TracedProgram:
    def __init__(self, trace: Trace, creation: Call) -> None:
        self.trace, self.creation = trace, creation

    @cached_property
    def descendants(self) -> set[str]:
        """The program, and those that include it, are linked from it or are loaded from its binary."""
        names = {self.creation.returned}
        for call in self.trace.calls:
            is_derived = call.function.creates == "program" or call.does(Effect.RETURNS_CODE)
            if is_derived and not names.isdisjoint(call.uses):
                names.update(call.defines)
            elif call.does(Effect.COMPILES) and not names.isdisjoint(call.objects("input_headers")):
                names.add(call.object("program"))
        return names

    @cached_property
    def kernel_creations(self) -> list[Call]:
        makers = self.trace.calls_that(Effect.MAKES_KERNELS)
        return [call for call in makers if call.object("program") in self.descendants]

    @property
    def has_unnamed_kernels(self) -> bool:
        return any(
            call.defines and "kernel_name" not in call.function.index for call in self.kernel_creations
        )

    @property
    def is_launched(self) -> bool:
        made = {name for creation in self.kernel_creations for name in creation.defines}
        launches = self.trace.calls_that(Effect.LAUNCHES)
        has_clones = bool(self.trace.calls_that(Effect.COPIES_ARGUMENTS))
        return bool(made) and (has_clones or any(call.object("kernel") in made for call in launches))

    def with_kernels_changed(
        self,
        changes: Mapping[int, Call | None],
        renamed: Mapping[str, str],
        dropped: Collection[tuple[str, int]],
    ) -> Trace:
        """Makes those changes, renames kernels, and takes out the calls about each (kernel, parameter)."""
        changed, lost, gone = dict(changes), dict[str, list[int]](), set[int]()
        for call in self.kernel_creations:
            if (name := call.text("kernel_name")) in renamed:
                changed[call.id] = call.with_args(kernel_name=as_bytes(renamed[name]))
            lost[call.returned] = [index for kernel, index in dropped if kernel == name]
        for call in self.trace.calls if dropped else ():
            if call.does(Effect.COPIES_ARGUMENTS):
                lost[call.returned] = lost.get(call.object("source_kernel"), [])
            elif "arg_index" in call.function.index and (places := lost.get(call.object("kernel"))):
                index = call.number("arg_index")
                changed[call.id] = call.with_args(arg_index=index - sum(place < index for place in places))
                gone |= {call.id} if index in places else set()
        trace = self.trace.with_changes(changed)
        return without(trace, gone) if gone else trace
