import functools
import json
import re
import subprocess

import pytest

from tests.simulated.build import build_driver
from tests.support import clmin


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


@pytest.fixture
def calls_left(tmp_path):
    def read():
        lines = map(json.loads, (tmp_path / "repro/trace.jsonl").read_text().splitlines())
        return [line for line in lines if line.get("call", "").startswith("cl")]

    return read


@pytest.fixture
def built_repro(tmp_path):
    """repro.c, built as strictly as any vendor would."""

    def build():
        flags = ["-Wall", "-Wextra", "-Werror", "-lOpenCL", "-lpthread", "-lm"]
        subprocess.run(
            ["cc", "repro.c", "-o", tmp_path / "built", *flags], cwd=tmp_path / "repro", check=True
        )
        return tmp_path / "built"

    return build
