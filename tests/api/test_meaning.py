"""The table, and nothing else, says what a function does."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import clmin
from clmin.api.table import FUNCTIONS

SOURCE = Path(clmin.__file__).parent
# As CONTRIBUTING.md has them.
DOCUMENTED = re.search(
    r"```python\n(\*_twin.*?)```", (SOURCE.parents[1] / "CONTRIBUTING.md").read_text(), re.S
)
USE = """
import subprocess
from clmin.api.table import FUNCTIONS
from clmin.check.checker import check_trace
from clmin.native.build import build
from clmin.pipeline.render import Case, render
from clmin.reduce.passes.slices import slices
from clmin.trace.failure import Failure, FailureKind
from tests.check import traces as t
from pathlib import Path

allocate = t.call("clSVMAllocARM", "usm", size=64)
point = t.call("clSetKernelArgSVMPointerARM", arg_value="usm")
free = t.call("clSVMFreeARM", svm_pointer="usm")
trace = t.trace_of([t.kernel(), allocate, point, t.launch(), t.finish(), free])
assert not [f for f in check_trace(trace) if f.rule != "uninitialised"], check_trace(trace)
stale = t.trace_of([t.kernel(), allocate, free, point])
assert [f.rule for f in check_trace(stale)] == ["freed-svm"]

crash = Failure(FailureKind.SIGNAL, "SIGSEGV", call="clEnqueueNDRangeKernel", thread="caller")
narrowest = next(slices(trace, crash, [trace.calls[-3].id]))
assert {"clSVMAllocARM", "clSetKernelArgSVMPointerARM"} <= {call.called for call in narrowest.calls}

Path("repro.c").write_text(render(Case(trace, crash)).c.text)
subprocess.run("cc -Wall -Wextra -Werror repro.c -lOpenCL".split(), check=True)
build(Path("native").resolve(), flags=["-Werror", "-O0"])
"""


def modules(*packages):
    return [path for package in packages for path in sorted((SOURCE / package).rglob("*.py"))]


@pytest.mark.parametrize("package", ["trace", "reduce", "pipeline", "failure", "replay", "hosts", "record"])
def test_no_function_is_known_by_name(package):
    names = [
        f"{path.name}:{node.lineno}: {node.value}"
        for path in modules(package)
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        if re.match(r"cl[A-Z]|host\.", node.value) and any(name.startswith(node.value) for name in FUNCTIONS)
    ]
    assert names == []


def test_only_the_command_line_and_the_optional_dependency_are_imported_late():
    late = [
        ast.unparse(node)
        for path in modules("")
        if path.parent.name != "cli"
        for function in ast.walk(ast.parse(path.read_text()))
        if isinstance(function, ast.FunctionDef)
        for node in ast.walk(function)
        if isinstance(node, ast.Import | ast.ImportFrom)
    ]
    assert late == ["from clmin.hosts.cluster import open_cluster"]


def test_no_package_has_a_public_functions_name():
    assert not {path.stem for path in SOURCE.iterdir()} & set(clmin.__all__)


def test_an_extension_takes_only_its_entries(tmp_path):
    shutil.copytree(SOURCE, tmp_path / "clmin", ignore=shutil.ignore_patterns("__pycache__"))
    table = tmp_path / "clmin/api/table.py"
    table.write_text(table.read_text().replace("_EXTENSIONS = [\n", f"_EXTENSIONS = [\n{DOCUMENTED[1]}"))
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}:{SOURCE.parents[1]}"}
    done = subprocess.run(
        [sys.executable, "-c", USE], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
