"""Simulated matches keep the rules of the game and of physics."""

from itertools import groupby, pairwise

import numpy as np
import pytest

from gar.models.features import collate
from gar.models.sight import describe
from gar.volleyball.simulator.camera import Camera
from gar.volleyball.simulator.game import Game
from gar.volleyball.simulator.tracking import training_sight


@pytest.fixture(scope="module")
def games():
    return [Game.drawn(np.random.default_rng(seed)).warm_up(5).play(8) for seed in range(30)]


def rallies(games):
    for game in games:
        for point in game.points:
            yield (
                game,
                point,
                [each for each in game.touches if point.start <= each.time < point.end],
            )


def test_a_rally_opens_with_a_serve_and_no_team_has_four_touches(games):
    for _, _, touches in rallies(games):
        assert [touch.skill == "serve" for touch in touches] == [True] + [False] * (
            len(touches) - 1
        )
        for _, possession in groupby(touches, key=lambda touch: touch.team):
            assert sum(touch.skill != "block" for touch in possession) <= 3
        assert all(a.player != b.player or a.skill == "block" for a, b in pairwise(touches))


def test_the_winner_serves_next(games):
    for game in games:
        servers = [touch.team for touch in game.touches if touch.skill == "serve"]
        assert servers[1:] == [point.winner for point in game.points[:-1]]


def test_each_touch_is_within_its_players_reach_in_their_own_half(games):
    for game in games:
        touches = [touch for touch in game.touches if touch.skill != "block"]
        times = np.array([touch.time for touch in touches])
        ball, _ = game.ball_at(times)
        feet = game.bodies_at(times).feet[np.arange(len(times)), [each.player for each in touches]]
        assert np.hypot(*(ball - feet)[:, :2].T).max() < 1.8
        assert (ball[:, 0] > 0).tolist() == [touch.team == 1 for touch in touches]


def test_a_ball_that_is_played_on_has_cleared_the_net(games):
    crossings = 0
    for game, _, touches in rallies(games):
        for one, other in pairwise(touches):
            if one.team != other.team and "block" not in (one.skill, other.skill):
                ball, _ = game.ball_at(np.linspace(one.time, other.time, 400))
                assert ball[np.abs(ball[:, 0]).argmin(), 2] > game.net
                crossings += 1
    assert crossings > 200


def test_a_camera_shows_the_further_of_two_equal_people_smaller_and_higher():
    camera = Camera(np.array([-15.0, 0, 4]), np.zeros(3), focal=1.0)
    (near_feet, near_head, far_feet, far_head), _ = camera.project(
        np.array([[-5, 0, 0], [-5, 0, 2], [5, 0, 0], [5, 0, 2]])
    )
    assert far_feet[1] < near_feet[1]
    assert 0 < (far_feet - far_head)[1] < (near_feet - near_head)[1]


def test_a_seed_gives_one_sight_and_its_features_are_finite():
    sights = [training_sight(np.random.default_rng(seed), 60, 14) for seed in range(150)]
    np.testing.assert_equal(sights[0], training_sight(np.random.default_rng(0), 60, 14))
    assert describe(collate(sights)).features.abs().max() < 20
