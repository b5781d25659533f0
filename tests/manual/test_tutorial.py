"""Types the tutorial's commands, and compares what they print with what it shows.

`python -m tests.manual.test_tutorial` renews the sample report.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import ROOT

TUTORIAL, SAMPLE = (ROOT / "docs/tutorial.md").read_text(), ROOT / "docs/sample-report.md"
_RULE = "\n---\n\n"  # the sample's own text follows it


def typed(script, directory):
    """The Python that runs the tests stands in for the tutorial's virtual environment."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=directory,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, script + done.stdout + done.stderr
    return done.stdout


def outline(printed):
    """Leaves out what the machine decides: numbers, the other drivers, and how pyopencl sets up."""
    printed = re.sub(
        r"(?m), and works on .*|^  cl(?!.*<-).*|(?<=^Portable Computing Language) [^:]*", "", printed
    )
    return re.sub(r"(?m)^\d+ calls|[\d.]+ s\.", "", printed).split()


def test_each_command_prints_what_the_tutorial_shows(tmp_path, fails_until):
    fails_until(6.0)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    blocks = "".join(re.findall(r"(?s)```console\n(.*?)```", TUTORIAL))
    steps = [step.partition("\n") for step in re.split(r"(?m)^\$ ", blocks)[1:]]
    assert steps[-1][0].startswith("clmin apply")
    for command, _, shown in steps:
        assert outline(typed(command, tmp_path)) == outline(shown), command


def on_ffmpeg(directory):
    """Returns what was printed, and the report."""
    printed = typed(re.findall(r"(?s)```sh\n(.*?)```", TUTORIAL)[-1], directory)
    return printed, Path(directory, "repro/report.md").read_text()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.skipif(not Path("/usr/lib/llvm-15").exists(), reason="needs the Clover of Debian 12")
def test_ffmpeg_ends_in_the_sample_report_and_a_workaround(tmp_path):
    printed, report = on_ffmpeg(tmp_path)
    assert printed.splitlines()[-1].startswith("MD5=")
    headings = re.compile(r"(?m)^#+ .*")
    assert headings.findall(report) == headings.findall(SAMPLE.read_text())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        printed, report = on_ffmpeg(directory)
    SAMPLE.write_text(SAMPLE.read_text().partition(_RULE)[0] + _RULE + report)
    print(printed)
