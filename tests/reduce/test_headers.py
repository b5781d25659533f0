from clmin.reduce.passes import headers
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
