"""What the gate lets into DIR and what it withholds, on what `deliver` really writes."""

import json
import random
import shutil
import struct
import subprocess
import sys
from functools import partial

import pytest

from clmin.failure.mismatch import Mismatch
from clmin.output.clearance import Scrubbing
from clmin.render.result import Evidence, Obligation, Status
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.made_up import FLOATS, own_data
from clmin.trace.reader import read_trace
from clmin.trace.values import memory_of
from tests.check import traces as t
from tests.render.test_audit import HEADER, NEUTRAL, binary, data, deliver_in, program
from tests.support import compile_c

NOISE = random.Random(0).randbytes(5000)
KEY = b"\x91\x02\xf3\x84\x15\xa6\x87\x18"
UNSCRUBBED = Scrubbing()


def block(content):
    return {"size": len(content), "hex": content.hex()}


def argument(content):
    setting = t.call("clSetKernelArg", arg_size=len(content), arg_value=block(content))
    return [*program(NEUTRAL), t.call("clCreateKernel", "k", kernel_name="k"), setting]


def fill(content):
    filling = t.call("clEnqueueFillBuffer", buffer="z", pattern=block(content), pattern_size=len(content))
    return [t.buffer("z", 64), filling]


def needing(*contents):
    return Scrubbing(True, {own_data(memory_of(content)) for content in contents})


def abort(message):
    return Failure(FailureKind.SIGNAL, "SIGABRT", message=message)


def files_in(directory):
    return {str(p.relative_to(directory)): p.read_bytes() for p in directory.rglob("*") if p.is_file()}


@pytest.fixture
def delivered(tmp_path):
    return partial(deliver_in, tmp_path)


@pytest.fixture
def everything_sent(tmp_path):
    return lambda: b"\n".join(name.encode() + text for name, text in files_in(tmp_path / "out").items())


def forms_of(content):
    """As it is, as hex, and as the numbers that a repro would print."""
    head = content.strip(b"\0")[:8]
    yield from (head, head.hex().encode())
    for size in (4, 8):
        number = int.from_bytes(content[:size], "little")
        yield from (b"%d" % number, b"%x" % number) if number > 1 << 16 else ()


TEXTS = [
    *(text.encode() for text in ("Annika Berg", "Bob", "555-0142", "rg, ", "Иван", "山田太郎", "IBAN")),
    *("Berg".encode(encoding) for encoding in ("utf-16-le", "utf-16-be", "utf-32-le")),
    "Иван".encode("utf-16-le"),
    b"Ann\0" * 100,
]


@pytest.mark.parametrize("holder", [lambda content: [data(content)], argument, fill])
@pytest.mark.parametrize("content", TEXTS)
def test_text_is_withheld_though_the_failure_needs_it(holder, content, delivered, everything_sent, tmp_path):
    result = delivered(holder(content), scrubbing=needing(content))
    assert result.withheld == ("private-1.bin",)
    assert content.strip(b"\0") in (tmp_path / "out.work/withheld/private-1.bin").read_bytes()
    assert not [form for form in forms_of(content) if form in everything_sent()]


@pytest.mark.parametrize(
    ("content", "scrubbing", "is_sent"),
    [
        (KEY, needing(KEY), True),
        (KEY, needing(), False),
        (struct.pack("<2f", 0.8675309, 3.14159), needing(struct.pack("<2f", 0.8675309, 3.14159)), True),
        (bytes(900) + KEY + bytes(900), needing(KEY), True),
        (NOISE, needing(NOISE), False),
        (NOISE[:100], needing(NOISE[:100]), False),
        (b"".join(struct.pack("<i", byte & 1) for byte in NOISE), needing(), False),
        *((plain, UNSCRUBBED, True) for plain in (struct.pack("<i", 640), struct.pack("<f", 0.5) * 999)),
        *((made_up, UNSCRUBBED, True) for made_up in (FLOATS * 99, FLOATS[8:] + FLOATS, b"xxxxx\0xxx" * 50)),
    ],
    ids=lambda value: f"{len(value)}" if isinstance(value, bytes) else "",
)
def test_numbers_are_sent_if_they_are_few_and_needed_or_say_nothing(content, scrubbing, is_sent, delivered):
    assert (not delivered([data(content)], scrubbing=scrubbing).withheld) == is_sent


def test_many_small_blocks_are_not_few_bytes(delivered):
    samples = [t.write("z", size=2, ptr=block(NOISE[at : at + 2])) for at in range(0, 400, 2)]
    assert len(delivered([t.buffer("z", 64), *samples]).withheld) > 150


@pytest.mark.parametrize(
    ("sent", "secret"),
    [
        (program("int size_of_tariff;"), b"tariff"),
        (program("int a; // 4111 1111"), b"4111"),
        (program('constant char *a = "Annika";'), b"Annika"),
        (program("#error ask Annika"), b"Annika"),
        (program("int img_tariff; int b = img_tariff;"), b"tariff"),
        (program("int tariff(void); int b = tariff();"), b"tariff"),
        (program("", "-DTUNING=8675309"), b"8675309"),
        (program("", "-I/opt/rocket"), b"rocket"),
        (
            [t.call("clCreateProgramWithSource", "p", count=2, strings=["int tariff =", "8675309;"])],
            b"8675309",
        ),
        ([*program(""), t.call("clCreateKernel", "k", kernel_name="blur_rows")], b"blur_rows"),
        ([HEADER, *program("")], b"furlong"),
        ([HEADER, *program("")], b"units"),
        ([binary(NOISE)], NOISE[:8]),
        ([binary(KEY)], KEY.hex().encode()),
    ],
    ids=lambda value: ascii(value) if isinstance(value, bytes) else "",
)
def test_code_that_the_scrubber_left_is_withheld(sent, secret, delivered, everything_sent, tmp_path):
    result = delivered(sent)
    assert result.withheld and result.audit.found == 0 and secret not in everything_sent()
    assert sorted(files_in(tmp_path / "out")) == sorted(result.files) and "repro.c" in result.files
    assert all((tmp_path / "out.work/withheld" / name).exists() for name in result.withheld)
    assert "was withheld; ask the reporter" in (tmp_path / "out/report.md").read_text()[:500]
    assert "withheld" in read_trace(tmp_path / "out/trace.jsonl").lossy[0]
    assert not read_trace(tmp_path / "out.work/whole/trace.jsonl").lossy

    result = delivered(sent, include_private=True)
    assert (result.withheld, result.scrubbed) == ((), False)
    assert not (tmp_path / "out.work/withheld").exists()
    assert secret in everything_sent() or secret.hex().encode() in everything_sent()


@pytest.mark.parametrize(
    "sent",
    [
        program("#pragma clang __debug crash"),
        program("kernel void k(global int *a) { a[0] = __builtin_amdgcn_readlane(1, 2); }"),
        program('kernel __attribute__((amdgpu_num_vgpr(8))) void k(void) { asm("s_nop 0"); }'),
        program("", "-cl-nv-maxrregcount=8"),
        program("#ifdef __NV_CL_C_VERSION\n#endif"),
        [
            t.call(
                "clCreateProgramWithBuiltInKernels", "p", device_list=["device"], kernel_names="pocl.add.i8"
            )
        ],
    ],
)
def test_a_word_of_the_drivers_is_sent_only_if_the_scrubber_had_to_leave_it(sent, delivered):
    result = delivered(sent)
    assert not result.withheld and result.audit.found
    assert delivered(sent, scrubbing=UNSCRUBBED).withheld


def test_names_that_were_to_be_kept_are_sent_but_not_comments_or_data(delivered):
    keeping = Scrubbing(True, keeps_names=True)
    assert not delivered(program("int tariff;"), scrubbing=keeping).withheld
    assert delivered(program("int tariff; // for Annika"), scrubbing=keeping).withheld
    assert delivered([*program("int tariff;"), data(b"tariff")], scrubbing=keeping).withheld


@pytest.mark.parametrize(
    ("where", "secret"),
    [
        ({"failure": abort("no _pocl_blur_rows_workgroup")}, "blur_rows"),
        ({"failure": abort("cannot find 'furlong'")}, "furlong"),
        ({"failure": abort("a.c:1: f: Assertion `Swordfish' failed.")}, "Swordfish"),
        ({"failure": abort("the token is Swordfish")}, "Swordfish"),
        ({"build_log": "cannot open rocket"}, "rocket"),
        ({"conditions": ("It needs acme_code.",)}, "acme_code"),
        ({"environment": {"POCL_X": "-Dorbital -Dbarrier=sin"}}, "orbital"),
        ({"files": {"include/annika.h": b""}}, "annika"),
        ({"files": {"extra.c": b'"\\nblur_"\n    "rows"'}}, "blur_"),
        ({"files": {"extra.c": b'"gr\\303\\266\\303\\237e"'}}, "gr\\303"),
        ({"files": {"extra.json": json.dumps("größe").encode()}}, "gr\\u00f6"),
    ],
)
def test_a_word_that_comes_by_another_way_is_stopped(where, secret, delivered, everything_sent, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "Swordfish")
    result = delivered(program(NEUTRAL), **where)
    assert secret.encode() not in everything_sent() and result.audit.found == 0
    assert bool(result.withheld) == ("files" in where)


def test_the_drivers_own_message_stays_whole(delivered):
    said = 'Type.h:389: Assertion `NumContainedTys && "undeclared pipeline"\' failed.'
    assert delivered(program(NEUTRAL), failure=abort(said)).failure.message == said


def test_what_may_quote_withheld_code_or_data_is_not_sent(delivered, everything_sent):
    line = "a[0] = 8675309 * tariff;"
    failure = Failure(FailureKind.ERROR, message="CL_BUILD_PROGRAM_FAILURE", diagnostic="no 8675309")
    quoting = [Evidence(Obligation.KERNELS, Status.OPEN, f"Line 2 ({line}) is in doubt.")]
    delivered(program(f"\n  {line}"), failure=failure, build_log=f"error: {line}", verdict=quoting)
    assert b"8675309" not in everything_sent() and b"is in doubt" in everything_sent()

    launch = [*argument(b"Annika Berg"), t.call("clEnqueueNDRangeKernel")]
    delivered(launch, failure=abort("ANNIKA BERG"))
    assert b"BERG" not in everything_sent()
    printed = Mismatch("output", "ANNIKA", "BERG", reference="another")
    expecting = t.call("host.expect_output", line="BERG")
    delivered(
        [*launch, expecting], failure=Failure(FailureKind.MISMATCH, message=str(printed)), mismatch=printed
    )
    assert b"BERG" not in everything_sent() and b"ANNIKA" not in everything_sent()


@pytest.mark.parametrize("language", ["c", "python"])
def test_a_repro_says_what_it_lacks_and_runs_once_it_has_that(language, delivered, tmp_path, monkeypatch):
    monkeypatch.setenv("POCL_DEVICES", "basic basic")  # these traces have two devices
    source = '#include "units.h"\n= 7; kernel void tariff(global char *a, long b) { a[0] = b; }'
    header = HEADER.replace(b"int furlong".hex(), b"constant int furlong".hex()).replace("11", "20")
    made = [t.call("clCreateKernel", "k", kernel_name="tariff"), argument(b"Annika B")[-1]]
    made[1] = made[1].replace('"arg_index": 0', '"arg_index": 1')
    sent = [header, *program(source, "-I/home/annika"), *made, data(NOISE)]
    result = delivered(sent, scrubbing=UNSCRUBBED)
    out = tmp_path / "out"
    command = [sys.executable, "repro.py"]
    if language == "c":
        command = [compile_c(out / "repro.c", tmp_path, "-Wall", "-Wextra", "-Werror")]
    run = partial(subprocess.run, command, cwd=out, capture_output=True, text=True)
    lacking = run()
    assert lacking.returncode == 77 and f"{result.withheld[0]} is missing" in lacking.stderr
    assert "withheld" in lacking.stderr and "include/" in result.withheld
    shutil.copytree(tmp_path / "out.work/withheld", out, dirs_exist_ok=True)
    assert (whole := run()).returncode == 0, whole.stderr
