import numpy as np
import pytest

from gar import GarError
from gar.perception.players import Court, keep_players
from gar.perception.tracks import TrackerState
from tests.perception.people import track

SLOTS = 12
IN_PIXELS = "20,50 80,50 90,90 10,90"
IN_FRACTIONS = "[[0.2, 0.5], [0.8, 0.5], [0.9, 0.9], [0.1, 0.9]]"


@pytest.mark.parametrize("text", [IN_PIXELS, IN_FRACTIONS])
def test_a_court_holds_who_stands_on_it_or_jumps_above_it(text):
    standing = [0.4, 0.5, 0.5, 0.7]
    jumping = [0.4, 0.25, 0.5, 0.45]
    in_front = [0.4, 0.75, 0.5, 0.95]
    beside = [0.0, 0.4, 0.05, 0.6]
    boxes = np.array([standing, jumping, in_front, beside])
    assert Court.parse(text).holds(boxes, 100, 100).tolist() == [True, True, False, False]


def test_a_court_is_read_from_a_file(tmp_path):
    path = tmp_path / "court.txt"
    path.write_text("20,50\n80,50\n90,90\n10,90\n")
    assert Court.parse(str(path)) == Court.parse(IN_PIXELS)


@pytest.mark.parametrize(
    "text", ["", "0,0 9,0", "0,0 9,0 9,9 0", "0,0 5,5 9,9", "0,0 9,0 9,9999999", "0,0 9,0 9,-"]
)
def test_corners_that_make_no_polygon_are_refused(text):
    with pytest.raises(GarError, match=f"--court {text}.*polygon"):
        Court.parse(text)


@pytest.mark.parametrize("text", ["20,50 80,50 10,90 90,90", "0,0 9,0 0,9 9,9"])
def test_a_crossed_outline_is_refused(text):
    with pytest.raises(GarError, match=f"--court {text}.*cross"):
        Court.parse(text)


def test_an_outline_may_be_concave_and_may_end_at_its_first_corner():
    assert len(Court.parse("0,0 9,0 5,5 9,9 0,9 0,0").corners) == 6


@pytest.mark.parametrize("scale", [1.5, 3])
def test_a_court_drawn_on_a_larger_copy_is_refused(scale):
    corners = scale * np.array([[100, 600], [400, 300], [900, 300], [1200, 600]])
    court = Court.parse(str(corners.tolist()))
    assert court.check(round(1280 * scale), round(720 * scale)) is None
    with pytest.raises(GarError, match=r"--court .*1280x720"):
        court.check(1280, 720)


@pytest.mark.parametrize("text", ["20,50 80,50 120,90 -20,90", "0,20 999,20 999,999 0,999"])
def test_a_court_that_reaches_out_of_sight_gets_a_warning(text):
    assert "100x100" in Court.parse(text).check(100, 100)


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


def seen_at(time, boxes, playing, ages=0.0):
    ids = np.arange(len(boxes))
    return TrackerState(time, ids, np.array(boxes), np.zeros(len(ids)) + ages, np.array(playing))


def test_a_doubtful_person_among_the_players_gets_a_slot_before_a_sure_spectator():
    players = [[x, 0.5, x + 0.05, 0.7] for x in (0.2, 0.4, 0.6, 0.8)]
    spectator = [0.5, 0.1, 0.53, 0.16]
    (state,) = keep_players([seen_at(0.0, [spectator, *players], [4.5, 1, 5, 5, 5])], count=4)
    assert state.ids.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(("step", "is_seen"), [(0.04, True), (0.2, False)])
def test_a_person_whom_the_detector_misses_for_one_frame_is_not_missing(step, is_seen):
    box = [[0.2, 0.5, 0.25, 0.7]]
    states = [seen_at(at * step, box, [4.0], ages=step * (at == 1)) for at in range(3)]
    assert keep_players(states, SLOTS)[1].visible.tolist() == [is_seen]
