"""Lists a machine's OpenCL devices, and fits a trace to them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from msgspec.structs import replace as replace_fields

from clmin import timeouts
from clmin.api.constants import CL
from clmin.api.drivers import CPU_DEVICE_NAMES
from clmin.api.model import Effect, Role
from clmin.errors import MachineLacks
from clmin.plan.steps import Lane, Plan
from clmin.replay.encoding import Encoder, Mode
from clmin.replay.job import EXECUTOR, Job
from clmin.replay.outcome import EXECUTOR_GAVE_UP, NO_LIBRARY, Outcome
from clmin.trace.dependencies import without
from clmin.trace.model import Call, Description, Trace


@dataclass(frozen=True)
class Device:
    type: int
    name: str
    version: str
    driver_version: str

    @property
    def is_cpu(self) -> bool:
        return bool(self.type & CL.DEVICE_TYPE_CPU) or any(name in self.name for name in CPU_DEVICE_NAMES)


@dataclass(frozen=True)
class Platform:
    name: str
    version: str
    devices: list[Device] = field(default_factory=list)


@dataclass(frozen=True)
class Listing:
    platforms: list[Platform]
    loader: str = ""
    complete: bool = True  # false when a driver crashed while it was being listed

    def __str__(self) -> str:
        rows = [f"  {p.name}: {', '.join(d.name for d in p.devices) or 'no device'}" for p in self.platforms]
        return "\n".join(rows) or "  (none)"


def listing_job(environment: Mapping[str, str | None] | None = None, wrapper: tuple[str, ...] = ()) -> Job:
    plan, _ = Encoder().encode(Plan((Lane("main", "main", ()),), {}), Mode.LIST_DEVICES)
    command = (*wrapper, EXECUTOR, "run") if environment else ()
    return Job(plan, command=command, environment=environment or {}, total_seconds=timeouts.TOOL)


def parse_listing(outcome: Outcome) -> Listing:
    platforms: list[Platform] = []
    for line in outcome.results.decode(errors="replace").split("\n"):
        match line.split("\t"):
            case ["platform", name, version]:
                platforms.append(Platform(name, version))
            case ["device", kind, name, version, driver] if platforms:
                platforms[-1].devices.append(Device(int(kind), name, version, driver))
    loader = "".join(_loader(outcome)).rpartition("/")[2]
    return Listing(platforms, loader, outcome.end.exit_status in (0, EXECUTOR_GAVE_UP, NO_LIBRARY))


def _loader(outcome: Outcome) -> tuple[str, ...]:
    """Its path, and what it says of itself."""
    found = re.match(r"loader\t(.*?)( \([^/\n]*\))?\n", outcome.results.decode(errors="replace"))
    return found.groups("") if found else ("",)


def loader_path(outcome: Outcome) -> str:
    """Where the listing found the OpenCL library."""
    return _loader(outcome)[0]


def needed_objects(trace: Trace) -> set[str]:
    """The platforms and devices that the trace works on, and does not merely ask about."""
    create = Role.CREATE
    working = [c for c in trace.calls if c.in_flight or (c.function.role is create and not c.failed)]
    used = {name for call in working for name in call.uses}
    if not any(call.function.creates == "context" for call in working):
        used |= {name for call in trace.calls[-1:] for name in call.uses}
    for call in trace.calls:
        if call.outs and call.does(Effect.FINDS_DEVICES) and not used.isdisjoint(call.outs):
            used.update(call.uses)
    described = trace.descriptions
    used |= {owner for name in used & described.keys() if (owner := described[name].platform)}
    # A context made from a type names no device, and perhaps no platform.
    return (used & described.keys()) or (set(described) if len(described) <= 2 else set())


def runs_on_cpu(trace: Trace) -> bool:
    """False for a trace that names no device, as its driver may be a GPU's."""
    types = [kind for name in needed_objects(trace) if (kind := trace.descriptions[name].type) is not None]
    return bool(types) and all(kind & CL.DEVICE_TYPE_CPU for kind in types)


def _pick(names: list[str], wanted: str, is_override: bool) -> int | None:
    if wanted in names:
        return names.index(wanted)
    if is_override and re.fullmatch(r"\d{1,3}", wanted):
        return int(wanted) if int(wanted) < len(names) else None
    return next((i for i, name in enumerate(names) if is_override and wanted.lower() in name.lower()), None)


class _Fitting:
    def __init__(self, trace: Trace, listing: Listing, platform: str | None, device: str | None) -> None:
        self.trace, self.listing, self.platform, self.device = trace, listing, platform, device
        self.descriptions = dict(trace.descriptions)
        self.kinds = {
            n: c.kind_of(n) for c in trace.calls if c.function.role is Role.QUERY for n in c.defines
        }
        self.needed = needed_objects(trace)
        self.missing: set[str] = set()
        self.places: dict[str, int] = {}  # device -> its index among all devices of its platform

    def lacks(self, what: str, name: str) -> MachineLacks:
        return MachineLacks(
            f"this machine has no OpenCL {what} {name!r}. It has:\n{self.listing}\n"
            "Choose with --platform and --device, or load another driver with --icd FILE."
        )

    def fit_platform(self, variable: str) -> Platform | None:
        recorded = self.descriptions.get(variable, Description())
        platforms = self.listing.platforms
        is_needed = variable in self.needed or not recorded.name
        wanted = (is_needed and self.platform) or recorded.name
        index: int | None = next((i for i, platform in enumerate(platforms) if platform.devices), 0)
        if wanted:
            index = _pick([platform.name for platform in platforms], wanted, wanted == self.platform)
        if index is None:
            if is_needed or (not self.needed and not self._has_any_platform()):
                raise self.lacks("platform", wanted or "")
            self.missing.add(variable)
            return None
        self.descriptions[variable] = Description(platforms[index].name, platforms[index].version)
        return platforms[index]

    def _has_any_platform(self) -> bool:
        recorded = {description.name for description in self.trace.descriptions.values()}
        return bool(self.platform) or any(platform.name in recorded for platform in self.listing.platforms)

    def fit_device(self, variable: str, platform: Platform, position: int) -> None:
        recorded = self.descriptions.get(variable, Description())
        is_needed = variable in self.needed or not recorded.name
        names = [device.name for device in platform.devices]
        wanted = (is_needed and self.device) or (None if self.platform else recorded.name)
        index = position if position < len(names) else 0 if names else None
        if wanted and (index is None or names[index] != wanted):
            index = _pick(names, wanted, wanted == self.device)
        if index is None and is_needed and not self.device:
            index = self._only_one_like(recorded, platform)
        if index is None:
            if is_needed:
                raise self.lacks("device", wanted or f"on {platform.name}")
            self.missing.add(variable)
            return
        found = platform.devices[index]
        same = recorded if found.name == recorded.name else Description(platform=recorded.platform)
        self.descriptions[variable] = replace_fields(
            same, name=found.name, version=found.version, driver_version=found.driver_version, type=found.type
        )
        self.places[variable] = index

    def _only_one_like(self, recorded: Description, platform: Platform) -> int | None:
        """A device's name differs from one processor to the next, and from one system to another."""
        kind = (recorded.type or 0) & ~CL.DEVICE_TYPE_DEFAULT
        alike = [index for index, device in enumerate(platform.devices) if device.type & kind]
        taken = {about.name for about in self.descriptions.values()}
        return alike[0] if len(alike) == 1 and platform.devices[alike[0]].name not in taken else None

    def fit_query(self, call: Call, platform: Platform) -> Call:
        """Rewrites clGetDeviceIDs only where it would not return the wanted devices as it stands."""
        wanted = call.number("device_type")
        returned = [i for i, device in enumerate(platform.devices) if device.type & wanted]
        for position, name in enumerate(call.outs):
            if name and name not in self.places:
                self.fit_device(name, platform, returned[position] if position < len(returned) else position)
        places = {self.places[name]: name for name in call.outs if name in self.places}
        if not places or [self.places.get(name or "") for name in call.outs] == returned[: len(call.outs)]:
            return call
        outs = tuple(places.get(index) for index in range(max(places) + 1))
        self.missing.update(name for name in call.outs if name and name not in outs)
        return call.with_args(device_type=CL.DEVICE_TYPE_ALL, num_entries=len(outs)).changed(outs=outs)


def for_any_device_type(trace: Trace, listing: Listing | None = None) -> Trace:
    """Returns the trace asking for devices of every type; with a listing, only if that finds the same."""
    names = {trace.descriptions[name].name for name in needed_objects(trace)}
    devices = [d for p in (listing.platforms if listing else ()) if p.name in names for d in p.devices]

    def widened(call: Call) -> Call:
        wanted = call.number("device_type")
        is_same = listing is None or (devices and all(device.type & wanted for device in devices))
        is_lookup = wanted and call.status == 0 and call.defines and call.expected is None
        return call.with_args(device_type=CL.DEVICE_TYPE_ALL) if is_lookup and is_same else call

    return trace.with_calls(map(widened, trace.calls))


def fit_to_machine(
    trace: Trace, listing: Listing, platform: str | None = None, device: str | None = None
) -> Trace:
    """The trace with this machine's names. Calls that only ask about absent platforms are left out."""
    if not listing.complete:
        return trace
    if not listing.platforms:
        raise MachineLacks("no OpenCL driver was found.")
    fitting = _Fitting(trace, listing, platform, device)
    described = [
        name for name, about in trace.descriptions.items() if about.type is None and name not in fitting.kinds
    ]
    variables = [*(name for name, kind in fitting.kinds.items() if kind == "platform"), *described]
    platforms = {name: fitting.fit_platform(name) for name in variables}
    changes: dict[int, Call | None] = {}
    for call in trace.calls:
        owner = call.does(Effect.FINDS_DEVICES) and platforms.get(call.object("platform"))
        if owner and call.outs:
            changes[call.id] = fitting.fit_query(call, owner)
    fitted = replace(trace.with_changes(changes), descriptions=fitting.descriptions)
    if not fitting.missing:
        return fitted
    return without(fitted, {call.id for call in fitted.calls if not fitting.missing.isdisjoint(call.uses)})
