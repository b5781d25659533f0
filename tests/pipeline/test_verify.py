"""Rendering, verifying and delivering, with fakes for the compiler and the repros."""

import json
import random
from dataclasses import replace
from functools import partial

import pytest

from clmin.compare.witnesses import Witness
from clmin.explain.regression import History
from clmin.failure.classify import classify
from clmin.failure.mismatch import Mismatch
from clmin.failure.rate import Rate
from clmin.hosts.other_drivers import OtherListing
from clmin.pending import Pending
from clmin.pipeline.deliver import deliver
from clmin.pipeline.judge import judge
from clmin.pipeline.render import Case, render
from clmin.pipeline.verify import verify
from clmin.render.result import Result
from clmin.replay.devices import Device, Platform
from clmin.replay.outcome import Outcome, ProcessEnd, Stop
from clmin.replay.pool import HostGone
from clmin.run.budget import Budget
from clmin.run.options import ShrinkOptions
from clmin.run.surroundings import Surroundings
from clmin.trace.failure import PASS, Failure, FailureKind
from clmin.verdict.certificate import Verdict, Violation
from tests.check import traces as t
from tests.pipeline.fakes import CRASH, FakeRunner, crashed_trace
from tests.verdict.fakes import examiner_of

CASE = Case(crashed_trace(), CRASH, is_minimal=True)
HANG = Failure(FailureKind.HANG)
AMBIENT = {"POCL_EXTRA_BUILD_FLAGS": "-I/secret -DCRASH", "LP_CL": "1", "TOKEN": "secret", "DEBUG": "1"}


OTHER = Witness(
    OtherListing(Pending(list), {"OTHER": "1"}), Platform("other", "1", [Device(2, "cpu", "1", "1")])
)


def verified(programs, case=CASE, others=()):
    return verify(
        render(case.gated(case.trace, False)),
        FakeRunner(programs=programs),
        Surroundings({}, AMBIENT),
        others,
    )


def judged(verification):
    return judge(verification, examiner_of(CASE.trace, CRASH), Budget())


def exited(status, output, **fields):
    return classify(Outcome({0: ProcessEnd(0, status)}, output=output, **fields))


@pytest.fixture
def delivered(tmp_path):
    def write(verification):
        summary = partial(Result, calls_before=5, replays=0, seconds=0)
        options, verdict = ShrinkOptions(tmp_path / "out"), judged(verification)
        deliver(verification, verdict, options, tmp_path / "work", summary)
        return {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}

    return write


def test_every_run_has_a_clean_environment():
    jobs = []
    result = verified(lambda job: jobs.append(job) or CRASH)
    assert (result.c.failures, result.python.failures, result.repros.case.environment) == (5, 5, {})
    assert len(jobs) == 10 and all(job.environment[name] is None for job in jobs for name in AMBIENT)


@pytest.mark.parametrize(
    ("needs", "shown"),
    [
        ({"POCL_EXTRA_BUILD_FLAGS": "-DCRASH"}, {"POCL_EXTRA_BUILD_FLAGS": "-DCRASH"}),
        ({"LP_CL": "1", "DEBUG": "1"}, {"LP_CL": "1", "DEBUG": "1"}),
        ({"TOKEN": "secret"}, {"TOKEN": "…"}),
    ],
)
def test_only_what_is_needed_is_named(needs, shown, delivered):
    def programs(job):
        return CRASH if all(word in (job.environment[name] or "") for name, word in needs.items()) else None

    files = delivered(verified(programs))
    result = json.loads(files["result.json"])
    assert (result["environment"], result["repro_c"]["failures"]) == (shown, 5)
    assert all(f"{name}=" in files[file] for name in needs for file in ("repro.c", "repro.py", "report.md"))
    assert "secret" not in "".join(files.values())


def test_a_flaky_repro_gets_more_runs_and_names_no_variable_by_luck():
    chance = random.Random(0).random
    case = Case(CASE.trace, CRASH, rate=Rate(is_flaky=True))
    result = verified(lambda job: CRASH if chance() < 0.3 else None, case)
    assert result.c.runs == 20 and 0 < result.c.failures < 20 and not result.repros.case.environment


def test_a_repro_that_only_seemed_certain_names_no_variable_by_luck():
    for seed in range(20):
        chance, early = random.Random(seed).random, iter(range(5))
        result = verified(
            lambda job, c=chance, e=early: CRASH if next(e, None) is None and c() < 0.7 else None
        )
        assert not result.repros.case.environment


@pytest.mark.parametrize(
    ("status", "words"), [(1, "it did not build: repro.c:1: error: no"), (78, "there is no C compiler")]
)
def test_a_broken_compiler_is_said_and_python_still_runs(status, words, delivered):
    broken = exited(status, "repro.c:1: error: no", stopped=Stop.SETUP)
    result = verified(lambda job: broken if job.setup else CRASH)
    assert (result.c.runs, result.python.failures) == (0, 5) and words in result.c.note
    assert "NOT RUN" in delivered(result)["repro.c"][:300]


def test_a_repro_that_does_not_fail_says_so(delivered):
    assert "DOES NOT REPRODUCE" in delivered(verified(lambda job: None))["repro.c"][:300]


def test_a_failure_that_a_warm_cache_hides_turns_the_cache_off():
    warm = set()

    def programs(job):
        is_cold = job.cache not in warm or b"POCL_KERNEL_CACHE" in b"".join(job.files.values())
        return warm.add(job.cache) or (CRASH if is_cold else None)

    result = verified(programs)
    assert result.c.failures == 5 and result.repros.case.trace.setting("cold_cache")


def test_python_falls_back_to_ctypes_where_pyopencl_hides_the_failure():
    result = verified(lambda job: None if b"import pyopencl" in job.files.get("repro.py", b"") else CRASH)
    assert result.python.failures == 5 and "ctypes" in result.repros.python.text


def test_a_lost_host_is_not_taken_for_a_pass():
    def programs(job):
        raise HostGone("lost")

    with pytest.raises(HostGone):
        verified(programs)


def test_another_driver_that_refuses_a_call_did_not_run():
    others = [OTHER]
    refusal = exited(77, "setup failed: error -55 at line 40")
    (row,) = verified(
        lambda job: refusal if "OTHER" in job.environment else CRASH, others=others
    ).other_drivers
    assert row.outcome == "did not run: setup failed: error -55 (CL_INVALID_WORK_ITEM_SIZE) at line 40"


@pytest.mark.parametrize(("there", "fault"), [(None, "driver"), (CRASH, "unknown")])
def test_repro_c_is_run_on_the_control(there, fault, delivered):
    case = replace(CASE, control=OTHER)
    files = delivered(verified(lambda job: there if "OTHER" in job.environment else CRASH, case))
    result = json.loads(files["result.json"])
    assert (result["control"], result["fault"]) == ({"driver": "other 1", "passes": not there}, fault)


def test_a_repro_that_never_fails_accuses_no_driver():
    assert judged(verified(lambda job: CRASH)).fault == "driver"
    assert judged(verified(lambda job: None)).fault == "unknown"


@pytest.mark.parametrize(
    ("there", "has_same_code_base", "third", "fault"),
    [
        (CRASH, False, HANG, "unknown"),
        (CRASH, False, None, "driver"),
        (CRASH, True, HANG, "driver"),
        (HANG, False, HANG, "driver"),
    ],
)
def test_a_repro_that_fails_alike_elsewhere_must_pass_somewhere(there, has_same_code_base, third, fault):
    def programs(job):
        return there if "OTHER" in job.environment else third if "THIRD" in job.environment else CRASH

    others = [
        replace(OTHER, has_same_code_base=has_same_code_base),
        replace(OTHER, how=OtherListing(Pending(list), {"THIRD": "1"})),
    ]
    assert judged(verified(programs, others=others)).fault == fault


@pytest.mark.parametrize(
    ("there", "words"), [(None, "passes"), (CRASH, "fails the same way"), (HANG, "fails otherwise: hang")]
)
def test_each_other_driver_gets_a_row(there, words):
    result = verified(lambda job: there if "OTHER" in job.environment else CRASH, others=[OTHER])
    assert [row.outcome for row in result.other_drivers] == [words]


def test_another_wrong_value_elsewhere_is_another_failure():
    def programs(job):
        return exited(1, f"wrong result: got {5 if 'OTHER' in job.environment else 0}")

    case = Case(CASE.trace, Failure(FailureKind.MISMATCH, message="got 0"), mismatch=Mismatch("data", 0, 1))
    result = verified(programs, case, [OTHER])
    assert (result.c.failures, result.other_drivers[0].outcome) == (5, "fails otherwise: wrong result: got 5")


def test_a_repro_that_ends_otherwise_has_not_failed():
    result = verified(lambda job: HANG)
    assert (result.c.runs, result.c.failures, result.c.note) == (5, 0, "it ended with: hang")


@pytest.mark.parametrize(
    ("changes", "runs"),
    [
        ({"failure": PASS}, 1),
        ({"failure": HANG, "is_waited_out": True}, 2),
        ({"rate": Rate(is_flaky=True), "replay_seconds": 2}, 10),
        ({"rate": Rate(is_flaky=True), "replay_seconds": 60}, 5),
        ({"failure": Failure(FailureKind.SIGNAL, "SIGABRT", heap_corruption=True)}, 20),
    ],
)
def test_the_number_of_runs_suits_the_failure(changes, runs):
    case = replace(CASE, **changes)
    assert verified(lambda job: case.failure, case).c.runs == runs


def test_a_flaky_repro_that_fails_only_in_its_first_run_keeps_the_cache():
    begun = set()

    def programs(job):
        is_first = job.cache not in begun
        return begun.add(job.cache) or (is_first and CRASH)

    result = verified(programs, replace(CASE, rate=Rate(is_flaky=True)))
    assert result.c.failures == 1 and not result.repros.case.trace.setting("cold_cache")


def test_nothing_is_said_of_other_drivers_if_repro_c_did_not_build_here():
    broken = exited(1, "repro.c:1: error: no", stopped=Stop.SETUP)
    result = verified(lambda job: broken if job.setup else CRASH, replace(CASE, control=OTHER), [OTHER])
    assert (result.other_drivers, result.control) == ((), None)


@pytest.mark.parametrize("fails_at_last", [True, False])
def test_python_gets_more_rounds_of_a_race_only_if_that_helps(fails_at_last):
    def programs(job):
        is_long = b"100000" in job.files.get("repro.py", b"").replace(b"_", b"")
        return (job.setup or (is_long and fails_at_last)) and CRASH

    loop = {"loop": "race", "times": 300}
    race = t.trace_of([t.finish(thread=1, overlaps=1, **loop), t.finish("q2", **loop)])
    result = verified(programs, replace(CASE, trace=race))
    assert bool(result.python.failures) == fails_at_last
    assert ("100000" in result.repros.python.text.replace("_", "")) == fails_at_last


@pytest.mark.parametrize(("size", "is_checked"), [(1024, True), (4096, False)], ids=["valid", "invalid"])
def test_the_failing_call_is_checked_unless_it_ought_to_return_an_error(size, is_checked):
    text = render(Case(t.trace_of([t.read(size=size, in_flight=True)]), CRASH)).c.text
    assert ("CHECK(clEnqueueReadBuffer" in text) == is_checked


@pytest.mark.parametrize(("is_blamed", "fixed_in"), [(False, "3"), (True, None)])
def test_an_invalid_program_may_pass_anywhere_so_no_fix_is_claimed(is_blamed, fixed_in, tmp_path):
    verification = replace(verified(lambda job: CRASH), history=History(fixed_in="3"))
    verdict = Verdict.of((), [Violation("It is invalid.", None, is_blamed, "Shown.")])
    summary = partial(Result, calls_before=5, replays=0, seconds=0)
    result = deliver(verification, verdict, ShrinkOptions(tmp_path / "out"), tmp_path / "work", summary)
    assert result.fixed_in == fixed_in


def test_the_evidence_is_in_the_result_and_the_report(delivered):
    files = delivered(verified(lambda job: None))
    evidence = json.loads(files["result.json"])["evidence"]
    assert [each["obligation"] for each in evidence] == [
        "reproduces",
        "calls",
        "kernels",
        "expectation",
        "witness",
    ]
    assert (
        evidence[0]["status"] == "refuted" and f"in the way:\n\n- {evidence[0]['why']}" in files["report.md"]
    )


@pytest.mark.parametrize("finds_it_late", [False, True])
def test_repro_py_loads_the_driver_first_only_if_it_finds_none_otherwise(finds_it_late):
    def programs(job):
        finds_it = "repro.c" in job.files or finds_it_late or b"loaded first" in job.files["repro.py"]
        return (
            replace(exited(1, "platform: P\n"), failure=CRASH)
            if finds_it
            else exited(77, "setup failed: none")
        )

    result = verified(programs)
    assert result.python.failures == 5
    assert ("ctypes" in result.repros.python.text) != finds_it_late


def test_the_repros_are_written_for_the_system_that_runs_them():
    windows = Surroundings({"Operating system": "Windows 10"})
    result = verify(render(CASE), FakeRunner(programs=lambda job: CRASH), windows)
    assert "OpenCL.lib" in result.repros.c.text and "python repro.py" in result.repros.python.text
