"""`clmin demo`, and the README's sample and picture of it.

`python -m tests.end_to_end.test_demo` renews both.
"""

import re
import tempfile

from tests.manual import picture
from tests.support import ROOT, clmin

README, PICTURE = ROOT / "README.md", ROOT / "docs/demo.svg"
SAMPLE = re.compile(r"(?ms)^\$ demo.work/app\n.*?(?=^```|\Z)")


def sample_in(text):
    return SAMPLE.search(text)[0]


def outline(sample):
    """Leaves out what the machine's speed and processor decide: numbers, and the kernel's last details."""
    sample = re.sub(r"(?ms)^  kernel void .*?^  }\n", "", sample)
    sample = re.sub(r"(?m)(, in about the same time|, and takes about .*)\.$|^  cl(?!.*<-).*\n", "", sample)
    return list(filter(None, re.sub(r"\d+", "0", sample).splitlines()))


def test_the_readme_shows_what_the_demo_prints(tmp_path, fails_until, with_oclgrind):
    fails_until(3.1)
    done = clmin("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert outline(sample_in(done.stdout)) == outline(sample_in(README.read_text()))
    assert done.stdout.endswith("\n0 of 12 frames are wrong\n")
    kernel = (tmp_path / "demo/repro.cl").read_text().rpartition("!*/")[2].strip().splitlines()
    assert len(kernel) <= 12 and all(f"  {line}\n" in done.stdout for line in kernel)


def test_the_picture_shows_the_readmes_sample():
    assert picture.words_in(PICTURE.read_text()) == sample_in(README.read_text()).split()


def test_a_machine_without_the_driver_is_told_what_to_install(tmp_path, with_oclgrind):
    done = clmin("demo", "-o", "out", cwd=tmp_path, env={"OCL_ICD_VENDORS": tmp_path})
    assert done.returncode == 3 and "apt-get install" in done.stderr


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        done = clmin("demo", cwd=directory)
    assert done.returncode == 0, done.stdout + done.stderr
    printed = sample_in(done.stdout)
    README.write_text(SAMPLE.sub(lambda old: printed, README.read_text()))
    PICTURE.write_text(picture.drawn(printed))
