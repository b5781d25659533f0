"""A rerun changes nothing of the user's, and counts only if the application fails there as it did."""

import os
import socket
import sys
from dataclasses import replace

import pytest

from clmin.api.workarounds import Rules
from clmin.errors import OutOfTime
from clmin.hosts.bubblewrap import find_bubblewrap
from clmin.rerun.application import Application, Command
from clmin.run.budget import Budget
from clmin.run.experiment import Ending
from clmin.trace.failure import Failure, FailureKind
from tests.check import traces as t
from tests.support import PROGRAMS, compile_c, shrink_command

pytestmark = pytest.mark.skipif(
    not find_bubblewrap().has_own_processes, reason="bubblewrap does not work here"
)
FAILED = replace(t.trace_of([]).with_calls([]), ending=Failure(FailureKind.EXIT, status=1))


@pytest.fixture
def application(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def made(*words, recording=FAILED, pattern=None, **given):
        return Application(
            Command(tuple(map(str, words)), **given), recording, tmp_path_factory.mktemp("s"), pattern
        )

    return made


def test_an_application_that_appends_to_a_file_leaves_it_as_the_first_run_did(tmp_path, fails_until):
    fails_until(3.1)
    script = f"echo ran >> log; rm -f old; exec {compile_c(PROGRAMS / 'subbuffer_copy_rect.c', tmp_path)}"
    result = shrink_command(tmp_path, "sh", "-c", script, options=["--explain-for", 300])
    assert result["workarounds"][0]["on_application"] is True
    assert (tmp_path / "log").read_text() == "ran\n"
    result = shrink_command(tmp_path, "sh", "-c", script, options=["--explain-for", 300, "--no-rerun"])
    assert [(each["on_recording"], each["on_application"]) for each in result["workarounds"]] == [
        (True, None)
    ]


def test_nothing_is_written_renamed_or_deleted(application, tmp_path, tmp_path_factory):
    (elsewhere := tmp_path_factory.mktemp("elsewhere") / "file").write_text("first")
    (tmp_path / "input").write_text("first")
    script = f"cat input; echo more >> {elsewhere}; mv input moved; mkdir made; rm {elsewhere}; exit 1"
    app = application("sh", "-c", script)
    assert "first" in "".join(app.steady_lines)
    assert (os.listdir(tmp_path), elsewhere.read_text()) == (["input"], "first")


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_UNIX])
def test_no_server_is_reached(family, application, tmp_path):
    with socket.socket(family) as server:
        server.bind(("127.0.0.1", 0) if family == socket.AF_INET else str(tmp_path / "s"))
        server.listen()
        connect = f"socket.socket({family.value}).connect_ex({server.getsockname()!r})"
        script = f"import socket; exit(3 if {connect} else 1)"
        assert "add --rerun" in application(sys.executable, "-c", script).obstacle
        assert not application(sys.executable, "-c", script, may_rerun=True).obstacle


@pytest.mark.parametrize(
    ("given", "why"), [({"seconds": 99}, "it takes 99 s"), ({}, "bubblewrap is not installed")]
)
def test_it_is_not_run_unasked_if_slow_or_unconfined(given, why, application, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    words = ("/bin/sh", "-c", "echo > ran; exit 1")
    assert why in (obstacle := application(*words, **given).obstacle) and "--rerun" in obstacle
    assert not (tmp_path / "ran").exists()
    assert not application(*words, may_rerun=True, **given).obstacle and (tmp_path / "ran").exists()


def test_a_run_that_skips_its_work_neither_fails_nor_passes(application, calls):
    recording = replace(t.trace_of([t.read()]), ending=FAILED.ending)
    script = f"{calls} variable | grep -q unset || exit 0; {calls} transfers; exit 1"
    app = application("sh", "-c", script, recording=recording)
    assert not app.obstacle
    assert app.run(Rules(environment=(("VALUE", "1"),))).ending is Ending.OTHER
    assert "did not fail in the same way" in application("false", recording=recording).obstacle


def test_a_pattern_is_the_failure_where_the_user_gives_one(application, calls):
    app = application(
        calls, "queues", pattern="^3", recording=replace(FAILED, ending=Failure(FailureKind.PASS))
    )
    assert not app.obstacle and app.run(Rules(in_order=True)).ending is Ending.PASSES


def test_a_rerun_ends_with_the_budget(application):
    app = application("sleep", "1000")
    app.budget = Budget().another(0.3)
    with pytest.raises(OutOfTime):
        assert not app.obstacle
