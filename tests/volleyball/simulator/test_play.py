from itertools import pairwise

import numpy as np

from gar.volleyball.simulator.match import Match
from gar.volleyball.simulator.play import FRONT_ROW, GRAVITY, NET_X, play_rallies

EVENTS = play_rallies(200, np.random.default_rng(0))


def test_events_follow_the_order_of_play():
    turns = set()
    for event, following in pairwise(EVENTS):
        team = "same team" if following.side == event.side else "other team"
        turns.add((event.activity, team, following.activity))

    assert turns == {
        ("pass", "same team", "set"),
        ("set", "same team", "spike"),
        ("spike", "same team", "winpoint"),
        ("spike", "other team", "pass"),
        ("winpoint", "other team", "pass"),
    }


def test_only_the_front_row_spikes():
    spikers = {event.position for event in EVENTS if event.activity == "spike"}
    assert spikers == set(range(FRONT_ROW))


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


def test_each_team_stays_on_its_side_of_the_net():
    match = Match(seed=1, events=8)
    for event in match.events:
        left, _, right, _ = match.render(event.frame).boxes.T
        centres = (left + right) / 2
        assert centres[:6].max() < NET_X < centres[6:].min()
