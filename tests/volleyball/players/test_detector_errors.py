import numpy as np
import pytest
import torch

from gar.core.noise import Noise
from gar.datasets.augment import imitate_detector
from gar.datasets.settings import BoxNoise
from gar.volleyball.players.calibration import measure_noise, precision_and_recall


def row_of_people(count):
    return np.array([[0.08 * index, 0.4, 0.08 * index + 0.04, 0.6] for index in range(count)])


def test_measuring_imitated_noise_gives_back_its_settings():
    frames = 600
    wanted = BoxNoise(
        jitter=(0.05, 0.02, 0.06, 0.03), bias=(0.02, -0.01, 0.05, -0.04), miss=0.1, bystanders=0.5
    )
    slots = row_of_people(12).astype(np.float32)
    boxes = torch.tensor(slots).expand(frames, 1, 12, 4)
    visible = (torch.arange(12) < 10).expand(frames, 1, 12)
    noisy = imitate_detector(boxes, visible, torch.ones(frames), wanted, Noise((0,), frames))
    pairs = []
    for frame_boxes, detected in zip(noisy.boxes, noisy.visible, strict=True):
        pairs.append((frame_boxes[detected].numpy(), slots[:10]))

    measured = measure_noise(pairs)

    assert measured.jitter == pytest.approx(wanted.jitter, abs=0.012)
    assert measured.bias == pytest.approx(wanted.bias, abs=0.012)
    assert measured.miss == pytest.approx(wanted.miss, abs=0.012)
    assert measured.bystanders == pytest.approx(wanted.bystanders, abs=0.1)


def test_only_the_extra_losses_of_occluded_players_count_as_merges():
    in_front = [0.1, 0.4, 0.2, 0.8]
    behind = [0.1, 0.3, 0.2, 0.6]
    alone = [0.6, 0.4, 0.7, 0.8]
    players = np.array([in_front, behind, alone])
    # Of the players in the clear, 2 of 8 are missed. Of those behind, 2 of 4 are.
    detected = [[0, 1, 2], [0, 1, 2], [0], [0]]

    measured = measure_noise([(players[rows], players) for rows in detected])

    assert measured.miss == 0.25
    assert measured.merge == 0.333


def test_precision_and_recall_pool_all_the_images():
    people = row_of_people(5)
    two_of_four_players = (people[:2], people[:4])
    a_player_and_two_bystanders = (people[:3], people[:1])
    nobody_found = (people[:0], people[:1])

    scores = precision_and_recall([two_of_four_players, a_player_and_two_bystanders, nobody_found])

    assert scores == {"stills": 3, "players": 6, "precision": 3 / 5, "recall": 3 / 6}
