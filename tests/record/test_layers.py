"""The recorder's includes and calls point one way, and only its folder for a system knows that system."""

import graphlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from clmin.native.build import export
from clmin.native.systems import RECORDER_LAYERS

ISO_HEADERS = {
    *("assert.h", "ctype.h", "errno.h", "fenv.h", "float.h", "inttypes.h", "limits.h", "locale.h", "math.h"),
    *("stdarg.h", "stdbool.h", "stddef.h", "stdint.h", "stdio.h", "stdlib.h", "string.h", "time.h"),
}
# Strict ISO mode hides POSIX's additions to those headers.
FLAGS = ("-std=c11", "-Wall", "-Wextra", "-Werror")
LAYERS = (
    *(f"recorder/{folder}/" for folder in RECORDER_LAYERS),
    "recorder/hooks",
    "recorder/posix/hooks",
    "recorder/windows/hooks",
)
MINGW = "x86_64-w64-mingw32-gcc"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sources")
    export(directory)
    return directory


def files(root, pattern):
    return sorted(path.relative_to(root) for path in root.glob(f"recorder/**/{pattern}"))


def is_portable(file):
    return not {"posix", "windows"} & set(file.parts)


def own_includes(root, file):
    names = re.findall(r'#\s*include\s*"(.+?)"', (root / file).read_text())
    return {Path(os.path.normpath(file.parent / name)) for name in names}


def symbols(root, source):
    """Returns those that it defines, and those that it uses."""
    subprocess.run(["cc", *FLAGS, "-c", source, "-o", "module.o"], cwd=root, check=True)
    listing = subprocess.check_output(["nm", "-gP", "module.o"], cwd=root, text=True)
    kinds = dict(row.split()[:2] for row in listing.splitlines())
    used = {name for name, kind in kinds.items() if kind == "U"}
    return kinds.keys() - used, used


@pytest.fixture(scope="module")
def uses(root):
    """For each module, the others that it uses, each with a header or symbol that shows it."""
    graph = {}

    def add(user, used, evidence):
        if user.with_suffix("") != used.with_suffix(""):
            graph.setdefault(str(user.with_suffix("")), {})[str(used.with_suffix(""))] = evidence

    for file in files(root, "*.[ch]"):
        for header in own_includes(root, file):
            add(file, header, header.name)
    tables = {source: symbols(root, source) for source in files(root, "*.c") if "windows" not in source.parts}
    homes = {name: source for source, (defined, _) in tables.items() for name in defined}
    for source, (_, used) in tables.items():
        for name in used & homes.keys():
            add(source, homes[name], name)
    return graph


def level(module):
    return next((number for number, prefix in enumerate(LAYERS, 1) if module.startswith(prefix)), 0)


def test_no_module_uses_a_higher_layer(uses):
    upward = [
        f"{user} uses {evidence} of {used}"
        for user, others in uses.items()
        for used, evidence in others.items()
        if level(used) > level(user)
    ]
    assert not upward


def test_modules_form_no_cycle(uses):
    graphlib.TopologicalSorter(uses).prepare()


def test_portable_files_include_only_iso_headers(root):
    portable = set(filter(is_portable, files(root, "*.[ch]")))
    while reached := {header for file in portable for header in own_includes(root, file)} - portable:
        portable |= reached
    foreign = [
        f"{file} includes {header}"
        for file in sorted(portable)
        for header in re.findall(r"#\s*include\s*<(.+?)>", (root / file).read_text())
        if header not in ISO_HEADERS
    ]
    assert not foreign
    assert all(map(is_portable, portable))


@pytest.mark.skipif(not shutil.which(MINGW), reason="needs gcc-mingw-w64-x86-64")
def test_portable_files_compile_for_windows(root):
    sources = filter(is_portable, files(root, "*.c"))
    subprocess.run([MINGW, *FLAGS, "-fsyntax-only", *sources], cwd=root, check=True)
