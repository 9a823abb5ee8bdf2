import numpy as np
import pytest

from gar import GarError
from gar.datasets.volleyball_files import read_track_text
from tests.datasets.reading import write

TRACKS = """\
0 0 72 64 144 99 0 1 0 moving
0 0 72 64 144 100 0 1 0 moving
0 0 72 64 144 101 0 1 0 moving
1 128 72 256 144 99 0 1 0 moving
1 128 72 256 144 100 0 1 0 moving
1 128 72 256 144 101 1 1 0 moving
"""


def read_text(folder, text, frames=(99, 100, 101)):
    path = write(folder / "100.txt", text)
    return read_track_text(path, np.array(frames), size=(1280, 720))


def test_boxes_are_scaled_to_the_image_and_lost_means_missing(tmp_path):
    tracks = read_text(tmp_path, TRACKS).tracks
    assert tracks.visible.tolist() == [[True, True], [True, True], [True, False]]
    np.testing.assert_allclose(tracks.boxes[0, 1], [0.1, 0.1, 0.2, 0.2])


def test_grouping_is_never_read(tmp_path):
    grouped = read_text(tmp_path, TRACKS).tracks
    ungrouped = read_text(tmp_path, TRACKS.replace(" 1 0 moving", " 0 0 moving")).tracks
    np.testing.assert_array_equal(ungrouped.boxes, grouped.boxes)
    np.testing.assert_array_equal(ungrouped.visible, grouped.visible)
    np.testing.assert_array_equal(ungrouped.actions, grouped.actions)


def test_frames_that_the_file_lacks_are_missing_and_counted(tmp_path):
    tracks, absent_frames = read_text(tmp_path, TRACKS, frames=(97, 98, 99))
    assert tracks.visible.any(axis=1).tolist() == [False, False, True]
    assert absent_frames == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it holds no tracks"),
        (TRACKS + "2 0 72 64 144 99", "line 7: the line has 6 values"),
        (TRACKS + "0 5 72 64 144 99 0 1 0 moving", "line 7: this id already has another box"),
    ],
    ids=["empty", "cut short", "two boxes"],
)
def test_a_bad_track_file_is_named(tmp_path, text, message):
    with pytest.raises(GarError, match=rf"100\.txt.*{message}"):
        read_text(tmp_path, text)
