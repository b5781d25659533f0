"""What the report and the last screen say of a result."""

import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from clmin.api.projects import PROJECTS, Part
from clmin.failure.mismatch import Mismatch
from clmin.render.blame import addressee
from clmin.render.notes import Frame as Line
from clmin.render.notes import Mistake, Notes, Place, PlacedCall, SourceNotes
from clmin.render.report import render_report
from clmin.render.result import (
    Audit,
    Citation,
    Control,
    Evidence,
    KernelRun,
    Library,
    Obligation,
    OtherDriver,
    Result,
    Runs,
    Status,
    Tracker,
    Workaround,
)
from clmin.render.screen import HEIGHT, details, last_screen
from clmin.replay.outcome import Frame
from clmin.trace.failure import Failure, FailureKind

ABORT = Failure(FailureKind.SIGNAL, "SIGABRT", call="clBuildProgram", message="a.h:3: Assertion `x' failed.")
FAULT = Failure(FailureKind.SIGNAL, "SIGSEGV", call="clBuildProgram")
TRANSLATOR, LLVM, CLOVER = "libLLVMSPIRVLib.so.15", "libLLVM-15.so.1", "libMesaOpenCL.so.1"


def frames(*names):
    return tuple(Frame(name.partition(" ")[0], 16, "ab12", name.partition(" ")[2]) for name in names)


RESULT = Result(
    calls_before=33,
    calls_after=5,
    replays=60,
    seconds=9.0,
    failure=ABORT,
    fault="driver",
    evidence=tuple(Evidence(each, Status.PROVED, f"Proof of {each}.") for each in Obligation),
    repro_c=Runs(5, 5),
    repro_py=Runs(1, 0, note="no platform"),
    control=Control("rusticl 22", True),
    other_drivers=(OtherDriver("rusticl", "cpu", "22", "passes"),),
    workarounds=(Workaround("Do this", True),),
    scrubbed=True,
    audit=Audit(4321, 0, ()),
    system={"Platform": "Clover", "Driver version": "22"},
    backtrace=frames("libc.so.6 abort", TRANSLATOR, CLOVER, "repro main", "libc.so.6 __libc_start_main"),
    libraries=(Library(TRANSLATOR, "libllvmspirvlib15", "15.0.0-2", "libllvmspirvlib15-dbgsym"),),
    rule=Citation("clBuildProgram, in the specification", "https://example.org/#clBuildProgram"),
    tracker=Tracker("Mesa", "https://example.org/issues"),
)


@pytest.mark.parametrize(
    ("failure", "stack", "runs", "project"),
    [
        (ABORT, ["libc.so.6 abort", TRANSLATOR, LLVM, CLOVER], [], "SPIRV-LLVM-Translator"),
        (ABORT, ["libc.so.6", f"{LLVM} llvm::report_fatal_error(char*)", CLOVER], [], "Mesa"),
        (FAULT, [LLVM, CLOVER], [], "Mesa"),
        (FAULT, [LLVM, CLOVER], [KernelRun("piglit", "")], "Mesa"),
        (FAULT, [LLVM, CLOVER], [KernelRun("LLVM", "clang")], "LLVM"),
        (ABORT, ["libc.so.6", "libunknown.so", LLVM], [], "Mesa"),
        (ABORT, [], [], "Mesa"),
    ],
)
def test_a_library_gets_the_report_only_where_the_failure_is_its_own(failure, stack, runs, project):
    result = replace(RESULT, failure=failure, backtrace=frames(*stack), kernel_runs=tuple(runs))
    assert addressee(result).name == project


def test_the_report_has_what_a_maintainer_asks_for_and_no_more():
    report = render_report(RESULT, {"repro.cl": b"kernel void k() {}\n"})
    assert f"| {TRANSLATOR} | libllvmspirvlib15 15.0.0-2 | ab12 |" in report
    assert "under clBuildProgram" in report and "libllvmspirvlib15-dbgsym" in report
    assert "Proof of expectation. See clBuildProgram, in the specification: https://example.org/#cl" in report
    assert "which is part of SPIRV-LLVM-Translator. Clover calls it." in report
    assert not re.search(r"4,?321|\n> |__libc_start_main|obligation|control|piglit", report)


@pytest.mark.parametrize("project", PROJECTS, ids=lambda project: project.name)
def test_every_form_has_every_part_under_its_own_headings(project):
    def report(name):
        return render_report(replace(RESULT, tracker=Tracker(name, "")), {})

    def body(text):
        return sorted(line for line in text.splitlines() if line and not re.match(r"#+ |\*\*Tracker", line))

    assert re.findall(r"(?m)^## (.*)", report(project.name)) == list(project.form or Part)
    assert body(report(project.name)) == body(report("nobody"))


@pytest.mark.parametrize("fault", ["application", "unknown"])
def test_another_drivers_answer_is_not_called_expected_unless_it_is_due(fault):
    wrong = Mismatch("status", "CL_MISALIGNED_SUB_BUFFER_OFFSET", "CL_SUCCESS", reference="rusticl 22")
    failure = Failure(FailureKind.MISMATCH, call="clCreateSubBuffer")
    result = replace(RESULT, failure=failure, mismatch=wrong, fault=fault, evidence=(), reasons=("Why.",))
    report = render_report(result, {})
    assert "Expected" not in report and "not CL_SUCCESS" not in report
    assert "on rusticl 22, the call returns CL_SUCCESS" in report


def placed(function, line, **more):
    return PlacedCall(function, Place((Line("main", "app.c", line),)), **more)


def notes(kernel_lines=3, failing=20, **more):
    calls = tuple(placed(f"clCall{i}", i, is_failing=i == failing) for i in range(1, 41))
    source = SourceNotes(calls[0], (), (), "statement;\n" * kernel_lines, 80)
    return Notes(
        Path("notes.md"), calls, sources=(source,), things_to_do=(("Do this.", "  So."),) * 3, **more
    )


def screen(result, given):
    return last_screen(result, given, Path("repro"), "repro.work/withheld", True)


def test_the_screen_says_each_thing_once():
    text = "\n".join(screen(RESULT, notes()))
    assert text.startswith("Clover 22: SIGABRT in clBuildProgram\n  a.h:3: Assertion")
    assert text.count("rusticl") == 1 and "from 80 lines to 3:" in text
    assert re.findall(r"(app.c:\d+) in main  <- fails here", text) == ["app.c:20"]
    assert "paste repro/report.md at https://example.org/issues" in text
    rest = "\n".join(details(RESULT, notes()))
    assert all(each in rest for each in ("app.c:1 ", "no platform", "Proof of calls", "15-dbgsym"))


@pytest.mark.parametrize("fault", ["driver", "application", "unknown"])
@pytest.mark.parametrize("kernel_lines", [1, 6, 12, 40])
def test_the_screen_fits_whatever_there_is_to_say(fault, kernel_lines):
    many = tuple(f"Line {i}.\nAnd more." for i in range(30))
    result = replace(RESULT, fault=fault, reasons=many, conditions=many, lossy=many, withheld=many)
    result = replace(result, build_log="\n".join(many), stopped_early="budget", fixed_in="23")
    mistakes = (Mistake("Wrong.", notes().calls),) * 5
    lines = screen(result, notes(kernel_lines, mistakes=mistakes, blames_application=fault == "application"))
    text = "\n".join(lines)
    assert text.count("\n") < HEIGHT and f"Fault: {fault}." in text and "--resume" in text
    assert text.count("statement;") in (0, kernel_lines)
