import functools

import pytest

from tests.windows.wine import Prefix, build_driver


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    made = Prefix(tmp_path_factory.mktemp("prefix"))
    yield made
    made.close()


@pytest.fixture(scope="session")
def simulated_dll(tmp_path_factory):
    """Gives the simulated driver that has a fault."""
    directory = tmp_path_factory.mktemp("dlls")
    return functools.cache(lambda fault: build_driver(fault, directory / fault))
