"""The header with which piglit's cl-program-tester builds a kernel and launches it as a trace does."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clmin.api import host
from clmin.api.answers import ELEMENTS
from clmin.api.model import Effect, Role
from clmin.api.table import CREATE_BUFFER, WRITE_BUFFER
from clmin.check.flow import Flow
from clmin.kernel.parse.signatures import Parameter, kernel_signatures
from clmin.kernel.parse.vocabulary import numeric_type
from clmin.text import printable
from clmin.trace.model import Call, Trace
from clmin.trace.values import Memory

_PLAIN_OPTIONS = re.compile(r"[\w =.,+-]*", re.ASCII)
_LARGEST_BUFFER, _MOST_VALUES, _VALUES_IN_A_LINE = 16 << 20, 1024, 16


class Inexpressible(Exception):
    """The tester cannot do what the trace does."""


@dataclass(frozen=True)
class Answer:
    """All that a buffer must hold after the launch."""

    buffer: str
    type: str
    data: bytes
    tolerance: float = 0  # a fraction of each value


def only_source(trace: Trace) -> str:
    """Returns the source of the trace's one program, if there is one that is safe to show on a terminal."""
    source, *others = trace.sources or [""]
    is_alone = not (others or trace.calls_that(Effect.TAKES_CODE))
    return source if is_alone and source.strip() and printable(source) == source else ""


def build_options(trace: Trace) -> str:
    """Returns those of its one build, if they mean the same in a header and in a command."""
    builds = trace.calls_that(Effect.COMPILES)
    if (
        len(builds) != 1
        or trace.calls_to(host.FILE)
        or not _PLAIN_OPTIONS.fullmatch(builds[0].text("options"))
    ):
        raise Inexpressible
    return builds[0].text("options").strip()


def _bytes_of(value: object, size: int) -> bytes:
    if size > _LARGEST_BUFFER or not (value is None or (isinstance(value, Memory) and not value.pointers)):
        raise Inexpressible
    return (value.resized(size).content() if value else b"").ljust(size, b"\0")


def _numbers(data: bytes, kind: str) -> list[str]:
    if kind == "half" or len(data) % np.dtype(ELEMENTS[kind]).itemsize:
        raise Inexpressible
    return [str(number) for number in np.frombuffer(data, ELEMENTS[kind]).tolist()]


def _array(data: bytes, kind: str) -> str:
    numbers = _numbers(data, kind)
    if len(set(numbers)) == 1:
        return f"buffer {kind}[{len(numbers)}] repeat {numbers[0]}"
    if len(numbers) > _MOST_VALUES:
        raise Inexpressible
    rows = (
        " ".join(numbers[at : at + _VALUES_IN_A_LINE]) for at in range(0, len(numbers), _VALUES_IN_A_LINE)
    )
    return f"buffer {kind}[{len(numbers)}] " + " \\\n    ".join(rows)


def _contents(trace: Trace, launch: Call) -> dict[str, bytearray]:
    """Returns what each buffer holds at the launch."""
    buffers, writes = dict[str, bytearray](), Flow(trace).writes
    for call in (call for call in trace.calls if call.id < launch.id and not call.failed):
        size, offset = call.number("size"), call.number("offset")
        if call.function is CREATE_BUFFER:
            buffers[call.returned] = bytearray(_bytes_of(call["host_ptr"], size))
        elif call.function is WRITE_BUFFER and call.object("buffer") in buffers:
            buffers[call.object("buffer")][offset : offset + size] = _bytes_of(call["ptr"], size)
        elif call.function.role in (Role.ENQUEUE, Role.HOST) and writes[call.id]:
            raise Inexpressible
    return buffers


def _argument(
    setting: Call, parameter: Parameter, buffers: dict[str, bytearray], answer: Answer | None
) -> Iterator[str]:
    index, size, name = setting.number("arg_index"), setting.number("arg_size"), setting.object("arg_value")
    kind, width = numeric_type(parameter.type) or ("uchar", 0)
    if parameter.space == "local":
        yield f"arg_in: {index} buffer uchar[{size}] NULL"
    elif parameter.is_pointer and name in buffers:
        # Taken out, as the tester would make a second buffer for a second argument.
        data = bytes(buffers.pop(name))
        if not (answer and answer.buffer == name):
            yield f"arg_in: {index} {_array(data, kind)}"
            return
        kind = "uchar" if answer.type == "byte" else answer.type
        ulps = answer.tolerance and math.ceil(answer.tolerance / np.finfo(ELEMENTS[kind]).eps)
        yield f"arg_in: {index} {_array(data, kind)}"
        yield f"arg_out: {index} {_array(answer.data, kind)}" + f" tolerance {ulps} ulp" * bool(ulps)
    elif width and not parameter.is_pointer:
        numbers = _numbers(_bytes_of(setting["arg_value"], size), kind)
        yield f"arg_in: {index} {parameter.type} {' '.join(numbers[:width])}"
    else:
        raise Inexpressible


def _test(trace: Trace, launch: Call, answer: Answer | None) -> Iterator[str]:
    kernel = launch.object("kernel")
    name = next((call.text("kernel_name") for call in trace.calls if call.returned == kernel), "")
    parameters = kernel_signatures(only_source(trace)).get(name)
    settings = {
        call.number("arg_index"): call
        for call in trace.calls_that(Effect.SETS_ARGUMENT)
        if call.object("kernel") == kernel and call.id < launch.id
    }
    if (
        parameters is None
        or sorted(settings) != list(range(len(parameters)))
        or not launch.number("work_dim")
    ):
        raise Inexpressible
    yield from ("", "[test]", f"name: {name}", f"kernel_name: {name}")
    yield f"dimensions: {launch.number('work_dim')}"
    for key in ("global_size", "local_size", "global_offset"):
        if isinstance(sizes := launch.get(key.replace("_", "_work_")), tuple):
            yield f"{key}: {' '.join(map(str, (*sizes, 0, 0)[:3]))}"
    buffers = _contents(trace, launch)
    for index, parameter in enumerate(parameters):
        yield from _argument(settings[index], parameter, buffers, answer)


def piglit_header(trace: Trace, answer: Answer | None = None) -> str:
    """Raises Inexpressible. Only a run can tell whether the tester then fails as the trace does."""
    lines = ["/*!", "[config]", "name: repro", "clc_version_min: 10"]
    lines += [f"build_options: {options}"] if (options := build_options(trace)) else []
    launches = trace.calls_that(Effect.LAUNCHES)
    if len(launches) > 1:
        raise Inexpressible
    lines += _test(trace, launches[0], answer) if launches else ()
    return "\n".join([*lines, "!*/", "", ""])
