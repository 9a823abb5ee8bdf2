import numpy as np

from gar.perception.camera import flow_image, propagate_boxes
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


def test_a_box_with_nothing_to_follow_moves_with_the_camera():
    image = backdrop()
    image[30:150, 100:190] = 128
    motion = motion_between(image, panned(image))
    assert not motion.followed.any()
    np.testing.assert_allclose(motion.boxes, BOX + [PAN, 0, PAN, 0], atol=1e-3)
