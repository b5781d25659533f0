"""Workarounds, as a user gets them."""

import re
import shlex
import subprocess

import pytest

from tests.simulated.build import build_client
from tests.support import PROGRAMS, clmin, compile_c, shrink_command


def passes_when_edited(name, old, new, directory):
    text = (PROGRAMS / f"{name}.c").read_text()
    assert old in text
    return subprocess.run([compile_c(text.replace(old, new), directory, "-I", PROGRAMS)]).returncode == 0


def test_the_terminal_and_the_report_say_what_to_do(tmp_path, fails_until):
    fails_until(3.1)
    program = compile_c(PROGRAMS / "subbuffer_copy_rect.c", tmp_path)
    done = clmin("run", "--no-other-drivers", "--explain-for", 300, "--", program, cwd=tmp_path)
    advice = "Give clEnqueueCopyBufferRect the parent buffer and an offset, in place of a sub-buffer."
    assert f"What you can do today:\n  {advice} The application passes with it.\n" in done.stdout
    assert f"{advice} The application passes with it." in (tmp_path / "repro/report.md").read_text()
    command = re.search(r"To run it so: clmin (.*)", done.stdout)[1]
    assert clmin(*shlex.split(command), cwd=tmp_path).returncode == 0
    old, new = "(queue, child, target, origin,", "(queue, parent, target, (size_t[]){1024, 0, 0},"
    assert passes_when_edited("subbuffer_copy_rect", old, new, tmp_path)


@pytest.mark.slow
def test_it_can_be_turned_off(tmp_path, fails_until):
    fails_until(3.1)
    program = compile_c(PROGRAMS / "callback_releases_event.c", tmp_path)
    result = shrink_command(tmp_path, program, options=["--explain-for", 300, "--no-explain"])
    assert (result["workarounds"], result["explained"]) == ([], "not")
    result = shrink_command(tmp_path, program, options=["--explain-for", 300, "--resume"])
    (found,) = result["workarounds"]
    assert "clReleaseEvent out of the callback" in found["change"] and found["on_recording"]


@pytest.mark.slow
def test_a_wrong_answer_is_not_mended_by_what_only_changes_it(tmp_path, fails_until):
    fails_until(3.1)
    program = compile_c(PROGRAMS / "wrong_result_loop.c", tmp_path)
    result = shrink_command(tmp_path, program, options=["--explain-for", 300, "--reference", "oclgrind"])
    assert (result["workarounds"], result["explained"]) == ([], "fully")
    assert [(edge["fails_at"], edge["passes_at"]) for edge in result["edges"]] == [(2, 1)]


@pytest.mark.parametrize(
    ("fault", "client", "advice"),
    [
        ("locale", "localized_build", "Use the C locale"),
        pytest.param("flaky_unmap", "frame_service", "in place of mapping", marks=pytest.mark.slow),
    ],
)
def test_on_the_simulated_driver(fault, client, advice, tmp_path, simulated):
    env, app = simulated(fault) | {"LC_ALL": "C.UTF-8"}, build_client(client, tmp_path)
    (found,) = shrink_command(tmp_path, app, options=["--explain-for", 300], env=env)["workarounds"]
    assert advice in found["change"] and found["on_recording"]
