"""A few runs of what `python -m benchmarks DATA mishaps` runs thousands of."""

import pytest

from tests.simulation.run import run


@pytest.mark.parametrize("seed", [10, 30337, 40094, 40199, 50233, 51069, 51126])
def test_nothing_is_lost_or_leaked_when_mishaps_meet(seed, tmp_path):
    assert len(run(seed, tmp_path)) > 10
