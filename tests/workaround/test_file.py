"""Workaround files as people save and mistype them, and `clmin apply`."""

import re
import signal
import tomllib

import pytest

from clmin.api.workarounds import ProgramRule, Rules, keys_of
from clmin.rerun.rules import as_toml
from tests.support import ROOT, clmin

HEAD = 'platform = "*"\nversions = ["*"]\n'
AWKWARD = 'a "b" \'c\' \\n # é \U0001f600 \x7f\x01\t\r\n[x] = """'


@pytest.mark.parametrize(
    "value",
    [
        '"plain"',
        "'C:\\as is'",
        '"""\nfirst\\\n   second\n"quoted""""',
        "'''\nit's\n'''",
        '"\\u00e9\\U0001F600\\t\\"" # a comment',
        '""',
    ],
)
@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_text_means_what_it_does_in_toml(value, saved, applied, calls):
    text = f'"platform"="*"\n\tversions = [ # any\n "*",\n]\n[ environment ]\nVALUE = {value}'
    assert (
        applied(saved(text), calls, "variable").stdout.decode() == tomllib.loads(text)["environment"]["VALUE"]
    )


def test_any_text_survives_being_written(applied, calls):
    rules = Rules(
        environment=(("VALUE", AWKWARD),), program=(ProgramRule(AWKWARD, insert=AWKWARD, before="x"),)
    )
    written = as_toml(rules, [AWKWARD + "\none_lock = true"])
    assert applied(written, calls, "variable").stdout.decode() == AWKWARD
    assert tomllib.loads(written.decode()).keys() == {"platform", "versions", "environment", "program"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: the file must say which driver"),
        ('platform = "*"\none_lock = true', "1: the file must say which driver"),
        (HEAD + "one_look = true", "3: there is no rule called one_look"),
        (HEAD + "one_lock = True", "3: one_lock takes true or false"),
        (HEAD + 'one_lock = "true"', "3: one_lock takes true or false"),
        (HEAD + "one_lock: true", "3: an = must follow one_lock"),
        (HEAD + "one_lock = true false", "3: the line goes on"),
        (HEAD + "one_lock = true\n\none_lock = false", "5: one_lock is given twice"),
        (HEAD + 'finish_after = "clFlush"', "3: finish_after takes a list"),
        (HEAD + 'finish_after = ["clFlush"]', "3: finish_after does not apply to clFlush"),
        (
            HEAD + 'finish_after = [\n"clEnqueueTask",\n"clEnqeueTask"]',
            "5: clEnqeueTask is no OpenCL function",
        ),
        (HEAD + 'finish_after = ["clEnqueueTask"\n\n', "3: a comma or a ] is missing"),
        (HEAD + "largest_group = 0", "3: largest_group takes a whole number from 1"),
        (HEAD + "largest_group = 6.4", "3: largest_group takes a whole number"),
        (HEAD + "largest_group = " + "9" * 40, "3: largest_group takes a whole number"),
        ("platform = \u201c*\u201d", "1: platform takes text in straight quotes"),
        ('platform = "*\nversions = ["*"]', "1: the closing quote is missing"),
        (HEAD + '[environment]\nA = "C:\\dir"', "4: a backslash must be doubled"),
        (HEAD + "[environment]\nA = 1", "4: A takes text"),
        (HEAD + '[environment]\nA = "1"\none_lock = true', "5: one_lock must stand before the first [table]"),
        (HEAD + 'add_options = "-w"', "3: add_options must stand under [[program]]"),
        (HEAD + "[program]", "3: the tables are [environment] and [[program]]"),
        (HEAD + '[[program]]\ninsert = "x"\n', "3: this [[program]] must say with `before`"),
        (HEAD.encode("utf-16"), "1: this is not UTF-8 text"),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_nothing_is_started(text, message, applied, tmp_path):
    done = applied(text if isinstance(text, bytes) else text.encode(), "touch", "started")
    assert (done.returncode, (tmp_path / "started").exists()) == (2, False)
    assert done.stderr.decode().startswith(f"clmin: {tmp_path}/rules.toml:{message}")


@pytest.mark.parametrize(
    ("file", "message"), [("bad.toml", "bad.toml:3: there is no"), ("gone", "gone: No such")]
)
def test_apply_refuses_it_too(file, message, tmp_path):
    (tmp_path / "bad.toml").write_text(HEAD + "x = 1")
    done = clmin("apply", file, "--", "touch", "started", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "started").exists()) == (2, False) and message in done.stderr


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -PIPE $$", -signal.SIGPIPE)])
def test_apply_ends_as_the_command_does(script, status, tmp_path):
    (tmp_path / "w.toml").write_text(HEAD)
    assert clmin("apply", "w.toml", "--", "sh", "-c", script, cwd=tmp_path).returncode == status


def test_a_child_in_another_directory_has_the_workaround(calls, tmp_path):
    (tmp_path / "w.toml").write_text(HEAD + "in_order = true")
    done = clmin("apply", "-v", "w.toml", "--", "sh", "-c", f"cd / && {calls} queues", cwd=tmp_path)
    assert done.stdout == "2 2 2\n" and "the workaround is in force on Portable" in done.stderr


def test_the_manual_has_every_key():
    page = (ROOT / "docs/workaround-file.md").read_text()
    names = [name for table in (Rules, ProgramRule) for name, _, _ in keys_of(table)]
    assert not [name for name in names if not re.search(rf"`\[*{name}\]*`", page)]
