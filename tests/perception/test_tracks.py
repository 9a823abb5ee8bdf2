import pytest

from gar.perception.tracks import NOBODY, TrackerState, Trajectories
from tests.perception.people import STEP, track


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


def test_a_stored_state_whose_arrays_differ_in_length_is_refused():
    (state,) = track([[0.2, 0.8]])
    with pytest.raises(ValueError, match="shape"):
        TrackerState.from_json(state.to_json() | {"unseen": [0.0]})
