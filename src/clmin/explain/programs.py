"""Workarounds that change how kernels are built and launched."""

import math
import re
from collections.abc import Callable, Iterator
from functools import partial

from clmin.api.model import Effect, Role
from clmin.api.table import FROM_BINARY
from clmin.explain.change import Change, Scene, each_call
from clmin.kernel.parse.options import split_options
from clmin.replay.devices import runs_on_cpu
from clmin.trace.model import Call, Trace, as_call_to, source_text
from clmin.trace.numbers import largest_group
from clmin.trace.values import Ref, as_bytes

_UNOPTIMISED = "-cl-opt-disable"
# Without one of these a program may still build, and mean something else.
_MEANINGFUL = re.compile(r"-[DUx]|-include|-cl-(single-precision-constant|fp32-correctly|kernel-arg-info)")
_NEEDLESS_QUOTES = re.compile(r'(?<!\S)(-I\s*)"([^"\s]+)"')
_KNOWS_ITS_GROUP = re.compile("local|group|barrier")
# With more groups than it was written for, such a kernel leaves the buffer that has an element for each.
_COUNTS_GROUPS = re.compile(r"get_group_id|get_num_groups|#\s*include")
_SMALLER_BY = (2, 16)


def _with_options(change: Callable[[str], str]) -> Callable[[Trace], Trace]:
    def changed(call: Call) -> Call:
        old = call.text("options")
        is_changed = call.function.role is Role.BUILD and change(old) != old
        return call.with_args(options=as_bytes(change(old))) if is_changed else call

    return each_call(changed)


def _lacking(option: str, options: str) -> str:
    every = split_options(options)
    kept = [other for other in every if other.strip() != option]
    return options if kept == every else " ".join(kept)


def _unoptimised(options: str) -> str:
    return options if _UNOPTIMISED in options else f"{_UNOPTIMISED} {options}"


def build_options(scene: Scene) -> Iterator[Change]:
    given = (option.strip() for call in scene.shrunk.calls for option in split_options(call.text("options")))
    yield Change(
        "Leave out the quotes around the paths of -I",
        _with_options(partial(_NEEDLESS_QUOTES.sub, r"\1\2")),
        True,
    )
    for option in dict.fromkeys(given):
        if not _MEANINGFUL.match(option):
            yield Change(f"Build without the option {option}", _with_options(partial(_lacking, option)), True)


def no_optimisation(scene: Scene) -> Iterator[Change]:
    failure = scene.failure
    is_in_compiler = failure.is_in_build or failure.thread == "driver"
    is_likely = scene.is_wrong_answer or (is_in_compiler and not scene.is_overflow)
    yield Change(f"Build with {_UNOPTIMISED}", _with_options(_unoptimised), is_likely)


def _from_source(trace: Trace) -> Trace:
    """The source is known only where the same process built the binary."""
    makers: dict[str, Call] = {}
    options: dict[str, bytes] = {}  # by program, of its last build
    inherited: dict[str, bytes] = {}

    def changed(call: Call) -> Call:
        makers.update(dict.fromkeys(call.defines, call))
        if call.function.role is Role.BUILD:
            program = call.object("program")
            options[program] = inherited.get(program, as_bytes(call.text("options")))
            return call.with_args(options=options[program]) if program in inherited else call
        binaries = call.get("binaries") if call.function is FROM_BINARY else None
        if not (isinstance(binaries, tuple) and binaries and isinstance(first := binaries[0], Ref)):
            return call
        origin = makers.get(makers[first.name].object("program"))
        if not (origin and origin.does(Effect.TAKES_SOURCE)):
            return call
        inherited[call.returned] = options.get(origin.returned, b"")
        text = {param: origin[param] for param in ("count", "strings", "lengths")}
        return as_call_to(origin.function, call, **text)

    return each_call(changed)(trace)


def source_for_binary(scene: Scene) -> Iterator[Change]:
    yield Change("Create the program from its source, in place of its binary", _from_source, True)


def _in_groups_of(most: int, call: Call) -> Call:
    """A size that the application chose only gets smaller, so what is sized for it stays large enough."""
    items, given = call.get("global_work_size"), call.get("local_work_size")
    if not (call.does(Effect.LAUNCHES) and isinstance(items, tuple)):
        return call
    return call.with_args(local_work_size=largest_group(given if isinstance(given, tuple) else items, most))


def _items_in(sizes: object) -> int:
    return math.prod(n for n in sizes if isinstance(n, int)) if isinstance(sizes, tuple) else 0


def local_sizes(scene: Scene) -> Iterator[Change]:
    launches = scene.shrunk.calls_that(Effect.LAUNCHES)
    largest = max((_items_in(call.get("local_work_size")) for call in launches), default=0)
    recorded = scene.recording
    is_chosen = any(call.get("local_work_size") for call in recorded.calls_that(Effect.LAUNCHES))
    texts = [source_text(call) for call in recorded.calls if call.function.creates == "program"]
    # A wrong answer's workaround is held to the right answers, which settles it.
    is_checked = scene.is_wrong_answer
    may_overrun = is_chosen and any(not text or _COUNTS_GROUPS.search(text) for text in texts)
    if may_overrun and not (is_checked and runs_on_cpu(scene.shrunk)):
        return
    may_matter = is_chosen and not is_checked and any(map(_KNOWS_ITS_GROUP.search, texts))
    proviso = ", if the kernels' results do not depend on that" * may_matter
    limits = [min(largest // by, 1024) for by in _SMALLER_BY] if largest else [64]
    for most in dict.fromkeys(filter(None, [*limits, 1])):
        size = f"at most {most:,} work-items in a group" if most > 1 else "a local size of 1"
        yield Change(
            f"Launch with {size}{proviso}", each_call(partial(_in_groups_of, most)), kind="local size"
        )
