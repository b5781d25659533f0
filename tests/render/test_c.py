"""repro.c is compiled with every warning on, and run."""

import shutil
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from clmin.api.constants import CL, VALUES
from clmin.plan.steps import FAILED, SETUP_FAILED
from clmin.render.c.extensions import definitions
from clmin.render.c.program import emit_c
from clmin.render.c.syntax import posix_pattern, string_lines
from tests.render import repro_cases as cases
from tests.render.repro_cases import Script, run, run_c, save

COMPILERS = [name for name in ("cc", "clang", "arm-linux-gnueabihf-gcc") if shutil.which(name)]


@pytest.mark.parametrize("case", [*cases.PASSING, cases.with_every_switch, cases.profiling_poll])
def test_a_correct_driver_passes(case: Callable[[], Script], tmp_path: Path) -> None:
    program = emit_c(case().subject(tmp_path))
    result = run_c(program, tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stderr.startswith("platform: ")
    assert max(map(len, program.text.splitlines())) < 110


@pytest.mark.parametrize(
    ("case", "status", "message"),
    [
        (cases.wrong_result, FAILED, "wrong result: element 1 is 2.5, expected 2\n"),
        (cases.wrong_result_at_exit, FAILED, "wrong result: element 0 is 3, expected 4\n"),
        (cases.short_host_block, -signal.SIGSEGV, ""),
        (cases.freed_host_block, -signal.SIGSEGV, ""),
        (
            lambda: Script().call("clCreateBuffer", "b", size=0),
            SETUP_FAILED,
            "setup failed: error -61 at line",
        ),
    ],
)
def test_endings(case: Callable[[], Script], status: int, message: str, tmp_path: Path) -> None:
    result = run_c(emit_c(case().subject(tmp_path)), tmp_path)
    assert (result.returncode, message in result.stderr) == (status, True), result.stderr


def test_the_watched_error_is_the_failure_even_in_a_checked_call(tmp_path: Path) -> None:
    subject = Script().call("clCreateBuffer", "b", size=0).subject(tmp_path, CL.INVALID_BUFFER_SIZE)
    result = run_c(emit_c(subject), tmp_path)
    assert result.returncode == FAILED
    assert "clCreateBuffer returned CL_INVALID_BUFFER_SIZE\n" in result.stderr


def test_hostile_text_stays_text(tmp_path: Path) -> None:
    program = emit_c(cases.hostile_text().subject(tmp_path, text=cases.HOSTILE))
    assert run_c(program, tmp_path).returncode == 0
    assert program.text.replace("\n", "").isprintable()


def test_strings_keep_every_byte(tmp_path: Path) -> None:
    data = bytes(range(256)) + b"\x001???/" * 40 + cases.HOSTILE.encode()
    code = f"static const char text[] = {chr(10).join(string_lines(data))};"
    main = 'int main(void) { for (size_t i = 0; i < sizeof text - 1; i++) printf("%02x", text[i] & 255); }'
    (tmp_path / "text.c").write_text(f"#include <stdio.h>\n{code}\n{main}\n")
    assert run(tmp_path, "cc", "-std=c11", *cases.STRICT, "text.c", "-o", "text").stderr == ""
    assert run(tmp_path, "./text").stdout == data.hex()


@pytest.mark.parametrize("value", [None, {"invalid": 1 << 40}, "e", "svm+4"], ids=str)
def test_invalid_arguments_compile_without_warnings(value: Any, tmp_path: Path) -> None:
    save(emit_c(cases.every_function_misused(value).subject(tmp_path)), tmp_path, "repro.c")
    for compiler in COMPILERS:
        result = run(
            tmp_path, compiler, *cases.STRICT, "-idirafter", "/usr/include", "-fsyntax-only", "repro.c"
        )
        assert result.stderr == ""


def test_every_constant_is_in_the_header_or_the_repro(tmp_path: Path) -> None:
    checks = "".join(f"{line}\n" for line in definitions(set(VALUES)))
    checks += "".join(f'_Static_assert({name} == {value}, "");\n' for name, value in VALUES.items())
    (tmp_path / "names.c").write_text("#define CL_TARGET_OPENCL_VERSION 300\n#include <CL/cl.h>\n" + checks)
    assert run(tmp_path, "cc", "-fsyntax-only", "names.c").stderr == ""


def test_a_repro_that_unloads_does_not_link_the_library(tmp_path: Path) -> None:
    save(emit_c(Script().call("host.unload").subject(tmp_path)), tmp_path, "repro.c")
    assert run(tmp_path, "cc", *cases.STRICT, "repro.c", "-o", "repro", "-ldl").stderr == ""


def test_seven_calls_and_a_loop_fit_on_a_page(tmp_path: Path) -> None:
    script = Script().call("clCreateUserEvent", "gate")
    script.call("clEnqueueMarkerWithWaitList", event_wait_list=["gate"], loop="l", times=60000)
    script.call("clSetUserEventStatus", None, event="gate", execution_status=-1)
    text = emit_c(script.subject(tmp_path)).text
    assert len(text.splitlines()) < 60
    assert "clSetUserEventStatus(event, -1); /* fails here */" in text


def test_long_lanes_and_loops_are_divided(tmp_path: Path) -> None:
    script = Script().buffer("b", {"size": 4})
    for i in range(600):
        place = {"loop": "l", "times": 2} if i >= 300 else {}
        script.call("clEnqueueWriteBuffer", buffer="b", size=4, ptr=cases.packed("i", i), **place)
    program = emit_c(script.expect("b", cases.packed("i", 599)).subject(tmp_path))
    assert run_c(program, tmp_path).returncode == 0
    assert max(function.count("\n") for function in program.text.split("\n}\n")[-4:]) < 1000


@pytest.mark.parametrize(
    ("pattern", "posix"),
    [
        (r"^lanes \d+,(?:x|y)*?\.$", r"^lanes [0-9]+,(x|y)*\.$"),
        (r"[^a-c]{2,}\s", "[^a-c]{2,}[[:space:]]"),
        *((pattern, r"a\.b") for pattern in (r"(?i)A.B", r"a(?=.)", r"\ba", r"[\w.]+", r"(a)\1")),
    ],
)
def test_a_pattern_is_translated_or_else_replaced_by_what_it_matched(pattern, posix):
    assert posix_pattern(pattern, "a.b") == posix
