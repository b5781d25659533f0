"""Asks the failing driver what its device has, and which macros its compiler defines.

What the specification allows depends on the device, so the checker imitates this one.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from clmin import timeouts
from clmin.api import table
from clmin.api.constants import CL
from clmin.api.model import Effect
from clmin.kernel.facts import macros
from clmin.replay.encoding import Mode
from clmin.run.runner import Conditions, Runner
from clmin.trace.dependencies import Dependencies
from clmin.trace.model import Call, Trace, new_call
from clmin.trace.values import Memory, Ref, as_bytes

_HAS_DENORMALS = 1  # CL_FP_DENORM
_QUERIES = (
    *(CL.DEVICE_EXTENSIONS, CL.DEVICE_PROFILE, CL.DEVICE_ADDRESS_BITS, CL.DEVICE_ENDIAN_LITTLE),
    *(CL.DEVICE_SINGLE_FP_CONFIG, CL.DEVICE_OPENCL_C_FEATURES),
)


@dataclass(frozen=True)
class Device:
    extensions: tuple[str, ...]  # and the optional features of OpenCL C
    is_full_profile: bool
    pointer_bits: int
    is_little_endian: bool
    has_denormals: bool


def device_of(trace: Trace, user: Call) -> tuple[Ref, list[Call]]:
    """Returns a device that the call's context has, and the calls that must go before it to name that one."""
    earlier = trace.with_calls(call for call in trace.calls if call.id < user.id)
    graph, kinds = Dependencies(earlier), earlier.kinds()
    needs = graph.keeping(graph.makers[name] for name in user.uses if name in graph.makers).calls
    if named := [name for call in reversed(needs) for name in call.uses if kinds.get(name) == "device"]:
        return Ref(named[0]), []
    context = next(call.returned for call in reversed(needs) if call.function.creates == "context")
    name = f"device_{user.id}"
    query = new_call(
        0, table.FUNCTIONS["clGetContextInfo"], context=Ref(context), param_name=CL.CONTEXT_DEVICES
    )
    query = query.with_args(param_value_size=trace.pointer_width // 8, param_value=1)
    return Ref(name), [query.changed(outs=(name,))]


def _opening(trace: Trace) -> tuple[Ref, list[Call]]:
    """Returns the device of the last launch or program, and the calls that lead to it and to its context."""
    programs = [call for call in trace.calls if call.function.creates == "program"]
    user = (trace.calls_that(Effect.LAUNCHES) or programs)[-1]
    graph = Dependencies(trace)
    holder = user.object("command_queue") or user.object("command_buffer") or user.object("context")
    device, naming = device_of(trace, user.changed(function=table.FINISH, args=(Ref(holder),)))
    return device, [*graph.keeping([graph.makers[holder]]).calls, *naming]


def _macro_probe(trace: Trace, names: Collection[str], options: str) -> Trace:
    device, opening = _opening(trace)
    context = Ref(next(call.returned for call in reversed(opening) if call.function.creates == "context"))
    queue, program, kernel, out = (Ref(f"probe_{kind}") for kind in ("queue", "program", "kernel", "out"))
    size, source = macros.ANSWER_BYTES, (as_bytes(macros.probe(names)),)
    asking = {
        queue: new_call(0, table.FUNCTIONS["clCreateCommandQueue"], context=context, device=device),
        program: new_call(0, table.FROM_SOURCE, context=context, count=1, strings=source),
        None: new_call(0, table.BUILD, program=program, options=as_bytes(options)),
        kernel: new_call(0, table.CREATE_KERNEL, program=program, kernel_name=b"k"),
        out: new_call(0, table.CREATE_BUFFER, context=context, flags=CL.MEM_READ_WRITE, size=size),
    }
    running = [
        new_call(0, table.SET_ARGUMENT, kernel=kernel, arg_size=trace.pointer_width // 8, arg_value=out),
        new_call(0, table.LAUNCH, command_queue=queue, kernel=kernel, work_dim=1, global_work_size=(1,)),
        new_call(
            0,
            table.READ_BUFFER,
            command_queue=queue,
            buffer=out,
            blocking_read=1,
            size=size,
            ptr=Memory(size),
        ),
    ]
    made = (call.changed(returned=name.name) if name else call for name, call in asking.items())
    return trace.in_a_row([*opening, *made, *running])


def _queries(trace: Trace) -> Trace:
    device, opening = _opening(trace)
    size, function = macros.ANSWER_BYTES, table.FUNCTIONS["clGetDeviceInfo"]
    asking = (
        new_call(0, function, device=device, param_name=name, param_value_size=size)
        .with_args(param_value=Memory(size, name=f"answer_{name}"))
        .changed(status=None)
        for name in _QUERIES
    )
    return trace.in_a_row([*opening, *asking])


class Driver:
    """It is asked each thing once. None says that it would not answer."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._device: tuple[Device | None] | None = None
        self._macros: dict[str, dict[str, str | None]] = {}  # by the build options that can change them
        self._runs_probes = True

    def _answers(self, probe: Trace, is_primed: bool = False) -> dict[int, bytes]:
        conditions = Conditions(mode=Mode.REPORT_DATA, total_seconds=timeouts.TOOL, primed=is_primed)
        seen = self._runner.replay(probe, conditions).result()
        return dict(seen.outcome.reported("D")) if seen.passed else {}

    def device(self, trace: Trace) -> Device | None:
        if self._device is None:
            answers = self._answers(probe := _queries(trace))
            extensions, profile, bits, is_little, floats, features = (
                answers.get(call.id, b"") for call in probe.calls[-len(_QUERIES) :]
            )
            names = tuple(
                dict.fromkeys(map(bytes.decode, re.findall(rb"(?:cl|__opencl_c)_\w+", extensions + features)))
            )
            facts = (profile.startswith(b"FULL"), int.from_bytes(bits[:4], "little"), any(is_little))
            self._device = (
                Device(names, *facts, bool(floats[0] & _HAS_DENORMALS)) if floats and bits else None,
            )
        return self._device[0]

    def macros(self, trace: Trace, names: frozenset[str], options: str) -> Mapping[str, str | None] | None:
        """Returns the value of each under those options; a macro that is not defined has None."""
        known = self._macros.setdefault(options, {})
        if (missing := names - known.keys()) and self._runs_probes:
            answers = self._answers(_macro_probe(trace, missing, options), is_primed=True)
            self._runs_probes = bool(answers)
            for answer in answers.values():
                known |= macros.read_answer(missing, answer)
        return {name: known[name] for name in names} if names <= known.keys() else None
