"""What the text of the final programs gives cause to doubt, and neither a rule nor Oclgrind sees."""

import re
from collections.abc import Iterator

from clmin.api.model import Effect
from clmin.check.flow import flattened, include_files
from clmin.check.source import source_of
from clmin.kernel.aliasing import may_change_pointer_type
from clmin.trace.failure import KERNEL_CODE, Failure, FailureKind
from clmin.trace.model import Trace, source_text
from clmin.trace.values import as_bytes

# The only way from one address space to another.
_TO_A_NUMBER = re.compile(r"\(\s*(?:size_t|u?intptr_t|u?long|unsigned long)\s*\)|\bunion\b")


def _texts(trace: Trace) -> Iterator[str]:
    files, builds = tuple(include_files(trace).items()), trace.calls_that(Effect.COMPILES)
    for creation in trace.calls_that(Effect.TAKES_SOURCE):
        for options in {build.text("options") for build in builds if creation.returned in build.uses}:
            yield flattened(source_text(creation), options, files)
        # The driver's own macros are only guessed there, so it may have taken another branch.
        yield source_text(creation)


def doubts_about_source(trace: Trace, failure: Failure, runs_kernel: bool) -> Iterator[str]:
    for text in _texts(trace):
        if not (source := source_of((as_bytes(text),))):
            continue
        # The rules read a program before the preprocessor does.
        yield from (each.message for each in source.breaches if each.rule == "recursion" and each.is_sure)
        if not runs_kernel:
            continue
        if "goto" in source.words:
            yield "A kernel uses goto, and irreducible control flow is implementation-defined."
        if failure.kind is FailureKind.HANG and any(
            w == "volatile" or w.startswith("atom") for w in source.words
        ):
            yield "A work-item may be waiting for another, and the specification does not say that both run."
        has_constants = not {"constant", "__constant"}.isdisjoint(source.words)
        is_kernels_doing = failure.kind is FailureKind.MISMATCH or failure.module == KERNEL_CODE
        if has_constants and is_kernels_doing and _TO_A_NUMBER.search(text) and may_change_pointer_type(text):
            yield "A kernel may write to constant memory through a cast, which Oclgrind does not notice."
