"""The simulated driver fails as described when built with a fault, and only then."""

import functools
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import pytest

from tests.simulated.build import (
    CLIENT_FOR_FAULT,
    PLATFORM_NAME,
    Driver,
    build_client,
    build_driver,
    build_java_client,
    has_java,
)

Drivers = Callable[[str], Driver]

POCL = Path("/etc/OpenCL/vendors/pocl.icd")
# The chance that so many unmaps all survive is below one in 10^20.
ENOUGH_REQUESTS = "20000"

needs_clinfo = pytest.mark.skipif(not shutil.which("clinfo"), reason="clinfo is not installed")
needs_java = pytest.mark.skipif(not has_java(), reason="Java or JNA is not installed")
needs_pocl = pytest.mark.skipif(not POCL.exists(), reason="PoCL is not installed")


@pytest.fixture(scope="module")
def drivers(tmp_path_factory: pytest.TempPathFactory) -> Drivers:
    directory = tmp_path_factory.mktemp("drivers")
    return functools.cache(lambda fault: build_driver(fault, directory))


def run(
    command: Sequence[str | Path], icd: Path, timeout: float = 120, **variables: str
) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"OCL_ICD_VENDORS": str(icd)} | variables
    return subprocess.run(command, env=environment, timeout=timeout, capture_output=True, text=True)


@pytest.mark.parametrize("client", sorted(set(CLIENT_FOR_FAULT.values())))
def test_clients_pass_without_a_fault(client: str, drivers: Drivers, tmp_path: Path) -> None:
    result = run([build_client(client, tmp_path)], drivers("none").icd)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("fault", "arguments", "status", "output"),
    [
        ("flaky_unmap", [ENOUGH_REQUESTS], -signal.SIGBUS, ""),
        ("flaky_unmap_thread", [ENOUGH_REQUESTS], -signal.SIGSEGV, ""),
        ("unbuilt_binary", [], -signal.SIGSEGV, ""),
        ("host_overrun", [], -signal.SIGABRT, "all batches done"),
        ("unload_handler", [], -signal.SIGSEGV, "loader:"),
        ("startup", [], -signal.SIGSEGV, ""),
        ("leak", [], 1, "OpenCL error -5"),
        ("poison", [], -signal.SIGSEGV, ""),
        ("locale", [], -signal.SIGABRT, "does not match the locale"),
    ],
)
def test_fault_fires(
    fault: str, arguments: list[str], status: int, output: str, drivers: Drivers, tmp_path: Path
) -> None:
    result = run([build_client(CLIENT_FOR_FAULT[fault], tmp_path), *arguments], drivers(fault).icd)
    assert result.returncode == status
    assert output in result.stdout + result.stderr


def test_spin_never_returns(drivers: Drivers, tmp_path: Path) -> None:
    with pytest.raises(subprocess.TimeoutExpired):
        run([build_client("compact_log", tmp_path)], drivers("spin").icd, timeout=1)


@needs_clinfo
@pytest.mark.parametrize(
    ("fault", "status", "lists_platform"),
    [("none", 0, True), ("unload_handler", -signal.SIGSEGV, True), ("startup", -signal.SIGSEGV, False)],
)
def test_clinfo(fault: str, status: int, lists_platform: bool, drivers: Drivers) -> None:
    # Unbuffered, or a crash at exit would lose the output.
    result = run(["stdbuf", "-o0", "clinfo"], drivers(fault).icd)
    assert result.returncode == status
    assert (PLATFORM_NAME in result.stdout) == lists_platform
    assert ": error " not in result.stdout


def test_pyopencl_can_use_it(drivers: Drivers) -> None:
    script = """
import numpy as np, pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
queue = cl.CommandQueue(context)
buffer, data = cl.Buffer(context, cl.mem_flags.READ_WRITE, 64), np.zeros(16, np.int32)
cl.enqueue_fill_buffer(queue, buffer, np.int32(7), 0, 64)
cl.Program(context, "kernel void k(global int *x) {}").build().k(queue, (16,), None, buffer)
cl.enqueue_copy(queue, data, buffer)
print(context.devices[0].platform.name, data.sum())
"""
    # The wheel's own loader takes only a folder of .icd files.
    result = run([sys.executable, "-c", script], drivers("none").icd.parent, PYOPENCL_NO_CACHE="1")
    assert result.stdout == f"{PLATFORM_NAME} 112\n", result.stderr


@pytest.mark.parametrize("driver", ["simulated", pytest.param("pocl", marks=[needs_pocl, pytest.mark.slow])])
def test_every_function_passes(driver: str, drivers: Drivers, tmp_path: Path) -> None:
    source, program = Path(__file__).parents[1] / "programs/every_function.c", tmp_path / "every_function"
    subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", source, "-o", program, "-lOpenCL"], check=True)
    result = run([program], POCL if driver == "pocl" else drivers("none").icd)
    assert (result.returncode, result.stdout) == (0, "ok\n"), result.stderr


def test_links_directly(drivers: Drivers, tmp_path: Path) -> None:
    client = build_client("list_devices", tmp_path, library=drivers("none").library)
    assert PLATFORM_NAME in run([client], tmp_path / "missing.icd").stdout


@pytest.mark.parametrize(
    ("triple", "qemu", "bits"),
    [
        pytest.param("aarch64-linux-gnu", "qemu-aarch64", 64, marks=pytest.mark.slow),
        ("arm-linux-gnueabihf", "qemu-arm", 32),
    ],
)
def test_runs_on_arm(triple: str, qemu: str, bits: int, tmp_path: Path) -> None:
    cc = f"{triple}-gcc"
    if not (shutil.which(cc) and shutil.which(qemu)):
        pytest.skip(f"{cc} or {qemu} is not installed")
    driver = build_driver("unload_handler", tmp_path, cc)
    client = build_client("list_devices", tmp_path, cc, driver.library)
    result = run([qemu, "-L", f"/usr/{triple}", client], driver.icd)
    assert driver.library.name == "libOpenCL.so.1"
    assert f"({bits}-bit)" in result.stdout
    assert result.returncode == -signal.SIGSEGV


@needs_java
@pytest.mark.parametrize(
    ("client", "fault", "output"),
    [
        ("BinaryCache", "unbuilt_binary", "libsimulated_unbuilt_binary.so"),
        ("BatchResults", "host_overrun", "all batches done"),
    ],
)
def test_java_client(client: str, fault: str, output: str, drivers: Drivers, tmp_path: Path) -> None:
    command = build_java_client(client, tmp_path)
    assert run(command, drivers("none").icd).returncode == 0
    result = run(command, drivers(fault).icd)
    assert result.returncode == -signal.SIGABRT
    assert output in result.stdout + result.stderr


@pytest.mark.slow
@needs_pocl
@pytest.mark.parametrize("language", ["c", pytest.param("java", marks=needs_java)])
@pytest.mark.parametrize(("stack_kib", "status"), [(1024, -signal.SIGSEGV), (8192, 0)])
def test_deep_expression_needs_a_large_stack(
    language: str, stack_kib: int, status: int, tmp_path: Path
) -> None:
    if language == "c":
        command = [str(build_client("deep_expression", tmp_path)), str(stack_kib)]
    else:
        command = build_java_client("DeepExpression", tmp_path, f"-Xss{stack_kib}k")
    assert run(command, POCL, POCL_CACHE_DIR=str(tmp_path / "cache")).returncode == status
