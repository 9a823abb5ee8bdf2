import pytest

from gar.datasets.volleyball_labels import spell


@pytest.mark.parametrize("typed", ["r-pass", "r_pass", "Right pass", " RIGHT_PASS ", "right–pass"])
def test_spellings_of_a_label(typed):
    assert spell(typed) == "right_pass"
