import functools
import json

import pytest

from tests.simulated.build import build_client, build_driver
from tests.support import PROGRAMS, clmin, compile_c
from tests.targets.machines import Phones, SshServer


@pytest.fixture
def sshd(tmp_path_factory):
    server = SshServer(tmp_path_factory.mktemp("sshd"))
    yield server
    server.stop()


@pytest.fixture
def phones(tmp_path_factory):
    return Phones(tmp_path_factory.mktemp("adb"))


@pytest.fixture(scope="session")
def pocl_crash(tmp_path_factory):
    """A program that crashes any PoCL, its trace, and the result of shrinking that on this machine."""
    directory = tmp_path_factory.mktemp("local")
    program = compile_c(PROGRAMS / "compiler_trap.c", directory)
    done = clmin("run", "--json", "--no-other-drivers", "--no-explain", "--", program, cwd=directory)
    assert done.returncode == 0, done.stderr
    return program, directory / "repro.work" / "trace.jsonl", json.loads(done.stdout), directory / "repro"


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    """Gives the simulated driver that has a fault."""
    directory = tmp_path_factory.mktemp("drivers")
    return functools.cache(lambda fault: build_driver(fault, directory))


@pytest.fixture(scope="session")
def poison_client(tmp_path_factory):
    return build_client("clear_and_copy", tmp_path_factory.mktemp("client"))


@pytest.fixture(scope="session")
def poison_trace(driver, poison_client):
    trace = poison_client.with_name("trace.jsonl")
    done = clmin("record", "-o", trace, "--icd", driver("poison").icd, "--", poison_client)
    assert done.returncode == 0, done.stderr
    return trace
