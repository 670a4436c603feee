"""A few runs of what `python -m benchmarks DATA mishaps` runs thousands of."""

import pytest

from tests.simulation.run import run


@pytest.mark.parametrize("seed", [10, 35, 36, 46, 144, 5001])
def test_nothing_is_lost_or_leaked_when_mishaps_meet(seed, tmp_path):
    assert len(run(seed, tmp_path)) > 10
