"""What every other test relies on."""

import os
import subprocess
import sys

import pytest

from tests.support import POCL, ROOT, clmin

AMBIENT = {
    "RUSTICL_ENABLE": "llvmpipe",
    "POCL_DEVICES": "none",
    "OCL_ICD_FILENAMES": "/nowhere",
    "OCLGRIND_QUICK": "1",
    "CLMIN_NO_PTRACE": "1",
    "LANGUAGE": "tr",
}


def test_the_environment_is_clean():
    assert not AMBIENT.keys() & os.environ.keys()
    assert (os.environ["OCL_ICD_VENDORS"], os.environ["LC_ALL"]) == (POCL, "C.UTF-8")


def test_the_users_variables_do_not_reach_a_test(tmp_path):
    inner = f"{__file__}::{test_the_environment_is_clean.__name__}"
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--basetemp", tmp_path, inner]
    env = os.environ | AMBIENT | {"OCL_ICD_VENDORS": "/nowhere", "LC_ALL": "tr_TR.ISO-8859-9"}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_traceback_fails_a_test(tmp_path):
    (tmp_path / "clmin.py").write_text("raise KeyError")  # found before the package
    with pytest.raises(AssertionError, match="KeyError"):
        clmin("--help", cwd=tmp_path)
