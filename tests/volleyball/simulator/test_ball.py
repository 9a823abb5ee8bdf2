import numpy as np

from gar.volleyball.simulator.match import Match
from gar.volleyball.simulator.play import BALL_COLOUR, GRAVITY, NET_X, PILLAR_GREY


def test_the_ball_falls_with_gravity_between_touches():
    match = Match(seed=0, events=3, pillars=0, ball=True)

    path = np.array([match.ball_at(frame) for frame in range(25, 51)])

    assert np.allclose(np.diff(path, n=2, axis=0), GRAVITY)


def test_the_ball_meets_the_acting_player_at_each_touch():
    match = Match(seed=1, events=12, pillars=0, ball=True)
    touches = [event for event in match.events if event.activity != "winpoint"]
    for touch in touches:
        left, top, right, bottom = match.render(touch.frame).boxes[touch.player]
        x, y = match.ball_at(touch.frame)
        assert left <= x <= right
        assert top - 0.25 * (bottom - top) <= y <= bottom


def test_a_winning_spike_lands_across_the_net_and_the_ball_is_then_gone():
    match = Match(seed=0, events=4, pillars=0, ball=True)
    assert [event.label for event in match.events[2:]] == ["right_spike", "right_winpoint"]

    bounce = match.flights[-1]

    assert bounce.origin[0] < NET_X
    assert bounce.velocity[1] < 0
    assert match.ball_at(100) is None


def test_the_ball_is_drawn_where_it_is_and_changes_nothing_else():
    match = Match(seed=0, events=3, pillars=0, ball=True)
    with_ball = match.render(40)
    without = Match(seed=0, events=3, pillars=0).render(40)

    changed = np.argwhere((with_ball.image != without.image).any(-1))

    assert np.allclose(changed.mean(0)[::-1], match.ball_at(40), atol=1)
    assert (with_ball.image[tuple(changed.T)] == BALL_COLOUR).all()
    assert np.array_equal(with_ball.boxes, without.boxes)


def test_the_ball_is_out_of_sight_behind_a_pillar():
    match = Match(seed=0, events=2, pillars=6, ball=True)
    flight = match.flights[0]
    hidden = [frame for frame in range(flight.start, flight.end) if match.ball_at(frame) is None]

    x, y = flight.at(hidden[0]).astype(int)

    assert (match.render(hidden[0]).image[y, x] == PILLAR_GREY).all()
