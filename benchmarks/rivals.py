"""Gives the peers the same failure as clmin had, as a file and a test, and judges what they make of it.

A peer is timed only until it first has its final size. It reduces the C program, by calls, or else the
kernel as clmin's scrubbing leaves it, by tokens.
"""

import argparse
import re
import shlex
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import cases, peers
from benchmarks.measure import Measured, Subject, Version
from benchmarks.rows import PROGRAMS
from clmin.check.checker import check_trace
from clmin.check.finding import Severity
from clmin.failure.target import Target
from clmin.kernel.parse.tokens import count_tokens
from clmin.trace.model import Trace
from clmin.trace.reader import read_trace

_CALL = re.compile(r"\bcl[A-Z]\w*\s*\(")
_STRICT = "-Werror=implicit-function-declaration -Werror=implicit-int -Werror=int-conversion"
_BUILD = f"cc {_STRICT} app.c -o app {' '.join(cases.LIBRARIES)}"
_RUN = "timeout -s KILL 20 ./app </dev/null; echo $? >status"
# Oclgrind exits with 0 whatever it finds. A case may be invalid on purpose, so only new complaints count.
_SIMULATE = (
    "timeout -s KILL 60 oclgrind --check-api ./app </dev/null >report 2>&1; echo $? >>status; "
    "grep -E '^\\s*(Function|Error):|^Invalid' report | sort -u >complaints"
)
_Describe = Callable[
    [str], tuple[int | None, int, bool]
]  # a result's calls and tokens, and whether it is the bug


def _broken_rules(trace: Trace) -> set[str]:
    return {finding.rule for finding in check_trace(trace) if finding.severity is not Severity.CAUTION}


def _of_program(subject: Subject, ours: Measured) -> tuple[peers.Task, _Describe]:
    """The test is the same signal as the original, and nothing under Oclgrind that it does not give."""
    source = subject.directory / "app.c"

    def recorded(text: str) -> Trace:
        place, env = subject.fresh_place()
        (place / source.name).write_text(text)
        return read_trace(cases.record([cases.compile_c(place / source.name)], place, env))

    def describe(text: str) -> tuple[int, int, bool]:
        trace = recorded(text)
        target = original.ending and Target(original.ending).in_another_program()
        is_same = target and trace.ending and target.matches(trace.ending)
        tokens = count_tokens(cases.kernel_source(trace))
        return trace.call_count, tokens, bool(is_same) and _broken_rules(trace) <= _broken_rules(original)

    original, script = recorded(source.read_text()), f"ulimit -c 0; {_BUILD} && {{ {_RUN}; {_SIMULATE}; }}"
    subprocess.run(
        ["bash", "-c", script], cwd=source.parent, env=subject.fresh_place()[1], capture_output=True
    )
    crash, simulated = (source.parent / "status").read_text().split()
    known = shlex.quote(str(source.parent / "complaints"))
    test = (
        f"{_BUILD} || exit 1; {_RUN}; [ $(cat status) = {crash} ] || exit 1; {_SIMULATE}; "
        f'[ $(tail -1 status) = {simulated} ] && [ -z "$(comm -23 complaints {known})" ]'
    )
    return peers.Task(source, test, lambda text: len(_CALL.findall(text)), ours.calls or 0), describe


def _of_kernel(subject: Subject, version: Version, ours: Measured) -> tuple[peers.Task, _Describe]:
    """The test is the same signal; or that the two drivers differ, and Oclgrind prints no error."""
    place = subject.run(version, 1, "--budget", "0", "--include-private").output
    assert place
    (kernel := place / "kernel.cl").write_text(cases.kernel_source(read_trace(place / "trace.jsonl")))
    shim, repro = place / "other_source.so", cases.compile_c(place / "repro.c")
    subprocess.run(["cc", "-shared", "-fPIC", PROGRAMS / "other_source.c", "-o", shim], check=True)
    # The repro reads its data files from the current directory.
    files = f"ln -sf {shlex.quote(str(place))}/*.bin .; export LD_PRELOAD={shlex.quote(str(shim))}"
    run, ends = f"timeout -s KILL 20 {shlex.quote(str(repro))}", "2>&1; [ $? -le 1 ]; }"
    if isinstance(subject.reference, Path):
        elsewhere = cases.on_driver(subject.reference, place)
        there = " ".join(f"{name}={shlex.quote(elsewhere[name])}" for name in ("OCL_ICD_VENDORS", "PATH"))
        test = (
            f"{{ oclgrind --data-races {run} >simulated {ends} && ! grep -q Kernel: simulated && "
            f"{{ {run} >got {ends} && {{ {there} {run} >wanted {ends} && "
            "! cmp -s <(grep 'wrong result' got) <(grep 'wrong result' wanted)"
        )
    else:
        crash = subprocess.run([repro], cwd=place, env=subject.fresh_place()[1], capture_output=True)
        test = f"{run} >/dev/null 2>&1; [ $? = {128 - crash.returncode} ]"
    task = peers.Task(kernel, f"bash -c {shlex.quote(f'{files}; {test}')}", count_tokens, ours.tokens or 0)
    return task, lambda text: (None, count_tokens(text), True)


def race(
    subject: Subject, version: Version, ours: Measured, jobs: int, options: argparse.Namespace
) -> Iterator[tuple[str, Measured]]:
    is_program = subject.row.peers_reduce == "program"
    task, describe = _of_program(subject, ours) if is_program else _of_kernel(subject, version, ours)
    leader: peers.Rival | None = None
    for peer, program in options.peers.items():
        attempt = peers.run_peer(peer, program, task, *subject.fresh_place(), jobs, options, leader)
        calls, tokens, is_same = describe(attempt.text)
        size = task.size(attempt.text)
        # One that was stopped short of clmin's result would have taken at least this long.
        is_short = attempt.ended in ("time limit", "outrun") and size > task.par
        seconds = attempt.total_seconds if is_short else attempt.seconds
        tests = attempt.total_tests if is_short else attempt.tests
        # It might yet have come back to the bug, so its time counts too.
        counts = bool(tests) and (is_same or is_short)
        end = attempt.ended + ", another bug" * (not is_same)
        yield peer, Measured(seconds, 0, tests, calls, tokens, end, None, counts, attempt.curve)
        if counts and (not leader or seconds < leader.seconds):
            leader = peers.Rival(seconds, size)
