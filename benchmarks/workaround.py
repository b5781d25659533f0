"""What the workaround library adds to a call that no rule touches. Exits 1 if that is more than 20 ns."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from clmin.api.workarounds import FILE_VARIABLE, ProgramRule, Rules
from clmin.native.build import binaries
from clmin.rerun.rules import as_toml

CALLS, ROUNDS, MOST_NANOSECONDS = 5_000_000, 7, 20
RULES = Rules(finish_after=("clEnqueueReadBuffer",), program=(ProgramRule(add_options="-w"),))


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        program, file = Path(directory, "loops"), Path(directory, "rules.toml")
        source = Path(__file__).with_name("recorder.c")
        subprocess.run(["cc", "-O2", source, "-o", program, "-lOpenCL", "-pthread"], check=True)
        file.write_bytes(as_toml(RULES))
        library = str(binaries().workaround)
        ways = {"bare": {}, "preloaded": {"LD_PRELOAD": library}, "as a layer": {"OPENCL_LAYERS": library}}
        best = dict.fromkeys(ways, float("inf"))
        for name, variables in [*ways.items()] * ROUNDS:
            environment = os.environ | variables | {FILE_VARIABLE: str(file)}
            printed = subprocess.check_output([program, "calls", str(CALLS)], env=environment, cwd=directory)
            best[name] = min(best[name], json.loads(printed)["seconds"] / CALLS * 1e9)
    for name, nanoseconds in best.items():
        print(f"clSetKernelArg, {name}: {nanoseconds:.1f} ns ({nanoseconds - best['bare']:+.1f})")
    sys.exit(max(best.values()) - best["bare"] > MOST_NANOSECONDS)


if __name__ == "__main__":
    main()
