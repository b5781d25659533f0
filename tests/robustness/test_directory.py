"""DIR is whole at every step of a write, and the user's files survive it."""

import errno
import itertools
import json
import os
import shutil
import sys
import zipfile

import pytest

from clmin.errors import BadInput, MachineLacks
from clmin.files import write_files
from clmin.output import directory as module
from clmin.output.directory import check_destination, publish, withdraw
from clmin.output.work_directory import WorkDirectory


def result(version, *extra):
    files = dict.fromkeys(("repro.c", "trace.jsonl", *extra), version.encode())
    listing = {"calls_before": version, "files": [*files, "result.json"]}
    return files | {"result.json": json.dumps(listing).encode()}


def contents(directory):
    return {str(p.relative_to(directory)): p.read_bytes() for p in directory.rglob("*") if p.is_file()}


OLD, NEW = result("old", "include/a/old.h", "data-1.bin"), result("new", "include/a", "trace.jsonl.blobs/0")
MINE = {"notes.txt": b"mine", "include/mine.h": b"mine", "build/repro": b"mine"}


@pytest.fixture
def places(tmp_path):
    (tmp_path / "out.work").mkdir()
    publish(tmp_path / "out", tmp_path / "out.work", OLD)
    return tmp_path / "out", tmp_path / "out.work"


@pytest.mark.parametrize("mine", [{}, MINE])
@pytest.mark.parametrize("can_exchange", [True, False])
def test_replacing(mine, can_exchange, places, monkeypatch):
    out, work = places
    if not can_exchange:
        monkeypatch.setattr(module, "_exchange", lambda *_: False)
    write_files(out, mine)
    write_files(work / "previous", mine)
    out.chmod(0o750)
    for files, earlier in ((NEW, OLD), (OLD, NEW)):
        publish(out, work, files)
        assert (contents(out), contents(work / "previous")) == (files | mine, earlier | mine)
    assert (sorted(os.listdir(work)), out.stat().st_mode & 0o777) == (["previous", "written"], 0o750)


def dies_at(step, action):
    """Runs the action in a child that dies just before its nth dealing with the file system."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] != 0
    steps = itertools.count()
    changes = ("open", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod")
    sys.addaudithook(lambda event, _: event in changes and next(steps) == step and os._exit(1))
    try:
        action()
    finally:
        os._exit(0)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("mine", [{}, MINE])
def test_death_at_every_step(mine, places, monkeypatch):
    out, work = places
    monkeypatch.setattr(os, "fsync", lambda _: None)
    write_files(out, mine)
    for step in itertools.count():
        died = dies_at(step, lambda: publish(out, work, NEW))
        found = contents(out)
        if "result.json" in found or not mine:
            assert found in (OLD | mine, NEW | mine)
        else:
            assert contents(work / "previous") == OLD and found.items() >= mine.items()
        publish(out, work, OLD)
        assert contents(out) == OLD | mine
        if not died:
            assert step > 20 and found == NEW | mine
            break


def test_file_made_during_the_write_survives(places, monkeypatch):
    exchange = module._exchange
    monkeypatch.setattr(module, "_exchange", lambda new, out: write_files(out, MINE) or exchange(new, out))
    publish(*places, NEW)
    assert contents(places[0]) == NEW | MINE


def test_full_disk_keeps_the_earlier_result(places, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(MachineLacks, match="No space left"):
        publish(*places, NEW)
    assert (contents(places[0]), list(contents(places[1]))) == (OLD, ["written"])


@pytest.mark.parametrize(
    "mine",
    [
        {"repro.c": b"mine"},
        {"repro.c/inside": b"mine"},
        {"include": b"mine"},
        {"include/a/mine.h": b"mine"},
        {"result.json": b'{"files": ["result.json", "data.csv"]}', "data.csv": b"mine"},
    ],
)
def test_users_file_in_the_way(mine, tmp_path):
    write_files(tmp_path / "out", mine)
    with pytest.raises(BadInput, match="was not written by clmin"):
        publish(tmp_path / "out", tmp_path / "out.work", NEW)
    assert contents(tmp_path / "out") == mine


def test_link_is_not_followed(tmp_path):
    write_files(tmp_path, {"headers/a": b"mine", "out/notes": b""})
    (tmp_path / "out" / "include").symlink_to(tmp_path / "headers")
    with pytest.raises(BadInput, match="include was not written by clmin"):
        publish(tmp_path / "out", tmp_path / "out.work", NEW)
    assert contents(tmp_path / "headers") == {"a": b"mine"}


def test_names_do_not_lead_out(places, tmp_path):
    write_files(tmp_path, {"mine": b"mine"})
    names = [*OLD, "../mine", str(tmp_path / "mine")]
    (places[0] / "result.json").write_text(json.dumps({"calls_before": 1, "files": names}))
    publish(*places, NEW)
    with pytest.raises(BadInput, match="would leave"):
        write_files(places[0], {"../mine": b""})
    assert (tmp_path / "mine").read_bytes() == b"mine"


@pytest.mark.parametrize("source", ["out/trace.jsonl", "out.work/previous/trace.jsonl"])
def test_input_is_never_replaced(source, places, tmp_path):
    with pytest.raises(BadInput, match="would replace the input"):
        check_destination(*places, tmp_path / source)


def test_users_own_work_directory_and_zip(tmp_path):
    mine = {"out.work/staged/thesis": b"mine", "out.zip": b"mine"}
    write_files(tmp_path, mine)
    with pytest.raises(BadInput, match="was not made by clmin"):
        WorkDirectory(tmp_path / "out")
    with pytest.raises(BadInput, match="was not written by clmin"):
        publish(tmp_path / "out", tmp_path / "work", NEW, zipped=True)
    assert contents(tmp_path).items() >= mine.items()


def edits_in(work):
    return sorted((name.split("/", 1)[1], content) for name, content in contents(work / "edited").items())


@pytest.mark.parametrize("edited", ["out/repro.c", "out/include/a/old.h", "out.work/previous/repro.c"])
def test_an_edit_outlasts_any_number_of_runs(edited, places, tmp_path):
    publish(*places, OLD)
    (tmp_path / edited).write_bytes(b"my edit")
    for files in (NEW, OLD, NEW, NEW):
        publish(*places, files)
    assert [content for _, content in edits_in(places[1])] == [b"my edit"]
    assert contents(places[0]) == NEW


def test_each_edit_is_kept_and_so_is_one_of_a_result_that_is_withdrawn(places):
    out, work = places
    (out / "repro.c").write_bytes(b"first")
    publish(out, work, NEW)
    (out / "repro.c").write_bytes(b"second")
    withdraw(out, work)
    for files in (OLD, NEW, OLD):
        publish(out, work, files)
    assert edits_in(work) == [("repro.c", b"first"), ("repro.c", b"second")]


def test_without_the_work_directory_any_file_may_be_an_edit(places):
    shutil.rmtree(places[1])
    for files in (NEW, NEW, NEW):
        publish(*places, files)
    assert dict(edits_in(places[1])) == OLD


def test_a_zip_file_never_holds_an_earlier_result(places, tmp_path):
    publish(*places, OLD, zipped=True)
    with zipfile.ZipFile(tmp_path / "out.zip", "a") as archive:
        archive.writestr("mine", "mine")
    publish(*places, NEW)
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        assert {name.removeprefix("repro/"): archive.read(name) for name in archive.namelist()} == NEW
    assert [name for name, _ in edits_in(places[1])] == ["out.zip"]


def test_withheld_files_go_with_their_result_even_if_they_were_copied_in(places):
    out, work = places
    private = {"private-1.bin": b"secret", "include/secret.h": b"header"}
    listing = {"calls_before": 1, "files": ["result.json"], "withheld": ["private-1.bin", "include/"]}
    kept = {f"withheld/{name}": content for name, content in private.items()}
    publish(out, work, {"result.json": json.dumps(listing).encode()}, kept)
    assert contents(work / "withheld") == private
    write_files(out, private)
    publish(out, work, NEW)
    assert (contents(out), contents(work / "withheld"), edits_in(work)) == (NEW, {}, [])
