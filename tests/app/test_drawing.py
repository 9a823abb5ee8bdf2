import numpy as np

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
