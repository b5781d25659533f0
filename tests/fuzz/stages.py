"""Takes one trace file through everything that needs no driver."""

import ast
import json
import re
from functools import partial
from unittest.mock import patch

import msgspec

from clmin.check.gaps import without_gaps
from clmin.check.violations import violations_in
from clmin.commands import show
from clmin.errors import BadInput
from clmin.output.directory import ALWAYS_WRITTEN
from clmin.pipeline.deliver import deliver
from clmin.pipeline.render import Case, render
from clmin.pipeline.verify import Verification
from clmin.plan.lower import lower
from clmin.render import listing, privacy
from clmin.render.result import Result
from clmin.replay.encoding import Encoder, Mode
from clmin.run.options import ShrinkOptions
from clmin.trace.failure import PASS
from clmin.trace.reader import read_trace
from clmin.trace.writer import trace_files
from clmin.verdict.certificate import Verdict

_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f\u202e]")


def exercise(path):
    """The trace's encoded plan, or None if it is refused with a message."""
    try:
        trace = read_trace(path)
    except BadInput as error:
        assert not _CONTROL.search(str(error))
        return None
    violations_in(trace)
    without_gaps(trace)
    shown, _ = show.select_calls(trace, show.Selection(all=True))
    listed = [listing.call_as_json(*each) for each in shown[-3:]]
    json.dumps(msgspec.to_builtins([show.summary(trace), listed]))
    for _, call in shown:
        listing.call_in_words(call)
    plan, _ = Encoder().encode(lower(trace), Mode(0))
    in_flight = tuple(call.id for call in trace.calls if call.in_flight)
    case = Case(privacy.stripped(trace), trace.ending or PASS, in_flight)
    case = case.gated(trace, include_private=len(trace.calls) % 2 == 0)
    files = {}
    try:
        repros = render(case)
        programs = [repros.c, repros.python, *repros.barer_python]
    except BadInput:
        return plan
    with patch("clmin.pipeline.deliver.publish", lambda directory, work, made, *rest: files.update(made)):
        summary = partial(Result, calls_before=0, replays=0, seconds=0)
        deliver(Verification(repros), Verdict.of(()), ShrinkOptions(), path, summary)
    for text in (*(program.text for program in programs), *(files[name].decode() for name in ALWAYS_WRITTEN)):
        assert not _CONTROL.search(text), "a control character reached DIR"
    for program in programs[1:]:
        ast.parse(program.text.encode())
    for name in repros.files:
        assert name.startswith("include/") and ".." not in name.split("/"), "an include file leaves DIR"
    for name, content in trace_files(case.trace, "sent.jsonl").items():
        (path.parent / name).parent.mkdir(exist_ok=True)
        (path.parent / name).unlink(missing_ok=True)
        (path.parent / name).write_bytes(content)
    assert len(read_trace(path.parent / "sent.jsonl").calls) == len(trace.calls)
    return plan
