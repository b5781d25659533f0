"""Turns the user's options into a Goal."""

import re

from clmin.api import constants, host
from clmin.errors import BadInput
from clmin.goals.custom import CommandSucceeds, OutputLacks, OutputMatches
from clmin.goals.device_fault import reported_fault
from clmin.goals.growth import Grows
from clmin.hosts.machine import Machine
from clmin.run.options import GoalOptions
from clmin.run.runner import Goal
from clmin.trace.decode import suggestion
from clmin.trace.ending import ended_in
from clmin.trace.failure import FailureKind
from clmin.trace.model import Trace


def _error_code(name: str) -> int:
    known = constants.ENUMS["error"]
    code = known.get(name, int(name) if re.fullmatch(r"-\d{1,9}", name) else 0)
    if code >= 0:
        raise BadInput(f"--error: {name!r} is not an OpenCL error code{suggestion(name, known)}")
    return code


def watched_error(trace: Trace, options: GoalOptions) -> int | None:
    """A shrunk trace remembers the error code that it was shrunk for."""
    if options.error:
        return _error_code(options.error)
    if name := ended_in(trace, FailureKind.ERROR) and trace.ending and trace.ending.message:
        return _error_code(name)
    is_other = any(given is not None for given in (options.match, options.test, options.reference))
    return None if is_other else reported_fault(trace)


def choose_goal(trace: Trace, machine: Machine, options: GoalOptions) -> Goal:
    """A reference is no goal yet: what it disagrees on has first to be found."""
    if sum(goal is not None for goal in (options.error, options.match, options.test)) > 1:
        raise BadInput("give only one of --error, --match and --test")
    if options.test is not None and options.reference is not None:
        raise BadInput("--test judges the trace itself, so it takes no --reference")
    is_other = any(
        given is not None for given in (options.error, options.match, options.test, options.reference)
    )
    if options.leak and is_other:
        raise BadInput("--leak takes none of --error, --match, --test and --reference")
    if options.leak or (ended_in(trace, FailureKind.LEAK) and not is_other):
        return Grows()
    watched = watched_error(trace, options)
    if options.test is not None:
        if machine.scratch is None or machine.options.site.targets:
            raise BadInput("--test works only on this machine, not on a target")
        return CommandSucceeds(watched, options.test, machine.scratch)
    # A shrunk trace remembers its pattern too.
    stored = None if options.error or not trace.ending else trace.ending.pattern
    if (pattern := stored if options.match is None else options.match) is not None:
        try:
            return OutputMatches(watched, re.compile(pattern, re.MULTILINE))
        except (re.error, OverflowError) as error:
            raise BadInput(f"--match: {error}") from None
    lines = [call.text("line") for call in trace.calls_to(host.EXPECT_OUTPUT)]
    return OutputLacks(lines[0]) if lines and not watched else Goal(watched)
