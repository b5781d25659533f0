"""The options of a build, a compilation or a link."""

import re

from clmin.api import error_lists as must
from clmin.check.model.state import State
from clmin.kernel.parse.options import split_options
from clmin.trace.model import Call

_FOR_PROGRAMS = (
    """denorms-are-zero no-signed-zeros unsafe-math-optimizations finite-math-only fast-relaxed-math"""
)
_FOR_COMPILERS = """single-precision-constant opt-disable mad-enable kernel-arg-info std=CL1[.]1"""
# Every compiler and every linker must take these.
_FOR_ALL_COMPILERS = re.compile(
    rf"-cl-({'|'.join(f'{_FOR_PROGRAMS} {_FOR_COMPILERS}'.split())})|-w|-Werror|-[DI].+", re.DOTALL
)
_FOR_ALL_LINKERS = re.compile(rf"-cl-({'|'.join(_FOR_PROGRAMS.split())})|-create-library")
# The meaning of these is known, but not every device or version has them.
_FOR_SOME = re.compile(
    r"-cl-(std=CL(1\.[02]|2\.0|3\.[01])|fp32-correctly-rounded-divide-sqrt|strict-aliasing|no-subgroup-ifp"
    r"|(arm-non-)?uniform-work-group-size)|-g|-enable-link-options"
)
_KNOWN = (_FOR_ALL_COMPILERS, _FOR_ALL_LINKERS, _FOR_SOME)
# Vendors may add options. Each has a name, which begins with a letter and does not end in a dash.
# They may add languages too, each of which is named after OpenCL C or C++.
_WELL_FORMED = re.compile(r"""["']?(?!-cl-std(?:$|=(?!(?i:cl|c\+\+))))--?[A-Za-z](?![\w-]*-$)""")
_DANGLING = re.compile(r"(?:^|\s)(-[ID])\s*\Z")


def check_options(state: State, call: Call) -> str:
    """Returns the options."""
    options, condition = call.text("options"), must.OPTIONS[call.name]
    standard = _FOR_ALL_LINKERS if call.function.creates else _FOR_ALL_COMPILERS
    unusual = [option for option in split_options(options) if not standard.fullmatch(option)]
    unknown = [option for option in unusual if not any(known.fullmatch(option) for known in _KNOWN)]
    if dangling := _DANGLING.search(options):
        message, remedy = (
            f"The options end in {dangling[1]} with nothing after it.",
            "Add the option's value, or remove the option.",
        )
        state.broken(condition, call, "options", message, remedy)
    # Only the first is sure to be meant as an option: a vendor's may take the next word as its value.
    elif unknown and not _WELL_FORMED.match(unknown[0]):
        message = "The options have a word that is no option, and no value of one."
        state.broken(
            condition,
            call,
            "options",
            message,
            "Quote a value that has spaces, or drop the word.",
            is_sure=call.status != 0 or unknown[0].startswith("-"),
        )
    elif unusual:
        state.skip(call, condition, *[must.KNOWN_OPTIONS] * bool(unknown))
    return options
