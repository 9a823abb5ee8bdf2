import numpy as np
import pytest
import torch

from gar.perception.detector import Detections
from gar.volleyball.players.filter import (
    FEATURES,
    MOST_PEOPLE,
    VIEWS,
    checked_view,
    image_features,
    likely_players,
    load_filter,
    movement_odds,
)

GREY_IMAGE = np.full((90, 160, 3), 128, np.uint8)
BOXES = np.array(
    [
        [0.20, 0.45, 0.25, 0.68],
        [0.35, 0.35, 0.39, 0.55],
        [0.55, 0.50, 0.61, 0.76],
        [0.70, 0.38, 0.74, 0.58],
        [0.90, 0.80, 0.98, 1.00],
    ]
)

SCORES = np.array([0.99, 0.98, 0.995, 0.9, 0.6])
GREEN = (0, 255, 0)
RED = (255, 0, 0)
BLUE = (0, 0, 255)
PROBABLY_SIDE = (0.9, 0.05, 0.05)


def test_the_bundled_weights_give_the_released_odds():
    odds, view = load_filter().classify(GREY_IMAGE, Detections(BOXES, SCORES))

    assert odds == pytest.approx([5.3069, 4.289, 4.9682, 3.5839, 0.7328], abs=1e-3)
    assert view == pytest.approx([0.9756, 0.0236, 0.0008], abs=1e-3)


def test_empty_slots_change_nothing():
    player_filter = load_filter()
    boxes = torch.tensor(BOXES).float()[None]
    odds = torch.full((1, 5), 4.0)
    present = torch.tensor([[True, True, True, False, False]])
    aspect = torch.tensor([16 / 9])

    padded, padded_view = player_filter(boxes, odds, present, aspect)
    unpadded = [tensor[:, :3] for tensor in (boxes, odds, present)]
    exact, exact_view = player_filter(*unpadded, aspect)

    torch.testing.assert_close(padded[:, :3], exact, atol=1e-4, rtol=0)
    torch.testing.assert_close(padded_view, exact_view, atol=1e-4, rtol=0)


def test_an_image_of_nobody_is_not_a_view_of_play():
    odds, view = load_filter().classify(GREY_IMAGE, Detections(BOXES[:0], SCORES[:0]))
    assert odds.shape == (0,)
    assert view == (0, 0, 1)


def test_the_least_sure_of_too_many_people_are_crowd():
    count = MOST_PEOPLE + 3
    detections = Detections(np.resize(BOXES, (count, 4)), np.linspace(0.9, 0.99, count))

    features, _ = load_filter().features(GREY_IMAGE, detections)

    layout_odds = features[:, 0]
    assert layout_odds[:3].tolist() == [-8, -8, -8]
    assert layout_odds[3:].max() > -8


def test_no_more_than_two_teams_are_likely_players():
    odds = np.arange(1.0, 16.0)
    assert odds[likely_players(odds)].tolist() == list(range(15, 3, -1))


def test_the_view_is_checked_against_the_likely_players_alone(monkeypatch):
    checked = []

    def check(image, players, view):
        checked.append(players)
        return (0.0, 1.0, 0.0)

    monkeypatch.setattr("gar.volleyball.players.filter.checked_view", check)
    player_filter = load_filter()
    player_filter.cue_weights[-1] -= 2  # enough to reject the last, doubtful person

    _, view = player_filter.classify(GREY_IMAGE, Detections(BOXES, SCORES))

    assert view == (0, 1, 0)
    assert sorted(checked[0].tolist()) == BOXES[:4].tolist()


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
