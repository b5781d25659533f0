import pytest

from clmin.explain.margins import damages_margins, with_margins
from clmin.run.runner import Conditions
from tests.check import traces as t
from tests.oclgrind.kernels import running


@pytest.mark.parametrize(
    ("body", "is_damaged"), [("p[i] += 1; p[7] = 1;", False), ("p[-1] += 1;", True), ("p[200] = 1;", True)]
)
def test_a_write_on_either_side_of_a_buffer_is_seen(body, is_damaged, real_runner):
    assert damages_margins(with_margins(running(body, t.read())), real_runner, Conditions()) == is_damaged
