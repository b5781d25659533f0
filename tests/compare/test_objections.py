"""Which difference is followed where the application can be asked. It and the drivers are fakes."""

import struct
from pathlib import Path

import pytest

from clmin.api.constants import CL
from clmin.compare.disagreement import Comparer
from clmin.compare.objections import Objections
from clmin.rerun.application import Rerun
from clmin.run.budget import Budget
from clmin.run.experiment import Ending
from clmin.run.options import GoalOptions
from clmin.trace.numbering import lines_of_call
from tests.check import traces as t
from tests.compare.fakes import FLOATS, INTS, ONE_LAUNCH, Driver, Drivers, on, recorded, role

READ = "clEnqueueReadBuffer"
ROUND = [t.argument("a"), t.launch(group=(8,)), t.read()]
THREE_READS = [t.kernel(INTS), ROUND, t.read(), t.read()]
QUERY = t.call(
    "clGetKernelWorkGroupInfo", param_name="CL_KERNEL_LOCAL_MEM_SIZE", param_value_size=8, param_value=True
)


class FakeApplication:
    """It complains of each call in `needs` whose answer it is not handed. It passes on those in `good`."""

    def __init__(self, scratch, needs, good=(), also=()):
        self.scratch, self._needs, self._good, self._also = scratch, set(needs), good, frozenset(also)
        self.steady_lines, self.handed = frozenset(map(str, needs)) | self._also, []

    def run(self, rules, surroundings=None):
        if surroundings:
            return Rerun(Ending.PASSES if surroundings.environment["DRIVER"] in self._good else Ending.FAILS)
        self.handed = rules.answer or self.handed
        left = self._needs - {(each.function, each.occurrence) for each in rules.answer}
        lines = frozenset(map(str, left)) | self._also
        return Rerun(Ending.FAILS if lines else Ending.PASSES, lines)


@pytest.fixture
def compare(tmp_path):
    def run(suspect, witnesses, lines, needs=(), named=0, **behaviour):
        drivers, trace = Drivers(suspect), recorded(lines)
        for name, driver in witnesses.items():
            drivers.add(name, driver)
        run.application = FakeApplication(tmp_path, needs, **behaviour)
        objections = None if named else Objections(run.application, trace)
        lines = lines_of_call(trace, trace.call_count + named) if named else ()
        run.comparer = Comparer(
            trace, drivers.runner, drivers.witnesses, GoalOptions(), Budget(), objections, lines
        )
        return run.comparer.find()

    return run


@pytest.mark.parametrize(("needs", "first"), [([2], 2), ([3], 3), ([2, 3], 2), ([1, 2, 3], 1)])
def test_the_first_of_the_fewest_reads_that_make_it_pass(needs, first, compare):
    found = compare(Driver(7), {"one": Driver(1)}, THREE_READS, [(READ, n) for n in needs])
    reads = [call.id for call in recorded(THREE_READS).calls if call.name == READ]
    assert found.goal.focus.call_id == reads[first - 1]
    both = Path(compare.application.handed[0].data).read_bytes()
    assert both == struct.pack("<i", 7) * (len(both) // 8) + struct.pack("<i", 1) * (len(both) // 8)


def test_the_user_can_name_the_call(compare):
    found = compare(Driver(7), {"one": Driver(1)}, THREE_READS, named=-1)
    assert found.goal.focus.call_id == recorded(THREE_READS).calls[-2].id


@pytest.mark.parametrize(("good", "followed"), [(["two"], "two"), ([], None)])
def test_a_witness_counts_only_if_the_application_passes_on_it(good, followed, compare):
    witnesses = {"one": Driver(1), "two": Driver(2), "three": Driver(1)}
    found = compare(Driver(7), witnesses, ONE_LAUNCH, [(READ, 1)], good=good, also=["another complaint"])
    assert (found and role(found.goal.reference)) == followed
    assert followed or role(compare.comparer.despite_application().goal.reference) == "one"


def test_of_two_codes_it_is_the_one_whose_complaint_goes(compare):
    lines = [t.marker(), t.finish()]
    codes = Driver(
        status=lambda step: CL.INVALID_VALUE * ("Marker" in step.call.name or "Finish" in step.call.name)
    )
    found = compare(codes, {"one": Driver()}, lines, [("clFinish", 1)], also=["another complaint"])
    assert found.trace.calls[-1].name == "clFinish"
    assert not compare(
        Driver(status=on("Marker", CL.INVALID_VALUE)), {"one": Driver()}, lines, also=["other"]
    )


def test_a_difference_within_the_tolerance_counts_only_if_the_application_objects(compare):
    lines, drivers = [t.kernel(FLOATS), ROUND], (Driver(1.000001), {"one": Driver(1.0)})
    focus = compare(*drivers, lines, [(READ, 1)]).goal.focus
    assert focus.is_strict and (focus.tolerance.relative, focus.tolerance.slack) == (0, 0)
    assert not compare(*drivers, lines, also=["other"], good=["one"])


def test_a_query_that_nothing_fixes_passes_with_any_answer_nearer_to_the_witness(compare):
    lines, answers = [t.kernel(INTS), QUERY], (Driver(), {"one": Driver(query=struct.pack("<Q", 1000))})
    focus = compare(*answers, lines, [("clGetKernelWorkGroupInfo", 1)]).goal.focus
    assert focus.is_strict and focus.tolerance.slack == 500
    assert not compare(*answers, lines, also=["other"], good=["one"])
