"""The goal that one answer differs from the reference's."""

from collections.abc import Iterable
from dataclasses import replace

from msgspec.structs import replace as replace_fields

from clmin.api import host
from clmin.api.answers import FIXED_ANSWERS
from clmin.api.constants import spell
from clmin.api.model import Access, Effect, Role
from clmin.check.duties import codes_due
from clmin.check.flow import Flow
from clmin.compare.answers import Answers, Focus, WrongData, WrongOutput, WrongStatus, ask
from clmin.compare.both_ways import both_ways
from clmin.compare.variants import Variant, variants
from clmin.compare.witnesses import Witness
from clmin.errors import DidNotFail
from clmin.failure.classify import Observation
from clmin.failure.messages import diagnostic
from clmin.failure.mismatch import Mismatch
from clmin.pending import Pending
from clmin.plan.operands import data_read_back, read_back_name
from clmin.replay.encoding import Mode
from clmin.run.experiment import MOST_TRIES
from clmin.run.runner import Conclusion, Conditions, Goal, Runner
from clmin.run.time_limits import BRIEF_SECONDS
from clmin.trace.failure import PASS, Failure, FailureKind
from clmin.trace.model import Call, Trace, new_call
from clmin.trace.values import Memory, Ref, as_bytes, memory_of

ANSWERS = Mode.REPORT_DATA | Mode.REPORT_HASHES


def answers_of_variants(
    runner: Runner,
    witness: Witness,
    run: tuple[Trace, Answers],
    changed: Iterable[Variant],
    conditions: Conditions,
) -> list[Answers]:
    """`run` is the unchanged trace, with what the driver in doubt answered."""

    def on_suspect(variant: Variant) -> Pending[Answers]:
        again = ask(runner, run[0], conditions)

        def where_steady(moved: Answers) -> Answers:
            # What moves anyway is the mark of a race in the driver, and not of rounding.
            steady = (read for read in moved.data if again.result().data.get(read) == run[1].data.get(read))
            return replace(moved, data={read: moved.data[read] for read in steady}, is_suspects=True)

        return ask(runner, variant.trace, conditions).then(where_steady)

    def on_reference(variant: Variant) -> Pending[Answers]:
        mode = conditions.mode | Mode.PERTURB_MEMORY * variant.perturbs_memory
        return ask(runner, variant.trace, replace(conditions, mode=mode), witness)

    started = [
        (variant, (on_suspect if variant.on_suspect else on_reference)(variant)) for variant in changed
    ]
    return [replace(each.result(), is_nudged=variant.is_nudged) for variant, each in started]


class DiffersFromReference(Goal):
    kind = FailureKind.MISMATCH

    def __init__(self, reference: Witness, focus: Focus, trace: Trace) -> None:
        super().__init__()
        self.reference, self.focus = reference, focus
        # A simulator that agrees with the reference, and builds far sooner.
        self.stand_in: Witness | None = None
        self._stand_in_refused = True  # the latest candidate that it saw
        self.is_supported = True  # another witness gives the reference's answer
        self._shown: dict[int, Mismatch] = {}
        self._built: set[int] = set()
        call = next((call for call in trace.calls if call.id == focus.call_id), None)
        self._function = call.function.name if call else None
        is_status = isinstance(focus, WrongStatus)
        self._is_build = is_status and call is not None and call.does(Effect.COMPILES)
        self._rule = codes_due(trace, focus.call_id) if isinstance(focus, WrongStatus) else None

    def _asking(self, conditions: Conditions) -> Conditions:
        mode = ANSWERS | Mode.PRINT_BUILD_LOGS * self._is_build
        return replace(conditions, mode=mode, first_reported=self.focus.call_id or 0)

    def _on_stand_in(self, runner: Runner, trace: Trace, conditions: Conditions) -> Pending[Answers] | None:
        """Starts a candidate there if the reference would have to build it."""
        is_new = trace.build_key not in self._built
        self._built.add(trace.build_key)
        if not (self.stand_in and is_new and conditions.primed):
            return None
        return ask(runner, trace, replace(conditions, total_seconds=BRIEF_SECONDS), self.stand_in)

    def _compare(
        self, runner: Runner, trace: Trace, conditions: Conditions
    ) -> Pending[tuple[Observation, Mismatch | None, Answers]]:
        conditions, focus = self._asking(conditions), self.focus
        suspect, stand_in = ask(runner, trace, conditions), self._on_stand_in(runner, trace, conditions)
        # One candidate that the stand-in could not refuse is likely to be followed by another.
        is_due = not (stand_in and self._stand_in_refused)
        reference = ask(runner, trace, conditions, self.reference) if is_due else None

        def cancel() -> None:
            for run in filter(None, (suspect, stand_in, reference)):
                run.cancel()

        def result() -> tuple[Observation, Mismatch | None, Answers]:
            nonlocal reference
            seen = (got := suspect.result()).seen
            if not focus.is_answered(got) or seen.failed:
                cancel()
                return seen, None, got
            if stand_in:
                simulated = stand_in.result()
                self._stand_in_refused = focus.is_answered(simulated) and not focus.find(got, simulated)
                if self._stand_in_refused:
                    cancel()
                    return seen, None, simulated
            reference = reference or ask(runner, trace, conditions, self.reference)
            if not focus.is_answered(expected := reference.result()) or expected.seen.failed:
                return replace(seen, problem=f"on {self.reference.name}: {expected.seen}"), None, expected
            found = focus.find(got, expected)
            if found and isinstance(focus, WrongStatus):
                found = found if codes_due(trace, focus.call_id) == self._rule else None
            elif found and self._described(trace, found) != self._shown.get(trace.key):
                others = answers_of_variants(
                    runner, self.reference, (trace, got), variants(trace), conditions
                )
                found = focus.find(got, expected, others)
            if found:
                found = self._shown[trace.key] = self._described(trace, found)
            return self._mismatched(seen) if found else seen, found, expected

        return Pending(result, cancel)

    def _described(self, trace: Trace, found: Mismatch) -> Mismatch:
        found = replace_fields(found, reference=self.reference.name)
        if not isinstance(self.focus, WrongData):
            return found
        read = next(call for call in trace.calls if call.id == self.focus.call_id)
        if read.function.role is not Role.QUERY:
            return replace_fields(found, kernel=Flow(trace).read_by(read.id).kernel or None)
        return replace_fields(
            found, query=spell(read.number("param_name"), read.function.param("param_name").of)
        )

    def mismatch_in(self, trace: Trace) -> Mismatch | None:
        return self._shown.get(trace.key)

    def _mismatched(self, seen: Observation) -> Observation:
        said = diagnostic(seen.build_log) if self._is_build and seen.build_log is not None else None
        failure = Failure(FailureKind.MISMATCH, call=self._function, diagnostic=said)
        anchors = () if self.focus.call_id is None else (self.focus.call_id,)
        return replace(seen, failure=failure, call_ids=anchors, problem="")

    def test(self, runner: Runner, trace: Trace, conditions: Conditions) -> Pending[Observation]:
        if self.focus.call_id is not None and all(call.id != self.focus.call_id for call in trace.calls):
            return Pending(lambda: Observation(PASS))
        return self._compare(runner, trace, conditions).then(lambda compared: compared[0])

    def test_on(
        self, runner: Runner, witness: Witness, trace: Trace, conditions: Conditions
    ) -> Pending[Observation]:
        """Holds the witness's answer against the reference's."""
        conditions, focus = self._asking(conditions), self.focus
        if witness is self.reference:
            return Pending(lambda: Observation(PASS))
        theirs, reference = (ask(runner, trace, conditions, each) for each in (witness, self.reference))

        def judged(got: Answers) -> Observation:
            seen, expected = got.seen, reference.result()
            if not (focus.is_answered(got) and focus.is_answered(expected)):
                return replace(seen, failure=PASS, problem=str(seen))
            return Observation(PASS, seen.outcome) if focus.agrees(got, expected) else self._mismatched(seen)

        return theirs.then(judged)

    def conclude(self, runner: Runner, trace: Trace, conditions: Conditions, new_id: int) -> Conclusion:
        runs = (self._compare(runner, trace, conditions).result() for _ in range(MOST_TRIES))
        for seen, found, expected in runs:
            if found:
                concluded = self._concluded(trace, seen, found, expected, new_id)
                is_alone = self.reference.how.build_option and not self.is_supported
                if is_alone and isinstance(self.focus, WrongData):
                    return self._both_ways(runner, concluded, conditions)
                return concluded
        raise DidNotFail(f"the driver and {self.reference.name} no longer disagree on the shrunk trace")

    def _concluded(
        self, trace: Trace, seen: Observation, found: Mismatch, expected: Answers, new_id: int
    ) -> Conclusion:
        focus = self.focus
        if isinstance(focus, WrongOutput):
            check = new_call(new_id, host.EXPECT_OUTPUT, line=as_bytes(str(found.expected)))
            return Conclusion(trace.with_calls([*trace.calls, check]), found)
        before = [call for call in trace.calls if call.id < focus.call_id]
        call = trace.calls[len(before)]
        if isinstance(focus, WrongStatus):
            demanded = trace.with_calls([*before, call.changed(expected=focus.expected, status=focus.got)])
            log = seen.build_log if self._is_build and focus.got else None
            return Conclusion(demanded, found, build_log=log)
        return _expecting_data(trace.with_calls([*before, call]), focus, found, expected, new_id)

    def _both_ways(self, runner: Runner, concluded: Conclusion, conditions: Conditions) -> Conclusion:
        """Nothing says that the unoptimised value is the right one."""
        assert concluded.mismatch
        orders, alone = list(both_ways(concluded.trace, self.reference)), replace(conditions, fresh=True)
        failing = (each for each in orders if runner.replay(each, alone).result().failed)
        return Conclusion(next(failing, orders[0]), replace_fields(concluded.mismatch, both_ways=True))


def _expecting_data(
    trace: Trace, focus: WrongData, found: Mismatch, expected: Answers, new_id: int
) -> Conclusion:
    """The repro checks the one value, which alone is known to be defined, unless the wrong one moves."""
    *before, read = trace.calls
    tolerance = focus.tolerance
    values = tolerance.values(expected.data[read.id][0])
    is_whole = focus.index is None and not tolerance.is_padded
    first, count = (0, len(values)) if is_whole else (found.index or 0, 1)
    start = (data_read_back(read) or (Ref(""), 0))[0]
    is_query = read.function.role is Role.QUERY
    answer = FIXED_ANSWERS.get(read.number("param_name")) if is_query else None
    constants = answer.constants if answer else ""
    how = {
        "type": tolerance.type,
        "tolerance": f"{tolerance.relative:.3g}",
        "slack": f"{tolerance.slack:.3g}",
    }
    check = new_call(
        new_id,
        host.EXPECT,
        data=memory_of(values[first : first + count].tobytes()),
        **{name: as_bytes(text) for name, text in (how | {"constants": constants}).items()},
        **{"from": Ref(start.name, start.offset + first * values.itemsize)},
    )
    if is_query:
        got, wanted = (
            spell(n, constants) or n if isinstance(n, int) else n for n in (found.got, found.expected)
        )
        found = replace_fields(found, got=got, expected=wanted)
    final = [*before, _with_named_target(read), check.changed(thread=read.thread, loop=read.loop)]
    return Conclusion(trace.with_calls(final), found)


def _with_named_target(read: Call) -> Call:
    for param, value in zip(read.function.params, read.args, strict=True):
        if isinstance(value, Memory) and not value.name and param.access is Access.WRITE:
            return read.with_args(**{param.name: replace_fields(value, name=read_back_name(read))})
    return read
