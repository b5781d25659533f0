"""Which calls need which."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from clmin.api import host
from clmin.api.model import Effect, Kind, Role
from clmin.api.table import FUNCTIONS
from clmin.trace.collector import collector_paused
from clmin.trace.model import Call, Trace

# Calls that have only such objects in common are otherwise unrelated.
SHARED_KINDS = ("platform", "device", "context", "queue")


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
    the retain that it undoes, a map its unmap, a user event the call that sets it, and a command buffer
    its commands. The validity rules have the last word; this only makes most candidates valid the first time.
    """

    @collector_paused()
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.needs: dict[int, list[int]] = {}
        self.makers: dict[str, int] = {}
        self._arguments: dict[str, dict[object, int]] = defaultdict(dict)
        self._builds: dict[str, int] = {}
        self._retains: dict[str, list[int]] = defaultdict(list)
        self._files: list[int] = []
        self._svm_maps: dict[object, int] = {}
        self._recorded: dict[str, list[int]] = defaultdict(list)
        makers, rules, query = self.makers, _RULES, Role.QUERY
        for call in trace.calls:
            needs = self.needs[call.id] = list(map(makers.__getitem__, call.uses))
            if call.callback:
                needs.append(makers[call.callback])
            if rule := rules[call.function]:
                rule(self, call, needs)
            for name in call.defines:
                # A platform can be looked up many times; the first will do for all its users.
                if call.function.role is not query or name not in makers:
                    makers[name] = call.id

    def _launch(self, call: Call, needs: list[int]) -> None:
        needs += self._arguments[call.object("kernel") or _subject(call)].values()

    def _record(self, call: Call, needs: list[int]) -> None:
        if call.does(Effect.LAUNCHES):
            self._launch(call, needs)
        if not call.failed:
            self._recorded[call.object("command_buffer")].append(call.id)

    def _finalize(self, call: Call, needs: list[int]) -> None:
        recorded = self._recorded[call.object("command_buffer")]
        needs += recorded
        if not call.failed:
            recorded[:] = [call.id]

    def _run_recorded(self, call: Call, needs: list[int]) -> None:
        needs += self._recorded[call.object("command_buffer")]

    def _use_program(self, call: Call, needs: list[int]) -> None:
        needs += (self._builds[used] for used in call.uses if used in self._builds)

    def _build(self, call: Call, needs: list[int]) -> None:
        needs += self._files
        if not call.failed:
            self._builds[_subject(call)] = call.id

    def _set_argument(self, call: Call, needs: list[int]) -> None:
        if not call.failed:
            self._arguments[_subject(call)][call.get("arg_index"), call.get("param_name")] = call.id

    def _retain(self, call: Call, needs: list[int]) -> None:
        if not call.failed:
            self._retains[_subject(call)].append(call.id)

    def _release(self, call: Call, needs: list[int]) -> None:
        if not call.failed and len(call.args) == 1 and (retains := self._retains.get(_subject(call))):
            needs.append(retains.pop())

    def _store_file(self, call: Call, needs: list[int]) -> None:
        self._files.append(call.id)

    def _enter_callback(self, call: Call, needs: list[int]) -> None:
        if call.callback:
            self.makers[call.callback] = call.id

    def _map(self, call: Call, needs: list[int]) -> None:
        if not call.failed and (block := call.object(call.function.param_of(Kind.SVM))):
            self._svm_maps[block] = call.id

    def _write(self, call: Call, needs: list[int]) -> None:
        if call.object("to") in self._svm_maps:
            needs.append(self._svm_maps[call.object("to")])

    def _unmap(self, call: Call, needs: list[int]) -> None:
        param = call.function.param(call.function.param_of(Kind.MAPPED))
        if call.failed or not (address := call.object(param.name)):
            return
        # A memory object's map makes its address; a map of SVM only opens one that exists.
        if (mapping := self.makers[address] if param.of else self._svm_maps.pop(address, None)) is not None:
            needs.append(mapping)
            self.needs[mapping].append(call.id)

    def _complete(self, call: Call, needs: list[int]) -> None:
        if not call.failed and call.uses:
            self.needs[self.makers[_subject(call)]].append(call.id)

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

    def lacking(self, ids: Collection[int]) -> Trace:
        """Returns the trace without those calls, and without all that needs them."""
        gone = set(ids)
        for call_id, needs in self.needs.items():
            if not gone.isdisjoint(needs):
                gone.add(call_id)
        return without(self.trace, gone)

    def keeping(self, ids: Iterable[int]) -> Trace:
        kept = self.closure(ids)
        return self.trace.with_calls(call for call in self.trace.calls if call.id in kept)


def _subject(call: Call) -> str:
    return call.uses[0] if call.uses else ""


_Rule = Callable[[Dependencies, Call, list[int]], None]
# The first of these that is one of a function's effects, the function or its role decides.
_RULE_FOR: dict[object, _Rule] = {
    Effect.RECORDS: Dependencies._record,
    Effect.FINALIZES: Dependencies._finalize,
    Effect.RUNS_RECORDED: Dependencies._run_recorded,
    Effect.NEEDS_ARGUMENTS: Dependencies._launch,
    Effect.LAUNCHES: Dependencies._launch,
    Effect.COPIES_ARGUMENTS: Dependencies._launch,
    Effect.NEEDS_BUILD: Dependencies._use_program,
    Effect.SETS_ARGUMENT: Dependencies._set_argument,
    Effect.SETS_KERNEL_INFO: Dependencies._set_argument,
    Effect.MAPS: Dependencies._map,
    Effect.UNMAPS: Dependencies._unmap,
    Effect.COMPLETES: Dependencies._complete,
    host.FILE: Dependencies._store_file,
    host.CALLBACK: Dependencies._enter_callback,
    host.WRITE: Dependencies._write,
    Role.BUILD: Dependencies._build,
    Role.RETAIN: Dependencies._retain,
    Role.RELEASE: Dependencies._release,
}
_RULES = {
    f: next((rule for key, rule in _RULE_FOR.items() if key in (*f.effects, f, f.role)), None)
    for f in FUNCTIONS.values()
}
