"""A few seeded programs of each generator; `make verdicts` runs hundreds."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow


def last_line_of(generator, kinds, directory):
    options = ["--count", str(len(kinds)), "--kinds", *kinds, "--work", directory]
    command = [sys.executable, "-m", f"benchmarks.{generator}", *options]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()[-1]


@pytest.mark.skipif(not Path("/etc/OpenCL/vendors/rusticl.icd").exists(), reason="Mesa is not installed")
def test_what_is_left_open_is_not_laid_on_the_driver(tmp_path):
    kinds = ["native", "literals", "denormals", "conversions", "domains", "made_names"]
    assert last_line_of("open_programs", kinds, tmp_path).startswith("0 of 6 got `driver`")


def test_a_planted_fault_is_laid_on_the_driver(tmp_path):
    kinds = ["operator", "swapped", "dropped", "lane"]
    assert last_line_of("planted_faults", kinds, tmp_path).startswith("4 of 4 got `driver`")
