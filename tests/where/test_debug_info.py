"""What the symbolizer says is believed only where it is about the code that is there."""

import select
import socket
import subprocess
from contextlib import closing

import pytest

from clmin.output.debug_info import ElfFile, SourceLine

MAIN = "int used(int x)\n{ return x * 5; }\nint main(int count, char **words) { return used(count); }\n"
LARGE = "void unused(volatile int *p) {\n" + "p[1] ^= p[2] * p[3];\n" * 1000 + "}\nvoid kept(void) {}\n"


def built(directory, *sources, flags=()):
    names = [f"{number}.c" for number in range(len(sources))]
    for name, text in zip(names, sources, strict=True):
        (directory / name).write_text(text)
    subprocess.run(["cc", "-g", *flags, *names, "-o", "app"], cwd=directory, check=True)
    listing = subprocess.run(["nm", "--defined-only", directory / "app"], capture_output=True, text=True)
    return {name: int(address, 16) for address, _, name in map(str.split, listing.stdout.splitlines())}


def lines_at(path, address):
    with closing(ElfFile(path)) as file:
        return file.lines(address)


def test_code_that_the_linker_left_out_lends_no_line(tmp_path):
    flags = ("-ffunction-sections", "-Wl,--gc-sections")
    at = built(tmp_path, LARGE, MAIN, flags=flags)
    assert lines_at(tmp_path / "app", at["used"]) == [SourceLine("used")]
    at = built(tmp_path, "int small(int x) { return x; }", MAIN, flags=flags)
    assert lines_at(tmp_path / "app", at["used"]) == [SourceLine("used", str(tmp_path / "1.c"), 2)]


def test_a_symbol_that_is_merely_near_is_not_named(tmp_path):
    at = built(tmp_path, MAIN + '__asm__(".text\\nlabel: .skip 16");')
    assert [line.function for line in lines_at(tmp_path / "app", at["label"] + 8)] == [""]


def test_a_function_with_no_symbol_still_has_its_lines(tmp_path):
    at = built(tmp_path, MAIN)
    subprocess.run(["objcopy", "--strip-symbol=used", tmp_path / "app"], check=True)
    assert lines_at(tmp_path / "app", at["used"]) == [SourceLine("", str(tmp_path / "0.c"), 2)]


def test_a_file_that_is_no_program_knows_nothing(tmp_path):
    (tmp_path / "app").write_text("#!/bin/sh\n")
    with closing(ElfFile(tmp_path / "app")) as file:
        assert (file.build_id, file.has_lines, file.lines(64)) == ("", False, [SourceLine()])


@pytest.fixture
def debuginfod(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{server.getsockname()[1]}")
        monkeypatch.setenv("DEBUGINFOD_TIMEOUT", "1")
        monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


def test_no_server_is_asked_for_missing_debug_information(tmp_path, debuginfod):
    at = built(tmp_path, MAIN, flags=("-g0", "-Wl,--build-id"))
    assert lines_at(tmp_path / "app", at["used"]) == [SourceLine("used")]
    assert select.select([debuginfod], [], [], 0)[0] == []
