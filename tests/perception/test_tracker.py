import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gar.perception.players import keep_players
from gar.perception.tracker import IoUTracker, LostTracks
from gar.perception.tracks import NOBODY, TrackerState, Trajectories

STEP = 0.2  # seconds from one detection to the next
SLOTS = 12

ANY_BOX = st.lists(st.floats(-0.5, 1.5, width=32), min_size=4, max_size=4)
ANY_FRAME = st.lists(ANY_BOX, max_size=6)


def update(previous, boxes, playing=None):
    """The state after one more detection. ``playing`` holds each person's log-odds."""
    boxes = np.reshape(boxes, (-1, 4))
    playing = np.ones(len(boxes)) if playing is None else np.array(playing)
    ids = IoUTracker().match(boxes, previous, aspect=16 / 9)
    found = TrackerState(previous.time + STEP, ids, boxes, np.zeros(len(ids)), playing)
    return LostTracks().carry_over(previous, found)


def track(frames, playing=None):
    """The states of frames, each of which lists the left edges of its people."""
    state = TrackerState(-STEP)
    states = []
    for index, lefts in enumerate(frames):
        boxes = [[left, 0.4, left + 0.04, 0.6] for left in lefts]
        state = update(state, boxes, playing[index] if playing else None)
        states.append(state)
    return states


def test_a_blocker_who_merges_with_another_is_missing_and_keeps_an_identity():
    approaching = [[0.45, 0.5], [0.48, 0.5]]
    merged = [[0.5]] * 8
    apart_again = [[0.47, 0.5]]

    states = keep_players(track(approaching + merged + apart_again), SLOTS)

    while_merged = states[5]
    assert while_merged.ids[~while_merged.visible].tolist() == [1]
    assert states[-1].ids.tolist() == [1, 2]
    assert states[-1].visible.all()


def test_someone_who_leaves_is_neither_missing_nor_confused_with_a_newcomer():
    both = [[0.1, 0.5]]
    alone = [[0.5]] * 6

    states = keep_players(track(both + alone + both), SLOTS)

    assert states[1].ids.tolist() == [2]
    assert states[-1].ids.tolist() == [3, 2]


def test_one_odd_frame_neither_drops_a_player_nor_admits_a_referee():
    player_and_referee = [[0.2, 0.8]] * 7
    usual = [[3, -3]] * 3
    odd = [[-9, 9]]

    states = keep_players(track(player_and_referee, playing=usual + odd + usual), SLOTS)

    assert [state.ids.tolist() for state in states] == [[1]] * 7


def test_a_player_in_sight_gets_the_last_slot_before_a_surer_one_who_is_lost():
    frames = [[0.2, 0.8], [0.8], [0.2, 0.8]]
    playing = [[4, 1], [1], [4, 1]]

    states = keep_players(track(frames, playing), count=1)

    assert [state.ids.tolist() for state in states] == [[1], [2], [1]]


def test_boxes_are_not_interpolated_across_a_cut_even_if_an_id_is_used_again():
    before, after = track([[0.2], [0.24]])
    after.shot = 1

    (box,) = Trajectories([before, after], margin=0.1).at(STEP / 4).boxes

    assert box[0] == pytest.approx(0.2)


def test_boxes_are_interpolated_between_detections():
    trajectories = Trajectories(track([[0.2], [0.24]]), margin=0.1)
    (box,) = trajectories.at(STEP / 4).boxes
    assert box[0] == pytest.approx(0.21)


def test_nobody_is_there_outside_the_video():
    trajectories = Trajectories(track([[0.2], [0.24]]), margin=0.1)

    window, ids = trajectories.window([-0.4, 0.0, 0.2], count=2)

    assert window.visible.tolist() == [[False, False], [True, False], [True, False]]
    assert ids.tolist() == [1, NOBODY]


@given(st.lists(ANY_FRAME, min_size=1, max_size=6))
def test_any_detections_give_unique_ids_and_are_all_kept(frames):
    state = TrackerState(-STEP)
    for boxes in frames:
        state = update(state, boxes)
        assert len(set(state.ids)) == len(state.ids)
        assert state.boxes[state.visible].tolist() == boxes
        stored = state.to_json()
        assert TrackerState.from_json(stored).to_json() == stored
