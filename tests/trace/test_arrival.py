"""Traces as they really arrive mean the same as a clean one."""

import codecs
import gzip
import json
import shutil

import pytest
import zstandard

from clmin.trace import lines
from clmin.trace.reader import read_trace
from tests.trace.samples import CONTEXT, HEADER, VERSION_1, as_file, meaning, read, source

CLEAN = (VERSION_1 / "features.jsonl").read_bytes()
FIRST, _, REST = CLEAN.partition(b"\n")
CUT = b'{"seq": 99, "call": "clFinish", "args": {"command_que'


def reordered(data):
    backwards = json.JSONDecoder(object_pairs_hook=lambda pairs: dict(reversed(pairs)))
    return as_file(*(backwards.decode(line) for line in data.decode().splitlines()))


FORMS = {
    "UTF-16 from PowerShell": CLEAN.decode().replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.decode().encode("utf-16-be"),
    "UTF-16 with no mark": CLEAN.decode().encode("utf-16-le"),
    "gzip of UTF-16": gzip.compress(CLEAN.decode().encode("utf-16")),
    "no final newline": CLEAN.rstrip(),
    "last line cut off": CLEAN + CUT,
    "cut off inside a letter": CLEAN + '{"lossy": "é'.encode()[:-1],
    "cut off after an inner brace": CLEAN + CUT + b'ue": "queue1"}',
    "zeros at the end": CLEAN + bytes(3 << 20),
    "cut off and then zeros": CLEAN + CUT + bytes(100),
    "zeros in the middle": FIRST + b"\n" + bytes(100) + REST,
    "a line's start and then zeros": FIRST + b"\n" + CUT + bytes(100) + REST,
    "zeros and then a line's end": FIRST + b"\n" + bytes(100) + b'"queue1"}}\n' + REST,
    "byte-order mark": codecs.BOM_UTF8 + CLEAN,
    "CRLF": CLEAN.replace(b"\n", b"\r\n"),
    "blank lines": b"\n \n" + CLEAN.replace(b"\n", b"\n\t\r\n\n"),
    "reordered keys": reordered(CLEAN),
    "numbers for constants": CLEAN.replace(b'"CL_SUCCESS"', b"0").replace(b'"CL_TRUE"', b"1"),
    "booleans for constants": CLEAN.replace(b'"CL_TRUE"', b"true"),
    "constants for numbers": CLEAN.replace(b'"flags": 9', b'"flags": "CL_MEM_USE_HOST_PTR | 0x1"'),
    "keys from a later release": CLEAN.replace(b'{"call"', b'{"later": [1], "call"'),
    "gzip": gzip.compress(CLEAN),
    "gzip of a killed recording": gzip.compress(CLEAN + CUT + bytes(100)),
    "zstd": zstandard.compress(CLEAN),
    "zstd in two frames": zstandard.compress(CLEAN[:999]) + zstandard.compress(CLEAN[999:]),
    "pzstd": b"\x50\x2a\x4d\x18\x04\0\0\0size" + zstandard.compress(CLEAN),
}


@pytest.fixture
def moved(tmp_path):
    return shutil.copytree(VERSION_1, tmp_path / "Täst ordner" / "痕跡")


@pytest.fixture(scope="module")
def clean():
    return meaning(read_trace(VERSION_1 / "features.jsonl"))


@pytest.mark.parametrize("form", FORMS)
def test_form(form, moved, clean):
    assert meaning(read(moved, FORMS[form])) == clean


@pytest.mark.parametrize("form", [form for form in FORMS if form != "zeros at the end"])
def test_form_across_block_boundaries(form, moved, clean, monkeypatch):
    monkeypatch.setattr(lines, "_BLOCK", 7)
    assert meaning(read(moved, FORMS[form])) == clean


@pytest.mark.parametrize("form", FORMS)
def test_only_a_file_that_ends_in_a_line_is_cut_short(form, moved):
    is_cut = form in ("last line cut off", "cut off inside a letter", "cut off after an inner brace")
    assert bool(read(moved, FORMS[form]).cut_short) == is_cut


def test_every_cut_opens(moved):
    for size in range(len(FIRST), len(CLEAN), 23):
        read(moved, CLEAN[:size])


def test_renamed_with_its_blobs(moved, clean):
    (moved / "features.jsonl.blobs").rename(moved / "bug.jsonl.blobs")
    (moved / "bug.jsonl.gz").write_bytes(gzip.compress(CLEAN))
    assert meaning(read_trace(moved / "bug.jsonl.gz")) == clean


def test_through_a_link(tmp_path, clean):
    (tmp_path / "link").symlink_to(VERSION_1 / "features.jsonl")
    assert meaning(read_trace(tmp_path / "link")) == clean


@pytest.mark.parametrize("spelling", [b'"// caf\xe9"', b'{"hex": "2f2f20636166e9"}'])
def test_source_that_is_not_utf8(spelling, tmp_path):
    data = as_file(HEADER, CONTEXT, source("@")).replace(b'"@"', spelling)
    assert read(tmp_path, data).calls[-1]["strings"] == (b"// caf\xe9",)


def test_include_file_that_is_not_utf8(tmp_path):
    line = b'{"call": "host.file", "args": {"path": "/a.h", "cwd": "/", "data": {"text": "caf\xe9"}}}'
    assert read(tmp_path, as_file(HEADER, line)).calls[0]["data"].content() == b"caf\xe9"
