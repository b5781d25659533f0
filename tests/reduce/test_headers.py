from clmin.reduce.passes import headers, source
from clmin.trace.model import source_text
from tests.check import traces as t
from tests.reduce.harness import shrunk


def header(path, text):
    return t.call("host.file", path=path, cwd="/", data={"size": len(text), "hex": text.encode().hex()})


def test_a_header_that_another_includes_is_renamed_there_too_and_takes_no_used_name():
    lines = [header("/include/h1.h", '#include "inner.h"'), header("/include/inner.h", "int a;")]
    outer, inner = shrunk(lines, lambda trace: True, headers.anonymise_headers).calls[-2:]
    assert (outer["data"].content(), inner.text("path")) == (b'#include "h2.h"', "/include/h2.h")


def test_an_embedded_header_is_renamed():
    compiling = t.call("clCompileProgram", input_headers=["program"], header_include_names=["acme/units.h"])
    lines = [t.source("#include <acme/units.h>"), compiling]
    program, build = shrunk(lines, lambda trace: True, headers.anonymise_headers).calls[-2:]
    assert (source_text(program), build["header_include_names"]) == ("#include <d1/h2.h>", (b"d1/h2.h",))


def test_names_that_programs_share_change_together_and_take_no_used_name():
    lines = [
        t.source("#define GAIN 3\nint boost(int); int needed;", "header"),
        t.source("int f1; int boost(int x) { return x * GAIN + needed; }"),
        t.call("clCompileProgram", input_headers=["header"], header_include_names=["h1.h"]),
    ]
    result = shrunk(
        lines, lambda trace: "needed" in source_text(trace.calls[-2]), source.anonymise_shared_names
    )
    assert list(map(source_text, result.calls[-3:-1])) == [
        "#define M1 3\nint f2(int); int needed;",
        "int f1; int f2(int x) { return x * M1 + needed; }",
    ]
