"""Functions, lines and packages for the libraries in a backtrace."""

import json
import shutil
import subprocess
import threading
import time
from contextlib import closing
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from clmin.output.backtrace import symbolised
from clmin.output.debug_info import ElfFile, has_symbolizer
from clmin.output.packages import packages_of
from clmin.replay.outcome import Frame
from clmin.run.budget import Budget
from clmin.trace.failure import KERNEL_CODE

pytestmark = pytest.mark.skipif(not has_symbolizer(), reason="needs llvm-symbolizer")


@pytest.fixture
def library(tmp_path):
    """A stripped library, with its debug information in `debuginfo`, and a frame in it."""
    (tmp_path / "driver.c").write_text("\nstatic int hidden(int *p) { return *p; }\nvoid *entry = hidden;\n")
    script = """cc -g -shared -fPIC -Wl,--build-id driver.c -o debuginfo && strip debuginfo -o libdriver.so &&
        nm debuginfo | grep ' hidden$'"""
    address = int(subprocess.check_output(script, shell=True, cwd=tmp_path).split()[0], 16)
    with closing(ElfFile(path := tmp_path / "libdriver.so")) as file:
        return path, Frame(path.name, address, file.build_id, "")


def place(path, frame):
    (found,), _ = symbolised([frame], {frame.module: str(path)}, Budget(end=time.monotonic() + 60), True)
    return found.symbol, found.source


def test_lines_come_only_from_the_file_that_ran_and_have_no_directory(library):
    path, frame = library
    assert place(path, frame) == ("", "")
    path.with_name("debuginfo").rename(f"{path}.debug")
    assert place(path, frame) == ("hidden", "driver.c:2")
    assert place(path, Frame(frame.module, frame.offset, "0123abcd", "")) == ("", "")
    assert place(path, Frame(KERNEL_CODE, frame.offset, frame.build_id, "")) == ("", "")


@pytest.mark.skipif(not shutil.which("debuginfod-find"), reason="needs debuginfod-find")
def test_a_server_is_asked_once_the_user_names_it(library, tmp_path, monkeypatch):
    path, frame = library
    (folder := tmp_path / "served/buildid" / frame.build_id).mkdir(parents=True)
    path.with_name("debuginfo").rename(folder / "debuginfo")
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "cache"))
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert place(path, frame) == ("", "") and not (tmp_path / "cache").exists()
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{server.server_port}")
        found = place(path, frame)
        server.shutdown()
    assert found == ("hidden", "driver.c:2")


def test_a_package_of_condas(tmp_path):
    (tmp_path / "conda-meta").mkdir()
    about = {"name": "driver", "version": "7.1", "build": "h0", "files": ["lib/libd.so"]}
    (tmp_path / "conda-meta/driver.json").write_text(json.dumps(about))
    (tmp_path / "conda-meta/damaged.json").write_text("[")
    (found,) = packages_of([str(tmp_path / "lib" / name) for name in ("libd.so", "libmine.so")]).values()
    assert (found.name, found.version) == ("driver", "7.1 h0 (conda)")
