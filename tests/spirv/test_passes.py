"""The passes over modules, with a predicate in place of a driver."""

import pytest

from clmin.check.flow import Flow
from clmin.check.il import il_programs
from clmin.kernel.elements import Content, Element
from clmin.kernel.spirv import names, tools
from clmin.kernel.spirv.liveness import root_names
from clmin.kernel.spirv.opcodes import Op
from clmin.reduce.passes.il import reduce_modules, scrub_modules
from clmin.reduce.search import AFTER_A_STOP, search
from clmin.render.privacy import remaining
from tests.check import traces as t
from tests.reduce.harness import named, reducer_for, shrunk
from tests.spirv.modules import LEDGER, PRIVATE_WORDS, assembled, from_il, needs_tools, settling, specialise

pytestmark = needs_tools
IMPORTER = """OpCapability Addresses
OpCapability Linkage
OpCapability Kernel
OpMemoryModel Physical64 OpenCL
OpDecorate %fee LinkageAttributes "hidden_fee" Import
OpDecorate %other LinkageAttributes "vendor_magic" Import
OpDecorate %caller LinkageAttributes "pay" Export
%int = OpTypeInt 32 0
%type = OpTypeFunction %int %int
%fee = OpFunction %int None %type
%a = OpFunctionParameter %int
OpFunctionEnd
%other = OpFunction %int None %type
%b = OpFunctionParameter %int
OpFunctionEnd
%caller = OpFunction %int None %type
%c = OpFunctionParameter %int
%start = OpLabel
%d = OpFunctionCall %int %fee %c
%e = OpFunctionCall %int %other %d
OpReturnValue %e
OpFunctionEnd"""


def module(trace):
    return next(il_programs(trace)).module


def leaks(trace):
    return [word for word in PRIVATE_WORDS for each in il_programs(trace) if word in each.module.data]


def kernel_names(trace):
    return [call.text("kernel_name") for call in named(trace, "clCreateKernel")]


@pytest.mark.parametrize(
    "function", ["clCreateProgramWithIL", "clCreateProgramWithILKHR", "clCreateProgramWithBinary"]
)
def test_one_replay_takes_out_names_and_other_kernels(function):
    reducer = reducer_for(
        t.trace_of(settling(from_il(assembled().data, function=function))), lambda trace: True
    )
    reducer.run(scrub_modules)
    assert (reducer.tester.runs, leaks(reducer.best), kernel_names(reducer.best)) == (1, [], ["k1"])
    assert (root_names(module(reducer.best)), tools.objection_to(module(reducer.best).data)) == (["k1"], "")


def test_a_stopped_run_scrubs_without_the_tools(monkeypatch):
    reducer = reducer_for(t.trace_of(settling(from_il(assembled().data))), lambda trace: True)
    monkeypatch.setattr(tools, "VALIDATOR", "no-such-validator")
    tools.objection_to.cache_clear()
    search(reducer, AFTER_A_STOP)
    tools.objection_to.cache_clear()
    assert (leaks(reducer.best), list(module(reducer.best).kernels)) == ([], ["k1"])


def test_debug_information_that_the_failure_needs_stays_without_its_text():
    best = shrunk(
        settling(from_il(assembled().data)), lambda trace: any(module(trace).having(Op.LINE)), scrub_modules
    )
    assert (leaks(best), tools.objection_to(module(best).data)) == ([], "")


def test_a_name_whose_length_matters_keeps_only_that():
    best = shrunk(
        settling(from_il(assembled().data)), lambda trace: len(kernel_names(trace)[0]) > 9, scrub_modules
    )
    assert (leaks(best), kernel_names(best)) == ([], ["x" * len("settle_accounts")])


def test_a_name_that_must_stay_is_listed():
    lines = settling(from_il(assembled().data))
    best = shrunk(lines, lambda trace: kernel_names(trace) == ["settle_accounts"], scrub_modules)
    assert next(remaining(best)).endswith("instructions, with the names and strings settle_accounts")


def test_a_build_failure_keeps_the_kernel_that_it_needs():
    lines = [from_il(assembled().data), t.build()]
    best = shrunk(lines, lambda trace: any(module(trace).having(Op.EXT_INST)), scrub_modules)
    assert (root_names(module(best)), names.texts_in(module(best))) == (["k2"], ["k2", "xxxx "])


def test_linked_modules_are_renamed_together():
    lines = [from_il(assembled().data), from_il(assembled(IMPORTER).data, "second")]
    best = shrunk(
        lines, lambda trace: all(each.module.functions for each in il_programs(trace)), scrub_modules
    )
    first, second = (each.module for each in il_programs(best))
    assert (root_names(first), list(second.linked_names(True).values())) == (["f1"], ["f1", "vendor_magic"])


def test_arguments_and_constants_go_with_their_calls():
    lines = settling(from_il(assembled().data), specialise(7, 5), specialise(8, 2))

    def multiplies_by_the_rate(trace):
        is_set = 7 in [call.number("spec_id") for call in named(trace, "Specialization")]
        return is_set and "OpIMul" in tools.disassembly(module(trace).data)

    best = shrunk(lines, multiplies_by_the_rate, reduce_modules)
    assert [(call.number("arg_index"), call.object("arg_value")) for call in named(best, "SetKernelArg")] == [
        (0, "out")
    ]
    assert [call.number("spec_id") for call in named(best, "Specialization")] == [7]


def test_element_types_come_from_the_signature():
    reads = [t.read(name, size=32) for name in ("spare", "in", "out")]
    trace = t.trace_of([settling(from_il(assembled(LEDGER).data)), reads])
    assert [Flow(trace).read_by(call.id) for call in trace.calls[-3:]] == [
        Content(Element("float", is_padded=True), "settle_accounts"),
        Content(Element("int")),
        Content(Element("int"), "settle_accounts"),
    ]
