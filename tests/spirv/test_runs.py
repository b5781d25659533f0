"""Modules in Oclgrind, and a whole run on the simulated driver."""

import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from clmin.check.il import il_programs
from clmin.hosts.machine import open_machine
from clmin.hosts.options import MachineOptions
from clmin.hosts.other_drivers import OCLGRIND_ENVIRONMENT, oclgrind_command
from clmin.kernel.spirv import tools
from clmin.kernel.spirv.module import Instruction
from clmin.kernel.spirv.reduce import Demands, reductions
from clmin.oclgrind.checker import Checker
from clmin.oclgrind.modules import with_bitcode
from clmin.offers import accepted
from clmin.replay.encoding import Mode
from clmin.run.runner import Conditions, Goal, Runner
from tests.check import traces as t
from tests.oclgrind.kernels import runnable
from tests.simulated.build import build_driver
from tests.spirv.modules import LEDGER, PRIVATE_WORDS, assembled, from_il, needs_tools, settling, specialise
from tests.support import clmin, compile_c, shrink_command

pytestmark = needs_tools


@pytest.fixture(scope="module")
def runner():
    if not (shutil.which("oclgrind") and tools.translator()):
        pytest.skip("Oclgrind or llvm-spirv is not installed")
    with open_machine(MachineOptions(jobs=1)) as machine:
        yield Runner(machine.workers, Goal())


@pytest.mark.parametrize(
    ("operation", "items", "words"),
    [
        ("OpIMul %int %amount %rate", 4, None),
        ("OpIMul %int %amount %rate", 8, "Invalid write"),
        ("OpSRem %int %amount %int_4", 4, None),
        ("OpSRem %int %amount %int_0", 4, "divides an integer by zero"),
        ("OpShiftLeftLogical %int %amount %int_7", 4, None),
        ("OpShiftLeftLogical %int %int_7 %amount", 4, "shifts"),
        ("OpExtInst %int %std s_clamp %amount %int_7 %int_4", 4, "built-in"),
    ],
)
def test_a_module_is_checked_like_any_kernel(runner, operation, items, words):
    module = assembled(LEDGER.replace("OpIMul %int %amount %rate", operation))
    report = Checker(runner).check(runnable(settling(from_il(module.data), items=items)))
    found = " ".join(each.what for each in report.findings)
    assert not report.obstacle and (words in found if words else not found)


def test_a_module_that_cannot_be_translated_is_the_reason_given(runner):
    module = assembled()
    extension = Instruction(10).with_text("SPV_ACME_unheard_of")
    extended = module.with_instructions((*module.instructions[:5], extension, *module.instructions[5:]))
    obstacle = Checker(runner).check(runnable(settling(from_il(extended.data)))).obstacle
    assert obstacle.startswith("SPIR-V is read with llvm-spirv") and "SPV_ACME_unheard_of" in obstacle


def test_simplifying_keeps_the_results_for_the_constants_that_were_set(runner):
    trace = runnable(settling(from_il(assembled().data), specialise(7, 7)), t.read("out", size=16))
    program = next(il_programs(trace))
    demands = Demands(frozenset({"settle_accounts"}), spec_ids=frozenset({7}))
    *_, simplest = accepted(reductions(program.module, demands, False), lambda each: True)
    conditions = Conditions(
        mode=Mode.REPORT_DATA, wrapper=oclgrind_command(), environment=OCLGRIND_ENVIRONMENT
    )
    for each in (trace, program.edited(simplest)):
        ((_, data),) = runner.replay(with_bitcode(each), conditions).result().outcome.reported("D")
        assert struct.unpack("<4i", data) == tuple((3 * 7 * i).bit_count() for i in range(4))


def test_a_crash_in_the_build_of_a_module(tmp_path):
    driver = {"OCL_ICD_VENDORS": str(build_driver("bit_count", tmp_path).icd)}
    (tmp_path / "ledger.spv").write_bytes(assembled().data)
    program = compile_c(Path(__file__).parent / "build_module.c", tmp_path)
    result = shrink_command(tmp_path, program, "ledger.spv", env=driver)

    out = tmp_path / "repro"
    assert (result["calls_after"], result["audit"]["found"]) == (6, 0)
    assert (result["repro_c"]["failures"], result["repro_py"]["failures"]) == (5, 5)
    assert [word for word in PRIVATE_WORDS for file in out.iterdir() if word in file.read_bytes()] == []
    (module,) = out.glob("*.spv")
    listing = module.with_suffix(".spvasm").read_text()
    assert listing == tools.disassembly(module.read_bytes()) and listing in (out / "report.md").read_text()
    assert "OpBitCount" in listing and listing.count("SpecId") == 1 and listing.count("Op") < 40
    assert module.name in (out / "repro.c").read_text() and module.name in (out / "repro.py").read_text()
    assert subprocess.run([sys.executable, "repro.py"], cwd=out, env=driver).returncode == -11


def test_a_malformed_module_is_sent_whole_and_its_names_are_listed(tmp_path):
    lines = ['{"clmin": 1}', t.call("clCreateContext", "context"), from_il(assembled().data[:-4])]
    (tmp_path / "trace.jsonl").write_text("\n".join(lines) + "\n")
    done = clmin("emit", "--include-private", "trace.jsonl", "-o", "out", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert next((tmp_path / "out").glob("*.spv")).read_bytes() == assembled().data[:-4]
    report = (tmp_path / "out/report.md").read_text()
    assert "which cannot be scrubbed" in report and "settle_accounts, audit_books" in report
