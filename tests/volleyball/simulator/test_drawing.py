import numpy as np

from gar.volleyball.simulator.court import Court
from gar.volleyball.simulator.drawing import BALL_COLOUR, PILLAR_GREY, Scene

PLACES = np.array([(-6, 0), (-3, 0), (3, 0), (6, 0)], float)
TIMES = np.arange(2, 4, 0.04)


def scene_of(places=PLACES, pillars=0, ball=True):
    """At 2 s, the first player crouches, the second reaches up, and the ball sets off."""
    court = Court(np.random.default_rng(0), size=2, stature=1.85, sand=False)
    court.carry(np.array([-8, 0, 3]), 2)
    court.run(2, places, np.inf)
    court.gesture(0, crouch=1)
    court.gesture(1, arms=1)
    court.hit(np.array([8, 0, 3]), 2)
    court.run(2, places, 0)
    return Scene(court, np.random.default_rng(0), pillars, ball)


def test_figures_crouch_and_reach_and_fill_their_boxes():
    posed, _ = scene_of(ball=False).pictures(np.array([2, 4]))
    is_coloured = np.ptp(posed.image, axis=2) > 75

    heights = []
    for x1, y1, x2, y2 in posed.boxes:
        rows = np.flatnonzero(is_coloured[:, x1:x2].any(1))
        np.testing.assert_allclose(rows[[0, -1]], (y1, y2), atol=6)
        heights.append(np.ptp(rows))

    crouching, reaching, standing, _ = heights
    assert crouching < 0.8 * standing < 0.8 * reaching
    assert not posed.lost.any()


def test_a_player_who_is_behind_another_or_outside_the_image_is_lost():
    places = np.array([(-30, 0), (-3, 0), (1.8, 0), (1.8, 0.05)])

    (picture,) = scene_of(places).pictures(np.array([4]))

    assert picture.lost.tolist() == [True, False, False, True]
    assert (picture.boxes[:, 2:] > picture.boxes[:, :2]).all()


def test_the_ball_is_drawn_where_it_is_and_changes_nothing_else():
    time = np.array([2.5])
    (with_ball,) = scene_of().pictures(time)
    (without,) = scene_of(ball=False).pictures(time)

    changed = np.argwhere((with_ball.image != without.image).any(-1))
    (centre,) = scene_of().ball_at(time)

    x, y = centre.round().astype(int)
    assert (with_ball.image[y, x] == BALL_COLOUR).all()
    assert np.allclose(changed.mean(0)[::-1], centre, atol=1)
    assert np.array_equal(with_ball.boxes, without.boxes)


def test_the_ball_is_out_of_sight_behind_a_pillar():
    scene = scene_of(pillars=6)
    hidden = TIMES[np.isnan(scene.ball_at(TIMES)).all(1)][:1]

    (picture,) = scene.pictures(hidden)
    x, y = scene_of().ball_at(hidden)[0].astype(int)

    assert (picture.image[y, x] == PILLAR_GREY).all()
