import os

import pytest

from tests.support import POCL


@pytest.fixture(scope="session", autouse=True)
def on_pocl(tmp_path_factory):
    """Whatever else the machine has, tests see PoCL, and leave the user's kernel cache alone."""
    os.environ["OCL_ICD_VENDORS"] = POCL
    os.environ["POCL_CACHE_DIR"] = str(tmp_path_factory.mktemp("pocl-cache"))
    os.environ.pop("OCL_ICD_FILENAMES", None)
