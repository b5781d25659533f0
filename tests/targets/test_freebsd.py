"""The C parts compile and link for FreeBSD. Nothing here can run them."""

import importlib.util
import shlex
import sys

import pytest

from clmin.native.build import build
from clmin.native.systems import FREEBSD


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("ziglang"), reason="needs ziglang")
def test_the_parts_link(tmp_path):
    zig = shlex.join([sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-freebsd"])
    parts = build(tmp_path / "parts", zig, ["-Werror"], FREEBSD)
    assert b"FreeBSD" in parts.executor.read_bytes() and b"procctl" in parts.executor.read_bytes()
    assert parts.recorder.exists() and parts.workaround.exists()
