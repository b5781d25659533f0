"""Each decision of the audit, with a word that it catches and one that it lets pass."""

import functools
import struct
from dataclasses import replace

import pytest

from clmin.failure.mismatch import Mismatch
from clmin.output.audit import audit, private_words
from clmin.render.result import Control, OtherDriver, Result, Runs
from clmin.replay.outcome import Frame
from clmin.trace.failure import KERNEL_CODE, Failure, FailureKind
from clmin.trace.model import Description, Trace, new_setting
from tests.check import traces as t
from tests.spirv.modules import from_il

SECRET = "quokka"
EMPTY = Trace(())
IN_REPORT = {"report.md": SECRET.encode()}


def crash(**facts):
    return Failure(FailureKind.SIGNAL, **facts)


@functools.cache
def with_code(text):
    return t.trace_of([t.source(text)])


def audited(private=SECRET, sent=EMPTY, files=None, **fields):
    """`private` is a recording, or the one argument of its command."""
    recording = private if isinstance(private, Trace) else Trace((), command=(private,))
    usual = {"calls_before": 0, "calls_after": 0, "replays": 0, "seconds": 0, "fault": "unknown"}
    usual |= {"failure": crash(), "repro_c": Runs(), "repro_py": Runs()}
    return audit(private_words(recording), sent, Result(**usual | fields), files or {})


def found(*arguments, **keywords):
    return list(audited(*arguments, **keywords).names)


def test_the_words_of_code_command_and_variables_are_private_in_that_order():
    recording = replace(
        with_code("int wombat;"), command=("-Dquokka", "dingo"), environment={"NUMBAT": "bilby"}
    )
    outcome = audited(recording, files={"a": b"bilby NUMBAT dingo quokka wombat"})
    assert outcome.names == ("wombat", "quokka", "dingo", "NUMBAT", "bilby")
    assert (outcome.searched, outcome.found) == (5, 5)


@pytest.mark.parametrize("word", ["get_global_id", "clFinish", "q", "1234", "xxxx", "k1234", "u8", "include"])
def test_a_word_that_says_nothing_is_not_private(word):
    assert audited(word).searched == 0


@pytest.mark.parametrize("word", ["qq", "k12345", "q12", "includes"])
def test_any_other_word_is(word):
    assert audited(word).searched == 1


def test_a_long_name_is_cut_and_stray_bytes_are_spelled_out():
    assert found("q" * 80, with_code("q" * 80)) == ["q" * 80]
    assert found("q" * 81, with_code("q" * 81)) == ["q" * 80 + "…"]
    assert found("quo\udce9", files={"a": b"quo\xe9"}) == ["quo\\udce9"]


def test_all_are_counted_and_the_first_hundred_named():
    names = [f"quokka{number}" for number in range(101)]
    outcome = audited(" ".join(names), with_code(" ".join(names)))
    assert (outcome.found, list(outcome.names)) == (101, names[:100])


@pytest.mark.parametrize(
    ("word", "files", "is_found"),
    [
        ("quok", {"a.c": b"quok"}, True),
        ("quo", {"a.c": b"quo"}, False),
        (SECRET, {"include/quokka.h": b""}, True),
        (SECRET, {"a.c": b"_a_quokka"}, True),
        ("quokk", {"a.c": b"_a_quokk_b"}, False),
        ("quokkas", {"a.c": b"_a_quokka_b"}, False),
        (SECRET, {"a.c": b'"' + SECRET.encode().hex().encode() + b'"'}, True),
        *((SECRET, {name: b"\0quokka\0"}, True) for name in ("data-1.bin", "t.blobs/1", "module-1.spv")),
        *(("quokk", {name: b"\0quokk\0"}, False) for name in ("data-1.bin", "t.blobs/1", "module-1.spv")),
        ("quokk", {"notdata-1.bin.c": b"\0quokk\0"}, True),
        ("failure", {"data-1.bin": b"failure"}, True),
    ],
)
def test_a_word_counts_if_it_is_too_long_to_be_there_by_chance(word, files, is_found):
    assert found(word, files=files) == [word] * is_found


def test_a_word_that_is_found_whole_is_not_searched_for_shorter_ones():
    assert found("quokka quokka_rows", files={"a.c": b"quokka_rows"}) == ["quokka_rows"]


def test_words_that_start_alike_are_each_found_inside_others():
    assert found("quokkas quokkaville", files={"a.c": b"_quokkas _quokkaville"}) == ["quokkas", "quokkaville"]


@pytest.mark.parametrize("word", ["failure", "FAILURE", "buffer12", "sha256", "TYPE_ALL", "UNORM_SHORT"])
def test_a_word_of_clmins_own_counts_only_in_what_the_trace_carries(word):
    assert found(word, files={"a.c": f"{word} _in_{word}_q".encode()}) == []
    assert found(word, with_code(word)) == [word]


def test_nothing_is_found_inside_a_word_of_the_language():
    assert found("char16_sat", files={"a.c": b"convert_uchar16_sat_rtn"}) == []
    assert found("char16_sat", files={"a.c": b"qonvert_uchar16_sat_rtn"}) == ["char16_sat"]


def test_what_was_carried_is_judged_once_and_in_its_context():
    assert found("wzyx", with_code("a.wzyx"), {"a.c": b"a.wzyx"}) == []
    assert found("wzyx", with_code("int wzyx"), {"a.c": b"int wzyx"}) == ["wzyx"]
    named = t.trace_of([t.source(""), t.build(), t.call("clCreateKernel", "k", kernel_name="a_quokka")])
    assert found(SECRET, named, {"a.c": b"a_quokka"}) == []


def test_the_pattern_is_carried():
    assert found("size", failure=Failure(FailureKind.CUSTOM, pattern="size")) == ["size"]


def test_a_variables_name_counts_unless_it_is_a_drivers():
    for name, names in (("QUOKKA", ["QUOKKA"]), ("POCL_QUOKKA", [])):
        assert found(name, files={"a.c": name.encode()}, environment={name: "1"}) == names
    assert found("size", environment={"size": "1"}) == ["size"]


def test_a_variables_value_counts_unless_it_names_the_device():
    described = Trace((), descriptions={"platform": Description(), "device": Description(name="size 15")})
    assert found("size", environment={"POCL_X": "size"}) == ["size"]
    assert found("size", environment={"POCL_X": "-Dsize"}) == ["size"]
    assert found("size", described, environment={"POCL_X": "size"}) == []
    assert found("Dquokka", files={"a.c": b"-Dquokka"}, environment={"POCL_X": "-Dquokka"}) == []


@pytest.mark.parametrize(
    "says_it",
    [
        {"system": {"Platform": SECRET}},
        *(
            {"failure": crash(**{field: SECRET})}
            for field in ("module", "signal", "code", "message", "diagnostic")
        ),
        {"build_log": f"no {SECRET} here"},
        {"control": Control(SECRET, True)},
        {"mismatch": Mismatch("data", 1, 2, reference=SECRET)},
        {"other_drivers": (OtherDriver("", "", SECRET, ""),)},
        {"backtrace": (Frame(SECRET, 0, "", ""),)},
        {"backtrace": (Frame("libdriver.so", 0, "", SECRET),)},
        {"sent": Trace((), descriptions={"device": Description(driver_version=SECRET, type=2)})},
        {"sent": Trace((new_setting(0, "env", SECRET, "1"),))},
        {"sent": Trace((new_setting(0, "locale", "", SECRET),))},
    ],
)
def test_a_word_that_the_system_uses_of_itself_does_not_count(says_it):
    assert found(files=IN_REPORT) == [SECRET]
    assert found(files=IN_REPORT, **says_it) == []


@pytest.mark.parametrize(
    ("word", "says_it"),
    [
        (SECRET, {"backtrace": (Frame(KERNEL_CODE, 0, "", SECRET),)}),
        *((SECRET, {"failure": crash(message=f"no {mark}{SECRET}{mark}")}) for mark in "'\"`"),
        *((word, {"build_log": f"no {word}"}) for word in ("quokka_rows", "quokkaRows", "quokka2")),
    ],
)
def test_a_word_that_the_driver_only_quotes_does(word, says_it):
    assert found(word, files={"report.md": word.encode()}, **says_it) == [word]


def test_a_disassembly_is_excused_only_beside_its_module():
    listing = {"module-1.spvasm": SECRET.encode()}
    assert found(files=listing) == [SECRET]
    assert found(files=listing | {"module-1.spv": b""}) == []
    assert found(files={"other": b"", "otherasm": SECRET.encode()}) == [SECRET]


def test_the_standard_strings_of_a_carried_module_do_not_count_as_data():
    name = b"SPV_KHR_no_integer_wrap_decoration\0\0"
    module = struct.pack("<6I", 0x07230203, 0x10000, 0, 1, 0, (1 + len(name) // 4) << 16 | 10) + name
    files = {"module-1.spv": module}
    assert found("integer_wrap", files=files) == ["integer_wrap"]
    assert found("integer_wrap", t.trace_of([from_il(module)]), files) == []
