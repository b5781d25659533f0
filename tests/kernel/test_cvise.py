import os
import time

import pytest

from clmin.kernel.cvise import reduce_with_cvise

# Like C-Vise, it runs the test script in a fresh directory for each candidate.
FAKE = """#!/bin/sh
while [ $# -gt 2 ]; do shift; done
for candidate in 'a b' 'b' 'a'; do
    (cd "$(mktemp -d)" && printf %s "$candidate" > "$2" && "$1"; echo $? >> "$VERDICTS")
done
sleep "$LINGER"
"""


@pytest.fixture
def verdicts(tmp_path, monkeypatch):
    (tmp_path / "cvise").write_text(FAKE)
    (tmp_path / "cvise").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("VERDICTS", str(tmp_path / "verdicts"))
    monkeypatch.setenv("LINGER", "0")
    return tmp_path / "verdicts"


def test_answers_the_test_script(verdicts):
    assert reduce_with_cvise("a b c", lambda text: "b" in text, 2, None) == "b"
    assert verdicts.read_text().split() == ["0", "0", "1"]


def test_stops_when_the_time_is_up(verdicts, monkeypatch):
    monkeypatch.setenv("LINGER", "60")
    start = time.monotonic()
    assert reduce_with_cvise("a b c", lambda text: False, 1, 0.2) == "a b c"
    assert time.monotonic() - start < 20


def test_the_predicates_exception_comes_through(verdicts):
    with pytest.raises(ZeroDivisionError):
        reduce_with_cvise("a b c", lambda text: 1 / 0, 1, None)


def test_says_when_it_is_not_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FileNotFoundError):
        reduce_with_cvise("a", lambda text: True, 1, None)
