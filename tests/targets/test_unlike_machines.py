"""What NVIDIA's driver and Android need, against stand-ins."""

import json
import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from clmin.failure.messages import explicit_message, reports_heap_corruption
from clmin.hosts.machine import open_machine
from clmin.hosts.options import MachineOptions, SiteOptions
from clmin.plan.steps import MALLOC_CHECK_ENVIRONMENT
from clmin.render.system import System
from clmin.replay.job import Job
from tests.support import clmin
from tests.targets.machines import write_script

ON_PHONE = ("--cc", "cc", "--target", "adb://A")


@contextmanager
def phone_runner(phones, monkeypatch):
    monkeypatch.setenv("PATH", phones.env["PATH"])
    with open_machine(MachineOptions(SiteOptions(cc="cc", targets=("adb://A",)), jobs=1)) as machine:

        def run(script, **environment):
            return machine.workers.submit(Job(command=("sh", "-c", script), environment=environment)).result()

        yield run, machine.sandboxes["adb://A"]


@pytest.mark.skipif(Path("/dev/nvidia-uvm").exists(), reason="this machine has the node already")
@pytest.mark.parametrize("where", [(), ON_PHONE])
@pytest.mark.parametrize("command", ["record", "replay"])
def test_nvidias_helper_runs_where_setuid_works(
    command, where, phones, driver, poison_client, poison_trace, tmp_path
):
    phone = phones.plug_in("A", OCL_ICD_VENDORS=driver("poison").icd)
    report = f'echo "$@" $(grep -E "TracerPid|NoNewPrivs" /proc/$$/status) >> {tmp_path}/calls'
    write_script((phone if where else phones.directory) / "bin" / "nvidia-modprobe", report)
    subject = ("--", poison_client) if command == "record" else (poison_trace,)
    clmin(command, *where, "--icd", driver("poison").icd, *subject, cwd=tmp_path, env=phones.env)
    ours = re.search(r"NoNewPrivs:\s+(\d)", Path("/proc/self/status").read_text())[1]
    first, second = (tmp_path / "calls").read_text().splitlines()
    assert first == f"-u -c=0 TracerPid: 0 NoNewPrivs: {ours}" and second.startswith("-c=255 -c=0 ")


def test_a_target_hides_the_users_files_and_variables(phones, monkeypatch):
    phone = phones.plug_in("A", API_TOKEN="hunter2", POCL_DEVICES="basic")
    (phone / "notes").write_text("mine")
    with phone_runner(phones, monkeypatch) as (run, sandbox):
        assert run('echo "$API_TOKEN $POCL_DEVICES"').output == " basic\n"
        assert (run(f"cat {phone}/notes").output == "mine") == (not sandbox)


@pytest.mark.parametrize("is_android", [True, False])
def test_glibcs_heap_checks_are_preloaded_only_where_they_exist(is_android, phones, monkeypatch):
    phone = phones.plug_in("A")
    if is_android:
        (phone / "bin" / "sh").unlink()
        refuse = 'case $LD_PRELOAD in *malloc_debug*) echo "CANNOT LINK EXECUTABLE" >&2; exit 1; esac'
        write_script(phone / "bin" / "sh", f'{refuse}; exec {os.path.realpath(shutil.which("sh"))} "$@"')
    with phone_runner(phones, monkeypatch) as (run, _):
        outcome = run('echo "$LD_PRELOAD"', **MALLOC_CHECK_ENVIRONMENT)
    assert (outcome.end.exit_status, "malloc_debug" in outcome.output) == (0, not is_android)


def test_the_build_line_names_no_library_that_android_lacks():
    assert "-lpthread" not in System.ANDROID.build_arguments and "-pthread" in System.ANDROID.build_arguments


@pytest.mark.parametrize(
    ("words", "is_heap"),
    [
        ("Scudo ERROR: corrupted chunk header at address 0x200007b1c2d3e40", True),
        ("Scudo ERROR: invalid chunk state when deallocating address 0x200007b1c2d3e40", True),
        ("Scudo ERROR: misaligned pointer when deallocating address 0x7b1c2d3e41", True),
        ("Scudo ERROR: internal map failure (error desc=Out of memory)", False),
        ("FORTIFY: pthread_mutex_lock called on a destroyed mutex (0x7b1c2d3e40)", False),
    ],
)
def test_androids_last_words(words, is_heap):
    assert reports_heap_corruption(f"{words}\nAborted\n") == is_heap
    assert explicit_message(f"{words}\nAborted\n").startswith(words.partition("0x")[0])


def test_a_trace_from_another_processor_runs_on_the_only_one_here(poison_trace, driver):
    lines = [json.loads(line) for line in poison_trace.read_text().splitlines()]
    renamed = (
        line | {"name": "another CPU"} if line.get("describe") == "device1" else line for line in lines
    )
    moved = poison_trace.with_name("moved.jsonl")
    moved.write_text("".join(json.dumps(line) + "\n" for line in renamed))
    done = clmin("replay", moved, "--icd", driver("poison").icd, "--no-sandbox")
    assert done.returncode == 1 and "SIGSEGV" in done.stdout
    assert done.stderr.count("recorded on 'another CPU'; using") == 1
