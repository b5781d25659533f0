"""Every link in the Markdown, and every page that the code names, leads somewhere."""

import functools
import re

from tests.support import ROOT

_FOLDERS = ("docs", "src/clmin", "tests", "benchmarks", "traces")
PAGES = sorted([*ROOT.glob("*.md"), *(page for name in _FOLDERS for page in (ROOT / name).rglob("*.md"))])


def prose(text):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", text)


def links_in(text):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(text)))
    return [target for target in targets if "://" not in target]


@functools.cache
def anchors_in(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(target, page):
    name, _, anchor = target.partition("#")
    path = page.parent / name if name else page
    return path.exists() and (not anchor or anchor in anchors_in(path))


def test_a_missing_page_or_heading_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# `result.json` too\n[x](#resultjson-too) [y](a.md#no) [`z`](b.md)\n```\n# no\n```\n")
    assert [resolves(target, page) for target in links_in(page.read_text())] == [True, False, False]


def test_every_link_resolves():
    links = [(page, target) for page in PAGES for target in links_in(page.read_text())]
    broken = [f"{page.relative_to(ROOT)}: {target}" for page, target in links if not resolves(target, page)]
    assert links and not broken, "\n".join(broken)


def test_the_readme_lists_every_page():
    listed = {ROOT / target.partition("#")[0] for target in links_in((ROOT / "README.md").read_text())}
    assert set((ROOT / "docs").rglob("*.md")) - listed == set()


def test_every_page_that_the_code_names_exists():
    files = [path for suffix in ("py", "c", "h", "cl") for path in (ROOT / "src/clmin").rglob(f"*.{suffix}")]
    pattern = re.compile(r"(?<![\w/])(docs/[\w/-]+\.md(?:#[\w-]+)?|CONTRIBUTING\.md)|((?:\.\./)*README\.md)")
    named = [(path, found) for path in files for found in pattern.finditer(path.read_text())]
    missing = [
        f"{path.relative_to(ROOT)}: {found[0]}"
        for path, found in named
        if not resolves(found[0], ROOT / "README.md" if found[1] else path)
    ]
    assert named and not missing, "\n".join(missing)
