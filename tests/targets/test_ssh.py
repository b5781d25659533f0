import json
import signal

import pytest

from clmin.errors import BadInput
from clmin.hosts.transport import open_transport
from tests.support import clmin, compile_c, shrink_command
from tests.targets.machines import read_until, start_clmin, wait_for

WAITS = r"""
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
    cl_uint count;
    clGetPlatformIDs(0, NULL, &count);
    for (int i = 1; i < argc; i++) puts(argv[i]);
    if (argc == 1) fputs("waiting\n", stderr), pause();
}
"""


def calls_of(directory):
    lines = map(json.loads, (directory / "trace.jsonl").read_text().splitlines())
    return [(line["call"], line.get("args")) for line in lines if "call" in line]


def test_a_crash_shrinks_through_one_connection_as_it_does_locally(sshd, pocl_crash, tmp_path):
    _, trace, local, local_directory = pocl_crash
    (sshd.directory / ".bashrc").write_text("echo Welcome to the board\n")
    done = clmin("shrink", trace, "--json", "--no-explain", "--target", sshd.url, cwd=tmp_path, env=sshd.env)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["failure"] == local["failure"]
    assert calls_of(tmp_path / "repro") == calls_of(local_directory)
    assert result["repro_c"]["failures"] == result["repro_c"]["runs"] > 0
    assert sshd.logins == 1
    assert not list(sshd.temporary.iterdir())


@pytest.mark.slow
def test_run_records_on_the_target(sshd, pocl_crash, tmp_path):
    program, _, local, local_directory = pocl_crash
    result = shrink_command(tmp_path, program, options=("--target", sshd.url), env=sshd.env)
    assert result["failure"] == local["failure"]
    assert calls_of(tmp_path / "repro") == calls_of(local_directory)
    assert not list(sshd.temporary.iterdir())


@pytest.mark.slow
def test_a_cut_connection_is_waited_out(sshd, pocl_crash, tmp_path):
    _, trace, local, local_directory = pocl_crash
    shrink = start_clmin("shrink", trace, "--json", "-vv", "--target", sshd.url, cwd=tmp_path, env=sshd.env)
    read_until(shrink, "replayed", times=2)
    sshd.stop()
    read_until(shrink, "waiting up to")
    sshd.start()
    output, errors = shrink.communicate(timeout=300)
    assert shrink.returncode == 0, errors
    assert json.loads(output)["failure"] == local["failure"]
    assert calls_of(tmp_path / "repro") == calls_of(local_directory)
    assert not list(sshd.temporary.iterdir())


@pytest.mark.slow
def test_a_target_that_stays_away_ends_the_shrink(sshd, pocl_crash, tmp_path):
    options = ("-vv", "--target", sshd.url, "--reconnect-timeout", 1)
    shrink = start_clmin("shrink", pocl_crash[1], *options, cwd=tmp_path, env=sshd.env)
    read_until(shrink, "replayed")
    sshd.stop()
    errors = shrink.communicate(timeout=300)[1]
    assert shrink.returncode == 3, errors
    assert "was away" in errors and "could not remove" in errors


@pytest.mark.slow
def test_the_target_is_cleaned_when_clmin_is_killed(sshd, pocl_crash, tmp_path):
    shrink = start_clmin("shrink", pocl_crash[1], "-vv", "--target", sshd.url, cwd=tmp_path, env=sshd.env)
    read_until(shrink, "replayed")
    shrink.kill()
    shrink.communicate()
    wait_for(lambda: not list(sshd.temporary.iterdir()))


@pytest.mark.slow
def test_arguments_reach_the_application_as_they_are(sshd, tmp_path):
    words = ["two words", "$(echo no)", "it's", "*", ""]
    command = ("--", compile_c(WAITS, tmp_path), *words)
    done = clmin("record", "-o", "it's a.jsonl", "--target", sshd.url, *command, cwd=tmp_path, env=sshd.env)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split("\n")[: len(words)] == words
    assert (tmp_path / "it's a.jsonl").exists()


@pytest.mark.slow
def test_an_interrupt_reaches_the_recorded_application(sshd, tmp_path):
    record = start_clmin(
        "record", "--target", sshd.url, compile_c(WAITS, tmp_path), cwd=tmp_path, env=sshd.env
    )
    read_until(record, "waiting")
    record.send_signal(signal.SIGINT)
    errors = record.communicate(timeout=120)[1]
    assert record.returncode == 0, errors
    assert "SIGINT" in (tmp_path / "trace.jsonl").read_text().splitlines()[-1]


@pytest.mark.slow
def test_doctor_and_replay_use_a_driver_of_the_target(sshd, driver, poison_trace):
    for choice in (("--icd", driver("poison").icd), ("--library", driver("poison").library)):
        doctor = clmin("doctor", "--target", sshd.url, *choice, env=sshd.env)
        assert doctor.returncode == 0, doctor.stdout + doctor.stderr
        assert "simulated" in doctor.stdout
        replay = clmin("replay", poison_trace, "--json", "--target", sshd.url, *choice, env=sshd.env)
        assert json.loads(replay.stdout)["failure"]["call"] == "clEnqueueCopyBuffer"


@pytest.mark.parametrize(
    "address", ["board", "ssh://", "ssh://-v", "ssh://a b", "ssh://board:port", "adb://-d"]
)
def test_a_malformed_address_is_refused(address):
    with pytest.raises(BadInput):
        open_transport(address)
