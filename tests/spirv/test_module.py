"""Reading modules, and each kind of edit."""

import random
import re
import struct

import pytest

from clmin.kernel.spirv import elements, names, tools
from clmin.kernel.spirv.liveness import root_names, without_roots
from clmin.kernel.spirv.module import Instruction, read_module
from clmin.kernel.spirv.opcodes import Op
from clmin.kernel.spirv.reduce import Demands, reductions
from clmin.offers import accepted
from tests.spirv.modules import assembled, needs_tools

pytestmark = needs_tools
SETTLING = Demands(frozenset({"settle_accounts"}))


def reduced(module, fails, demands=SETTLING, may_change_results=True):
    """Returns the result, and all that was offered."""
    offered = []
    offers = reductions(module, demands, may_change_results)
    return [module, *accepted(offers, lambda each: offered.append(each) or fails(each))][-1], offered


def body(module):
    return re.findall(r"Op(\w+)", tools.disassembly(module.data).partition("OpLabel")[2])


def test_ids_are_where_the_disassembler_finds_them():
    module = assembled()
    lines = tools.disassembly(module.data, "--raw-id", "--no-header").splitlines()
    for instruction, line in zip(module.instructions, lines, strict=True):
        ids = [*filter(None, [instruction.result]), *module.operands(instruction)]
        assert instruction.op == Op.ENTRY_POINT or ids == list(map(int, re.findall(r"%(\d+)", line))), line


def test_a_module_is_written_back_in_its_own_byte_order():
    little = assembled().data
    big = struct.pack(f">{len(little) // 4}I", *struct.unpack(f"<{len(little) // 4}I", little))
    assert (list(read_module(big).kernels), read_module(big).data) == (
        ["settle_accounts", "audit_books"],
        big,
    )


@pytest.mark.parametrize("end", [0, 4, 22, 24, -4])
def test_a_truncated_module_is_not_read(end):
    assert read_module(assembled().data[:end]) is None


def test_string_literals_keep_only_their_length_and_conversions():
    blank = names.with_blank_literals(assembled())
    assert [data for _, data in names.string_literals(blank)] == [b"xxxx%d\0"]
    bytes_left = {
        each.word(2) for each in blank.having(Op.CONSTANT) if blank.type_of(each.result).word(1) == 8
    }
    assert (bytes_left, tools.objection_to(blank.data)) == (set(b"x%d\0"), "")


def test_an_unknown_instruction_keeps_what_it_may_refer_to():
    module = assembled()
    fee = next(result for result, name in module.linked_names(False).items() if name == "hidden_fee")
    extended = module.with_instructions(
        (*module.instructions[:-2], Instruction(6999, (fee,)), *module.instructions[-2:])
    )
    left = without_roots(extended, ["settle_accounts", "hidden_fee"])
    assert (root_names(left), len(left.functions), fee in left.functions) == (["audit_books"], 2, True)


def test_only_the_failing_instruction_is_left_after_few_builds():
    result, offered = reduced(assembled(), lambda each: any(each.having(Op.BIT_COUNT)))
    assert body(result) == ["BitCount", "Store", "Return", "FunctionEnd"]
    assert len(result.kernels["settle_accounts"].parameters) == 1
    assert len(offered) <= 20


def test_where_results_may_not_change_only_the_structure_is_simplified():
    result, _ = reduced(assembled(), lambda each: True, may_change_results=False)
    ops = body(result)
    assert (len(result.functions), ops.count("Store"), ops.count("BranchConditional")) == (1, 2, 2)
    assert "Variable" not in ops


@pytest.mark.parametrize("seed", range(4))
def test_edits_are_valid_and_defined_without_the_validator(seed, monkeypatch):
    monkeypatch.setattr(tools, "is_as_valid", lambda candidate, original: True)
    chance = random.Random(seed)
    _, offered = reduced(assembled(), lambda each: chance.random() < seed / 8)
    assert len(offered) > 10
    assert {(tools.objection_to(each.data), any(each.having(Op.UNDEF))) for each in offered} == {("", False)}


def test_no_edit_makes_a_loop_endless():
    _, offered = reduced(assembled(), lambda each: False)
    for each in offered:
        steps = [add for add in each.having(128) if each.definition(add.word(3)).word(2) == 1]
        assert bool(steps) >= ("ULessThan" in body(each))


def test_a_variable_that_loses_its_store_starts_at_zero():
    _, offered = reduced(assembled(), lambda each: False)
    starts = {
        each.definition(v.word(3)) for each in offered for v in each.having(Op.VARIABLE) if v.word(2) == 7
    }
    assert {(start.op, start.word(2)) for start in starts if start.op} == {(Op.CONSTANT, 0)}


def test_damaged_modules_raise_nothing(monkeypatch):
    monkeypatch.setattr(tools, "objection_to", lambda data: "unknown")
    monkeypatch.setattr(tools, "optimised", lambda data, *passes: data)
    whole, chance, readable = assembled(), random.Random(0), 0
    for _ in range(40):
        damaged = list(whole.instructions)
        for place in chance.sample(range(len(damaged)), 3):
            words = [
                chance.randrange(whole.bound) if chance.random() < 0.3 else w for w in damaged[place].words
            ]
            op = chance.choice([damaged[place].op, chance.choice(list(Op))])
            damaged[place] = Instruction(op, tuple(words[: chance.choice([1, 2, 99])]))
        if module := read_module(whole.with_instructions(damaged).data):
            readable += 1
            assert names.with_blank_literals(
                names.with_blank_text(names.without_debug_information(module))
            ).data
            assert all(elements.content_in_module(module, "", kernel, 1) for kernel in module.kernels)
            assert names.texts_in(module)
            reduced(module, lambda each: chance.random() < 0.6)
    assert readable > 10
