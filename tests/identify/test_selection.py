import math

import pytest

from gar.identify.fitting import Candidate, choose


@pytest.mark.parametrize(
    ("candidates", "chosen"),
    [
        ([(1.0, 0.1, 0.001), (1.09, 0.0, 0.01), (1.11, 0.5, 0.1)], 1),
        ([(1.05, 0.1, 0.0), (1.0, 0.1, 0.0), (1.02, 0.1, 0.0)], 1),
        ([(math.nan, math.nan, 1.0), (5.0, 0.1, 0.0)], 1),
    ],
    ids=["the best one's error counts", "equal penalties", "one diverged"],
)
def test_the_one_standard_error_rule(candidates, chosen):
    assert choose([Candidate(*each) for each in candidates]) == chosen
