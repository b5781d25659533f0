"""What the three back ends are told to do, for traces written by hand."""

import json
from dataclasses import replace

from clmin.api.constants import CL
from clmin.plan import steps as s
from clmin.plan.lower import lower
from clmin.replay.devices import Device, Listing, Platform, for_any_device_type
from clmin.trace.model import Description
from clmin.trace.reader import read_trace
from tests.check import traces as t


def call(name, ret="CL_SUCCESS", args=None, **fields):
    return {"call": name, "args": args or {}, "ret": ret, **fields}


def context_from_type(name, **args):
    given = {"properties": None, "device_type": "CL_DEVICE_TYPE_ALL", "pfn_notify": None, "user_data": None}
    return call("clCreateContextFromType", name, given | args, errcode="CL_SUCCESS")


def retain(**fields):
    return call("clRetainContext", args={"context": "c"}, **fields)


def plan_of(directory, *lines):
    path = directory / "trace.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in ({"clmin": 1}, *lines)))
    return lower(read_trace(path))


def shapes(plan):
    return [[type(step).__name__ for step in lane.steps] for lane in plan.lanes]


def test_one_thread_needs_no_ordering(tmp_path):
    assert shapes(plan_of(tmp_path, context_from_type("c"), retain())) == [["Invoke", "Invoke"]]


def test_a_call_waits_once_for_what_had_returned_on_another_thread(tmp_path):
    plan = plan_of(tmp_path, context_from_type("c"), retain(thread=1), retain(thread=1), retain())
    assert shapes(plan) == [["Invoke", "Post", "Wait", "Invoke"], ["Wait", "Invoke", "Invoke", "Post"]]


def test_calls_that_overlapped_start_together(tmp_path):
    plan = plan_of(tmp_path, context_from_type("c"), retain(overlaps=1), retain(thread=1))
    assert shapes(plan) == [["Invoke", "Post", "Meet", "Invoke"], ["Wait", "Meet", "Invoke"]]


def test_calls_after_teardown_run_in_an_exit_handler(tmp_path):
    plan = plan_of(tmp_path, context_from_type("c"), {"call": "host.teardown"}, retain())
    assert [lane.kind for lane in plan.lanes] == ["main", "exit"]


def test_an_error_code_is_not_asked_for_where_it_could_contradict_the_object(tmp_path):
    plan = plan_of(tmp_path, context_from_type("a"), context_from_type("b", errcode_ret=None))
    assert [step.operands[-1] for step in plan.lanes[0].steps] == [s.ErrorCode(), None]


def test_an_included_file_lands_below_the_include_directory_whatever_its_path(tmp_path):
    args = {"path": "/a/../../../etc/x.h", "cwd": "/a", "data": {"size": 1, "hex": "41"}}
    assert plan_of(tmp_path, {"call": "host.file", "args": args}).files == {"include/x.h": b"A"}


def test_a_repro_asks_for_any_type_of_device_only_if_that_finds_the_same():
    trace = t.trace_of([])
    lookup = trace.calls[1].with_args(device_type=CL.DEVICE_TYPE_GPU)
    described = {"platform": Description("p"), "device": Description("d", platform="platform", type=4)}
    trace = replace(trace.with_changes({lookup.id: lookup}), descriptions=described)
    gpu, cpu = (Device(kind, "d", "1", "1") for kind in (CL.DEVICE_TYPE_GPU, CL.DEVICE_TYPE_CPU))
    for devices, asked in (([gpu], CL.DEVICE_TYPE_ALL), ([cpu, gpu], CL.DEVICE_TYPE_GPU)):
        widened = for_any_device_type(trace, Listing([Platform("p", "1", devices)]))
        assert widened.calls[1]["device_type"] == asked


def test_files_that_were_included_on_windows_are_found_anywhere(tmp_path):
    def file(path):
        return {
            "call": "host.file",
            "args": {"path": path, "cwd": "/C:/work", "data": {"size": 1, "hex": "41"}},
        }

    source = {"context": "c", "count": 1, "strings": ["#include <x.h>"], "lengths": None}
    build = {"program": "p", "num_devices": 0, "device_list": None, "pfn_notify": None, "user_data": None}
    plan = plan_of(
        tmp_path,
        context_from_type("c"),
        call("clCreateProgramWithSource", "p", source),
        file("/C:/work/sub/one/x.h"),
        file("/d:/other/y.h"),
        call("clBuildProgram", args=build | {"options": r'-I sub\one -I"d:\other"'}),
    )
    assert set(plan.files) == {"include/C/work/sub/one/x.h", "include/D/other/y.h"}
    assert s.Text(b'-I include/C/work/sub/one -I"include/D/other"') in plan.lanes[0].steps[-1].operands
