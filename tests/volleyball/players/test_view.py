import numpy as np
import pytest

from gar.volleyball.players.filter import VIEWS, checked_view

RED = (255, 0, 0)
BLUE = (0, 0, 255)
PROBABLY_SIDE = (0.9, 0.05, 0.05)


def draw_two_rows(red_team, near_height):
    """Draw four far players who are 20 pixels tall, and four near ones."""
    image = np.zeros((100, 100, 3), np.uint8)
    boxes = []
    for column, is_near in np.ndindex(4, 2):
        left = 5 + 24 * column
        top = 45 if is_near else 5
        bottom = top + (near_height if is_near else 20)
        is_red = is_near if red_team == "near" else column > 1
        image[top:bottom, left : left + 10] = RED if is_red else BLUE
        boxes.append([left, top, left + 10, bottom])
    return image, np.array(boxes) / 100


@pytest.mark.parametrize(
    ("red_team", "near_height", "expected"),
    [("right", 22, "side"), ("near", 22, "end"), ("right", 50, "other")],
)
def test_shirts_and_sizes_correct_the_view(red_team, near_height, expected):
    image, boxes = draw_two_rows(red_team, near_height)
    view = checked_view(image, boxes, PROBABLY_SIDE)
    assert VIEWS[np.argmax(view)] == expected


def test_five_players_are_too_few_to_correct_the_view():
    image, boxes = draw_two_rows("near", near_height=50)
    assert checked_view(image, boxes[:5], PROBABLY_SIDE) == PROBABLY_SIDE
