"""Against a stand-in for adb. It also serves for what no sshd on loopback can do: reboots and farms."""

import json

import pytest

from tests.support import clmin, compile_c, shrink_command
from tests.targets.machines import HERE, read_until, start_clmin

slow = pytest.mark.slow


def targets(*serials):
    return ["--cc", "cc", *(word for serial in serials for word in ("--target", f"adb://{serial}"))]


@pytest.fixture
def rebooting_phone(phones, driver, tmp_path):
    """Its pretended reboot writes a file, which no sandbox would allow."""
    boot_id = f'-DBOOT_ID_FILE="{phones.directory}/devices/A/boot_id"'
    shim = compile_c(HERE / "reboot_on_fault.c", tmp_path, "-shared", "-fPIC", boot_id)
    return phones.plug_in("A", OCL_ICD_VENDORS=driver("poison").icd, LD_PRELOAD=shim)


def test_a_crash_is_recorded_and_shrunk_on_a_phone(phones, driver, poison_client, tmp_path):
    phone = phones.plug_in("R5CT30", OCL_ICD_VENDORS=driver("poison").icd)
    result = shrink_command(tmp_path, poison_client, options=targets(""), env=phones.env)
    assert result["failure"]["call"] == "clEnqueueCopyBuffer"
    assert result["calls_after"] < result["calls_before"]
    assert result["repro_c"]["failures"] == result["repro_c"]["runs"] > 0
    assert result["repro_py"]["note"] == "not run: the target has no pyopencl"
    assert result["system"]["Operating system"] == "Android 14"
    assert not list((phone / "tmp").iterdir())


def test_what_is_missing_is_named(phones):
    phones.plug_in("A")
    for serial, advice in (("A", "--cc"), ("B", "cannot reach adb://B")):
        done = clmin("doctor", "--target", f"adb://{serial}", env=phones.env)
        assert done.returncode == 3 and advice in done.stderr


@slow
def test_a_reboot_can_be_the_failure(phones, rebooting_phone, poison_client, tmp_path):
    options = (*targets("A"), "--reboot-is-failure", "--no-sandbox")
    result = shrink_command(tmp_path, poison_client, options=options, env=phones.env)
    assert (result["failure"]["kind"], result["failure"]["signal"]) == ("signal", "reboot")
    assert result["calls_after"] < result["calls_before"]
    assert result["repro_c"]["failures"] == result["repro_c"]["runs"] > 0
    assert not list((rebooting_phone / "tmp").iterdir())


@slow
def test_an_unwanted_reboot_suggests_the_option(phones, rebooting_phone, poison_trace):
    done = clmin("replay", poison_trace, *targets("A"), "--no-sandbox", env=phones.env)
    assert done.returncode == 3 and "--reboot-is-failure" in done.stderr


@slow
def test_unlike_targets_are_left_out(phones, driver, poison_trace, tmp_path):
    faulty, sound = driver("poison").icd, driver("none").icd
    drivers = {
        "other": "/etc/OpenCL/vendors/pocl.icd",
        "sound1": sound,
        "A": faulty,
        "sound2": sound,
        "B": faulty,
    }
    for serial, icd in drivers.items():
        phones.plug_in(serial, OCL_ICD_VENDORS=icd)
    done = clmin("shrink", poison_trace, "-j1", *targets("absent", *drivers), cwd=tmp_path, env=phones.env)
    assert done.returncode == 0, done.stderr
    said = " ".join(done.stderr.split())
    assert said.count("is left out") == 4
    assert "adb://absent is left out: cannot reach" in said
    assert "adb://other is left out: its driver differs" in said
    assert all(f"adb://sound{n} is left out: the original does not fail" in said for n in (1, 2))


@slow
def test_a_target_that_goes_away_loses_nothing(phones, driver, poison_trace, tmp_path):
    lost, _ = (phones.plug_in(serial, OCL_ICD_VENDORS=driver("poison").icd) for serial in "AB")
    options = ("--json", "-vv", "-j1", "--reconnect-timeout", 0, *targets("A", "B"))
    shrink = start_clmin("shrink", poison_trace, *options, cwd=tmp_path, env=phones.env)
    read_until(shrink, "pass ended")
    phones.unplug(lost)
    output, errors = shrink.communicate(timeout=300)
    assert shrink.returncode == 0, errors
    assert "going on with the other targets" in errors
    assert json.loads(output)["repro_c"]["failures"] == json.loads(output)["repro_c"]["runs"] == 5
