import os
import subprocess
from pathlib import Path

import pytest

from clmin.api.workarounds import Rules
from clmin.native.build import binaries
from clmin.rerun.rules import as_toml
from tests.support import compile_c


@pytest.fixture(scope="session")
def calls(tmp_path_factory):
    return compile_c(Path(__file__).with_name("calls.c"), tmp_path_factory.mktemp("calls"))


@pytest.fixture
def applied(tmp_path):
    """Runs a command with the library alone, as a company would ship it."""

    def run(rules, *command, way="LD_PRELOAD", behind="", **variables):
        (file := tmp_path / "rules.toml").write_bytes(as_toml(rules) if isinstance(rules, Rules) else rules)
        given = {way: f"{binaries().workaround}{behind and ':'}{behind}", "CLMIN_WORKAROUND": str(file)}
        environment = os.environ | given | {name: str(value) for name, value in variables.items()}
        return subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, timeout=120)

    return run
