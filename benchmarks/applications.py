"""`clmin run` on real kernels, beside another version of clmin and beside C-Vise.

    python -m benchmarks.applications --drivers DIR --python PYTHON [--before PYTHON] [--peers cvise]

DIR holds conda prefixes pocl5, pocl6 and pocl7, with PoCL 5.0, 6.0 and 7.1. The first PYTHON has the packages
that benchmarks/programs names. The cases `short_host_buffer` and `build_at_exit` run on the default driver.

C-Vise starts from the kernel as clmin's scrubbing leaves it. Its test is the same signal, or for a wrong
value that the two drivers differ and Oclgrind prints no error.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks import cases, peers, table
from clmin.kernel.parse.tokens import count_tokens
from clmin.trace.reader import read_trace

PROGRAMS = Path(__file__).parent / "programs"


@dataclass(frozen=True)
class Case:
    program: Path
    driver: str = ""
    reference: str = ""
    options: tuple[str, ...] = ()
    has_peers: bool = False


CASES = {
    "silx": Case(PROGRAMS / "median_filter.py", "pocl5", has_peers=True),
    "extremes": Case(PROGRAMS / "extremes.c", "pocl5", "pocl7"),
    "vkfft": Case(PROGRAMS / "transform.py", "pocl7", "pocl6", ("--budget", "120"), has_peers=True),
    "pyfai": Case(PROGRAMS / "azimuthal_median.py", "pocl5", "", ("--app-timeout", "40", "--budget", "100")),
    "short_host_buffer": Case(cases.PROGRAMS / "short_host_buffer.c"),
    "build_at_exit": Case(cases.PROGRAMS / "build_at_exit.c", options=("--budget", "60")),
}


class Bench:
    def __init__(self, case: Case, directory: Path, options: argparse.Namespace) -> None:
        self._case, self._directory, self._options = case, directory, options
        self.command = [options.python, str(case.program)]
        if case.program.suffix == ".c":
            self.command = [str(directory / "application")]
            subprocess.run(["cc", "-w", case.program, "-o", *self.command, *cases.LIBRARIES], check=True)

    def _icd(self, driver: str) -> str:
        return str(next((self._options.drivers / driver).glob("etc/OpenCL/vendors/*.icd")))

    def environment(self, name: str) -> dict[str, str]:
        driver = self._case.driver
        env = cases.environment(self._directory / name, self._icd(driver) if driver else None)
        linker = f"{os.pathsep}{self._options.drivers / driver / 'bin'}" if driver else ""
        return env | {
            "PATH": env["PATH"] + linker,
            "PYOPENCL_NO_CACHE": "1",
            "CUDA_CACHE_PATH": env["POCL_CACHE_DIR"],
        }

    def cold_run(self, name: str) -> float:
        started = time.monotonic()
        subprocess.run(self.command, env=self.environment(name), capture_output=True, timeout=60)
        return time.monotonic() - started

    def run(self, python: str, name: str, *more: str) -> cases.Shrunk:
        reference = ["--reference", self._icd(self._case.reference)] if self._case.reference else []
        output, env = self._directory / name / "repro", self.environment(name)
        words = ["run", "--json", "-o", output, *reference, *self._case.options, *more, "--", *self.command]
        started = time.monotonic()
        done = subprocess.run([python, "-m", "clmin", *words], env=env, capture_output=True, text=True)
        return cases.Shrunk(time.monotonic() - started, json.loads(done.stdout), output / "trace.jsonl")

    def task(self, par: int) -> peers.Task:
        start = self.run(sys.executable, "start", "--budget", "0")
        place = start.trace.parent
        (kernel := place / "kernel.cl").write_text(cases.kernel_source(read_trace(start.trace)))
        shim, repro = place / "other_source.so", cases.compile_c(place / "repro.c")
        subprocess.run(["cc", "-shared", "-fPIC", PROGRAMS / "other_source.c", "-o", shim], check=True)
        # The repro reads its data files from the current directory.
        files = f"ln -sf {shlex.quote(str(place))}/*.bin .; export LD_PRELOAD={shlex.quote(str(shim))}"
        run = f"timeout -s KILL 20 {shlex.quote(str(repro))}"
        test = f"{run} >/dev/null 2>&1; [ $? = 139 ]"
        if self._case.reference:
            elsewhere = f"OCL_ICD_VENDORS={shlex.quote(self._icd(self._case.reference))}"
            ends = "2>&1; [ $? -le 1 ]; }"
            test = (
                f"{{ oclgrind --data-races {run} >simulated {ends} && ! grep -q Kernel: simulated && "
                f"{{ {run} >got {ends} && {{ {elsewhere} {run} >wanted {ends} && "
                "! cmp -s <(grep 'wrong result' got) <(grep 'wrong result' wanted)"
            )
        return peers.Task(kernel, f"bash -c {shlex.quote(f'{files}; {test}')}", count_tokens, par)


def _report(name: str, tool: str, shrunk: cases.Shrunk, cold: float | None) -> int:
    result, source = shrunk.result, cases.kernel_source(read_trace(shrunk.trace))
    tokens, runs = count_tokens(source), result["repro_c"]
    times = (f"{shrunk.seconds:.0f}", f"{shrunk.seconds / cold:.0f}" if cold else "")
    end = f"{result['stopped_early'] or 'finished'}{', not scrubbed' * (not result['scrubbed'])}"
    sizes = (result["calls_after"], tokens, len(source.strip().splitlines()))
    table.row(name, tool, *times, result["replays"], *sizes, f"{runs['failures']} of {runs['runs']}", end)
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES)[:4])
    parser.add_argument("--drivers", type=Path, metavar="DIR")
    parser.add_argument("--python", default=sys.executable, help="for the applications")
    parser.add_argument("--before", metavar="PYTHON", help="one that has the other version of clmin")
    peers.add_options(parser, ("cvise",))
    options = parser.parse_args()
    programs = peers.installed(options)
    sizes = ("calls", "tokens", "lines")
    table.heading("case", "tool", "seconds", "cold runs", "replays", *sizes, "repro.c fails", "end")
    for name in options.cases:
        with tempfile.TemporaryDirectory(prefix="clmin-benchmark-", ignore_cleanup_errors=True) as directory:
            case = CASES[name]
            bench = Bench(case, Path(directory), options)
            cold = (
                None if "--app-timeout" in case.options else min(map(bench.cold_run, ("cold", "cold again")))
            )
            tokens = _report(name, "clmin", bench.run(sys.executable, "this"), cold)
            if options.before:
                _report(name, "before", bench.run(options.before, "before"), cold)
            for peer, program in programs.items() if case.has_peers else ():
                task, place = bench.task(tokens), Path(directory, peer)
                attempt = peers.run_peer(peer, program, task, place, bench.environment(peer), options)
                left = (count_tokens(attempt.text), len(attempt.text.strip().splitlines()))
                table.row(
                    name,
                    peer,
                    f"{attempt.total_seconds:.0f}",
                    "",
                    attempt.total_tests,
                    "",
                    *left,
                    "",
                    attempt.ended,
                )


if __name__ == "__main__":
    main()
