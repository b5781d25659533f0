"""Each way of getting at OpenCL is recorded, and lookups still give what they would unrecorded."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.record.recordings import SOURCES, assert_replays, functions, preloaded, record
from tests.simulated.build import build_driver
from tests.support import PROGRAMS, compile_c

OPENING = ["clGetPlatformIDs", "clGetDeviceIDs", "clCreateContext"]
LIBRARY = ("-shared", "-fPIC", "-Wl,-Bsymbolic")
NEXT_PUTS = """
#define _GNU_SOURCE
#include <dlfcn.h>
int puts(const char *text) { return ((int (*)(const char *))dlsym(RTLD_NEXT, "puts"))("wrapped"); }
"""


@pytest.fixture(scope="module")
def vendor(tmp_path_factory):
    return compile_c(SOURCES / "vendor.c", tmp_path_factory.mktemp("vendor"), *LIBRARY)


def test_linking(scenarios, tmp_path):
    assert functions(record(tmp_path, scenarios("process"), "brief")) == OPENING


def test_dlopen_of_the_loader(scenarios, tmp_path):
    assert functions(record(tmp_path, scenarios("lookup"), "opened", "libOpenCL.so.1")) == OPENING


def test_a_vendor_library_with_no_loader(scenarios, vendor, tmp_path):
    assert functions(record(tmp_path, scenarios("lookup"), "opened", vendor)) == OPENING


def test_a_plugin_with_a_private_renamed_loader(scenarios, tmp_path):
    loader = subprocess.check_output(["cc", "-print-file-name=libOpenCL.so"], text=True).strip()
    private = tmp_path / "libHidden.so.1"
    private.write_bytes(Path(loader).read_bytes().replace(b"libOpenCL.so.1", private.name.encode()))
    source = f'#include "{PROGRAMS}/setup.h"\nvoid run(void) {{ create_context(); }}\n'
    plugin = compile_c(source, tmp_path, *LIBRARY, private, f"-Wl,-rpath,{tmp_path}")
    assert functions(record(tmp_path, scenarios("lookup"), "plugin", plugin)) == OPENING


def test_pyopencl(tmp_path):
    trace = record(tmp_path, sys.executable, "-c", "import pyopencl as cl; cl.CommandQueue(cl.Context())")
    assert any(name.startswith("clCreateCommandQueue") for name in functions(trace))
    assert_replays(trace)


def test_pointers_to_extension_twins_and_to_core_functions(scenarios, vendor, tmp_path):
    trace = record(tmp_path, scenarios("lookup"), "twins", vendor)
    assert functions(trace)[4::2] == [
        "clCreateCommandQueueWithPropertiesKHR",
        "clCreateProgramWithILKHR",
        "clGetKernelSubGroupInfoKHR",
        "clFinish",
    ]
    assert not trace.lossy


def test_any_other_extension_passes_through_and_is_named(scenarios, vendor, tmp_path):
    (reason,) = record(tmp_path, scenarios("lookup"), "foreign", vendor).lossy
    assert reason.startswith("clIcdGetPlatformIDsKHR")


def test_no_function_appears_that_the_libraries_lack(scenarios, vendor, tmp_path):
    done = preloaded(tmp_path, scenarios("lookup"), "absent", vendor)
    assert done.returncode == 0, done.stderr
    assert not list(tmp_path.iterdir())


def test_rtld_next_starts_after_its_caller(tmp_path):
    """Were it to start after the recorder, the wrapper would find itself."""
    wrapper = compile_c(NEXT_PUTS, tmp_path, *LIBRARY)
    program = compile_c('#include <stdio.h>\nint main(void) { puts("plain"); }', tmp_path, wrapper)
    assert preloaded(tmp_path, program).stdout == b"wrapped\n"


def test_a_crash_while_the_loader_starts_the_driver(scenarios, tmp_path):
    driver = {"OCL_ICD_VENDORS": str(build_driver("startup", tmp_path).icd)}
    trace = record(tmp_path, scenarios("process"), "brief", status=-11, env=driver)
    assert functions(trace) == ["clGetPlatformIDs"]
    assert trace.calls[-1].in_flight


def test_functions_that_the_library_hands_out(scenarios, vendor, tmp_path):
    assert functions(record(tmp_path, scenarios("lookup"), "handed_out", vendor)) == ["clGetPlatformIDs"]
