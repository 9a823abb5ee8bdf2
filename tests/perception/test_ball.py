import numpy as np

from gar.perception.ball import find_blobs
from tests.ball_footage import draw_ball, gym

BALL = np.array([400.0, 200.0])


def with_ball(shift):
    image = gym()
    draw_ball(image, BALL + shift)
    return image[..., 0].copy()


def test_the_strongest_blob_is_where_the_ball_is_in_the_middle_frame():
    blobs = find_blobs(with_ball(-30), with_ball(0), with_ball(30))
    np.testing.assert_allclose(blobs.points[0], BALL, atol=2)
    assert blobs.patches.shape[1:] == (4, 24, 24)


def test_what_stays_in_its_place_on_the_screen_is_no_blob():
    blobs = find_blobs(with_ball(-30), with_ball(0), with_ball(30), unaligned=with_ball(0))
    assert len(blobs.points) == 0
