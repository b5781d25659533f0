"""`--target wine:` with the simulated driver, which needs nothing but Wine and MinGW."""

import json

import pytest

from tests.simulated.build import CLIENTS
from tests.support import clmin, shrink_command
from tests.targets.machines import SshServer, require, write_script
from tests.windows.wine import compile_for_windows


def client(name, driver, directory):
    (directory / driver.name).write_bytes(driver.read_bytes())
    return compile_for_windows(directory / f"{name}.exe", CLIENTS / f"{name}.c", driver)


def shrunk(prefix, driver, name, directory):
    options = ("--target", "wine:", "--library", driver)
    return shrink_command(directory, client(name, driver, directory), options=options, env=prefix.env)


def test_a_crash_in_a_call_is_shrunk_and_its_trace_fails_on_linux_too(
    prefix, simulated_dll, simulated, tmp_path
):
    (directory := tmp_path / "Zoë's 数据").mkdir()
    result = shrunk(prefix, simulated_dll("unbuilt_binary"), "binary_cache", directory)
    failure = result["failure"]
    assert (failure["exception"], failure["call"]) == (
        "EXCEPTION_ACCESS_VIOLATION",
        "clCreateKernelsInProgram",
    )
    assert (result["fault"], result["expected"]) == ("driver", "CL_INVALID_PROGRAM_EXECUTABLE")
    assert result["repro_c"]["failures"] == result["repro_c"]["runs"] > 0
    report = (directory / "repro/report.md").read_text()
    assert "Windows" in report and "SIGSEGV" not in report and "SEGV_" not in report
    on_linux = clmin("replay", "repro.work/trace.jsonl", cwd=directory, env=simulated("unbuilt_binary"))
    assert "SIGSEGV in clCreateKernelsInProgram" in on_linux.stdout


@pytest.mark.slow
def test_an_overrun_moves_to_the_guilty_call(prefix, simulated_dll, tmp_path):
    result = shrunk(prefix, simulated_dll("host_overrun"), "batch_results", tmp_path)
    assert result["failure"]["call"] == "clEnqueueReadBuffer" and "unreadable page" in result["conditions"][0]
    assert result["repro_c"]["failures"]


@pytest.mark.slow
def test_a_trace_from_linux_shrinks_on_windows(prefix, simulated_dll, tmp_path):
    trace = CLIENTS.parents[2] / "traces" / "simulated_unbuilt_binary.jsonl"
    options = ("--target", "wine:", "--library", simulated_dll("unbuilt_binary"), "--json", "--no-explain")
    refused = clmin("shrink", trace, *options, cwd=tmp_path, env=prefix.env)
    assert refused.returncode == 3 and "does not enforce integrity levels" in refused.stderr
    done = clmin(
        "shrink", trace, *options, "--no-sandbox", "--no-other-drivers", cwd=tmp_path, env=prefix.env
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["failure"]["exception"] == "EXCEPTION_ACCESS_VIOLATION"


@pytest.mark.slow
def test_ssh_to_a_machine_whose_shell_is_cmd(prefix, simulated_dll, tmp_path):
    require("sftp")
    (home := tmp_path / "home").mkdir()
    variables = " ".join(f"{name}='{value}'" for name, value in prefix.env.items())
    write_script(
        shell := tmp_path / "cmd",
        f'cd {home}; [ "$SSH_ORIGINAL_COMMAND" != sftp-here ] || exec /usr/lib/openssh/sftp-server\n'
        f"set -f; {variables} exec wine cmd /c $SSH_ORIGINAL_COMMAND",
    )
    client("binary_cache", simulated_dll("unbuilt_binary"), home)
    (tmp_path / "sshd").mkdir()
    server = SshServer(tmp_path / "sshd", settings=f"Subsystem sftp sftp-here\nForceCommand {shell}\n")
    try:
        options = ("--target", server.url, "--library", "OpenCL.dll")
        result = shrink_command(tmp_path, "binary_cache.exe", options=options, env=server.env)
    finally:
        server.stop()
    assert result["failure"]["call"] == "clCreateKernelsInProgram" and result["repro_c"]["failures"]
    assert server.logins == 2 and not list(home.glob("clmin-*"))  # one to record, and one to shrink
