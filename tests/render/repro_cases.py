"""Traces for the tests of both emitters, and ways to run what they emit."""

import json
import os
import struct
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from clmin.api.model import Kind
from clmin.api.table import FUNCTIONS
from clmin.plan.lower import lower
from clmin.render.program import ReproSource, Subject
from clmin.trace.reader import read_trace

STRICT = ("-Wall", "-Wextra", "-Werror")
LIBRARIES = ("-lOpenCL", "-lpthread", "-lm")
HOSTILE = '"\'""" \\ ??/ ??= */ /* %n %s \x1b[2J \u202e é {x} coding: rot13 \r\n#error x\\'
_PLACE = ("thread", "callback", "overlaps", "loop", "times", "out", "answer")


class Script:
    """Writes a trace. Arguments that are not given are 0 or null, and counts follow their lists."""

    def __init__(self, **header: Any) -> None:
        self.lines: list[dict[str, Any]] = [{"clmin": 1, **header}]
        self.call("clGetPlatformIDs", num_entries=1, platforms=True, out={"platforms": ["p"]})
        self.call(
            "clGetDeviceIDs",
            platform="p",
            device_type="CL_DEVICE_TYPE_ALL",
            num_entries=1,
            devices=True,
            out={"devices": ["d"]},
        )
        self.call("clCreateContext", "c", devices=["d"])
        self.call("clCreateCommandQueue", "q", device="d")

    def call(self, name: str, ret: str | None = "CL_SUCCESS", place: Any = None, /, **given: Any) -> "Script":
        """`ret` is None for a call that never returned."""
        line = {"call": name, **{key: given.pop(key) for key in _PLACE if key in given}, **(place or {})}
        args = {}
        for param in FUNCTIONS[name].params:
            usual = {"context": "c", "command_queue": "q", "errcode_ret": True}.get(param.name)
            args[param.name] = given.get(param.name, 0 if param.kind is Kind.NUMBER else usual)
        for param in FUNCTIONS[name].params:
            if isinstance(given.get(param.name), list) and isinstance(param.count, str):
                args[param.count] = len(given[param.name])
        if ret and not name.startswith("host."):
            line["ret"] = ret
        self.lines.append(line | {"args": args})
        return self

    def buffer(self, name: str, data: dict[str, Any]) -> "Script":
        return self.call(
            "clCreateBuffer", name, flags="CL_MEM_COPY_HOST_PTR", size=data["size"], host_ptr=data
        )

    def kernel(self, source: Any, options: str | None = None) -> "Script":
        self.call("clCreateProgramWithSource", "program", strings=[source])
        self.call("clBuildProgram", program="program", device_list=["d"], options=options)
        return self.call("clCreateKernel", "k", program="program", kernel_name="k")

    def argument(self, index: int, value: Any, size: int = 8) -> "Script":
        return self.call("clSetKernelArg", kernel="k", arg_index=index, arg_size=size, arg_value=value)

    def launch(self, size: int = 1, **more: Any) -> "Script":
        sizes = {"global_work_size": [size], "local_work_size": [size]}
        return self.call("clEnqueueNDRangeKernel", kernel="k", **sizes, **more)

    def expect(self, buffer: str, data: dict[str, Any], kind: str = "byte", tolerance: str = "0") -> "Script":
        name = f"read{len(self.lines)}"
        room = {"size": data["size"], "name": name}
        self.call("clEnqueueReadBuffer", buffer=buffer, blocking_read=1, size=data["size"], ptr=room)
        return self.call("host.expect", **{"from": name}, data=data, type=kind, tolerance=tolerance)

    def subject(self, directory: Path, watched_error: int | None = None, text: str = "") -> Subject:
        path = directory / "trace.jsonl"
        path.write_text("".join(json.dumps(line) + "\n" for line in self.lines))
        trace = read_trace(path)
        header = (text or "SIGSEGV in the last call.", text or "Seen on PoCL, 5 of 5 runs.")
        return Subject(
            lower(trace, watched_error), trace.kinds(), header, {trace.calls[-1].id: text or "fails here"}
        )


def packed(layout: str, *values: float) -> dict[str, Any]:
    data = struct.pack(f"<{len(values)}{layout}", *values)
    return {"size": len(data), "hex": data.hex()}


def save(program: ReproSource, directory: Path, name: str) -> None:
    (directory / name).write_text(program.text)
    for file, content in program.data_files.items():
        (directory / file).write_bytes(content)


def run(directory: Path, *command: str) -> subprocess.CompletedProcess[str]:
    pocl = Path("/etc/OpenCL/vendors/pocl.icd")
    environment = os.environ | ({"OCL_ICD_VENDORS": str(pocl)} if pocl.exists() else {})
    return subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True, errors="replace", timeout=120
    )


def run_c(program: ReproSource, directory: Path) -> subprocess.CompletedProcess[str]:
    save(program, directory, "repro.c")
    built = run(directory, "cc", "-std=c11", "-O2", *STRICT, "repro.c", "-o", "repro", *LIBRARIES)
    assert built.returncode == 0, built.stderr
    return run(directory, "./repro")


def run_python(program: ReproSource, directory: Path) -> subprocess.CompletedProcess[str]:
    save(program, directory, "repro.py")
    return run(directory, sys.executable, "repro.py")


def data_of_every_shape() -> Script:
    """Each block goes in through one kind of code and is compared with the same bytes said another way."""
    script = Script()
    noise = bytes(i * i * 31 % 251 for i in range(9000))
    blocks = [
        {"size": 4096, "bytes": {"2068": "ffffff7f"}},
        {"size": 20 << 20, "bytes": {"4": "01", "20000000": "0102030405060708090a0b0c0d0e0f1011"}},
        packed("f", 1.5, 0, -0.1, 1e8),
        packed("i", *[1, 0, -3] * 500),
        packed("I", 0xFFFFFFFF, 0x80000000, 7),
        {"size": 7, "hex": "00ff0003"},
        {"size": 9002, "hex": "0000" + noise.hex()},
    ]
    for i, block in enumerate(blocks):
        script.buffer(f"b{i}", block).expect(f"b{i}", block)
        offset, size = (20_000_000, 17) if i == 1 else (2068, 4) if i == 0 else (0, 7)
        content = bytes.fromhex(block.get("hex") or block["bytes"][str(offset)]).ljust(size, b"\0")
        script.call("clCreateBuffer", f"part{i}", size=size)
        script.call(
            "clEnqueueCopyBuffer", src_buffer=f"b{i}", dst_buffer=f"part{i}", src_offset=offset, size=size
        )
        script.expect(f"part{i}", {"size": size, "hex": content[:size].hex()})
    for kind, ends in (
        ("long", packed("q", -1 << 63, (1 << 63) - 1)),
        ("ulong", packed("Q", (1 << 64) - 1, 10**19)),
    ):
        script.buffer(kind, ends).expect(kind, ends, kind)
    script.call("clEnqueueMapBuffer", "map", buffer="b3", blocking_map=1, map_flags="CL_MAP_WRITE", size=24)
    script.call("host.write", to="map+4", data={"size": 16, "bytes": {"8": "09"}})
    script.call("clEnqueueUnmapMemObject", memobj="b3", mapped_ptr="map")
    script.call("clEnqueueFillBuffer", buffer="b3", pattern=packed("i", 5), pattern_size=4, offset=24, size=8)
    return script.expect("b3", packed("i", 1, 0, 0, 9, 0, -3, 5, 5), "int")


def kernel_with_arguments() -> Script:
    source = """kernel void k(global float *out, int a, float b, long c, float4 d, local int *e) {
    out[0] += a + b + c + d.w + sizeof("??/ \\\\ \\" %n é");
}
"""
    script = Script().kernel(source.replace("??/", "?\\?/")).buffer("b", {"size": 4}).argument(0, "b")
    script.argument(1, packed("i", -2), 4).argument(2, packed("f", 0.25), 4).argument(3, packed("q", 10))
    script.argument(4, packed("f", 0, 0, 0, 3), 16).argument(5, None, 64)
    script.launch(loop="l", times=3, event=True, out={"event": "e"})
    script.call("clFlush")
    query = {"param_name": "CL_EVENT_COMMAND_EXECUTION_STATUS", "param_value_size": 4, "param_value": True}
    script.call("clGetEventInfo", event="e", **query, answer=0)
    return script.expect("b", packed("f", 3 * (11.25 + 14)), "float", "1e-6")


def program_from_its_own_binary() -> Script:
    script = Script().kernel("kernel void k(global int *out) { *out = 7; }")
    query = {"program": "program", "param_value_size": 8}
    sizes, binaries = "CL_PROGRAM_BINARY_SIZES", "CL_PROGRAM_BINARIES"
    script.call("clGetProgramInfo", **query, param_name=sizes, param_value=True, out={"param_value": "s"})
    script.call("clGetProgramInfo", **query, param_name=binaries, param_value="s", out={"param_value": ["x"]})
    script.call("clCreateProgramWithBinary", "loaded", device_list=["d"], lengths=[1], binaries=["x"])
    script.call("clBuildProgram", program="loaded")
    script.call(
        "clCreateKernelsInProgram", program="loaded", num_kernels=4, kernels=True, out={"kernels": ["k"]}
    )
    return script.buffer("b", {"size": 4}).argument(0, "b").launch().expect("b", packed("i", 7), "int")


def linked_list_in_svm() -> Script:
    script = Script().kernel("kernel void k(global ulong *p) { p[1] = *(global int *)p[0]; }")
    for name in ("head", "tail"):
        script.call("clSVMAlloc", name, flags="CL_MEM_READ_WRITE|CL_MEM_SVM_FINE_GRAIN_BUFFER", size=16)
    script.call("host.write", to="head", data={"size": 16, "pointers": {"0": "tail+4"}})
    script.call("host.write", to="tail+4", data=packed("i", 42))
    script.call("clSetKernelArgSVMPointer", kernel="k", arg_value="head").launch().call("clFinish")
    script.call("host.expect", **{"from": "head+8"}, data=packed("i", 42), type="int", tolerance="0")
    return script.call("clSVMFree", svm_pointer="tail")


def threads_and_callbacks() -> Script:
    """Each fill is made by another lane, and the last to write a word must win."""
    script = Script(limits={"stack": 4 << 20, "nofile": 500}, ignored_signals=["SIGPIPE"], locale="C.UTF-8")
    script.lines.append({"thread": 1, "stack": 1 << 20})

    def fill(value: int, size: int, **place: Any) -> None:
        script.call(
            "clEnqueueFillBuffer", buffer="b", pattern=packed("i", value), pattern_size=4, size=size, **place
        )

    script.call("clCreateBuffer", "b", size=16, thread=1)
    fill(1, 16)
    fill(2, 12, thread=1, loop="l", times=20, overlaps=1)
    fill(2, 12, loop="l")
    script.call("clCreateUserEvent", "gate")
    script.call("clSetEventCallback", event="gate", pfn_notify="done", overlaps=0)
    script.call("clSetUserEventStatus", event="gate", overlaps=1)
    fill(3, 8, callback="done")
    script.call("host.sleep", milliseconds=1)
    fill(4, 4, thread=2)
    return script.expect("b", packed("i", 4, 3, 2, 1), "int")


def image_round_trip() -> Script:
    script = Script()
    pixels = packed("B", *range(1, 33))
    fields = "depth array_size row_pitch slice_pitch"
    desc = {f"image_{name}": 0 for name in fields.split()} | {"num_mip_levels": 0, "num_samples": 0}
    desc |= {"image_type": "CL_MEM_OBJECT_IMAGE2D", "image_width": 4, "image_height": 2, "buffer": None}
    form = {"image_channel_order": "CL_RGBA", "image_channel_data_type": "CL_UNSIGNED_INT8"}
    box = {"region": [4, 2, 1]}
    script.call("clCreateImage", "i", flags="CL_MEM_READ_WRITE", image_format=form, image_desc=desc)
    script.call("clEnqueueWriteImage", image="i", origin=[0, 0, 0], **box, ptr=pixels)
    script.call("clCreateBuffer", "b", size=32)
    script.call("clEnqueueCopyImageToBuffer", src_image="i", dst_buffer="b", src_origin=[0, 0, 0], **box)
    return script.expect("b", pixels)


# A correct driver runs each of these to its end, and each checks its own results.
PASSING: list[Callable[[], Script]] = [
    data_of_every_shape,
    kernel_with_arguments,
    program_from_its_own_binary,
    linked_list_in_svm,
    threads_and_callbacks,
    image_round_trip,
]


def wrong_result() -> Script:
    return Script().buffer("b", packed("f", 1, 2.5)).expect("b", packed("f", 1, 2), "float", "0.1")


def wrong_result_at_exit() -> Script:
    script = Script().buffer("b", packed("i", 3)).call("host.exit").call("host.teardown")
    return script.expect("b", packed("i", 4), "int")


def short_host_block() -> Script:
    script = Script().call("clCreateBuffer", "b", size=65536)
    block = {"size": 65536, "readable": 100, "hex": "01"}
    return script.call("clEnqueueWriteBuffer", None, buffer="b", blocking_write=1, size=65536, ptr=block)


def freed_host_block() -> Script:
    script = Script().call("host.set", what="guard_pages", name="", value="")
    block = {"size": 65536, "name": "h", "page_offset": 128}
    script.call("clCreateBuffer", "b", flags="CL_MEM_USE_HOST_PTR", size=65536, host_ptr=block)
    script.call("host.free", memory="h")
    return script.call("clEnqueueReadBuffer", None, buffer="b", blocking_read=1, size=64, ptr={"size": 64})


def profiling_poll() -> Script:
    script = Script().call(
        "clCreateCommandQueue", "timed", device="d", properties="CL_QUEUE_PROFILING_ENABLE"
    )
    script.call("clEnqueueMarker", command_queue="timed", event=True, out={"event": "e"})
    script.call("clFlush", command_queue="timed")
    query = {"param_name": "CL_PROFILING_COMMAND_END", "param_value_size": 8, "param_value": True}
    return script.call("clGetEventProfilingInfo", event="e", **query)


def with_every_switch() -> Script:
    script = Script(env={"POCL_WORK_GROUP_METHOD": "loops"})
    for what in ("guard_pages", "malloc_checks", "cold_cache"):
        script.call("host.set", what=what, name="", value="")
    script.buffer("a", packed("B", 1, 2, 3)).expect("a", packed("B", 1, 2, 3))
    script.buffer("b", packed("i", 5) | {"page_offset": 128}).expect("b", packed("i", 5))
    return script.call("host.set", what="fp_traps", name="", value="divbyzero").call("host.unload")


def printed_line(line: str = "lane 7", pattern: str | None = None) -> Script:
    script = Script().kernel('kernel void k(void) { printf("lane %d\\n", 7); }').launch().call("clFinish")
    return script.call("host.expect_output", line=line, pattern=pattern)


def leak_in_a_loop() -> Script:
    script = Script().call(
        "clCreateBuffer",
        "b",
        flags="CL_MEM_COPY_HOST_PTR",
        size=1 << 20,
        host_ptr={"size": 1 << 20},
        loop="l",
        times=256,
    )
    return script.call("host.expect_steady", milliseconds=100, loop="l")


def hostile_text() -> Script:
    script = Script()
    script.lines.append({"describe": "p", "name": HOSTILE})
    source = {"hex": (HOSTILE.encode() + b"\x001\xff" + b"?" * 300).hex()}
    script.call("clCreateProgramWithSource", "program", strings=[source, HOSTILE])
    return script.call("clCreateKernel", None, program="program", kernel_name=HOSTILE)


def every_function_misused(value: Any) -> Script:
    """Every pointer and handle is `value`. Only good for compiling."""
    script = Script().call("clCreateUserEvent", "e").call("clSVMAlloc", "svm", size=8)
    by_name = (Kind.HANDLE, Kind.HOST, Kind.SVM, Kind.MAPPED, Kind.KERNEL_ARG)
    for function in FUNCTIONS.values():
        if function.name.startswith("cl"):
            given = {}
            for param in function.params:
                if param.kind is Kind.NUMBER and param.ctype == "size_t":
                    given[param.name] = (1 << 40) + 1
                elif param.kind in (Kind.HANDLES, Kind.SVMS, Kind.BINARIES) and isinstance(value, str):
                    given[param.name] = [value]
                elif param.kind is not Kind.NUMBER and (param.kind in by_name or not isinstance(value, str)):
                    given[param.name] = value
            if function.name != "clCreateProgramWithBinary" or not isinstance(value, str):
                script.call(function.name, None, **given)
    return script
