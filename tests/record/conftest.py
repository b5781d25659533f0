import functools

import pytest

from tests.record.recordings import SOURCES
from tests.support import compile_c


@pytest.fixture(scope="session")
def scenarios(tmp_path_factory):
    """The compiled program of that name."""
    directory = tmp_path_factory.mktemp("scenarios")
    return functools.cache(lambda name: compile_c(SOURCES / f"{name}.c", directory, "-Wall", "-Werror"))
