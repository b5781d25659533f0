import contextlib
import os
import signal

import pytest

from tests.robustness.watching import Place
from tests.support import POCL


@pytest.fixture(scope="session", autouse=True)
def on_pocl(tmp_path_factory):
    """Whatever else the machine has, tests see PoCL, and leave the user's kernel cache alone."""
    os.environ["OCL_ICD_VENDORS"] = POCL
    os.environ["POCL_CACHE_DIR"] = str(tmp_path_factory.mktemp("pocl-cache"))
    os.environ.pop("OCL_ICD_FILENAMES", None)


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
