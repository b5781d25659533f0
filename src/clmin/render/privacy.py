"""Strips from a trace what no replay needs, and says what of the user's is left in it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from msgspec.structs import replace as replace_fields

from clmin.api import host
from clmin.api.model import Effect
from clmin.check.il import il_programs, module_of
from clmin.render.modules import remaining_modules
from clmin.render.result import Audit
from clmin.text import counted
from clmin.trace.made_up import own_data
from clmin.trace.model import Call, Loop, Trace, source_text
from clmin.trace.values import Memory, Value


def stripped(trace: Trace) -> Trace:
    """No command line, variable, timing, checksum or name of the user's choosing."""
    counts: Counter[str] = Counter()
    names: dict[str, str] = {}
    kinds = trace.kinds()
    devices = [name for name in kinds if name in trace.descriptions]
    owners = {owner: "platform" for name in devices if (owner := trace.descriptions[name].platform)}
    # With a context made from a type, only the descriptions say which platform it was.
    described = {name: "device" if about.type else "platform" for name, about in trace.descriptions.items()}
    for name, kind in (kinds | (owners if devices else described)).items():
        counts[kind] += 1
        names[name] = f"{kind}{counts[kind]}"
    threads = {
        number: i for i, number in enumerate(sorted({0, *(c.thread for c in trace.calls if not c.callback)}))
    }
    loops = {
        loop: Loop(f"loop{i}", loop.times)
        for i, loop in enumerate(dict.fromkeys(c.loop for c in trace.calls if c.loop), 1)
    }
    keeps_pauses = trace.setting("recorded_pauses") is not None

    def plain(call: Call) -> Call:
        return call.renamed(lambda name: names.get(name, "")).changed(
            answer=call.answer if isinstance(call.answer, int) else None,
            pause=call.pause * keeps_pauses,
            thread=0 if call.callback else threads[call.thread],
            loop=call.loop and loops[call.loop],
            outs=tuple(names.get(name or "") for name in call.outs) if call.defines else (),
        )

    return replace(
        trace.with_calls(map(plain, trace.calls)),
        command=(),
        environment={},
        descriptions={
            names[name]: replace_fields(about, platform=names.get(about.platform or ""))
            for name, about in trace.descriptions.items()
            if name in names
        },
        threads={threads[number]: thread for number, thread in trace.threads.items() if number in threads},
    )


def _nonzero_bytes(value: Value) -> int:
    if isinstance(value, tuple):
        return sum(map(_nonzero_bytes, value))
    pieces = value.pieces if isinstance(value, Memory) and own_data(value).nonzero else ()
    return sum(len(piece) - bytes(piece).count(0) for _, piece in pieces)


def _sources(trace: Trace) -> list[str]:
    return [source for source in map(source_text, trace.calls) if source.strip()]


def remaining_source(trace: Trace, was_renamed: bool, audit: Audit) -> Iterator[str]:
    """Says how much source is left. Only the audit can vouch that its names are gone."""
    if sources := _sources(trace):
        lines = counted(sum(len(source.strip().splitlines()) for source in sources), "line")
        renamed = "in which names may be left" if audit.found else "with names replaced"
        yield f"{lines} of kernel source, {renamed if was_renamed else 'with the original names'}"


def remaining(trace: Trace) -> Iterator[str]:
    """What else a company should look at before it sends the result."""
    totals: Counter[object] = Counter()
    yield from remaining_modules(trace)
    for call in trace.calls:
        if module_of(call):
            continue
        totals[Effect.TAKES_CODE if call.does(Effect.TAKES_CODE) else call.function] += sum(
            map(_nonzero_bytes, call.args)
        )
        if options := call.text("options").strip():
            yield f"the build options {options}"
        if call.function is host.EXPECT_OUTPUT and call.text("line"):
            yield f"this output: {call.text('line')}"
        if call.function is host.FILE:
            yield f"the include file {call.text('path').lstrip('/')}"
    if size := totals.pop(Effect.TAKES_CODE, 0):
        yield f"a program binary or IL with {counted(size, 'non-zero byte')}, which cannot be scrubbed"
    if size := totals.pop(host.EXPECT, 0):
        yield f"{counted(size, 'non-zero byte')} of expected results"
    totals.pop(host.FILE, 0)
    if size := totals.total():
        yield f"{counted(size, 'non-zero byte')} of data and kernel arguments"
    in_modules = {name for program in il_programs(trace) for name in program.module.kernels}
    names = sorted({call.text("kernel_name") for call in trace.calls} - {"", *in_modules})
    if names and not _sources(trace):
        yield f"the kernel names {', '.join(names)}"
