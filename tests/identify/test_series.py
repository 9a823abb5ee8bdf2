import numpy as np

from gar.identify.series import Series


def test_cutting_keeps_the_truth_beside_its_steps_and_drops_empty_pieces():
    steps = np.arange(7)
    x = steps.astype(float).reshape(1, 7, 1)
    x[0, 3:6] = np.nan

    pieces = Series(x, regime=steps[None]).cut(window=3)

    assert pieces.visible.tolist() == [[True, True, True], [True, False, False]]
    assert pieces.x[pieces.visible].ravel().tolist() == [0, 1, 2, 6]
    assert pieces.regime[pieces.visible].tolist() == [0, 1, 2, 6]


def test_one_missing_value_drops_its_step():
    x = np.array([[[1, 2], [3, np.nan], [np.inf, 6]]])
    assert Series(x).visible.tolist() == [[True, False, False]]
