"""A trace is made one that both drivers can run."""

import numpy as np
import pytest
from msgspec.structs import replace

from clmin.api.constants import CL
from clmin.compare.answers import ask
from clmin.compare.comparable import observable, rounds
from clmin.compare.reference import ANSWERS
from clmin.compare.stand_ins import launch_by_launch
from clmin.replay.encoding import Mode
from clmin.replay.outcome import Stop
from clmin.run.runner import Conditions
from clmin.trace.model import source_text
from tests.check import traces as t
from tests.compare.fakes import ONE_LAUNCH, Driver, Drivers, last, on, recorded
from tests.pipeline.fakes import CRASH

SOUND = Driver()
NO = CL.INVALID_OPERATION


def asking(driver):
    runner = Drivers(driver).runner
    return lambda trace: ask(
        runner, trace, Conditions(mode=ANSWERS | Mode.KEEP_GOING | Mode.PRINT_BUILD_LOGS)
    ).result()


def rounds_of(lines, reference, suspect=SOUND):
    return list(rounds(recorded(lines), asking(suspect), asking(reference), "one"))


def commands(trace):
    return [call.name.removeprefix("clEnqueue")[:4] for call in trace.calls if "Enqueue" in call.name]


def test_drivers_that_accept_the_same_calls_take_one_round():
    (only,) = rounds_of(ONE_LAUNCH, SOUND, Driver(7))
    assert (only.refusals, only.notes) == ((), ()) and only.got.data != only.expected.data


def test_a_call_that_the_reference_refuses_goes_with_all_that_needs_it():
    lines = [t.marker(signal="e"), t.read("a", wait=["e"]), t.sub_buffer("s", 0, 64), t.release("s")]
    first, second = rounds_of(lines, Driver(status=on("SubBuffer", NO)))
    refused = last(first.trace, "SubBuffer")
    assert first.refusals == (refused,) and not second.refusals and not second.notes
    (note,) = first.notes
    assert f"one returned CL_INVALID_OPERATION from clCreateSubBuffer (line {refused.line} " in note
    assert second.trace.calls == first.trace.calls[:-2]


def test_a_refusal_that_an_earlier_one_explains_is_none():
    first, *_ = rounds_of(
        ONE_LAUNCH, Driver(status=on("WithSource", NO, 0)), Driver(status=on("NDRange", NO))
    )
    assert [call.name for call in first.refusals] == ["clCreateProgramWithSource"]


def test_a_refusal_spoils_what_the_call_works_on_but_not_its_queue():
    lines = [t.write("a"), t.read("a"), t.read("b")]
    first, *_ = rounds_of(lines, Driver(status=on("Enqueue", NO)))
    assert first.refusals == (first.trace.calls[-3], first.trace.calls[-1])


def test_a_call_that_the_driver_in_doubt_refuses_goes_without_a_note():
    first, second = rounds_of([t.marker(), t.read()], SOUND, Driver(status=on("Marker", NO)))
    assert len(first.refusals) == 1 and not first.notes and commands(second.trace) == ["Read"]


def test_a_call_that_the_recording_needs_and_both_refuse_goes():
    refusing = Driver(status=on("Marker", NO))
    assert commands(rounds_of([t.marker(), t.read()], refusing, refusing)[-1].trace) == ["Read"]


@pytest.mark.parametrize(("theirs", "disputed"), [(NO, 0), (CL.INVALID_VALUE, 1)])
def test_a_call_that_was_refused_in_the_recording_and_by_both_stays(theirs, disputed):
    lines = [t.call("clEnqueueMarkerWithWaitList", "CL_INVALID_OPERATION")]
    (only,) = rounds_of(lines, Driver(status=on("Marker", theirs)), Driver(status=on("Marker", NO)))
    assert len(only.refusals) == disputed


@pytest.mark.parametrize(("mine", "disputed"), [(0, 1), (NO, 0)])
def test_a_refused_query_stays(mine, disputed):
    lines = [t.call("clGetDeviceInfo", param_name="CL_DEVICE_NAME")]
    (only,) = rounds_of(lines, Driver(status=on("DeviceInfo", NO)), Driver(status=on("DeviceInfo", mine)))
    assert len(only.refusals) == disputed


def test_a_call_in_which_the_reference_dies_goes():
    first, second = rounds_of([*ONE_LAUNCH, t.marker(), t.read()], Driver(dies=on("Marker", True)))
    assert "one ended with SIGSEGV" in first.notes[0] and commands(second.trace) == ["NDRa", "Read", "Read"]


@pytest.mark.parametrize(
    ("line", "part", "death"),
    [
        (t.finish(), "Finish", CRASH),
        (t.read(), "Read", CRASH),
        (t.marker(), "Marker", replace(CRASH, thread="driver")),
    ],
)
def test_a_death_that_a_kernel_may_cause_takes_the_launch_whose_results_are_then_written(line, part, death):
    def dies(step):
        return part in step.call.name and "NDRa" in commands(step.trace) and death

    *_, final = rounds_of([*ONE_LAUNCH[:-1], line, t.read()], Driver(dies=dies), Driver(7))
    assert "NDRa" not in commands(final.trace) and last(final.trace, part)
    assert final.expected.data[final.trace.calls[-1].id] == [np.full(256, 7, "i4").tobytes()]


def test_what_a_slow_reference_has_answered_is_kept():
    (only,) = rounds_of([t.read(), t.marker()], Driver(dies=on("Marker", True), stopped=Stop.TIMEOUT))
    assert only.expected.data and "too slow" in only.notes[0]


def test_after_eight_rounds_the_trace_ends_at_the_next_refusal():
    tried = rounds_of([t.marker()] * 10, Driver(dies=on("Marker", True)))
    assert len(tried) == 8 and commands(tried[-1].trace) == ["Mark"]
    assert ["cannot run many" in " ".join(each.notes) for each in tried] == [False] * 7 + [True]


def program(name, *kernels):
    text = "".join(f"kernel void {kernel}(global int *p) {{}}" for kernel in kernels)
    return [
        t.source(text, name),
        t.build(program=name),
        [t.call("clCreateKernel", k, program=name, kernel_name=k) for k in kernels],
        [[t.argument("a", kernel=k), t.launch(kernel=k)] for k in kernels],
    ]


def lacking_odd(step):
    if step.call.name == "clCreateKernel":
        return 0 if step.call.text("kernel_name") in step.source else CL.INVALID_KERNEL_NAME
    return CL.BUILD_PROGRAM_FAILURE if "Build" in step.call.name and "odd" in step.source else 0


def launches(trace):
    return [call.object("kernel") for call in trace.calls if "NDRange" in call.name]


def test_only_the_kernels_that_the_reference_cannot_build_go():
    _, second = rounds_of([program("p", "odd", "plain"), t.read()], Driver(status=lacking_odd))
    assert launches(second.trace) == ["plain"] and "odd" not in source_text(last(second.trace, "WithSource"))
    assert commands(second.trace) == ["Writ", "NDRa", "Read"]


def test_later_builds_are_tried_in_the_same_round_though_the_run_never_reached_them():
    def dies(step):
        return step.call.object("kernel").startswith("odd")

    lines = [program("p", "odd1"), program("r", "odd2"), program("s", "plain")]
    _, second = rounds_of(lines, Driver(status=lacking_odd, dies=dies))
    assert launches(second.trace) == ["plain"]


def test_kernels_that_were_made_together_are_made_by_name():
    both = t.call("clCreateKernelsInProgram", num_kernels=2, kernels=True, out={"kernels": ["k1", "k2"]})
    names = Driver(query=lambda step: step.call.object("kernel").encode() + b"_name\0junk")
    trace = observable(recorded(t.source(), t.build(), both), asking(names))
    made = [(call.returned, call.text("kernel_name"), call.object("program")) for call in trace.calls[-2:]]
    assert made == [("k1", "k1_name", "program"), ("k2", "k2_name", "program")]
    nameless = asking(Driver(status=on("KernelInfo", NO)))
    assert last(observable(recorded(t.source(), t.build(), both), nameless), "KernelsInProgram")


def test_a_call_that_never_returned_is_left_out():
    assert commands(observable(recorded(t.read(), t.marker(in_flight=True)), asking(SOUND))) == ["Read"]


@pytest.mark.parametrize(("rows", "is_kept"), [(1, True), (2, False)])
def test_the_host_touches_a_mapped_image_only_within_one_row(rows, is_kept):
    box = {"origin": [0, 0, 0], "region": [2, rows, 1], "image_row_pitch": True}
    mapping = t.call("clEnqueueMapImage", "m", image="i", blocking_map=1, map_flags="CL_MAP_WRITE", **box)
    trace = observable(recorded(t.image("i"), mapping, t.store("m"), t.unmap("m", "i")), asking(SOUND))
    assert (trace.calls[-2].name == "host.write") == is_kept and "Unmap" in trace.calls[-1].name


def test_each_launchs_results_are_read_and_then_written_back():
    trace = recorded(ONE_LAUNCH[:-1], t.launch())
    waiting, isolated = launch_by_launch(trace, asking(Driver(lambda step: step.p + 1)))
    assert commands(waiting) == ["NDRa", "Read"] * 2 and commands(isolated) == ["NDRa", "Read", "Writ"] * 2
    assert [call.name for call in isolated.calls[-4:-2]] == ["clEnqueueNDRangeKernel", "clFinish"]
    assert isolated.calls[-1]["ptr"].content().ljust(1024, b"\0") == np.full(256, 2, "i4").tobytes()
    read = isolated.calls[-2]
    assert (
        read.blocks
        and read["ptr"].size == 1024
        and read.uses == ("q", "a")
        and isolated.calls[-3].uses == ("q",)
    )


@pytest.mark.parametrize("how", [{"flags": "CL_MEM_HOST_NO_ACCESS"}, {"size": 129 << 20}])
def test_a_buffer_that_is_closed_to_the_host_or_huge_is_not_read(how):
    trace = recorded(t.empty("c", **how), t.kernel(), t.argument("c"), t.launch())
    assert commands(launch_by_launch(trace, asking(SOUND))[1]) == ["NDRa"]


def test_of_many_launches_those_at_each_end_are_read():
    waiting, _ = launch_by_launch(recorded(ONE_LAUNCH[:-2], [t.launch()] * 66), asking(SOUND))
    assert commands(waiting) == ["NDRa", "Read"] * 32 + ["NDRa"] * 2 + ["NDRa", "Read"] * 32


def test_the_note_on_a_refused_build_quotes_its_own_first_error():
    reference = Driver(status=lacking_odd, log=lambda step: f"warning: x\nerror: in {step.call.uses[0]}")
    lines = [program("p", "plain"), program("r", "odd"), program("s", "fine")]
    assert ": error: in r. What needs" in rounds_of(lines, reference)[0].notes[0]


def test_a_linked_program_that_the_reference_cannot_build_goes_whole():
    linked = t.call("clLinkProgram", "whole", input_programs=["program"])
    lines = [t.source(), t.call("clCompileProgram"), linked, t.build(program="whole"), t.read()]
    _, second = rounds_of(lines, Driver(status=on("Build", CL.BUILD_PROGRAM_FAILURE)))
    assert commands(second.trace) == ["Read"] and not any("Build" in call.name for call in second.trace.calls)


def test_all_that_the_reference_refused_goes_in_one_round():
    def status(step):
        return NO if "Marker" in step.call.name else lacking_odd(step)

    lines = [t.marker(), program("p", "odd", "plain"), program("r", "odd1", "odd2")]
    _, second = rounds_of(lines, Driver(status=status))
    assert launches(second.trace) == ["plain"] and "Mark" not in commands(second.trace)
    assert [call.uses for call in second.trace.calls if "Build" in call.name] == [("p",)]


def test_a_refused_query_goes_if_it_gives_an_object():
    assert len(rounds_of([t.read()], Driver(status=on("DeviceIDs", NO)))[-1].trace.calls) == 1


def test_a_launch_on_a_queue_that_the_reference_lacks_leaves_no_results():
    lines = [t.queue("odd", "CL_QUEUE_PROFILING_ENABLE"), ONE_LAUNCH[:-2], t.launch("odd"), t.read()]
    reference = Driver(status=lambda step: NO * (step.call.returned == "odd"))
    assert commands(rounds_of(lines, reference)[1].trace) == ["Read"]


def test_a_wait_in_which_the_reference_dies_goes_itself_if_nothing_was_launched():
    _, second = rounds_of([t.marker(), t.finish()], Driver(dies=on("Finish", True)))
    assert second.trace.calls[-1].name == "clEnqueueMarkerWithWaitList"


@pytest.mark.parametrize(("status", "room"), [("CL_INVALID_VALUE", True), ("CL_SUCCESS", None)])
def test_a_query_that_was_refused_or_had_no_room_is_left_as_it_was(status, room):
    asked = {"memobj": "a", "param_name": "CL_MEM_SIZE", "param_value_size": 64, "param_value": room}
    trace = recorded(t.call("clGetMemObjectInfo", status, **asked))
    assert observable(trace, asking(SOUND)).calls[-1] == trace.calls[-1]
