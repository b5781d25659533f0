"""The lines behind a reduced kernel always include the true one."""

import pytest

from clmin.kernel.ancestry import Ancestry

HEAD = "kernel void sum(global int *out, global int *in) {\n"
NAMES = {"k": "sum", "a": "out", "b": "in"}


def behind(original, statement, options="", **files):
    ancestry = Ancestry(files | {"": original}, options)
    *_, (_, found) = ancestry.behind(f"kernel void k(global int *a, global int *b) {{ {statement} }}", NAMES)
    return [f"{each.file}:{each.line}" if each.file else each.line for each in found]


@pytest.mark.parametrize(
    ("body", "statement", "expected"),
    [
        ("out[0] = 1;\nout[1] = in[2] + 7;", "a[0] = b[0];", [3]),
        ("out[0] = 1;\nout[1] = in[2] + 7;", "a[0] = 1;", [2, 3]),
        ("/* two\nlines */ out[0] =\n  in[1];", "a[0] = b[0];", [3]),
        ("for (int i = 0; i < in[0]; i++)\n{ out[0] = in[i]; }", "for (; b[0];) {}", [2]),
        ("out[0] = 1;", "a[0] = b[0];", []),
        ("#define AT(i) out[i]\nAT(0) = 5;\nAT(1) = in[0];", "a[0] = b[0];", [4]),
        ("again:\nout[0] = 1;\nbarrier(1);", "again: barrier(1);", [4]),
        # The variable may have been replaced by its value.
        ("int x = in[0];\nout[0] = x;\nout[1] = in[1];", "a[0] = b[0];", [3, 4]),
        ("#define LOAD in[0]\nout[0] = LOAD;\nout[1] = in[1];", "a[0] = b[0];", [3, 4]),
        ("#define JOIN(p, q) p##q\nJOIN(o, ut)[0] = in[0];\nout[1] = in[1];", "a[0] = b[0];", [3, 4]),
    ],
)
def test_statements(body, statement, expected):
    assert behind(HEAD + body + "\n}", statement) == expected


def test_a_macro_from_the_options():
    assert behind(HEAD + "out[0] = LOAD;\n}", "a[0] = b[0];", "-DLOAD=in[0]") == [2]


def test_a_function_that_was_inlined_from_a_header():
    header = "void add(global int *to) {\n  atomic_inc(to);\n}"
    assert behind(HEAD + "add(out);\n}", "atomic_inc(a);", header=header) == ["header:2"]


def test_another_kernel_is_not_searched():
    other = "kernel void other(global int *out, global int *in) { out[0] = in[0]; }\n"
    assert behind(other + HEAD + "out[0] = in[0];\n}", "a[0] = b[0];") == [3]
