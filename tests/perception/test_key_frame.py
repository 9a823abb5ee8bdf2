import numpy as np

from gar.perception.camera import track_outward
from gar.perception.tracks import Tracks
from tests.support import backdrop

BOX = np.array([[0.4, 0.3, 0.5, 0.7]])


def test_key_frame_boxes_are_tracked_outward():
    shifts = np.array([-3, 0, 3, 6])
    images = [np.roll(backdrop(), shift, axis=1) for shift in shifts]

    tracks = track_outward(Tracks.on_key_frame(BOX, 5), [None, *images])

    assert tracks.visible[:, 0].tolist() == [False, True, True, True, True]
    left_edges = tracks.boxes[1:, 0, 0]
    np.testing.assert_allclose(left_edges, 0.4 + shifts / 320, atol=2e-3)


def test_tracks_end_at_a_cut_even_if_the_shot_comes_back():
    images = [backdrop(seed) for seed in (0, 0, 0, 1, 0)]
    tracks = track_outward(Tracks.on_key_frame(BOX, 5), images)
    assert tracks.visible[:, 0].tolist() == [True, True, True, False, False]
