"""Bury a failing program from tests/programs in a long, valid OpenCL workload.

The result is one self-contained C file with one call a line, so that reducers of text get the same job
as clmin does, in the form that suits them best.

    python tests/programs/workload.py tests/programs/subbuffer_copy_rect.c --calls 10000 > app.c
    python tests/programs/workload.py tests/programs/subbuffer_copy_rect.c --calls 1000 --repeat 100 > app.c
"""

import argparse
import random
import re
from collections.abc import Callable
from pathlib import Path

INDENT = "    "
POOL_SIZE = 12
ITEMS = 256
SIZE = ITEMS * 4
KERNELS = {"gain": "in[i] * k", "bias": "in[i] + k", "limit": "fmin(in[i], k)"}

CALL = re.compile(r"\bcl[A-Z]\w*\(")
TOP_LEVEL_CALL = re.compile(rf"{INDENT}(\w[^=(]* = )?cl[A-Z]")
COMMENT = re.compile(r"/\*.*?\*/\n?", re.DOTALL)
SETUP_FUNCTION = re.compile(
    r"^static inline void (?P<name>\w+)\([^)]*?(?P<parameter>\w+)\)\n\{\n(?P<body>.*?)\n\}\n",
    re.DOTALL | re.MULTILINE,
)


class Workload:
    """Valid work on a pool of buffers.

    Every step leaves its queue idle and the pool full, so steps can come in any order and can be looped.
    The workload uses the case's context, and where it safely can its queue and buffers too: otherwise a
    dependency slice would find the case at once.
    """

    def __init__(self, seed: int, queues: list[str]) -> None:
        self._random = random.Random(seed)
        self._queues = queues
        self._case_buffers: list[str] = []

    def declarations(self) -> list[str]:
        source = " ".join(
            f"kernel void {name}(global const float *in, global float *out, float k)"
            f" {{ size_t i = get_global_id(0); out[i] = {value}; }}"
            for name, value in KERNELS.items()
        )
        # Not static: a short workload leaves some unused, which must not be a warning.
        return [
            f'const char *work_source = "{source}";',
            "cl_command_queue work_queue;",
            "cl_program work_program;",
            f"cl_kernel work_kernels[{len(KERNELS)}];",
            f"cl_mem work_pool[{POOL_SIZE}];",
            "cl_event work_event;",
            f"float work_data[{ITEMS}], *work_mapped;",
            f"size_t work_items = {ITEMS}, work_size;",
            "",
        ]

    def opening(self) -> list[str]:
        return [
            "work_queue = clCreateCommandQueue(context, device, 0, NULL);",
            "work_program = clCreateProgramWithSource(context, 1, &work_source, NULL, NULL);",
            'clBuildProgram(work_program, 1, &device, "", NULL, NULL);',
            *(
                f'work_kernels[{index}] = clCreateKernel(work_program, "{name}", NULL);'
                for index, name in enumerate(KERNELS)
            ),
            *(_create_buffer(f"work_pool[{index}]") for index in range(POOL_SIZE)),
        ]

    def stretch(self, calls: int) -> list[str]:
        """Whole steps that make at least this many calls."""
        steps: list[Callable[[], list[str]]] = [
            self._replace,
            self._write,
            self._read,
            self._copy,
            self._map,
            self._launch,
            self._query,
            self._retain,
        ]
        lines: list[str] = []
        while calls > 0:
            step = self._random.choice(steps)()
            calls -= sum(1 for line in step if CALL.search(line))
            lines += step
        return lines

    def follow(self, line: str) -> None:
        """Note the buffer, if any, that this line of the case's main creates."""
        if created := re.match(rf"{INDENT}cl_mem (\w+) = clCreateBuffer\(", line):
            self._case_buffers.append(created[1])

    def _queue(self) -> str:
        return self._random.choice(self._queues)

    def _buffers(self, count: int) -> list[str]:
        return [f"work_pool[{index}]" for index in self._random.sample(range(POOL_SIZE), count)]

    def _any_buffer(self) -> str:
        return self._random.choice(self._buffers(1) + self._case_buffers)

    def _store(self, array: str) -> str:
        return f"{array}[{self._random.randrange(ITEMS)}] = {self._random.randrange(1000)};"

    def _transfer(self, function: str) -> str:
        (buffer,) = self._buffers(1)
        return f"{function}({self._queue()}, {buffer}, CL_TRUE, 0, {SIZE}, work_data, 0, NULL, NULL);"

    def _replace(self) -> list[str]:
        (buffer,) = self._buffers(1)
        return [f"clReleaseMemObject({buffer});", _create_buffer(buffer)]

    def _write(self) -> list[str]:
        return [self._store("work_data"), self._transfer("clEnqueueWriteBuffer")]

    def _read(self) -> list[str]:
        return [self._transfer("clEnqueueReadBuffer")]

    def _copy(self) -> list[str]:
        queue, (source, target) = self._queue(), self._buffers(2)
        return [
            f"clEnqueueCopyBuffer({queue}, {source}, {target}, 0, 0, {SIZE}, 0, NULL, NULL);",
            f"clFinish({queue});",
        ]

    def _map(self) -> list[str]:
        queue, (buffer,) = self._queue(), self._buffers(1)
        arguments = f"{queue}, {buffer}, CL_TRUE, CL_MAP_WRITE, 0, {SIZE}, 0, NULL, NULL, NULL"
        return [
            f"work_mapped = clEnqueueMapBuffer({arguments});",
            self._store("work_mapped"),
            f"clEnqueueUnmapMemObject({queue}, {buffer}, work_mapped, 0, NULL, NULL);",
            f"clFinish({queue});",
        ]

    def _launch(self) -> list[str]:
        queue, (source, target) = self._queue(), self._buffers(2)
        kernel = f"work_kernels[{self._random.randrange(len(KERNELS))}]"
        return [
            f"clSetKernelArg({kernel}, 0, sizeof(cl_mem), &{source});",
            f"clSetKernelArg({kernel}, 1, sizeof(cl_mem), &{target});",
            f"clSetKernelArg({kernel}, 2, sizeof(float), &(float){{{self._random.randrange(9)}}});",
            f"clEnqueueNDRangeKernel({queue}, {kernel}, 1, NULL, &work_items, NULL, 0, NULL, &work_event);",
            "clWaitForEvents(1, &work_event);",
            "clReleaseEvent(work_event);",
        ]

    def _query(self) -> list[str]:
        return [f"clGetMemObjectInfo({self._any_buffer()}, CL_MEM_SIZE, sizeof work_size, &work_size, NULL);"]

    def _retain(self) -> list[str]:
        buffer = self._any_buffer()
        return [f"clRetainMemObject({buffer});", f"clReleaseMemObject({buffer});"]


def _create_buffer(name: str) -> str:
    return f"{name} = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, {SIZE}, work_data, NULL);"


def _flatten(case: Path) -> list[str]:
    """The case without comments, with setup.h in place and its functions pasted where they are called."""
    header = COMMENT.sub("", case.with_name("setup.h").read_text())
    text = COMMENT.sub("", case.read_text())
    for function in SETUP_FUNCTION.finditer(header):
        for call in re.finditer(rf"^{INDENT}{function['name']}\((.*)\);$", text, re.MULTILINE):
            body = call[1].join(re.split(rf"\b{function['parameter']}\b", function["body"]))
            text = text.replace(call[0], body)
    return text.replace('#include "setup.h"', SETUP_FUNCTION.sub("", header).strip()).splitlines()


def _gaps(body: list[str]) -> list[int]:
    """The lines of main before which work goes: its own calls, once the context and the queue exist."""
    ready = 1 + max(index for index, line in enumerate(body) if re.match(r" *(context|queue) = ", line))
    # Work after a release would reuse the freed memory and hide a use after release.
    end = next((index + 1 for index, line in enumerate(body) if "clReleaseMemObject(" in line), len(body))
    gaps = [index for index in range(ready, end) if TOP_LEVEL_CALL.match(body[index])]
    # The process is usually dead before a closing clFinish, so work put there would never run.
    if len(gaps) > 1 and "clFinish(" in body[gaps[-1]]:
        gaps.pop()
    return gaps or [ready]


def bury(case: Path, calls: int, repeat: int = 1, seed: int = 1) -> str:
    """The C text of `case` with about `calls` valid calls spread between its own, each run `repeat` times."""
    lines = _flatten(case)
    start = lines.index("int main(void)")
    preamble, body = lines[:start], lines[start:]

    # Work on a queue that waits for a user event would never finish.
    has_queue = any(line.startswith(f"{INDENT}queue = ") for line in body)
    has_gate = any("clCreateUserEvent(" in line for line in body)
    workload = Workload(seed, ["work_queue", "queue"] if has_queue and not has_gate else ["work_queue"])

    gaps = _gaps(body)
    output = preamble + workload.declarations()
    for index, line in enumerate(body):
        if index in gaps:
            work = workload.stretch(calls // len(gaps))
            if repeat > 1:
                loop = f"for (int work_round = 0; work_round < {repeat}; work_round++) {{"
                work = [loop, *(INDENT + step for step in work), "}"]
            if index == gaps[0]:
                work = workload.opening() + work
            output += (INDENT + step for step in work)
        output.append(line)
        workload.follow(line)
    return "\n".join(output) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", type=Path, help="a failing program from tests/programs")
    parser.add_argument("--calls", type=int, default=1000, help="valid calls to write out")
    parser.add_argument("--repeat", type=int, default=1, help="times that each stretch of them runs")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    print(bury(arguments.case, arguments.calls, arguments.repeat, arguments.seed), end="")


if __name__ == "__main__":
    main()
