import shutil

import pytest

from clmin.hosts.machine import open_machine
from clmin.hosts.options import MachineOptions
from clmin.run.runner import Goal, Runner


@pytest.fixture(scope="module")
def real_runner():
    with open_machine(MachineOptions(jobs=2)) as machine:
        yield Runner(machine.workers, Goal())


@pytest.fixture
def with_oclgrind():
    if not shutil.which("oclgrind"):
        pytest.skip("Oclgrind is not installed")
