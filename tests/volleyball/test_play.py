from dataclasses import replace

import numpy as np
import pytest

from gar.perception.tracks import TrackerState
from gar.volleyball.play import find_play, pace

ASPECT = 16 / 9
RATE = 4  # states a second, so that the times have no rounding error
BODY_HEIGHT = 0.2
PAN = 0.1  # image widths a second
SIDE = (1, 0, 0)
END = (0, 1, 0)
OTHER = (0, 0, 1)


def make_state(time, count=12, speed=0.1, view=SIDE, shot=0):
    """Players under a panning camera. Two in three move, at ``speed`` image widths a second."""
    ids = np.arange(count)
    directions = ids % 3 - 1
    lefts = 0.07 * ids + time * (PAN + speed * directions)
    first_box = np.array([0, 0.4, 0.04, 0.4 + BODY_HEIGHT])
    boxes = first_box + np.outer(lefts, [1, 0, 1, 0])
    return TrackerState(time, ids, boxes, np.zeros(count), np.ones(count), view, shot)


def footage(*parts):
    """The states of consecutive parts, each a number of states and the keywords to make them."""
    states = []
    for length, scene in parts:
        for _ in range(length):
            states.append(make_state(len(states) / RATE, **scene))
    return states


def in_play(states, court_given=False):
    return find_play(states, ASPECT, court_given).in_play.tolist()


def test_the_pace_is_in_body_heights_a_second_and_leaves_out_the_pan():
    before = make_state(1.0, speed=0.1)
    after = make_state(1.5, speed=0.1)
    assert pace(before, after, ASPECT) == pytest.approx(0.1 * ASPECT / BODY_HEIGHT)


def test_the_pace_is_that_of_the_three_fastest_players():
    before = make_state(0.0, speed=0)
    after = make_state(1.0, speed=0)
    after.boxes[:4, 1::2] += np.array([[1], [2], [3], [4]]) * BODY_HEIGHT
    assert pace(before, after, ASPECT) == pytest.approx(3)


def test_the_pace_is_unknown_with_two_players_in_sight():
    lost = replace(make_state(1.0, count=3), time_since_update=np.array([0, 0, 0.2]))
    assert np.isnan(pace(make_state(0.0, count=3), lost, ASPECT))


@pytest.mark.parametrize(
    ("scene", "playing"),
    [
        ({}, True),
        ({"speed": 0}, False),
        ({"count": 6}, True),
        ({"count": 5}, False),
        ({"view": END}, False),
        ({"view": OTHER}, False),
    ],
    ids=str,
)
def test_play_needs_a_side_view_of_enough_moving_players(scene, playing):
    play = find_play(footage((8, scene)), ASPECT)
    assert play.in_play.tolist() == [playing] * 8
    if scene.get("view") == END:
        assert "behind the end line in 100%" in play.warning
    else:
        assert play.warning is None


def test_footage_without_states_has_no_play():
    play = find_play([], ASPECT)
    assert play.in_play.tolist() == []
    assert play.warning is None
    assert play.if_absent == "no volleyball play seen from the side was found"


def test_an_unknown_pace_does_not_rule_out_play():
    assert in_play([make_state(0.0)]) == [True]


@pytest.mark.parametrize(("view", "playing"), [(OTHER, True), (END, False)])
def test_a_given_court_allows_any_view_but_that_from_the_end(view, playing):
    states = footage((8, {"view": view}))
    assert in_play(states, court_given=True) == [playing] * 8


@pytest.mark.parametrize("glitch", [{"count": 0}, {"view": OTHER}, {"view": END}], ids=str)
def test_one_bad_detection_does_not_interrupt_play(glitch):
    states = footage((8, {}), (1, glitch), (8, {}))
    assert all(in_play(states))


def test_a_whole_shot_has_one_camera():
    states = footage((20, {}), (12, {"view": END}), (4, {"view": END, "shot": 1}))
    assert in_play(states) == [True] * 32 + [False] * 4


def test_what_is_beyond_a_cut_does_not_count():
    states = footage((8, {"view": OTHER}), (4, {"shot": 1}), (8, {"view": OTHER, "shot": 2}))
    assert in_play(states) == [False] * 8 + [True] * 4 + [False] * 8


@pytest.mark.parametrize(
    ("crowded", "empty", "kept"),
    [
        pytest.param(8, 20, False, id="brief and a small part of its shot"),
        pytest.param(9, 20, True, id="two seconds long"),
        pytest.param(8, 4, True, id="half of its shot"),
    ],
)
def test_brief_play_counts_only_if_it_fills_half_of_its_shot(crowded, empty, kept):
    nobody = (empty, {"count": 0})
    states = footage(nobody, (crowded, {"count": 12}), nobody)
    assert in_play(states)[empty + crowded // 2] is kept


@pytest.mark.parametrize(
    ("length", "view", "warned"),
    [
        pytest.param(5, END, True, id="more than a fifth"),
        pytest.param(4, END, False, id="a fifth"),
        pytest.param(16, (0, 0.1, 0.9), False, id="not a court"),
    ],
)
def test_much_footage_from_behind_the_end_line_gets_a_warning(length, view, warned):
    states = footage((16, {}), (length, {"view": view, "shot": 1}))
    warning = find_play(states, ASPECT).warning
    assert (warning is not None) is warned
