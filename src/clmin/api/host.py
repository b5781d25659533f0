"""What the application did between calls. Having these as calls lets every pass delete them too."""

from dataclasses import replace

from clmin.api import parameters as p
from clmin.api.model import Access, Function, Param, Role


def _step(name: str, *params: Param) -> Function:
    return Function(f"host.{name}", Role.HOST, params)


_DATA = p.host("data", Access.READ, "")
WRITE = _step("write", p.svm("to", Access.WRITE), _DATA)
READ = _step("read", p.svm("from", Access.READ, "bytes size"), p.SIZE)
_HOW = (*map(p.string, ("type", "tolerance")), *map(p.optional_string, ("slack", "constants")))
_OTHER = replace(p.svm("other"), is_optional=True)  # where the expected values are, if not in `data`
EXPECT = _step("expect", p.svm("from", Access.READ), _DATA, *_HOW, _OTHER)
EXPECT_OUTPUT = _step("expect_output", p.string("line"), p.optional_string("pattern"))
EXPECT_STEADY = _step("expect_steady", p.uint("milliseconds"))
EXPECTATIONS = (EXPECT, EXPECT_OUTPUT, EXPECT_STEADY)
FILE = _step("file", p.string("path"), p.string("cwd"), _DATA)
SET = _step("set", p.string("what"), p.string("name"), p.string("value"))
SLEEP = _step("sleep", p.uint("milliseconds"))
# Memory that was lent to the driver is gone. A replay keeps it, unless it has guard pages.
FREE = _step("free", p.svm("memory"))
FREE_IN_TRANSFER = _step("free_in_transfer", p.QUEUE)
# A call of an extension function that the table lacks. A replay leaves it out.
UNRECORDED = _step("unrecorded", p.string("function"))
CALLBACK, UNLOAD, EXIT, TEARDOWN = map(_step, ("callback", "unload", "exit", "teardown"))

EXIT_MARKS = (UNLOAD, EXIT, TEARDOWN)
ALL = (
    WRITE,
    READ,
    *EXPECTATIONS,
    FILE,
    SET,
    SLEEP,
    FREE,
    FREE_IN_TRANSFER,
    CALLBACK,
    UNRECORDED,
    *EXIT_MARKS,
)
