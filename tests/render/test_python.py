"""Every style of repro.py is run."""

import ast
import signal
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyopencl
import pytest

from clmin.api.constants import BITFIELDS, CL, ENUMS
from clmin.plan.steps import FAILED, SETUP_FAILED, Invoke
from clmin.render.program import ReproSource, Subject
from clmin.render.python import syntax
from clmin.render.python.arguments import NAMESPACES, constant
from clmin.render.python.program import python_variants
from clmin.render.survey import Survey
from tests.render import repro_cases as cases
from tests.render.repro_cases import Script, run_python


def variants(subject: Subject) -> list[ReproSource]:
    """With the last call as the failing one."""
    last = max(step.call_id for step in Survey(subject.plan).steps if isinstance(step, Invoke))
    return list(python_variants(subject, [last]))


def styles(programs: list[ReproSource]) -> list[tuple[bool, bool]]:
    return [("import pyopencl" in program.text, "ctypes" in program.text) for program in programs]


PLAIN, MIXED, DIRECT = (True, False), (True, True), (False, True)


@pytest.mark.parametrize("case", cases.PASSING)
def test_a_correct_driver_passes_in_every_style(case: Callable[[], Script], tmp_path: Path) -> None:
    programs = variants(case().subject(tmp_path))
    assert styles(programs) == [PLAIN, MIXED, DIRECT]
    for program in programs:
        result = run_python(program, tmp_path)
        assert (result.returncode, result.stderr.count("\n")) == (0, 1), result.stderr
        assert max(map(len, program.text.splitlines())) < 110


@pytest.mark.parametrize(
    ("case", "expected_styles", "status", "message"),
    [
        (cases.with_every_switch, [DIRECT], 0, "platform: "),
        (cases.wrong_result, [PLAIN, MIXED, DIRECT], FAILED, "wrong result: element 1 is 2.5, expected 2\n"),
        (cases.wrong_result_at_exit, [MIXED, DIRECT], FAILED, "wrong result: element 0 is 3, expected 4\n"),
        (cases.short_host_block, [MIXED, DIRECT], -signal.SIGSEGV, ""),
        (cases.freed_host_block, [MIXED, DIRECT], -signal.SIGSEGV, ""),
        (cases.profiling_poll, [PLAIN, MIXED, DIRECT], 0, "platform: "),
        (
            lambda: Script().call("clCreateBuffer", "b", thread=1),
            [PLAIN, MIXED, DIRECT],
            SETUP_FAILED,
            "setup failed",
        ),
    ],
)
def test_endings(
    case: Callable[[], Script], expected_styles: list[Any], status: int, message: str, tmp_path: Path
) -> None:
    programs = variants(case().subject(tmp_path))
    assert styles(programs) == expected_styles
    for program in programs:
        result = run_python(program, tmp_path)
        assert (result.returncode, message in result.stderr) == (status, True), result.stderr


def test_the_watched_error_is_the_failure(tmp_path: Path) -> None:
    for program in variants(Script().call("clCreateBuffer", "b").subject(tmp_path, CL.INVALID_BUFFER_SIZE)):
        result = run_python(program, tmp_path)
        assert result.returncode == FAILED
        assert "clCreateBuffer returned CL_INVALID_BUFFER_SIZE\n" in result.stderr


def test_a_missing_module_is_not_taken_for_the_failure(tmp_path: Path) -> None:
    (tmp_path / "pyopencl.py").write_text("raise ImportError")
    assert run_python(variants(Script().subject(tmp_path))[0], tmp_path).returncode == SETUP_FAILED


def test_pyopencl_never_waits_for_a_transfer_that_the_plan_leaves_pending(tmp_path: Path) -> None:
    script = Script().call("clCreateUserEvent", "gate").call("clCreateBuffer", "b", size=4)
    script.call("clEnqueueReadBuffer", buffer="b", size=4, ptr={"size": 4}, event_wait_list=["gate"])
    assert run_python(variants(script.subject(tmp_path))[0], tmp_path).returncode == 0


def test_an_object_used_after_its_release_needs_ctypes(tmp_path: Path) -> None:
    script = Script().call("clRetainCommandQueue").call("clReleaseCommandQueue").call("clFinish")
    programs = variants(script.call("clReleaseCommandQueue").subject(tmp_path))
    assert run_python(programs[0], tmp_path).returncode == 0
    assert styles(programs) == [PLAIN, MIXED, DIRECT]
    assert styles(variants(script.call("clFinish", None).subject(tmp_path))) == [MIXED, DIRECT]


def test_hostile_text_stays_text(tmp_path: Path) -> None:
    for program in variants(cases.hostile_text().subject(tmp_path, text=cases.HOSTILE)):
        assert run_python(program, tmp_path).returncode == 0
        assert program.text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "data", [bytes(range(256)), cases.HOSTILE.encode(), b'a\n"""\\\n"', b"\\" * 300, b""], ids=range(5)
)
def test_strings_keep_every_byte(data: bytes) -> None:
    for is_bytes in {True, syntax.as_str(data) is None}:
        assignment = "\n".join(syntax.string_assignment("text", data, is_bytes))
        assert ast.literal_eval(assignment.removeprefix("text = ")) == (data if is_bytes else data.decode())


@pytest.mark.parametrize("value", [None, {"invalid": 1 << 40}, "e", "svm+4"], ids=str)
def test_invalid_arguments_can_be_said(value: Any, tmp_path: Path) -> None:
    programs = variants(cases.every_function_misused(value).subject(tmp_path))
    assert styles(programs) == [MIXED, DIRECT]
    for program in programs:
        compile(program.text, "repro.py", "exec")


def test_pyopencl_has_every_constant_that_is_named() -> None:
    for group in NAMESPACES:
        for name, value in (ENUMS | BITFIELDS)[group].items():
            assert eval(constant(value, name, group), {"cl": pyopencl}) == value, name


def test_the_driver_can_be_loaded_after_its_variables_and_before_numpy(tmp_path: Path) -> None:
    script = Script(env={"POCL_WORK_GROUP_METHOD": "loops"}).buffer("b", cases.packed("i", 1))
    program = variants(replace(script.subject(tmp_path), loads_driver_first=True))[0]
    (tmp_path / "numpy.py").write_text(
        "import os\nos._exit(5 if 'libpocl' in open('/proc/self/maps').read() else 6)"
    )
    assert run_python(program, tmp_path).returncode == 5
    assert program.text.count("POCL_WORK") == 1
    assert program.text.index("POCL_WORK") < program.text.index("clGetPlatformIDs")
