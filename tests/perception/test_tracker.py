import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gar import Detections, GarError
from gar.perception.players import keep_players
from gar.perception.tracker import run_tracker
from gar.perception.tracks import TrackerState
from gar.video.frames import Frame
from tests.perception.people import STEP, track, update

SLOTS = 12

ANY_BOX = st.lists(st.floats(-0.5, 1.5, width=32), min_size=4, max_size=4)
ANY_FRAME = st.lists(ANY_BOX, max_size=6)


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


@given(st.lists(ANY_FRAME, min_size=1, max_size=6))
def test_any_detections_give_unique_ids_and_are_all_kept(frames):
    state = TrackerState(-STEP)
    for boxes in frames:
        state = update(state, boxes)
        assert len(set(state.ids)) == len(state.ids)
        assert state.boxes[state.visible].tolist() == boxes
        stored = state.to_json()
        assert TrackerState.from_json(stored).to_json() == stored


class Fixed:
    def __init__(self, ids):
        self.ids = ids

    def update(self, detections, frame, previous):
        return self.ids


def ids_of_two_people(returned):
    people = Detections(np.zeros((2, 4)), np.ones(2))
    return run_tracker(Fixed(returned), people, Frame(1.5, lambda: None), TrackerState(0.0))


def test_ids_may_be_a_tensor_of_floats():
    assert ids_of_two_people(torch.tensor([3.0, 4.0])).tolist() == [3, 4]


@pytest.mark.parametrize(
    ("returned", "fact"),
    [
        (None, "NoneType"),
        ({0: 1, 1: 2}, "dict"),
        ([1], "(1,)"),
        ([[1], [2]], "(2, 1)"),
        ([[1], [2, 3]], "array"),
        ([1.5, 2], "whole numbers"),
        ([np.inf, 2], "whole numbers"),
        (["a", "b"], "whole numbers"),
        ([None, 2], "whole numbers"),
        ([True, False], "whole numbers"),
        ([7, 7], "1.50 s"),
    ],
)
def test_a_bad_result_is_named(returned, fact):
    with pytest.raises(GarError, match="tracker Fixed") as error:
        ids_of_two_people(returned)
    assert fact in str(error.value)
