"""Which calls need which."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from clmin.api.model import Role
from clmin.trace.model import Call, Trace

_LAUNCHES = ("clEnqueueNDRangeKernel", "clEnqueueTask", "clCloneKernel")
_NEED_A_BUILD = ("clCreateKernel", "clCreateKernelsInProgram", "clLinkProgram", "clGetProgramInfo")
_SET_ARGUMENT = ("clSetKernelArg", "clSetKernelArgSVMPointer")


def without(trace: Trace, deleted: Collection[int]) -> Trace:
    """Deletes calls by id, and with them every call that would be left using something undefined."""
    kept = []
    defined: set[str] = {""}
    for call in trace.calls:
        if call.id not in deleted and call.callback in defined and defined.issuperset(call.uses):
            kept.append(call)
            defined.update(call.defines)
    return trace.with_calls(kept)


def is_well_formed(trace: Trace) -> bool:
    ids = [call.id for call in trace.calls]
    return len(without(trace, ()).calls) == len(ids) and ids == sorted(set(ids))


class Dependencies:
    """What each call needs in order to mean what it meant, by call id.

    Beyond the calls that made its objects: a launch needs its arguments, a kernel its build, a release
    the retain that it undoes, a map its unmap, and a user event the call that sets it. The validity
    rules have the last word; this only makes most candidates valid the first time.
    """

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.needs: dict[int, list[int]] = {}
        self.makers: dict[str, int] = {}
        self._arguments: dict[str, dict[object, int]] = defaultdict(dict)
        self._builds: dict[str, int] = {}
        self._retains: dict[str, list[int]] = defaultdict(list)
        self._files: list[int] = []
        self._svm_maps: dict[object, int] = {}
        makers = self.makers
        for call in trace.calls:
            needs = self.needs[call.id] = [makers[name] for name in call.uses]
            if call.callback:
                needs.append(makers[call.callback])
            role = call.function.role
            if role is not Role.QUERY or call.function.name == "clGetProgramInfo":
                self._add_state(call, call.function.name, needs)
            for name in call.defines:
                # A platform can be looked up many times; the first will do for all its users.
                if role is not Role.QUERY or name not in makers:
                    makers[name] = call.id

    def _add_state(self, call: Call, name: str, needs: list[int]) -> None:
        subject = call.uses[0] if call.uses else ""
        role = call.function.role
        if name in _LAUNCHES:
            needs += self._arguments[call.object("kernel") or subject].values()
        elif name in _NEED_A_BUILD:
            needs += (self._builds[used] for used in call.uses if used in self._builds)
        elif role is Role.BUILD:
            needs += self._files
        if call.failed:
            return
        if name in _SET_ARGUMENT:
            self._arguments[subject][call.args[1]] = call.id
        elif name == "clSetKernelExecInfo":
            self._arguments[subject][name, call.args[1]] = call.id
        elif role is Role.BUILD:
            self._builds[subject] = call.id
        elif role is Role.RETAIN:
            self._retains[subject].append(call.id)
        elif role is Role.RELEASE and self._retains.get(subject):
            needs.append(self._retains[subject].pop())
        elif role is Role.HOST or role is Role.ENQUEUE or name == "clSetUserEventStatus":
            self._add_pairing(call, name, needs)

    def _add_pairing(self, call: Call, name: str, needs: list[int]) -> None:
        if name == "host.file":
            self._files.append(call.id)
        elif name == "host.callback" and call.callback:
            self.makers[call.callback] = call.id
        elif name == "clEnqueueSVMMap":
            self._svm_maps[call.object("svm_ptr")] = call.id
        elif name == "host.write" and call.object("to") in self._svm_maps:
            needs.append(self._svm_maps[call.object("to")])
        elif (
            name == "clEnqueueSVMUnmap"
            and (mapping := self._svm_maps.pop(call.object("svm_ptr"), None)) is not None
        ):
            needs.append(mapping)
            self.needs[mapping].append(call.id)
        elif name in ("clEnqueueUnmapMemObject", "clSetUserEventStatus"):
            opened = call.object("mapped_ptr" if name == "clEnqueueUnmapMemObject" else "event")
            if opened:
                self.needs[self.makers[opened]].append(call.id)

    def closure(self, ids: Iterable[int], known: Collection[int] = ()) -> set[int]:
        """The calls and all that they need. `known` is already closed."""
        found = set(known)
        pending = list(ids)
        while pending:
            call_id = pending.pop()
            if call_id not in found:
                found.add(call_id)
                pending += self.needs[call_id]
        return found

    def keeping(self, ids: Iterable[int]) -> Trace:
        kept = self.closure(ids)
        return self.trace.with_calls(call for call in self.trace.calls if call.id in kept)
