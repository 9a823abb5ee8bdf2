from dataclasses import replace

import numpy as np
import pytest

from gar.perception.tracks import Trajectories
from gar.volleyball.rallies.search import choose_views, shows_game
from gar.volleyball.rallies.touches import Measures, ball_scale, player_scale
from gar.volleyball.simulator.filming import SIDE_OUT, Bend, Camera, film_rally
from tests.volleyball.rallies.scripts import decode, labels_of, later


def changed(players, change):
    return Trajectories([change(state) for state in players.states], players.margin)


def seen_as(players, view):
    return changed(players, lambda state: replace(state, view=view))


def test_gravity_and_the_players_give_the_same_scale():
    passage, players = film_rally(camera=Camera(scale=33.0))
    assert ball_scale(passage) == pytest.approx(33, rel=0.1)
    assert player_scale(passage, players) == pytest.approx(33, rel=0.1)
    assert shows_game(passage, players)


def test_a_warm_up_with_several_balls_is_no_game():
    passage, players = film_rally()
    assert not shows_game(replace(passage, second_ball=0.6), players)


def test_a_few_people_or_a_close_up_are_no_game():
    passage, players = film_rally()
    assert not shows_game(passage, changed(players, lambda state: state.select(np.arange(4))))
    assert not shows_game(passage, seen_as(players, (0.1, 0.1, 0.8)))
    assert shows_game(passage, seen_as(players, (0.1, 0.1, 0.8)), view_given=True)


def test_a_replay_in_slow_motion_is_no_game():
    passage, players = film_rally()
    slowed = [flight.through(2 * flight.times, flight.points, 30.0) for flight in passage.flights]
    players = changed(players, lambda state: replace(state, time=2 * state.time))
    assert not shows_game(replace(passage, flights=slowed), players)


@pytest.mark.parametrize(("layout", "view"), [((0.9, 0.1, 0), "side"), ((0.1, 0.9, 0), "end")])
def test_the_players_layout_decides_what_one_flight_cannot(layout, view):
    passage, players = film_rally([Bend(2.0, 1, 0, 2), Bend(3.0, 1, 0.5, 2)])
    players = seen_as(players, layout)
    assert choose_views([passage], [Measures.of(passage, players)], players) == [view]


def test_the_user_can_overrule_the_view():
    decoded = decode(SIDE_OUT, later(SIDE_OUT, 25), view="end")
    assert decoded.view == "end"
    assert not any(label.startswith(("left", "right")) for label in labels_of(decoded))
