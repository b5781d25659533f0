import os

import pytest

from clmin.kernel.reduce.cvise import reduce_with_cvise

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
    asked = []

    def which_fail(texts):
        asked.extend(texts)
        return ["b" in text for text in texts]

    reduce_with_cvise("a b", which_fail, 2)
    assert asked == ["b", "a"]
    assert verdicts.read_text().split() == ["0", "0", "1"]


def test_the_predicates_exception_ends_it(verdicts, monkeypatch):
    monkeypatch.setenv("LINGER", "600")
    with pytest.raises(ZeroDivisionError):
        reduce_with_cvise("a b c", lambda texts: 1 / 0, 1)


def test_says_when_it_is_not_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FileNotFoundError):
        reduce_with_cvise("a", lambda texts: [], 1)
