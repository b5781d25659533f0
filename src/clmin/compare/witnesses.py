"""The drivers that the failing one is held against, as a reference or as a control."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from clmin.api.model import Role
from clmin.errors import MachineLacks
from clmin.failure.classify import Observation
from clmin.hosts.other_drivers import OtherDrivers, OtherListing
from clmin.oclgrind.modules import with_bitcode
from clmin.oclgrind.simulator import simulated
from clmin.pending import Pending
from clmin.replay.devices import Listing, Platform, fit_to_machine, for_any_device_type, needed_objects
from clmin.replay.outcome import Stop
from clmin.run.priming import Trust
from clmin.run.runner import Conditions, Runner
from clmin.trace.model import Trace
from clmin.trace.values import as_bytes


@dataclass(frozen=True, eq=False)
class Witness:
    how: OtherListing
    platform: Platform
    has_same_code_base: bool = False  # of the failing driver, and so no independent witness
    _priming: Trust = field(default_factory=Trust)

    @property
    def is_simulator(self) -> bool:
        return bool(self.how.wrapper)

    @property
    def is_stand_in(self) -> bool:
        return self.is_simulator or bool(self.how.build_option)

    @property
    def name(self) -> str:
        if self.how.build_option:
            return f"the same driver with {self.how.build_option}"
        version = self.platform.devices[0].driver_version
        return version if version.startswith(self.platform.name) else f"{self.platform.name} {version}"

    def fitted(self, trace: Trace) -> Trace:
        if option := self.how.build_option:
            builds = (call for call in trace.calls if call.function.role is Role.BUILD)
            changes = {c.id: c.with_args(options=as_bytes(f"{option} {c.text('options')}")) for c in builds}
            return trace.with_changes(changes)
        trace = with_bitcode(trace) if self.is_simulator else trace
        return fit_to_machine(for_any_device_type(trace), Listing([self.platform]), self.platform.name)

    def replay(self, runner: Runner, trace: Trace, conditions: Conditions) -> Pending[Observation]:
        """It is primed, unless a run has failed for that."""
        environment: Mapping[str, str | None] = {**conditions.environment, **self.how.environment}
        conditions = replace(conditions, environment=environment, wrapper=self.how.wrapper)
        trace, priming = self.fitted(trace), self._priming
        if self.is_simulator:
            return simulated(runner, trace, conditions)
        plain = replace(conditions, primed=False)
        if not (priming.is_on and all(device.is_cpu for device in self.platform.devices)):
            return runner.replay(trace, plain)

        def trusted(seen: Observation) -> Observation:
            if priming.is_probed or seen.passed or seen.outcome.stopped in (Stop.CANCELLED, Stop.TIMEOUT):
                priming.is_probed |= seen.passed and bool(trace.launches_kernels)
                return seen
            again = runner.replay(trace, plain).result()
            priming.is_on, priming.is_probed = not again.passed, True
            return again

        run = runner.replay(trace, replace(conditions, primed=True))
        return run.then(trusted) if runner.would_prime(trace, conditions) else run


class Witnesses:
    """Each list waits for its drivers to be listed."""

    def __init__(self, others: OtherDrivers, trace: Trace) -> None:
        self._others, self._has_builds = others, any(call.function.role is Role.BUILD for call in trace.calls)
        described = [trace.descriptions[name] for name in needed_objects(trace) or trace.descriptions]
        self._own = {(about.name, about.version) for about in described if about.type is None}
        self._own_versions = {about.driver_version for about in described} - {None}

    def _is_own(self, witness: Witness) -> bool:
        """Some platforms have the same version string in every release."""
        versions = {device.driver_version for device in witness.platform.devices}
        is_same_build = not self._own_versions or not self._own_versions.isdisjoint(versions)
        return (witness.platform.name, witness.platform.version) in self._own and is_same_build

    def _witness(self, how: OtherListing) -> Witness | None:
        platform = next((platform for platform in how.listing.result().platforms if platform.devices), None)
        has_same_code_base = bool(how.build_option) or any(
            platform and platform.name == name for name, _ in self._own
        )
        return Witness(how, platform, has_same_code_base) if platform else None

    @cached_property
    def reference(self) -> Witness | None:
        if self._others.reference is None:
            return None
        if witness := self._witness(self._others.reference):
            return witness
        raise MachineLacks(f"the reference driver has no device:\n{self._others.reference.listing.result()}")

    @cached_property
    def asked_for(self) -> list[Witness]:
        given = filter(None, map(self._witness, self._others.asked_for))
        others = (witness for witness in given if not self._is_own(witness))
        return _distinct([*filter(None, [self.reference]), *others])

    @cached_property
    def all(self) -> list[Witness]:
        """The user's first; then CPU drivers, those for a newer OpenCL first; then the stand-ins."""
        installed = [
            witness
            for witness in filter(None, map(self._witness, self._others.installed))
            # A repro takes whichever device comes first, so all of them must be harmless to crash.
            if all(device.is_cpu for device in witness.platform.devices) and not self._is_own(witness)
        ]
        installed.sort(key=lambda witness: witness.platform.version.split()[1:2], reverse=True)
        stand_ins = (how for how in self._others.stand_ins if self._has_builds or not how.build_option)
        return _distinct([*self.asked_for, *installed, *filter(None, map(self._witness, stand_ins))])

    @property
    def drivers(self) -> list[Witness]:
        return [witness for witness in self.all if not witness.is_stand_in]


def weight(witnesses: Collection[Witness]) -> float:
    """Counts code bases. A stand-in counts half: it shows what a program means, not what drivers do."""
    real = {each.platform.name for each in witnesses if not each.is_stand_in}
    return len(real) + len({each.platform.name for each in witnesses} - real) / 2


def _distinct(witnesses: list[Witness]) -> list[Witness]:
    first: dict[tuple[str, str], Witness] = {}
    for witness in witnesses:
        first.setdefault((witness.name, witness.platform.version), witness)
    return list(first.values())
