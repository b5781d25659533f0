"""Mutated traces through all that needs no driver, and mutated plans through the executor."""

import argparse
import resource
import sys
import tempfile
import time
from pathlib import Path

from tests.fuzz.campaign import in_words, run_cases
from tests.fuzz.decoder import Decoder

_MEMORY_BYTES = 3 << 30


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000, help="how many traces (default: 100,000)")
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="write each failing trace there")
    parser.add_argument("--no-decoder", action="store_true", help="leave the executor out")
    options = parser.parse_args()

    def found(problem, data):
        print(problem, flush=True)
        if options.keep:
            options.keep.mkdir(parents=True, exist_ok=True)
            (options.keep / f"{problem.partition(':')[0].replace(' ', '-')}.jsonl").write_bytes(data)

    started = time.process_time()
    with tempfile.TemporaryDirectory() as directory:
        decoder = None if options.no_decoder else Decoder(Path(directory))
        # A size that a trace merely claims then ends in MemoryError, and not in a machine that swaps.
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, resource.getrlimit(resource.RLIMIT_AS)[1]))
        numbers = range(options.first, options.first + options.cases)
        counts, problems = run_cases(numbers, Path(directory), decoder, found)
        if decoder:
            decoder.close()
    print(in_words(counts))
    print(f"{len(problems)} distinct problems, in {time.process_time() - started:.0f} s of processor time")
    return bool(problems)


sys.exit(main())
