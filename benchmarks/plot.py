"""Draws the files that --curves wrote, as size against time: a panel for each row, a line for each tool."""

import argparse
import csv
import math
from collections import defaultdict
from pathlib import Path

from benchmarks.rows import ROWS

_COLUMNS = 3
_TOOLS = {"clmin": "clmin", "picire": "picire", "cvise": "C-Vise", "shrinkray": "Shrink Ray"}
_START_SECONDS = 0.5  # a logarithmic axis has no zero


def main() -> None:
    parser = argparse.ArgumentParser(description=f"{__doc__} It needs matplotlib.")
    parser.add_argument("curves", type=Path, nargs="+")
    parser.add_argument("-o", "--output", type=Path, default=Path("docs/size-against-time.svg"))
    options = parser.parse_args()
    from matplotlib import pyplot

    curves = defaultdict[str, dict[str, list[tuple[float, int]]]](dict)
    for path in options.curves:
        for row, tool, seconds, size in csv.reader(path.read_text().splitlines()):
            curves[row].setdefault(tool, []).append((max(float(seconds), _START_SECONDS), int(size)))
    lines = math.ceil(len(curves) / _COLUMNS)
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "clmin"})
    figure = pyplot.figure(figsize=(10, 3 * lines), layout="constrained")
    for number, (row, tools) in enumerate(curves.items(), 1):
        size = "tokens" if ROWS[row].peers_reduce == "kernel" else "calls"
        panel = figure.add_subplot(lines, _COLUMNS, number, xscale="log", yscale="log")
        panel.set(title=row, xlabel="seconds", ylabel=size)
        for colour, (tool, label) in enumerate(_TOOLS.items()):
            if points := tools.get(tool):
                style = {"color": f"C{colour}", "marker": "o", "markevery": [-1]}
                panel.step(*zip(*points, strict=True), where="post", label=label, **style)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(_TOOLS))
    figure.savefig(options.output, metadata={"Date": None, "Creator": None})
