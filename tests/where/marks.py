"""The lines that the programs mark, and the places that clmin finds."""

import re
from pathlib import Path

from clmin.output.places import Places

SOURCES = Path(__file__).parent / "programs"


def marked(source):
    lines = enumerate(source.read_text().splitlines(), 1)
    return {found[1]: number for number, line in lines if (found := re.search(r"[*#] at:(\w+)", line))}


def places_of(trace, function):
    with Places(trace) as places:
        return [places.of(call.site) for call in trace.calls if call.name == function]


def lines(place):
    return [(frame.function, Path(frame.file).name, frame.line) for frame in place.frames]
