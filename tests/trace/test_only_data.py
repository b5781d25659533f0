"""A trace reaches no file, chooses no library, and its text stays text."""

import json
import re
import subprocess
import sys

import pytest

from clmin.commands.emit import emit_trace
from clmin.errors import BadInput
from clmin.plan.lower import lower
from clmin.run.options import ShrinkOptions
from clmin.text import printable
from clmin.trace.blobs import content_hash
from tests.support import clmin, compile_c
from tests.trace.samples import CONTEXT, HEADER, as_file, buffer, include, read, source

BLOB = content_hash(b"data")
USES_BLOB = buffer(host_ptr={"blobs": [BLOB]})
HOSTILE = '"\'\'\'""" ??/\n*/ %n %s ```\n# x <img src=x> [a](b) | \x1b]0;t\x07\x1b[2J \x9b \r \u202e {0} \\'
CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202e]")
FORBIDDEN = {
    "LD_PRELOAD": "a.so",
    "LD_LIBRARY_PATH": ".",
    "PATH": ".",
    "OCL_ICD_VENDORS": "a.so",
    "OCL_ICD_FILENAMES": "a.so",
    "OPENCL_LAYERS": "a.so",
    "CLMIN_LIBRARY": "a.so",
    "CUDA_INJECTION64_PATH": "a.so",
    "HSA_TOOLS_LIB": "a.so",
    "GALLIUM_DRIVER": "a",
    "POCL_DEVICES": "a",
    "POCL_EXTRA_BUILD_FLAGS": "-a",
    "POCL_WORK_GROUP_METHOD": "/a.so",
    "POCL_AFFINITY\n": "1",
    "POCL_AFFINITY=1 LD_PRELOAD": "a.so",
}


@pytest.mark.parametrize("name", ["..", "../outside", "/outside", "a/../../outside", "a\0"])
def test_blob_directory_is_beside_the_trace(name, tmp_path):
    with pytest.raises(BadInput, match="must be a plain name"):
        read(tmp_path, as_file(HEADER | {"blobs": name}, CONTEXT, USES_BLOB))


@pytest.mark.parametrize("link", ["", BLOB])
def test_links_do_not_lead_out(link, tmp_path):
    (tmp_path / BLOB).write_bytes(b"data")
    path = tmp_path / "mailed" / "trace.jsonl.blobs" / link
    path.parent.mkdir(parents=True)
    path.symlink_to(tmp_path / link)
    with pytest.raises(BadInput, match="leaves the trace's directory"):
        read(tmp_path / "mailed", as_file(HEADER, CONTEXT, USES_BLOB))


@pytest.mark.parametrize("cwd", ["/", "/app", "/../.."])
@pytest.mark.parametrize("path", ["/../../a.h", "//a.h", "/app/../../../a.h", "/app/..", "/b/../../repro.c"])
def test_include_files_stay_in_their_folder(path, cwd, tmp_path):
    for lines in ([include(path, cwd)], [include(path, cwd), include("/app/deep/b.h", cwd)]):
        for name in lower(read(tmp_path, as_file(HEADER, *lines))).files:
            assert (tmp_path / name).resolve().is_relative_to(tmp_path / "include")


def test_header_variables_come_from_the_allow_list(tmp_path):
    header = HEADER | {"env": FORBIDDEN | {"LP_NUM_THREADS": "2"}, "locale": "/a", "limits": {"core": 9}}
    assert [call.args for call in read(tmp_path, as_file(header)).calls] == [
        (b"env", b"LP_NUM_THREADS", b"2")
    ]


@pytest.mark.parametrize("name", FORBIDDEN)
def test_host_set_has_the_same_list(name, tmp_path):
    line = {"call": "host.set", "args": {"what": "env", "name": name, "value": FORBIDDEN[name]}}
    with pytest.raises(BadInput, match="a trace may not set"):
        read(tmp_path, as_file(HEADER, line))


def test_printable():
    assert printable("é\t痕\n\x1b[0m\u202e\udce9\r") == "é\t痕\n\\x1b[0m\\u202e\\udce9\\r"


@pytest.fixture
def hostile(tmp_path):
    build = {"program": "program1", "num_devices": 0, "device_list": None, "pfn_notify": None}
    lines = [
        HEADER | {"command": [HOSTILE], "env": {HOSTILE: HOSTILE}},
        {"describe": "platform1", "name": HOSTILE, "version": HOSTILE},
        {"describe": "device1", "name": HOSTILE, "driver_version": HOSTILE, "type": 2},
        {"lossy": HOSTILE},
        CONTEXT,
        source(HOSTILE),
        {"call": "clBuildProgram", "args": build | {"options": HOSTILE}, "ret": -11},
        {
            "call": "clCreateKernel",
            "args": {"program": "program1", "kernel_name": HOSTILE},
            "in_flight": True,
        },
        {"end": {"kind": "signal"} | dict.fromkeys(("signal", "call", "code", "module", "message"), HOSTILE)},
    ]
    (tmp_path / "trace.jsonl").write_bytes(as_file(*lines))
    return tmp_path / "trace.jsonl"


@pytest.mark.parametrize("command", ["show", "show --json", "check", "emit --no-run"])
def test_terminal(command, hostile):
    words = [sys.executable, "-m", "clmin", *command.split(), hostile]
    done = subprocess.run(words, cwd=hostile.parent, capture_output=True)
    assert done.returncode in (0, 1) and not done.stderr
    assert not CONTROL.search(done.stdout.decode())


def test_error_message(tmp_path):
    (tmp_path / "t").write_bytes(as_file(HEADER, CONTEXT, buffer() | {"out": {HOSTILE: 1}}))
    said = clmin("show", tmp_path / "t").stderr
    assert said.count("\n") == 1 and not CONTROL.search(said)


def test_report_and_repros(hostile, tmp_path):
    emit_trace(hostile, ShrinkOptions(tmp_path / "out", include_private=True), run=False)
    texts = {path.name: path.read_bytes().decode() for path in (tmp_path / "out").iterdir()}
    assert [name for name, text in texts.items() if CONTROL.search(text)] == []
    assert json.loads(texts["result.json"])["lossy"] == [HOSTILE]
    prose = re.sub(r"(?ms)^(`{3,})\w*\n.*?^\1`*$", "", texts["report.md"])
    assert not re.search(r"(?<!\\)[<\[`]|\n# x", prose)
    compile_c(tmp_path / "out" / "repro.c", tmp_path, "-trigraphs", "-Werror=format", "-Werror=comment")
    compile(texts["repro.py"], "repro.py", "exec")


def test_sizes_that_are_only_claimed_take_no_memory(tmp_path):
    sparse = {"size": 60 << 30, "bytes": {"0": "01" * 20_000, str(59 << 30): "01"}}
    (tmp_path / "t").write_bytes(as_file(HEADER, CONTEXT, buffer(size=60 << 30, host_ptr=sparse)))
    script = 'ulimit -v 4000000; "$0" -m clmin show t && "$0" -m clmin emit --no-run t'
    subprocess.run(["sh", "-c", script, sys.executable], cwd=tmp_path, check=True, stdout=subprocess.DEVNULL)
