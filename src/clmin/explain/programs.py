"""Workarounds that change how kernels are built and launched."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from clmin.api.model import Effect, Role
from clmin.api.table import FROM_BINARY
from clmin.api.workarounds import ProgramRule, Rules
from clmin.explain.change import Change, Scene
from clmin.hosts.other_drivers import NO_OPTIMISATION
from clmin.kernel.parse.options import split_options
from clmin.replay.devices import runs_on_cpu
from clmin.trace.model import source_text

# Without one of these a program may still build, and mean something else.
_MEANINGFUL = re.compile(r"-[DUx]|-include|-cl-(single-precision-constant|fp32-correctly|kernel-arg-info)")
_NEEDLESS_QUOTES = re.compile(r'-I\s*"[^"\s]+"')
_KNOWS_ITS_GROUP = re.compile("local|group|barrier")
# With more groups than it was written for, such a kernel leaves the buffer that has an element for each.
_COUNTS_GROUPS = re.compile(r"get_group_id|get_num_groups|#\s*include")
_SMALLER_BY = (2, 16)


def _options(scene: Scene) -> list[str]:
    builds = (call for call in scene.shrunk.calls if call.function.role is Role.BUILD)
    return list(
        dict.fromkeys(each.strip() for call in builds for each in split_options(call.text("options")))
    )


def build_options(scene: Scene) -> Iterator[Change]:
    if any(map(_NEEDLESS_QUOTES.fullmatch, _options(scene))):
        rules = Rules(program=(ProgramRule(unquote_includes=True),))
        yield Change("Leave out the quotes around the paths of -I", rules, True)
    for option in _options(scene):
        if not _MEANINGFUL.match(option):
            yield Change(
                f"Build without the option {option}",
                Rules(program=(ProgramRule(drop_options=(option,)),)),
                True,
            )


def no_optimisation(scene: Scene) -> Iterator[Change]:
    """First for the guilty programs alone, so that the application's others keep their speed."""
    if NO_OPTIMISATION in _options(scene) or not any(
        c.function.role is Role.BUILD for c in scene.shrunk.calls
    ):
        return
    failure, rule = scene.failure, ProgramRule(add_options=NO_OPTIMISATION)
    is_in_compiler = failure.is_in_build or failure.thread == "driver"
    is_likely = scene.is_wrong_answer or (is_in_compiler and not scene.is_overflow)
    if (marks := list(dict.fromkeys(map(scene.mark_of, scene.own_sources)))) and all(marks):
        rules = Rules(program=tuple(replace(rule, containing=mark) for mark in marks))
        details = (f"That is the one with kernel {' or '.join(marks)}.",)
        yield Change(
            f"Build the failing program with {NO_OPTIMISATION}", rules, is_likely, NO_OPTIMISATION, details
        )
    yield Change(f"Build with {NO_OPTIMISATION}", Rules(program=(rule,)), is_likely, NO_OPTIMISATION)


def source_for_binary(scene: Scene) -> Iterator[Change]:
    """The source is known only where the same process built the binary."""
    if any(call.objects("binaries") for call in scene.shrunk.calls_to(FROM_BINARY)):
        advice = "Create the program from its source, in place of its binary"
        yield Change(advice, Rules(source_for_binaries=True), True)


def _items_in(sizes: object) -> int:
    return math.prod(n for n in sizes if isinstance(n, int)) if isinstance(sizes, tuple) else 0


def local_sizes(scene: Scene) -> Iterator[Change]:
    launches = scene.shrunk.calls_that(Effect.LAUNCHES)
    if max((_items_in(call.get("global_work_size")) for call in launches), default=0) < 2:
        return
    largest = max(_items_in(call.get("local_work_size")) for call in launches)
    recorded = scene.recording
    is_chosen = any(call.get("local_work_size") for call in recorded.calls_that(Effect.LAUNCHES))
    texts = [source_text(call) for call in recorded.calls if call.function.creates == "program"]
    # A wrong answer's workaround is held to the right answers, which settles it.
    is_checked = scene.is_wrong_answer
    may_overrun = is_chosen and any(not text or _COUNTS_GROUPS.search(text) for text in texts)
    if largest == 1 or (may_overrun and not (is_checked and runs_on_cpu(scene.shrunk))):
        return
    may_matter = is_chosen and not is_checked and any(map(_KNOWS_ITS_GROUP.search, texts))
    proviso = ", if the kernels' results do not depend on that" * may_matter
    limits = [min(largest // by, 1024) for by in _SMALLER_BY] if largest else [64]
    for most in dict.fromkeys(filter(None, [*limits, 1])):
        size = f"at most {most:,} work-items in a group" if most > 1 else "a local size of 1"
        yield Change(f"Launch with {size}{proviso}", Rules(largest_group=most), kind="local size")
