"""The audit, on what `deliver` really writes."""

import json
from dataclasses import replace
from functools import partial

import pytest

from clmin.output.clearance import Scrubbing
from clmin.pipeline.deliver import deliver
from clmin.pipeline.render import Case, render
from clmin.pipeline.verify import Verification
from clmin.render import privacy
from clmin.render.result import Result
from clmin.run.options import ShrinkOptions
from clmin.trace.failure import Failure, FailureKind
from clmin.verdict.certificate import Verdict
from tests.check import traces as t

CRASH = Failure(FailureKind.SIGNAL, "SIGSEGV", call="clBuildProgram")
ORIGINAL = r"""// the main queue reports an error if data is undeclared, as in a pipeline
#pragma unroll
kernel void blur_rows(global float4 *data, int size, int result, int größe) {
    float3 rgb = data->rgb, unroll = 0x1Fu + 1.5e3f + 'Q';
    printf("pin\nacme_code %lu", "4111 1111");
}"""
NEUTRAL = r"""#pragma unroll
kernel void k(global float4 *a) { a->rgb = 0x1Fu + 1.5e3f + 81; printf("xxx\nxx %lu", "xxxx xxxx"); }"""
HEADER = t.call(
    "host.file", path="/home/annika/units.h", cwd="/", data={"size": 11, "hex": b"int furlong".hex()}
)


def program(text, options=""):
    return [t.source(text), t.build(options)]


def data(content):
    return t.buffer("z", len(content), host_ptr={"size": len(content), "hex": content.hex()})


def binary(content):
    given = [{"size": len(content), "hex": content.hex()}]
    return t.call(
        "clCreateProgramWithBinary", "loaded", device_list=["device"], lengths=[len(content)], binaries=given
    )


def deliver_in(
    directory, sent, recorded=None, failure=CRASH, files=None, include_private=False, verdict=(), **fields
):
    usual = [HEADER, *program(ORIGINAL, "-cl-mad-enable -DTUNING=7"), binary(b"\x7f\0sharpen\0")]
    recording = replace(
        t.trace_of(recorded or usual),
        command=("/opt/rocket/app",),
        environment={"POCL_X": "-Dorbital -Dbarrier=sin"},
    )
    case = Case(privacy.stripped(t.trace_of(sent)), failure, **{"scrubbing": Scrubbing(True)} | fields)
    repros = render(case.gated(recording, include_private))
    verified = Verification(replace(repros, files={**repros.files, **(files or {})}))
    summary = partial(Result, calls_before=9, replays=0, seconds=0)
    options = ShrinkOptions(directory / "out")
    return deliver(verified, Verdict.of(verdict), options, directory / "out.work", summary)


@pytest.fixture
def delivered(tmp_path):
    """With --include-private, as there is otherwise nothing to find."""
    return partial(deliver_in, tmp_path, include_private=True)


def test_the_words_of_clmin_the_driver_and_the_language_raise_no_alarm(delivered):
    failure = Failure(FailureKind.SIGNAL, "SIGABRT", message="pipeline.c:3: error: undeclared data")
    result = delivered(program(NEUTRAL, "-cl-mad-enable"), failure=failure)
    assert (result.audit.found, result.audit.names) == (0, ())
    assert result.remaining[0] == "2 lines of kernel source, with names replaced"


def test_a_variable_that_names_the_device_raises_no_alarm(delivered):
    described = '{"describe": "device", "name": "orbital (LLVM 15)"}'
    assert delivered([described, *program(NEUTRAL)], environment={"POCL_X": "orbital"}).audit.names == ()
    assert delivered(program(NEUTRAL), environment={"POCL_X": "orbital"}).audit.names == ("orbital",)


@pytest.mark.parametrize(
    ("sent", "names"),
    [
        (program("int size, result;"), ("size", "result")),
        (program("int rgb, unroll;"), ("rgb", "unroll")),
        (program("int größe;"), ("größe",)),
        (program("int si\\\nze;"), ("size",)),
        (program("/* queue */"), ("queue",)),
        (program(r'"x\nacme_code"'), ("acme_code",)),
        (program("""'Q' "4111 1111" """), ("'Q'", '"4111 1111"')),
        (program("", "-DTUNING"), ("TUNING",)),
        (program("", "-I/opt/rocket"), ("opt", "rocket")),
        ([*program(""), t.call("clCreateKernel", "k", kernel_name="blur_rows")], ("blur_rows",)),
        ([HEADER, *program("")], ("furlong", "home", "annika", "units")),
        ([binary(b"\0sharpen\1")], ("sharpen",)),
        ([data(b"\1\2blur_rows\xff")], ("blur_rows",)),
        ([data(b"\1" * 40_000 + b"suborbital")], ("orbital", "suborbital")),
        ([data(b"\1\2Annika Berg\0\0" + "Oslo".encode("utf-16-be"))], ("Annika", "Berg", "Oslo")),
    ],
)
def test_finds_what_the_trace_still_holds(delivered, sent, names):
    assert sorted(delivered(sent).audit.names) == sorted(names)


def test_lists_a_bounded_number_and_counts_all(delivered, tmp_path):
    lines = program("int " + ", ".join(f"name{i}" for i in range(1000)) + ";")
    delivered(lines, lines)
    written = json.loads((tmp_path / "out/result.json").read_text())["audit"]
    assert (written["found"], written["names"]) == (1000, [f"name{i}" for i in range(100)])
    report = (tmp_path / "out/report.md").read_text()
    assert report.endswith("name19 and 980 more.\n") and "searched" not in report
