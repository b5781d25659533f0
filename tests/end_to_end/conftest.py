import json
import subprocess

import pytest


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
