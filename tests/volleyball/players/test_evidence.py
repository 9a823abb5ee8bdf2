import numpy as np
import pytest

from gar.perception.detector import Detections
from gar.volleyball.players.filter import FEATURES, image_features, movement_odds

GREEN = (0, 255, 0)


def row_of_people(count):
    """Return a grey image 100 pixels high, with a person in each 50 pixels of its width."""
    image = np.full((100, 50 * count, 3), 128, np.uint8)
    boxes = [[50 * index + 15, 0, 50 * index + 35, 80] for index in range(count)]
    return image, Detections.from_pixels(boxes, np.full(count, 0.99), image)


def named_features(image, detections, layout_odds):
    features = image_features(image, detections, layout_odds)
    return dict(zip(FEATURES, features.T, strict=True))


@pytest.mark.parametrize(
    ("part", "rows"),
    [
        ("shirt", slice(10, 40)),
        ("legs", slice(45, 68)),
        ("floor", slice(69, 90)),
    ],
)
def test_an_odd_colour_shows_in_the_feature_of_that_part_alone(part, rows):
    image, detections = row_of_people(6)
    image[rows, :50] = GREEN

    features = named_features(image, detections, np.full(6, 4.0))

    for name in ("shirt", "legs", "floor"):
        first_person_stands_out = features[name][0] > features[name][1:].max() + 1
        assert first_person_stands_out == (name == part)


def test_a_shirt_is_odd_if_only_bystanders_share_it():
    image, detections = row_of_people(8)
    image[10:40, :200] = GREEN
    layout_odds = np.repeat([-6.0, 6.0], 4)

    shirt = named_features(image, detections, layout_odds)["shirt"]

    assert shirt[:4].min() > shirt[4:].max() + 1


def test_people_beyond_the_likeliest_twelve_are_surplus():
    image, detections = row_of_people(14)
    surplus = named_features(image, detections, np.linspace(7, 1, 14))["surplus"]
    assert (surplus > 0).tolist() == [False] * 12 + [True] * 2


def test_only_the_less_sure_of_two_nested_boxes_is_inside():
    image = np.zeros((100, 100, 3), np.uint8)
    boxes = np.array([[0.1, 0.1, 0.3, 0.9], [0.1, 0.1, 0.3, 0.5]])
    detections = Detections(boxes, np.array([0.99, 0.6]))

    inside = named_features(image, detections, np.zeros(2))["inside"]

    assert inside == pytest.approx([0, 1])


def test_standing_still_counts_against_a_person_only_while_the_players_move():
    playing = np.array([3.0, 3.0, -1.0, 3.0])

    in_a_rally = movement_odds(np.array([1.0, 1.0, 0.0, np.nan]), playing)
    in_a_pause = movement_odds(np.array([0.0, 0.0, 0.0, np.nan]), playing)

    assert in_a_rally == pytest.approx([0.56, 0.56, -2.5, 0])
    assert in_a_pause == pytest.approx([0.56, 0.56, 0.56, 0])


def test_movement_says_nothing_without_a_player_to_compare_with():
    odds = movement_odds(np.array([1.0, np.nan]), playing=np.array([-1.0, 3.0]))
    assert odds.tolist() == [0, 0]
