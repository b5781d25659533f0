"""Who the witnesses are, and what their votes weigh."""

from dataclasses import replace

import pytest

from clmin.api.constants import CL
from clmin.compare.witnesses import Witnesses, weight
from clmin.errors import MachineLacks
from clmin.hosts.other_drivers import OtherDrivers, OtherListing
from clmin.pending import Pending
from clmin.replay.devices import Device, Listing, Platform
from clmin.run.runner import Conditions
from tests.check import traces as t
from tests.compare.fakes import last, witness
from tests.pipeline.fakes import FakeRunner

DESCRIBED = [
    '{"describe": "platform", "name": "own", "version": "OpenCL 3.0"}',
    '{"describe": "device", "name": "cpu", "type": 2, "driver_version": "1"}',
]


@pytest.mark.parametrize(
    ("names", "wanted"),
    [
        ([], 0),
        (["one", "two"], 2),
        (["one 1", "one 2"], 1),
        (["one", "oclgrind"], 1.5),
        (["oclgrind", "unoptimised"], 1),
        (["relative", "unoptimised"], 1),
    ],
)
def test_a_code_base_counts_once_and_a_stand_in_half(names, wanted):
    assert weight(list(map(witness, names))) == wanted


def test_the_unoptimised_driver_keeps_the_applications_options():
    fitted = witness("unoptimised").fitted(t.trace_of(t.kernel(options="-DX")))
    assert last(fitted, "Build").text("options") == "-cl-opt-disable -DX"


def listed(name, release="1", version="OpenCL 3.0", kind=CL.DEVICE_TYPE_CPU, **how):
    platforms = [Platform("empty", version), Platform(name, version, [Device(kind, "x", version, release)])]
    return OtherListing(Pending(lambda: Listing(platforms if name else [])), **how)


def witnesses(*lines, **others):
    return Witnesses(OtherDrivers(**others), t.trace_of([*DESCRIBED, *lines]))


def names(found):
    return [each.name for each in found]


def test_the_users_come_first_then_cpu_drivers_by_version_then_the_stand_ins():
    found = witnesses(
        t.kernel(),
        reference=listed("given"),
        asked_for=[listed("also", kind=CL.DEVICE_TYPE_GPU), listed("own"), listed("")],
        installed=[
            *(listed("old", version="OpenCL 1.1"), listed("new"), listed("also"), listed("own")),
            listed("gpu", kind=CL.DEVICE_TYPE_GPU),
        ],
        stand_ins=[listed("oclgrind", wrapper=("oclgrind",)), listed("own", build_option="-O0")],
    )
    assert names(found.asked_for) == ["given 1", "also 1"]
    assert names(found.drivers) == ["given 1", "also 1", "new 1", "old 1"]
    assert names(found.all[4:]) == ["oclgrind 1", "the same driver with -O0"]
    assert [each.has_same_code_base for each in found.all] == [False] * 5 + [True]


@pytest.mark.parametrize("other", [listed("own", release="2"), listed("own", version="OpenCL 1.2")])
def test_another_release_of_the_failing_driver_is_a_relative(other):
    (found,) = witnesses(installed=[other]).all
    assert found.has_same_code_base


def test_no_optimisation_is_no_witness_where_nothing_is_built():
    assert witnesses(stand_ins=[replace(listed("own"), build_option="-O0")]).all == []


def test_a_reference_with_no_device_is_an_error():
    with pytest.raises(MachineLacks, match="no device"):
        names(witnesses(reference=listed("")).all)


def test_a_witness_takes_the_place_of_the_recorded_platform_and_a_simulator_wraps_the_run():
    given = []
    runner = FakeRunner(lambda trace, conditions, host: given.append((trace, conditions)))
    witness("oclgrind").replay(runner, t.trace_of(DESCRIBED), Conditions()).result()
    ((trace, conditions),) = given
    assert (trace.descriptions["platform"].name, conditions.wrapper) == ("oclgrind", ("oclgrind",))
