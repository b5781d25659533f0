import pytest

from tests.simulated.build import build_client, build_driver
from tests.support import clmin


@pytest.fixture(scope="session")
def crash(tmp_path_factory):
    """A recording that crashes the simulated driver, and that driver's .icd file."""
    directory = tmp_path_factory.mktemp("crash")
    icd = build_driver("poison", directory).icd
    done = clmin("record", "--icd", icd, "--", build_client("clear_and_copy", directory), cwd=directory)
    assert done.returncode == 0, done.stderr
    return directory / "trace.jsonl", icd
