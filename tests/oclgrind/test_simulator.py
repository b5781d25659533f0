import pytest

from clmin.failure.classify import Observation
from clmin.oclgrind.messages import findings_in
from clmin.oclgrind.simulator import simulate
from clmin.pending import Pending
from clmin.trace.failure import PASS
from tests.check import traces as t


@pytest.mark.parametrize(
    ("version", "options"), [("21.10", ("--build-options", "-cl-std=CL2.0 ")), ("26.03", ())]
)
def test_only_an_old_oclgrind_gets_another_language_than_opencl_c_3(version, options, tmp_path):
    (program := tmp_path / "oclgrind").write_text(f"#!/bin/sh\necho Oclgrind {version}\n")
    program.chmod(0o755)
    commands = []

    def start(command):
        commands.append(command)
        return Pending(lambda: Observation(PASS))

    simulate(t.trace_of(t.kernel(options="-cl-std=CL3.0")), (str(program),), start).result()
    assert commands == [(str(program), *options)]


def test_its_remark_on_the_number_of_errors_is_no_finding():
    assert not list(findings_in("Oclgrind: 1000 errors generated - suppressing further errors\n", print))
