import numpy as np
import pytest

from gar.volleyball.rallies.search import chance_of_ending, follow_scores
from gar.volleyball.rallies.touches import ATTACK, PASS, ROLES, SERVE, SET, STATES, State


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
