from itertools import pairwise

import numpy as np

from gar.volleyball.simulator.play import FRONT_ROW, play_rallies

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
