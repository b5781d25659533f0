"""Turns the user's options into a Goal."""

import re

from clmin.api import constants
from clmin.errors import BadInput, MachineLacks
from clmin.failure.comparison import DEFAULT_TOLERANCE
from clmin.hosts.local import icd_environment
from clmin.hosts.machine import Machine
from clmin.pipeline.goals import CommandSucceeds, DiffersFromReference, OutputMatches
from clmin.pipeline.options import GoalOptions
from clmin.pipeline.runner import Goal
from clmin.replay.devices import listing_job, parse_listing
from clmin.trace.decode import suggestion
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
    is_error = trace.ending and trace.ending.kind == "error" and trace.ending.message
    return _error_code(trace.ending.message or "") if trace.ending and is_error else None


def choose_goal(trace: Trace, machine: Machine, options: GoalOptions) -> Goal:
    goals = (options.error, options.match, options.test, options.reference)
    if sum(goal is not None for goal in goals) > 1:
        raise BadInput("give only one of --error, --match, --test and --reference")
    watched = watched_error(trace, options)
    if options.match is not None:
        try:
            return OutputMatches(watched, re.compile(options.match, re.MULTILINE))
        except re.error as error:
            raise BadInput(f"--match: {error}") from None
    if options.test is None and options.reference is None:
        return Goal(watched)
    if machine.scratch is None:
        raise BadInput("--test and --reference work only on this machine, not on a target")
    if options.reference is None:
        return CommandSucceeds(watched, options.test or "", machine.scratch)
    environment = icd_environment(options.reference, machine.scratch / "reference")
    listing = parse_listing(machine.workers.submit(listing_job(environment)).result())
    if not any(platform.devices for platform in listing.platforms):
        raise MachineLacks(f"the reference driver {options.reference} has no device:\n{listing}")
    tolerance = DEFAULT_TOLERANCE if options.tolerance is None else options.tolerance
    return DiffersFromReference(watched, environment, listing, tolerance)
