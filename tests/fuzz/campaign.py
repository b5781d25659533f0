"""Runs numbered cases. A case depends on its number alone, so any of them can be run again."""

import shutil
import signal
import traceback
from collections import Counter
from random import Random

from tests.fuzz.mutations import BLOBS, mutated_bytes, mutated_trace, seeds
from tests.fuzz.stages import exercise

_HANG_CPU_SECONDS = 10
_PLANS_PER_TRACE = 2
_REPORT_EVERY = 5000


def _hung(*_):
    raise TimeoutError(f"no end after {_HANG_CPU_SECONDS} s of processor time")


def in_words(counts):
    return ", ".join(f"{count:,} {what}" for what, count in counts.items())


def run_cases(numbers, directory, decoder=None, found=lambda problem, data: None):
    """Returns the counts, and the first traceback from each place. `found` is told of each new place."""
    shutil.copytree(BLOBS, directory / BLOBS.name)
    shutil.copytree(BLOBS, directory / "trace.jsonl.blobs")
    path, starts = directory / "trace.jsonl", seeds()
    counts, problems = Counter(), {}
    signal.signal(signal.SIGVTALRM, _hung)
    for number in numbers:
        random = Random(number)
        path.unlink(missing_ok=True)  # truncating makes some file systems wait for the disk
        path.write_bytes(data := mutated_trace(random, random.choice(starts)))
        if counts["traces"] and counts["traces"] % _REPORT_EVERY == 0:
            print(in_words(counts), flush=True)
        counts["traces"] += 1
        signal.setitimer(signal.ITIMER_VIRTUAL, _HANG_CPU_SECONDS)
        try:
            plan = exercise(path)
            counts["traces that opened"] += plan is not None
            if plan and decoder:
                assert decoder.accepts(plan), "the executor refuses a plan that the encoder made"
                for _ in range(_PLANS_PER_TRACE):
                    counts["mutated plans"] += 1
                    counts["mutated plans that decoded"] += decoder.accepts(mutated_bytes(random, plan))
        except Exception as error:
            counts["failures"] += 1
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (place := (type(error), frame.filename, frame.lineno)) not in problems:
                problems[place] = f"case {number}: {traceback.format_exc(limit=-4)}"
                found(problems[place], data)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return counts, list(problems.values())
