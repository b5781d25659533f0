"""Programs, arguments and launches. Each case is a trace and then its findings."""

import tracemalloc

import pytest

from clmin.check.checker import check_trace
from tests.check import traces as t
from tests.check.traces import WILD, call, summary

CREATE = call("clCreateKernel", "k", kernel_name="f")
MIXED = t.kernel("kernel void f(global int *p, float3 v, local int *l) { p[0] += 1; }")
SAVE = call(
    "clGetProgramInfo",
    param_name="CL_PROGRAM_BINARIES",
    param_value_size=8,
    param_value=True,
    out={"param_value": ["bin"]},
)
LOAD = call("clCreateProgramWithBinary", "loaded", device_list=["device"], binaries=["bin"])
CREATE_LOADED = call("clCreateKernel", "k", program="loaded", kernel_name="f")
LINK = call("clLinkProgram", "loaded", input_programs=["program"])
READY = [t.kernel(), t.argument("a")]
LIST = [
    t.kernel(),
    t.svm("head"),
    t.svm("tail"),
    t.store("head", pointers={"0": "tail"}),
    t.store("tail"),
    call("clSetKernelArgSVMPointer", arg_value="head"),
]
FREE_ELSEWHERE = call("clEnqueueSVMFree", command_queue="q2", svm_pointers=["head"])
DECLARE = call(
    "clSetKernelExecInfo",
    param_name="CL_KERNEL_EXEC_INFO_SVM_PTRS",
    param_value_size=8,
    param_value={"size": 8, "pointers": {"0": "tail"}},
)
UNBUILT = "not-built program CL_INVALID_PROGRAM_EXECUTABLE"
BAD_GROUP = "work-size local_work_size CL_INVALID_WORK_GROUP_SIZE"


def on_new_buffer(body, qualifier=""):
    text = f"kernel void f(global {qualifier} int *p) {{ {body} }}"
    return [t.kernel(text), t.empty("c"), t.argument("c"), t.launch(), t.read("c")]


CASES = {
    "not built": ([t.source(), CREATE], UNBUILT),
    "not built, all kernels": ([t.source(), call("clCreateKernelsInProgram")], UNBUILT),
    "build failed": ([t.source(), t.build(errcode="CL_BUILD_PROGRAM_FAILURE"), CREATE], UNBUILT),
    "only compiled": ([t.source(), call("clCompileProgram"), CREATE], UNBUILT),
    "compiled and linked": ([t.source(), call("clCompileProgram"), LINK, CREATE_LOADED],),
    "linked without compiling": (
        [t.source(), LINK, CREATE_LOADED],
        "not-built program caution",
        "not-built loaded CL_INVALID_PROGRAM_EXECUTABLE",
    ),
    "linked with one part not compiled": (
        [
            t.source(),
            call("clCompileProgram"),
            t.source(name="raw"),
            call("clLinkProgram", input_programs=["program", "raw"]),
        ],
        "not-built raw CL_INVALID_OPERATION",
    ),
    "binary not built": (
        [t.source(), t.build(), SAVE, LOAD, CREATE_LOADED],
        "not-built loaded CL_INVALID_PROGRAM_EXECUTABLE",
    ),
    "binary built twice": (
        [t.source(), t.build(), SAVE, LOAD, [t.build(program="loaded")] * 2, CREATE_LOADED],
    ),
    "binary of an unbuilt program": ([t.source(), SAVE, LOAD], "not-built bin caution"),
    "a binary keeps its signatures": (
        [t.source(), t.build(), SAVE, LOAD, t.build(program="loaded"), CREATE_LOADED, t.launch()],
        "unset-argument k[0] CL_INVALID_KERNEL_ARGS",
    ),
    "rebuild under a launch": (
        [READY, t.launch(), call("clReleaseKernel"), t.build()],
        "kernels-attached program caution",
    ),
    "rebuild after a launch": ([READY, t.launch(), call("clReleaseKernel"), t.finish(), t.build()],),
    "rebuild with a kernel": ([t.kernel(), t.build()], "kernels-attached program CL_INVALID_OPERATION"),
    "rebuild without": ([t.kernel(), call("clReleaseKernel"), t.build()],),
    "dangling -I": ([t.source(), t.build("-DA=1 -I ")], "bad-options options CL_INVALID_BUILD_OPTIONS"),
    "dangling -D": ([t.source(), t.build("-D")], "bad-options options CL_INVALID_BUILD_OPTIONS"),
    "whole options": ([t.source(), t.build("-D A -I /usr/x-I")],),
    "null source": (
        [call("clCreateProgramWithSource", strings=[None])],
        "null-pointer strings CL_INVALID_VALUE",
    ),
    "unknown name": ([t.kernel("kernel void g() {} // f")], "unknown-kernel program CL_INVALID_KERNEL_NAME"),
    "name from a macro": (
        [t.kernel("kernel void NAME() {}", options="-DNAME=f")],
        "unknown-kernel program caution",
    ),
    "all arguments": (
        [MIXED, t.argument(None), t.argument({"size": 16}, 1, 16), t.argument(None, 2, 64), t.launch()],
    ),
    "unset argument": (
        [MIXED, t.argument("a"), t.argument(None, 2), t.launch()],
        "unset-argument k[1] CL_INVALID_KERNEL_ARGS",
    ),
    "refused argument": (
        [t.kernel(), t.argument("a", errcode=-5), t.launch()],
        "unset-argument k[0] CL_INVALID_KERNEL_ARGS",
    ),
    "unset, but preprocessed": (
        [t.kernel("#if A\nkernel void f(int x) {}\n#endif"), t.launch()],
        "unset-argument k[0] caution",
    ),
    "unknown signature": ([t.kernel("kernel void f(ARGUMENTS) {}"), t.launch()],),
    "a clone keeps arguments": (
        [READY, call("clCloneKernel", "k2", source_kernel="k"), t.launch(kernel="k2")],
    ),
    "index out of range": ([t.kernel(), t.argument("a", 1)], "argument-index k[1] CL_INVALID_ARG_INDEX"),
    "wrong size": ([MIXED, t.argument({"size": 12}, 1, 12)], "argument-size k[1] CL_INVALID_ARG_SIZE"),
    "no local memory": ([MIXED, t.argument(None, 2, 0)], "argument-size k[2] CL_INVALID_ARG_SIZE"),
    "value for local memory": ([MIXED, t.argument("a", 2)], "argument-value k[2] CL_INVALID_ARG_VALUE"),
    "no value": ([MIXED, t.argument(None, 1, 16)], "argument-value k[1] CL_INVALID_ARG_VALUE"),
    "number for a buffer": (
        [t.kernel(), t.argument({"size": 8, "hex": "01"})],
        "wild-handle arg_value undefined",
    ),
    "null for a buffer": ([t.kernel(), t.argument({"size": 8})],),
    "queue for a buffer": ([t.kernel(), t.argument("q")], "wrong-kind q undefined"),
    "released argument": ([READY, t.release("a"), t.launch()], "released-argument a undefined"),
    "released and replaced": ([READY, t.release("a"), t.argument("b"), t.launch()],),
    "released after the launch": ([READY, t.launch(), t.release("a")],),
    "four dimensions": ([READY, t.launch(whole=(1,) * 4)], "work-size work_dim CL_INVALID_WORK_DIMENSION"),
    "uneven groups": ([READY, t.launch(group=(3,))], BAD_GROUP),
    "uneven groups in OpenCL C 2": (
        [t.kernel(options="-cl-std=CL2.0"), t.argument("a"), t.launch(group=(3,))],
        "work-size local_work_size caution",
    ),
    "group too large": ([READY, t.launch(whole=(32, 16), group=(32, 16))], BAD_GROUP),
    "largest group": ([READY, t.launch(whole=(32, 16), group=(16, 16))],),
    "no work": ([READY, t.launch(whole=(0,))], "work-size global_work_size caution"),
    "kernel reads a new buffer": (on_new_buffer("p[0] += 1;"), "uninitialised c caution"),
    "kernel indexes by it": (on_new_buffer("p[p[0]] = 1;"), "uninitialised c caution"),
    "kernel passes it on": (on_new_buffer("g(*p);"), "uninitialised c caution"),
    "kernel only stores": (on_new_buffer("p[0] = 1; *p = 2;"),),
    "const does not fill": (on_new_buffer("", "const"), "uninitialised c caution", "uninitialised c caution"),
    "linked blocks": ([LIST, DECLARE, t.launch()],),
    "undeclared block": ([LIST, t.launch()], "undeclared-svm tail caution"),
    "freed argument": ([LIST, t.free("head"), t.launch()], "freed-svm head undefined"),
    "freed declared block": ([LIST, DECLARE, t.free("tail"), t.launch()], "freed-svm tail undefined"),
    "free under a launch": (
        [LIST, DECLARE, t.launch(), t.free("head")],
        "unordered head caution",
        "freed-svm head undefined",
    ),
    "free under a launch that is held back": (
        [LIST, DECLARE, t.user_event("e"), t.launch(wait=["e"]), t.free("head"), t.set_status("e")],
        "freed-svm head undefined",
    ),
    "free of a linked block under a launch": (
        [LIST, t.launch(), t.free("tail")],
        "undeclared-svm tail caution",
        "unordered tail caution",
        "freed-svm tail caution",
    ),
    "free in another queue before a launch can start": (
        [
            LIST,
            DECLARE,
            t.user_event("e"),
            t.launch(wait=["e"]),
            FREE_ELSEWHERE,
            t.finish("q2"),
            t.set_status("e"),
        ],
        "freed-svm head caution",
    ),
    "free that the host lets go after the launch": (
        [
            LIST,
            DECLARE,
            t.user_event("e"),
            t.marker("q2", wait=["e"]),
            t.launch(),
            FREE_ELSEWHERE,
            t.finish(),
            t.set_status("e"),
        ],
    ),
    "SVM in place of a buffer": (
        [t.kernel(), t.svm("s"), t.argument({"size": 8, "pointers": {"0": "s"}})],
        "wild-handle arg_value undefined",
    ),
    "free after a launch": ([LIST, DECLARE, t.launch(), t.finish(), t.free("head")],),
    "stale link": (
        [LIST, t.free("tail"), t.launch()],
        "undeclared-svm tail caution",
        "freed-svm tail caution",
    ),
    "link cleared": ([LIST, t.free("tail"), t.store("head"), t.launch()],),
    "wild SVM argument": (
        [t.kernel(), call("clSetKernelArgSVMPointer", arg_value=WILD)],
        "wild-pointer arg_value caution",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_findings(name):
    lines, *expected = CASES[name]
    assert summary(lines) == expected


def test_a_huge_sparse_argument_is_judged_without_being_built():
    sparse = {"size": 32 << 30, "bytes": {str(31 << 30): "01"}}
    trace = t.trace_of([t.kernel(), t.argument(sparse)])
    tracemalloc.start()
    check_trace(trace)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 24
