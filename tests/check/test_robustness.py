"""The checker takes whatever the reader accepts, in time that grows with the trace's length."""

import json
import random
import time

import pytest

from clmin.api.model import STRUCTS, Kind
from clmin.api.table import FUNCTIONS
from clmin.check.checker import check_trace
from clmin.errors import BadInput
from clmin.trace.dependencies import is_well_formed
from clmin.trace.failure import Failure, FailureKind
from tests.check import test_handles, test_kernels, test_memory, test_order
from tests.check import traces as t
from tests.check.traces import WILD, call
from tests.verdict.fakes import verdict_on

TRACES = [
    t.flat(case[0])
    for table in (test_handles, test_kernels, test_memory, test_order)
    for case in table.CASES.values()
]
ONE_OF_EACH = [t.kernel(), t.image("i"), t.svm("s"), t.user_event("u"), t.map_buffer("m", mem="b")]
NAMES = [
    "platform",
    "device",
    "context",
    "q",
    "ooo",
    "a",
    "b",
    "i",
    "s",
    "s+4",
    "a+4",
    "m",
    "u",
    "program",
    "k",
]
NUMBERS = [0, 1, 2, 3, 8, 32, 0x10F1, 0x10B5, 0x10D2, 0x11B6, 0x1220, (1 << 31) - 1]


def any_value(generator, param):
    pointers = [None, WILD, generator.choice(NAMES), {"size": 8, "pointers": {"0": generator.choice(NAMES)}}]
    length = param.count if isinstance(param.count, int) else generator.randrange(4)
    if param.kind is Kind.NUMBER:
        return generator.choice(NUMBERS)
    if param.kind is Kind.STRUCT:
        filled = {field.name: any_value(generator, field) for field in STRUCTS[param.of]}
    elif param.kind in (Kind.HANDLE, Kind.HOST, Kind.SVM, Kind.MAPPED, Kind.KERNEL_ARG):
        return generator.choice(pointers[: 3 if param.kind is Kind.HANDLE else 4] + NAMES[:9])
    elif param.kind in (Kind.HANDLES, Kind.SVMS, Kind.BINARIES, Kind.STRINGS):
        filled = generator.choices(pointers[:3], k=length)
    elif param.kind is Kind.SIZES:
        filled = generator.choices(NUMBERS[:5], k=length)
    elif param.kind is Kind.PROPERTIES:
        filled = [generator.choice([0x1084, 0x1093]), generator.choice([1, WILD, "a"]), 0]
    else:
        filled = {Kind.STRING: "f", Kind.CALLBACK: "cb", Kind.LENGTHS: None}.get(param.kind, True)
    return generator.choice([None, WILD, filled, filled, filled])


def random_call(generator, number):
    function = generator.choice(list(FUNCTIONS.values()))
    args = {param.name: any_value(generator, param) for param in function.params}
    for param in function.params:
        if isinstance(args[param.name], list) and isinstance(param.count, str):
            args[param.count] = len(args[param.name])
    return json.dumps({"call": function.name, "args": args, "ret": f"new{number}" if function.creates else 0})


def mutated(generator, text):
    line = json.loads(text)
    if "call" not in line:
        return text
    params = FUNCTIONS[line["call"]].params
    if params and generator.random() < 0.7:
        param = generator.choice(params)
        line["args"][param.name] = any_value(generator, param)
    else:
        line |= generator.choice([{"errcode": -14}, {"thread": 1}, {"loop": "again", "times": 3}])
    return json.dumps(line)


@pytest.mark.parametrize("seed", range(4))
def test_mutated_traces_never_raise(seed):
    generator = random.Random(seed)
    accepted = 0
    for _ in range(400):
        lines = t.flat(ONE_OF_EACH) + generator.choice(TRACES)
        for number in range(generator.randint(1, 3)):
            at = generator.randrange(len(lines))
            lines[at] = mutated(generator, lines[at])
            lines.insert(generator.randint(7, len(lines)), random_call(generator, number))
        try:
            trace = t.trace_of(lines)
        except BadInput:
            continue
        accepted += 1
        # A candidate may also lack the call that made an object.
        for candidate in (trace, trace.with_changes({generator.choice(trace.calls).id: None})):
            findings = check_trace(candidate)
            assert len({finding.key for finding in findings}) == len(findings)
            # Only the checker meets such a one: whatever is run and judged is well formed.
            if candidate is trace or is_well_formed(candidate):
                assert verdict_on(candidate, Failure(FailureKind.SIGNAL, "SIGSEGV")).reasons
    assert accepted > 100


def fan_in(n):
    events = [f"e{i}" for i in range(n)]
    return [
        [t.marker("ooo", signal=e) for e in events],
        t.marker(wait=events),
        [t.write(q="ooo", wait=events[:2])] * n,
    ]


WORKLOADS = {
    "behind one user event": lambda n: [
        t.user_event("u"),
        t.marker(wait=["u"]),
        [t.write()] * n,
        t.set_status("u"),
    ],
    "each behind its own": lambda n: [[t.user_event(f"u{i}"), t.write(wait=[f"u{i}"])] for i in range(n)],
    "disjoint, out of order": lambda n: [
        t.buffer("c", 2 * n),
        [t.write("c", "ooo", 2 * i, 1) for i in range(n)],
    ],
    "racing": lambda n: [t.write(q="ooo")] * n,
    "markers": lambda n: [t.write(q="ooo"), call("clEnqueueBarrier", command_queue="ooo")] * n,
    "fan in": fan_in,
    "maps": lambda n: [[t.map_buffer(f"m{i}", "CL_MAP_READ"), t.copy("a", "b")] for i in range(n)],
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_time_is_linear(name):
    def seconds(trace):
        start = time.process_time()
        check_trace(trace)
        return time.process_time() - start

    short, long = (t.trace_of(WORKLOADS[name](n)) for n in (500, 4000))
    assert min(seconds(long), seconds(long)) < 32 * seconds(short)
