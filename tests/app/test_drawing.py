import numpy as np
import pytest

from gar import Event, Player
from gar.app.drawing import (
    BALL_COLOUR,
    INFLUENTIAL_COLOUR,
    MISSING_COLOUR,
    VISIBLE_COLOUR,
    annotate_frame,
)
from gar.perception.tracks import TrackerState

BLACK = (0, 0, 0)
PEOPLE = TrackerState(
    time=0.0,
    ids=np.array([1, 2, 3]),
    boxes=np.array([(0.1, 0.2, 0.3, 0.5), (0.4, 0.2, 0.6, 0.5), (0.7, 0.2, 0.9, 0.5)]),
    time_since_update=np.array([0.0, 0.0, 0.4]),
    playing=np.zeros(3),
)


def black_frame():
    return np.zeros((200, 400, 3), np.uint8)


def outline_colours(image, person):
    """The colours along the bottom edge of a person's box."""
    left, _, right, bottom = (PEOPLE.boxes[person] * (400, 200, 400, 200)).round().astype(int)
    return {tuple(pixel) for pixel in image[bottom, left:right].tolist()}


def test_boxes_tell_visible_influential_and_missing_players_apart():
    influential = Player(id=2, box=(0.4, 0.2, 0.6, 0.5), influence=1.0, hidden=False)
    event = Event(time=0, start=0, end=1, label="walk", confidence=0.8, players=[influential])

    image = annotate_frame(black_frame(), PEOPLE, event)

    assert outline_colours(image, 0) == {VISIBLE_COLOUR}
    assert outline_colours(image, 1) == {INFLUENTIAL_COLOUR}
    assert outline_colours(image, 2) == {MISSING_COLOUR, BLACK}  # dashes and gaps


def test_nobody_is_the_most_influential_if_nobody_has_any_influence():
    player = Player(id=2, box=(0.4, 0.2, 0.6, 0.5), influence=0.0, hidden=False)
    event = Event(time=0, start=0, end=1, label="far_set", confidence=0.8, players=[player])
    assert outline_colours(annotate_frame(black_frame(), PEOPLE, event), 1) == {VISIBLE_COLOUR}


def test_the_input_frame_is_left_alone():
    frame = black_frame()
    annotate_frame(frame, PEOPLE, event=None)
    assert not frame.any()


def ball_coloured_pixels(player):
    event = Event(time=0, start=0, end=1, label="walk", confidence=0.8, player=player)
    image = annotate_frame(black_frame(), PEOPLE, event)
    return np.nonzero((image == BALL_COLOUR).all(axis=-1))


def test_a_triangle_stands_over_the_player_who_touched_the_ball():
    rows, columns = ball_coloured_pixels(player=1)

    assert rows.max() < 40
    assert abs(columns.mean() - 80) < 1


def test_a_player_who_is_no_longer_tracked_gets_no_triangle():
    rows, _ = ball_coloured_pixels(player=9)
    assert len(rows) == 0


def ball_drawn(frames, time):
    """Where a ball shows that flies 10 pixels a frame along row 100, at 30 frames a second."""
    ball = [(round(frame / 30, 3), frame / 100, 0.5) for frame in frames]
    image = annotate_frame(
        np.zeros((200, 1000, 3), np.uint8), TrackerState(0.0), None, "", ball, time
    )
    return image[:150, :, 2] > 128


@pytest.mark.parametrize("frame", [1, 2, 59])
def test_the_ring_is_round_the_ball_of_its_own_frame(frame):
    top_of_ring = np.flatnonzero(ball_drawn(range(60), frame / 30)[92])
    assert top_of_ring.mean() == pytest.approx(10 * frame, abs=1)


def test_the_path_is_the_recent_past_and_thins():
    drawn = ball_drawn(range(60), 1.01)
    assert np.flatnonzero(drawn[100])[0] == pytest.approx(130, abs=1)
    assert 0 < drawn[:, 140].sum() < drawn[:, 285].sum()


def test_the_path_is_not_joined_where_the_ball_was_lost():
    row = ball_drawn([0, 1, 10, 12], 12 / 30)[100]
    assert row[[5, 50, 105]].tolist() == [True, False, True]


def test_a_lost_ball_leaves_only_its_path_and_then_nothing():
    drawn = ball_drawn(range(10), 0.5)
    assert drawn[100].any()
    assert not drawn[:96].any()
    assert not ball_drawn(range(10), 1.0).any()
