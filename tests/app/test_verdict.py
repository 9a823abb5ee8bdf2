"""Which model is called the better one."""

import numpy as np
import pytest

from gar.app.adapt import judge


@pytest.mark.parametrize(
    ("events", "before", "after", "better", "words"),
    [
        (40, 30, 28, "old", "old model is better, by 2 of 40"),
        (40, 30, 30, "old", "old model is as good"),
        (40, 30, 32, "new", "may be chance"),
        (40, 20, 40, "new", "unlikely to be chance"),
        (19, 10, 19, None, "too few to judge by"),
        (19, 10, 9, "old", "old model is better"),
    ],
)
def test_the_verdict(events, before, after, better, words):
    index = np.arange(events)
    result = judge(index < before, index < after, (index // 2).tolist())

    assert result["better"] == better
    assert words in result["verdict"]
    assert result["before"]["right"] == before
    assert result["after"] == {"right": after, "accuracy": pytest.approx(100 * after / events)}


def test_a_gain_within_one_rally_may_be_chance_however_large_it_is():
    index = np.arange(40)
    assert judge(index < 20, index < 40, (index // 20).tolist())["p"] == 1
