import numpy as np
import pytest
import torch

from gar.perception.detector import Detections, match
from gar.perception.hub import HubDetector
from gar.perception.settings import DetectorSettings
from gar.volleyball.players.calibration import read_stills
from gar.volleyball.players.filter import MOST_PEOPLE, likely_players, load_filter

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


def test_the_filter_keeps_the_players_of_a_real_still(real):
    stills = read_stills(real / "players")
    still = next(still for still in stills if still.venue == "broadcast")
    image = still.image()
    detections = HubDetector(DetectorSettings(), torch.device("cpu"), torch.float32).detect(image)

    odds, view = load_filter().classify(image, detections)

    kept = detections.boxes[odds > 0]
    correct, _ = match(kept, still.players)
    assert len(correct) >= 0.8 * max(len(still.players), len(kept))
    assert len(detections) > 1.4 * len(correct), "the still has bystanders to reject"
    assert view[0] > 0.5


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
