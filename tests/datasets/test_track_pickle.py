import pickle

import numpy as np
import pytest

from gar import GarError
from tests.datasets.reading import read, write

Y_FIRST = [0.2, 0.1, 0.4, 0.3]
X_FIRST_WITH_SCORE = [0.1, 0.2, 0.3, 0.4, 0.9]


def read_with_pickle(root, rows_by_frame, protocol=None):
    """The tracks of a dataset's only clip, whose frames are 99 to 101."""
    write(root / "videos/4/annotations.txt", "100.jpg r-pass 0 0 640 360 digging")
    write(root / "tracks_normalized.pkl", pickle.dumps({(4, 100): rows_by_frame}, protocol))
    (clip,) = read(root).clips
    return clip.tracks


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("row", [Y_FIRST, X_FIRST_WITH_SCORE])
def test_both_kinds_of_pickled_tracks(tmp_path, protocol, row):
    rows_by_frame = {100: np.array([row]), 101: np.array([row, row])}

    tracks = read_with_pickle(tmp_path, rows_by_frame, protocol)
    assert tracks.visible.tolist() == [[False, False], [True, False], [True, True]]
    np.testing.assert_allclose(tracks.boxes[1, 0], [0.1, 0.2, 0.3, 0.4])


def test_a_row_of_zeros_or_nan_is_a_missing_person(tmp_path):
    rows = np.array([Y_FIRST, [0] * 4, [np.nan] * 4])

    tracks = read_with_pickle(tmp_path, {100: rows})
    assert tracks.visible[1].tolist() == [True, False, False]
    assert np.isfinite(tracks.boxes).all()


@pytest.mark.parametrize(
    ("rows_by_frame", "message"),
    [
        (7, "is not a dict of arrays"),
        ({100: np.ones((2, 3))}, "does not have 4 or 5 numbers a person"),
        ({100: np.array(["text"])}, "something other than numbers"),
    ],
)
def test_a_pickle_of_something_else_is_named(tmp_path, rows_by_frame, message):
    with pytest.raises(GarError, match=rf"tracks_normalized\.pkl.*{message}"):
        read_with_pickle(tmp_path, rows_by_frame)


def test_pickled_tracks_cannot_run_code(tmp_path):
    evidence = tmp_path / "ran"

    class Trap:
        def __reduce__(self):
            return evidence.touch, ()

    with pytest.raises(GarError, match=r"tracks_normalized\.pkl.*only arrays and containers"):
        read_with_pickle(tmp_path, Trap())
    assert not evidence.exists()
