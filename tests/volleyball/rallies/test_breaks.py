from dataclasses import replace

import numpy as np
import pytest

from gar.perception.tracks import Trajectories
from gar.volleyball.rallies.decoder import decode_rallies
from gar.volleyball.simulator.filming import SIDE_OUT, Bend, Camera, film_rally
from tests.volleyball.rallies.scripts import decode, later, no_opinion, random_throws

LOBS = [
    Bend(2.0, 6, 1, 1.2),
    Bend(3.5, 2.5, -1, 1.3),
    Bend(4.8, 1.5, 2, 1.3),
]
"""Three players lob the ball on, in the rhythm and at the places of a pass, a set and an attack."""


def starts(decoded):
    return [round(rally.start) for rally in decoded.rallies]


def test_lobs_between_two_rallies_are_no_rally():
    assert starts(decode(later(LOBS, 12))) == [12]
    assert starts(decode(SIDE_OUT, later(LOBS, 12), later(SIDE_OUT, 26))) == [1, 27]


def test_a_break_says_nothing_across_a_cut():
    assert starts(decode(SIDE_OUT, later(LOBS, 12), shots=[0, 1])) == [1, 12]


def test_a_rally_whose_serve_was_missed_is_kept_after_a_usual_break():
    first, first_players = film_rally()
    second, second_players = film_rally(later(SIDE_OUT[:4], 24))
    second = replace(second, flights=second.flights[1:])
    players = Trajectories([*first_players.states, *second_players.states], margin=0.25)
    assert len(decode_rallies([first, second], players, no_opinion, None).rallies) == 2


@pytest.mark.parametrize("view", ["side", "end"])
def test_random_throws_in_a_usual_break_give_no_events(view):
    for seed in range(30):
        throws = later(random_throws(np.random.default_rng(seed)), 11)
        decoded = decode(SIDE_OUT, throws, later(SIDE_OUT, 26), camera=Camera(view))
        assert starts(decoded) == [1, 27]
