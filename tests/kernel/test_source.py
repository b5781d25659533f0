"""What the one reader tells about a text."""

import pytest

from clmin.kernel.parse.literals import read_number
from clmin.kernel.parse.options import option_macros
from clmin.kernel.parse.reachability import only_kernels
from clmin.kernel.parse.signatures import required_size
from clmin.kernel.parse.source import parse
from tests.kernel.host import words


def test_directives():
    text = '#include <a/b.h>\n// #include "c.h"\n#define F(x) x + y\n#define G (z)\n#if A\nw\n#endif\n"s"'
    source = parse(text)
    assert [text[path.start : path.end] for path in source.includes] == ["a/b.h"]
    assert source.macros == {"F": {"(", "x", ")", "+", "y"}, "G": {"(", "z", ")"}}
    assert [each.macro for each in source.directives.values() if each.takes_arguments] == ["F"]
    assert source.texts(sorted(source.conditional)) == ["#if A", "w"]
    assert {"include", "y", "w"} <= source.words and source.words.isdisjoint("cs")


def test_macros_of_options():
    assert option_macros('-w -DA -D B="c + 1" -UD') == {"A": {"1"}, "B": {"c", "+", "1"}}


@pytest.mark.parametrize(
    ("text", "expected"),
    [("10", (10, "")), ("010", (8, "")), ("0x1Ful", (31, "ul")), ("1e3f", (None, "f")), ("3rd", None)],
)
def test_numbers(text, expected):
    assert read_number(text) == expected


@pytest.mark.parametrize(
    ("sizes", "expected"), [("4, 0x2, 1u", (4, 2, 1)), ("N, 1, 1", None), ("2 * 2, 1, 1", None), ("4", None)]
)
def test_required_size(sizes, expected):
    source = parse(f"kernel __attribute__((reqd_work_group_size({sizes}))) void k() {{}}")
    assert required_size(source, "k") == expected


def test_only_kernels_keeps_all_that_is_not_an_unreached_function():
    kept = """
        #define CALL by_macro()
        constant int unused = 1;
        void by_macro() {}
        void used() {}
        kernel void k(int other) { used(); g(other); }
    """
    gone = "int f(); int f() {\n#define INSIDE\n} kernel void other() { int a = f(); used(); }"
    assert words(only_kernels(kept + gone, ["k"])) == words(kept + "#define INSIDE")
