import numpy as np
import pytest

from gar.perception.camera import (
    flow_image,
    propagate_boxes,
    steady_frames,
    track_outward,
    transform,
)
from gar.perception.tracks import Tracks
from tests.ball_footage import as_frames, gym, rally_images
from tests.filming import SIZE
from tests.support import backdrop

BOX = np.array([[0.4, 0.3, 0.5, 0.7]])
PAN_PIXELS = 4
PAN = PAN_PIXELS / backdrop().shape[1]


def motion_between(before, after):
    return propagate_boxes(flow_image(before), flow_image(after), BOX)


def panned(image):
    return np.roll(image, PAN_PIXELS, axis=1)


def test_flow_follows_a_pan():
    motion = motion_between(backdrop(), panned(backdrop()))
    np.testing.assert_allclose(motion.boxes, BOX + [PAN, 0, PAN, 0], atol=1e-3)
    assert motion.cut is False


def test_an_unrelated_frame_is_a_cut():
    assert motion_between(backdrop(seed=0), backdrop(seed=1)).cut is True


def test_bands_of_flicker_are_no_cut():
    image = 100 + backdrop() // 4
    gains = 0.2 * np.sin(np.arange(len(image)) / 10)[:, None, None]
    before, after = ((image * (1 + sign * gains)).astype(np.uint8) for sign in (1, -1))
    motion = motion_between(before, after)
    assert motion.cut is False
    np.testing.assert_allclose(motion.boxes, BOX, atol=5e-3)


def test_a_box_with_nothing_to_follow_moves_with_the_camera():
    image = backdrop()
    image[30:150, 100:190] = 128
    motion = motion_between(image, panned(image))
    assert not motion.followed.any()
    np.testing.assert_allclose(motion.boxes, BOX + [PAN, 0, PAN, 0], atol=1e-3)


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


def test_a_change_of_scene_starts_a_new_shot():
    images = [(count / 25, gym(seed=count // 3)) for count in range(9)]
    assert [frame.shot for frame in steady_frames(as_frames(images), SIZE)] == [0, 1, 2]


@pytest.mark.parametrize("pan", [0, 150])
def test_the_pose_takes_a_pan_out(pan):
    *_, last = steady_frames(as_frames(rally_images(0.44, scripts=[], pan=pan)), SIZE)
    (centre,) = transform(last.pose, np.array([[480, 270]]))
    assert centre == pytest.approx([480 + pan * last.time, 270], abs=1)
