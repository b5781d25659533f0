"""Small traces to start from, and ways to spoil them."""

import gzip
import json
from pathlib import Path

import zstandard

from clmin.api.table import FUNCTIONS
from clmin.trace.reader import read_trace
from clmin.trace.writer import trace_files

FORMATS = Path(__file__).parent.parent / "formats" / "v1"
BLOBS = FORMATS / "features.jsonl.blobs"
NUMBERS = [0, 0, 1, 1, 2, 3, 4, 7, 8, 255, 4096, 65536, -1, 2**31 - 1, 2**31, 2**32, 2**35, 2**63, 2**64 - 1]
TEXTS = [
    "",
    "*/",
    '"',
    "\\",
    "??/",
    "%n",
    "```",
    "'''",
    '"""',
    "\x1b[2J",
    "\0",
    "\n",
    "\r",
    "\u202e",
    "é",
    "{}",
]
TEXTS += ["..", "/", "/../..", "-I /", "int", "main", "CL_TRUE", "CL_MEM_USE_HOST_PTR", "x" * 300]
SHAPES = [None, None, True, False, [], {}, [None], [0], 1.5, 2**64, {"invalid": 8}, {"invalid": 2**47}]
SHAPES += [
    {"size": 0},
    {"size": 3, "hex": "010203"},
    {"size": 2**35, "bytes": {str(2**34): "01"}},
    {"hex": "ff"},
]
SHAPES += [
    {"size": 64, "readable": 0},
    {"size": 8, "name": "host1"},
    {"size": 16, "pointers": {"8": "context1"}},
]
SHAPES += [{"size": 2**35, "bytes": {"0": "01" * 17000, str(2**33): "02"}}]
FIELDS = [{"thread": 1}, {"thread": 2, "overlaps": 3}, {"loop": "loop9", "times": 5}, {"in_flight": True}]
FIELDS += [{"callback": "callback1"}, {"pause": 9}, {"answer": 0}, {"errcode": -5}, {"ret": -30}, {"seq": 1}]
FIELDS += [{"out": {"event": "event9"}}, {"out": {"object": ["program9"]}}]


def seeds():
    """Whole traces are slow, so most seeds are a few neighbouring calls with what they depend on."""
    found = [(FORMATS / "features.jsonl").read_text()] * 4
    for name in ("features.jsonl", "recorded.jsonl"):
        trace = read_trace(FORMATS / name)
        for end in range(2, len(trace.calls) + 1, 2):
            kept, needed = [], set()
            for call in reversed(trace.calls[:end]):
                if call.id >= end - 3 or not needed.isdisjoint(call.defines):
                    kept.insert(0, call)
                    needed |= {*call.uses, call.callback}
            found.append(trace_files(trace.with_calls(kept))["trace.jsonl"].decode())
    return [text.splitlines() for text in found]


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def _changed(random, line, other):
    """Mostly a value of the same type, which gets past the reader."""
    places = list(_places(line.get("args"))) if random.random() < 0.7 else []
    holder, key = random.choice(places or list(_places(line)))
    old, way = holder[key], random.random()
    alike = [part[at] for part, at in _places(other) if type(part[at]) is type(old)]
    if way < 0.08:
        del holder[key]
    elif way < 0.2:
        line |= random.choice(FIELDS)
    elif way < 0.45 or old is None or isinstance(old, bool | dict | list):
        holder[key] = random.choice([*SHAPES, other.get("ret"), other.get("ret")])
    elif isinstance(old, int | float):
        holder[key] = random.choice([*NUMBERS, old + 1, old - 1])
    elif key == "call":
        holder[key] = random.choice(list(FUNCTIONS))
    elif way < 0.75:
        holder[key] = random.choice([*alike, other.get("ret"), other.get("ret"), f"{old}+8"])
    else:
        at = random.randint(0, len(old))
        holder[key] = old[:at] + random.choice(TEXTS) + old[at:] * random.randrange(2)
    return json.dumps(line or {"call": "host.exit"})


def mutated_trace(random, seed):
    lines = list(seed)
    for _ in range(random.choice((1, 1, 1, 2, 3))):
        # A late line has fewer dependants, so its change more often leaves a trace that opens.
        at = max(random.randrange(len(lines)) for _ in range(random.randint(1, 3)))
        other, way = random.randrange(len(lines)), random.random()
        if way < 0.05 and len(lines) > 1:
            del lines[at]
        elif way < 0.15:
            lines.insert(at, lines[other])
        elif way < 0.2:
            lines[at], lines[other] = lines[other], lines[at]
        else:
            lines[at] = _changed(random, json.loads(lines[at]), json.loads(lines[other]))
    text, way = "\n".join([*lines, ""]), random.random()
    data = text.encode("utf-16" if way < 0.02 else "utf-8")
    if 0.02 < way < 0.06:
        data = data.replace(random.choice((b"k(", b"one", b"inc", b"-", b"\\u00e9")), b"\xe9")
    if way > 0.96:
        data = random.choice((gzip.compress, zstandard.compress))(data)
    return mutated_bytes(random, data) if random.random() < 0.12 else data


def mutated_bytes(random, original):
    data = bytearray(original)
    for _ in range(random.randint(1, 3)):
        at, source, size = random.randint(0, len(data)), random.randint(0, len(data)), random.randint(1, 16)
        start, end, new = random.choice(
            [
                (at, at + 1, random.randbytes(1)),
                (at, at + 1, bytes([random.choice(b"0NVRTABOPEUCIFSXLGMW\0\1\xff")])),
                (at, at + 4, (random.choice(NUMBERS) % 2**32).to_bytes(4, "little")),
                (at, at + 8, (random.choice(NUMBERS) % 2**64).to_bytes(8, "little")),
                (at, at + size, data[source : source + size]),
                (at, random.choice((at, at + size, len(data))), bytes(size * random.randrange(2))),
            ]
        )
        data[start:end] = new
    return bytes(data)
