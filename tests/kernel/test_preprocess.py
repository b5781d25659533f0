import pytest

from clmin.kernel.scrub.preprocess import flatter_versions
from clmin.offers import first_of
from tests.kernel.host import Host, containing, words

FILES = {
    "inc/a.h": b'#ifndef A_H\n#define A_H\n#include "sub/b.h"\nint a;\n#endif',
    "inc/sub/b.h": b'#pragma once\n#include "../a.h"\nint b; // \xff',
    "loop.h": b'#include "loop.h"',
}


def flattened(text, options="", fails=lambda text: True):
    host = Host(text, fails, options)
    host.follow(first_of(flatter_versions(text, options, FILES), 1))
    return host


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a /* b */ c // d", "a c"),
        ("#define A B + A\n#define B 1\nA", "1 + A"),
        ("#define F(x, y) x ## y #x\nF(a, 1) F(, b) F", 'a1 "a" b "" F'),
        ("#define P(f, ...) p(f, ## __VA_ARGS__)\nP(a) P(a, b, (c, d))", "p(a) p(a, b, (c, d))"),
        ("#define f(a) a*g\n#define g(a) f(a)\nf(2)(9)", "2*9*g"),
        ("#define A 1\nA\n#undef A\nA", "1 A"),
        ("#if 0\n#if 1\na\n#endif\n#elif -7 / 2 == -3 && (1 ? 010 : 0) == 0x8u\nb\n#else\nc\n#endif", "b"),
        ("#define A B\n#if defined(A) && !defined C\na\n#endif", "a"),
        ('#define N 4\n#line 3 "secret"\n#pragma unroll N\nfor', "#pragma unroll 4\nfor"),
        ('#include "inc/a.h"\n#include "inc/sub/b.h"', "int b; int a;"),
        ("#define S(x) #x\n#define T(x) S(x)\n#define DIR inc\n#include T(DIR/a.h)", "int b; int a;"),
        ("#if __OPENCL_C_VERSION__ >= CL_VERSION_1_2\nM_PI\n#endif", "M_PI"),
    ],
)
def test_flattens_in_one_edit(text, expected):
    host = flattened(text)
    assert (words(host.text), len(host.tried)) == (words(expected), 1)


def test_drops_the_options_that_it_has_applied():
    host = flattened("#include <a.h>\nN F(2)", '-I inc -D N=3 -w -DF(x)="x + 1" -I ')
    assert (words(host.text), host.options) == (words("int b; int a; 3 2 + 1"), "-w -I ")


def test_tries_the_other_side_of_a_drivers_macro():
    host = flattened("#ifdef __VENDOR__\na\n#else\nb\n#endif", fails=containing("a"))
    assert words(host.text) == "a"


def test_falls_back_to_what_holds_on_any_driver():
    text = "#include <a.h>\n#if 0\nc\n#elif __X__ == 7\n#define D\n#endif\n#ifdef D\nd\n#endif"
    host = flattened(text, "-Iinc -DE", containing("== 7"))
    expected = "#define A_H\nint b; int a;\n#if __X__ == 7\n#define D\n#endif\n#ifdef D\nd\n#endif"
    assert (words(host.text), host.options) == (words(expected), "-DE")


def test_reads_only_the_given_files(tmp_path):
    (tmp_path / "other.h").write_text("secret")
    host = flattened(f'#include "{tmp_path}/other.h"\n#include <other.h> // c', f"-I {tmp_path}")
    assert "secret" not in host.text
    assert host.options == f"-I {tmp_path}"


@pytest.mark.parametrize(
    "text",
    [
        "#if 1\n",
        "#endif\n",
        "#if\n#endif\n",
        "#if (1\n#endif\n",
        "#define\n",
        "#include\n",
        "#ifdef\n#endif\n",
    ],
)
def test_malformed_directives_lose_only_comments(text):
    assert "remark" not in flattened(text + "a // remark").text


DOUBLING = "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(40))


@pytest.mark.parametrize("text", ['#include "loop.h"\na', f"{DOUBLING}M40"], ids=["inclusion", "expansion"])
def test_text_that_never_ends_is_left_to_the_driver(text):
    assert words(flattened(text).text) == words(text)


def test_offers_nothing_for_flat_source():
    assert not flattened("kernel void k() {}", "-w").tried
