"""Writing a trace and reading it again changes nothing."""

from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clmin.api.constants import UNKNOWN_ERROR
from clmin.api.model import STRUCTS, Kind, Role, width_of
from clmin.api.table import FUNCTIONS, OPENCL
from clmin.trace.blobs import BLOB_BYTES
from clmin.trace.failure import Failure
from clmin.trace.model import Call, Description, Loop, Thread, Trace, new_call
from clmin.trace.values import Memory, Ref, Wild
from tests.trace.samples import meaning, rewritten

SEEDED = {"derandomize": True, "database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
FIRST = new_call(0, FUNCTIONS["clSVMAlloc"]).changed(returned="svm1")
TEXT = st.text(max_size=8)
SIZES = st.integers(0, 2**64 - 1)
NOTHING = st.none() | st.builds(Wild, SIZES)
HANDLES = NOTHING | st.builds(Ref, st.just("svm1"), st.integers(0, 99))
STRINGS = NOTHING | st.binary(max_size=12) | TEXT.map(str.encode)


@st.composite
def memories(draw):
    pointers = draw(st.sampled_from([(), ((0, Ref("svm1", 8)),)]))
    pieces, end = [], 8 * len(pointers)
    for _ in range(draw(st.integers(0, 3))):
        end += draw(st.sampled_from([0, 1, BLOB_BYTES - 1, 2 * BLOB_BYTES]))
        data = draw(st.binary(min_size=1, max_size=4)) * draw(st.sampled_from([1, 1, 20_000]))
        pieces.append((end, data))
        end += len(data)
    size, readable = end + draw(st.integers(0, 9)), draw(st.sampled_from([None, end]))
    return Memory(size, tuple(pieces), pointers, "", draw(st.none() | st.integers(0, 4095)), readable)


POINTERS = HANDLES | memories()
ITEMS = {Kind.HANDLES: HANDLES, Kind.STRINGS: STRINGS, Kind.BINARIES: POINTERS, Kind.SVMS: POINTERS}
ITEMS |= {Kind.SIZES: SIZES, Kind.LENGTHS: SIZES}
SINGLE = {Kind.HANDLE: HANDLES, Kind.STRING: STRINGS, Kind.OPAQUE: st.none(), Kind.CALLBACK: st.none()}
SINGLE |= dict.fromkeys((Kind.HOST, Kind.SVM, Kind.MAPPED, Kind.KERNEL_ARG), POINTERS)
SINGLE[Kind.PROPERTIES] = NOTHING | st.lists(st.integers(1, 0x1100), max_size=4).map(
    lambda items: (*items, 0)
)


def values(param, count):
    if param.kind is Kind.NUMBER:
        bits = 8 * (width_of(param.ctype) or 8)
        return st.integers(-(2**31), 2**31 - 1) if param.ctype == "cl_int" else st.integers(0, 2**bits - 1)
    if param.kind is Kind.STRUCT:
        return NOTHING | st.tuples(*(values(field, count) for field in STRUCTS[param.of]))
    if param.kind in ITEMS:
        return NOTHING | st.tuples(
            *[ITEMS[param.kind]] * (param.count if type(param.count) is int else count)
        )
    return SINGLE.get(param.kind, st.sampled_from([None, 1]))


@st.composite
def calls(draw, function, position, last):
    count = draw(st.integers(0, 2))
    counts = {param.count for param in function.params}
    args = tuple(count if p.name in counts else draw(values(p, count)) for p in function.params)
    statuses = [None, 0, -5, -12345] if function.creates or function.returns == "cl_int" else [None, 0]
    status = draw(st.sampled_from(statuses + [UNKNOWN_ERROR] * bool(function.creates)))
    call = Call(position, function, args, status=status)
    has_event = function.role is Role.ENQUEUE and status == 0 and call.get("event") == 1
    return call.changed(
        returned=f"made{position}" if function.creates and status == 0 else "",
        outs=(f"event{position}",) * has_event,
        answer=draw(st.none() | st.integers(-9, 9) | TEXT) if status is not None else None,
        in_flight=status is None and draw(st.booleans()),
        thread=draw(st.integers(0, 3)),
        until=draw(st.integers(position, last)),
        pause=draw(st.integers(0, 99)),
        loop=draw(st.none() | st.builds(Loop, st.just(f"loop{position}"), st.integers(1, 99))),
    )


@st.composite
def traces(draw, functions):
    made = [draw(calls(function, i, len(functions))) for i, function in enumerate(functions, 1)]
    return Trace(
        (FIRST, *made),
        command=tuple(draw(st.lists(TEXT, max_size=2))),
        environment=draw(st.dictionaries(TEXT, TEXT, max_size=2)),
        descriptions=draw(st.dictionaries(TEXT, st.builds(Description, TEXT, type=SIZES), max_size=2)),
        threads=draw(st.dictionaries(st.integers(1, 3), st.builds(Thread, st.integers(0, 2**32)))),
        lossy=tuple(draw(st.lists(TEXT, max_size=2, unique=True))),
        ending=draw(st.none() | st.builds(Failure, st.just("signal"), TEXT, at_exit=st.booleans())),
    )


@pytest.mark.parametrize("examples", [5, pytest.param(100, marks=pytest.mark.slow)])
def test_every_function(examples, tmp_path):
    for start in range(0, len(OPENCL), 10):

        @settings(max_examples=examples, **SEEDED)
        @given(trace=traces(OPENCL[start : start + 10]))
        def check(trace):
            assert meaning(rewritten(trace, tmp_path)) == meaning(trace)

        check()


@settings(max_examples=60, **SEEDED)
@given(memory=memories(), width=st.sampled_from([32, 64]))
def test_memory_from_blobs_is_written_the_same(memory, width, tmp_path):
    trace = Trace((FIRST, new_call(1, FUNCTIONS["host.write"], to=Ref("svm1"), data=memory)))
    trace = replace(trace, pointer_width=width)
    assert meaning(rewritten(rewritten(trace, tmp_path), tmp_path)) == meaning(trace)
