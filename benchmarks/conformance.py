"""Records the tests of Khronos's conformance suite that expect a call to be refused, and checks each trace.

A test is built so that it notes each code that it expects in the trace, and goes on whatever it got. It takes
the device to have immutable memory objects, since all refusals in `basic` and `buffers` are of those.
"""

import argparse
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks import cases, table
from clmin.api.constants import error_name
from clmin.api.model import Role
from clmin.check.checker import check_trace
from clmin.check.coverage import unchecked_conditions
from clmin.check.finding import Severity
from clmin.trace.model import Trace
from clmin.trace.reader import read_trace

# For each suite: the files that have such tests or that those need, and the tests' names.
_SUITES = {
    "api": (
        "negative_* test_kernels test_api_consistency test_clone_kernel test_queries",
        "negative_.*|consistency_.*|clone_kernel_with_buf.*|kernel_required_group_size|local_arg_size_zero",
    ),
    "basic": (
        "test_imagearraycopy test_bufferreadwriterect test_enqueue_map test_arrayreadwrite",
        "negative_.*|immutable_.*|enqueue_map_buffer",
    ),
    "events": (
        "test_userevents test_callbacks test_events action_classes",
        "userevents|callback_on_error_.*",
    ),
    "buffers": ("test_buffer_copy", "buffer_(partial_)?copy"),
}
_FLAGS = (
    *("-O0", "-w", "-DCL_TARGET_OPENCL_VERSION=300", "-DCL_NO_EXTENSION_PROTOTYPES"),
    "-DCL_ENABLE_BETA_EXTENSIONS",
    *(f"-DCL_USE_DEPRECATED_OPENCL_{version}_APIS" for version in ("1_0", "1_1", "1_2", "2_0", "2_1", "2_2")),
)
_NOTING = r"""
#include "harness/testHarness.h"
#include "harness/deviceInfo.h"
#include "harness/errorHelpers.h"
#include "harness/kernelHelpers.h"
#define is_extension_available(device, name) \
    (!strcmp(name, "cl_ext_immutable_memory_objects") || is_extension_available(device, name))
#undef test_failure_error_ret
#define test_failure_error_ret(got, due, ...) { \
    char note[64]; \
    snprintf(note, sizeof note, "got %d due %d", (int)(got), (int)(due)); \
    clGetExtensionFunctionAddress(note); }
#undef test_object_failure_ret
#define test_object_failure_ret(object, ...) test_failure_error_ret(__VA_ARGS__)
"""
_COLUMNS = VALID, FALSE, REFUSED, FOUND, UNDEFINED, UNCHECKED, MISSED = (
    *("valid calls", "with a finding", "to be refused", "found"),
    *("found, as undefined", "listed as unchecked", "missed"),
)


def build(cts: Path, headers: Path, suite: str, directory: Path) -> Path:
    common, own = cts / "test_common", cts / "test_conformance" / suite
    (noting := directory / "noting.h").write_text(_NOTING)
    harness = re.findall(r"^ +(\S+\.c(?:pp)?)$", (common / "CMakeLists.txt").read_text(), re.MULTILINE)
    tests = {file for stem in f"{_SUITES[suite][0]} main".split() for file in own.glob(f"{stem}.cpp")}
    objects = []
    for source in (*(common / name for name in harness), *sorted(tests)):
        objects.append(directory / f"{source.parent.name}_{source.stem}.o")
        language = ("c++", "-std=c++17") if source.suffix == ".cpp" else ("cc",)
        includes = (
            f"-I{headers}",
            f"-I{common}",
            f"-I{common}/harness",
            *("-include", noting) * (source in tests),
        )
        if not objects[-1].exists():
            subprocess.run([*language, *_FLAGS, *includes, "-c", source, "-o", objects[-1]], check=True)
    # A driver from conda needs its own, newer, C++ library.
    libraries = ("-static-libstdc++", "-static-libgcc", *cases.LIBRARIES)
    subprocess.run(["c++", *objects, "-o", directory / suite, *libraries], check=True)
    return directory / suite


def refusals(trace: Trace) -> dict[int, int]:
    """Returns, by call id, the code that the test expects, or else the one that the driver gave."""
    due = {call.id: call.error for call in trace.calls if call.failed}
    for place, note in enumerate(trace.calls):
        if (codes := re.fullmatch(r"got (-?\d+) due (-\d+)", note.text("func_name"))) is not None:
            # A wrapper may release its old object between the call and the note.
            earlier = (c for c in trace.calls[place - 1 :: -1] if c.is_opencl and c.status == int(codes[1]))
            meant = next(c for c in earlier if c.function.role is not Role.RELEASE or c.failed)
            due[meant.id] = int(codes[2])
    return due


def judged(trace: Trace) -> Iterator[tuple[str, str]]:
    """Yields the column for each call, with a description of the call."""
    due, findings, unchecked = refusals(trace), check_trace(trace), unchecked_conditions(trace)
    for call in (call for call in trace.calls if call.is_opencl and not call.text("func_name")):
        own = [each for each in findings if each.call_id == call.id]
        shown = [each for each in own if each.severity is not Severity.CAUTION]
        code = error_name(due.get(call.id, 0))
        about = f"line {call.line}: {call.called} {code} {' '.join(each.rule for each in shown)}"
        listed = [*own, *(each for each in unchecked if each.call_id == call.id)]
        if call.id not in due:
            yield from ((column, about) for column in (VALID, *[FALSE] * bool(shown)))
            continue
        yield REFUSED, about
        if any(each.severity is Severity.UNDEFINED for each in shown):
            yield UNDEFINED, about
        elif any(code in each.codes for each in shown):
            yield FOUND, about
        else:
            is_listed = any(code in each.codes or not call.function.has_status for each in listed)
            yield UNCHECKED if is_listed else MISSED, about


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cts", type=Path, help="a checkout of OpenCL-CTS")
    parser.add_argument("headers", type=Path, help="one of OpenCL-Headers")
    parser.add_argument("keep", type=Path, help="a directory for the programs and traces, which are reused")
    parser.add_argument("--driver", type=Path, action="append", required=True, help="an .icd file")
    arguments = parser.parse_args()
    arguments.keep.mkdir(parents=True, exist_ok=True)
    tests = []
    for suite, (_, wanted) in _SUITES.items():
        program = build(arguments.cts, arguments.headers, suite, arguments.keep.resolve())
        names = subprocess.run([program, "--list"], capture_output=True, text=True).stdout.split()
        tests += [(program, name) for name in names if re.fullmatch(wanted, name)]
    table.heading(f"{len(tests)} tests on", *_COLUMNS)
    remarks = []
    for icd in arguments.driver:
        tally, place = Counter[str](), arguments.keep.resolve() / re.sub(r"\W", "_", str(icd))
        for program, name in tests:
            if not (path := place / name / "trace.jsonl").exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                command = [sys.executable, "-m", "clmin", "record", "-o", path, "--", program, name]
                subprocess.run(command, env=cases.on_driver(icd, place), capture_output=True)
            for column, about in judged(read_trace(path)):
                tally[column] += 1
                remarks += [f"{column}: {path}, {about}"] * (column in (FALSE, MISSED))
        table.row(str(icd), *(str(tally[column]) for column in _COLUMNS))
    print("", *remarks, sep="\n")


if __name__ == "__main__":
    main()
