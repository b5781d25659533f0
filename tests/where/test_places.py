"""A call's place is right, or there is none."""

import functools
import os
import platform
import shutil
import subprocess
import sys

import pytest

from clmin.trace.reader import read_trace
from tests.record.recordings import record
from tests.support import PROGRAMS, compile_c
from tests.where.marks import SOURCES, lines, marked, places_of

SOURCE = SOURCES / "places.c"
AT = marked(SOURCE)
needs_callers = pytest.mark.skipif(platform.machine() != "x86_64", reason="callers are found on x86-64")


def build(directory, *flags):
    return compile_c(SOURCE, directory, "-I", PROGRAMS, *flags)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return functools.cache(lambda *flags: build(tmp_path_factory.mktemp("places"), "-g", *flags))


@needs_callers
@pytest.mark.parametrize(
    "flags",
    ["-O0", "-O2", "-O2 -no-pie -fno-pie", "-O2 -fno-plt -gdwarf-4", "-O2 -fcf-protection -Wl,-z,ibtplt"],
)
def test_one_call_is_told_apart_by_its_callers(built, tmp_path, flags):
    found = places_of(record(tmp_path, built(*flags.split()), "callers"), "clFlush")
    assert [lines(place) for place in found] == [
        [("flush", "places.c", AT["flush"]), ("main", "places.c", AT[caller])]
        for caller in ("first", "second") * 2
    ]
    assert all(place.is_exact for place in found)


@needs_callers
def test_a_call_that_became_a_jump_is_not_given_to_the_caller(built, tmp_path):
    trace = record(tmp_path, built("-O2"), "jumps")
    by_name, by_pointer, on_thread = places_of(trace, "clFinish")
    assert (by_name.is_exact, by_name.callee, by_name.frames[0].line) == (False, "finish", AT["by_name"])
    assert (by_pointer.is_exact, by_pointer.callee, by_pointer.frames[0].line) == (
        False,
        "",
        AT["by_pointer"],
    )
    assert on_thread is None or on_thread.frames[0].function == "finish_on_thread"
    outer, in_callback = places_of(trace, "clReleaseMemObject")
    assert (outer.frames[0].line, in_callback) == (AT["release"], None)


@needs_callers
def test_a_frame_whose_size_varies_gets_no_false_caller(built, tmp_path):
    large, small = places_of(record(tmp_path, built("-O0"), "varying"), "clFlush")
    assert [frame.line for frame in large.frames] == [AT["varying"], AT["large"]]
    assert [frame.line for frame in small.frames] in ([AT["varying"]], [AT["varying"], AT["small"]])


@needs_callers
@pytest.mark.parametrize("words", ["1", "2"])
def test_an_overwritten_stack_does_not_crash_the_recorder(built, tmp_path, words):
    (place,) = places_of(record(tmp_path, built("-O0"), "overrun", words), "clFlush")
    assert [frame.function for frame in place.frames[:2]] == ["flush", "overrun"]


def test_a_library_that_takes_the_address_of_another_has_its_own_lines(built, tmp_path):
    plugins = []
    for line in (2, 3):
        text = "#include <CL/cl.h>" + "\n" * (line - 1) + "void work(cl_command_queue q) { clFlush(q); }"
        plugins.append(compile_c(text, tmp_path, "-g", "-shared", "-fPIC", "-DCL_TARGET_OPENCL_VERSION=300"))
    found = places_of(record(tmp_path, built("-O0"), "plugins", *plugins, plugins[0]), "clFlush")
    assert [lines(place)[0] for place in found] == [
        ("work", "app0.c", 2),
        ("work", "app1.c", 3),
        ("work", "app0.c", 2),
    ]


def test_a_forked_child_describes_its_own_sites(built, tmp_path):
    record(tmp_path, built("-O0"), "fork")
    (child,) = tmp_path.glob("trace.*-1.jsonl")
    (place,) = places_of(read_trace(child), "clGetPlatformIDs")
    assert lines(place) == [("main", "places.c", AT["child"])]


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_only_the_file_that_ran_gives_lines(tmp_path, build_id):
    program = build(tmp_path, "-g", f"-Wl,--build-id={build_id}")
    trace = record(tmp_path, program, "callers")
    before = places_of(trace, "clFlush")[0].frames[0]
    assert before.line == AT["flush"]

    def first_frame():
        frame = places_of(trace, "clFlush")[0].frames[0]
        return frame.function, frame.line, frame.address, "no longer the file" in frame.lack

    # The same code, one line further down.
    (tmp_path / "places.c").write_text("\n" + SOURCE.read_text())
    compile_c(tmp_path / "places.c", tmp_path, "-I", PROGRAMS, "-g", f"-Wl,--build-id={build_id}")
    assert first_frame() == ("", 0, before.address, True)
    program.unlink()
    assert first_frame() == ("", 0, before.address, True)
    os.mkfifo(program)
    assert first_frame() == ("", 0, before.address, True)


def test_a_stripped_program_gives_what_is_left_and_no_more(built, tmp_path):
    program = shutil.copy(
        built("-O0", "-Wl,--export-dynamic-symbol=create*,--export-dynamic-symbol=_start"), tmp_path
    )
    trace = record(tmp_path, program, "callers")

    def after(*command):
        subprocess.run([*command], check=True)
        return lines(places_of(trace, "clFlush")[0])[0]

    subprocess.run(["objcopy", "--only-keep-debug", program, tmp_path / "kept"], check=True)
    assert after("strip", "--strip-debug", program) == ("flush", "", 0)
    assert after("strip", program) == ("", "", 0)
    assert after("mv", tmp_path / "kept", f"{program}.debug") == ("flush", "places.c", AT["flush"])


@needs_callers
@pytest.mark.skipif(not os.path.exists("/usr/include/CL/opencl.hpp"), reason="needs opencl-clhpp-headers")
@pytest.mark.parametrize(
    "compiler", ["c++ -O0", "c++ -O2", pytest.param("clang++-15 -O2", marks=pytest.mark.slow)]
)
def test_the_cpp_bindings_are_stepped_over(tmp_path, compiler):
    if not shutil.which(compiler.split()[0]):
        pytest.skip(f"needs {compiler}")
    source, at = SOURCES / "bindings.cpp", marked(SOURCES / "bindings.cpp")
    subprocess.run([*compiler.split(), "-g", source, "-o", tmp_path / "app", "-lOpenCL"], check=True)
    trace = record(tmp_path, tmp_path / "app")
    calls = {
        "create": "CreateBuffer",
        "fill": "EnqueueFillBuffer",
        "finish": "Finish",
        "release": "ReleaseMemObject",
    }
    for mark, function in calls.items():
        (place,) = places_of(trace, f"cl{function}")
        assert lines(place) == [
            ("engine::Stage::run", "bindings.cpp", at[mark]),
            ("main", "bindings.cpp", at["run"]),
        ]


SCRIPT = """\
import threading, numpy, pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
def upload():
    buffer = cl.Buffer(context, 0, 64)  # at:create
    cl.enqueue_copy(queue, buffer, numpy.zeros(16, "f"))  # at:copy
    del buffer  # at:release
thread = threading.Thread(target=upload)
thread.start()
thread.join()
try:
    [cl.UserEvent(context), 1 / 0]  # at:raise
except ZeroDivisionError:
    queue.finish()  # at:finish
"""


def test_pyopencl_calls_get_the_line_of_the_script(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    trace, at = record(tmp_path, sys.executable, script), marked(script)
    for function, within, mark in [
        ("clCreateBuffer", "upload", "create"),
        ("clEnqueueWriteBuffer", "upload", "copy"),
        ("clReleaseMemObject", "upload", "release"),
        ("clReleaseEvent", "<module>", "raise"),
        ("clFinish", "<module>", "finish"),
    ]:
        assert lines(places_of(trace, function)[-1]) == [(within, "script.py", at[mark])]


def test_a_foreign_function_interface_is_not_taken_for_the_application(tmp_path):
    script = "import ctypes as c; c.CDLL('libOpenCL.so.1').clGetPlatformIDs(0, None, c.byref(c.c_uint()))"
    assert places_of(record(tmp_path, sys.executable, "-c", script), "clGetPlatformIDs") == [None]
