import contextlib
import functools
import locale
import os
import re
import shutil
import signal

import pytest

from clmin.hosts.machine import open_machine
from clmin.hosts.options import MachineOptions
from clmin.kernel.facts.compiler import compiler
from clmin.run.runner import Goal, Runner
from tests.robustness.watching import Place
from tests.simulated.build import build_driver
from tests.support import POCL, clmin

# What finds the user, Python and the tools, and what the runners of the tests tell themselves.
_KEPT = re.compile(
    r"PATH|HOME|USER|LOGNAME|TMPDIR|XDG_CACHE_HOME|LD_LIBRARY_PATH|PYTHONPATH|PYTHONHOME|OPENBLAS_\w+"
    r"|CLMIN_TEST_\w+|PYTEST_\w+|MUTANT_UNDER_TEST"
)
_SET = {
    "OCL_ICD_VENDORS": POCL,
    "LC_ALL": "C.UTF-8",
    # An old pyopencl draws this from a new pytools.
    "PYTHONWARNINGS": "ignore:Overwriting existing generated code",
}


def pytest_configure():
    """Leaves the tests one environment, whoever runs them. It runs before any test is imported."""
    for name in list(os.environ):
        if not _KEPT.fullmatch(name):
            del os.environ[name]
    os.environ.update(_SET)
    locale.setlocale(locale.LC_CTYPE, "")


@pytest.fixture(scope="session", autouse=True)
def with_own_kernel_cache_and_state(tmp_path_factory):
    os.environ["POCL_CACHE_DIR"] = str(tmp_path_factory.mktemp("pocl-cache"))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session", autouse=True)
def with_ctrl_c():
    """A shell starts a background job with SIGINT ignored, and the tests' children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def place(tmp_path):
    place = Place(tmp_path)
    yield place
    for process in place.processes():
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)


@pytest.fixture(scope="module")
def real_runner():
    with open_machine(MachineOptions(jobs=2)) as machine:
        yield Runner(machine.workers, Goal())


@pytest.fixture
def with_oclgrind():
    if not (shutil.which("oclgrind") and compiler()):
        pytest.skip("Oclgrind or clang is not installed")


@functools.cache
def pocl_version():
    return float(re.search(r"\(driver (\d+\.\d)", clmin("doctor").stdout)[1])


@pytest.fixture
def fails_until():
    def require(last):
        if pocl_version() > last:
            pytest.skip(f"this failure is known up to PoCL {last}; later versions have fixed or changed it")

    return require


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """The environment that selects the simulated driver with a given fault."""
    directory = tmp_path_factory.mktemp("simulated")
    return functools.cache(lambda fault: {"OCL_ICD_VENDORS": build_driver(fault, directory).icd})
