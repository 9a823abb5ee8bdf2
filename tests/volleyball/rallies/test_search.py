from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.special import softmax

from gar.perception.tracks import Trajectories
from gar.volleyball.rallies.search import (
    SHORTEST_BREAK,
    TEMPERATURE,
    RallySearch,
    chance_of_ending,
    choose_views,
    follow_scores,
    shows_game,
)
from gar.volleyball.rallies.touches import (
    ATTACK,
    PASS,
    ROLES,
    SERVE,
    SET,
    STATES,
    Measures,
    State,
    ball_scale,
    player_scale,
)
from gar.volleyball.simulator.filming import Bend, Camera, film_rally

TIMES = np.array([0.0, 1.0, 5.5, 6.5])
USED_STATES = (0, 5)
UNUSED = None


def random_search(seed):
    rng = np.random.default_rng(seed)
    count = len(STATES)
    evidence = np.full((2, len(TIMES), count), -np.inf)
    evidence[..., USED_STATES] = rng.normal(0.5, 1.5, (2, len(TIMES), 2))
    opening = rng.normal(-1, 1, evidence.shape)
    closing = rng.normal(-1, 1, evidence.shape[1:])
    steps = []
    for touch, time in enumerate(TIMES):
        earlier = np.flatnonzero(time - TIMES[:touch] < SHORTEST_BREAK)
        steps.append((earlier, rng.normal(0, 1, (len(earlier), count, count))))
    return RallySearch(TIMES, evidence, np.array([0.0, -0.5]), opening, closing, steps)


def score_of(search, net, states):
    """The first two touches can make one rally, and the last two another."""
    total = search.net_prior[net]
    for pair in ((0, 1), (2, 3)):
        chain = [(touch, states[touch]) for touch in pair if states[touch] is not UNUSED]
        if chain:
            total += search.opening[net][chain[0]] + search.closing[chain[-1]]
            total += sum(search.evidence[net][link] for link in chain)
        if len(chain) == 2:
            total += search.steps[pair[1]][1][0, chain[0][1], chain[1][1]]
    return total


@pytest.mark.parametrize("seed", range(4))
def test_the_search_agrees_with_trying_everything(seed):
    search = random_search(seed)
    readings = list(product(range(2), product((UNUSED, *USED_STATES), repeat=len(TIMES))))
    scores = np.array([score_of(search, net, states) for net, states in readings])
    chances = softmax(scores / TEMPERATURE)
    _, best = readings[scores.argmax()]

    played = [touch for rally in search.best_rallies() for touch in rally.touches]
    assert search.best_score() == pytest.approx(scores.max())
    expected = [(touch, state) for touch, state in enumerate(best) if state is not UNUSED]
    assert [(each.touch, STATES.index(each.state)) for each in played] == expected
    for each in played:
        agrees = [states[each.touch] == best[each.touch] for _, states in readings]
        assert each.probability == pytest.approx(chances[agrees].sum())


def score(before, after, gap):
    return follow_scores(np.array([gap]))[0, STATES.index(before), STATES.index(after)]


@pytest.mark.parametrize("role", ROLES, ids=lambda role: role.name)
def test_the_chances_after_a_role_leave_room_for_the_end(role):
    assert 0 < chance_of_ending(role) <= 1


def test_a_serve_is_received_by_the_other_team():
    serve = State(SERVE, 0)
    assert score(serve, State(PASS, 1), 1.0) > 0 > score(serve, State(PASS, 0), 1.0)


def test_no_serve_follows_a_touch():
    assert score(State(ATTACK, 0), State(SERVE, 1), 3.0) == -np.inf


def test_a_touch_can_go_unseen_at_a_price():
    assert -5 < score(State(PASS, 0), State(ATTACK, 0), 2.9) < 0
    assert score(State(PASS, 0), State(SET, 0), 1.6) > score(State(PASS, 0), State(SET, 0), 0.5) + 5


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
