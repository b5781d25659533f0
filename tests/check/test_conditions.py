"""The conditions of the specification's lists of errors: which codes are due, and what goes unchecked."""

import json
from dataclasses import replace

import pytest

from clmin.api.error_lists import conditions_of
from clmin.api.table import FINISH, FUNCTIONS, OPENCL
from clmin.check import rulebook
from clmin.check.checker import check_trace
from clmin.check.coverage import unchecked_conditions
from clmin.check.duties import codes_due, fixed_answer
from clmin.check.model.state import State
from clmin.trace.failure import Failure, FailureKind
from tests.check import (
    test_extensions,
    test_handles,
    test_kernels,
    test_memory,
    test_obligations,
    test_order,
    test_source,
)
from tests.check import traces as t
from tests.check.test_extensions import BEGIN, END, RUN, fill
from tests.check.test_memory import MAP_SVM, ORIGIN, UNMAP_SVM, read_image
from tests.check.test_obligations import new_queue, version
from tests.check.traces import call

ON_DEVICE = "CL_QUEUE_ON_DEVICE|CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE"
WITH_INFO = t.kernel(options="-cl-kernel-arg-info")
IMMUTABLE = t.buffer("c", flags="CL_MEM_COPY_HOST_PTR|64")
LOCAL = t.kernel("kernel void f(local int *l) {}")


def ask(function, name, size=8, **values):
    return call(function, param_name=name, param_value_size=size, param_value=True, **values)


def image(data_type="CL_UNORM_INT8", order="CL_RGBA", host_ptr=None, flags=0, **fields):
    line = json.loads(t.image("i", order=order, flags=flags, host_ptr=host_ptr))
    line["args"]["image_format"]["image_channel_data_type"] = data_type
    line["args"]["image_desc"] |= fields
    return json.dumps(line)


def filled_image(**fields):
    return image(flags="CL_MEM_COPY_HOST_PTR", host_ptr={"size": 4096}, **fields)


def copy_rect(target="b", **pitches):
    where = {"src_origin": ORIGIN, "dst_origin": [0, 0, 4], "region": [8, 2, 2]}
    return call("clEnqueueCopyBufferRect", src_buffer="a", dst_buffer=target, **where, **pitches)


def view(parent_flags, flags):
    return [t.empty("c", flags=parent_flags), t.sub_buffer("s", 0, 128, "c", flags=flags)]


def context_with(*properties):
    return call("clCreateContext", properties=[*properties, 0], devices=["device"])


def uneven(options):
    return [t.kernel(options=options), t.argument("a"), t.launch(whole=(5,), group=(4,))]


def sampler(mode="CL_ADDRESS_CLAMP", **values):
    return call("clCreateSampler", "sampler", addressing_mode=mode, filter_mode="CL_FILTER_LINEAR", **values)


# The last call must return one of these codes, less their CL_INVALID_ or CL_. None says that it is valid.
DUE = {
    "no room for platforms": ([call("clGetPlatformIDs", platforms=True)], "VALUE"),
    "nowhere to put platforms": ([call("clGetPlatformIDs", num_entries=1)], "VALUE"),
    "no type of device": ([call("clGetDeviceIDs", platform="platform", num_devices=True)], "DEVICE_TYPE"),
    "a null platform for a context": ([context_with("CL_CONTEXT_PLATFORM", 0)], "PLATFORM PROPERTY"),
    "a queue's property for a context": ([context_with("CL_QUEUE_SIZE", 1)], "PROPERTY"),
    "user data alone": ([call("clCreateContext", devices=["device"], user_data=True)], "VALUE"),
    "undefined flags of a queue": ([t.queue("n", 1 << 8)], "VALUE"),
    "a device's queue in order": (
        [new_queue(["CL_QUEUE_PROPERTIES", "CL_QUEUE_ON_DEVICE", 0])],
        "VALUE QUEUE_PROPERTIES",
    ),
    "a device's queue": ([new_queue(["CL_QUEUE_PROPERTIES", ON_DEVICE, 0])], None),
    "a command in it": ([new_queue(["CL_QUEUE_PROPERTIES", ON_DEVICE, 0]), t.marker("n")], "COMMAND_QUEUE"),
    "the size of a host's queue": ([ask("clGetCommandQueueInfo", "CL_QUEUE_SIZE")], "COMMAND_QUEUE VALUE"),
    "another function's query": ([ask("clGetContextInfo", "CL_DEVICE_NAME")], "VALUE"),
    "a vendor's query": ([ask("clGetDeviceInfo", 0x4000)], None),
    "too little room": ([ask("clGetDeviceInfo", "CL_DEVICE_TYPE", 4)], "VALUE"),
    "just enough room": ([ask("clGetDeviceInfo", "CL_DEVICE_VENDOR_ID", 4)], None),
    "a buffer's width": ([ask("clGetImageInfo", "CL_IMAGE_WIDTH", image="a")], "MEM_OBJECT"),
    "an undefined flag": ([t.empty("c", flags=1 << 14)], "VALUE"),
    "immutable with no data": ([t.empty("c", flags=1 << 6)], "VALUE"),
    "a write to an immutable buffer": ([IMMUTABLE, t.write("c")], "OPERATION"),
    "a copy to one": ([IMMUTABLE, t.copy("a", "c")], "OPERATION"),
    "a copy from one": ([IMMUTABLE, t.copy("c", "a")], None),
    "a map of a part of one": (
        [IMMUTABLE, t.sub_buffer("s", 0, 128, "c"), t.map_buffer("m", mem="s", size=8)],
        "OPERATION",
    ),
    "a map of one for reading": ([IMMUTABLE, t.map_buffer("m", "CL_MAP_READ", "c")], None),
    "a part of one for writing": (
        [IMMUTABLE, t.sub_buffer("s", 0, 128, "c", flags="CL_MEM_WRITE_ONLY")],
        "VALUE",
    ),
    "a mutable image over one": ([IMMUTABLE, t.image("i", over="c")], "VALUE"),
    "a gralloc pointer": ([t.buffer("c", flags=1 << 28)], None),
    "three mistakes": ([t.buffer("c", 0, flags=3)], "VALUE HOST_PTR BUFFER_SIZE"),
    "more than its SVM": ([t.svm("s"), t.buffer("c", 9, host_ptr="s")], "BUFFER_SIZE"),
    "a view that the host may read": (view("CL_MEM_HOST_NO_ACCESS", "CL_MEM_HOST_READ_ONLY"), "VALUE"),
    "a view that it may not": (view("CL_MEM_HOST_READ_ONLY", "CL_MEM_HOST_NO_ACCESS"), None),
    "outside and misaligned": ([t.sub_buffer("s", 1000, 100)], "VALUE MISALIGNED_SUB_BUFFER_OFFSET"),
    "outside and forbidden": (
        [t.empty("c", flags="CL_MEM_HOST_NO_ACCESS"), t.read("c", offset=1)],
        "VALUE OPERATION",
    ),
    "a slice of two and a half rows": ([copy_rect(src_row_pitch=8, src_slice_pitch=20)], "VALUE"),
    "a slice of three rows": ([copy_rect(src_row_pitch=8, src_slice_pitch=24)], None),
    "two layouts of one buffer": ([copy_rect("a", dst_row_pitch=16)], "VALUE"),
    "a map of nothing": ([t.map_buffer("m", size=0)], "VALUE"),
    "an undefined flag of a map": ([t.map_buffer("m", 8)], "VALUE"),
    "an undefined flag of a migration": (
        [call("clEnqueueMigrateMemObjects", mem_objects=["a"], flags=4)],
        "VALUE",
    ),
    "three floats": ([image("CL_FLOAT", "CL_RGB")], "IMAGE_FORMAT_DESCRIPTOR IMAGE_FORMAT_NOT_SUPPORTED"),
    "three packed channels": ([image("CL_UNORM_SHORT_565", "CL_RGB")], None),
    "an image without width": ([image(image_width=0)], "IMAGE_SIZE IMAGE_DESCRIPTOR"),
    "a pitch with no memory": ([image(image_row_pitch=128)], "IMAGE_SIZE IMAGE_DESCRIPTOR"),
    "a pitch of half a pixel": ([filled_image(image_row_pitch=34)], "IMAGE_SIZE IMAGE_DESCRIPTOR"),
    "a padded row": ([filled_image(image_row_pitch=36)], None),
    "a slice of a flat image": (
        [t.image("i"), read_image(room=512).replace('"slice_pitch": 0', '"slice_pitch": 256')],
        "VALUE",
    ),
    "atomics without fine grain": ([t.svm("s", "CL_MEM_SVM_ATOMICS")], ""),
    "a migration past the end": (
        [t.svm("s"), call("clEnqueueSVMMigrateMem", svm_pointers=["s"], sizes=[9])],
        "VALUE",
    ),
    "a filter for an addressing mode": ([sampler("CL_FILTER_NEAREST")], "VALUE"),
    "a word that is no option": ([t.source(), t.build("-w -not-")], "BUILD_OPTIONS"),
    "a language that is none": ([t.source(), t.build("-cl-std=7")], "BUILD_OPTIONS"),
    "a vendor's language": ([t.source(), t.build("-cl-std=CLC++")], None),
    "a path with a space": ([t.source(), t.build("-I /my files", errcode=-11)], "BUILD_OPTIONS"),
    "a vendor's option with its value": ([t.source(), t.build("-cl-nv-maxrregcount 32")], None),
    "a linked program built again": (
        [t.source(), call("clCompileProgram"), test_kernels.LINK, t.build(program="loaded")],
        "OPERATION",
    ),
    "a device of another context": ([t.source(), t.build(device_list=["other"])], "DEVICE"),
    "the kernels of no build": (
        [t.source(), ask("clGetProgramInfo", "CL_PROGRAM_NUM_KERNELS")],
        "PROGRAM_EXECUTABLE",
    ),
    "a kernel after a rebuild that failed": (
        [t.source(), t.build(), t.build(errcode=-11), test_kernels.CREATE],
        "PROGRAM_EXECUTABLE",
    ),
    "no room for a kernel": (
        [t.source(), t.build(), call("clCreateKernelsInProgram", kernels=True)],
        "VALUE",
    ),
    "the options of the last build": (
        [t.source(), t.build("-cl-std=CL2.0"), uneven("")[0][1:], uneven("")[1:]],
        "WORK_GROUP_SIZE",
    ),
    "no such argument": (
        [WITH_INFO, ask("clGetKernelArgInfo", "CL_KERNEL_ARG_NAME", arg_index=7)],
        "ARG_INDEX",
    ),
    "an argument's name": ([WITH_INFO, ask("clGetKernelArgInfo", "CL_KERNEL_ARG_NAME")], None),
    "a null sampler": ([t.kernel("kernel void f(sampler_t s) {}"), t.argument(None)], "SAMPLER ARG_VALUE"),
    "a host's queue for a kernel": (
        [t.kernel("kernel void f(queue_t q) {}"), t.argument("q")],
        "DEVICE_QUEUE ARG_VALUE",
    ),
    "no local memory in 3.0": ([version("3.0"), LOCAL, t.argument(None, size=0)], "ARG_SIZE"),
    "no local memory in 3.1": ([version("3.1"), LOCAL, t.argument(None, size=0)], None),
    "no work in 1.2": ([version("1.2"), test_kernels.READY, t.launch(whole=(0,))], "GLOBAL_WORK_SIZE"),
    "no work in 3.0": ([version("3.0"), test_kernels.READY, t.launch(whole=(0,))], None),
    "Arm's uneven groups": (uneven("-cl-arm-non-uniform-work-group-size"), None),
    "groups that must be even": (uneven("-cl-std=CL2.0 -cl-uniform-work-group-size"), "WORK_GROUP_SIZE"),
    "a marker with no event": ([call("clEnqueueMarker")], "VALUE"),
    "a recorded fill of an odd size": ([BEGIN, fill(6)], "VALUE"),
    "a wait for a failed event": (
        [t.user_event("u"), t.set_status("u", -1), t.wait_for("u")],
        "EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST",
    ),
}


def due_of_last(lines):
    trace = t.trace_of(lines)
    due = codes_due(trace, trace.calls[-1].id)
    return {code.removeprefix("CL_").removeprefix("INVALID_") for code in due.codes}, due.may_succeed


@pytest.mark.parametrize(("lines", "codes"), DUE.values(), ids=DUE)
def test_codes_due(lines, codes):
    assert due_of_last(lines) == (set((codes or "").split()), codes is None)


def test_a_driver_may_answer_about_arguments_unasked():
    lines = [t.kernel(), ask("clGetKernelArgInfo", "CL_KERNEL_ARG_NAME")]
    assert due_of_last(lines) == ({"KERNEL_ARG_INFO_NOT_AVAILABLE"}, True)


def test_the_size_of_an_image_is_the_drivers_own():
    trace = t.trace_of([t.image("i"), *(ask("clGetMemObjectInfo", "CL_MEM_SIZE", memobj=m) for m in "ia")])
    assert [fixed_answer(trace, query) is None for query in trace.calls[-2:]] == [True, False]


def without_codes(trace):
    return [each.condition for each in unchecked_conditions(trace) if not each.codes]


def test_an_ordinary_program_leaves_nothing_undefined_unchecked():
    lines = [
        [t.kernel(options="-cl-std=CL3.0 -DA=1 -I /usr -w"), t.sub_buffer("sub", 0, 128), t.argument("sub")],
        [t.launch(group=(4,), signal="e"), t.wait_for("e"), t.poll("e", 0), t.read(), sampler()],
        [t.image("i"), read_image(), t.map_buffer("m"), t.store("m"), t.unmap("m")],
        [t.svm("s", flags=0), MAP_SVM, UNMAP_SVM, BEGIN, fill(), END, RUN, t.finish(), t.free("s")],
    ]
    trace = t.trace_of(lines)
    assert (check_trace(trace), without_codes(trace)) == ([], [])


def setting(what, name="", value=""):
    return call("host.set", what=what, name=name, value=value)


UNDEFINED = {
    "traps": ([setting("fp_traps", value="invalid")], "floating-point traps"),
    "a limit": ([setting("limit", "as", "1000000")], "as limit"),
    "unloading": ([call("host.unload")], "unloaded"),
    "an unrecorded call": ([call("host.unrecorded", function="clCreateSemaphore")], "clCreateSemaphore"),
    "a native kernel": ([call("clEnqueueNativeKernel")], "native kernel"),
    "a vendor's flag": ([t.buffer("c", flags=1 << 28)], "flag of an extension"),
    "a vendor's property": ([new_queue([0x418C, 1, 0])], "property of an extension"),
    "a vendor's option": ([t.source(), t.build("-O3")], "option"),
    "a pipe": ([call("clCreatePipe", "p", pipe_packet_size=4, pipe_max_packets=4)], "pipe"),
    "host memory as SVM": ([call("clEnqueueSVMMap", svm_ptr={"size": 8}, size=8)], "not an SVM allocation"),
    "an extension that never worked": (
        [call("clCreateCommandBufferKHR", queues=["q"], in_flight=True)],
        "cl_khr_command_buffer",
    ),
    "a null platform": ([ask("clGetPlatformInfo", "CL_PLATFORM_NAME", in_flight=True)], "null platform"),
}


@pytest.mark.parametrize(("lines", "words"), UNDEFINED.values(), ids=UNDEFINED)
def test_what_the_specification_does_not_cover_has_no_codes(lines, words):
    (condition,) = without_codes(t.trace_of(lines))
    assert words in condition


def test_a_function_without_a_row_is_unchecked():
    trace = t.trace_of([t.finish()])
    last = trace.calls[-1]
    new = last.changed(function=replace(FINISH, name="clFinishLater"))
    assert without_codes(trace.with_changes({last.id: new})) == ["the call of clFinishLater is valid"]


# A code that may be right for the first call, and that nothing unchecked can excuse in the second.
EXCUSED = {
    "CL_INVALID_BUFFER_SIZE": (t.empty("c", size=1 << 40), t.empty("c")),
    "CL_INVALID_QUEUE_PROPERTIES": (t.queue("n", 1), new_queue()),
    "CL_INVALID_VALUE": (ask("clGetDeviceInfo", "CL_DEVICE_NAME"), ask("clGetDeviceInfo", "CL_DEVICE_TYPE")),
    "CL_INVALID_WORK_ITEM_SIZE": (
        [test_kernels.READY, t.launch(group=(8,))],
        [test_kernels.READY, t.launch()],
    ),
    "CL_INVALID_ARG_VALUE": ([IMMUTABLE, t.kernel(), t.argument("c")], [t.kernel(), t.argument("a")]),
    "CL_INVALID_ARG_SIZE": (
        [t.kernel("kernel void f(ARGUMENTS) {}"), t.argument("a", errcode=-51)],
        [t.kernel(), t.argument("a", errcode=-51)],
    ),
    "CL_INVALID_PROGRAM_EXECUTABLE": (
        [call("clCreateContext", "wide", devices=["device", "other"]), test_kernels.READY, t.launch()],
        [test_kernels.READY, t.launch()],
    ),
}


@pytest.mark.parametrize("code", EXCUSED)
def test_a_condition_is_listed_only_where_it_can_apply(code):
    def is_excused(lines):
        trace = t.trace_of([lines])
        return any(code in u.codes and u.call_id == trace.calls[-1].id for u in unchecked_conditions(trace))

    assert [is_excused(lines) for lines in EXCUSED[code]] == [True, False]


CRASH = Failure(FailureKind.SIGNAL, "SIGSEGV", address="other")
READS_NOTHING = [t.kernel(), t.empty("c"), t.argument("c"), t.launch()]
UNFLUSHED = [t.marker("q2", signal="e"), t.marker(wait=["e"]), t.finish()]
BEARINGS = [
    ("uninitialised", READS_NOTHING, CRASH, (True, False)),
    ("uninitialised", READS_NOTHING, Failure(FailureKind.SIGNAL, "SIGABRT"), (False, False)),
    ("uninitialised", [t.empty("c"), t.read("c")], CRASH, (False, False)),
    ("uninitialised", [t.empty("c"), t.read("c")], Failure(FailureKind.MISMATCH), (True, False)),
    ("unfinished", [t.write()], CRASH, (False, False)),
    ("unfinished", [t.write()], Failure(FailureKind.SIGNAL, at_exit=True), (True, False)),
    ("unflushed", UNFLUSHED, CRASH, (False, False)),
    ("unflushed", UNFLUSHED, Failure(FailureKind.HANG), (True, True)),
    ("freed-svm", [test_kernels.LIST, t.free("tail"), t.launch()], CRASH, (True, True)),
    ("implicitly-alive", [call("clReleaseContext"), t.buffer("c")], CRASH, (True, False)),
]


@pytest.mark.parametrize(("rule", "lines", "failure", "expected"), BEARINGS)
def test_what_a_caution_bears_on(rule, lines, failure, expected):
    (finding,) = (f for f in check_trace(t.trace_of(lines)) if f.rule == rule)
    assert (finding.may_cause(failure, runs_kernel=True), finding.explains(failure)) == expected


def test_misaligned_memory_bears_only_on_what_a_kernel_does():
    lines = [t.buffer("c", flags="CL_MEM_USE_HOST_PTR", host_ptr={"size": 1024, "page_offset": 4})]
    (finding,) = check_trace(t.trace_of(lines))
    assert [finding.may_cause(Failure(FailureKind.MISMATCH), runs) for runs in (True, False)] == [True, False]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([t.marker(wait=[None])], "An element of event_wait_list is a null handle."),
        ([version("3.0"), LOCAL, t.argument(None, size=0)], "Argument 0 of k takes at least 1 byte, not 0."),
    ],
)
def test_a_finding_says_which_part_is_wrong(lines, message):
    assert [finding.message for finding in check_trace(t.trace_of(lines)) if finding.codes] == [message]


def test_every_function_has_been_gone_through():
    assert [function for function in OPENCL if conditions_of(function) is None] == []


def test_rules_speak_only_of_conditions_in_the_functions_row(monkeypatch):
    seen, broken, skip = set(), State.broken, State.skip

    def note_broken(state, condition, call, *rest, **named):
        seen.add((call.function, condition))
        broken(state, condition, call, *rest, **named)

    def note_skip(state, call, *conditions):
        seen.update((call.function, condition) for condition in conditions)
        skip(state, call, *conditions)

    monkeypatch.setattr(State, "broken", note_broken)
    monkeypatch.setattr(State, "skip", note_skip)
    modules = (
        test_extensions,
        test_handles,
        test_kernels,
        test_memory,
        test_obligations,
        test_order,
        test_source,
    )
    for table in (DUE, UNDEFINED, *(module.CASES for module in modules)):
        for lines, *_ in table.values():
            check_trace(t.trace_of(lines))
    assert seen
    assert [(f, c.text) for f, c in seen if c not in conditions_of(f)] == []


@pytest.mark.parametrize("table", [rulebook.RULES, rulebook.COMMAND_RULES])
def test_every_row_of_the_rulebook_decides_for_some_function(table):
    keys = {key: key for key in table}
    assert {rulebook._first_for(function, keys) for function in FUNCTIONS.values()} >= table.keys()
