"""clmin and C-Vise on the kernels of two real compiler crashes. Needs Mesa's Clover, ffmpeg and piglit.

    python -m benchmarks.kernels

clmin is timed for the whole of `clmin shrink`. C-Vise gets the kernel alone, and is timed until it first has
its final number of tokens. Its test is the same signal and, for an assertion, the same text.
"""

import argparse
import json
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from benchmarks import cases, peers, table
from clmin.kernel.parse.tokens import count_tokens
from clmin.trace.model import source_text
from clmin.trace.reader import read_trace

_CLOVER = "/etc/OpenCL/vendors/mesa.icd"
_FFMPEG = (
    "ffmpeg -nostdin -v error -init_hw_device opencl=o:0.0 -filter_hw_device o -f lavfi "
    "-i testsrc=s=320x240:d=1 -vf format=yuv420p,hwupload,avgblur_opencl,hwdownload,format=yuv420p -f md5 -"
)
_PIGLIT = "{0}/bin/cl-program-tester {0}/tests/cl/program/execute/calls-large-struct.cl"
_BUILDER = """#include "{setup}"
#include <stdio.h>
static char buffer[1 << 20];
int main(void)
{{
    const char *text = buffer;
    fread(buffer, 1, sizeof buffer - 1, stdin);
    create_context();
    program = clCreateProgramWithSource(context, 1, &text, NULL, NULL);
    clBuildProgram(program, 1, &device, {options}, NULL, NULL);
}}
"""


def _environment(directory: Path) -> dict[str, str]:
    return cases.environment(directory, _CLOVER) | {"LP_CL": "1"}


def _task(trace_path: Path, par: int, env: Mapping[str, str]) -> peers.Task:
    calls, directory = read_trace(trace_path).calls, trace_path.parent
    build = next(call for call in calls if call.in_flight and call.name == "clBuildProgram")
    kernel, builder = directory / "kernel.cl", directory / "builder.c"
    kernel.write_text(next(source_text(call) for call in calls if call.returned == build.object("program")))
    options = json.dumps(build.text("options"))
    builder.write_text(_BUILDER.format(setup=cases.PROGRAMS / "setup.h", options=options))
    program = cases.compile_c(builder)
    crash = subprocess.run([program], input=kernel.read_text(), env=env, capture_output=True, text=True)
    if crash.returncode >= 0:
        raise RuntimeError("the kernel alone does not crash the compiler")
    run = f"timeout -s KILL 20 {shlex.quote(str(program))} <kernel.cl >output 2>&1"
    test = f"{run}; [ $? = {128 - crash.returncode} ]"
    if assertion := re.search(r"Assertion .* failed", crash.stderr):
        test += f" && grep -qF {shlex.quote(assertion[0])} output"
    return peers.Task(kernel, test, count_tokens, par)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=("ffmpeg", "piglit"), default=["ffmpeg", "piglit"])
    parser.add_argument("--piglit", default="/usr/lib/x86_64-linux-gnu/piglit", metavar="DIRECTORY")
    peers.add_options(parser, ("cvise",))
    options = parser.parse_args()
    programs = peers.installed(options)
    commands = {"ffmpeg": _FFMPEG, "piglit": _PIGLIT.format(shlex.quote(options.piglit))}
    table.heading("case", "tool", "seconds", "replays", "tokens before", "tokens", "end")
    for case in options.cases:
        command = shlex.split(commands[case])
        if not shutil.which(command[0]):
            table.row(case, "", "", "", "", "", "not installed")
            continue
        with tempfile.TemporaryDirectory(prefix="clmin-benchmark-", ignore_cleanup_errors=True) as name:
            directory = Path(name)
            env = _environment(directory)
            trace = cases.record(command, directory, env)
            ours = cases.median_shrink(trace, directory / "repro", env, options.jobs)
            task = _task(trace, count_tokens(cases.kernel_source(read_trace(ours.trace))), env)
            before = count_tokens(task.source.read_text())
            table.row(
                case, "clmin", f"{ours.seconds:.1f}", ours.result["replays"], before, task.par, "finished"
            )
            for peer, program in programs.items():
                place = directory / peer
                run = partial(peers.run_peer, peer, program, task, place, _environment(place), options)
                attempt = peers.remembered(
                    options.keep, f"{peer} -j{options.jobs} {case}", peers.Attempt, run
                )
                tokens = count_tokens(attempt.text)
                table.row(case, peer, f"{attempt.seconds:.1f}", attempt.tests, before, tokens, attempt.ended)


if __name__ == "__main__":
    main()
