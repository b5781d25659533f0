"""The calls follow an edit of their program's source, and of no other."""

from clmin.kernel.edit import Edit
from clmin.reduce.passes.source import TracedSource, anonymise_source, program_ids
from tests.check import traces as t
from tests.reduce.harness import has, named, shrunk


def programs(*lines):
    trace = t.trace_of(list(lines))
    return [TracedSource(trace, program_id) for program_id in program_ids(trace)]


def test_arguments_of_a_clone_follow_a_dropped_parameter():
    (program,) = programs(
        t.kernel("kernel void f(global int *p, global int *r) {}"),
        t.call("clCloneKernel", "twin", source_kernel="k"),
        t.argument("a", 0, kernel="twin"),
        t.argument("b", 1, kernel="twin"),
    )
    trace = program.edited(Edit("kernel void f(global int *r) {}", "", dropped=(("f", 0),)))
    (argument,) = named(trace, "SetKernelArg")
    assert (argument.number("arg_index"), argument.object("arg_value")) == (0, "b")


def test_a_linked_programs_kernels_belong_to_its_parts_and_their_headers():
    text = "kernel void f() {}"
    header, part, unrelated = programs(
        *(t.source(text, "header"), t.source('#include "h.h" // f', "part"), t.source(text, "unrelated")),
        t.call("clCompileProgram", program="part", input_headers=["header"], header_include_names=["h.h"]),
        t.call("clLinkProgram", "whole", input_programs=["part"]),
        t.call("clCreateKernel", "k", program="whole", kernel_name="f"),
    )
    assert (header.kernels, part.kernels, unrelated.kernels) == ({"f"}, {"f"}, set())


def test_the_options_of_an_empty_program_are_scrubbed_too():
    trace = shrunk([t.source(""), t.build("secret", errcode=-11)], has("BuildProgram"), anonymise_source)
    assert trace.calls[-1].text("options") == "xxxxxx"
