"""The generated parts of the manual are current, and the rest names only what exists."""

import re
import tomllib

import pytest

from clmin.render.program import MSVC_LINE
from clmin.render.result import Result
from clmin.render.system import System
from tests.manual import reference
from tests.support import ROOT


@pytest.mark.parametrize("page", reference.PAGES)
def test_a_generated_page_is_current(page):
    text = (ROOT / page).read_text()
    assert text == reference.renewed(text), "run python -m tests.manual.reference"


def test_no_meaning_outlives_its_field():
    assert reference.MEANINGS.keys() == set(Result.__struct_fields__)


def test_the_build_lines_are_the_repros_own():
    page = (ROOT / "docs/output.md").read_text()
    words = {word for system in System for word in system.build_arguments} | set(MSVC_LINE.split()[:-2])
    assert words <= set(re.split(r"[\s`]", page))


def test_the_changelog_and_the_wheel_have_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text()
    assert f"clmin-{version}-py3" in (ROOT / "docs/guides/windows.md").read_text()
